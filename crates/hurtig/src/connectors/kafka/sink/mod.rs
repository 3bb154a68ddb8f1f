//! Writing to Kafka.

mod batch;
mod link;
mod message;
mod producer;
mod topic;
mod writer;

use std::{fmt, sync::Arc};

use producer::{Producer, Settings};
use topic::Limits;
use writer::{KafkaWriter, Parts, Stamp};

use super::{
    Encoder, Header, Json, KafkaConnection, KafkaRecord, PayloadError, Slot,
    address::{Address, check_topic},
    invalid,
};
use crate::{
    Error, JobContext, Result, RuntimeContext, Sink, Timestamp,
    connectors::{
        address_options::AddressOptions,
        outbox::{Options, Outbox, delivery_options, two_phase_commit},
        timing::Timing,
    },
};

/// Writes records to a topic, as JSON unless [told otherwise](Self::encoded_as).
///
/// A job with a state directory writes each record exactly once, at each checkpoint, for consumers
/// that read only what is committed. Any other job writes at once, and at least once. Keys go to the
/// partitions that Java's producer would choose.
///
/// ```no_run
/// use hurtig::{connectors::kafka::{KafkaSink, Text}, prelude::*};
///
/// let env = Environment::new();
/// let sink = KafkaSink::new("localhost:9092", "totals")
///     .key_by_ref(Text, |(account, _): &(String, u64)| account);
/// env.from_elements([("ada".to_owned(), 5)]).sink_to("totals", sink);
/// env.execute("report")?;
/// # Ok::<(), hurtig::Error>(())
/// ```
#[must_use]
pub struct KafkaSink<T, E = Json> {
    encoder: E,
    parts: Parts<T>,
    target: Target,
    prepared: Option<(Limits, Outbox)>,
}

struct Target {
    connection: KafkaConnection,
    topic: Arc<str>,
    guarantee: Option<Guarantee>,
    prefix: String,
    options: Options,
}

impl Target {
    fn new(connection: KafkaConnection, topic: &str) -> Self {
        let (prefix, options) = ("hurtig".to_owned(), Options::default());
        Self { connection, topic: topic.into(), guarantee: None, prefix, options }
    }

    fn from_address(address: &str) -> Result<Self, Error> {
        let mut address = Address::parse(address)?;
        let [topic] =
            <[String; 1]>::try_from(std::mem::take(&mut address.topics)).map_err(|_| {
                invalid("a Kafka sink needs one topic, as in `kafka://host:port/topic`")
            })?;
        let parse = |text: &str| match text {
            "exactly-once" => Some(Guarantee::ExactlyOnce),
            "at-least-once" => Some(Guarantee::AtLeastOnce),
            _ => None,
        };
        let guarantee =
            address.take_parsed("guarantee", "`exactly-once` or `at-least-once`", parse)?;
        let (prefix, options) =
            (address.take("transactional_prefix"), Options::take_from(&mut address)?);
        let plain = Self::new(address.into_connection()?, &topic);
        Ok(Self { guarantee, prefix: prefix.unwrap_or(plain.prefix), options, ..plain })
    }

    fn prepare(&self, has_keys: bool, job: &JobContext<'_>) -> Result<(Limits, Outbox), Error> {
        let Self { connection, topic, guarantee, prefix, options } = self;
        check_topic(topic)?;
        let timing = match (guarantee, job.is_checkpointed()) {
            (Some(Guarantee::ExactlyOnce), false) => {
                return Err(invalid("exactly once needs checkpoints; give `--state-dir`"));
            }
            (Some(Guarantee::AtLeastOnce), _) | (_, false) => Timing::AsWritten,
            (_, true) => Timing::AtCheckpoints,
        };
        let limits = Limits::ask(connection, topic)?;
        if limits.needs_key && !has_keys {
            let problem = format!("topic `{topic}` is compacted, so its records need keys");
            return Err(invalid(format!("{problem}; give the sink `key_by`")));
        }
        let prefix = (timing == Timing::AtCheckpoints).then_some(prefix.as_str());
        let settings = Arc::new(Settings::new(connection, topic, prefix, limits)?);
        let dial = move |name: &str, halt| Box::new(Producer::new(&settings, name, halt)) as _;
        let target = (format!("topic `{topic}`"), timing, *options);
        Ok((limits, Outbox::prepare(job, target, Box::new(dial))?))
    }
}

/// How often a [`KafkaSink`] writes a record, through failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "DeliveryGuarantee")]
#[non_exhaustive]
pub enum Guarantee {
    /// In transactions, after each checkpoint. It needs a state directory.
    ExactlyOnce,
    /// At once. What came after the last checkpoint is written again after a failure.
    AtLeastOnce,
}

impl<T> KafkaSink<T> {
    /// A sink into a topic. The connection may be given as `host:port`.
    pub fn new(connection: impl Into<KafkaConnection>, topic: &str) -> Self {
        Self::to(Target::new(connection.into(), topic))
    }

    /// A sink for an address such as `kafka://host:9092/alerts?guarantee=at-least-once`.
    ///
    /// # Errors
    ///
    /// If the address is malformed, or has not exactly one topic.
    pub fn from_address(address: &str) -> Result<Self, Error> {
        Target::from_address(address).map(Self::to)
    }

    fn to(target: Target) -> Self {
        Self { encoder: Json, parts: Parts::new(), target, prepared: None }
    }

    /// Writes the values in another form, such as [`Text`](super::Text) or [`Bytes`](super::Bytes).
    #[doc(alias = "setValueSerializationSchema")]
    pub fn encoded_as<E: Encoder<T>>(self, encoder: E) -> KafkaSink<T, E> {
        let Self { parts, target, prepared, .. } = self;
        KafkaSink { encoder, parts, target, prepared }
    }
}

impl<K: 'static, V: 'static> KafkaSink<KafkaRecord<K, V>> {
    /// Writes each [`KafkaRecord`]'s key, value, headers and timestamp. Where it was read plays no part.
    pub fn whole_records<E: Encoder<V>>(
        mut self,
        key: impl Encoder<K>,
        value: E,
    ) -> KafkaSink<KafkaRecord<K, V>, Values<E>> {
        self.parts.set_key(key, |encoder, record, slot, out| {
            let key = record.key.as_ref().map(|key| encoder.encode(key, slot, out));
            key.transpose().map(|key| key.is_some())
        });
        self.parts.headers =
            Some(Arc::new(|record, out| message::put_headers(&record.headers, out)));
        self.parts.stamp = Stamp::Of(Arc::new(|record| record.timestamp));
        self.encoded_as(Values(value)).tombstone_if(|record| record.value.is_none())
    }
}

impl<T: 'static, E> KafkaSink<T, E> {
    /// Gives each record a key, which decides its partition.
    #[doc(alias = "setKeySerializationSchema")]
    pub fn key_by<K>(
        mut self,
        encoder: impl Encoder<K>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Self {
        self.parts.set_key(encoder, move |encoder, record, slot, out| {
            encoder.encode(&key(record), slot, out).map(|()| true)
        });
        self
    }

    /// Like [`Self::key_by`], for a key that is borrowed from the record.
    pub fn key_by_ref<K: ?Sized>(
        mut self,
        encoder: impl Encoder<K>,
        key: impl Fn(&T) -> &K + Send + Sync + 'static,
    ) -> Self {
        self.parts.set_key(encoder, move |encoder, record, slot, out| {
            encoder.encode(key(record), slot, out).map(|()| true)
        });
        self
    }

    /// Writes a null value for these records, which deletes their keys from a compacted topic.
    pub fn tombstone_if(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.parts.is_tombstone = Some(Arc::new(test));
        self
    }

    /// Gives each record headers.
    #[doc(alias = "setHeaderProvider")]
    pub fn headers_by<H: AsRef<[Header]>>(
        mut self,
        headers: impl Fn(&T) -> H + Send + Sync + 'static,
    ) -> Self {
        let put =
            move |record: &T, out: &mut _| message::put_headers(headers(record).as_ref(), out);
        self.parts.headers = Some(Arc::new(put));
        self
    }

    /// Gives each record a timestamp. By default that is when it is sent, since Kafka deletes
    /// records by their timestamps, and would soon delete the results of old input.
    pub fn timestamp_by(mut self, time: impl Fn(&T) -> Timestamp + Send + Sync + 'static) -> Self {
        self.parts.stamp = Stamp::Of(Arc::new(move |record| Some(time(record))));
        self
    }

    /// Like [`Self::timestamp_by`], with each record's event time if it has one, as Flink does.
    pub fn timestamp_by_event_time(mut self) -> Self {
        self.parts.stamp = Stamp::EventTime;
        self
    }

    /// Chooses the guarantee, which by default is the best that the job can have.
    #[doc(alias = "setDeliveryGuarantee")]
    pub fn guarantee(mut self, guarantee: Guarantee) -> Self {
        self.target.guarantee = Some(guarantee);
        self
    }

    /// Starts the sink's transactional id and consumer group with this instead of `hurtig`, to suit
    /// the cluster's access rules. The rest is unique anyway.
    #[doc(alias = "setTransactionalIdPrefix")]
    pub fn transactional_prefix(mut self, prefix: &str) -> Self {
        prefix.clone_into(&mut self.target.prefix);
        self
    }

    delivery_options!();

    fn prepared(&self) -> &(Limits, Outbox) {
        self.prepared.as_ref().expect("a sink is prepared first")
    }

    fn outbox(&self) -> &Outbox {
        &self.prepared().1
    }
}

impl<T: 'static, E: Encoder<T>> Sink<T> for KafkaSink<T, E> {
    type Writer = KafkaWriter<T, E>;

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        self.prepared = Some(self.target.prepare(self.parts.key.is_some(), job)?);
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<KafkaWriter<T, E>> {
        let (limits, outbox) = self.prepared();
        KafkaWriter::open((&self.target.topic, *limits), (&self.encoder, &self.parts), outbox, rt)
    }

    two_phase_commit!();
}

/// Encodes the values of [whole records](KafkaSink::whole_records).
#[derive(Clone, Copy, Debug)]
pub struct Values<E>(E);

impl<K, V, E: Encoder<V>> Encoder<KafkaRecord<K, V>> for Values<E> {
    fn open(&mut self, rt: &RuntimeContext) -> Result {
        self.0.open(rt)
    }

    #[inline]
    fn encode(
        &mut self,
        record: &KafkaRecord<K, V>,
        slot: Slot<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), PayloadError> {
        self.0.encode(record.value.as_ref().ok_or("there is none")?, slot, out)
    }
}

impl<T, E> fmt::Debug for KafkaSink<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSink").field("topic", &self.target.topic).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_address_sets_what_the_methods_do() {
        let address = "kafka://a:1/t?guarantee=at-least-once&retry_for=5min&skip_rejected=true";
        let Target { guarantee, prefix, options, .. } = Target::from_address(address).unwrap();
        assert_eq!((guarantee, &*prefix), (Some(Guarantee::AtLeastOnce), "hurtig"));
        assert_eq!((options.skips_rejected, options.forces_resume), (true, false));
        assert_eq!(options.patience, Some(Duration::from_secs(300)));
    }
}
