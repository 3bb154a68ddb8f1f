//! The bytes of values without parts. A value is written only if it stays the same.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime, Time},
};

use crate::connectors::{
    errors::abridged,
    formats::{
        binary::{Fault, Outcome, Scalar},
        names::variant_like,
    },
    kafka::avro::schema::Type,
};

const EPOCH: Date = Date::constant(1970, 1, 1);

#[inline]
pub(super) fn push_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline]
fn push_bytes(bytes: &[u8], fixed: Option<usize>, out: &mut Vec<u8>) {
    if fixed.is_none() {
        push_long(bytes.len() as i64, out);
    }
    out.extend_from_slice(bytes);
}

#[inline]
pub(super) fn push_scalar(
    types: &[Type],
    of_type: &Type,
    value: Scalar<'_>,
    is_moment: bool,
    out: &mut Vec<u8>,
) -> Outcome {
    let misfit = || match value {
        Scalar::Null => Fault::new("it is `None`, and the schema does not allow null"),
        _ => Fault::new(format!("`{}` is not {}", abridged(&value.to_string()), name_of(of_type))),
    };
    let long = |number: Option<i128>| number.and_then(|own| own.try_into().ok()).ok_or_else(misfit);
    match (of_type, value) {
        (Type::Union(branches), _) => return push_branch(types, branches, value, is_moment, out),
        (Type::Null, Scalar::Null) => {}
        (Type::Bool, Scalar::Bool(own)) => out.push(own.into()),
        (Type::Int, Scalar::Integer(own)) => {
            push_long(i32::try_from(own).map_err(|_| misfit())?.into(), out);
        }
        (Type::Long, Scalar::Integer(own)) => push_long(long(Some(own))?, out),
        (Type::Float, Scalar::Integer(_) | Scalar::Float(_)) => {
            out.extend(value.to_f32().map_err(|_| misfit())?.to_le_bytes());
        }
        (Type::Double, Scalar::Integer(_) | Scalar::Float(_)) => {
            out.extend(value.to_f64().map_err(|_| misfit())?.to_le_bytes());
        }
        (Type::String, Scalar::Text(own)) => push_bytes(own.as_bytes(), None, out),
        (&Type::Bytes(size), Scalar::Bytes(own)) if size.is_none_or(|size| size == own.len()) => {
            push_bytes(own, size, out);
        }
        (Type::Enum(symbols), Scalar::Text(own)) => {
            push_long(variant_like(symbols, own).ok_or_else(misfit)? as i64, out);
        }
        (&Type::Timestamp { per_second, is_utc: true }, Scalar::Integer(own))
            if is_moment || per_second == 1_000 =>
        {
            push_long(long(own.checked_mul((per_second / 1_000).into()))?, out);
        }
        (Type::Timestamp { .. } | Type::Date | Type::TimeOfDay { .. }, Scalar::Text(own)) => {
            push_long(long(count_of(own, of_type))?, out);
        }
        (
            &Type::Decimal { precision, scale, size },
            Scalar::Text(_) | Scalar::Integer(_) | Scalar::Float(_),
        ) => {
            let digits = digits_of(&value.to_string(), precision, scale).ok_or_else(misfit)?;
            let needed = (i128::BITS - (digits ^ (digits >> 127)).leading_zeros()) as usize / 8 + 1;
            let width = size.unwrap_or(needed);
            let padding = width.checked_sub(needed).ok_or_else(misfit)?;
            let sign = vec![(digits >> 127) as u8; padding];
            push_bytes(&[&sign, &digits.to_be_bytes()[16 - needed..]].concat(), size, out);
        }
        _ => return Err(misfit()),
    }
    Ok(())
}

/// Takes the first branch that is of the value's own kind and fits, or else the first that fits.
fn push_branch(
    types: &[Type],
    branches: &[usize],
    value: Scalar<'_>,
    is_moment: bool,
    out: &mut Vec<u8>,
) -> Outcome {
    let (start, mut fault) = (out.len(), None);
    for wants_own_kind in [true, false] {
        for (index, branch) in branches.iter().map(|&own| &types[own]).enumerate() {
            let is_own_kind = match (branch, value) {
                (Type::Null, Scalar::Null) => true,
                (Type::Null, _) => continue,
                (Type::Timestamp { .. }, _) => is_moment,
                (Type::Int | Type::Long, Scalar::Integer(_)) => !is_moment,
                (Type::Double, Scalar::Float(_)) | (Type::String, Scalar::Text(_)) => true,
                _ => false,
            };
            if is_own_kind == wants_own_kind {
                push_long(index as i64, out);
                match push_scalar(types, branch, value, is_moment, out) {
                    Ok(()) => return Ok(()),
                    Err(own) => fault = fault.or(Some(own)),
                }
                out.truncate(start);
            }
        }
    }
    Err(fault.unwrap_or_else(|| value.is_not("null")))
}

/// Of a time that is spelt as in RFC 3339, in the type's unit.
fn count_of(text: &str, of_type: &Type) -> Option<i128> {
    let whole = |since: SignedDuration, nanos: i128| {
        (since.as_nanos() % nanos == 0).then(|| since.as_nanos() / nanos)
    };
    let unit = |per_second: i64| i128::from(1_000_000_000 / per_second);
    let on_clock = || Some(text.parse::<DateTime>().ok()?.duration_since(EPOCH.into()));
    match *of_type {
        Type::Timestamp { per_second, is_utc: true } => {
            whole(text.parse::<Timestamp>().ok()?.as_duration(), unit(per_second))
        }
        Type::Timestamp { per_second, .. } => whole(on_clock()?, unit(per_second)),
        Type::TimeOfDay { per_second } => {
            whole(text.parse::<Time>().ok()?.duration_since(Time::midnight()), unit(per_second))
        }
        _ => whole(on_clock()?, 86_400 * unit(1)),
    }
}

/// Those of a number with `scale` of them after its point.
fn digits_of(text: &str, precision: usize, scale: u8) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (fraction, scale) = (fraction.trim_end_matches('0'), usize::from(scale));
    let digits: i128 = format!("{whole}{fraction:0<scale$}").parse().ok()?;
    let count = digits.unsigned_abs().checked_ilog10().map_or(0, |own| own as usize + 1);
    let is_number = whole.ends_with(|own: char| own.is_ascii_digit());
    (is_number && fraction.len() <= scale && count <= precision).then_some(digits)
}

fn name_of(of_type: &Type) -> &'static str {
    match of_type {
        Type::Null => "null",
        Type::Bool => "a `boolean`",
        Type::Int => "an `int`",
        Type::Long => "a `long`",
        Type::Float => "a `float`",
        Type::Double => "a `double`",
        Type::String => "a `string`",
        Type::Bytes(None) => "`bytes`",
        Type::Bytes(Some(_)) => "a `fixed` of the schema's size",
        Type::Decimal { .. } => "a `decimal` of the schema's precision and scale",
        Type::Timestamp { is_utc: true, .. } => "a `Moment`, or RFC 3339 in the timestamp's unit",
        Type::Timestamp { .. } => "a local time in the timestamp's unit, spelt as in RFC 3339",
        Type::Date => "a date, spelt as in RFC 3339",
        Type::TimeOfDay { .. } => "a time of day in the schema's unit, spelt as in RFC 3339",
        Type::Enum(_) => "a symbol of the `enum`",
        Type::Array(_) => "an `array`",
        Type::Map(_) => "a `map`",
        Type::Union(_) | Type::Record(_) => "a `record`",
    }
}
