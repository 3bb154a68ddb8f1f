//! How keys and values turn into bytes, and back.
//!
//! Null is no business of a payload format: it never sees a missing key or a tombstone.

use std::{fmt, io::Write, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use crate::{BoxError, Error, Result, RuntimeContext};

/// Reads keys or values. Each instance of a source has a clone of its own, which may keep a cache.
#[doc(alias = "DeserializationSchema", alias = "Deserializer")]
pub trait Decoder<T>: Clone + Send + Sync + 'static {
    /// Runs on each clone, before its first record.
    fn open(&mut self, _rt: &RuntimeContext) -> Result {
        Ok(())
    }

    /// Reads one key or value.
    fn decode(&mut self, bytes: &[u8], slot: Slot<'_>) -> Result<T, PayloadError>;
}

/// Writes keys or values. Each instance of a sink has a clone of its own, which may keep a cache.
#[doc(alias = "SerializationSchema", alias = "Serializer")]
pub trait Encoder<T: ?Sized>: Clone + Send + Sync + 'static {
    /// Runs on each clone, before its first record.
    fn open(&mut self, _rt: &RuntimeContext) -> Result {
        Ok(())
    }

    /// Appends one key or value to `out`, which may hold other bytes already.
    fn encode(&mut self, item: &T, slot: Slot<'_>, out: &mut Vec<u8>) -> Result<(), PayloadError>;
}

/// Where a payload is, or is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot<'a> {
    /// The topic of its record.
    pub topic: &'a str,
    /// Which part of the record it is.
    pub part: Part,
}

/// The two payloads of a record. They display as `key` and `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// What decides the partition.
    Key,
    /// The rest.
    Value,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Key { "key" } else { "value" })
    }
}

/// Why a payload could not be read or written. `?` turns any error into [`Self::Bad`].
#[derive(Debug)]
pub enum PayloadError {
    /// The record is at fault, and trying again cannot help. It may become a dead letter.
    Bad(BoxError),
    /// Something else is, such as a schema registry that cannot be reached. The job fails with this
    /// error, and the record is never set aside.
    Failed(Error),
}

impl<E: Into<BoxError>> From<E> for PayloadError {
    fn from(error: E) -> Self {
        Self::Bad(error.into())
    }
}

/// One JSON value, for any type that serde knows. It may be nested 127 levels deep.
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "JsonDeserializationSchema", alias = "JsonSerializationSchema")]
pub struct Json;

impl<T: DeserializeOwned> Decoder<T> for Json {
    #[inline]
    fn decode(&mut self, bytes: &[u8], _: Slot<'_>) -> Result<T, PayloadError> {
        Ok(serde_json::from_str(text(bytes)?)?)
    }
}

impl<T: Serialize + ?Sized> Encoder<T> for Json {
    #[inline]
    fn encode(&mut self, item: &T, _: Slot<'_>, out: &mut Vec<u8>) -> Result<(), PayloadError> {
        Ok(serde_json::to_writer(out, item)?)
    }
}

/// UTF-8. It reads a `String`, and writes any type's `Display` form.
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "SimpleStringSchema")]
pub struct Text;

impl Text {
    /// Reads records with a function, which borrows the text.
    pub fn parsed_by<T>(parse: impl Fn(&str) -> Result<T> + Send + Sync + 'static) -> Parsed<T> {
        Parsed(Arc::new(parse))
    }
}

impl Decoder<String> for Text {
    #[inline]
    fn decode(&mut self, bytes: &[u8], _: Slot<'_>) -> Result<String, PayloadError> {
        Ok(text(bytes)?.to_owned())
    }
}

impl<T: fmt::Display + ?Sized> Encoder<T> for Text {
    #[inline]
    fn encode(&mut self, item: &T, _: Slot<'_>, out: &mut Vec<u8>) -> Result<(), PayloadError> {
        Ok(write!(out, "{item}")?)
    }
}

/// See [`Text::parsed_by`].
pub struct Parsed<T>(Arc<Parse<T>>);

type Parse<T> = dyn Fn(&str) -> Result<T> + Send + Sync;

impl<T: 'static> Decoder<T> for Parsed<T> {
    #[inline]
    fn decode(&mut self, bytes: &[u8], _: Slot<'_>) -> Result<T, PayloadError> {
        Ok(self.0(text(bytes)?)?)
    }
}

impl<T> Clone for Parsed<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Parsed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parsed").finish_non_exhaustive()
    }
}

/// The bytes as they are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bytes;

impl Decoder<Vec<u8>> for Bytes {
    #[inline]
    fn decode(&mut self, bytes: &[u8], _: Slot<'_>) -> Result<Vec<u8>, PayloadError> {
        Ok(bytes.to_vec())
    }
}

impl<T: AsRef<[u8]> + ?Sized> Encoder<T> for Bytes {
    #[inline]
    fn encode(&mut self, item: &T, _: Slot<'_>, out: &mut Vec<u8>) -> Result<(), PayloadError> {
        out.extend_from_slice(item.as_ref());
        Ok(())
    }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str> {
    simdutf8::compat::from_utf8(bytes)
        .map_err(|error| format!("byte {} is not valid UTF-8", error.valid_up_to() + 1).into())
}
