//! Values as the text that a column's type reads.
//!
//! What the server would reject, cut or silently misread is refused here, while the record is still
//! known and in no checkpoint.

use std::{fmt::Display, io::Write};

use jiff::{civil, fmt::temporal::Pieces, tz::Offset};
use serde::Serialize;
use tokio_postgres::types::{self, Type};

use crate::connectors::errors::abridged;

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    Bool,
    Integer {
        bits: u32,
    },
    Float {
        is_single: bool,
    },
    /// With its precision and scale.
    Numeric(Option<(i64, i64)>),
    /// With the most characters.
    Text(Option<usize>),
    Enum(Vec<String>),
    Uuid,
    Bytes,
    Json {
        is_binary: bool,
    },
    Timestamp {
        has_zone: bool,
    },
    Date,
    Array(Box<Kind>),
    /// Only the server can judge.
    Other,
}

#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Bool(bool),
    Integer(i128),
    Single(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Kind {
    pub(super) fn of(own: &Type, modifier: i32) -> Self {
        let limit = Some(i64::from(modifier) - 4).filter(|&own| own >= 0);
        match (own, own.kind()) {
            (_, types::Kind::Domain(base)) => Self::of(base, modifier),
            (_, types::Kind::Enum(labels)) => Self::Enum(labels.clone()),
            (_, types::Kind::Array(item)) => Self::Array(Box::new(Self::of(item, modifier))),
            (&Type::BOOL, _) => Self::Bool,
            (&Type::INT2, _) => Self::Integer { bits: 16 },
            (&Type::INT4, _) => Self::Integer { bits: 32 },
            (&Type::INT8, _) => Self::Integer { bits: 64 },
            (&Type::FLOAT4 | &Type::FLOAT8, _) => Self::Float { is_single: *own == Type::FLOAT4 },
            // The scale has eleven bits and a sign.
            (&Type::NUMERIC, _) => {
                Self::Numeric(limit.map(|own| (own >> 16, ((own & 0x7ff) ^ 1024) - 1024)))
            }
            (&Type::TEXT | &Type::VARCHAR | &Type::BPCHAR, _) => {
                Self::Text(limit.map(|own| own as usize))
            }
            (&Type::UUID, _) => Self::Uuid,
            (&Type::BYTEA, _) => Self::Bytes,
            (&Type::JSON | &Type::JSONB, _) => Self::Json { is_binary: *own == Type::JSONB },
            (&Type::TIMESTAMP, _) => Self::Timestamp { has_zone: false },
            (&Type::TIMESTAMPTZ, _) => Self::Timestamp { has_zone: true },
            (&Type::DATE, _) => Self::Date,
            _ => Self::Other,
        }
    }

    /// Appends the value, without any escapes. The error says what is wrong with it.
    #[inline]
    pub(super) fn write(&self, value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        match (self, value) {
            (Self::Integer { bits }, Scalar::Integer(own))
                if matches!(own >> (bits - 1), 0 | -1) =>
            {
                number(own as i64, out);
            }
            (Self::Text(None), Scalar::Text(own)) => out.extend_from_slice(own.as_bytes()),
            (Self::Float { is_single: false }, Scalar::Double(own)) if own.is_finite() => {
                number(own, out);
            }
            _ => return self.write_rare(value, out),
        }
        Ok(())
    }

    fn write_rare(&self, value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        match (self, value) {
            (Self::Bytes, Scalar::Text(own)) => hex(own.as_bytes(), out),
            (Self::Bytes, Scalar::Bytes(own)) => hex(own, out),
            (Self::Bytes, _) => return Err("takes only bytes or text".into()),
            (_, Scalar::Bytes(own)) => {
                let text = str::from_utf8(own).map_err(|_| "takes no bytes that are not UTF-8")?;
                return self.write(Scalar::Text(text), out);
            }
            (Self::Timestamp { .. } | Self::Date, Scalar::Integer(millis)) => {
                let time = i64::try_from(millis).ok().map(jiff::Timestamp::from_millisecond);
                let time = time.and_then(Result::ok).map(|time| Offset::UTC.to_datetime(time));
                return self.write_time(time.ok_or(YEARS)?, out);
            }
            (Self::Timestamp { .. } | Self::Date, Scalar::Text("infinity" | "-infinity")) => {
                plain(value, out);
            }
            (Self::Timestamp { .. } | Self::Date, Scalar::Text(text)) => {
                return self.write_time(self.parse_time(text)?, out);
            }
            (Self::Integer { .. }, Scalar::Single(own)) => {
                return self.write(Scalar::Double(own.into()), out);
            }
            (Self::Integer { .. }, Scalar::Double(own)) if own.fract() == 0.0 => {
                return self.write(Scalar::Integer(own as i128), out);
            }
            (Self::Integer { .. }, Scalar::Text(text)) if text.parse::<i128>().is_ok() => {
                return self.write(Scalar::Integer(text.parse().unwrap_or_default()), out);
            }
            _ => plain(value, out),
        }
        let text = str::from_utf8(&out[start..]).expect("only text has been written");
        self.check(text, value).map_err(|problem| format!("{problem} `{}`", abridged(text)))
    }

    fn check(&self, text: &str, value: Scalar<'_>) -> Result<(), &'static str> {
        let is_float = matches!(value, Scalar::Single(_) | Scalar::Double(_));
        let fits = match self {
            Self::Bool => matches!(text, "true" | "false"),
            Self::Integer { .. } => false,
            Self::Float { is_single } => {
                let held =
                    if *is_single { text.parse::<f32>().map(f64::from) } else { text.parse() };
                // Digits that come out as zero or infinity are out of range.
                let is_lost = |own: f64| own == 0.0 || own.is_infinite();
                held.is_ok_and(|own| !is_lost(own) || !matches!(digits(text), Some(Some(_))))
            }
            Self::Numeric(limits) => match (digits(text), *limits) {
                (None, _) => text == "NaN" || (limits.is_none() && text.ends_with("Infinity")),
                // A float has no exact decimals, so the column may round it as it is declared to.
                (Some(Some((_, last))), Some((_, scale))) if last < -scale && !is_float => {
                    return Err("has too few decimals for");
                }
                (Some(Some((first, _))), Some((precision, scale))) => first < precision - scale,
                _ => true,
            },
            Self::Text(most) => {
                most.is_none_or(|most| text.len() <= most || text.chars().count() <= most)
            }
            Self::Enum(labels) => labels.iter().any(|label| label == text),
            Self::Uuid => {
                let digits = || text.bytes().filter(|&own| own != b'-');
                digits().count() == 32 && digits().all(|own| own.is_ascii_hexdigit())
            }
            Self::Timestamp { .. } | Self::Date | Self::Array(_) => {
                matches!(value, Scalar::Text(_))
            }
            Self::Bytes | Self::Json { .. } | Self::Other => true,
        };
        if fits { Ok(()) } else { Err("cannot hold") }
    }

    /// In UTC, if it has an offset. The server would drop that for a column without a zone.
    fn parse_time(&self, text: &str) -> Result<civil::DateTime, String> {
        let wrong = |problem| format!("{problem} `{}`", abridged(text));
        let pieces =
            Pieces::parse(text).map_err(|_| wrong("takes RFC 3339 or milliseconds, not"))?;
        let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        match pieces.to_numeric_offset() {
            Some(offset) => Ok(Offset::UTC.to_datetime(offset.to_timestamp(time).or(Err(YEARS))?)),
            None if *self == (Self::Timestamp { has_zone: true }) => {
                Err(wrong("needs an offset in"))
            }
            None => Ok(time),
        }
    }

    fn write_time(&self, time: civil::DateTime, out: &mut Vec<u8>) -> Result<(), String> {
        match self {
            _ if time.year() < 1 => return Err(YEARS.into()),
            Self::Date if time.time() != civil::Time::MIN => {
                return Err(format!("would lose the time of day of {time}"));
            }
            Self::Date => show(time.date(), out),
            _ => {
                show(time, out);
                out.push(b'Z');
            }
        }
        Ok(())
    }
}

const YEARS: &str = "takes only times in the years 1 to 9999";

fn plain(value: Scalar<'_>, out: &mut Vec<u8>) {
    match value {
        Scalar::Bool(own) => show(own, out),
        Scalar::Integer(own) => number(own, out),
        Scalar::Single(own) if own.is_finite() => number(own, out),
        Scalar::Single(own) => plain(Scalar::Double(own.into()), out),
        Scalar::Double(own) if own.is_finite() => number(own, out),
        Scalar::Double(own) if own.is_nan() => show("NaN", out),
        Scalar::Double(own) => show(if own > 0.0 { "Infinity" } else { "-Infinity" }, out),
        Scalar::Text(own) => out.extend_from_slice(own.as_bytes()),
        Scalar::Bytes(own) => out.extend_from_slice(own),
    }
}

/// The shortest digits that read back as the same number, and much faster than `Display`.
#[inline]
fn number(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("memory takes any number");
}

fn show(value: impl Display, out: &mut Vec<u8>) {
    write!(out, "{value}").expect("memory takes all");
}

fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(b"\\x");
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

/// For a decimal number, the powers of ten of its first and last digits that are not zero.
fn digits(text: &str) -> Option<Option<(i64, i64)>> {
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (text, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|own| own.is_ascii_digit()) {
        return None;
    }
    let highest = i64::from(exponent.parse::<i32>().ok()?) + whole.len() as i64 - 1;
    let mut powers = (0..).zip(all()).filter(|&(_, own)| own != b'0').map(|(at, _)| highest - at);
    Some(powers.next().map(|first| (first, powers.last().unwrap_or(first))))
}
