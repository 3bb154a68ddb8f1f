//! A CSV row, as serde sees it.

use std::{borrow::Cow, cell::Cell, fmt, str::FromStr};

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor},
    forward_to_deserialize_any,
};

use super::{
    Layout,
    cells::{self, EMPTY_RECORD, is_like_formula},
    names::variant_like,
    number::{self, Evidence},
};
use crate::{
    BoxError,
    connectors::{errors::abridged, text::Fatal},
};

type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub(super) enum Fault {
    NoColumn(&'static str),
    OtherHeader,
    Other(String),
}

/// The result is `None` for a row that is empty, or is the header again. With `seen`, the row is
/// only a sample, whose numbers are noted there.
#[inline]
pub(super) fn parse<T: DeserializeOwned>(
    row: &str,
    layout: &Layout,
    seen: Option<&Cell<Evidence>>,
) -> Result<Option<T>> {
    let (row, header) = (row.strip_prefix('\u{FEFF}').unwrap_or(row), &layout.header);
    let cells = cells::split(row, layout.separator).map_err(|column| {
        Fault::Other(format!(
            "column {column} goes on after its closing quote; double a quote in it"
        ))
    })?;
    let (width, filled) = (header.names.len(), cells.iter().rposition(|cell| !cell.is_empty()));
    let is_empty_record = || row.strip_prefix(EMPTY_RECORD).is_some_and(|rest| !rest.contains('"'));
    let Some(last) = filled.or_else(|| is_empty_record().then_some(0)) else { return Ok(None) };
    if let Some(is_same) = header.compare(row, &cells) {
        return if is_same { Ok(None) } else { Err(Fault::OtherHeader) };
    } else if width > 0 && cells.len() != header.width && (last >= width || cells.len() < width) {
        let (found, separator) = (cells.len(), char::from(layout.separator).escape_default());
        return Err(Fault::Other(format!(
            "the header has {width} columns, and the row {found}; a value with `{separator}` needs quotes"
        )));
    }
    let mut row = Row { cells: &cells, layout, seen, next: 0 };
    let record = T::deserialize(&mut row)?;
    if width == 0 && last >= row.next {
        return Err(Fault::Other(format!("the row has {} columns, not {}", last + 1, row.next)));
    }
    Ok(Some(record))
}

struct Row<'a> {
    cells: &'a [Cow<'a, str>],
    layout: &'a Layout,
    seen: Option<&'a Cell<Evidence>>,
    /// An index into the layout's columns, or without a header into the cells.
    next: usize,
}

impl Row<'_> {
    #[inline]
    fn read<'de, S: DeserializeSeed<'de>>(&mut self, column: usize, seed: S) -> Result<S::Value> {
        self.next += 1;
        let text = &*self.cells[column];
        seed.deserialize(Value { text, row: self }).map_err(|fault| self.locate(column, &fault))
    }

    #[cold]
    fn locate(&self, column: usize, fault: &Fault) -> Fault {
        let name = self.layout.header.names.get(column).map(|name| format!(" (`{name}`)"));
        let (name, text) = (name.unwrap_or_default(), abridged(&self.cells[column]));
        Fault::Other(match &*text {
            "" => format!("column {}{name} is empty", column + 1),
            _ => format!("column {}{name}, `{text}`: {fault}", column + 1),
        })
    }
}

impl<'de> Deserializer<'de> for &mut Row<'_> {
    type Error = Fault;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.layout.header.names.is_empty() {
            visitor.visit_seq(self)
        } else {
            visitor.visit_map(self)
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> de::MapAccess<'de> for Row<'_> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let field = self.layout.header.columns.get(self.next).map(|(_, field)| field.as_str());
        field.map(|field| seed.deserialize(field.into_deserializer())).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.read(self.layout.header.columns[self.next].0, seed)
    }
}

impl<'de> de::SeqAccess<'de> for Row<'_> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.next == self.cells.len() {
            return Err(Fault::Other(format!("the row has only {} columns", self.next)));
        }
        self.read(self.next, seed).map(Some)
    }
}

struct Value<'a> {
    text: &'a str,
    row: &'a Row<'a>,
}

impl Value<'_> {
    #[inline]
    fn unguarded(&self) -> &str {
        self.text.strip_prefix('\'').filter(|own| is_like_formula(own)).unwrap_or(self.text)
    }

    /// For a value that is nested.
    fn json<T>(&self, read: impl FnOnce(serde_json::Value) -> serde_json::Result<T>) -> Result<T> {
        serde_json::from_str(self.text).and_then(read).map_err(de::Error::custom)
    }

    #[inline]
    fn number(&self) -> Result<Cow<'_, str>> {
        match number::plain(self.text, self.row.layout.marks, self.row.seen) {
            // A sample goes on to its other columns.
            Err(_) if self.row.seen.is_some() => Ok("0".into()),
            number => number.map_err(Fault::Other),
        }
    }

    /// `12.0` is one, as tables with gaps are often saved. `12.000` may be another.
    #[inline]
    fn integer<T: FromStr<Err: fmt::Display>>(&self) -> Result<T> {
        if let Ok(integer) = self.text.parse() {
            return Ok(integer);
        }
        let number = self.number()?;
        let whole = number.strip_suffix(".0").or(number.strip_suffix(".00")).unwrap_or(&number);
        match whole.contains('.') {
            true => Err(Fault::Other("not a whole number".into())),
            false => whole.parse().map_err(de::Error::custom),
        }
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.integer()?)
        }
    )*};
}

macro_rules! floats {
    ($($method:ident $visit:ident $type:ty)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let number = self.number()?.parse::<$type>().ok().filter(|own| own.is_finite());
            visitor.$visit(number.ok_or_else(|| Fault::Other("not a number".into()))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = Fault;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(self.unguarded())
    }

    integers!(deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32);
    integers!(deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32);
    integers!(deserialize_i64 visit_i64 deserialize_i128 visit_i128);
    integers!(deserialize_u64 visit_u64 deserialize_u128 visit_u128);
    floats!(deserialize_f32 visit_f32 f32 deserialize_f64 visit_f64 f64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_among =
            |words: [&str; 3]| words.iter().any(|own| self.text.eq_ignore_ascii_case(own));
        match (is_among(["true", "yes", "1"]), is_among(["false", "no", "0"])) {
            (false, false) => Err(Fault::Other("expected `true` or `false`".into())),
            (value, _) => visitor.visit_bool(value),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.text.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let text = self.unguarded();
        match variant_like(variants, text) {
            Some(index) => visitor.visit_enum(variants[index].into_deserializer()),
            None if text.starts_with('{') => {
                self.json(|own| own.deserialize_enum("", variants, visitor))
            }
            None => visitor.visit_enum(text.into_deserializer()),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.json(|own| own.deserialize_any(visitor))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct identifier ignored_any
    }
}

impl Fault {
    pub(super) fn into_error(self) -> BoxError {
        match self {
            Self::Other(message) => message.into(),
            _ => Fatal(self.to_string()).into(),
        }
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::NoColumn(field)
    }
}

impl std::error::Error for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoColumn(field) => write!(f, "the header has no `{field}`"),
            Self::OtherHeader => {
                f.write_str("a header with its columns in another order; start a new file there")
            }
            Self::Other(message) => f.write_str(message),
        }
    }
}
