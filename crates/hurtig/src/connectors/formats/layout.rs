//! Learning from the start of an input how its rows are laid out.

use std::{cell::Cell, collections::BTreeSet, fmt};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned, Visitor},
    forward_to_deserialize_any,
};

use super::{
    Format, TimeRules, cells,
    format::{Kind, option},
    number::{Evidence, Marks},
    row::{self, Fault},
};
use crate::connectors::text::is_blank;

/// In the order in which they are tried. Commas come last, since numbers may hold them.
const SEPARATORS: [u8; 4] = *b"\t;|,";

/// The header must be among this many lines.
const HEADER_LINES: usize = 100;

/// This many are looked at for the decimal mark.
const SAMPLE_LINES: usize = 1_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) separator: u8,
    /// The number of the header's line, or 0.
    pub(crate) header_line: u64,
    /// Without any empty names at its end.
    pub(super) header: Vec<String>,
    /// Each column that is read, with its field. Without a header, there are none.
    pub(super) columns: Vec<(usize, String)>,
    pub(super) marks: Marks,
}

/// Knows a record type, and the [`Format`] that was asked for.
#[derive(Clone, Debug)]
pub(crate) struct Sniffer {
    format: Format,
    shape: Shape,
    /// Returns whether the row is a record.
    try_row: fn(&str, &Layout, &Cell<Evidence>) -> Result<bool, Fault>,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// With their aliases.
    Fields(&'static [&'static str]),
    Tuple,
    Other,
}

impl Sniffer {
    pub(crate) const LINES: usize = SAMPLE_LINES;

    pub(super) fn of<T: DeserializeOwned>(format: &Format) -> Self {
        let shape = T::deserialize(Probe).err().unwrap_or(Shape::Other);
        let try_row = |row: &str, layout: &_, seen: &_| {
            row::parse::<T>(row, layout, Some(seen)).map(|own| own.is_some())
        };
        Self { format: format.clone(), shape, try_row }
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
        let by_content = || start.trim_start().chars().next().map(|first| first == '{');
        self.format.kind.map(|kind| kind == Kind::JsonLines).or_else(by_content)
    }

    /// Takes the first lines. The result is `None` if it needs more, or if they are all and blank.
    pub(crate) fn layout(&self, lines: &[String], are_all: bool) -> Result<Option<Layout>, String> {
        let Some(first) = lines.iter().find(|line| !is_blank(line)) else { return Ok(None) };
        let is_last_try = are_all || lines.len() >= HEADER_LINES;
        let mut layout = match self.shape {
            Shape::Fields(fields) if !self.format.has_no_header => {
                match self.find_header(fields, lines)? {
                    Some(layout) => layout,
                    None if is_last_try => return Err(no_header(fields, first)),
                    None => return Ok(None),
                }
            }
            Shape::Fields(_) | Shape::Tuple => {
                let splits = |own: &u8| cells::split(first, *own).is_ok_and(|all| all.len() > 1);
                let separator = self.separators().find(splits).or(self.separators().last());
                self.plain_layout(separator.expect("there are separators"))
            }
            Shape::Other => {
                let problem = "CSV can be read only into a tuple, or a struct without `flatten`";
                return Err(problem.into());
            }
        };
        let (seen, times) = (Cell::default(), TimeRules::of(&self.format)?);
        // A title may name a field too, but no record follows from that.
        let mut is_certain = is_last_try || layout.header_line == 0;
        for row in lines.iter().take(SAMPLE_LINES).skip(layout.header_line as usize) {
            match times.apply(|| (self.try_row)(row, &layout, &seen)) {
                Err(Fault::NoColumn(field)) if is_last_try || layout.columns.len() > 1 => {
                    let (line, names) = (layout.header_line, layout.header.join("`, `"));
                    return Err(format!(
                        "the header on line {line} has no `{field}`, only `{names}`"
                    ));
                }
                outcome => is_certain |= layout.columns.len() > 1 || matches!(outcome, Ok(true)),
            }
        }
        if !is_certain {
            return Ok(None);
        }
        layout.marks = Marks::new(self.format.decimal_mark, seen.get(), layout.separator);
        Ok(Some(layout))
    }

    fn separators(&self) -> impl Iterator<Item = u8> {
        let given = self.format.separator.map(|own| own as u8);
        given.into_iter().chain(SEPARATORS.into_iter().filter(move |_| given.is_none()))
    }

    fn plain_layout(&self, separator: u8) -> Layout {
        let (header, columns) = Default::default();
        Layout {
            separator,
            header_line: 0,
            header,
            columns,
            marks: Marks::Seen(Evidence::default()),
        }
    }

    /// The first of the lines that name the most fields.
    fn find_header(&self, fields: &[&str], lines: &[String]) -> Result<Option<Layout>, String> {
        let mut best: Option<Layout> = None;
        for (number, line) in (1..).zip(lines.iter().take(HEADER_LINES)) {
            for separator in self.separators() {
                let Ok(names) = cells::split(line, separator) else { continue };
                let field_of =
                    |(column, name): (usize, &_)| Some((column, find(fields, name)?.to_owned()));
                let columns: Vec<_> =
                    names.iter().map(|name| &**name).enumerate().filter_map(field_of).collect();
                let count = |columns: &[(usize, String)]| {
                    columns.iter().map(|own| &own.1).collect::<BTreeSet<_>>().len()
                };
                let is_better = best.as_ref().is_none_or(|best| {
                    // With one column, every separator gives the same. The last is the usual one.
                    let is_tie = best.header_line == number && names.len() == best.header.len();
                    count(&columns) + usize::from(is_tie) > count(&best.columns)
                });
                if is_better && !columns.is_empty() {
                    let width =
                        names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
                    let header = names[..width].iter().map(|name| name.to_string()).collect();
                    let plain = self.plain_layout(separator);
                    best = Some(Layout { header_line: number, header, columns, ..plain });
                }
            }
        }
        best.map(Layout::check_unique).transpose()
    }
}

impl Layout {
    fn check_unique(self) -> Result<Self, String> {
        for (at, (column, field)) in self.columns.iter().enumerate() {
            if let Some((first, _)) = self.columns[..at].iter().find(|(_, other)| other == field) {
                let (line, first, second) = (self.header_line, first + 1, column + 1);
                return Err(format!(
                    "columns {first} and {second} of the header on line {line} both mean `{field}`; \
                     rename one"
                ));
            }
        }
        Ok(self)
    }
}

/// The name that is the same as `written`, if need be apart from case, spaces and punctuation.
pub(super) fn find<'a>(names: &[&'a str], written: &str) -> Option<&'a str> {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|own| own.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    let has_letters = letters(written).next().is_some();
    let similar = || names.iter().find(|name| has_letters && letters(name).eq(letters(written)));
    names.iter().find(|name| **name == written).or_else(similar).copied()
}

fn no_header(fields: &[&str], first_line: &str) -> String {
    if first_line.trim_start().starts_with('[') {
        return "it is one JSON array; JSON Lines has one record on each line".into();
    } else if first_line.starts_with("PAR1") || first_line.starts_with("PK\x03\x04") {
        return "it is Parquet, a workbook or a zip archive; save it as CSV or JSON Lines".into();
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
