//! A stored value, as serde sees it.

use std::{ptr, sync::OnceLock};

use serde::{
    Deserializer,
    de::{IntoDeserializer, Visitor, value::SeqDeserializer},
};

use super::{Fault, Outcome, Scalar};
use crate::connectors::formats::{
    moment::MOMENT,
    names::{Pairs, variant_like},
};

pub(crate) enum Datum<'a, N> {
    Scalar(Scalar<'a>),
    Nested(N),
}

/// A list, a map or a struct.
pub(crate) trait Nested {
    fn visit<'de, V: Visitor<'de>>(self, wanted: Wanted, visitor: V) -> Outcome<V::Value>;
}

/// What a type has asked for.
#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    Any,
    /// It is skipped.
    Nothing,
    Struct(&'static [&'static str]),
    Tuple,
    Enum(&'static [&'static str]),
}

/// Remembers which fields of a stored struct mean which of a type's, for each type that reads it.
#[derive(Debug, Default)]
pub(crate) struct FieldNames(OnceLock<Box<Picked>>);

#[derive(Debug)]
struct Picked {
    fields: &'static [&'static str],
    pairs: Vec<(usize, &'static str)>,
    others: FieldNames,
}

impl FieldNames {
    /// For each stored field that is read, its index and the name under which it is.
    #[inline]
    pub(crate) fn pick<'a>(
        &self,
        fields: &'static [&'static str],
        stored: impl Iterator<Item = &'a str> + Clone,
    ) -> Outcome<&[(usize, &'static str)]> {
        let mut next = self;
        loop {
            match next.0.get() {
                Some(own) if ptr::eq(own.fields, fields) || own.fields == fields => {
                    return Ok(&own.pairs);
                }
                Some(own) => next = &own.others,
                None => {
                    let pairs = Self::pair(fields, stored.clone())?;
                    next.0.get_or_init(|| Picked { fields, pairs, others: Self::default() }.into());
                }
            }
        }
    }

    #[cold]
    pub(crate) fn pair<'a, 'f>(
        fields: &[&'f str],
        stored: impl Iterator<Item = &'a str> + Clone,
    ) -> Outcome<Vec<(usize, &'f str)>> {
        let Pairs { columns, clash } = Pairs::of(fields, stored.clone());
        let Some((field, first, second)) = clash else { return Ok(columns) };
        let [first, second] = [first, second].map(|at| stored.clone().nth(at).unwrap_or_default());
        Err(Fault::new(format!("`{first}` and `{second}` both mean `{field}`; rename one")))
    }
}

impl<'a, N: Nested> Datum<'a, N> {
    /// A nested value is left for the visitor to take or refuse.
    #[inline]
    fn with<'de, V: Visitor<'de>>(
        self,
        wanted: Wanted,
        visitor: V,
        visit: impl FnOnce(Scalar<'a>, V) -> Outcome<V::Value>,
    ) -> Outcome<V::Value> {
        match self {
            Self::Scalar(Scalar::Null) => Err(Scalar::Null.is_not("")),
            Self::Scalar(scalar) => visit(scalar, visitor),
            Self::Nested(nested) => nested.visit(wanted, visitor),
        }
    }
}

#[inline]
fn visit_integer<'de, V: Visitor<'de>>(number: i128, visitor: V) -> Outcome<V::Value> {
    match (i64::try_from(number), u64::try_from(number)) {
        (Ok(own), _) => visitor.visit_i64(own),
        (_, Ok(own)) => visitor.visit_u64(own),
        _ => visitor.visit_i128(number),
    }
}

#[inline]
fn visit_any<'de, V: Visitor<'de>>(scalar: Scalar<'_>, visitor: V) -> Outcome<V::Value> {
    match scalar {
        Scalar::Null => visitor.visit_unit(),
        Scalar::Bool(own) => visitor.visit_bool(own),
        Scalar::Integer(own) => visit_integer(own, visitor),
        Scalar::Float(own) => visitor.visit_f64(own),
        Scalar::Text(own) => visitor.visit_str(own),
        Scalar::Bytes(own) => visitor.visit_bytes(own),
        _ => visitor.visit_string(scalar.spelt()?),
    }
}

#[inline]
fn visit_text<'de, V: Visitor<'de>>(scalar: Scalar<'_>, visitor: V) -> Outcome<V::Value> {
    match scalar {
        Scalar::Text(own) => visitor.visit_str(own),
        Scalar::Bytes(own) => visitor.visit_bytes(own),
        _ => visitor.visit_string(scalar.spelt()?),
    }
}

fn visit_list<'de, V: Visitor<'de>>(scalar: Scalar<'_>, visitor: V) -> Outcome<V::Value> {
    let Scalar::Bytes(bytes) = scalar else { return Err(scalar.is_not("a list")) };
    SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
}

macro_rules! methods {
    ($($($method:ident($($type:ty),*))* => $wanted:ident, $visit:expr;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* visitor: V) -> Outcome<V::Value> {
            self.with(Wanted::$wanted, visitor, $visit)
        }
    )*)*};
}

impl<'de, N: Nested> Deserializer<'de> for Datum<'_, N> {
    type Error = Fault;

    methods! {
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
            => Any, |own, visitor| visit_integer(own.to_integer()?, visitor);
        deserialize_f32() => Any, |own, visitor| visitor.visit_f32(own.to_f32()?);
        deserialize_f64() => Any, |own, visitor| visitor.visit_f64(own.to_f64()?);
        deserialize_char() deserialize_str() deserialize_string() deserialize_identifier()
            => Any, visit_text;
        deserialize_bytes() deserialize_byte_buf() deserialize_map() => Any, visit_any;
        deserialize_seq() => Any, visit_list;
        deserialize_tuple(usize) deserialize_tuple_struct(&str, usize) => Tuple, visit_list;
        deserialize_bool() => Any, |own, visitor| match own {
            Scalar::Bool(own) => visitor.visit_bool(own),
            Scalar::Integer(own @ (0 | 1)) => visitor.visit_bool(own == 1),
            _ => Err(own.is_not("`true` or `false`")),
        };
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self {
            Self::Scalar(scalar) => visit_any(scalar, visitor),
            Self::Nested(nested) => nested.visit(Wanted::Any, visitor),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self {
            Self::Scalar(_) => visitor.visit_unit(),
            Self::Nested(nested) => nested.visit(Wanted::Nothing, visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self {
            Self::Scalar(Scalar::Null) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Outcome<V::Value> {
        if name != MOMENT {
            return visitor.visit_newtype_struct(self);
        }
        self.with(Wanted::Any, visitor, |own, visitor| match own.to_millis()? {
            Some(millis) => visitor.visit_i128(millis),
            None if matches!(own, Scalar::Text(_)) => visit_any(own, visitor),
            None => visit_integer(own.to_integer()?, visitor),
        })
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        self.with(Wanted::Struct(fields), visitor, |own, _| Err(own.is_not("a struct")))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        self.with(Wanted::Enum(variants), visitor, |own, visitor| {
            let Scalar::Text(text) = own else { return Err(own.is_not("the name of a variant")) };
            let name = variant_like(variants, text).map_or(text, |index| variants[index]);
            visitor.visit_enum(name.into_deserializer())
        })
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.deserialize_any(visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<V::Value> {
        self.deserialize_any(visitor)
    }
}
