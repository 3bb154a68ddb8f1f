//! Makes up a record, so that its fields can be checked before a real one comes.
//!
//! The names that `Deserialize` lists would not do: they have aliases, and may be renamed for writing.

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, SeqAccess,
    Visitor,
    value::{Error, MapDeserializer},
};

/// `None` if the type refuses zeros and empty lists, or takes its shape from the data.
pub(super) fn of<T: DeserializeOwned>() -> Option<T> {
    T::deserialize(Zero { depth: 0 }).ok()
}

#[derive(Clone, Copy)]
struct Zero {
    depth: u32,
}

impl Zero {
    fn inner(self) -> Result<Self, Error> {
        let inner = (self.depth < 32).then_some(Self { depth: self.depth + 1 });
        inner.ok_or_else(|| Error::custom("it has no end"))
    }
}

macro_rules! visits {
    ($($($method:ident)* => $visit:ident($($value:expr)?),)*) => {$(
        visits!(@each $visit($($value)?) $($method)*);
    )*};
    (@each $visit:ident $arguments:tt $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit $arguments
        }
    )*};
}

impl<'de> Deserializer<'de> for Zero {
    type Error = Error;

    visits! {
        deserialize_bool => visit_bool(false),
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        => visit_u64(0),
        deserialize_f32 deserialize_f64 => visit_f64(0.0),
        deserialize_char deserialize_str deserialize_string deserialize_identifier => visit_str("0"),
        deserialize_bytes deserialize_byte_buf => visit_bytes(&[]),
        deserialize_option => visit_none(),
        deserialize_unit deserialize_ignored_any => visit_unit(),
        deserialize_map => visit_map(MapDeserializer::new(std::iter::empty::<((), ())>())),
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.depth == 0 { Err(Error::custom("it has no shape")) } else { visitor.visit_u64(0) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(0, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        left: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(Zeros { zero: self.inner()?, left })
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, own: V) -> Result<V::Value, Error> {
        own.visit_unit()
    }

    fn deserialize_newtype_struct<V>(self, _: &str, visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        visitor.visit_newtype_struct(self.inner()?)
    }

    fn deserialize_tuple_struct<V>(self, _: &str, count: usize, own: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        self.deserialize_tuple(count, own)
    }

    fn deserialize_struct<V>(self, _: &str, fields: &[&str], visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        visitor.visit_enum(0_u32.into_deserializer())
    }
}

struct Zeros {
    zero: Zero,
    left: usize,
}

impl<'de> SeqAccess<'de> for Zeros {
    type Error = Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(self.zero).map(Some)
    }
}
