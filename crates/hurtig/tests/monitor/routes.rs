//! Flink's descriptions of a job, against what the job has been fed.

use std::time::Duration;

use hurtig::prelude::*;
use serde_json::{Value, json};

use crate::{Web, items, operator, support::*, total, watched};

#[test]
fn flinks_routes_describe_the_job() {
    let (scratch, server) = (Scratch::new(), Server::new());
    let env = crate::recovering(&scratch);
    let count = env.counter("count");
    let lines = env.read_text(TextSource::socket(&server.address())).lines();
    lines
        .try_map(|line| Ok(line.parse::<i64>()?))
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |time: &i64| *time)
        .key_by(|_| 0)
        .window(TumblingWindows::of(Duration::from_millis(10)))
        .reduce("sum <b>", |a, b| a + b)
        .process("note", move |rt| {
            let sums = rt.metrics().label("topic", "a b.c").histogram("sums");
            Ok(each(move |sum: i64, ctx, out| {
                sums.update(sum);
                ctx.accumulators.add(count, 1);
                emit(out, sum)
            }))
        })
        .discard();
    let job = start(env);
    let web = Web::of(&job);
    server.accept().send("bad\n");
    let mut peer = server.accept();
    peer.send("1\n2\n11\n21\n3\n");
    let status = web.status_when(|status| {
        let is_late = total(operator(status, "sum <b>"), "/late_records") == 1;
        let has_watermark = |own: &Value| own["input_watermark"] == 20;
        is_late && items(&operator(status, "note")["instances"]).all(has_watermark)
    });
    let is_later =
        |later: &Value| later["processes"][0]["heard_at"].as_i64() > status["now"].as_i64();
    web.status_when(is_later);
    let checkpoint = job.checkpoint().unwrap().0;

    let id = status["id"].as_str().unwrap();
    assert_eq!(web.get("/jobs/"), json!({ "jobs": [{ "id": id, "status": "RUNNING" }] }));
    assert_eq!(web.get("/v1/overview")["slots-total"], 2);
    assert_eq!(web.get("/taskmanagers")["taskmanagers"][0]["slotsNumber"], 2);
    assert_eq!(web.get("/jobs/overview")["jobs"][0]["tasks"]["running"], 5);
    let of_job = |path: &str| web.get(&format!("/v1/jobs/{id}{path}"));
    let details = of_job("");
    let [parser, windows] = [1, 2].map(|index| &details["vertices"][index]);
    assert_eq!([&parser["metrics"]["write-records"], &windows["metrics"]["read-records"]], [5, 5]);
    assert_eq!(details["plan"], of_job("/plan")["plan"]);
    let node = &details["plan"]["nodes"][2];
    assert_eq!(node["inputs"][0]["id"], parser["id"]);
    assert_eq!(node["inputs"][0]["ship_strategy"], "HASH");
    assert_says(&node["description"], "sum &lt;b&gt;<br/>+- note<br/>");

    let counted = json!([{ "name": "count", "type": "LongCounter", "value": "2" }]);
    assert_eq!(of_job("/accumulators")["user-task-accumulators"], counted);
    let serialized = of_job("/accumulators?includeSerializedValue=True");
    assert!(serialized["serialized-user-task-accumulators"]["count"].is_string(), "{serialized}");
    let checkpoints = of_job("/checkpoints");
    assert_eq!(checkpoints["counts"]["completed"], checkpoints["counts"]["total"]);
    assert_eq!(
        checkpoints["latest"]["completed"],
        of_job(&format!("/checkpoints/details/{checkpoint}"))
    );
    assert_says(
        &checkpoints["history"][0]["external_path"],
        &format!("file:{}", scratch.path("state")),
    );
    assert_eq!(of_job("/checkpoints/config")["interval"], 3_600_000);
    let failure = &of_job("/exceptions")["exceptionHistory"]["entries"][0];
    assert_says(&failure["stacktrace"], "invalid digit");
    assert_eq!(failure["taskName"], parser["name"]);
    let none = json!({ "exceptionHistory": { "entries": [], "truncated": true } });
    assert_eq!(of_job("/exceptions?maxExceptions=0"), none);
    assert_eq!(
        of_job("/metrics?get=numRestarts,no"),
        json!([{ "id": "numRestarts", "value": "1" }])
    );

    let of_vertex =
        |path: &str| of_job(&format!("/vertices/{}{path}", windows["id"].as_str().unwrap()));
    assert_eq!(of_vertex("/accumulators")["user-accumulators"], counted);
    assert_eq!(
        of_vertex("/watermarks")[1],
        json!({ "id": "1.currentInputWatermark", "value": "20" })
    );
    assert_eq!(items(&of_vertex("/backpressure")["subtasks"]).count(), 2);
    assert_eq!(
        of_vertex("/subtasks/metrics?get=numRecordsIn"),
        json!([{ "id": "numRecordsIn", "min": 0.0, "max": 5.0, "avg": 2.5, "sum": 5.0, "skew": 100.0 }])
    );
    let owner =
        items(&of_vertex("")["subtasks"]).position(|own| own["metrics"]["read-records"] == 5);
    let owner = owner.unwrap();
    assert_eq!(
        of_vertex(&format!(
            "/subtasks/metrics?get=numRecordsIn&agg=min&subtasks={owner}-{owner},9"
        )),
        json!([{ "id": "numRecordsIn", "min": 5.0 }])
    );
    let ids =
        format!("{owner}.sum_%3Cb%3E.numLateRecordsDropped,{owner}.note.topic.a_b_c.sums_mean");
    let values = of_vertex(&format!("/metrics?get={ids}"));
    assert_eq!(Vec::from_iter(items(&values).map(|own| &own["value"])), ["1", "7.0"]);

    let (_, scraped) = web.try_get("/metrics");
    let name = "flink_taskmanager_job_task_operator_topic_sums";
    let is_median = |line: &&str| line.starts_with(name) && line.contains("quantile=\"0.5\"");
    let medians = scraped.lines().filter(is_median).map(|line| line.rsplit(' ').next().unwrap());
    assert_eq!(sorted(medians), ["7", "NaN"]);
    cancel(job);
}

#[test]
fn a_job_in_batch_mode_says_so() {
    for (mode, expected) in [("streaming", "STREAMING"), ("automatic", "BATCH")] {
        let env = watched(1, &[("execution.runtime-mode", mode)]);
        let slowly = |_: &u64| std::thread::sleep(Duration::from_millis(1));
        env.generate(move |_, _| (0..u64::MAX).inspect(slowly)).discard();
        let job = start(env);
        assert_eq!(Web::of(&job).get("/jobs/overview")["jobs"][0]["jobType"], expected);
        cancel(job);
    }
}

#[test]
fn a_source_counts_the_records_that_its_reader_rejects() {
    // The reader is in the source's stage, and then in one of its own.
    for parallelism in [1, 2] {
        let (env, server) = (watched(parallelism, &[]), Server::new());
        let letters = env.side_output("letters");
        let text = env.read_text(TextSource::socket(&server.address())).dead_letters_to(letters);
        let numbers = text.parse(|line| Ok(line.parse::<i64>()?));
        numbers.side_output(letters).discard();
        numbers.discard();
        let job = start(env);
        let (web, mut peer) = (Web::of(&job), server.accept());
        peer.send("1\nx\ny\n");
        let mut scraped = String::new();
        wait_until("both are rejected", || {
            scraped = web.try_get("/metrics").1;
            sum_of(&scraped, "numDeadLetters", "") == 2
                && sum_of(&scraped, "numRecordsInErrors", "") >= 2
        });
        assert_eq!(sum_of(&scraped, "numRecordsInErrors", "operator_name=\"Source:_"), 2);
        cancel(job);
    }
}

/// Over the series of an operator's metric that have this in their labels.
fn sum_of(scraped: &str, metric: &str, label: &str) -> u64 {
    let start = format!("flink_taskmanager_job_task_operator_{metric}{{");
    let series = scraped.lines().filter(|line| line.starts_with(&start) && line.contains(label));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn the_other_processes_serve_only_probes() {
    let Some(member) = Member::current() else {
        let (server, scratch) = (Server::new(), Scratch::new());
        let members = Member::start_all(&Hosts::new(2), &server.address(), &scratch);
        wait_until("both have looked", || scratch.names().len() == 2);
        drop(server.accept());
        return drop(all_succeed(members));
    };
    let env = member.environment(1, &[("rest.port", "0")]);
    env.read_text(TextSource::socket(&member.task)).lines().discard();
    let job = start(env);
    let web = Web::of(&job);
    wait_until("the job is ready", || web.try_get("/ready").0 == 200);
    assert_eq!(web.try_get("/health").0, 200);
    if member.index == 0 {
        assert_eq!(web.get("/overview")["taskmanagers"], 2);
    } else {
        assert_eq!(web.try_get("/metrics"), (200, String::new()));
        assert_says(web.try_get("/jobs").1, "only process 0 shows the job");
    }
    std::fs::write(member.path(&member.index.to_string()), "").unwrap();
    wait(job).unwrap();
}
