//! The examples, with Kafka and PostgreSQL on their command lines.

use std::collections::BTreeMap;

use xtask::Postgres;

use super::*;
use crate::kafka_sink::await_transactions;

fn address(topic: &str) -> String {
    format!("kafka://{}/{topic}", KAFKA.address())
}

fn consume(topic: &str) -> Vec<String> {
    let text = xtask::run(KAFKA.kcat().args(["-C", "-e", "-t", topic]));
    sorted(text.lines().map(str::to_owned))
}

#[test]
fn lines_rules_and_dead_letters_go_through_kafka_with_a_password_from_the_environment() {
    for topic in ["orders", "thresholds", "rewarded", "rejected"] {
        KAFKA.create_topic(topic, 1);
    }
    produce("orders", 0, ["1 Ada tea 1 4", "oops", "2 Bo tea 1 9", "1 Ada tea 2 3"]);
    produce("thresholds", 0, ["tea 1", "tea 10"]);
    let input = format!(
        "kafka://{}@{}/orders?end=latest&sasl.mechanism=SCRAM-SHA-256&ssl.ca.location={}&sasl.password.env=PASS",
        Kafka::USER,
        KAFKA.sasl_address(),
        KAFKA.ca_file().display()
    );
    let state = Scratch::new();
    let mut job =
        command("rewards", &["-p2", "--input", &input, "--state-dir", &state.path("state")]);
    job.args(["--rules", &address("thresholds?end=latest"), "--output", &address("rewarded")]);
    job.args(["--dead-letters", &address("rejected")]);

    let refusal =
        Process::start(job.env("PASS", "hunter2").env("RUST_LOG", "trace")).finish().failure();
    assert!(refusal.contains("invalid credentials") && !refusal.contains("hunter2"), "{refusal}");
    let ending = Process::start(job.env("PASS", Kafka::PASSWORD)).finish();
    assert!(ending.code == Some(0) && !ending.stderr.contains(Kafka::PASSWORD), "{ending:?}");
    for topic in ["rewarded", "rejected"] {
        await_transactions(&KAFKA, topic, 1);
    }
    assert_eq!(consume("rewarded"), ["1 Ada"]);
    let [letter] = consume("rejected").try_into().unwrap();
    assert!(
        letter.starts_with("topic orders partition 0 offset:1\t") && letter.ends_with("\toops")
    );
    let files = walkdir::WalkDir::new(state.path("state")).into_iter().flatten();
    for bytes in files.filter_map(|file| std::fs::read(file.path()).ok()) {
        assert!(!String::from_utf8_lossy(&bytes).contains(Kafka::PASSWORD));
    }
}

#[test]
fn fraud_rules_follows_its_rules_and_writes_json() {
    KAFKA.create_topic("payments", 1);
    KAFKA.create_topic("alerts", 2);
    KAFKA.create_topic_with("limits", 1, &[("cleanup.policy", "compact")]);
    let set = |rules: &[&str]| produce_on(&KAFKA, "limits", &["-K=", "-Z"], rules);
    let pay =
        |second| format!(r#"{{"account":"ada","time":"1970-01-01 00:00:{second}","amount":7.5}}"#);
    set(&[r#"old={"id":"old","limit":1}"#, r#"low={"id":"low","limit":10}"#, "old="]);
    produce("payments", 0, ["00", "01", "10"].map(pay));
    let state = Scratch::new();
    let mut job =
        command("fraud_rules", &["-p2", "--window=10", "--out-of-order=0", "--time-zone=UTC"]);
    job.args(["--input", &address("payments"), "--rules", &address("limits?group=limits")]);
    job.args(["--output", &address("alerts"), "--state-dir", &state.path("state")]);
    let _job = Process::start(&mut job);
    wait_until("an alert comes", || !consume("alerts").is_empty());

    set(&["low=", r#"new={"id":"new","limit":14.99,"account":"ada"}"#]);
    wait_until("the rules are read", || KAFKA.committed_offset("limits", "limits", 0) == Some(5));
    produce("payments", 0, ["11", "20"].map(pay));
    wait_until("another alert comes", || consume("alerts").len() > 1);
    assert_eq!(
        consume("alerts"),
        [
            r#"{"rule":"low","account":"ada","window_start":0,"count":2,"total":15.0}"#,
            r#"{"rule":"new","account":"ada","window_start":10000,"count":2,"total":15.0}"#,
        ]
    );
}

#[test]
fn fraud_rules_alerts_once_through_kills_rescales_and_a_cluster() {
    const MINUTES: u64 = 3;
    let postgres = Postgres::start();
    postgres.query(
        "create table alerts (rule text, account text, window_start timestamptz, count int, total numeric);
         create table rejected (place text, error text, record text)",
    );
    KAFKA.create_topic("transactions", 4);
    KAFKA.create_topic("rules", 1);
    produce("rules", 0, [r#"{"id":"large","limit":2000}"#]);
    produce("transactions", 2, ["\0"]);
    let (state, input) = (Scratch::new(), address("transactions?group=fraud"));
    let table = |name| format!("{}?table={name}", postgres.url());
    let launch = |layout: &[&str]| {
        let mut job = command("fraud_rules", layout);
        job.args(["--input", &input, "--rules", &address("rules"), "--output", &table("alerts")]);
        job.args(["--dead-letters", &table("rejected"), "--state-dir", &state.path("state")]);
        Process::start(job.arg("-Dexecution.checkpointing.interval=50ms"))
    };

    let mut model = BTreeMap::<(u64, u64), (u64, u64)>::new();
    let mut pay = |minute: u64| {
        for partition in 0..4 {
            let line = |n: u64| {
                let (account, amount) = (mix(minute, n * 4 + partition) % 50, n % 100);
                let total = model.entry((minute, account)).or_default();
                *total = (total.0 + 1, total.1 + amount);
                let time = minute * 60_000 + n * 100;
                format!(r#"{{"account":"a{account}","time":{time},"amount":{amount}}}"#)
            };
            produce("transactions", partition as u32, Vec::from_iter((0..500).map(line)));
        }
    };
    let layouts = [&["-p1"][..], &["-p3"], &["-p1", "--processes=2"], &["-p5"]];
    for (round, layout) in (0..).zip(layouts) {
        let mut job = launch(layout);
        (0..MINUTES - 1).for_each(|minute| pay(round * MINUTES + minute));
        let written = (round * MINUTES + MINUTES - 1) as i64 * 500;
        wait_until("it has got on", || {
            assert!(!job.has_ended());
            KAFKA.committed_offset("fraud", "transactions", 3) >= Some(written)
        });
        // It is killed with these in flight.
        pay(round * MINUTES + MINUTES - 1);
        job.kill();
    }
    let _job = launch(&["-p2"]);
    for partition in 0..4 {
        produce("transactions", partition, [r#"{"account":"","time":86400000,"amount":0}"#]);
    }

    let alerts = model.iter().filter(|(_, (_, total))| *total > 2_000);
    let expected = sorted(alerts.map(|((minute, account), (count, total))| {
        format!("large a{account} {} {count} {total}", minute * 60)
    }));
    assert!((100..500).contains(&expected.len()));
    let query = "select concat_ws(' ', rule, account, extract(epoch from window_start)::int, count, total::int) from alerts";
    let found = || sorted(postgres.query(query).lines().map(str::to_owned));
    wait_until("all is saved", || {
        (0..4).map(|own| KAFKA.committed_offset("fraud", "transactions", own).unwrap()).sum::<i64>()
            == 24_005
    });
    assert_same(&found(), &expected);
    let rejected = postgres.query("select place || ' ' || record from rejected");
    assert_eq!(rejected.trim(), "topic transactions partition 2 offset:0 \\x00");
}

#[test]
fn sensor_windows_loses_no_row_of_unsorted_parquet_or_of_a_bounded_topic() {
    let script = "
import sys, pyarrow as pa, pyarrow.parquet as pq
times = pa.array(range(600_000 - 10, -1, -10), pa.timestamp('ms', tz='UTC'))
table = pa.table({'sensor': ['a'] * len(times), 'time': times, 'temperature': [1.5] * len(times)})
pq.write_table(table, sys.argv[1], row_group_size=7_000)";
    let scratch = Scratch::new();
    let file = scratch.write("in/readings.PARQUET", "");
    xtask::run(xtask::python().args(["-c", script, &file]));
    KAFKA.create_topic("readings", 2);
    let reading = |n| format!(r#"{{"sensor":"a","time":{},"temperature":1.5}}"#, n * 10);
    produce("readings", 1, (0..60_000).rev().map(reading));

    let expected = sorted((0..10).map(|minute| format!("a {} 6000 1.5", minute * 60_000)));
    let inputs =
        [file, scratch.path("in"), scratch.path("*/*.parquet"), address("readings?end=latest")];
    for (number, input) in inputs.iter().enumerate() {
        let output = scratch.path(&format!("_out{number}"));
        execute("sensor_windows", &["-p2", "--input", input, "--output", &output]).success();
        assert_eq!(sorted(committed_lines(output)), expected, "{input}");
    }
}
