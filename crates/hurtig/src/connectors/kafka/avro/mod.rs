//! Avro in Confluent's wire format: a zero, the id of a schema in four bytes, and the value.
//!
//! The Avro library parses and checks schemas. Values are read and written here, straight from and
//! to the record's type: the library resolves a writer's schema only by way of a tree of values.

mod decode;
mod derive;
mod encode;
mod http;
mod registry;
mod schema;

use std::{fmt, sync::Arc};

use foldhash::HashMap;
pub use http::SchemaRegistry;
use registry::{Choice, Registry};
use schema::Schema;
use serde::{Serialize, de::DeserializeOwned};

use super::{Decoder, Encoder, PayloadError, Slot, invalid};
use crate::{
    Result, RuntimeContext,
    connectors::{
        Format,
        formats::{TimeRules, binary::Shape},
    },
};

/// How many schemas an instance keeps.
const MAX_CACHED: usize = 1_000;

/// Keys or values in Avro, with their schemas in a registry.
///
/// A record is read with the schema that it was written with, and its fields are matched to those
/// of the type by name. It is written with a schema that is made from the type, and registered under
/// the subject `<topic>-value` or `<topic>-key`.
#[derive(Clone)]
#[doc(alias = "ConfluentRegistryAvroDeserializationSchema", alias = "KafkaAvroSerializer")]
pub struct Avro {
    address: SchemaRegistry,
    times: Format,
    rules: TimeRules,
    choice: Choice,
    subject: Option<String>,
    registry: Option<Registry>,
    by_id: HashMap<u32, Arc<Schema>>,
    /// For keys, and for values.
    by_topic: [HashMap<String, (u32, Arc<Schema>)>; 2],
}

impl Avro {
    /// With this registry, or the one at this address.
    pub fn new(registry: impl Into<SchemaRegistry>) -> Self {
        Self {
            address: registry.into(),
            times: Format::new(),
            rules: TimeRules::default(),
            choice: Choice { text: None, is_latest: false, registers: true },
            subject: None,
            registry: None,
            by_id: HashMap::default(),
            by_topic: Default::default(),
        }
    }

    /// Writes with this schema, in JSON, and not with the one that is made from the type.
    #[must_use]
    pub fn schema(mut self, schema: &str) -> Self {
        (self.choice.text, self.choice.is_latest) = (Some(schema.into()), false);
        self
    }

    /// Writes with the subject's latest schema, as it is when an instance has its first record.
    #[doc(alias = "use.latest.version")]
    #[must_use]
    pub fn latest_schema(mut self) -> Self {
        self.choice.is_latest = true;
        self
    }

    /// Only looks the schema up, and fails the job if the subject does not have it.
    #[doc(alias = "auto.register.schemas")]
    #[must_use]
    pub fn without_registering(mut self) -> Self {
        self.choice.registers = false;
        self
    }

    /// Writes under this subject, whatever the topic.
    #[must_use]
    pub fn subject(self, subject: &str) -> Self {
        Self { subject: Some(subject.to_owned()), ..self }
    }

    /// The zone in which a local timestamp or a date is read as a
    /// [`Moment`](crate::connectors::Moment): `UTC`, `+01:00` or `Europe/Oslo`.
    #[must_use]
    pub fn time_zone(self, zone: &str) -> Self {
        Self { times: self.times.time_zone(zone), ..self }
    }

    fn connect(&mut self, rt: &RuntimeContext) -> Result {
        self.registry = Some(Registry::new(&self.address, rt.stop_signal())?);
        Ok(())
    }

    fn registry(&self) -> &Registry {
        self.registry.as_ref().expect("a payload format is opened first")
    }
}

impl<T: DeserializeOwned> Decoder<T> for Avro {
    fn open(&mut self, rt: &RuntimeContext) -> Result {
        self.rules = TimeRules::of(&self.times).map_err(invalid)?.named_by("`Avro::time_zone`");
        self.connect(rt)
    }

    fn decode(&mut self, bytes: &[u8], _: Slot<'_>) -> Result<T, PayloadError> {
        let Some((&[0, id @ ..], value)) = bytes.split_first_chunk::<5>() else {
            return Err("it is not Avro in Confluent's wire format, which starts with a zero and \
                        the id of a schema"
                .into());
        };
        let id = u32::from_be_bytes(id);
        let schema = match self.by_id.get(&id) {
            Some(schema) => schema,
            None => {
                let schema = self.registry().by_id(id)?;
                if self.by_id.len() == MAX_CACHED {
                    self.by_id.clear();
                }
                self.by_id.entry(id).or_insert(schema.into())
            }
        };
        let record = self.rules.apply(|| decode::read(schema, value));
        Ok(record.map_err(|fault| format!("Avro of schema {id}: {fault}"))?)
    }
}

impl<T: Serialize + DeserializeOwned> Encoder<T> for Avro {
    fn open(&mut self, rt: &RuntimeContext) -> Result {
        if !self.choice.is_latest {
            let derive = || {
                derive::schema_of(&Shape::of::<T>()).map_err(|fault| {
                    invalid(format!(
                        "cannot write `{}` as Avro: {fault}",
                        std::any::type_name::<T>()
                    ))
                })
            };
            let text = self.choice.text.take().map_or_else(derive, Ok)?;
            Schema::parse(self.choice.text.insert(text), &[])
                .map_err(|problem| invalid(format!("the Avro schema is not valid: {problem}")))?;
        }
        self.connect(rt)
    }

    fn encode(&mut self, item: &T, slot: Slot<'_>, out: &mut Vec<u8>) -> Result<(), PayloadError> {
        let (id, schema) = match self.by_topic[slot.part as usize].get(slot.topic) {
            Some(known) => known,
            None => {
                let by_topic = || format!("{}-{}", slot.topic, slot.part);
                let subject = self.subject.clone().unwrap_or_else(by_topic);
                let found = self.registry().for_subject(&subject, &self.choice);
                let (id, schema) = found.map_err(PayloadError::Failed)?;
                self.by_topic[slot.part as usize]
                    .entry(slot.topic.into())
                    .or_insert((id, schema.into()))
            }
        };
        let start = out.len();
        out.push(0);
        out.extend(id.to_be_bytes());
        Ok(encode::write_all(schema, item, out).map_err(|fault| {
            out.truncate(start);
            format!("it does not fit Avro schema {id}: {fault}")
        })?)
    }
}

impl fmt::Debug for Avro {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Avro").field("registry", &self.address).finish_non_exhaustive()
    }
}
