//! Numbers as people write them: with either decimal mark, and with their thousands grouped.

use std::{borrow::Cow, cell::Cell};

use serde::{Deserialize, Serialize};

use super::format::option;

const OTHER_GROUP_MARKS: [char; 5] = [' ', '\u{A0}', '\u{202F}', '\'', '’'];

/// What is known about an input's decimal mark.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Marks {
    Given(char),
    Seen(Evidence),
}

/// The marks that the first rows have where they cannot group thousands.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Evidence {
    point: bool,
    comma: bool,
    /// Semicolons between the values are what spreadsheets write where points group thousands.
    has_semicolons: bool,
}

impl Marks {
    pub(super) fn new(given: Option<char>, seen: Evidence, separator: u8) -> Self {
        given
            .map_or(Self::Seen(Evidence { has_semicolons: separator == b';', ..seen }), Self::Given)
    }

    /// Whether `1.234` is a little more than one.
    #[inline]
    fn takes_point(self) -> bool {
        match self {
            Self::Given(mark) => mark == '.',
            Self::Seen(Evidence { point, comma, has_semicolons }) => {
                !comma && (point || !has_semicolons)
            }
        }
    }
}

/// The number as Rust spells it, or text that does not parse. `seen` learns from it.
#[inline]
pub(super) fn plain<'a>(
    text: &'a str,
    marks: Marks,
    seen: Option<&Cell<Evidence>>,
) -> Result<Cow<'a, str>, String> {
    let takes_point = marks.takes_point();
    let is_usual = |byte| matches!(byte, b'0'..=b'9' | b'-') || (byte == b'.' && takes_point);
    if seen.is_none() && text.bytes().all(is_usual) {
        return Ok(text.into());
    }
    if matches!(marks, Marks::Given(',') | Marks::Seen(Evidence { point: false, comma: true, .. }))
        && let Some((whole, fraction)) = text.split_once(',')
        && [whole, fraction].iter().all(|own| own.bytes().all(is_usual))
    {
        return Ok([whole, ".", fraction].concat().into());
    }
    respell(text.trim(), marks, seen).map(Into::into)
}

fn respell(text: &str, marks: Marks, seen: Option<&Cell<Evidence>>) -> Result<String, String> {
    let text = text.replace('−', "-");
    let (mantissa, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let digits = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let sign = &mantissa[..mantissa.len() - digits.len()];
    let reading = |mark| Some(format!("{sign}{}{exponent}", with_mark(digits, mark)?));
    let (point, comma) = match marks {
        Marks::Given(mark) => {
            return reading(mark)
                .ok_or_else(|| format!("not a number with `{mark}` as its decimal mark"));
        }
        Marks::Seen(_) => (reading('.'), reading(',')),
    };
    if let Some(seen) = seen {
        let mut evidence = seen.get();
        evidence.point |= point.is_some() && comma.is_none();
        evidence.comma |= comma.is_some() && point.is_none();
        seen.set(evidence);
    }
    match (point, comma, marks) {
        (None, None, _) => Err("not a number".into()),
        (Some(only), None, _) | (None, Some(only), _) => Ok(only),
        (Some(point), Some(comma), _) if point == comma => Ok(point),
        // Other rows show the mark that this one has. They do not show that thousands are grouped.
        (Some(point), ..) if marks.takes_point() && digits.contains('.') => Ok(point),
        (_, Some(comma), Marks::Seen(Evidence { point: false, comma: true, .. }))
            if digits.contains(',') =>
        {
            Ok(comma)
        }
        (Some(point), Some(comma), _) => {
            Err(format!("it may be {point} or {comma}; say which with {}", option("decimal_mark")))
        }
    }
}

/// The digits with a point for `mark`, and without the grouping, if both are in their places.
fn with_mark(digits: &str, mark: char) -> Option<String> {
    let (whole, fraction) = digits.split_once(mark).map_or((digits, None), |(a, b)| (a, Some(b)));
    let are_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_group_mark = |own: &char| matches!(own, '.' | ',') || OTHER_GROUP_MARKS.contains(own);
    let groups: Vec<_> = match whole.chars().find(is_group_mark) {
        Some(group_mark) => whole.split(group_mark).collect(),
        None => vec![whole],
    };
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let is_number = groups.iter().chain(&fraction).all(|own| are_digits(own))
        && (groups.len() == 1 || is_grouped)
        && digits.contains(|own: char| own.is_ascii_digit());
    is_number.then(|| groups.concat() + &fraction.map(|own| format!(".{own}")).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTHING: Marks =
        Marks::Seen(Evidence { point: false, comma: false, has_semicolons: false });
    const POINTS: Marks =
        Marks::Seen(Evidence { point: true, comma: false, has_semicolons: false });
    const COMMAS: Marks =
        Marks::Seen(Evidence { point: false, comma: true, has_semicolons: false });

    #[test]
    fn a_number_is_read_only_if_it_has_one_meaning() {
        for (text, marks, expected) in [
            ("21,5", NOTHING, Ok("21.5")),
            ("−0,125", NOTHING, Ok("-0.125")),
            ("1234,567", POINTS, Ok("1234.567")),
            ("1,5E+3", NOTHING, Ok("1.5E+3")),
            ("1.234", NOTHING, Ok("1.234")),
            ("1,234", COMMAS, Ok("1.234")),
            ("1,234.5", COMMAS, Ok("1234.5")),
            ("1.234,5", NOTHING, Ok("1234.5")),
            ("1,234,567", NOTHING, Ok("1234567")),
            ("1\u{A0}234,567", NOTHING, Ok("1234.567")),
            ("1,234", Marks::Given('.'), Ok("1234")),
            ("1.234", Marks::Given(','), Ok("1234")),
            ("1,234", NOTHING, Err("it may be 1234 or 1.234")),
            ("-1,234", POINTS, Err("it may be -1234 or -1.234")),
            ("1.234", Marks::new(None, Evidence::default(), b';'), Err("it may be 1.234 or 1234")),
            ("1.234", COMMAS, Err("it may be 1.234 or 1234")),
            ("21,5", Marks::Given('.'), Err("not a number with")),
            ("1,23,4", NOTHING, Err("not a number")),
            ("1 2", NOTHING, Err("not a number")),
            ("NaN", NOTHING, Err("not a number")),
            ("12 kg", NOTHING, Err("not a number")),
        ] {
            match (plain(text, marks, None), expected) {
                (Ok(number), Ok(expected)) => assert_eq!(number, expected, "{text}"),
                (Err(error), Err(expected)) => assert!(error.starts_with(expected), "{error}"),
                (other, _) => panic!("{text} gave {other:?}"),
            }
        }
    }
}
