//! Times, spans and amounts, as people read them.

use jiff::{Timestamp, tz::TimeZone};

/// An event time can be any number, and one that is no date stays a number.
pub(crate) fn local_time(millis: i64, format: &str) -> String {
    match Timestamp::from_millisecond(millis) {
        Ok(time) => time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string(),
        Err(_) => millis.to_string(),
    }
}

/// The time of day, with its date unless that is today's.
pub(crate) fn moment(millis: i64, now: i64) -> String {
    let is_today = local_time(millis, "%F") == local_time(now, "%F");
    local_time(millis, if is_today { "%T" } else { "%F %T" })
}

/// The two largest units of a span, whatever its sign.
pub(crate) fn span(millis: i64) -> String {
    const UNITS: [(&str, u64); 4] = [("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)];
    let (millis, seconds) = (millis.unsigned_abs(), millis.unsigned_abs() / 1000);
    match UNITS.windows(2).find(|pair| seconds >= pair[0].1) {
        Some(&[(large, size), (small, part)]) => match seconds % size / part {
            0 => format!("{}{large}", seconds / size),
            rest => format!("{}{large} {rest}{small}", seconds / size),
        },
        _ if seconds > 0 => format!("{}s", (millis / 100) as f64 / 10.0),
        _ => format!("{millis}ms"),
    }
}

pub(crate) fn amount(value: f64) -> String {
    scaled(value, 1000.0, ["", "k", "M", "G", "T"])
}

pub(crate) fn bytes(count: u64) -> String {
    scaled(count as f64, 1024.0, [" B", " KiB", " MiB", " GiB", " TiB"])
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `1 restart`, `2 restarts`.
pub(crate) fn counted(count: impl ToString, one: &str, many: &str) -> String {
    let count = count.to_string();
    format!("{count} {}", if count == "1" { one } else { many })
}

fn scaled(mut value: f64, step: f64, units: [&str; 5]) -> String {
    let mut unit = 0;
    while value.round() >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let rounded = if value < 100.0 { (value * 10.0).round() / 10.0 } else { value.round() };
    format!("{rounded}{}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        let spans = [0, 999, -1_250, 59_999, 60_000, 3_725_000, 90_000_000].map(span);
        assert_eq!(spans, ["0ms", "999ms", "1.2s", "59.9s", "1min", "1h 2min", "1d 1h"]);
        let amounts = [0.0, 0.25, 999.0, 999.7, 12_340.0, 2.5e15].map(amount);
        assert_eq!(amounts, ["0", "0.3", "999", "1k", "12.3k", "2500T"]);
        assert_eq!([1023, 1536, 5 << 30].map(bytes), ["1023 B", "1.5 KiB", "5 GiB"]);
        assert_eq!(moment(i64::MIN, 0), i64::MIN.to_string());
    }
}
