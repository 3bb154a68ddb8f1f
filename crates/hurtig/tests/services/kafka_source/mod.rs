//! The Kafka source. Records are written by kcat, except where it cannot give them a timestamp or
//! abort their transaction.

mod examples;
mod failures;
mod reading;
mod time;

use std::{sync::LazyLock, time::Duration};

use hurtig::{
    Error, Job,
    connectors::{
        Collected,
        kafka::{KafkaSource, Position, Text},
    },
};
use rdkafka::{
    ClientConfig,
    producer::{BaseProducer, BaseRecord, Producer},
};
use xtask::Kafka;

use crate::support::*;

static KAFKA: LazyLock<Kafka> = LazyLock::new(Kafka::start);

const OFTEN: Duration = Duration::from_millis(100);

fn source(topic: &str) -> KafkaSource {
    KafkaSource::new(KAFKA.address(), [topic])
}

fn produce(topic: &str, partition: u32, lines: impl IntoIterator<Item: ToString>) {
    produce_on(&KAFKA, topic, &["-p", &partition.to_string()], lines);
}

fn produce_on(
    kafka: &Kafka,
    topic: &str,
    flags: &[&str],
    lines: impl IntoIterator<Item: ToString>,
) {
    let text: String = lines.into_iter().map(|line| line.to_string() + "\n").collect();
    xtask::run_with_input(kafka.kcat().args(["-P", "-t", topic]).args(flags), text);
}

fn producer(properties: &[(&str, &str)]) -> BaseProducer {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", KAFKA.address());
    config.extend(properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    config.create().unwrap()
}

/// Each record's value is its timestamp too.
fn send(
    producer: &BaseProducer,
    topic: &str,
    partition: i32,
    times: impl IntoIterator<Item = i64>,
) {
    for time in times {
        let value = time.to_string();
        let record = BaseRecord::<(), _>::to(topic).partition(partition).timestamp(time);
        producer.send(record.payload(&value)).unwrap();
    }
    producer.flush(HANG).unwrap();
}

/// Creates a topic whose records stay, however old their timestamps are.
fn create_lasting(topic: &str, partitions: u32) {
    KAFKA.create_topic_with(topic, partitions, &[("retention.ms", "-1")]);
}

/// The values of a bounded source, sorted.
fn values(source: KafkaSource) -> Result<Vec<String>, Error> {
    let env = environment(2);
    let values = env.read_kafka(source).values(Text).collect();
    outcome(env).map(|_| values.take_sorted())
}

fn to_end(source: KafkaSource) -> Result<Vec<String>, Error> {
    values(source.end_at(Position::Latest))
}

/// A running job, and its values.
fn follow(
    source: KafkaSource,
    parallelism: usize,
    settings: &[(&str, &str)],
) -> (Job, Collected<String>) {
    let env = configured(parallelism, settings);
    let values = env.read_kafka(source).values(Text).collect();
    (start(env), values)
}

/// The next records, sorted.
#[track_caller]
fn next<T: Ord + Send + 'static>(count: usize, job: &Job, records: &Collected<T>) -> Vec<T> {
    let mut all = Vec::new();
    wait_until("the records come", || {
        assert!(!job.is_finished(), "the job has ended");
        all.extend(records.take());
        all.len() >= count
    });
    sorted(all)
}
