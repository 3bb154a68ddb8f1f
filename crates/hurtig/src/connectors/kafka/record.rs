//! A record with all that Kafka keeps beside its value.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A record of a topic, with its key and value decoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(alias = "ConsumerRecord", alias = "ProducerRecord")]
#[non_exhaustive]
pub struct KafkaRecord<K, V> {
    /// `None` is a null key, which is not the same as an empty one.
    pub key: Option<K>,
    /// `None` is a *tombstone*, which deletes its key from a compacted topic.
    pub value: Option<V>,
    /// In their order. A name may come several times.
    pub headers: Vec<Header>,
    /// When the record was made or appended, as the topic is set up. A producer may have given none.
    pub timestamp: Option<Timestamp>,
    /// The topic that it was read from.
    pub topic: Arc<str>,
    /// The partition that it was read from.
    pub partition: i32,
    /// Its place in that partition.
    pub offset: i64,
}

impl<K, V> KafkaRecord<K, V> {
    /// A record that was not read from Kafka. Its topic is empty, and its partition and offset are -1.
    pub fn new(key: Option<K>, value: Option<V>) -> Self {
        let (headers, topic) = (Vec::new(), Arc::default());
        Self { key, value, headers, timestamp: None, topic, partition: -1, offset: -1 }
    }

    /// Its timestamp, for [`assign_timestamps_and_watermarks`](crate::Stream::assign_timestamps_and_watermarks).
    /// Without one it is `i64::MIN`, which fails the job there with the record's place.
    pub fn event_time(&self) -> Timestamp {
        self.timestamp.unwrap_or(Timestamp::MIN)
    }

    /// The value of the last header with this name, unless it is null.
    #[doc(alias = "lastHeader")]
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|header| header.name == name)?.value.as_deref()
    }
}

/// A record that is not decoded. It displays as its value on one line, with `\xFF` for a byte that
/// is not text, `\x0A` for a line feed, and so on.
pub type RawRecord = KafkaRecord<Vec<u8>, Vec<u8>>;

impl fmt::Display for RawRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.value.iter().flat_map(|value| value.utf8_chunks()) {
            chunk.valid().chars().try_for_each(|own| match own {
                '\t' | ' '..='~' | '\u{80}'.. => write!(f, "{own}"),
                _ => write!(f, "\\x{:02X}", own as u8),
            })?;
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02X}"))?;
        }
        Ok(())
    }
}

/// A header of a [`KafkaRecord`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Kafka calls this its key.
    pub name: String,
    /// `None` is null.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
}

impl Header {
    /// A header whose value is not null.
    pub fn new(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }
}
