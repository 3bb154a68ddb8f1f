//! Records as the lines of a file.

use std::{
    borrow::Cow,
    fmt::{self, Display},
};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::cells::{EMPTY_RECORD, is_like_formula};
use crate::{Result, connectors::line_writer::push_line};

/// Turns records into text, for a [`FileSink`](crate::connectors::FileSink). Each instance has a
/// clone.
pub trait TextEncoder<T>: Clone + Send + Sync + 'static {
    /// What the names of the files end in, with its dot.
    fn extension(&self) -> &str {
        ""
    }

    /// Finds what is wrong with the settings, before the job starts.
    fn check(&self) -> Result {
        Ok(())
    }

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
/// Tuples have no header.
///
/// `None` and floats that are not finite are empty, and a nested value is JSON. Text that a
/// spreadsheet would take for a formula gets an apostrophe in front, which
/// [`read_records`](crate::Environment::read_records) takes off again.
#[derive(Clone, Debug)]
pub struct Csv {
    separator: char,
    keeps_formulas: bool,
    /// Those of the first record.
    names: Option<Vec<String>>,
    json: Vec<u8>,
}

#[diagnostic::do_not_recommend]
impl<T: Display> TextEncoder<T> for Lines {
    #[inline]
    fn encode(&mut self, record: &T, _: bool, out: &mut String) -> Result {
        Ok(push_line(out, record)?)
    }
}

impl<T: Serialize> TextEncoder<T> for JsonLines {
    fn extension(&self) -> &str {
        ".jsonl"
    }

    fn encode(&mut self, record: &T, _: bool, out: &mut String) -> Result {
        out.extend([&serde_json::to_string(record)?, "\n"]);
        Ok(())
    }
}

impl Csv {
    /// With the default settings.
    pub fn new() -> Self {
        Self { separator: ',', keeps_formulas: false, names: None, json: Vec::new() }
    }

    /// Puts this between values, in place of a comma: `;`, a tab, or other ASCII punctuation. With
    /// a tab, the names of the files end in `.tsv`.
    #[must_use]
    pub fn separator(self, separator: char) -> Self {
        Self { separator, ..self }
    }

    /// Adds no apostrophes. This suits files that only programs read.
    #[must_use]
    pub fn keep_formulas(self) -> Self {
        Self { keeps_formulas: true, ..self }
    }
}

impl Default for Csv {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Serialize> TextEncoder<T> for Csv {
    fn extension(&self) -> &str {
        if self.separator == '\t' { ".tsv" } else { ".csv" }
    }

    fn check(&self) -> Result {
        match self.separator {
            own if own == '\t' || own.is_ascii_punctuation() && own != '"' => Ok(()),
            _ => Err("the separator must be a tab or ASCII punctuation, and no quote".into()),
        }
    }

    /// It goes by way of JSON, which has a spelling for every type and attribute of serde's.
    fn encode(&mut self, record: &T, is_first: bool, out: &mut String) -> Result {
        self.json.clear();
        serde_json::to_writer(&mut self.json, record)?;
        let fields = serde_json::from_slice(&self.json).ok().filter(|Fields(all)| !all.is_empty());
        let Some(Fields(mut fields)) = fields else {
            return Err("a record must be a struct, a map or a tuple to be written as CSV".into());
        };
        let names_of =
            |fields: &[(Text<'_>, _)]| Vec::from_iter(fields.iter().map(|own| own.0.0.to_string()));
        let names = self.names.get_or_insert_with(|| names_of(&fields));
        if !fields.iter().map(|(Text(name), _)| name).eq(names.iter()) {
            fields.sort_by_cached_key(|(Text(name), _)| names.iter().position(|own| own == name));
            if names_of(&fields) != *names {
                let (first, own) = (names.join("`, `"), names_of(&fields).join("`, `"));
                return Err(format!("the columns are `{first}`, but a record has `{own}`").into());
            }
        }
        let (guards, separator) = (!self.keeps_formulas, self.separator);
        if is_first && names.iter().any(|name| !name.is_empty()) {
            for name in names.iter() {
                push_text(out, separator, name, guards, false);
            }
            end_row(out);
        }
        let start = out.len();
        for (Text(name), value) in &fields {
            match value.get() {
                "null" => out.push(separator),
                json if json.starts_with('"') => {
                    let Text(text) = serde_json::from_str(json)?;
                    push_text(
                        out,
                        separator,
                        &text,
                        guards,
                        !text.is_empty() && text.eq_ignore_ascii_case(name),
                    );
                }
                json => push_text(out, separator, json, false, false),
            }
        }
        if out.len() - start == fields.len() {
            out.insert_str(start, EMPTY_RECORD);
        }
        end_row(out);
        Ok(())
    }
}

/// Each value has been followed by the separator.
fn end_row(out: &mut String) {
    out.pop();
    out.push('\n');
}

fn push_text(
    out: &mut String,
    separator: char,
    text: &str,
    guards_formulas: bool,
    needs_quotes: bool,
) {
    let guard = if guards_formulas && is_like_formula(text) { "'" } else { "" };
    // A spreadsheet may split at a semicolon or a tab too, and find a formula after that.
    let special = [separator, ',', ';', '\t', '"', '\n', '\r'];
    if needs_quotes
        || text.contains(special)
        || guard.contains(separator)
        || text.trim_ascii() != text
    {
        out.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        out.extend([guard, text]);
    }
    out.push(separator);
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Those of a JSON object in their order, or those of an array with empty names.
struct Fields<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Fields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut values: A) -> Result<Self, A::Error> {
        while let Some(value) = values.next_element()? {
            self.0.push((Text("".into()), value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
