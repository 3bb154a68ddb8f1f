//! Finding the header of a CSV input, by the names of the record's fields.

use serde::{Deserialize, Serialize};

use super::{
    cells::{self, Cells, ends_in_quotes},
    names::Pairs,
};

/// The header must start among this many lines.
pub(super) const HEADER_LINES: usize = 100;

/// An input without a header has an empty one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Header {
    /// The numbers of its first and its last line.
    pub(super) lines: (usize, usize),
    /// Without any empty ones at the end, which `width` counts too.
    pub(super) names: Vec<String>,
    pub(super) width: usize,
    /// Each column that is read, with its field.
    pub(super) columns: Vec<(usize, String)>,
    has_quotes: bool,
    /// A field, and two columns that are equally like it.
    clash: Option<(String, usize, usize)>,
}

impl Header {
    /// The first of the lines that name the most fields, with its separator.
    pub(super) fn find(
        fields: &[&str],
        lines: &[String],
        separators: &[u8],
    ) -> Result<Option<(Self, u8)>, String> {
        let mut best: Option<(Self, u8)> = None;
        for start in 0..lines.len().min(HEADER_LINES) {
            for &separator in separators {
                let Some(own) = Self::at(start, lines, separator, fields) else { continue };
                let is_better = best.as_ref().is_none_or(|(best, _)| {
                    // With one column, every separator gives the same. The last is the usual one.
                    let is_tie = (best.lines, best.width) == (own.lines, own.width);
                    own.columns.len() + usize::from(is_tie) > best.columns.len()
                });
                if is_better {
                    best = Some((own, separator));
                }
            }
        }
        match &best {
            Some((Self { clash: Some((field, first, second)), lines: (line, _), .. }, _)) => {
                Err(format!(
                    "columns {first} and {second} of the header on line {line} both mean `{field}`; rename one"
                ))
            }
            _ => Ok(best),
        }
    }

    fn at(start: usize, lines: &[String], separator: u8, fields: &[&str]) -> Option<Self> {
        let mut candidates = lines[start..].iter().take(HEADER_LINES).enumerate();
        let (last, _) =
            candidates.find(|(at, line)| !ends_in_quotes(line.as_bytes(), separator, *at > 0))?;
        let row = lines[start..=start + last].join("\n");
        let cells = cells::split(&row, separator).ok()?;
        let named = cells.iter().rposition(|name| !name.is_empty())? + 1;
        let mut header = Self {
            lines: (start + 1, start + last + 1),
            names: cells[..named].iter().map(|name| name.to_string()).collect(),
            width: cells.len(),
            has_quotes: row.contains('"'),
            ..Self::default()
        };
        let Pairs { columns, clash } = Pairs::of(fields, &header.names);
        header.columns = columns.into_iter().map(|(at, field)| (at, field.to_owned())).collect();
        header.clash =
            clash.map(|(field, first, second)| (field.to_owned(), first + 1, second + 1));
        (!header.columns.is_empty()).then_some(header)
    }

    /// For a row that is a header too, as in files that were joined: whether it has the same order.
    #[inline]
    pub(super) fn compare(&self, row: &str, cells: &Cells<'_>) -> Option<bool> {
        let is_name = |cell: &str, name: &String| name.eq_ignore_ascii_case(cell);
        let first = cells.get(self.columns.first()?.0)?;
        if !self.names.iter().any(|name| is_name(first, name)) {
            return None;
        }
        let place = |(column, _): &(usize, String)| {
            let name = &self.names[*column];
            let is_here = cells.get(*column).is_some_and(|cell| is_name(cell, name));
            (is_here || cells.iter().any(|cell| is_name(cell, name))).then_some(is_here)
        };
        let is_same =
            self.columns.iter().map(place).try_fold(true, |all, own| Some(own? && all))?;
        // A record that spells the header is written in quotes.
        (self.has_quotes || !row.contains('"')).then_some(is_same)
    }
}
