//! Apache Kafka as a source and as a sink. It needs the cargo feature `kafka`.

mod address;
#[cfg(feature = "avro")]
mod avro;
mod client;
mod connection;
mod payload;
mod record;
mod sink;
mod source;

pub(crate) use address::split_option;
#[cfg(feature = "avro")]
pub use avro::{Avro, SchemaRegistry};
pub use connection::{KafkaConnection, Sasl};
pub use payload::{Bytes, Decoder, Encoder, Json, Parsed, Part, PayloadError, Slot, Text};
pub use record::{Header, KafkaRecord, RawRecord};
pub use sink::{Guarantee, KafkaSink, Values};
pub use source::{KafkaInput, KafkaSource, Position};

use super::errors::invalid;
