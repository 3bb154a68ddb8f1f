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
use crate::{Result, RuntimeContext, connectors::formats::binary::Shape};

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
        let record = decode::read(schema, value);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Collector, Context, Environment, ProcessFunction,
        connectors::{
            Format, Moment,
            formats::TimeRules,
            kafka::{Json, Part},
        },
    };

    /// Reads 2 in Avro and then in JSON, as an input of whole records does its key and its value.
    struct Both(Avro);

    impl ProcessFunction<u8> for Both {
        type Out = [Moment; 2];

        fn process_element(
            &mut self,
            _: u8,
            _: &mut Context,
            out: &mut Collector<Self::Out>,
        ) -> Result {
            let slot = Slot { topic: "times", part: Part::Value };
            let rules = TimeRules::of(&Format::new().time_format("%s"))?;
            let both = || [self.0.decode(&[0, 0, 0, 0, 1, 4], slot), Json.decode(b"2", slot)];
            out.collect(rules.apply(both).map(Result::unwrap));
            Ok(())
        }
    }

    #[test]
    fn the_rules_of_the_input_for_times_hold_in_avro_and_after_it() {
        let env = Environment::new();
        let times = env.from_elements([0]).process("decode", |rt| {
            // The schema is known, so the registry is never asked.
            let mut avro = Avro::new("http://127.0.0.1");
            avro.by_id.insert(1, Schema::parse(r#""long""#, &[])?.into());
            Decoder::<Moment>::open(&mut avro, rt).map(|()| Both(avro))
        });
        let times = times.collect();
        env.execute("times").unwrap();
        assert_eq!(times.take(), [[Moment(2_000); 2]]);
    }
}
