//! The fixed hash that assigns a key to a key group, and so to an operator instance.
//!
//! The hash is taken over what a key serialises to, not through [`std::hash::Hash`], whose input
//! differs between platforms and compiler versions. So `&str` and `String` hash alike, and an
//! integer's width makes no difference. This is version 1; the tests pin its values.

use std::{fmt, ops::RangeInclusive};

use serde::{Serialize, ser};

/// There are `1 << GROUP_BITS` key groups. An instance owns a contiguous range of them.
const GROUP_BITS: u32 = 15;

/// The hash of a key. Its top bits are the key group, and its lowest is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
pub(crate) struct KeyHash(pub(crate) u32);

impl KeyHash {
    #[inline]
    pub(crate) fn of<K: Serialize + ?Sized>(key: &K) -> Result<Self, KeyError> {
        let mut hasher = Hasher(0x243F_6A88_85A3_08D3);
        key.serialize(&mut hasher)?;
        Ok(Self((hasher.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32 | 1))
    }

    /// The instance, out of `parallelism`, that owns the key.
    #[inline]
    pub(crate) fn instance(self, parallelism: u16) -> u16 {
        (((self.0 >> (32 - GROUP_BITS)) * u32::from(parallelism)) >> GROUP_BITS) as u16
    }

    /// The hashes of the keys that an instance owns.
    pub(crate) fn range_of(instance: usize, parallelism: usize) -> RangeInclusive<u32> {
        let first = |instance: usize| {
            ((instance as u64) << GROUP_BITS).div_ceil(parallelism as u64) << (32 - GROUP_BITS)
        };
        first(instance) as u32..=(first(instance + 1) - 1) as u32
    }

    /// A hash for something that must stay with this key in any rescale.
    pub(crate) fn in_group_of(self, number: u64) -> u32 {
        let low = u32::MAX >> GROUP_BITS;
        (self.0 & !low) | (number as u32 & low)
    }
}

/// A key's own `Serialize` failed.
#[derive(Debug)]
pub(crate) struct KeyError(Box<str>);

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot serialise a key: {}", self.0)
    }
}

impl std::error::Error for KeyError {}

impl ser::Error for KeyError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

struct Hasher(u64);

type Done = Result<(), KeyError>;

impl Hasher {
    #[inline]
    fn word(&mut self, word: u64) -> Done {
        let product = u128::from(self.0 ^ word) * 0xD134_2543_DE82_EF95;
        self.0 = (product as u64 ^ (product >> 64) as u64).wrapping_add(0x1319_8A2E_0370_7344);
        Ok(())
    }

    #[inline]
    fn variant(&mut self, name: &str) -> Result<&mut Self, KeyError> {
        ser::Serializer::serialize_str(&mut *self, name)?;
        Ok(self)
    }
}

macro_rules! words {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Done {
            self.word(value as u64)
        }
    )*};
}

impl ser::Serializer for &mut Hasher {
    type Ok = ();
    type Error = KeyError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    words! {
        serialize_bool(bool) serialize_char(char)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    fn serialize_i128(self, value: i128) -> Done {
        self.serialize_u128(value as u128)
    }

    fn serialize_u128(self, value: u128) -> Done {
        self.word(value as u64)?;
        self.word((value >> 64) as u64)
    }

    fn serialize_f32(self, value: f32) -> Done {
        self.serialize_f64(value.into())
    }

    /// Wrappers that make floats keys treat the two zeros as equal, and all NaNs too.
    fn serialize_f64(self, value: f64) -> Done {
        self.word(if value.is_nan() { 1 } else { (value + 0.0).to_bits() })
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        self.serialize_bytes(value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Done {
        let len = value.len();
        if !(4..=16).contains(&len) {
            return self.word(xxhash_rust::xxh3::xxh3_64(value));
        }
        // Four overlapping reads cover every length of most keys, with no branch to mispredict.
        let quad = |at: usize| {
            u64::from(value[at..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes)))
        };
        let inner = len / 8 * 4;
        self.word(quad(0) << 32 | quad(inner))?;
        self.0 = self.0.wrapping_add((len as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        self.word(quad(len - 4) << 32 | quad(len - 4 - inner))
    }

    fn serialize_none(self) -> Done {
        self.word(0)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.word(1)?;
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        Ok(())
    }

    /// Variants count by name, so that adding one to an enum moves no key.
    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Done {
        self.serialize_str(name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, name: &str, value: &T) -> Done
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self.variant(name)?)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self, KeyError> {
        self.word(length.unwrap_or(0) as u64)?;
        Ok(self)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, KeyError> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, KeyError> {
        Ok(self)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Self, KeyError> {
        self.variant(name)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self, KeyError> {
        self.serialize_seq(length)
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, KeyError> {
        Ok(self)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Self, KeyError> {
        self.variant(name)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($kind:ident { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$kind for &mut Hasher {
            type Ok = ();
            type Error = KeyError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Done {
                    value.serialize(&mut **self)
                }
            )*

            #[inline]
            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash<K: Serialize + ?Sized>(key: &K) -> u32 {
        KeyHash::of(key).unwrap().0
    }

    #[test]
    fn values_are_pinned() {
        #[derive(Serialize)]
        enum Kind {
            Card,
        }
        let hashes = [hash(&0u64), hash(&-1i32), hash("水果"), hash(&("a", Some(7u8), Kind::Card))];
        assert_eq!(hashes, [765_629_309, 3_326_373_675, 3_422_361_517, 4_156_479_445]);
    }

    #[test]
    fn borrowed_and_owned_forms_agree() {
        assert_eq!(hash("sensor"), hash(&String::from("sensor")));
        assert_eq!(hash(&[1u8, 2][..]), hash(&vec![1u8, 2]));
        assert_eq!(hash(&7u8), hash(&7i64));
    }

    #[test]
    fn regular_keys_spread_evenly() {
        for stride in [1u64, 2, 1000, 1 << 16, 1 << 32, 1 << 44] {
            let mut counts = [0u32; 7];
            for key in 0..70_000 {
                counts[KeyHash::of(&(key * stride)).unwrap().instance(7) as usize] += 1;
            }
            assert!(
                counts.iter().all(|count| count.abs_diff(10_000) < 500),
                "{stride}: {counts:?}"
            );
        }
    }
}
