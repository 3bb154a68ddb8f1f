//! Spans of time and sizes of memory, as Flink writes them.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;
const MINUTE: u128 = 60 * SECOND;
const HOUR: u128 = 60 * MINUTE;
const DAY: u128 = 24 * HOUR;

/// People write a huge span to mean never. Cut to this, it can still be added to an `Instant`.
const LONGEST: u128 = 100 * 365 * DAY;

/// The names of each unit, and its nanoseconds.
const TIME_UNITS: &[(&[&str], u128)] = &[
    (&["ns", "nano", "nanos", "nanosecond", "nanoseconds"], 1),
    (&["µs", "micro", "micros", "microsecond", "microseconds"], 1_000),
    (&["", "ms", "milli", "millis", "millisecond", "milliseconds"], 1_000_000),
    (&["s", "sec", "secs", "second", "seconds"], SECOND),
    (&["m", "min", "minute", "minutes"], MINUTE),
    (&["h", "hour", "hours"], HOUR),
    (&["d", "day", "days"], DAY),
];

/// The names of each unit, and its bytes. Flink lacks `kib` and its like.
const SIZE_UNITS: &[(&[&str], u128)] = &[
    (&["", "b", "bytes"], 1),
    (&["k", "kb", "kib", "kibibytes"], 1 << 10),
    (&["m", "mb", "mib", "mebibytes"], 1 << 20),
    (&["g", "gb", "gib", "gibibytes"], 1 << 30),
    (&["t", "tb", "tib", "tebibytes"], 1 << 40),
];

/// Reads `30 s`, a bare number of milliseconds, or ISO 8601's `PT1M30S`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let lower = text.to_lowercase();
    let nanos = scaled(&lower, TIME_UNITS).or_else(|| iso_8601(&lower)).ok_or_else(|| {
        format!("expected a whole number and `ms`, `s`, `min`, `h` or `d`, not `{text}`")
    })?;
    Ok(Duration::from_nanos(nanos.min(LONGEST) as u64))
}

/// Reads `64mb`, or a bare number of bytes.
pub(super) fn bytes(text: &str) -> Result<u64, String> {
    let bytes = scaled(&text.to_lowercase(), SIZE_UNITS).ok_or_else(|| {
        format!("expected a whole number and `kb`, `mb`, `gb` or `tb`, not `{text}`")
    })?;
    bytes.try_into().map_err(|_| format!("`{text}` is more memory than a machine can have"))
}

fn scaled(text: &str, units: &[(&[&str], u128)]) -> Option<u128> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u128 = text.strip_suffix(unit)?.parse().ok()?;
    let (_, scale) = units.iter().find(|(names, _)| names.contains(&unit.trim()))?;
    Some(number.saturating_mul(*scale))
}

fn iso_8601(text: &str) -> Option<u128> {
    let text = text.strip_prefix('p').filter(|text| !text.is_empty() && !text.ends_with('t'))?;
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    let time = iso_fields(time, &[('h', HOUR), ('m', MINUTE), ('s', SECOND)])?;
    Some(iso_fields(date, &[('d', DAY)])?.saturating_add(time))
}

/// Adds up numbers that are each followed by a unit's letter, in the order of `units`.
fn iso_fields(mut text: &str, units: &[(char, u128)]) -> Option<u128> {
    let mut nanos = 0.0;
    for &(letter, scale) in units {
        if let Some((number, rest)) = text.split_once(letter) {
            let is_plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
            nanos += number.parse::<f64>().ok().filter(|_| is_plain)? * scale as f64;
            text = rest;
        }
    }
    text.is_empty().then_some(nanos.round() as u128)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_have_several_spellings() {
        for text in ["90000", "90000ms", "90 s", "90 Seconds", "90000000 µs", "PT1M30S", "pt90.0s"]
        {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["1440m", "1440 min", "24h", "1 day", "P1D", "P0DT24H"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(86_400)), "{text}");
        }
        assert_eq!(duration("PT0.02S"), Ok(Duration::from_millis(20)));
        assert_eq!(duration("9223372036854775807 d").unwrap().as_nanos(), LONGEST);
        for text in ["", "s", "-1s", "1.5s", "1 week", "1m30s", "P", "PT", "P1M", "PT-1S", "PT1S1M"]
        {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_count_in_powers_of_two() {
        for text in ["67108864", "65536k", "64m", "64mb", "64 MB", "64MiB", "64 mebibytes"] {
            assert_eq!(bytes(text), Ok(64 << 20), "{text}");
        }
        for text in ["", "mb", "-1", "1.5g", "1 pb", "99999999 tb"] {
            assert!(bytes(text).is_err(), "{text}");
        }
    }
}
