//! Values whose bytes mean the same wherever they are put, as those of stored state must.

use std::{any::type_name, borrow::Borrow, mem, rc::Rc};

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

    /// Puts a `K` that is to be compared by its bytes. Most wrappers that make floats keys take the two
    /// zeros as equal, and all NaNs too. If this one does, they get equal bytes.
    #[inline]
    pub(crate) fn put_key<K, Q>(&mut self, key: &Q) -> Result<(), Error>
    where
        K: DeserializeOwned + Borrow<Q>,
        Q: Serialize + Eq + ?Sized,
    {
        let start = self.writer.out.len();
        self.writer.has_odd_float = false;
        self.put(key)?;
        if self.writer.has_odd_float { self.even_out::<K, Q>(start, key) } else { Ok(()) }
    }

    #[cold]
    fn even_out<K, Q>(&mut self, start: usize, key: &Q) -> Result<(), Error>
    where
        K: DeserializeOwned + Borrow<Q>,
        Q: Serialize + Eq + ?Sized,
    {
        let middle = self.writer.out.len();
        self.writer.evens_floats = true;
        let outcome = self.put(key);
        self.writer.evens_floats = false;
        let even = self.dictionary.take::<K>(&mut &self.writer.out[middle..]);
        let is_equal = even.is_ok_and(|even| even.borrow() == key);
        self.writer.out.drain(if is_equal { start..middle } else { middle..self.writer.out.len() });
        outcome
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
