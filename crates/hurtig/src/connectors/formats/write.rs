//! Records as the lines of a file.

use std::{
    borrow::Cow,
    fmt::{self, Display},
};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::cells::is_like_formula;
use crate::{Result, connectors::line_writer::push_line};

/// Turns records into text, for a [`FileSink`](crate::connectors::FileSink). Each instance has a
/// clone.
pub trait Encoder<T>: Clone + Send + Sync + 'static {
    /// What the names of the files end in, with its dot.
    const EXTENSION: &str = "";

    /// Appends whole lines. `is_first` says that the file starts with them.
    fn encode(&mut self, record: &T, is_first: bool, out: &mut String) -> Result;
}

/// Each record's `Display` form, and a line feed.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "SimpleStringEncoder")]
pub struct Lines;

/// Each record as JSON, on a line. A float that is not finite is `null`.
#[derive(Clone, Copy, Debug)]
pub struct JsonLines;

/// A header with the names of the fields, and a row for each record, as in RFC 4180 with line feeds.
///
/// `None` and floats that are not finite are empty, and a nested value is JSON. Text that a
/// spreadsheet would take for a formula gets an apostrophe in front, which
/// [`read_records`](crate::Environment::read_records) takes off again.
#[derive(Clone, Debug, Default)]
pub struct Csv {
    keeps_formulas: bool,
    /// Those of the first record.
    names: Option<Vec<String>>,
    json: Vec<u8>,
}

#[diagnostic::do_not_recommend]
impl<T: Display> Encoder<T> for Lines {
    #[inline]
    fn encode(&mut self, record: &T, _: bool, out: &mut String) -> Result {
        Ok(push_line(out, record)?)
    }
}

impl<T: Serialize> Encoder<T> for JsonLines {
    const EXTENSION: &str = ".jsonl";

    fn encode(&mut self, record: &T, _: bool, out: &mut String) -> Result {
        out.extend([&serde_json::to_string(record)?, "\n"]);
        Ok(())
    }
}

impl Csv {
    /// With the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds no apostrophes. This suits files that only programs read.
    #[must_use]
    pub fn keep_formulas(self) -> Self {
        Self { keeps_formulas: true, ..self }
    }
}

impl<T: Serialize> Encoder<T> for Csv {
    const EXTENSION: &str = ".csv";

    /// It goes by way of JSON, which has a spelling for every type and attribute of serde's.
    fn encode(&mut self, record: &T, is_first: bool, out: &mut String) -> Result {
        self.json.clear();
        serde_json::to_writer(&mut self.json, record)?;
        let Ok(Fields(fields)) = serde_json::from_slice(&self.json) else {
            return Err("a record must be a struct or a map to be written as CSV".into());
        };
        let own_names = || fields.iter().map(|(Text(name), _)| &**name);
        let names = self.names.get_or_insert_with(|| own_names().map(str::to_owned).collect());
        if !own_names().eq(names.iter()) {
            let (first, own) = (names.join("`, `"), Vec::from_iter(own_names()).join("`, `"));
            return Err(format!("the columns are `{first}`, but a record has `{own}`").into());
        }
        let guards = !self.keeps_formulas;
        if is_first {
            push_row(out, names, |out, name| {
                push_text(out, name, guards);
                Ok(())
            })?;
        }
        push_row(out, &fields, |out, (_, value)| {
            match value.get() {
                "null" => {}
                json if json.starts_with('"') => {
                    push_text(out, &serde_json::from_str::<Text<'_>>(json)?.0, guards);
                }
                json => push_text(out, json, false),
            }
            Ok(())
        })
    }
}

fn push_row<T>(out: &mut String, cells: &[T], push: impl Fn(&mut String, &T) -> Result) -> Result {
    for (index, cell) in cells.iter().enumerate() {
        out.extend((index > 0).then_some(','));
        push(out, cell)?;
    }
    out.push('\n');
    Ok(())
}

fn push_text(out: &mut String, text: &str, guards_formulas: bool) {
    let guard = if guards_formulas && is_like_formula(text) { "'" } else { "" };
    // A spreadsheet may split at a semicolon or a tab too, and find a formula after that.
    if text.contains([',', ';', '\t', '"', '\n', '\r']) || text.trim_ascii() != text {
        out.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        out.extend([guard, text]);
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Those of a JSON object, in their order.
struct Fields<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
