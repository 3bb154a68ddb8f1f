//! What arrives in a topic, and what is refused before it gets there.

use std::{collections::BTreeSet, thread, time::Duration};

use hurtig::connectors::kafka::{
    Bytes, Guarantee, Header, KafkaConnection, KafkaRecord, KafkaSink, Sasl, Text,
};
use xtask::{Kafka, certificates, run_with_input};

use super::{KAFKA, await_transactions, consume};
use crate::support::*;

fn checkpointed(scratch: &Scratch) -> hurtig::Environment {
    configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))])
}

fn sink<T>(topic: &str) -> KafkaSink<T> {
    KafkaSink::new(KAFKA.address(), topic)
}

#[test]
fn keys_go_where_javas_producer_puts_them() {
    ["ours", "theirs"].iter().for_each(|topic| KAFKA.create_topic(topic, 7));
    let keys = Vec::from_iter((0..500).map(|n| format!("{}ø{n}", "k".repeat(n % 9))));
    let lines = String::from_iter(keys.iter().map(|key| format!("{key}:x\n")));
    let arguments = ["-P", "-K:", "-t", "theirs", "-X", "partitioner=murmur2_random"];
    run_with_input(KAFKA.kcat().args(arguments), lines);

    let env = environment(2);
    env.from_elements(keys).sink_to("out", sink("ours").key_by_ref(Text, String::as_str));
    run(env);
    let placed = |topic| sorted(consume(&KAFKA, topic, "%k %p"));
    assert_same(&placed("ours"), &placed("theirs"));
    assert_eq!(placed("ours").len(), 500);
}

#[test]
fn whole_records_keep_their_nulls_headers_and_timestamps() {
    let record = |key: Option<&str>, value: Option<&str>, timestamp| {
        let mut record = KafkaRecord::new(key.map(str::to_owned), value.map(Vec::<u8>::from));
        record.timestamp = Some(timestamp);
        record
    };
    let mut first = record(Some("k"), Some("v\t\"ø"), 1_700_000_000_001);
    let null = Header { name: "b".to_owned(), value: None };
    first.headers = vec![Header::new("a", "1"), null, Header::new("a", "2")];
    let records = [first, record(None, Some(""), 2), record(Some(""), None, 3)];
    for (topic, guarantee) in [("once", Guarantee::ExactlyOnce), ("soon", Guarantee::AtLeastOnce)] {
        KAFKA.create_topic_with(topic, 1, &[("retention.ms", "-1")]);
        let scratch = Scratch::new();
        let (env, sink) = (checkpointed(&scratch), sink(topic).guarantee(guarantee));
        env.from_elements(records.clone()).sink_to("out", sink.whole_records(Text, Bytes));
        run(env);
        await_transactions(&KAFKA, topic, 1);
        let expected = ["1 5 1700000000001 a=1,b=NULL,a=2", "-1 0 2 ", "0 -1 3 "];
        assert_eq!(consume(&KAFKA, topic, "%K %S %T %h"), expected);
        assert_eq!(consume(&KAFKA, topic, "%k=%s")[0], "k=v\t\"ø");
    }

    // Without headers and timestamps, they are handed to the client in batches.
    KAFKA.create_topic("plain", 1);
    let env = environment(1);
    let plain = records.map(|own| KafkaRecord::new(own.key, own.value));
    env.from_elements(plain).sink_to("out", sink("plain").whole_records(Text, Bytes));
    run(env);
    assert_eq!(consume(&KAFKA, "plain", "%K %S"), ["1 5", "-1 0", "0 -1"]);
}

#[test]
fn two_sinks_and_two_jobs_share_a_topic() {
    KAFKA.create_topic("shared", 2);
    let scratches = [Scratch::new(), Scratch::new()];
    let jobs = scratches.each_ref().map(|scratch| {
        let env = checkpointed(scratch);
        env.from_elements([("a".to_owned(), 1)]).sink_to("out", sink("shared"));
        env.from_elements(["b".to_owned()]).sink_to("out", sink("shared").encoded_as(Text));
        start(env)
    });
    jobs.into_iter().for_each(|job| drop(wait(job).unwrap()));
    await_transactions(&KAFKA, "shared", 2);
    assert_eq!(sorted(consume(&KAFKA, "shared", "%s")), [r#"["a",1]"#, r#"["a",1]"#, "b", "b"]);
}

#[test]
fn what_the_topic_would_reject_is_refused_before_any_checkpoint() {
    KAFKA.create_topic_with("small", 1, &[("max.message.bytes", "2000")]);
    KAFKA.create_topic_with("compacted", 1, &[("cleanup.policy", "compact")]);
    let refusal = |sink: KafkaSink<String>, length| {
        let scratch = Scratch::new();
        let env = checkpointed(&scratch);
        env.from_elements(["x".repeat(length)]).sink_to("out", sink);
        let error = failure(env);
        assert!(!names(scratch.path("state")).iter().any(|name| name.starts_with("checkpoint")));
        error
    };
    assert_says(refusal(sink("small"), 2_000), "takes records of up to 2000 bytes");
    assert_says(refusal(sink("small").timestamp_by(|_| 1 << 44), 1), "timestamp.after.max.ms");
    assert_says(refusal(sink("compacted"), 1), "give the sink `key_by`");
    assert_says(refusal(sink("absent"), 1), "there is no such topic");
    let loose = KafkaConnection::new(&KAFKA.address()).property("acks", "1");
    assert_says(refusal(KafkaSink::new(loose, "small"), 1), "`acks` cannot be changed");
    let secure = |password: &str, authority| {
        let connection = KafkaConnection::new(&KAFKA.sasl_address()).tls_authority(authority);
        KafkaSink::new(connection.sasl(Sasl::ScramSha512, Kafka::USER, password), "small")
    };
    let error = refusal(secure("hunter2", KAFKA.ca_file()), 1).to_string();
    assert!(error.contains("uthentication") && !error.contains("hunter2"), "{error}");
    assert_says(refusal(secure(Kafka::PASSWORD, certificates().other_ca), 1), "certificate");

    let env = environment(1);
    env.from_elements([1]).sink_to("out", sink("small").guarantee(Guarantee::ExactlyOnce));
    assert_says(failure(env), "give `--state-dir`");

    let env = environment(1);
    env.from_elements(vec!["x".repeat(1_800); 50]).sink_to("out", sink("small"));
    run(env);
    assert_eq!(consume(&KAFKA, "small", "%S"), vec!["1802"; 50]);
}

#[test]
fn a_record_that_only_the_broker_rejects_can_be_skipped() {
    KAFKA.create_topic_with("strict", 1, &[("max.message.bytes", "2000")]);
    let scratch = Scratch::new();
    let job = |options: &str| {
        let (env, address) = (checkpointed(&scratch), KAFKA.address());
        let address = format!("kafka://{address}/strict?message.max.bytes=9000{options}");
        let sink = KafkaSink::from_address(&address).unwrap().encoded_as(Text);
        env.from_elements([1, 3_000, 2].map(|length| "x".repeat(length))).sink_to("out", sink);
        outcome(env)
    };
    assert_says(job("").unwrap_err(), "`skip_rejected`");
    assert!(consume(&KAFKA, "strict", "%s").is_empty());
    job("&skip_rejected=true").unwrap();
    await_transactions(&KAFKA, "strict", 1);
    assert_eq!(consume(&KAFKA, "strict", "%s"), ["x", "xx"]);
}

#[test]
fn an_instance_that_had_finished_holds_no_other_up_after_a_restore() {
    KAFKA.create_topic("uneven", 1);
    let scratch = Scratch::new();
    let job = |pause| {
        let env = checkpointed(&scratch);
        let numbers = env.generate(|index, _| 0..index * 20_000);
        let sink = sink("uneven").guarantee(Guarantee::AtLeastOnce);
        numbers.map(move |n| (thread::sleep(pause), n).1).sink_to("out", sink);
        start(env)
    };
    let first = job(Duration::from_millis(5));
    wait_until("a record arrives", || !consume(&KAFKA, "uneven", "%s").is_empty());
    first.checkpoint().unwrap();
    cancel(first);
    wait(job(Duration::ZERO)).unwrap();
    assert_eq!(BTreeSet::from_iter(consume(&KAFKA, "uneven", "%s")).len(), 20_000);
}

pub(super) fn cancel_answers_while_paused(kafka: &Kafka) {
    kafka.create_topic("paused", 1);
    super::trials::cancel_answers_while_paused(kafka, KafkaSink::new(kafka.address(), "paused"));
}
