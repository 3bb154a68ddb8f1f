//! Writes the format.

use std::{any::type_name, mem};

use serde::{Serialize, ser};

use super::{
    Fault, MAX_DEPTH,
    dictionary::FIXED_BASE,
    shapes::{Names, Shapes},
    tag,
};
use crate::basics::error::Error;

type Result<T = (), E = Fault> = std::result::Result<T, E>;

/// Appends `value` to `out`, with every shape that it needs. An error leaves `out` as it was.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), Error> {
    let (start, mut writer) = (out.len(), Writer::new(mem::take(out), Shapes::counted()));
    let result = writer.put(value).map(|()| writer.define_shapes(start));
    *out = writer.out;
    result
}

pub(super) struct Writer {
    pub(super) out: Vec<u8>,
    pub(super) shapes: Shapes,
    depth: usize,
    /// Counts each element of a collection, and each string and collection as `OWNER_PARTS`.
    pub(super) parts: usize,
    /// A string or collection that would take `out` past this is refused, which sets the flag.
    pub(super) limit: usize,
    pub(super) has_overflowed: bool,
    /// Whether it has met a negative zero or a NaN, and whether it writes 0 and the one `NAN` for those.
    pub(super) has_odd_float: bool,
    pub(super) evens_floats: bool,
}

const OWNER_PARTS: usize = 3;

/// Writes a tag and its number.
#[inline]
pub(super) fn head(out: &mut Vec<u8>, kind: u8, number: u64) {
    if number <= tag::MAX_INLINE.into() {
        out.push(kind | number as u8);
    } else {
        // Copying a fixed length and cutting it is faster than copying a varying length.
        let unused = number.leading_zeros() as u8 / 8;
        let mut bytes = [kind | (tag::MAX_INLINE + 8 - unused); 9];
        bytes[1..].copy_from_slice(&number.to_le_bytes());
        out.extend_from_slice(&bytes);
        out.truncate(out.len() - usize::from(unused));
    }
}

#[inline]
fn string(out: &mut Vec<u8>, text: &str) {
    head(out, tag::STRING, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

impl Writer {
    pub(super) fn new(out: Vec<u8>, shapes: Shapes) -> Self {
        let (has_overflowed, has_odd_float, evens_floats) = Default::default();
        let limit = usize::MAX;
        Self { out, shapes, depth: 0, parts: 0, limit, has_overflowed, has_odd_float, evens_floats }
    }

    /// Adds a value, or nothing.
    #[inline]
    pub(super) fn put<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let start = self.out.len();
        self.depth = 0;
        value.serialize(&mut *self).map_err(|fault| {
            self.out.truncate(start);
            fault.explain("encode", type_name::<T>())
        })
    }

    /// Inserts the definitions of new shapes at `start`.
    fn define_shapes(&mut self, start: usize) {
        let mut definitions = Vec::new();
        while let Some((_, names)) = self.shapes.take_new() {
            definitions.push(tag::SHAPE);
            head(&mut definitions, tag::UNSIGNED, names.len() as u64);
            names.iter().for_each(|name| string(&mut definitions, name));
        }
        if !definitions.is_empty() {
            self.out.splice(start..start, definitions);
        }
    }

    #[inline]
    fn need(&mut self, bytes: usize) -> Result {
        if self.out.len().wrapping_add(bytes) > self.limit { Err(self.overflow()) } else { Ok(()) }
    }

    #[cold]
    fn overflow(&mut self) -> Fault {
        self.has_overflowed = true;
        Fault::new("it is too large")
    }

    #[inline]
    fn tagged(&mut self, tag: u8, bytes: &[u8]) -> Result {
        self.out.push(tag);
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn variant(&mut self, name: &'static str, has_content: bool) {
        let names = self.shapes.extend(Names::default(), name);
        let number = self.shapes.number(names) * 2 + u64::from(has_content);
        head(&mut self.out, tag::VARIANT, number);
    }

    #[inline]
    fn descend(&mut self, levels: usize) -> Result {
        self.depth += levels;
        if self.depth > MAX_DEPTH { Err(Fault::too_deep()) } else { Ok(()) }
    }

    #[inline]
    fn nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.descend(1)?;
        value.serialize(&mut *self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Starts a compound value. `levels` is 2 if it also closes the variant around it.
    #[inline]
    fn open(&mut self, kind: u8, guess: u64, levels: usize) -> Result<Compound<'_>> {
        self.descend(levels)?;
        let start = self.out.len();
        head(&mut self.out, kind, guess);
        Ok(Compound { writer: self, start, levels, count: 0, guess, names: Names::default() })
    }

    #[inline]
    fn collection(&mut self, kind: u8, length: Option<usize>) -> Result<Compound<'_>> {
        let length = length.unwrap_or(0);
        self.need(length)?;
        self.parts += OWNER_PARTS + length;
        self.open(kind, length as u64, 1)
    }

    /// Changes the number of the tag at `start`.
    #[inline]
    fn correct(&mut self, start: usize, number: u64) {
        let old = self.out[start];
        if old & !tag::KIND_MASK <= tag::MAX_INLINE && number <= tag::MAX_INLINE.into() {
            self.out[start] = old & tag::KIND_MASK | number as u8;
        } else if old == tag::STRUCT | (tag::MAX_INLINE + 5) && number >= FIXED_BASE {
            self.out[start + 1..start + 6].copy_from_slice(&number.to_le_bytes()[..5]);
        } else {
            self.resize_head(start, number);
        }
    }

    fn resize_head(&mut self, start: usize, number: u64) {
        let (old, end) = (self.out[start], self.out.len());
        let old_length = 1 + usize::from((old & !tag::KIND_MASK).saturating_sub(tag::MAX_INLINE));
        head(&mut self.out, old & tag::KIND_MASK, number);
        let new_length = self.out.len() - end;
        self.out[start..].rotate_right(new_length);
        self.out.drain(start + new_length..start + new_length + old_length);
    }
}

/// Methods that pass their value on as a wider integer.
macro_rules! widen {
    ($wide:ident: $($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            self.$wide(value.into())
        }
    )*};
}

/// Methods that write a tag and a fixed number of bytes.
macro_rules! fixed {
    ($($method:ident($type:ty) $tag:ident)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            self.tagged(tag::$tag, &value.to_le_bytes())
        }
    )*};
}

macro_rules! floats {
    ($($method:ident($type:ident) $tag:ident)*) => {$(
        #[inline]
        fn $method(self, mut value: $type) -> Result {
            if value.is_nan() || value.to_bits() == $type::to_bits(-0.0) {
                self.has_odd_float = true;
                if self.evens_floats {
                    value = if value.is_nan() { $type::NAN } else { 0.0 };
                }
            }
            self.tagged(tag::$tag, &value.to_le_bytes())
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    widen!(serialize_u64: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32));
    widen!(serialize_i64: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32));
    floats!(serialize_f32(f32) F32 serialize_f64(f64) F64);
    fixed!(serialize_u128(u128) U128 serialize_i128(i128) I128);

    #[inline]
    fn serialize_u64(self, value: u64) -> Result {
        head(&mut self.out, tag::UNSIGNED, value);
        Ok(())
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Result {
        head(&mut self.out, tag::SIGNED, ((value << 1) ^ (value >> 63)).cast_unsigned());
        Ok(())
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.tagged(if value { tag::TRUE } else { tag::FALSE }, &[])
    }

    #[inline]
    fn serialize_char(self, value: char) -> Result {
        self.tagged(tag::CHAR, &u32::from(value).to_le_bytes())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.need(value.len())?;
        self.parts += OWNER_PARTS;
        string(&mut self.out, value);
        Ok(())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.need(value.len())?;
        self.out.push(tag::BYTES);
        head(&mut self.out, tag::UNSIGNED, value.len() as u64);
        self.out.extend_from_slice(value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.tagged(tag::NONE, &[])
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.out.push(tag::SOME);
        self.nested(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.tagged(tag::UNIT, &[])
    }

    #[inline]
    fn serialize_unit_struct(self, _: &str) -> Result {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        value.serialize(self)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Compound<'a>> {
        self.collection(tag::SEQUENCE, length)
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Compound<'a>> {
        self.open(tag::SEQUENCE, length as u64, 1)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, length: usize) -> Result<Compound<'a>> {
        self.open(tag::SEQUENCE, length as u64, 1)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Compound<'a>> {
        self.collection(tag::MAP, length)
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Compound<'a>> {
        self.open(tag::STRUCT, self.shapes.likely_number(), 1)
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, name: &'static str) -> Result {
        self.variant(name, false);
        Ok(())
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        value: &T,
    ) -> Result {
        self.variant(name, true);
        self.nested(value)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        length: usize,
    ) -> Result<Compound<'a>> {
        self.variant(name, true);
        self.open(tag::SEQUENCE, length as u64, 2)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.variant(name, true);
        self.open(tag::STRUCT, self.shapes.likely_number(), 2)
    }
}

/// A sequence, map or struct being written.
///
/// Its length or shape is certain only at the end, so its tag holds a guess until then.
pub(super) struct Compound<'a> {
    writer: &'a mut Writer,
    start: usize,
    guess: u64,
    levels: usize,
    count: u64,
    names: Names,
}

impl Compound<'_> {
    #[inline]
    fn close(self, number: u64) -> Result {
        if number != self.guess {
            self.writer.correct(self.start, number);
        }
        self.writer.depth -= self.levels;
        Ok(())
    }
}

/// Implements the traits of values that end with a length.
macro_rules! counted {
    ($($trait:ident::$method:ident { $($more:item)? })*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = ();
            type Error = Fault;

            $($more)?

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
                self.count += 1;
                value.serialize(&mut *self.writer)
            }

            #[inline]
            fn end(self) -> Result {
                let count = self.count;
                self.close(count)
            }
        }
    )*};
}

counted! {
    SerializeSeq::serialize_element {}
    SerializeTuple::serialize_element {}
    SerializeTupleStruct::serialize_field {}
    SerializeTupleVariant::serialize_field {}
    SerializeMap::serialize_value {
        #[inline]
        fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
            key.serialize(&mut *self.writer)
        }
    }
}

/// Implements the traits of values that end with a shape.
macro_rules! shaped {
    ($($trait:ident)*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = ();
            type Error = Fault;

            #[inline]
            fn serialize_field<T>(&mut self, name: &'static str, value: &T) -> Result
            where
                T: Serialize + ?Sized,
            {
                self.names = self.writer.shapes.extend(self.names, name);
                value.serialize(&mut *self.writer)
            }

            #[inline]
            fn end(self) -> Result {
                let shape = self.writer.shapes.number(self.names);
                self.close(shape)
            }
        }
    )*};
}

shaped!(SerializeStruct SerializeStructVariant);
