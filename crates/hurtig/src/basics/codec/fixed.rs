//! Values whose bytes mean the same wherever they are put, as those of stored state must.

use std::{any::type_name, mem, rc::Rc};

use serde::{Serialize, de::DeserializeOwned};

use super::{Dictionary, decode::Reader, encode::Writer, shapes::Shapes, tag};
use crate::basics::error::Error;

/// Writes shapes by their fixed numbers, and gathers their names in a dictionary.
pub(crate) struct FixedEncoder {
    writer: Writer,
    dictionary: Rc<Dictionary>,
}

impl FixedEncoder {
    pub(crate) fn new(dictionary: Dictionary) -> Self {
        Self { writer: Writer::new(Vec::new(), Shapes::fixed()), dictionary: Rc::new(dictionary) }
    }

    /// The shapes that it started with, and those that it has written.
    pub(crate) fn dictionary(&self) -> &Rc<Dictionary> {
        &self.dictionary
    }

    /// What has been written.
    #[inline]
    pub(crate) fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.writer.out
    }

    #[inline]
    pub(crate) fn put<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.writer.put(value)?;
        if self.writer.shapes.has_new() { self.learn() } else { Ok(()) }
    }

    /// Starts a sequence of the next `length` values.
    #[inline]
    pub(crate) fn sequence(&mut self, length: usize) {
        super::encode::head(&mut self.writer.out, tag::SEQUENCE, length as u64);
    }

    /// Counts memory that is not in any value that it is given.
    pub(crate) fn add_parts(&mut self, parts: usize) {
        self.writer.parts += parts;
    }

    /// How many strings, collections and elements of collections it has met since the last call.
    /// In memory, those take much more room than here.
    pub(crate) fn take_parts(&mut self) -> usize {
        mem::take(&mut self.writer.parts)
    }

    /// Has `put` fail early for a value that would take its bytes far past `limit`.
    pub(crate) fn limit_to(&mut self, limit: usize) {
        self.writer.limit = limit;
    }

    /// Whether that has happened since the last call.
    pub(crate) fn take_overflow(&mut self) -> bool {
        mem::take(&mut self.writer.has_overflowed)
    }

    #[cold]
    fn learn(&mut self) -> Result<(), Error> {
        while let Some((number, names)) = self.writer.shapes.take_new() {
            Rc::make_mut(&mut self.dictionary).define(number, &names).map_err(|fault| fault.0)?;
        }
        Ok(())
    }
}

impl Dictionary {
    /// The content of an encoded `Some`.
    pub(crate) fn within_some(bytes: &[u8]) -> Option<&[u8]> {
        bytes.strip_prefix(&[tag::SOME])
    }

    /// Reads a value from the start of `bytes`.
    #[inline]
    pub(crate) fn take<T: DeserializeOwned>(&self, bytes: &mut &[u8]) -> Result<T, Error> {
        let mut reader = Reader::new(bytes, self);
        let value = T::deserialize(&mut reader);
        *bytes = &bytes[bytes.len() - reader.rest.len()..];
        value.map_err(|fault| fault.explain("decode", type_name::<T>()))
    }

    /// Reads the start of a sequence, and returns its length.
    #[inline]
    pub(crate) fn sequence(&self, bytes: &mut &[u8]) -> Result<usize, Error> {
        let mut reader = Reader::new(bytes, self);
        let length = reader.length(tag::SEQUENCE);
        *bytes = &bytes[bytes.len() - reader.rest.len()..];
        length.map_err(|fault| fault.0)
    }
}
