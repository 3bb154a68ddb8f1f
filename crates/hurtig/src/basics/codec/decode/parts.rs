//! What a visitor reads the insides of a compound value through.

use std::ops::Range;

use serde::{
    Deserializer,
    de::{self, DeserializeSeed, Visitor, value::BorrowedStrDeserializer},
};

use super::{Fault, Reader, Result};

/// The elements, entries or fields of a value.
pub(super) struct Parts<'a, 'de> {
    pub(super) reader: &'a mut Reader<'de>,
    pub(super) left: Range<usize>,
    /// Whether `left` points into the reader's names, or only counts.
    pub(super) named: bool,
}

impl<'de> Parts<'_, 'de> {
    /// Reads the part that was last taken from `left`.
    #[inline]
    fn value<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader).map_err(|fault| self.name_field(fault))
    }

    #[cold]
    fn name_field(&self, fault: Fault) -> Fault {
        match self.left.start.checked_sub(1).filter(|_| self.named) {
            Some(index) => Fault::new(format_args!("field `{}`: {fault}", self.reader.name(index))),
            None => fault,
        }
    }
}

impl<'de> de::SeqAccess<'de> for Parts<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.left.next().map(|_| self.value(seed)).transpose()
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left.len())
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(index) = self.left.next() else { return Ok(None) };
        if self.named {
            seed.deserialize(BorrowedStrDeserializer::new(self.reader.name(index))).map(Some)
        } else {
            seed.deserialize(&mut *self.reader).map(Some)
        }
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.value(seed)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left.len())
    }
}

/// The parts of a value that is read as a struct, and so must have names.
pub(super) struct Fields<'p, 'a, 'de>(pub(super) &'p mut Parts<'a, 'de>);

impl<'de> Fields<'_, '_, 'de> {
    fn next_name(&mut self) -> Result<Option<&'de str>> {
        let Parts { reader, left, named } = self.0;
        let name = |index| match named {
            true => Ok(reader.name(index)),
            false => de::Deserialize::deserialize(&mut **reader),
        };
        left.next().map(name).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Fields<'_, '_, 'de> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(name) = self.next_name()? else { return Ok(None) };
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.0.value(seed)
    }
}

/// A variant that has content.
pub(super) struct Variant<'a, 'de> {
    pub(super) reader: &'a mut Reader<'de>,
    pub(super) name: BorrowedStrDeserializer<'de, Fault>,
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Fault;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(self.name)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Fault;

    fn unit_variant(self) -> Result<()> {
        de::Deserialize::deserialize(self.reader)
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.reader)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.reader.deserialize_seq(visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.reader.deserialize_struct("", fields, visitor)
    }
}
