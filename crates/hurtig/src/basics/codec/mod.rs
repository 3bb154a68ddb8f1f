//! Values as bytes, in a compact format that describes itself.
//!
//! Formats that go by position misread `skip_serializing_if`, and cannot read `flatten`, `tag` or
//! `untagged`. JSON and CBOR lose `Some(None)`, and repeat every field name in every record. This
//! one keeps all that serde tells it, and stores each list of names once. Fields and variants are
//! matched by name, so a type may gain, lose or reorder them, and bytes can be read without it.
//!
//! # Format
//!
//! A value starts with a tag byte: a kind in the high three bits, and a number `n` in the low five.
//! Numbers from 0 to 23 stand for themselves; 24 to 31 say that `n` follows in 1 to 8 bytes.
//! Everything is little-endian.
//!
//! | Kind | `n` | Followed by |
//! |---|---|---|
//! | 0 unsigned | the value | |
//! | 1 signed | the value, zigzagged: 0, -1, 1, -2 and so on | |
//! | 2 string | its length | UTF-8 |
//! | 3 sequence or tuple | its length | `n` values |
//! | 4 map | its length | `n` keys, each with its value |
//! | 5 struct | its shape | a value for each name |
//! | 6 variant | twice its shape, plus 1 unless it is a unit | a value, unless it is a unit |
//! | 7 other | 0 unit, 1 `None`, 2 `false`, 3 `true` | |
//! | | 4 `Some` | a value |
//! | | 5 `f32`, 6 `f64`, 7 `u128`, 8 `i128`, 9 `char` | 4, 8, 16, 16 or 4 bytes |
//! | | 10 bytes | an unsigned length, and the bytes |
//! | | 11 the definition of a shape | an unsigned count, and that many strings |
//!
//! A *shape* is a list of names: the fields that a struct wrote, or the one name of a variant.
//! Shapes are numbered from 0 as they are defined, which is before the top-level value. A
//! newtype struct is written as its content.
//!
//! Stored state has no definitions. There a shape has a *fixed* number: 2³⁸ plus the low 38 bits of
//! the XXH3 hash of its names, each followed by the byte 255. So equal keys have equal bytes, and
//! values can move between files without being decoded. The names are kept in a [`Dictionary`].
//!
//! The format calls itself human-readable, because the buffer that serde puts behind `flatten`,
//! `tag` and `untagged` always does. Otherwise an `IpAddr` there could not be read back.
//!
//! # Limits
//!
//! - Values nest at most [`MAX_DEPTH`] deep.
//! - Serde's buffer cannot hold 128-bit integers, so reading one through it is an error.
//! - Serde does not tell a format which variant of an `untagged` enum it writes. The first variant
//!   that fits is read, so they must differ in shape.
//! - Damage never causes a panic, but may give another valid value. Checksums are left to callers.

mod decode;
mod dictionary;
mod encode;
mod fixed;
mod scale;
mod shapes;
#[cfg(test)]
mod tests;

use std::fmt;

pub(crate) use self::{
    decode::{decode, plain_json, write_json},
    dictionary::Dictionary,
    encode::encode,
    fixed::FixedEncoder,
    scale::{BYTES_PER_PART, Scale},
};
use super::error::{Error, ErrorKind};

/// Keeps recursion within the stack. Sequences, maps, structs, variants and `Some` each count.
const MAX_DEPTH: usize = 128;

/// The parts of a tag byte.
mod tag {
    pub(super) const KIND_MASK: u8 = 0b1110_0000;
    /// The greatest number that fits in the tag itself.
    pub(super) const MAX_INLINE: u8 = 23;

    pub(super) const UNSIGNED: u8 = 0 << 5;
    pub(super) const SIGNED: u8 = 1 << 5;
    pub(super) const STRING: u8 = 2 << 5;
    pub(super) const SEQUENCE: u8 = 3 << 5;
    pub(super) const MAP: u8 = 4 << 5;
    pub(super) const STRUCT: u8 = 5 << 5;
    pub(super) const VARIANT: u8 = 6 << 5;
    pub(super) const OTHER: u8 = 7 << 5;

    pub(super) const UNIT: u8 = OTHER;
    pub(super) const NONE: u8 = OTHER | 1;
    pub(super) const FALSE: u8 = OTHER | 2;
    pub(super) const TRUE: u8 = OTHER | 3;
    pub(super) const SOME: u8 = OTHER | 4;
    pub(super) const F32: u8 = OTHER | 5;
    pub(super) const F64: u8 = OTHER | 6;
    pub(super) const U128: u8 = OTHER | 7;
    pub(super) const I128: u8 = OTHER | 8;
    pub(super) const CHAR: u8 = OTHER | 9;
    pub(super) const BYTES: u8 = OTHER | 10;
    pub(super) const SHAPE: u8 = OTHER | 11;
}

/// The error that serde sees. It is one pointer wide, which keeps every `Result` small.
#[derive(Debug)]
struct Fault(Error);

impl Fault {
    #[cold]
    fn new(message: impl fmt::Display) -> Self {
        Self(Error::new(ErrorKind::Function, message))
    }

    #[cold]
    fn too_deep() -> Self {
        Self::new(format_args!("values are nested more than {MAX_DEPTH} deep"))
    }

    fn explain(self, verb: &str, type_name: &str) -> Error {
        Error::new(ErrorKind::Function, format_args!("cannot {verb} `{type_name}`: {self}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Fault {}

impl serde::ser::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}
