//! Reads the format, trusting none of its lengths or numbers.

mod json;
mod parts;

use std::{any::type_name, convert::Infallible, fmt, ops::Range};

use serde::{
    Deserializer,
    de::{DeserializeOwned, Expected, Visitor, value::BorrowedStrDeserializer},
    forward_to_deserialize_any,
};

pub(crate) use self::json::{plain_json, write_json};
use self::parts::{Fields, Parts, Variant};
use super::{Dictionary, Fault, MAX_DEPTH, dictionary::Shape, tag};
use crate::basics::error::Error;

type Result<T, E = Fault> = std::result::Result<T, E>;

/// Reads the one value that `bytes` hold.
pub(crate) fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, Error> {
    let explain = |fault: Fault| fault.explain("decode", type_name::<T>());
    let value = read_shapes(&mut bytes).map_err(explain)?.take(&mut bytes)?;
    if bytes.is_empty() { Ok(value) } else { Err(explain(Fault::new("bytes are left over"))) }
}

/// Takes the definitions from the start of `bytes`.
fn read_shapes(bytes: &mut &[u8]) -> Result<Dictionary> {
    let mut dictionary = Dictionary::default();
    while let Some((&tag::SHAPE, rest)) = bytes.split_first() {
        let mut reader = Reader::new(rest, &dictionary);
        let names = (0..reader.length(tag::UNSIGNED)?).map(|_| reader.string().map(str::to_owned));
        let names = names.collect::<Result<Vec<_>>>()?;
        *bytes = &rest[rest.len() - reader.rest.len()..];
        dictionary.define(dictionary.shapes.len() as u64, &names)?;
    }
    Ok(dictionary)
}

pub(super) struct Reader<'de> {
    pub(super) rest: &'de [u8],
    dictionary: &'de Dictionary,
    depth: usize,
}

#[cold]
fn damaged() -> Fault {
    Fault::new("the bytes are damaged or cut short")
}

#[inline]
fn unzigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}

impl<'de> Reader<'de> {
    #[inline]
    pub(super) fn new(rest: &'de [u8], dictionary: &'de Dictionary) -> Self {
        Self { rest, dictionary, depth: 0 }
    }

    #[inline]
    fn name(&self, index: usize) -> &'de str {
        &self.dictionary.names[index]
    }

    #[inline]
    fn peek(&self) -> Result<u8> {
        self.rest.first().copied().ok_or_else(damaged)
    }

    #[inline]
    fn next_is(&self, kind: u8) -> bool {
        self.rest.first().is_some_and(|tag| tag & tag::KIND_MASK == kind)
    }

    #[inline]
    fn bytes(&mut self, length: usize) -> Result<&'de [u8]> {
        self.rest.split_off(..length).ok_or_else(damaged)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.rest.split_first_chunk().ok_or_else(damaged)?;
        self.rest = rest;
        Ok(*array)
    }

    /// Reads a tag of the given kind, and returns its number.
    #[inline]
    fn number(&mut self, kind: u8) -> Result<u64> {
        let [tag] = self.array()?;
        let low = tag ^ kind;
        if low <= tag::MAX_INLINE {
            return Ok(low.into());
        } else if low & tag::KIND_MASK != 0 {
            return Err(damaged());
        }
        let length = usize::from(low - tag::MAX_INLINE);
        // Loading a fixed length and masking it is faster than loading a varying length.
        let word = self.rest.first_chunk().map(|&word| u64::from_le_bytes(word));
        let bytes = self.bytes(length)?;
        Ok(match word {
            Some(word) => word & (u64::MAX >> (64 - 8 * length)),
            None => bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
        })
    }

    /// Everything takes a byte at least, so a true length is no more than the bytes that remain.
    #[inline]
    pub(super) fn length(&mut self, kind: u8) -> Result<usize> {
        let length = self.number(kind)?;
        if length <= self.rest.len() as u64 { Ok(length as usize) } else { Err(damaged()) }
    }

    #[inline]
    fn string(&mut self) -> Result<&'de str> {
        let length = self.length(tag::STRING)?;
        simdutf8::basic::from_utf8(self.bytes(length)?).map_err(|_| damaged())
    }

    #[inline]
    fn shape(&self, number: u64) -> Result<&'de Shape> {
        self.dictionary.shapes.get(&number).ok_or_else(damaged)
    }

    /// Reads a variant's name, and whether content follows.
    #[inline]
    fn variant(&mut self) -> Result<(Range<usize>, bool)> {
        let number = self.number(tag::VARIANT)?;
        let names = self.shape(number / 2)?.names.clone();
        if names.len() == 1 { Ok((names, number % 2 == 1)) } else { Err(damaged()) }
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Fault::too_deep());
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Lets `visit` read the parts of a compound value, and checks that it read them all.
    #[inline]
    fn parts<T>(
        &mut self,
        left: Range<usize>,
        named: bool,
        visit: impl FnOnce(&mut Parts<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.nested(|reader| {
            let mut parts = Parts { reader, left, named };
            let value = visit(&mut parts)?;
            if parts.left.is_empty() {
                Ok(value)
            } else {
                Err(Fault::new("more elements were written than the type reads"))
            }
        })
    }

    /// Refuses an integer that a float with so many bits may not hold.
    #[inline]
    fn check_exact(&self, bits: u32) -> Result<()> {
        let mut ahead = Self::new(self.rest, self.dictionary);
        let size = match self.peek()? & tag::KIND_MASK {
            tag::UNSIGNED => ahead.number(tag::UNSIGNED)?,
            tag::SIGNED => unzigzag(ahead.number(tag::SIGNED)?).unsigned_abs(),
            _ => 0,
        };
        if size >> bits == 0 {
            Ok(())
        } else {
            Err(Fault::new("an integer was written that the float cannot hold"))
        }
    }

    /// Reads the start of a value whose parts are these fields in this order, if it is one.
    #[inline]
    fn in_order(
        &mut self,
        fields: &'static [&'static str],
    ) -> Result<Option<(Range<usize>, bool)>> {
        if !self.next_is(tag::STRUCT) {
            let length = self.next_is(tag::SEQUENCE).then(|| self.length(tag::SEQUENCE));
            return Ok(length.transpose()?.map(|length| (0..length, false)));
        }
        let (start, number) = (self.rest, self.number(tag::STRUCT)?);
        let shape = self.shape(number)?;
        let known = shape.fields.get().is_some_and(|known| std::ptr::eq(known, fields));
        if known || self.dictionary.names[shape.names.clone()] == *fields {
            shape.fields.set(Some(fields));
            return Ok(Some((shape.names.clone(), true)));
        }
        self.rest = start;
        Ok(None)
    }

    /// Reads the start of a map, a struct or a variant with content, for [`Self::parts`].
    fn entries(&mut self, expected: &dyn Expected) -> Result<(Range<usize>, bool)> {
        let start = self.rest;
        match self.peek()? & tag::KIND_MASK {
            tag::MAP => return Ok((0..self.length(tag::MAP)?, false)),
            tag::STRUCT => {
                let number = self.number(tag::STRUCT)?;
                return Ok((self.shape(number)?.names.clone(), true));
            }
            tag::VARIANT if let (name, true) = self.variant()? => return Ok((name, true)),
            _ => self.rest = start,
        }
        Err(self.mismatch(expected))
    }

    /// Says what the next value is, in place of what was expected. Showing it to the type's own
    /// visitor would compile all of `deserialize_any` once more for each type that a job has.
    #[cold]
    fn mismatch(&mut self, expected: &dyn Expected) -> Fault {
        let Err(fault) = self.deserialize_any(Refusal(expected));
        fault
    }

    fn other<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value> {
        let [tag] = self.array()?;
        match tag {
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::FALSE => visitor.visit_bool(false),
            tag::TRUE => visitor.visit_bool(true),
            tag::SOME => self.nested(|reader| visitor.visit_some(reader)),
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            tag::U128 => visitor.visit_u128(u128::from_le_bytes(self.array()?)),
            tag::I128 => visitor.visit_i128(i128::from_le_bytes(self.array()?)),
            tag::CHAR => {
                let code = u32::from_le_bytes(self.array()?);
                visitor.visit_char(char::from_u32(code).ok_or_else(damaged)?)
            }
            tag::BYTES => {
                let length = self.length(tag::UNSIGNED)?;
                visitor.visit_borrowed_bytes(self.bytes(length)?)
            }
            _ => Err(damaged()),
        }
    }
}

/// A visitor that accepts nothing.
struct Refusal<'a>(&'a dyn Expected);

impl Visitor<'_> for Refusal<'_> {
    type Value = Infallible;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Methods that give a visitor the width that it asked for. It judges any other value itself.
macro_rules! integers {
    ($kind:ident, $convert:expr, $wide:ident: $($method:ident $visit:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            if !self.next_is(tag::$kind) {
                return self.deserialize_any(visitor);
            }
            let value = $convert(self.number(tag::$kind)?);
            match TryFrom::try_from(value).ok() {
                Some(narrow) => visitor.$visit(narrow),
                None => visitor.$wide(value),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? & tag::KIND_MASK {
            tag::UNSIGNED => visitor.visit_u64(self.number(tag::UNSIGNED)?),
            tag::SIGNED => visitor.visit_i64(unzigzag(self.number(tag::SIGNED)?)),
            tag::STRING => visitor.visit_borrowed_str(self.string()?),
            tag::SEQUENCE => {
                let length = self.length(tag::SEQUENCE)?;
                self.parts(0..length, false, |parts| visitor.visit_seq(parts))
            }
            tag::MAP => {
                let length = self.length(tag::MAP)?;
                self.parts(0..length, false, |parts| visitor.visit_map(parts))
            }
            tag::STRUCT => {
                let number = self.number(tag::STRUCT)?;
                let names = self.shape(number)?.names.clone();
                self.parts(names, true, |parts| visitor.visit_map(parts))
            }
            // Serde's buffer and `serde_json::Value` know variants only as JSON spells them.
            tag::VARIANT => match self.variant()? {
                (name, true) => self.parts(name, true, |parts| visitor.visit_map(parts)),
                (name, false) => visitor.visit_borrowed_str(self.name(name.start)),
            },
            _ => self.other(visitor),
        }
    }

    integers!(UNSIGNED, u64::from, visit_u64: deserialize_u8 visit_u8 deserialize_u16 visit_u16);
    integers!(UNSIGNED, u64::from, visit_u64: deserialize_u32 visit_u32 deserialize_u64 visit_u64);
    integers!(SIGNED, unzigzag, visit_i64: deserialize_i8 visit_i8 deserialize_i16 visit_i16);
    integers!(SIGNED, unzigzag, visit_i64: deserialize_i32 visit_i32 deserialize_i64 visit_i64);

    forward_to_deserialize_any! {
        bool u128 i128 char bytes byte_buf unit unit_struct identifier ignored_any
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if !self.next_is(tag::STRING) {
            return self.deserialize_any(visitor);
        }
        visitor.visit_borrowed_str(self.string()?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if !self.next_is(tag::SEQUENCE) {
            return Err(self.mismatch(&visitor));
        }
        let length = self.length(tag::SEQUENCE)?;
        self.parts(0..length, false, |parts| visitor.visit_seq(parts))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let (left, named) = self.entries(&visitor)?;
        self.parts(left, named, |parts| visitor.visit_map(parts))
    }

    /// Serde would round a number that does not fit without a word.
    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.peek()? == tag::F64 {
            return Err(Fault::new("an `f64` was written, which an `f32` cannot hold"));
        }
        self.check_exact(f32::MANTISSA_DIGITS)?;
        self.deserialize_any(visitor)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.check_exact(f64::MANTISSA_DIGITS)?;
        self.deserialize_any(visitor)
    }

    /// A field may have become optional since it was written.
    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let tag = self.peek()?;
        self.bytes(matches!(tag, tag::NONE | tag::SOME | tag::UNIT).into())?;
        match tag {
            tag::NONE => visitor.visit_none(),
            tag::UNIT => visitor.visit_unit(),
            _ => self.nested(|reader| visitor.visit_some(reader)),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        // This type is written as a struct, but asks for a newtype, and then accepts only a map.
        if name == "$serde_json::private::RawValue" {
            return self.deserialize_any(visitor);
        }
        visitor.visit_newtype_struct(self)
    }

    /// If the fields are those written, in the same order, no name needs to be looked at.
    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if let Some((left, named)) = self.in_order(fields)? {
            return self.parts(left, named, |parts| visitor.visit_seq(parts));
        }
        let (left, named) = self.entries(&visitor)?;
        self.parts(left, named, |parts| visitor.visit_map(Fields(parts)))
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if !self.next_is(tag::VARIANT) {
            return Err(self.mismatch(&visitor));
        }
        let (name, has_content) = self.variant()?;
        let name = BorrowedStrDeserializer::new(self.name(name.start));
        if has_content {
            self.nested(|reader| visitor.visit_enum(Variant { reader, name }))
        } else {
            visitor.visit_enum(name)
        }
    }
}
