//! Values as JSON, without their types.
//!
//! They look as `serde_json` writes them, unless that would lose something. Then they are an object
//! with one of the names `$some`, `$float`, `$bytes` and `$map`. To keep those apart from the
//! user's names, any that starts with `$` gets another.

use std::io::Write;

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Dictionary, Reader, Result, damaged, read_shapes, tag};
use crate::basics::error::Error;

impl Dictionary {
    /// Appends the one value that `bytes` hold.
    pub(crate) fn write_json(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        let mut reader = Reader::new(bytes, self);
        reader.json(out).map_err(|fault| fault.0)?;
        if reader.rest.is_empty() { Ok(()) } else { Err(damaged().0) }
    }
}

/// Appends a value that [`encode`](crate::basics::codec::encode) has written.
pub(crate) fn write_json(mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
    read_shapes(&mut bytes).map_err(|fault| fault.0)?.write_json(bytes, out)
}

/// Appends a number, a string, or something made of those.
pub(crate) fn plain_json(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("it has no map, and a `Vec` takes any bytes");
}

impl Reader<'_> {
    fn json(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match self.peek()? & tag::KIND_MASK {
            tag::UNSIGNED => plain_json(u64::deserialize(self)?, out),
            tag::SIGNED => plain_json(i64::deserialize(self)?, out),
            tag::STRING => plain_json(self.string()?, out),
            tag::SEQUENCE => {
                let length = self.length(tag::SEQUENCE)?;
                self.list(*b"[]", 0..length, out, |reader, _, out| reader.json(out))?;
            }
            tag::MAP => self.map(out)?,
            tag::STRUCT => {
                let number = self.number(tag::STRUCT)?;
                self.list(*b"{}", self.shape(number)?.names.clone(), out, Self::field)?;
            }
            tag::VARIANT => match self.variant()? {
                (name, true) => self.list(*b"{}", name, out, Self::field)?,
                (name, false) => plain_json(self.name(name.start), out),
            },
            _ => self.other_json(out)?,
        }
        Ok(())
    }

    fn other_json(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match self.peek()? {
            tag::UNIT | tag::NONE => plain_json(self.bytes(1).map(drop)?, out),
            tag::FALSE | tag::TRUE => plain_json(bool::deserialize(self)?, out),
            tag::U128 => plain_json(u128::deserialize(self)?, out),
            tag::I128 => plain_json(i128::deserialize(self)?, out),
            tag::CHAR => plain_json(char::deserialize(self)?, out),
            tag::F32 => float(f32::deserialize(self)?, out),
            tag::F64 => float(f64::deserialize(self)?, out),
            tag::BYTES => {
                out.extend(br#"{"$bytes":""#);
                for byte in <&[u8]>::deserialize(self)? {
                    write!(out, "{byte:02x}").ok();
                }
                out.extend(br#""}"#);
            }
            tag::SOME => {
                self.bytes(1)?;
                let inner = self.rest.iter().find(|&&own| own != tag::SOME);
                let is_null = matches!(inner, Some(&(tag::NONE | tag::UNIT)));
                out.extend(if is_null { &br#"{"$some":"#[..] } else { b"" });
                self.nested(|reader| reader.json(out))?;
                out.extend(is_null.then_some(b'}'));
            }
            _ => return Err(damaged()),
        }
        Ok(())
    }

    fn map(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let entries = 0..self.length(tag::MAP)?;
        let mut ahead = Reader { ..*self };
        let mut is_named = |_| {
            ahead.next_is(tag::STRING)
                && (0..2).all(|_| IgnoredAny::deserialize(&mut ahead).is_ok())
        };
        if entries.clone().all(&mut is_named) {
            return self.list(*b"{}", entries, out, |reader, _, out| {
                name(reader.string()?, out);
                reader.json(out)
            });
        }
        out.extend(br#"{"$map":"#);
        self.list(*b"[]", entries, out, |reader, _, out| {
            for (before, after) in [(Some(b'['), b','), (None, b']')] {
                out.extend(before);
                reader.json(out)?;
                out.push(after);
            }
            Ok(())
        })?;
        out.push(b'}');
        Ok(())
    }

    fn field(&mut self, index: usize, out: &mut Vec<u8>) -> Result<()> {
        name(self.name(index), out);
        self.json(out)
    }

    fn list(
        &mut self,
        [open, close]: [u8; 2],
        parts: std::ops::Range<usize>,
        out: &mut Vec<u8>,
        write: impl Fn(&mut Self, usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        out.push(open);
        self.nested(|reader| {
            parts.clone().try_for_each(|index| {
                out.extend((index > parts.start).then_some(b','));
                write(reader, index, out)
            })
        })?;
        out.push(close);
        Ok(())
    }
}

fn name(name: &str, out: &mut Vec<u8>) {
    let start = out.len();
    plain_json(name, out);
    if name.starts_with('$') {
        out.insert(start + 1, b'$');
    }
    out.push(b':');
}

fn float(number: impl Serialize + Into<f64> + Copy, out: &mut Vec<u8>) {
    match number.into() {
        f64::INFINITY => out.extend(br#"{"$float":"Infinity"}"#),
        f64::NEG_INFINITY => out.extend(br#"{"$float":"-Infinity"}"#),
        wide if wide.is_nan() => out.extend(br#"{"$float":"NaN"}"#),
        _ => plain_json(number, out),
    }
}
