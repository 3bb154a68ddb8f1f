//! A real Prometheus scrapes a job, and answers the queries of Flink's dashboards.

use std::{thread, time::Duration};

use hurtig::prelude::*;
use serde_json::Value;
use xtask::Prometheus;

use crate::support::*;

#[test]
fn standard_metrics_and_users_own_are_found_under_flinks_names() {
    let (scratch, server) = (Scratch::new(), Server::new());
    let state = scratch.path("state");
    let env = configured(2, &[("rest.port", "0"), ("execution.checkpointing.dir", &state)]);
    let lines = env.read_text(TextSource::socket(&server.address())).lines();
    lines
        .key_by(|_| 0)
        .process("my \"map\"\n", |rt| {
            let metrics = rt.metrics();
            // All of these would clash once they are cleaned.
            metrics.gauge("a.b").set(1);
            metrics.gauge("a-b").set(2);
            metrics.histogram("a b").update(9);
            metrics.label("host", "x").label("1", "\"}\n").float_gauge("ratio").set(0.25);
            let lengths = metrics.histogram("lengths");
            Ok(each_keyed(move |line: String, _, out| {
                lengths.update(line.len() as i64);
                emit(out, line)
            }))
        })
        .discard();
    let job = env.execute_async("my job-1").unwrap();
    let prometheus = Prometheus::start(&job.web_address().unwrap().to_string());
    let mut peer = server.accept();
    peer.send(String::from_iter((1..=10).map(|length| "x".repeat(length) + "\n")));

    let (task, operator) = ("flink_taskmanager_job_task", "flink_taskmanager_job_task_operator");
    for (query, expected) in [
        (format!("sum({task}_numRecordsIn{{job_name='my_job_1', task_name=~'my__map.*'}})"), "10"),
        (format!("sum({operator}_numRecordsOut{{operator_name='my__map__'}})"), "10"),
        (format!("count({task}_isBackPressured{{task_name=~'my.*', tm_id='process_0'}})"), "2"),
        (format!("max({operator}_lengths{{quantile='0.75'}})"), "8.25"),
        (format!("sum({operator}_lengths_count)"), "10"),
        (format!("sum({operator}_a_b{{subtask_index='1'}})"), "3"),
        (format!("max({operator}_a_b_histogram)"), "9"),
        (format!("max({operator}_host_1_ratio{{host_='x', label_1='___'}})"), "0.25"),
        ("flink_jobmanager_job_numberOfCompletedCheckpoints > bool 0".into(), "1"),
        ("flink_jobmanager_job_numRestarts".into(), "0"),
        ("flink_jobmanager_job_isStuck".into(), "0"),
        ("flink_jobmanager_numRunningJobs".into(), "1"),
    ] {
        wait_until(&format!("`{query}` gives {expected}"), || {
            let answer: Value = serde_json::from_str(&prometheus.query(&query)).unwrap();
            assert_eq!(answer["status"], "success", "{answer}");
            let is_expected = answer["data"]["result"][0]["value"][1] == expected;
            thread::sleep(Duration::from_millis(if is_expected { 0 } else { 100 }));
            is_expected
        });
    }
    // It only warns of a series that comes twice.
    assert!(!prometheus.log().contains("scrape manager"), "{}", prometheus.log());
    cancel(job);
}
