//! Asks a type about one of its parts.
//!
//! A [`Probe`] leads the type's `Deserialize` down a path, and returns what is asked for at its end
//! as an error. So no value needs to be made, and types that check their values can be asked too.
//! Only a tuple's earlier fields and a map's key cannot be passed by, and get a [`Sample`].

use std::{any::type_name, fmt};

use serde::{
    Deserializer,
    de::{
        self, DeserializeSeed, IntoDeserializer, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

use super::Shape;
use crate::connectors::formats::moment::MOMENT;

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// A field, an item or a variant. Of a map, 0 is the key and 1 the value.
    Into(usize),
    /// Gives a field twice, since the error for that has its name where this is an alias.
    Twice(usize),
    /// Whether it takes text.
    Text,
    Bool,
}

#[derive(Debug)]
pub(super) enum Answer {
    Plain(Shape),
    Optional,
    List,
    Map,
    Struct { id: &'static str, name: &'static str, fields: &'static [&'static str] },
    Tuple { id: &'static str, length: usize },
    Enum { name: &'static str, variants: &'static [&'static str] },
    Any,
    Named(&'static str),
    Yes,
    Nothing,
}

type Asked<T> = Result<T, Answer>;

#[derive(Clone, Copy)]
pub(super) struct Probe<'a>(pub(super) &'a [Step]);

macro_rules! plain {
    ($($($method:ident)* => $shape:expr;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Asked<V::Value> {
            Err(Answer::Plain($shape))
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Answer;

    plain! {
        deserialize_bool => Shape::Bool;
        deserialize_i8 => Shape::Integer { bits: 8, is_signed: true };
        deserialize_i16 => Shape::Integer { bits: 16, is_signed: true };
        deserialize_i32 => Shape::Integer { bits: 32, is_signed: true };
        deserialize_i64 => Shape::Integer { bits: 64, is_signed: true };
        deserialize_u8 => Shape::Integer { bits: 8, is_signed: false };
        deserialize_u16 => Shape::Integer { bits: 16, is_signed: false };
        deserialize_u32 => Shape::Integer { bits: 32, is_signed: false };
        deserialize_u64 => Shape::Integer { bits: 64, is_signed: false };
        deserialize_i128 deserialize_u128 => Shape::Unknown("an integer of 128 bits");
        deserialize_f32 => Shape::F32;
        deserialize_f64 => Shape::F64;
        deserialize_char deserialize_str deserialize_string => Shape::Text;
        deserialize_bytes deserialize_byte_buf => Shape::Bytes;
        deserialize_unit deserialize_identifier deserialize_ignored_any => Shape::Unknown("empty");
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Asked<V::Value> {
        match self.0 {
            [Step::Text] => visitor.visit_str::<Answer>("1")?,
            [Step::Bool] => visitor.visit_bool::<Answer>(true)?,
            _ => return Err(Answer::Any),
        };
        Err(Answer::Yes)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Asked<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, own: V) -> Asked<V::Value> {
        match name {
            MOMENT => Err(Answer::Plain(Shape::Moment)),
            _ => own.visit_newtype_struct(self),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Asked<V::Value> {
        visitor.visit_some(Probe(self.0.get(1..).ok_or(Answer::Optional)?))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Asked<V::Value> {
        match self.0 {
            [] => Err(Answer::List),
            _ => self.deserialize_tuple(1, visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Asked<V::Value> {
        match self.0 {
            [Step::Into(index), rest @ ..] => visitor.visit_seq(After(*index, Probe(rest))),
            _ => Err(Answer::Tuple { id: type_name::<V::Value>(), length }),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Asked<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Asked<V::Value> {
        match self.0 {
            [Step::Into(index), rest @ ..] => visitor.visit_map(After(*index, Probe(rest))),
            _ => Err(Answer::Map),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Asked<V::Value> {
        match *self.0 {
            [Step::Into(index), ref rest @ ..] => {
                visitor.visit_map(MapDeserializer::new([(fields[index], Probe(rest))].into_iter()))
            }
            [Step::Twice(index)] => {
                visitor.visit_map(MapDeserializer::new([(fields[index], Sample); 2].into_iter()))
            }
            _ => Err(Answer::Struct { id: type_name::<V::Value>(), name, fields }),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Asked<V::Value> {
        let [Step::Into(index)] = *self.0 else { return Err(Answer::Enum { name, variants }) };
        visitor.visit_enum(IntoDeserializer::<Answer>::into_deserializer(variants[index]))?;
        Err(Answer::Yes)
    }
}

impl IntoDeserializer<'_, Answer> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// So many samples, and then a probe.
struct After<'a>(usize, Probe<'a>);

impl After<'_> {
    fn next<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Asked<S::Value> {
        let Some(left) = self.0.checked_sub(1) else {
            // A type that asks nothing must not go on for ever.
            return seed.deserialize(self.1).and(Err(Answer::Nothing));
        };
        self.0 = left;
        seed.deserialize(Sample)
    }
}

impl<'de> de::SeqAccess<'de> for After<'_> {
    type Error = Answer;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Asked<Option<S::Value>> {
        self.next(seed).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for After<'_> {
    type Error = Answer;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Asked<Option<S::Value>> {
        self.next(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Asked<S::Value> {
        self.next(seed)
    }
}

/// A small value of whatever type is asked for.
#[derive(Clone, Copy)]
struct Sample;

macro_rules! samples {
    ($($($method:ident $parameters:tt)* => $visit:ident $value:tt;)*) => {$($(
        samples!(@one $method $parameters $visit $value);
    )*)*};
    (@one $method:ident ($($type:ty),*) $visit:ident $value:tt) => {
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* visitor: V) -> Asked<V::Value> {
            visitor.$visit $value
        }
    };
}

impl<'de> Deserializer<'de> for Sample {
    type Error = Answer;

    samples! {
        deserialize_any() => visit_u64(1);
        deserialize_bool() => visit_bool(true);
        deserialize_char() deserialize_str() deserialize_string() => visit_str("1");
        deserialize_bytes() deserialize_byte_buf() => visit_bytes(&[]);
        deserialize_option() => visit_none();
        deserialize_unit() deserialize_unit_struct(&str) => visit_unit();
        deserialize_newtype_struct(&str) => visit_newtype_struct(Self);
        deserialize_seq() => visit_seq(SeqDeserializer::new([Self; 0].into_iter()));
        deserialize_map() => visit_map(MapDeserializer::new([(Self, Self); 0].into_iter()));
        deserialize_tuple(usize) deserialize_tuple_struct(&str, usize)
        deserialize_struct(&str, &[&str]) => visit_seq(After(usize::MAX, Probe(&[])));
        deserialize_enum(&str, &[&str]) => visit_enum(IntoDeserializer::<Answer>::into_deserializer(0_u32));
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 identifier ignored_any
    }
}

impl IntoDeserializer<'_, Answer> for Sample {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl de::Error for Answer {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Nothing
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Named(field)
    }
}

impl std::error::Error for Answer {}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
