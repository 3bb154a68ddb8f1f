//! Turning blocks into records. This follows the source as a function, which has side outputs.

use std::{marker::PhantomData, sync::Arc};

use super::{
    KafkaSource, Partitions,
    block::{Block, Raw},
    partition::origin,
};
use crate::{
    Collector, Context, DeadLetter, Environment, Origin, ProcessFunction, Result, RuntimeContext,
    SideOutput, Stream,
    connectors::{
        Format,
        formats::TimeRules,
        kafka::{Decoder, KafkaRecord, Part, PayloadError, RawRecord, Slot},
    },
    metrics::Counter,
};

/// The records of a [`KafkaSource`], which have yet to be decoded.
///
/// One that cannot be fails the job with its topic, partition and offset, unless
/// [`Self::dead_letters_to`] gives it somewhere to go.
#[derive(Debug)]
#[must_use = "call `values` or `records` to get a stream"]
pub struct KafkaInput<'a> {
    env: &'a Environment,
    source: KafkaSource,
    letters: Option<SideOutput<DeadLetter<RawRecord>>>,
    format: Format,
}

impl Environment {
    /// The records of Kafka topics, each partition's in their order.
    pub fn read_kafka(&self, source: KafkaSource) -> KafkaInput<'_> {
        KafkaInput { env: self, source, letters: None, format: Format::new() }
    }
}

impl KafkaInput<'_> {
    /// Sends bad records to `letters`, which the job must read from the resulting stream.
    pub fn dead_letters_to(self, letters: SideOutput<DeadLetter<RawRecord>>) -> Self {
        Self { letters: Some(letters), ..self }
    }

    /// Reads each [`Moment`](crate::connectors::Moment) by this format's options for times.
    pub fn times_as_in(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// The values alone. Tombstones have none, and are skipped.
    #[doc(alias = "setValueOnlyDeserializer")]
    #[track_caller]
    pub fn values<V: Send + 'static>(self, values: impl Decoder<V>) -> Stream<V> {
        self.decode(false, move |rt| {
            let mut values = opened(&values, rt)?;
            Ok(move |raw: &mut Raw<'_>| decode(&mut values, raw, Part::Value))
        })
    }

    /// Whole records, tombstones too.
    #[doc(alias = "setDeserializer")]
    #[track_caller]
    pub fn records<K: Send + 'static, V: Send + 'static>(
        self,
        keys: impl Decoder<K>,
        values: impl Decoder<V>,
    ) -> Stream<KafkaRecord<K, V>> {
        self.decode(true, move |rt| {
            let (mut keys, mut values) = (opened(&keys, rt)?, opened(&values, rt)?);
            Ok(move |raw: &mut Raw<'_>| {
                let key = decode(&mut keys, raw, Part::Key)?;
                let value = decode(&mut values, raw, Part::Value)?;
                Ok(Some(raw.decoded(key, value)))
            })
        })
    }

    #[track_caller]
    fn decode<T: Send + 'static, F>(
        self,
        wants_headers: bool,
        open: impl Fn(&RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<T>
    where
        F: FnMut(&mut Raw<'_>) -> Result<Option<T>, PayloadError> + 'static,
    {
        let Self { env, source: KafkaSource { mut settings, name }, letters, format } = self;
        settings.wants_headers = wants_headers || letters.is_some();
        let name = name.unwrap_or_else(|| format!("Kafka {}", settings.topics));
        let source = Partitions { settings: Arc::new(settings), survey: Default::default() };
        env.add_source(&name, source).process(&format!("Read {name}"), move |rt| {
            let errors = rt.metrics().counter("numRecordsInErrors");
            let times = TimeRules::of(&format)?;
            Ok(Decode { decode: open(rt)?, times, letters, errors, record: PhantomData })
        })
    }
}

fn opened<T, D: Decoder<T>>(decoder: &D, rt: &RuntimeContext) -> Result<D> {
    let mut own = decoder.clone();
    own.open(rt).map(|()| own)
}

#[inline]
fn decode<T>(
    decoder: &mut impl Decoder<T>,
    raw: &Raw<'_>,
    part: Part,
) -> Result<Option<T>, PayloadError> {
    let bytes = if part == Part::Key { raw.key } else { raw.value };
    let decoded = bytes.map(|bytes| decoder.decode(bytes, Slot { topic: raw.topic, part }));
    decoded.transpose().map_err(|error| match (error, part) {
        (PayloadError::Bad(cause), Part::Key) => format!("in its key: {cause}").into(),
        (other, _) => other,
    })
}

struct Decode<F, T> {
    decode: F,
    times: TimeRules,
    letters: Option<SideOutput<DeadLetter<RawRecord>>>,
    errors: Counter,
    record: PhantomData<T>,
}

impl<F, T: Send + 'static> ProcessFunction<Block> for Decode<F, T>
where
    F: FnMut(&mut Raw<'_>) -> Result<Option<T>, PayloadError> + 'static,
{
    type Out = T;

    fn process_element(
        &mut self,
        mut block: Block,
        ctx: &mut Context,
        out: &mut Collector<T>,
    ) -> Result {
        out.set_origin(Some(Origin::new(origin(&block.topic, block.partition))));
        ctx.count_unpacked(block.len() as u64);
        for mut raw in block.records() {
            if out.is_stopping() {
                break;
            }
            out.set_line(raw.offset as u64);
            match (self.times.apply(|| (self.decode)(&mut raw)), self.letters) {
                (Ok(Some(record)), _) => out.collect(record),
                (Ok(None), _) => {}
                (Err(PayloadError::Failed(error)), _) => return Err(error.into()),
                (Err(PayloadError::Bad(error)), None) => return Err(error),
                (Err(PayloadError::Bad(error)), Some(letters)) => {
                    self.errors.add(1);
                    let record = raw.decoded(raw.key.map(Vec::from), raw.value.map(Vec::from));
                    letters.reject(record, error, ctx, out)?;
                }
            }
        }
        Ok(())
    }
}
