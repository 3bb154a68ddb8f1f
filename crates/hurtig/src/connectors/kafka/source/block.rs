//! Consecutive records of one partition, on their way from the source to their decoder.

use std::{mem::size_of, sync::Arc};

use rdkafka::error::RDKafkaErrorCode;
use serde::{Deserialize, Serialize};

use super::native::Message;
use crate::{
    Timestamp,
    connectors::kafka::{Header, KafkaRecord},
};

/// Copying the records into one buffer costs little, and frees librdkafka's. That has several
/// hundred bytes for each record, and one record keeps a whole response alive.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Block {
    pub(super) topic: Arc<str>,
    pub(super) partition: i32,
    entries: Vec<Entry>,
    /// Each record's key and then its value.
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    headers: Vec<Header>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    offset: i64,
    timestamp: Timestamp,
    /// Their lengths, or -1 for null, as Kafka has it.
    key: i32,
    value: i32,
    headers: u32,
}

/// A record of a block.
pub(super) struct Raw<'a> {
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) offset: i64,
    timestamp: Timestamp,
    headers: &'a mut [Header],
    pub(super) topic: &'a Arc<str>,
    partition: i32,
}

impl Block {
    pub(super) fn of(
        (topic, partition): (Arc<str>, i32),
        records: &[Message],
        with_headers: bool,
    ) -> Result<Self, RDKafkaErrorCode> {
        let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
        let size = records.iter().map(|own| length(own.key()) + length(own.value())).sum();
        let (mut bytes, mut headers) = (Vec::with_capacity(size), Vec::new());
        let mut entries = Vec::with_capacity(records.len());
        for record in records {
            let [key, value] = [record.key(), record.value()].map(|part| {
                bytes.extend_from_slice(part.unwrap_or_default());
                part.map_or(-1, |part| part.len() as i32)
            });
            let (offset, timestamp, before) = (record.offset(), record.timestamp(), headers.len());
            if with_headers {
                record.append_headers(&mut headers)?;
            }
            let headers = (headers.len() - before) as u32;
            entries.push(Entry { offset, timestamp, key, value, headers });
        }
        Ok(Self { topic, partition, entries, bytes, headers })
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn first_offset(&self) -> i64 {
        self.entries[0].offset
    }

    /// The bytes of its keys and values.
    pub(super) fn payload(&self) -> usize {
        self.bytes.len()
    }

    /// About how much memory it takes.
    pub(super) fn size(&self) -> usize {
        let header = |own: &Header| {
            size_of::<Header>() + own.name.len() + own.value.as_ref().map_or(0, Vec::len)
        };
        let headers: usize = self.headers.iter().map(header).sum();
        size_of::<Self>() + size_of_val(&*self.entries) + self.bytes.len() + headers
    }

    pub(super) fn records(&mut self) -> impl Iterator<Item = Raw<'_>> {
        let (mut bytes, mut headers) = (&*self.bytes, &mut *self.headers);
        let (topic, partition) = (&self.topic, self.partition);
        self.entries.iter().map(move |entry| {
            let [key, value] = [entry.key, entry.value]
                .map(|length| bytes.split_off(..usize::try_from(length).ok()?));
            let headers = headers.split_off_mut(..entry.headers as usize).unwrap_or_default();
            let Entry { offset, timestamp, .. } = *entry;
            Raw { key, value, offset, timestamp, headers, topic, partition }
        })
    }
}

impl Raw<'_> {
    /// Moves the headers out.
    pub(super) fn decoded<K, V>(&mut self, key: Option<K>, value: Option<V>) -> KafkaRecord<K, V> {
        let take = |own: &mut Header| Header {
            name: std::mem::take(&mut own.name),
            value: own.value.take(),
        };
        KafkaRecord {
            key,
            value,
            headers: self.headers.iter_mut().map(take).collect(),
            timestamp: Some(self.timestamp).filter(|&time| time != -1),
            topic: Arc::clone(self.topic),
            partition: self.partition,
            offset: self.offset,
        }
    }
}
