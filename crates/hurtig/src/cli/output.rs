//! From an address to a sink.

use std::fmt::Display;

#[cfg(feature = "kafka")]
use super::payload::Typed;
use super::{Address, address::Service};
#[cfg(feature = "kafka")]
use crate::connectors::kafka::{KafkaSink, Text};
#[cfg(feature = "postgres")]
use crate::connectors::postgres::PostgresSink;
use crate::{
    Data, DeadLetter, Error, Sink, Stream,
    connectors::{FileSink, JsonLines, SocketSink, tcp_address},
};

/// Where records go. Each method writes them as lines, except where it says otherwise.
#[derive(Clone, Copy)]
pub(super) struct Output<'a> {
    address: &'a Address,
    /// That of the sink, if not the usual one of its kind.
    name: Option<&'a str>,
}

impl<'a> Output<'a> {
    pub(super) fn new(address: &'a Address) -> Self {
        Self { address, name: None }
    }

    /// A table gets them in its column `line`.
    #[track_caller]
    pub(super) fn lines<T: Display + Data>(self, records: Stream<T>) {
        #[derive(serde::Serialize, serde::Deserialize)]
        struct Row {
            line: String,
        }

        match self.address.service() {
            Some((Service::Postgres, _)) => {
                self.rows(records.map(|own| Row { line: own.to_string() }))
            }
            _ => self.text(records, ""),
        }
    }

    /// Kafka gets JSON or Avro, and a table gets each field in its column. Any other output is left
    /// to `otherwise`.
    #[track_caller]
    pub(super) fn records<T: Data>(self, records: Stream<T>, otherwise: impl FnOnce(Stream<T>)) {
        match self.address.service() {
            #[cfg(feature = "kafka")]
            Some((Service::Kafka, address)) => {
                let sink = Typed::of(address).and_then(|(values, address)| {
                    Ok(KafkaSink::from_address(&address)?.encoded_as(values))
                });
                self.add(records, "Kafka", sink);
            }
            Some((Service::Postgres, _)) => self.rows(records),
            _ => otherwise(records),
        }
    }

    /// One instance prints them, so that no line has a prefix.
    #[track_caller]
    pub(super) fn json_lines<T: Data>(self, records: Stream<T>) {
        let address = self.address.as_ref().to_str().unwrap_or_default();
        if address != "-" && self.address.service().is_none() && tcp_address(address).is_none() {
            return self.add(
                records,
                "Files",
                Ok(FileSink::new(self.address).encoded_as(JsonLines)),
            );
        }
        let lines = records.try_map(|record| Ok(serde_json::to_string(&record)?)).name("JSON");
        if address == "-" {
            lines.print().set_parallelism(1);
        } else {
            self.text(lines, "");
        }
    }

    /// A table gets them in its columns `place`, `error` and `record`.
    pub(super) fn dead_letters(self, letters: Stream<DeadLetter<String>>) {
        #[derive(serde::Serialize, serde::Deserialize)]
        struct Row {
            place: Option<String>,
            error: String,
            record: String,
        }

        // No text in PostgreSQL can have a zero byte, and a bad record may.
        let storable = |text: String| text.replace('\0', "\\x00");
        let row = move |DeadLetter { place, error, record }| Row {
            place: place.map(|place| place.to_string()),
            error: storable(error),
            record: storable(record),
        };
        let output = Self { name: Some("Dead letters"), ..self };
        match self.address.service() {
            Some((Service::Postgres, _)) => output.rows(letters.map(row)),
            _ => output.text(letters, "dead-letter"),
        }
    }

    #[track_caller]
    fn text<T: Display + Data>(self, records: Stream<T>, label: &str) {
        let address = self.address.as_ref().to_str().unwrap_or_default();
        let sink = match (self.address.service(), tcp_address(address)) {
            #[cfg(feature = "kafka")]
            (Some((Service::Kafka, _)), _) => {
                let sink = KafkaSink::from_address(address).map(|sink| sink.encoded_as(Text));
                return self.add(records, "Kafka", sink);
            }
            (Some(_), _) => records.refused(self.address.lacks_feature("kafka")).discard(),
            (_, Some(server)) => {
                records.sink_to("Socket", SocketSink::new(server)).set_parallelism(1)
            }
            _ if address == "-" => records.print_labeled(label),
            _ => return self.add(records, "Files", Ok(FileSink::new(self.address))),
        };
        self.name.into_iter().fold(sink, |sink, name| sink.name(name));
    }

    #[track_caller]
    fn rows<T: Data>(self, records: Stream<T>) {
        #[cfg(feature = "postgres")]
        if let Some((Service::Postgres, address)) = self.address.service() {
            return self.add(records, "PostgreSQL", PostgresSink::from_address(address));
        }
        records.refused(self.address.lacks_feature("postgres")).discard();
    }

    #[track_caller]
    fn add<T: Data>(self, records: Stream<T>, name: &str, sink: Result<impl Sink<T>, Error>) {
        match sink {
            Ok(sink) => records.sink_to(self.name.unwrap_or(name), sink),
            Err(error) => records.refused(error).discard(),
        };
    }
}
