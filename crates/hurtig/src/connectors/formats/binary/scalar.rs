//! A value without parts, and the rules by which it becomes one of another type.
//!
//! A number changes its type only if it keeps its value. A fraction keeps it if it reads the same
//! in decimal digits, as it would in a file of text.

use std::fmt;

use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, Time},
    tz::Offset,
};

use super::{Fault, Outcome};
use crate::connectors::{errors::abridged, formats::moment::of_local};

const DAY_SECONDS: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// The digits, and how many of them follow the point.
    Decimal(i128, u8),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Since 1970 began: in UTC, or else on the clocks of a place that is not known.
    Time {
        count: i64,
        per_second: i64,
        is_utc: bool,
    },
    /// What it is, which no type can hold.
    Unreadable(&'static str),
    /// Days since 1970 began.
    Date(i64),
    TimeOfDay {
        count: i64,
        per_second: i64,
    },
}

impl Scalar<'_> {
    #[inline]
    pub(crate) fn to_integer(self) -> Outcome<i128> {
        match self {
            Self::Integer(own) => Ok(own),
            Self::Time { count, per_second: 1_000, is_utc: true } => Ok(count.into()),
            // Tables with gaps are often saved with floats.
            Self::Float(own) if own.fract() == 0.0 && own.abs() < 1e38 => Ok(own as i128),
            Self::Decimal(digits, scale) => match 10_i128.checked_pow(scale.into()) {
                Some(one) if digits % one == 0 => Ok(digits / one),
                _ => Err(self.is_not("a whole number")),
            },
            _ => Err(self.is_not("a whole number")),
        }
    }

    #[inline]
    pub(crate) fn to_f64(self) -> Outcome<f64> {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        match self {
            Self::Float(own) => Ok(own),
            Self::Integer(own) if own.unsigned_abs() <= 1 << 53 => Ok(own as i64 as f64),
            Self::Integer(own) if own < i128::MAX && own as f64 as i128 == own => Ok(own as f64),
            // Fifteen digits always survive.
            Self::Decimal(digits, scale @ ..16) if digits.unsigned_abs() < 10_u128.pow(15) => {
                Ok(digits as i64 as f64 / POWERS[usize::from(scale)])
            }
            Self::Decimal(..) => self.by_digits("f64", "a decimal type or a `String`"),
            Self::Integer(_) => Err(self.would_round("f64", "an integer")),
            _ => Err(self.is_not("a number")),
        }
    }

    #[inline]
    pub(crate) fn to_f32(self) -> Outcome<f32> {
        let wide = self.to_f64()?;
        match f64::from(wide as f32) == wide || wide.is_nan() {
            true => Ok(wide as f32),
            false => self.by_digits("f32", "an `f64`"),
        }
    }

    fn by_digits<F: std::str::FromStr + fmt::Display>(self, name: &str, other: &str) -> Outcome<F> {
        let text = self.to_string();
        let digits = match text.contains('.') {
            true => text.trim_end_matches('0').trim_end_matches('.'),
            false => &text,
        };
        let float = digits.parse().ok().filter(|own: &F| own.to_string() == digits);
        float.ok_or_else(|| self.would_round(name, other))
    }

    /// Epoch milliseconds, rounded down, if it is a time or a date.
    #[inline]
    pub(super) fn to_millis(self) -> Outcome<Option<i128>> {
        match self {
            Self::Time { count, per_second, is_utc: true } => Ok(Some(match per_second {
                1 => i128::from(count) * 1_000,
                _ => count.div_euclid(per_second / 1_000).into(),
            })),
            Self::Time { .. } | Self::Date(_) => match of_local(self.on_clock()?) {
                Ok(millis) => Ok(Some(millis.into())),
                Err(problem) => Err(Fault::new(format!("`{self}`: {problem}"))),
            },
            _ => Ok(None),
        }
    }

    /// Of a time of any kind.
    fn on_clock(self) -> Outcome<DateTime> {
        let since = match self {
            Self::Time { count, per_second, .. } | Self::TimeOfDay { count, per_second } => {
                let nanos = count % per_second * (1_000_000_000 / per_second);
                SignedDuration::new(count / per_second, nanos as i32)
            }
            Self::Date(days) => SignedDuration::from_secs(days.saturating_mul(DAY_SECONDS)),
            _ => unreachable!("only times are asked"),
        };
        let time = Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH).checked_add(since);
        time.map_err(|_| Fault::new("the time is beyond the years -9999 to 9999"))
    }

    /// How a value that is no text is spelt. Times are as in RFC 3339.
    pub(super) fn spelt(self) -> Outcome<String> {
        Ok(match self {
            Self::Null => "null".into(),
            Self::Bool(own) => own.to_string(),
            Self::Integer(own) | Self::Decimal(own, 0) => own.to_string(),
            Self::Float(own) => own.to_string(),
            Self::Decimal(own, scale) => {
                let (sign, scale) = (if own < 0 { "-" } else { "" }, usize::from(scale));
                let digits = format!("{:01$}", own.unsigned_abs(), scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                format!("{sign}{whole}.{fraction}")
            }
            Self::Unreadable(what) => return Err(Fault::new(format!("{what} cannot be read"))),
            Self::Text(own) => own.into(),
            Self::Bytes(own) => own.escape_ascii().to_string(),
            Self::Time { is_utc: true, .. } => format!("{}Z", self.on_clock()?),
            Self::Time { .. } => self.on_clock()?.to_string(),
            Self::Date(_) => self.on_clock()?.date().to_string(),
            Self::TimeOfDay { .. } => Time::from(self.on_clock()?).to_string(),
        })
    }

    #[cold]
    pub(crate) fn is_not(self, wanted: &str) -> Fault {
        let shown = abridged(&self.to_string());
        Fault::new(match self {
            Self::Null => "it is null; make the field an `Option`".into(),
            Self::Time { .. } | Self::Date(_) => {
                format!(
                    "`{shown}` is a time, not {wanted}; make the field a `Moment` or a `String`"
                )
            }
            Self::Unreadable(what) => format!("{what} cannot be read"),
            Self::Text(_) => format!("`{shown}` is text, not {wanted}"),
            _ => format!("`{shown}` is not {wanted}"),
        })
    }

    #[cold]
    fn would_round(self, name: &str, other: &str) -> Fault {
        Fault::new(format!("`{self}` would be rounded in an `{name}`; make the field {other}"))
    }
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spelt() {
            Ok(text) => f.write_str(&text),
            Err(_) => fmt::Debug::fmt(self, f),
        }
    }
}
