//! One instance of the Kafka sink. It encodes records, and refuses those that the topic would.

use std::{fmt, sync::Arc};

use super::{Limits, message};
use crate::{
    BoxError, Context, Result, RuntimeContext, SinkFunction, Timestamp,
    connectors::{
        kafka::{Encoder, Part, PayloadError, Slot},
        outbox::{self, Outbox, flushing},
    },
};

/// What a record has besides its value.
pub(super) struct Parts<T> {
    pub(super) key: Option<Arc<OpenKey<T>>>,
    pub(super) is_tombstone: Option<Arc<Getter<T, bool>>>,
    pub(super) headers: Option<Arc<PutHeaders<T>>>,
    pub(super) stamp: Stamp<T>,
}

pub(super) enum Stamp<T> {
    WhenSent,
    EventTime,
    Of(Arc<Getter<T, Option<Timestamp>>>),
}

type Getter<T, R> = dyn Fn(&T) -> R + Send + Sync;
type PutHeaders<T> = dyn Fn(&T, &mut Vec<u8>) + Send + Sync;
type OpenKey<T> = dyn Fn(&RuntimeContext) -> Result<Box<PutKey<T>>> + Send + Sync;
/// Returns false for a null key.
type PutKey<T> = dyn FnMut(&T, Slot<'_>, &mut Vec<u8>) -> Result<bool, PayloadError>;

impl<T> Parts<T> {
    pub(super) fn new() -> Self {
        Self { key: None, is_tombstone: None, headers: None, stamp: Stamp::WhenSent }
    }

    pub(super) fn set_key<K: ?Sized, E: Encoder<K>, P>(&mut self, encoder: E, put: P)
    where
        P: Fn(&mut E, &T, Slot<'_>, &mut Vec<u8>) -> Result<bool, PayloadError>,
        P: Send + Sync + 'static,
    {
        let put = Arc::new(put);
        self.key = Some(Arc::new(move |rt| {
            let (mut encoder, put) = (encoder.clone(), Arc::clone(&put));
            encoder.open(rt)?;
            Ok(Box::new(move |record, slot, out| put(&mut encoder, record, slot, out)))
        }));
    }
}

/// An instance of a [`KafkaSink`](super::KafkaSink).
pub struct KafkaWriter<T, E> {
    topic: Arc<str>,
    limits: Limits,
    encoder: E,
    key: Option<Box<PutKey<T>>>,
    parts: Parts<T>,
    pub(super) outbox: outbox::Writer,
}

impl<T, E: Encoder<T>> KafkaWriter<T, E> {
    pub(super) fn open(
        (topic, limits): (&Arc<str>, Limits),
        (encoder, parts): (&E, &Parts<T>),
        outbox: &Outbox,
        rt: &RuntimeContext,
    ) -> Result<Self> {
        let mut encoder = encoder.clone();
        encoder.open(rt)?;
        let key = parts.key.as_ref().map(|open| open(rt)).transpose()?;
        let stamp = match &parts.stamp {
            Stamp::WhenSent => Stamp::WhenSent,
            Stamp::EventTime => Stamp::EventTime,
            Stamp::Of(time) => Stamp::Of(Arc::clone(time)),
        };
        let (is_tombstone, headers) = (parts.is_tombstone.clone(), parts.headers.clone());
        let parts = Parts { key: None, is_tombstone, headers, stamp };
        Ok(Self { topic: Arc::clone(topic), limits, encoder, key, parts, outbox: outbox.open(rt)? })
    }
}

impl<T: 'static, E: Encoder<T>> SinkFunction<T> for KafkaWriter<T, E> {
    #[inline]
    fn invoke(&mut self, record: T, ctx: &mut Context) -> Result {
        let Self { topic, limits, encoder, key, parts, outbox } = self;
        let slot = |part| Slot { topic, part };
        let timestamp = match &parts.stamp {
            Stamp::WhenSent => None,
            Stamp::EventTime => ctx.time.timestamp(),
            Stamp::Of(time) => time(&record),
        };
        outbox.push(|out| {
            let start = out.len();
            message::put_timestamp(timestamp, out);
            let has_key = message::put(out, |out| {
                key.as_mut().map_or(Ok(false), |key| key(&record, slot(Part::Key), out))
            });
            let has_key = has_key.map_err(|error| unencodable(Part::Key, error))?;
            let has_value = !parts.is_tombstone.as_ref().is_some_and(|test| test(&record));
            let value = message::put(out, |out| {
                let value = has_value.then(|| encoder.encode(&record, slot(Part::Value), out));
                value.transpose().map(|_| has_value)
            });
            value.map_err(|error| unencodable(Part::Value, error))?;
            parts.headers.iter().for_each(|put| put(&record, out));
            let fit = limits.check(out.len() - start, has_key, timestamp);
            fit.map_err(|problem| format!("topic `{topic}` {problem}").into())
        })
    }

    flushing!();
}

#[cold]
fn unencodable(part: Part, error: PayloadError) -> BoxError {
    match error {
        PayloadError::Bad(cause) => format!("cannot encode a record's {part}: {cause}").into(),
        PayloadError::Failed(error) => error.into(),
    }
}

impl<T, E> fmt::Debug for KafkaWriter<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaWriter").field("topic", &self.topic).finish_non_exhaustive()
    }
}
