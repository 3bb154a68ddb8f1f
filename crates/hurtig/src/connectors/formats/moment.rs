//! Timestamps in files.

use std::{cell::RefCell, fmt, sync::Arc};

use jiff::{
    civil::DateTime,
    fmt::{
        strtime,
        temporal::{DateTimeParser, Pieces},
    },
    tz::{Offset, TimeZone},
};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, Visitor},
};

use super::{Format, format::option};
use crate::Timestamp;

/// A field of a record that holds a point in time.
///
/// It is read from epoch milliseconds, or from RFC 3339 with a `T` or a space and any offset. Other
/// spellings need [`Format::time_format`] or [`Format::time_zone`]. It is written as milliseconds,
/// or as a timestamp in a format that has those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Moment(pub Timestamp);

/// The name by which a [`Moment`] asks to be read, so that a format with timestamps can tell.
pub(super) const MOMENT: &str = "hurtig::Moment";

/// The options of a [`Format`] for times, if it has any.
#[derive(Clone, Default)]
pub(crate) struct TimeRules(Option<Arc<Rules>>);

#[derive(Default)]
struct Rules {
    format: Option<String>,
    zone: Option<TimeZone>,
}

thread_local! {
    /// Serde has no way to pass them to a field.
    static RULES: RefCell<Option<Arc<Rules>>> = const { RefCell::new(None) };
}

impl TimeRules {
    pub(crate) fn of(format: &Format) -> Result<Self, String> {
        let find = |name: &String| {
            // The parser would take `UTC+1` too, and for west of Greenwich, as POSIX does.
            let is_offset = name.starts_with(['+', '-']);
            let zone = if is_offset {
                DateTimeParser::new().parse_time_zone(name)
            } else {
                TimeZone::get(name)
            };
            zone.map_err(|_| {
                format!("there is no time zone `{name}`; try `UTC`, `+01:00` or `Europe/Oslo`")
            })
        };
        let (zone, format) =
            (format.time_zone.as_ref().map(find).transpose()?, format.time_format.clone());
        Ok(Self((zone.is_some() || format.is_some()).then(|| Arc::new(Rules { format, zone }))))
    }

    /// They hold while one record is parsed.
    #[inline]
    pub(crate) fn apply<T>(&self, parse: impl FnOnce() -> T) -> T {
        let _guard = self.0.as_ref().map(|rules| {
            RULES.set(Some(Arc::clone(rules)));
            scopeguard::guard((), |()| RULES.set(None))
        });
        parse()
    }
}

impl Rules {
    fn with_current<T>(read: impl FnOnce(&Self) -> T) -> T {
        RULES.with_borrow(|rules| read(rules.as_deref().unwrap_or(&Self::default())))
    }

    fn parse(&self, text: &str) -> Result<Timestamp, String> {
        let mut mismatch = None;
        if let Some(format) = &self.format {
            match strtime::parse(format, text) {
                Ok(parts) => return self.of_parts(&parts),
                Err(cause) => mismatch = Some(format!("it does not fit `{format}`: {cause}")),
            }
        } else if let Ok(millis) = text.parse() {
            return Ok(millis);
        }
        let pieces = Pieces::parse(text).map_err(|_| {
            mismatch.unwrap_or_else(|| {
                let remedy = option("time_format");
                format!(
                    "it is neither RFC 3339 nor epoch milliseconds; give its spelling with {remedy}"
                )
            })
        })?;
        let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let zone = pieces.to_time_zone().map_err(|cause| cause.to_string())?;
        self.locate(time, pieces.to_numeric_offset(), zone)
    }

    fn of_parts(&self, parts: &strtime::BrokenDownTime) -> Result<Timestamp, String> {
        if let Some(timestamp) = parts.timestamp() {
            return Ok(millis(timestamp));
        }
        let time = parts.to_datetime().map_err(|cause| cause.to_string())?;
        if time.year() < 1_000 {
            return Err("its year has fewer than four digits; `%y` stands for two".into());
        }
        let zone = parts.iana_time_zone().map(TimeZone::get).transpose();
        self.locate(time, parts.offset(), zone.map_err(|cause| cause.to_string())?)
    }

    fn locate(
        &self,
        time: DateTime,
        offset: Option<Offset>,
        zone: Option<TimeZone>,
    ) -> Result<Timestamp, String> {
        let timestamp = match (offset, zone.as_ref().or(self.zone.as_ref())) {
            (Some(offset), _) => offset.to_timestamp(time),
            // When the clocks change, a time may come twice or never.
            (None, Some(zone)) => zone.to_ambiguous_timestamp(time).unambiguous(),
            (None, None) => {
                let remedy = option("time_zone");
                return Err(format!("it has no offset; give its zone with {remedy}"));
            }
        };
        timestamp.map(millis).map_err(|cause| cause.to_string())
    }
}

/// The moment at which clocks show this time, in the zone of the current [`TimeRules`].
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(super) fn of_local(time: DateTime) -> Result<Timestamp, String> {
    Rules::with_current(|rules| rules.locate(time, None, None))
}

/// Rounded down, also before 1970.
fn millis(timestamp: jiff::Timestamp) -> Timestamp {
    timestamp.as_millisecond() - i64::from(timestamp.subsec_nanosecond() % 1_000_000 < 0)
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(MOMENT, MomentVisitor).map(Self)
    }
}

struct MomentVisitor;

impl<'de> Visitor<'de> for MomentVisitor {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time in RFC 3339, or in whole epoch milliseconds")
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Timestamp, D::Error> {
        inner.deserialize_any(self)
    }

    /// This is how a format hands over a value that it knows to be a time, so no spelling applies.
    #[inline]
    fn visit_i128<E: de::Error>(self, millis: i128) -> Result<Timestamp, E> {
        millis.try_into().map_err(E::custom)
    }

    #[inline]
    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Timestamp, E> {
        let has_format = Rules::with_current(|rules| rules.format.is_some());
        if has_format { self.visit_str(&number.to_string()) } else { Ok(number) }
    }

    #[inline]
    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Timestamp, E> {
        self.visit_i64(number.try_into().map_err(E::custom)?)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        Rules::with_current(|rules| rules.parse(text.trim_ascii())).map_err(E::custom)
    }
}
