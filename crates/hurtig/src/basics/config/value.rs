//! A setting's value before its key gives it a type.
//!
//! Scalars stay text until then, so that `007` can be a number for one key and a name for another.
//! Text can also stand for a list or a map, in YAML or in Flink's older `a;b` and `a:1,b:2` forms.

use std::{collections::BTreeMap, ops::RangeInclusive, path::PathBuf, time::Duration};

use super::{units, yaml};
use crate::basics::path::address;

/// Nesting repeats the start of a key for each key below, so a long one could fill the memory.
const MAX_KEY_BYTES: usize = 500;

#[derive(Clone)]
pub(super) enum Value {
    /// YAML's null, as it was spelt.
    Null(String),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    /// The text of any scalar, even a null.
    pub(super) fn as_typed(&self) -> Result<&str, String> {
        match self {
            Self::Null(text) | Self::Text(text) => Ok(text),
            _ => Err("expected a single value; put it in quotes if it is text".into()),
        }
    }

    pub(super) fn text(&self) -> Result<&str, String> {
        match self {
            Self::Null(_) => Err("the value is missing".into()),
            other => other.as_typed(),
        }
    }

    pub(super) fn boolean(&self) -> Result<bool, String> {
        let text = self.text()?.trim();
        text.to_lowercase().parse().map_err(|_| format!("expected `true` or `false`, not `{text}`"))
    }

    pub(super) fn number(&self, range: RangeInclusive<usize>) -> Result<usize, String> {
        let text = self.text()?.trim();
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            format!(
                "expected a whole number from {} to {}, not `{text}`",
                range.start(),
                range.end()
            )
        })
    }

    /// A finite number that `suits`, which `range` puts in words.
    pub(super) fn decimal(&self, range: &str, suits: fn(f64) -> bool) -> Result<f64, String> {
        let text = self.text()?.trim();
        let number = text.parse().ok().filter(|&number: &f64| number.is_finite() && suits(number));
        number.ok_or_else(|| format!("expected a number {range}, not `{text}`"))
    }

    pub(super) fn duration(&self) -> Result<Duration, String> {
        units::duration(self.text()?.trim())
    }

    pub(super) fn positive_duration(&self) -> Result<Duration, String> {
        match self.duration()? {
            Duration::ZERO => Err("expected a time above zero, such as `1s`".into()),
            span => Ok(span),
        }
    }

    pub(super) fn bytes(&self) -> Result<u64, String> {
        units::bytes(self.text()?.trim())
    }

    pub(super) fn path(&self) -> Result<PathBuf, String> {
        address(self.text()?.as_ref()).map_err(|error| error.to_string())
    }

    /// The choice that is named, in any letter case. Each has names separated by spaces, of which
    /// an error lists the first.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, String> {
        let text = self.text()?.trim();
        let is_named = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(text));
        let found = choices.iter().find(|(names, _)| is_named(names));
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let names = choices.iter().filter_map(|(names, _)| names.split(' ').next());
            format!("expected `{}`, not `{text}`", Vec::from_iter(names).join("` or `"))
        })
    }

    pub(super) fn list(&self) -> Result<Vec<Self>, String> {
        match self {
            Self::Null(_) => Ok(Vec::new()),
            Self::List(items) => Ok(items.clone()),
            Self::Text(text) if text.trim_start().starts_with('[') => {
                yaml::parse(text.trim_start())?.list()
            }
            Self::Text(text) => Ok(split(text, ';')?.into_iter().map(Self::Text).collect()),
            Self::Map(_) => Err("expected a list".into()),
        }
    }

    /// A map from dotted keys to text. Its errors quote no value, which might be a password.
    pub(super) fn map(&self) -> Result<BTreeMap<String, String>, String> {
        let entries = match self {
            Self::Null(_) => Vec::new(),
            Self::Map(entries) => entries.clone(),
            Self::Text(text) if text.trim_start().starts_with('{') => {
                return yaml::parse(text.trim_start())?.map();
            }
            Self::Text(text) => {
                split(text, ',')?.iter().map(|text| pair(text)).collect::<Result<_, _>>()?
            }
            Self::List(_) => return Err("expected a map, not a list".into()),
        };
        let typed = |(key, value): (_, Self)| Ok((key, value.as_typed()?.to_owned()));
        flatten(entries)?.into_iter().map(typed).collect()
    }
}

/// Turns nested maps into dotted keys, and refuses a key that appears twice in either spelling.
pub(super) fn flatten(entries: Vec<(String, Value)>) -> Result<BTreeMap<String, Value>, String> {
    let mut flat = BTreeMap::new();
    let mut pending = entries;
    while let Some((key, value)) = pending.pop() {
        if key.len() > MAX_KEY_BYTES {
            return Err(format!("the key `{key:.40}...` is over {MAX_KEY_BYTES} bytes long"));
        } else if let Value::Map(inner) = value {
            pending.extend(inner.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
        } else if flat.insert(key.clone(), value).is_some() {
            return Err(format!("`{key}` is set twice"));
        }
    }
    Ok(flat)
}

fn split(text: &str, delimiter: char) -> Result<Vec<String>, String> {
    let (mut fields, mut rest) = (Vec::new(), Some(text));
    while let Some(text) = rest {
        let (first, after) = field(text, Some(delimiter))?;
        fields.extend(Some(first).filter(|first| !first.is_empty()));
        rest = after;
    }
    Ok(fields)
}

/// Only the first colon separates, so an address needs no quotes.
fn pair(text: &str) -> Result<(String, Value), String> {
    // YAML joins the lines `a:1` and `b:2`, which lack their spaces, into the text `a:1 b:2`.
    let joined = |value: &str| {
        !value.trim_start().starts_with(['\'', '"'])
            && value.split_whitespace().skip(1).any(|word| word.contains(':'))
    };
    match field(text, Some(':'))? {
        (_, Some(value)) if joined(value) => {
            Err("a value has a colon in it; quote it, or write `key: value` on each line".into())
        }
        (key, Some(value)) if !key.is_empty() => Ok((key, Value::Text(field(value, None)?.0))),
        _ => Err("expected `key:value,key:value`; put quotes around a pair with a comma".into()),
    }
}

/// The first field of `text`, and what follows its delimiter if it has one.
///
/// A field is trimmed, or else wholly in single or double quotes, which are doubled inside it.
fn field(text: &str, delimiter: Option<char>) -> Result<(String, Option<&str>), String> {
    let text = text.trim();
    let Some(quote) = text.chars().next().filter(|first| ['\'', '"'].contains(first)) else {
        return Ok(match delimiter.and_then(|delimiter| text.split_once(delimiter)) {
            Some((first, rest)) => (first.trim_end().to_owned(), Some(rest)),
            None => (text.to_owned(), None),
        });
    };
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some(inside) = rest.strip_prefix(quote) {
        let (part, after) = inside.split_once(quote).ok_or("a quote is not closed")?;
        parts.push(part);
        rest = after;
    }
    let rest = rest.trim_start();
    let after = delimiter.and_then(|delimiter| rest.strip_prefix(delimiter));
    if after.is_none() && !rest.is_empty() {
        return Err("text follows a closing quote".into());
    }
    Ok((parts.join(&quote.to_string()), after))
}
