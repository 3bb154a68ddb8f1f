//! Records as rows in the text format of `COPY`, and which columns they fill.

use std::sync::Arc;

use serde::{
    Serialize, Serializer,
    ser::{
        Impossible, SerializeMap, SerializeSeq, SerializeStruct, SerializeTuple,
        SerializeTupleStruct,
    },
};

use super::{
    Table,
    cell::{self, Problem, constant},
    invalid,
};
use crate::{Error, Result};

/// Encodes one record after another.
pub(super) struct Rows {
    table: Arc<Table>,
    /// The last row with a tab before each value, and the indices of its columns.
    text: Vec<u8>,
    columns: Vec<usize>,
    /// The columns of the rows before it.
    layout: Vec<usize>,
    /// The column of each field of the last struct, and of each position of the last tuple.
    fields: Vec<(&'static str, usize)>,
    positions: Vec<usize>,
    /// The column of a map's next value.
    keyed: usize,
    /// Whether only the record's shape is real.
    is_sample: bool,
    /// Whether the table does not fit that shape.
    is_misfit: bool,
}

impl Rows {
    pub(super) fn new(table: &Arc<Table>) -> Self {
        let (text, columns, layout, fields, positions) = Default::default();
        let (table, keyed, is_sample, is_misfit) = (Arc::clone(table), 0, false, false);
        Self { table, text, columns, layout, fields, positions, keyed, is_sample, is_misfit }
    }

    /// Checks the fields of a sample against the table, and returns the head of such records. If
    /// the sample tells nothing, that is the head of the key, or of the first column.
    pub(super) fn head_for<T: Serialize>(mut self, sample: Option<T>) -> Result<Vec<u8>, Error> {
        self.is_sample = true;
        match sample.map(|sample| self.encode(&sample)) {
            Some(Ok(Some(head))) => Ok(head),
            Some(Err(error)) if self.is_misfit => Err(invalid(error)),
            _ if self.table.columns.is_empty() => Err(invalid("the table has no columns")),
            _ => Ok(self.head(if self.table.key.is_empty() { &[0] } else { &self.table.key })),
        }
    }

    /// Returns a new head if the row has other columns than the one before.
    #[inline]
    pub(super) fn encode<T: Serialize>(&mut self, record: &T) -> Result<Option<Vec<u8>>> {
        self.text.clear();
        self.columns.clear();
        record.serialize(&mut *self)?;
        if self.columns == self.layout && !self.columns.is_empty() {
            return Ok(None);
        }
        self.check_columns().map_err(|problem| self.misfit(problem))?;
        self.layout.clone_from(&self.columns);
        Ok(Some(self.head(&self.layout)))
    }

    pub(super) fn last(&self) -> &[u8] {
        &self.text[1..]
    }

    /// Names, and not positions, so that staged rows outlast a change to the table.
    fn head(&self, columns: &[usize]) -> Vec<u8> {
        let names = Vec::from_iter(columns.iter().map(|&index| &self.table.columns[index].name));
        serde_json::to_vec(&names).expect("names are text")
    }

    fn check_columns(&self) -> Result<(), String> {
        let table = &self.table;
        for (index, column) in table.columns.iter().enumerate() {
            let problem = match self.columns.iter().filter(|&&own| own == index).count() {
                0 if column.refuses_null && !column.has_default => "no field",
                0 | 1 => continue,
                _ => "two fields",
            };
            return Err(format!("a record has {problem} for column `{}` of {table}", column.name));
        }
        if self.columns.is_empty() { Err("a record has no fields".into()) } else { Ok(()) }
    }

    #[cold]
    fn misfit(&mut self, problem: String) -> Problem {
        self.is_misfit = true;
        Problem::Other(problem)
    }

    #[inline]
    fn put<V: Serialize + ?Sized>(&mut self, column: usize, value: &V) -> Result<(), Problem> {
        self.columns.push(column);
        self.text.push(b'\t');
        if self.is_sample {
            return Ok(());
        }
        cell::write(value, &self.table.columns[column], &mut self.text)
    }

    fn find(&mut self, name: &str) -> Result<usize, Problem> {
        self.table.find(name).map_err(|problem| self.misfit(format!("field {problem}")))
    }

    /// Values without names fill all columns, or else those that have no default.
    #[inline]
    fn by_position(&mut self, count: usize) -> Result<&mut Self, Problem> {
        if self.positions.len() != count {
            let (table, all) = (&self.table, self.table.columns.len());
            let is_filled = |&index: &usize| count == all || !table.columns[index].has_default;
            self.positions = (0..all).filter(is_filled).collect();
            let least = self.positions.len();
            if least != count {
                let has = format!("{table} has {all} columns, {least} of them without a default");
                return Err(self.misfit(format!("a record has {count} values, and {has}")));
            }
        }
        Ok(self)
    }

    #[inline]
    fn put_next<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), Problem> {
        let column = self.positions.get(self.columns.len()).copied();
        self.put(
            column.ok_or_else(|| Problem::Other("a record has too many values".into()))?,
            value,
        )
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty),)*) => {$(
        fn $method(self, value: $type) -> Result<(), Problem> {
            self.by_position(1)?.put_next(&value)
        }
    )*};
}

fn shapeless<T>() -> Result<T, Problem> {
    Err(Problem::Other("a record must be a struct, a map, a tuple or a single value".into()))
}

impl Serializer for &mut Rows {
    type Ok = ();
    type Error = Problem;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Impossible<(), Problem>;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Impossible<(), Problem>;

    scalars! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_f32(f32),
        serialize_f64(f64), serialize_i8(i8), serialize_i16(i16), serialize_i32(i32),
        serialize_i64(i64), serialize_i128(i128), serialize_u8(u8), serialize_u16(u16),
        serialize_u32(u32), serialize_u64(u64), serialize_u128(u128),
    }

    constant! { shapeless();
        serialize_unit() -> Ok, serialize_unit_struct(&'static str) -> Ok,
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant,
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant,
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Problem> {
        self.by_position(1)?.put_next(serde_bytes::Bytes::new(value))
    }

    fn serialize_none(self) -> Result<(), Problem> {
        if self.is_sample { shapeless() } else { self.by_position(1)?.put_next(&()) }
    }

    fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Result<(), Problem> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Result<(), Problem> {
        self.serialize_str(name)
    }

    fn serialize_newtype_struct<V>(self, _: &str, value: &V) -> Result<(), Problem>
    where
        V: Serialize + ?Sized,
    {
        value.serialize(self)
    }

    fn serialize_newtype_variant<V>(self, _: &str, _: u32, _: &str, _: &V) -> Result<(), Problem>
    where
        V: Serialize + ?Sized,
    {
        shapeless()
    }

    fn serialize_seq(self, count: Option<usize>) -> Result<Self, Problem> {
        count.filter(|_| !self.is_sample).map_or_else(shapeless, |count| self.by_position(count))
    }

    fn serialize_tuple(self, count: usize) -> Result<Self, Problem> {
        self.by_position(count)
    }

    fn serialize_tuple_struct(self, _: &str, count: usize) -> Result<Self, Problem> {
        self.by_position(count)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Problem> {
        if self.is_sample { shapeless() } else { Ok(self) }
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Problem> {
        Ok(self)
    }
}

macro_rules! by_position {
    ($($trait:ident $method:ident,)*) => {$(
        impl $trait for &mut Rows {
            type Ok = ();
            type Error = Problem;

            #[inline]
            fn $method<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), Problem> {
                self.put_next(value)
            }

            fn end(self) -> Result<(), Problem> {
                Ok(())
            }
        }
    )*};
}

by_position! {
    SerializeSeq serialize_element, SerializeTuple serialize_element,
    SerializeTupleStruct serialize_field,
}

impl SerializeStruct for &mut Rows {
    type Ok = ();
    type Error = Problem;

    #[inline]
    fn serialize_field<V>(&mut self, name: &'static str, value: &V) -> Result<(), Problem>
    where
        V: Serialize + ?Sized,
    {
        let index = self.columns.len();
        if self.fields.get(index).is_none_or(|&(known, _)| known != name) {
            let column = self.find(name)?;
            self.fields.truncate(index);
            self.fields.push((name, column));
        }
        self.put(self.fields[index].1, value)
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), Problem> {
        SerializeStruct::serialize_field(self, name, &())
    }

    fn end(self) -> Result<(), Problem> {
        Ok(())
    }
}

impl SerializeMap for &mut Rows {
    type Ok = ();
    type Error = Problem;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result<(), Problem> {
        let Ok(serde_json::Value::String(name)) = serde_json::to_value(key) else {
            return Err(Problem::Other("the keys of a record must be text".into()));
        };
        self.keyed = self.find(&name)?;
        Ok(())
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), Problem> {
        self.put(self.keyed, value)
    }

    /// Hash maps come in any order, and each change of columns takes a new `COPY`.
    fn end(self) -> Result<(), Problem> {
        if !self.columns.is_sorted() {
            let text = std::mem::take(&mut self.text);
            let values = text.split(|&byte| byte == b'\t').skip(1);
            let mut cells = Vec::from_iter(self.columns.drain(..).zip(values));
            cells.sort();
            for (column, value) in cells {
                self.columns.push(column);
                self.text.extend([b'\t'].iter().chain(value));
            }
        }
        Ok(())
    }
}
