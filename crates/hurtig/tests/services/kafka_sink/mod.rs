//! The Kafka sink, read back with kcat. The PostgreSQL sink goes through the same [`trials`].

pub(crate) mod job;
mod records;
pub(crate) mod trials;

use std::{sync::LazyLock, thread, time::Duration};

use job::serve_as_child;
use trials::Target;
use xtask::{Kafka, S3, Server, run};

use crate::support::*;

static KAFKA: LazyLock<Kafka> = LazyLock::new(Kafka::start);

const PARTITIONS: u32 = 3;

struct Topic<'a> {
    kafka: &'a Kafka,
    name: &'a str,
    /// Whether transactions time out within seconds, and not as they do by default.
    expires_soon: bool,
}

impl<'a> Topic<'a> {
    fn on(kafka: &'a Kafka, name: &'a str) -> Self {
        kafka.create_topic(name, PARTITIONS);
        Self { kafka, name, expires_soon: false }
    }

    fn shared(name: &'a str) -> Self {
        serve_as_child();
        Self::on(&KAFKA, name)
    }
}

/// Each committed record, in kcat's format.
fn consume(kafka: &Kafka, topic: &str, format: &str) -> Vec<String> {
    let mut kcat = kafka.kcat();
    kcat.args(["-C", "-e", "-Z", "-X", "fetch.wait.max.ms=5", "-t", topic]);
    run(kcat.args(["-f", &format!("{format}\n")])).lines().map(str::to_owned).collect()
}

fn has_open_transaction(kafka: &Kafka, topic: &str, partitions: u32) -> bool {
    let ends = |isolation: &str| {
        let mut kcat = kafka.kcat();
        kcat.args(["-Q", "-X", &format!("isolation.level={isolation}")]);
        kcat.args((0..partitions).map(|own| format!("-t{topic}:{own}:-1")));
        sorted(run(&mut kcat).lines().map(str::to_owned))
    };
    ends("read_committed") != ends("read_uncommitted")
}

/// A broker answers a commit before it has ended the transaction in the partitions. So a job may be
/// over while consumers cannot yet see its last records.
#[track_caller]
pub(crate) fn await_transactions(kafka: &Kafka, topic: &str, partitions: u32) {
    wait_until("the broker ends the transaction", || {
        let is_open = has_open_transaction(kafka, topic, partitions);
        thread::sleep(Duration::from_millis(if is_open { 300 } else { 0 }));
        !is_open
    });
}

impl Target for Topic<'_> {
    fn address(&self) -> String {
        let (Self { kafka, name, expires_soon }, user, password) =
            (self, Kafka::USER, Kafka::PASSWORD);
        let (host, authority) = (kafka.sasl_address(), kafka.ca_file());
        format!(
            "kafka://{user}:{password}@{host}/{name}?ssl.ca.location={}\
             &transactional_prefix={name}{}",
            authority.display(),
            if *expires_soon { "&transaction.timeout.ms=6000" } else { "" }
        )
    }

    fn password(&self) -> &str {
        Kafka::PASSWORD
    }

    fn server(&self) -> &Server {
        self.kafka
    }

    fn rows(&self) -> Vec<(u64, u64)> {
        let row = |line: String| {
            let (key, value) = line.split_once(' ').unwrap();
            let count = value.split([':', ',']).nth(3).unwrap();
            (key.parse().unwrap(), count.parse().unwrap())
        };
        consume(self.kafka, self.name, "%k %s").into_iter().map(row).collect()
    }

    fn has_open_transaction(&self) -> bool {
        has_open_transaction(self.kafka, self.name, PARTITIONS)
    }

    fn await_transactions(&self) {
        await_transactions(self.kafka, self.name, PARTITIONS);
    }

    fn remove_markers(&self) {
        self.kafka.delete_groups(self.name);
    }
}

#[test]
fn kills_rescales_and_an_expired_transaction_lose_and_repeat_nothing() {
    trials::kills_and_rescales(&Topic { expires_soon: true, ..Topic::shared("kills") });
}

#[test]
fn a_delivery_goes_on_where_it_was_killed() {
    trials::a_kill_in_mid_delivery(&Topic::shared("midway"));
}

#[test]
fn expired_markers_and_older_savepoints_are_refused() {
    trials::doubts_are_refused(&Topic::shared("doubts"));
}

#[test]
fn a_process_that_hangs_is_fenced() {
    trials::a_process_that_hangs_is_fenced(&Topic::shared("zombie"));
}

#[test]
fn a_cluster_with_its_state_in_s3_loses_and_repeats_nothing() {
    let (topic, s3) = (Topic::shared("cluster"), S3::start());
    let bucket = format!("s3://{}", S3::BUCKET);
    trials::a_cluster_with_its_state_in_a_store(&topic, &bucket, &s3.variables());
}

#[test]
fn a_broker_that_is_down_is_waited_for_with_flat_memory() {
    serve_as_child();
    let kafka = Kafka::start();
    trials::an_outage(&Topic::on(&kafka, "logged"), &Topic::on(&kafka, "direct"));
    records::cancel_answers_while_paused(&kafka);
}
