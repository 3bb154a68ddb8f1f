//! Writing a record, with serde's many kinds of values reduced to a few.

use serde::{Serialize, Serializer, ser};

use super::{Fault, Outcome, Scalar};

/// The place for one value.
pub(crate) trait Target: Sized {
    type Parts: Parts;

    fn scalar(self, value: Scalar<'_>) -> Outcome;

    fn begin(self, compound: Compound) -> Outcome<Self::Parts>;

    /// Says that the value is wrapped in a struct or a variant of this name, such as `Moment`.
    #[inline]
    fn wrapped_in(self, _name: &'static str) -> Self {
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compound {
    /// Or a tuple.
    List,
    Map,
    /// Or a variant with fields, by its name.
    Struct(&'static str),
}

/// The places for the parts of a [`Compound`].
pub(crate) trait Parts {
    /// The keys and values of a map take turns.
    fn item<V: Serialize + ?Sized>(&mut self, value: &V) -> Outcome;

    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Outcome;

    fn end(self) -> Outcome;
}

#[inline]
pub(crate) fn write<V: Serialize + ?Sized>(value: &V, target: impl Target) -> Outcome {
    value.serialize(Adapter(target))
}

/// Takes the items of a `Vec<u8>`, which serde knows only as a list.
pub(crate) struct Octets<'a>(pub(crate) &'a mut Vec<u8>);

impl Target for Octets<'_> {
    type Parts = Self;

    #[inline]
    fn scalar(self, value: Scalar<'_>) -> Outcome {
        let Scalar::Integer(byte @ 0..=255) = value else { return Err(not_a_byte()) };
        self.0.push(byte as u8);
        Ok(())
    }

    fn begin(self, _: Compound) -> Outcome<Self> {
        Err(not_a_byte())
    }
}

impl Parts for Octets<'_> {
    #[inline]
    fn item<V: Serialize + ?Sized>(&mut self, value: &V) -> Outcome {
        write(value, Octets(self.0))
    }

    fn field<V: Serialize + ?Sized>(&mut self, _: &'static str, _: &V) -> Outcome {
        Err(not_a_byte())
    }

    fn end(self) -> Outcome {
        Ok(())
    }
}

fn not_a_byte() -> Fault {
    Fault::new("the schema has bytes here, and the list holds other things")
}

struct Adapter<T>(T);

macro_rules! scalars {
    ($($method:ident($($name:tt: $type:ty),*) => $scalar:expr;)*) => {$(
        #[inline]
        fn $method(self, $($name: $type),*) -> Outcome {
            self.0.scalar($scalar)
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($name:tt: $type:ty),*) -> $parts:ident => $compound:expr;)*) => {$(
        type $parts = Adapter<T::Parts>;

        #[inline]
        fn $method(self, $($name: $type),*) -> Outcome<Self::$parts> {
            self.0.begin($compound).map(Adapter)
        }
    )*};
}

impl<T: Target> Serializer for Adapter<T> {
    type Ok = ();
    type Error = Fault;

    scalars! {
        serialize_bool(value: bool) => Scalar::Bool(value);
        serialize_i8(value: i8) => Scalar::Integer(value.into());
        serialize_i16(value: i16) => Scalar::Integer(value.into());
        serialize_i32(value: i32) => Scalar::Integer(value.into());
        serialize_i64(value: i64) => Scalar::Integer(value.into());
        serialize_i128(value: i128) => Scalar::Integer(value);
        serialize_u8(value: u8) => Scalar::Integer(value.into());
        serialize_u16(value: u16) => Scalar::Integer(value.into());
        serialize_u32(value: u32) => Scalar::Integer(value.into());
        serialize_u64(value: u64) => Scalar::Integer(value.into());
        serialize_f32(value: f32) => Scalar::Float(value.into());
        serialize_f64(value: f64) => Scalar::Float(value);
        serialize_char(value: char) => Scalar::Text(value.encode_utf8(&mut [0; 4]));
        serialize_str(value: &str) => Scalar::Text(value);
        serialize_bytes(value: &[u8]) => Scalar::Bytes(value);
        serialize_none() => Scalar::Null;
        serialize_unit() => Scalar::Null;
        serialize_unit_struct(_: &'static str) => Scalar::Null;
        serialize_unit_variant(_: &'static str, _: u32, name: &'static str) => Scalar::Text(name);
    }

    compounds! {
        serialize_seq(_: Option<usize>) -> SerializeSeq => Compound::List;
        serialize_tuple(_: usize) -> SerializeTuple => Compound::List;
        serialize_tuple_struct(_: &'static str, _: usize) -> SerializeTupleStruct => Compound::List;
        serialize_map(_: Option<usize>) -> SerializeMap => Compound::Map;
        serialize_struct(name: &'static str, _: usize) -> SerializeStruct => Compound::Struct(name);
        serialize_tuple_variant(_: &'static str, _: u32, name: &'static str, _: usize)
            -> SerializeTupleVariant => Compound::Struct(name);
        serialize_struct_variant(_: &'static str, _: u32, name: &'static str, _: usize)
            -> SerializeStructVariant => Compound::Struct(name);
    }

    #[inline]
    fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Outcome {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &V,
    ) -> Outcome {
        write(value, self.0.wrapped_in(name))
    }

    fn serialize_newtype_variant<V: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        value: &V,
    ) -> Outcome {
        write(value, self.0.wrapped_in(name))
    }
}

macro_rules! parts {
    ($($trait:ident { $($method:ident($($name:ident)?) => $own:ident)* })*) => {$(
        impl<P: Parts> ser::$trait for Adapter<P> {
            type Ok = ();
            type Error = Fault;

            $(#[inline]
            fn $method<V: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &V,
            ) -> Outcome {
                self.0.$own($($name,)? value)
            })*

            #[inline]
            fn end(self) -> Outcome {
                self.0.end()
            }
        }
    )*};
}

parts! {
    SerializeSeq { serialize_element() => item }
    SerializeTuple { serialize_element() => item }
    SerializeTupleStruct { serialize_field() => item }
    SerializeTupleVariant { serialize_field() => item }
    SerializeMap { serialize_key() => item serialize_value() => item }
    SerializeStruct { serialize_field(name) => field }
    SerializeStructVariant { serialize_field(name) => field }
}
