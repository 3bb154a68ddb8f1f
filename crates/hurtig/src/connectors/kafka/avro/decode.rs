//! Reads a value by its writer's schema, into whatever type asks for it.
//!
//! No length in the bytes is believed. Text is borrowed, nesting is limited, and so is the number of
//! values, since nulls and empty records take no bytes at all.

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor},
};

use super::schema::{Record, Schema, Type};
use crate::connectors::formats::{
    binary::{Datum, Fault, MAX_DEPTH, Nested, Outcome, Scalar, Wanted},
    names::variant_like,
};

const VALUES_PER_BYTE: usize = 8;
const FREE_VALUES: usize = 1 << 16;

pub(super) fn read<T: DeserializeOwned>(schema: &Schema, bytes: &[u8]) -> Outcome<T> {
    if schema.is_raw() {
        return T::deserialize(Datum::<Inner<'_, '_>>::Scalar(Scalar::Bytes(bytes)));
    }
    let values_left = FREE_VALUES + VALUES_PER_BYTE * bytes.len();
    let mut input = Input { types: &schema.types, bytes, values_left };
    let record = T::deserialize(input.datum(schema.root, 0)?)?;
    match input.bytes.len() {
        0 => Ok(record),
        left => Err(Fault::new(format!("{left} bytes follow the value, so it has another schema"))),
    }
}

struct Input<'a> {
    types: &'a [Type],
    bytes: &'a [u8],
    values_left: usize,
}

#[cold]
fn damaged(how: &str) -> Fault {
    Fault::new(format!("the bytes are damaged, or have another schema: {how}"))
}

impl<'a> Input<'a> {
    #[inline]
    fn take(&mut self, count: usize) -> Outcome<&'a [u8]> {
        self.bytes.split_off(..count).ok_or_else(|| damaged("they end too early"))
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("so many were taken"))
    }

    #[inline]
    fn long(&mut self) -> Outcome<i64> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            zigzag |= u64::from(byte & 0x7F) << shift;
            if byte < if shift == 63 { 2 } else { 0x80 } {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(damaged("a number has over 64 bits"))
    }

    #[inline]
    fn size(&mut self) -> Outcome<usize> {
        self.long()?.try_into().map_err(|_| damaged("a length or an index is negative"))
    }

    #[inline]
    fn sized(&mut self, fixed: Option<usize>) -> Outcome<&'a [u8]> {
        let size = fixed.map_or_else(|| self.size(), Ok)?;
        self.take(size)
    }

    #[inline]
    fn text(&mut self) -> Outcome<&'a str> {
        simdutf8::basic::from_utf8(self.sized(None)?).map_err(|_| damaged("text is not UTF-8"))
    }

    #[inline]
    fn one_of<T>(&mut self, choices: &'a [T]) -> Outcome<&'a T> {
        choices.get(self.size()?).ok_or_else(|| damaged("a union or an enum has no such index"))
    }

    #[inline]
    fn datum<'i>(&'i mut self, index: usize, depth: usize) -> Outcome<Datum<'a, Inner<'i, 'a>>> {
        self.values_left = self.values_left.checked_sub(1).ok_or_else(|| {
            Fault::new(format!("it has over {VALUES_PER_BYTE} values for each of its bytes"))
        })?;
        let mut of_type = &self.types[index];
        if let Type::Union(branches) = of_type {
            of_type = &self.types[*self.one_of(branches)?];
        }
        Ok(Datum::Scalar(match *of_type {
            Type::Null => Scalar::Null,
            Type::Bool => match self.array()? {
                [byte @ (0 | 1)] => Scalar::Bool(byte == 1),
                _ => return Err(damaged("a boolean is neither 0 nor 1")),
            },
            Type::Int | Type::Long => Scalar::Integer(self.long()?.into()),
            Type::Float => Scalar::Float(f32::from_le_bytes(self.array()?).into()),
            Type::Double => Scalar::Float(f64::from_le_bytes(self.array()?)),
            Type::String => Scalar::Text(self.text()?),
            Type::Bytes(size) => Scalar::Bytes(self.sized(size)?),
            Type::Decimal { scale, size, .. } => Scalar::Decimal(digits(self.sized(size)?)?, scale),
            Type::Timestamp { per_second, is_utc } => {
                Scalar::Time { count: self.long()?, per_second, is_utc }
            }
            Type::Date => Scalar::Date(self.long()?),
            Type::TimeOfDay { per_second } => Scalar::TimeOfDay { count: self.long()?, per_second },
            Type::Enum(ref symbols) => Scalar::Text(self.one_of(symbols)?),
            _ if depth == MAX_DEPTH => {
                return Err(Fault::new(format!("it is nested over {MAX_DEPTH} levels deep")));
            }
            _ => return Ok(Datum::Nested(Inner { input: self, of_type, depth: depth + 1 })),
        }))
    }
}

/// From two's complement, with the most significant byte first.
fn digits(bytes: &[u8]) -> Outcome<i128> {
    let sign = bytes.first().map_or(0, |first| i128::from(*first as i8 >> 7));
    let add = |all: i128, byte: &u8| Some(all.checked_mul(256)? | i128::from(*byte));
    bytes.iter().try_fold(sign, add).ok_or_else(|| Fault::new("a decimal has over 38 digits"))
}

/// An array, a map or a record, whose bytes come next.
struct Inner<'i, 'a> {
    input: &'i mut Input<'a>,
    of_type: &'a Type,
    depth: usize,
}

impl Nested for Inner<'_, '_> {
    #[inline]
    fn visit<'de, V: Visitor<'de>>(self, wanted: Wanted, visitor: V) -> Outcome<V::Value> {
        let (record, picked) = match (self.of_type, wanted) {
            (Type::Record(record), Wanted::Enum(variants)) => {
                let known = variant_like(variants, &record.name).map(|index| variants[index]);
                return visitor.visit_enum(Variant(known.unwrap_or(&record.name), self));
            }
            (Type::Record(record), Wanted::Struct(fields)) => {
                let stored = record.fields.iter().map(|field| field.name.as_str());
                (record, Some(record.read_as.pick(fields, stored)?))
            }
            (Type::Record(record), _) => (record, None),
            (&(Type::Array(item) | Type::Map(item)), _) => {
                let is_list = matches!(self.of_type, Type::Array(_));
                if is_list && matches!(wanted, Wanted::Struct(_)) {
                    return Err(Fault::new("it is an array, not a record"));
                }
                let mut items = Items { inner: self, item, left: Some(0) };
                let value = if is_list {
                    visitor.visit_seq(&mut items)
                } else {
                    visitor.visit_map(&mut items)
                }?;
                return if items.has_next()? { Err(too_long()) } else { Ok(value) };
            }
            _ => return Err(damaged("a union holds a union")),
        };
        let mut fields = Fields { inner: self, record, picked, next: 0 };
        let value = match wanted {
            Wanted::Tuple => visitor.visit_seq(&mut fields)?,
            _ => visitor.visit_map(&mut fields)?,
        };
        if fields.next < record.fields.len() { Err(too_long()) } else { Ok(value) }
    }
}

#[cold]
fn too_long() -> Fault {
    Fault::new("it has more items than the type")
}

struct Items<'i, 'a> {
    inner: Inner<'i, 'a>,
    item: usize,
    /// In the current block, or `None` after the last.
    left: Option<u64>,
}

impl Items<'_, '_> {
    #[inline]
    fn has_next(&mut self) -> Outcome<bool> {
        if self.left == Some(0) {
            let count = self.inner.input.long()?;
            if count < 0 {
                // The block's size in bytes follows.
                self.inner.input.long()?;
            }
            self.left = (count != 0).then_some(count.unsigned_abs());
        }
        self.left = self.left.map(|left| left - 1);
        Ok(self.left.is_some())
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        self.has_next()?.then(|| de::MapAccess::next_value_seed(self, seed)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, '_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let has_next = self.has_next()?;
        let key = || {
            seed.deserialize(Datum::<Inner<'_, '_>>::Scalar(Scalar::Text(self.inner.input.text()?)))
        };
        has_next.then(key).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        seed.deserialize(self.inner.input.datum(self.item, self.inner.depth)?)
    }
}

struct Fields<'i, 'a> {
    inner: Inner<'i, 'a>,
    record: &'a Record,
    /// Those that are still to be read, unless all are.
    picked: Option<&'a [(usize, &'static str)]>,
    next: usize,
}

impl<'de> de::MapAccess<'de> for Fields<'_, '_> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let fields = &self.record.fields;
        let key = match &mut self.picked {
            Some(picked) => picked.split_off_first().copied(),
            None => fields.get(self.next).map(|field| (self.next, field.name.as_str())),
        };
        while self.next < key.map_or(fields.len(), |(index, _)| index) {
            self.next_value::<de::IgnoredAny>()?;
        }
        key.map(|(_, name)| seed.deserialize(name.into_deserializer())).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        let field = &self.record.fields[self.next];
        self.next += 1;
        let datum = self.inner.input.datum(field.of_type, self.inner.depth);
        datum.and_then(|datum| seed.deserialize(datum)).map_err(|fault| fault.within(&field.name))
    }
}

impl<'de> de::SeqAccess<'de> for Fields<'_, '_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let has_next = self.next < self.record.fields.len();
        has_next.then(|| de::MapAccess::next_value_seed(self, seed)).transpose()
    }
}

/// A record, as the variant that has its name.
struct Variant<'i, 'a>(&'a str, Inner<'i, 'a>);

impl<'de> de::EnumAccess<'de> for Variant<'_, '_> {
    type Error = Fault;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Outcome<(S::Value, Self)> {
        seed.deserialize(self.0.into_deserializer()).map(|variant| (variant, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, '_> {
    type Error = Fault;

    fn unit_variant(self) -> Outcome {
        self.1.visit(Wanted::Any, de::IgnoredAny).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Outcome<S::Value> {
        seed.deserialize(Datum::Nested(self.1))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Outcome<V::Value> {
        Datum::Nested(self.1).deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        self.1.visit(Wanted::Struct(fields), visitor)
    }
}
