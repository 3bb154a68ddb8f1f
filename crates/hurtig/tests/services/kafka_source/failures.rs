//! Mistakes, and records that are gone.

use hurtig::{
    ErrorKind,
    connectors::kafka::{KafkaConnection, Sasl},
};

use super::*;

#[test]
fn a_wrong_address_password_certificate_or_topic_is_named() {
    let files = xtask::certificates();
    let closed = ClosedPort::new();
    let plain = KafkaConnection::new(&KAFKA.address());
    let sasl = KafkaConnection::new(&KAFKA.sasl_address()).tls_authority(&files.ca);
    let tls = KafkaConnection::new(&KAFKA.tls_address());
    for (connection, expected) in [
        (format!("{HOST}:{}", closed.port()).into(), "Connection refused"),
        (sasl.clone().sasl(Sasl::Plain, Kafka::USER, "hunter2"), "Invalid username or password"),
        (sasl.sasl(Sasl::ScramSha512, Kafka::USER, "hunter2"), "invalid credentials"),
        (tls.clone().tls_authority(&files.other_ca), "certificate verify failed"),
        (tls, "whether the brokers want TLS"),
        (plain.clone(), "has no topic `absent`"),
        (plain.clone().property("enable.auto.commit", "true"), "cannot be changed"),
        (plain.clone().property("topic.auto.offset.reset", "latest"), "would hide lost records"),
        (plain.property("fetch.min.byte", "1"), "property `fetch.min.byte`"),
    ] {
        let error = to_end(KafkaSource::new(connection, ["absent"])).unwrap_err().to_string();
        println!("{error}");
        assert_says(&error, expected);
        assert!(!error.contains("hunter2"), "{error}");
    }
    let restless = source("absent").discover_every(Duration::ZERO);
    assert_says(to_end(restless).unwrap_err(), "must not be zero");
    let matching = |pattern| to_end(KafkaSource::matching(KAFKA.address(), pattern)).unwrap_err();
    assert_says(matching("absent.*"), "has no topic that matches `absent.*`");
    assert_says(matching("*"), "`*` is no regular expression");
}

#[test]
fn records_that_went_while_the_job_was_down_are_an_error_until_they_are_given_up() {
    KAFKA.create_topic("expired", 1);
    produce("expired", 0, ["a"]);
    let state = Scratch::new();
    let folder = state.path("state");
    let settings = [("execution.checkpointing.dir", &*folder)];
    let resume = |source| follow(source, 2, &settings);
    let refusal = || wait(resume(source("expired")).0).unwrap_err();
    let read = |source, expected: &[&str]| {
        let (job, values) = resume(source);
        assert_eq!(next(expected.len(), &job, &values), expected);
        cancel(job);
    };
    read(source("expired"), &["a"]);

    produce("expired", 0, ["b", "c", "d"]);
    KAFKA.delete_records("expired", 0, 3);
    let expected =
        "topic expired partition 0 from offset 1: records before offset 3 have been removed";
    assert_says(refusal(), expected);
    read(source("expired").skip_lost_records(), &["d"]);

    // The new topic is longer, so its offsets do not give it away.
    KAFKA.delete_topic("expired");
    KAFKA.create_topic("expired", 1);
    produce("expired", 0, 1..=5);
    assert_says(refusal(), "from offset 4: the topic has been deleted and made anew");
    read(source("expired").skip_lost_records(), &["1", "2", "3", "4", "5"]);
}

#[test]
fn records_that_go_while_the_job_runs_fail_it() {
    KAFKA.create_topic("overtaken", 1);
    produce("overtaken", 0, 0..200_000);
    let (env, (open, gate)) = (environment(1), std::sync::mpsc::channel::<()>());
    let gate = std::sync::Mutex::new(gate);
    let small =
        KafkaConnection::new(&KAFKA.address()).property("max.partition.fetch.bytes", "1000");
    let values = env.read_kafka(KafkaSource::new(small, ["overtaken"])).values(Text);
    values.filter(move |_| gate.lock().unwrap().recv().is_err()).discard();
    let job = start(env);
    open.send(()).unwrap();
    KAFKA.delete_records("overtaken", 0, 199_999);
    drop(open);
    // So it had not fetched that far either.
    let error = wait(job).unwrap_err();
    assert_says(&error, "cannot read topic overtaken partition 0 from offset");
    assert_eq!(error.kind(), ErrorKind::Invalid);

    KAFKA.create_topic("deleted", 1);
    let (job, _) = follow(source("deleted").discover_every(OFTEN), 1, &[]);
    KAFKA.delete_topic("deleted");
    assert_says(
        wait(job).unwrap_err(),
        "topic deleted partition 0 from offset 0: the topic or the",
    );
}
