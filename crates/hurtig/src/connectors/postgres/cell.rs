//! One value of a record, in the text format of `COPY`.

use std::fmt::{self, Display};

use serde::{
    Serialize, Serializer,
    ser::{self, Impossible, SerializeSeq, SerializeTuple},
};

use super::{
    kind::{Kind, Scalar},
    table::Column,
};

#[derive(Debug)]
pub(super) enum Problem {
    /// The value has parts, and must be written again as JSON.
    Nested,
    Other(String),
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Other(text) = self { text } else { "takes no nested value" })
    }
}

impl std::error::Error for Problem {}

impl ser::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }
}

#[derive(PartialEq)]
enum Written {
    Value,
    /// Nothing has been appended.
    Null,
}

#[inline]
pub(super) fn write<V: Serialize + ?Sized>(
    value: &V,
    column: &Column,
    out: &mut Vec<u8>,
) -> Result<(), Problem> {
    let start = out.len();
    let outcome = match write_plain(value, &column.kind, out) {
        Ok(Written::Value) => escape(out, start),
        Ok(Written::Null) if column.refuses_null => Err(Problem::Other("takes no null".into())),
        Ok(Written::Null) => {
            out.extend(b"\\N");
            Ok(())
        }
        Err(problem) => Err(problem),
    };
    outcome.map_err(|problem| {
        Problem::Other(format!("column `{}` of type {} {problem}", column.name, column.type_name))
    })
}

#[inline]
fn write_plain<V: Serialize + ?Sized>(
    value: &V,
    kind: &Kind,
    out: &mut Vec<u8>,
) -> Result<Written, Problem> {
    if !matches!(kind, Kind::Json { .. }) {
        match value.serialize(Cell { kind, out }) {
            Err(Problem::Nested) if matches!(kind, Kind::Text(_) | Kind::Other) => {}
            outcome => return outcome,
        }
    }
    let json = serde_json::to_string(value).map_err(|own| format!("cannot take it as JSON: {own}"));
    write_json(&json.map_err(Problem::Other)?, kind, out)
}

fn write_json(json: &str, kind: &Kind, out: &mut Vec<u8>) -> Result<Written, Problem> {
    let has_nul = || json.contains("\\u0000") && json.replace("\\\\", "").contains("\\u0000");
    match kind {
        _ if json == "null" => Ok(Written::Null),
        Kind::Json { is_binary: true } if has_nul() => Err(Problem::Other(NUL.into())),
        _ => Cell { kind, out }.scalar(Scalar::Text(json)),
    }
}

const NUL: &str = "cannot hold the character NUL";

#[inline]
fn escape(out: &mut Vec<u8>, start: usize) -> Result<(), Problem> {
    // Without an early exit, this is vectorised.
    if !out[start..].iter().fold(false, |found, &own| found | (own <= b'\r') | (own == b'\\')) {
        return Ok(());
    }
    for byte in out.split_off(start) {
        match byte {
            0 => return Err(Problem::Other(NUL.into())),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\\' => out.extend(b"\\\\"),
            _ => out.push(byte),
        }
    }
    Ok(())
}

struct Cell<'a> {
    kind: &'a Kind,
    out: &'a mut Vec<u8>,
}

impl Cell<'_> {
    #[inline]
    fn scalar(self, value: Scalar<'_>) -> Result<Written, Problem> {
        self.kind.write(value, self.out).map(|()| Written::Value).map_err(Problem::Other)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty) $variant:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<Written, Problem> {
            self.scalar(Scalar::$variant(value.into()))
        }
    )*};
}

/// Methods of a `Serializer` that ignore their arguments.
macro_rules! constant {
    ($result:expr; $($method:ident($($argument:ty),*) -> $output:ident,)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<Self::$output, Problem> {
            $result
        }
    )*};
}

pub(super) use constant;

impl<'a> Serializer for Cell<'a> {
    type Ok = Written;
    type Error = Problem;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Impossible<Written, Problem>;
    type SerializeTupleVariant = Impossible<Written, Problem>;
    type SerializeMap = Impossible<Written, Problem>;
    type SerializeStruct = Impossible<Written, Problem>;
    type SerializeStructVariant = Impossible<Written, Problem>;

    scalars! {
        serialize_bool(bool) Bool, serialize_str(&str) Text, serialize_bytes(&[u8]) Bytes,
        serialize_f32(f32) Single, serialize_f64(f64) Double, serialize_i128(i128) Integer,
        serialize_i8(i8) Integer, serialize_i16(i16) Integer, serialize_i32(i32) Integer,
        serialize_i64(i64) Integer, serialize_u8(u8) Integer, serialize_u16(u16) Integer,
        serialize_u32(u32) Integer, serialize_u64(u64) Integer,
    }

    constant! { Ok(Written::Null);
        serialize_none() -> Ok, serialize_unit() -> Ok, serialize_unit_struct(&'static str) -> Ok,
    }

    constant! { Err(Problem::Nested);
        serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct,
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant,
        serialize_map(Option<usize>) -> SerializeMap,
        serialize_struct(&'static str, usize) -> SerializeStruct,
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant,
    }

    fn serialize_u128(self, value: u128) -> Result<Written, Problem> {
        match value.try_into() {
            Ok(value) => self.serialize_i128(value),
            Err(_) => self.serialize_str(&value.to_string()),
        }
    }

    fn serialize_char(self, value: char) -> Result<Written, Problem> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Result<Written, Problem> {
        value.serialize(self)
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
    ) -> Result<Written, Problem> {
        self.serialize_str(name)
    }

    #[inline]
    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &V,
    ) -> Result<Written, Problem> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<V: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &V,
    ) -> Result<Written, Problem> {
        Err(Problem::Nested)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, Problem> {
        let start = self.out.len();
        match self.kind {
            Kind::Array(_) | Kind::Bytes => Ok(Items { cell: self, start }),
            _ => Err(Problem::Nested),
        }
    }

    fn serialize_tuple(self, _: usize) -> Result<Items<'a>, Problem> {
        self.serialize_seq(None)
    }
}

/// The items of an array, or the bytes of a `Vec<u8>`.
struct Items<'a> {
    cell: Cell<'a>,
    start: usize,
}

impl SerializeSeq for Items<'_> {
    type Ok = Written;
    type Error = Problem;

    fn serialize_element<V: Serialize + ?Sized>(&mut self, item: &V) -> Result<(), Problem> {
        let Cell { kind, out } = &mut self.cell;
        let Kind::Array(kind) = kind else {
            let byte =
                serde_json::to_value(item).ok().and_then(|own| own.as_u64()?.try_into().ok());
            out.push(byte.ok_or(Problem::Nested)?);
            return Ok(());
        };
        out.push(if out.len() == self.start { b'{' } else { b',' });
        let start = out.len();
        if write_plain(item, kind, out)? == Written::Null {
            out.extend(b"NULL");
            return Ok(());
        }
        let text = out.split_off(start);
        out.push(b'"');
        for byte in text {
            out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        out.push(b'"');
        Ok(())
    }

    fn end(self) -> Result<Written, Problem> {
        let Self { cell, start } = self;
        if *cell.kind == Kind::Bytes {
            let bytes = cell.out.split_off(start);
            return cell.scalar(Scalar::Bytes(&bytes));
        }
        cell.out.extend(if cell.out.len() == start { &b"{}"[..] } else { b"}" });
        Ok(Written::Value)
    }
}

impl SerializeTuple for Items<'_> {
    type Ok = Written;
    type Error = Problem;

    fn serialize_element<V: Serialize + ?Sized>(&mut self, item: &V) -> Result<(), Problem> {
        SerializeSeq::serialize_element(self, item)
    }

    fn end(self) -> Result<Written, Problem> {
        SerializeSeq::end(self)
    }
}
