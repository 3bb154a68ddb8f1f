//! Avro through a real broker, with fastavro on the other side. Only the registry is a mock.

mod reading;
mod registry;
mod writing;

use std::{collections::BTreeMap, path::Path};

use hurtig::{
    Error,
    connectors::{
        Format, Moment,
        kafka::{Avro, KafkaSink, KafkaSource, Position},
    },
    prelude::*,
};
use serde::{Deserialize, Serialize};
use xtask::{Kafka, python};

use crate::support::*;

/// One broker for all, since it takes seconds to start.
#[test]
fn avro() {
    let kafka = Kafka::start();
    let cases: [fn(&Rig<'_>); _] = [
        reading::each_version_of_a_schema_is_read_into_one_type,
        reading::a_schema_that_only_java_accepts_is_read,
        reading::damaged_and_hostile_bytes_are_dead_letters,
        writing::the_schema_is_made_from_the_type_and_registered,
        writing::a_record_is_fitted_to_the_latest_schema,
        writing::a_given_schema_takes_flattened_structs_and_bare_bytes,
        writing::random_records_come_back,
        registry::one_that_is_down_is_waited_for_and_makes_no_dead_letter,
        registry::an_example_takes_one_in_its_addresses,
        registry::tls_and_a_login_work_and_stay_secret,
    ];
    std::thread::scope(|scope| {
        for case in cases {
            let kafka = &kafka;
            scope.spawn(move || case(&Rig::new(kafka, &[])));
        }
    });
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    #[serde(alias = "number")]
    order_id: i64,
    time: Moment,
    total: f64,
    status: Status,
    note: Option<String>,
    #[serde(default)]
    items: Vec<Item>,
    #[serde(default)]
    tags: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Status {
    Paid,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    name: String,
    price: rust_decimal::Decimal,
}

fn order(order_id: i64) -> Order {
    let (items, tags) = Default::default();
    Order {
        order_id,
        time: Moment(1_500),
        total: 2.5,
        status: Status::Paid,
        note: None,
        items,
        tags,
    }
}

fn full_order(order_id: i64) -> Order {
    Order {
        note: Some("ø".into()),
        items: vec![Item { name: "tea".into(), price: "-3.50".parse().unwrap() }],
        tags: [("a".into(), vec![0, 255])].into(),
        ..order(order_id)
    }
}

/// The broker, and a registry of one's own.
struct Rig<'a> {
    kafka: &'a Kafka,
    registry: Process,
    address: String,
}

impl<'a> Rig<'a> {
    fn new(kafka: &'a Kafka, identity: &[&Path]) -> Self {
        let mut registry =
            Process::start(python().args(["-c", include_str!("registry.py")]).args(identity));
        let scheme = if identity.is_empty() { "http" } else { "https" };
        let address = format!("{scheme}://127.0.0.1:{}", registry.line());
        Self { kafka, registry, address }
    }

    fn avro(&self) -> Avro {
        Avro::new(&self.address)
    }

    /// Runs a script that has the functions of `client.py`, and returns the lines that it prints.
    #[track_caller]
    fn python(&self, script: &str) -> Vec<String> {
        let (script, kcat, mut command) =
            ([include_str!("client.py"), script].concat(), self.kafka.kcat(), python());
        command.args(["-c", &script, &self.address]).arg(kcat.get_program()).args(kcat.get_args());
        xtask::run(&mut command).lines().map(str::to_owned).collect()
    }

    fn write<T: Data + Clone + Sync>(
        &self,
        topic: &str,
        avro: Avro,
        records: &[T],
    ) -> Result<(), Error> {
        let (env, sink) = (environment(1), KafkaSink::new(&*self.kafka.address(), topic));
        env.from_elements(records.to_vec()).sink_to("out", sink.encoded_as(avro));
        outcome(env).map(drop)
    }

    fn source(&self, topic: &str) -> KafkaSource {
        KafkaSource::new(&*self.kafka.address(), [topic]).end_at(Position::Latest)
    }

    /// The records, and the errors of the dead letters.
    fn read<T: Data>(&self, topic: &str, avro: Avro) -> Result<(Vec<T>, Vec<String>), Error> {
        self.read_times(topic, avro, Format::new())
    }

    fn read_times<T: Data>(
        &self,
        topic: &str,
        avro: Avro,
        times: Format,
    ) -> Result<(Vec<T>, Vec<String>), Error> {
        let env = environment(1);
        let letters = env.side_output("bad");
        let input = env.read_kafka(self.source(topic)).times_as_in(times);
        let records = input.dead_letters_to(letters).values(avro);
        let (bad, good) =
            (records.side_output(letters).map(|own| own.error).collect(), records.collect());
        outcome(env).map(|_| (good.take(), bad.take()))
    }
}
