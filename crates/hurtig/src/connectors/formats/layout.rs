//! Learning from the start of an input how its rows are laid out.

use std::{cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned, Visitor},
    forward_to_deserialize_any,
};

use super::{
    Format, TimeRules, cells,
    format::{Kind, option},
    header::{HEADER_LINES, Header},
    number::{Evidence, Marks},
    row::{self, Fault},
};
use crate::connectors::text::is_blank;

/// In the order in which they are tried. Commas come last, since numbers may hold them.
const SEPARATORS: [u8; 4] = *b"\t;|,";

/// The magic number, and the first byte of a page or a footer.
const PARQUET_START: &str = "PAR1\x15";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) separator: u8,
    pub(super) header: Header,
    pub(super) marks: Marks,
}

impl Layout {
    /// How many lines come before the rows.
    pub(crate) fn lines_above(&self) -> u64 {
        self.header.lines.1 as u64
    }
}

/// Knows a record type, and the [`Format`] that was asked for.
#[derive(Clone, Debug)]
pub(crate) struct Sniffer {
    format: Format,
    shape: Shape,
    try_row: TryRow,
}

/// Returns whether the row is a record.
type TryRow = fn(&str, &Layout, Option<&Cell<Evidence>>) -> Result<bool, Fault>;

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// With their aliases.
    Fields(&'static [&'static str]),
    Tuple,
    Other,
}

impl Sniffer {
    /// This many are looked at for the decimal mark.
    pub(crate) const LINES: usize = 1_000;

    pub(super) fn of<T: DeserializeOwned>(format: &Format) -> Self {
        let shape = T::deserialize(Probe).err().unwrap_or(Shape::Other);
        fn try_row<T: DeserializeOwned>(
            row: &str,
            layout: &Layout,
            seen: Option<&Cell<Evidence>>,
        ) -> Result<bool, Fault> {
            row::parse::<T>(row, layout, seen).map(|record| record.is_some())
        }
        Self { format: format.clone(), shape, try_row: try_row::<T> }
    }

    /// What is wrong with the options.
    pub(crate) fn check(&self) -> Result<(), String> {
        let Format { separator, decimal_mark, .. } = self.format;
        if separator.is_some_and(|own| !own.is_ascii() || matches!(own, '"' | '\n' | '\r')) {
            return Err("the separator must be in ASCII, and no quote or line break".into());
        } else if decimal_mark.is_some_and(|own| !matches!(own, '.' | ',')) {
            return Err("the decimal mark must be `.` or `,`".into());
        }
        TimeRules::of(&self.format).map(drop)
    }

    /// `None` if the text has yet to show it.
    pub(crate) fn is_json(&self, start: &str) -> Option<bool> {
        if start.starts_with(PARQUET_START) {
            // Then its layout is looked for, and it is refused as a whole.
            return Some(false);
        }
        let by_content = || start.trim_start().chars().next().map(|first| first == '{');
        self.format.kind.map(|kind| kind == Kind::JsonLines).or_else(by_content)
    }

    /// Takes the first lines. The result is `None` if it needs more, or if they are all and blank.
    pub(crate) fn layout(&self, lines: &[String], are_all: bool) -> Result<Option<Layout>, String> {
        let Some(first) = lines.iter().find(|line| !is_blank(line)) else { return Ok(None) };
        if first.starts_with(PARQUET_START) {
            return Err(
                "it is a Parquet file; read it with `read_parquet`, or give it a name that \
                        ends in `.parquet` for `--input`; both need the cargo feature `parquet`"
                    .into(),
            );
        }
        let is_last_try = are_all || lines.len() >= HEADER_LINES;
        let separators = self.format.separator.map_or(SEPARATORS.to_vec(), |own| vec![own as u8]);
        let (header, separator) = match self.shape {
            Shape::Fields(fields) if !self.format.has_no_header => {
                match Header::find(fields, lines, &separators)? {
                    Some(found) => found,
                    None if is_last_try => return Err(no_header(fields, first)),
                    None => return Ok(None),
                }
            }
            Shape::Fields(_) | Shape::Tuple => {
                let splits = |own: &&u8| cells::split(first, **own).is_ok_and(|all| all.len() > 1);
                let separator = separators.iter().find(splits).or(separators.last());
                (Header::default(), *separator.expect("there are separators"))
            }
            Shape::Other => {
                return Err(
                    "CSV can be read only into a tuple, or a struct without `flatten`".into()
                );
            }
        };
        let marks = |seen| Marks::new(self.format.decimal_mark, seen, separator);
        let layout = Layout { separator, header, marks: marks(Evidence::default()) };
        let (Header { lines: (first, last), columns, .. }, times) =
            (&layout.header, TimeRules::of(&self.format)?);
        let try_row = |row: &str, seen| times.apply(|| (self.try_row)(row, &layout, seen));

        // A title may name a field too, but no record follows from that.
        let (seen, mut is_certain) = (Cell::default(), is_last_try || *last == 0);
        for row in rows(&lines[*last..lines.len().min(Self::LINES).max(*last)], separator) {
            match try_row(&row, Some(&seen)) {
                Err(Fault::NoColumn(field)) if is_last_try || columns.len() > 1 => {
                    let names = layout.header.names.join("`, `");
                    return Err(format!(
                        "the header on line {first} has no `{field}`, only `{names}`"
                    ));
                }
                outcome => is_certain |= columns.len() > 1 || matches!(outcome, Ok(true)),
            }
        }
        for (number, line) in (1..*first).zip(lines).filter(|_| is_certain) {
            let filled = cells::split(line, separator)
                .iter()
                .flatten()
                .filter(|own| !own.is_empty())
                .count();
            if filled >= columns.len().min(2) && matches!(try_row(line, None), Ok(true)) {
                return Err(format!(
                    "line {number} may be a record, but is above the header on line {first}; move or remove it"
                ));
            }
        }
        let marks = marks(seen.get());
        Ok(is_certain.then_some(Layout { marks, ..layout }))
    }
}

/// The lines, with those of one row joined.
fn rows(lines: &[String], separator: u8) -> impl Iterator<Item = String> {
    let mut is_open = false;
    let rows = lines.split_inclusive(move |line| {
        is_open = cells::ends_in_quotes(line.as_bytes(), separator, is_open);
        !is_open
    });
    rows.map(|lines| lines.join("\n"))
}

fn no_header(fields: &[&str], first_line: &str) -> String {
    if first_line.trim_start().starts_with('[') {
        return "it is one JSON array; JSON Lines has one record on each line".into();
    } else if first_line.starts_with("PK\x03\x04") {
        return "it is a workbook or a zip archive; save it as CSV or JSON Lines".into();
    }
    format!(
        "none of its first {HEADER_LINES} lines is a header with `{}`; add one, or use {}",
        fields.join("`, `"),
        option("without_header")
    )
}

/// Asks a type what it is, and returns that as its error.
struct Probe;

impl<'de> Deserializer<'de> for Probe {
    type Error = Shape;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Other)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Fields(fields))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Tuple)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Tuple)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq map enum identifier ignored_any
    }
}

impl de::Error for Shape {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Other
    }
}

impl std::error::Error for Shape {}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
