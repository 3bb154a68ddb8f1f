//! Decoded columns, as serde sees the values of one row.

use std::ops::Range;

use arrow_array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, RecordBatch,
    StringViewArray, cast::AsArray, types::*,
};
use arrow_schema::{DataType, Fields, TimeUnit};
use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use crate::connectors::formats::binary::{
    Datum, Fault, FieldNames, Nested, Outcome, Scalar, Wanted,
};

/// An array whose type has been looked at once, and not for each row.
pub(super) struct Column<'a> {
    /// The bits that are set for values, and the first row's index among them.
    present: Option<(&'a [u8], usize)>,
    values: Values<'a>,
}

enum Values<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
    F64(&'a [f64]),
    Text(&'a StringViewArray),
    Time {
        counts: &'a [i64],
        per_second: i64,
        is_utc: bool,
    },
    Bool(&'a BooleanArray),
    Bytes(&'a BinaryViewArray),
    Fixed(&'a FixedSizeBinaryArray),
    /// Of the types that are less common.
    Other(Box<dyn Fn(usize) -> Scalar<'a> + 'a>),
    Nested(Group<'a>),
}

enum Group<'a> {
    Struct(Vec<(&'a str, Column<'a>)>, FieldNames),
    /// With where each row's items start.
    List(&'a [i32], Box<Column<'a>>),
    Map(&'a [i32], Box<[Column<'a>; 2]>),
    Unsupported(&'a DataType),
}

impl<'a> Column<'a> {
    pub(super) fn table(rows: &'a RecordBatch) -> Self {
        Self {
            present: None,
            values: Values::of_struct(rows.schema_ref().fields(), rows.columns()),
        }
    }

    fn of(array: &'a ArrayRef) -> Self {
        let present = array.nulls().map(|nulls| (nulls.validity(), nulls.offset()));
        Self { present, values: Values::of(array) }
    }

    #[inline]
    pub(super) fn datum(&self, row: usize) -> Datum<'a, Cell<'_, 'a>> {
        let is_null =
            |(bits, first): (&[u8], usize)| bits[(first + row) / 8] >> ((first + row) % 8) & 1 == 0;
        Datum::Scalar(match self.values {
            _ if self.present.is_some_and(is_null) => Scalar::Null,
            Values::I32(all) => Scalar::Integer(all[row].into()),
            Values::I64(all) => Scalar::Integer(all[row].into()),
            Values::F64(all) => Scalar::Float(all[row]),
            Values::Text(all) => Scalar::Text(all.value(row)),
            Values::Time { counts, per_second, is_utc } => {
                Scalar::Time { count: counts[row], per_second, is_utc }
            }
            Values::Bool(all) => Scalar::Bool(all.value(row)),
            Values::Bytes(all) => Scalar::Bytes(all.value(row)),
            Values::Fixed(all) => Scalar::Bytes(all.value(row)),
            Values::Other(ref value) => value(row),
            Values::Nested(ref group) => return Datum::Nested(Cell { group, row }),
        })
    }

    /// How a dead letter shows a value.
    pub(super) fn json(&self, row: usize) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let joined = |parts: &mut dyn Iterator<Item = String>| Vec::from_iter(parts).join(",");
        match self.datum(row) {
            Datum::Scalar(Scalar::Float(own)) if own.is_finite() => own.to_string(),
            Datum::Scalar(
                own @ (Scalar::Null | Scalar::Bool(_) | Scalar::Integer(_) | Scalar::Decimal(..)),
            ) => own.to_string(),
            Datum::Scalar(other) => quoted(&other.to_string()),
            Datum::Nested(Cell { group, .. }) => match group {
                Group::Struct(fields, _) => {
                    let field =
                        |(name, own): &(&str, Self)| format!("{}:{}", quoted(name), own.json(row));
                    format!("{{{}}}", joined(&mut fields.iter().map(field)))
                }
                Group::List(starts, items) => {
                    format!("[{}]", joined(&mut items_of(starts, row).map(|at| items.json(at))))
                }
                Group::Map(starts, entry) => {
                    let entry = |at| format!("[{},{}]", entry[0].json(at), entry[1].json(at));
                    format!("[{}]", joined(&mut items_of(starts, row).map(entry)))
                }
                Group::Unsupported(of_type) => quoted(&of_type.to_string()),
            },
        }
    }
}

#[inline]
fn items_of(starts: &[i32], row: usize) -> Range<usize> {
    starts[row] as usize..starts[row + 1] as usize
}

impl<'a> Values<'a> {
    fn of_struct(fields: &'a Fields, columns: &'a [ArrayRef]) -> Self {
        let names = fields.iter().map(|field| field.name().as_str());
        let columns = names.zip(columns.iter().map(Column::of)).collect();
        Self::Nested(Group::Struct(columns, FieldNames::default()))
    }

    fn of(array: &'a ArrayRef) -> Self {
        macro_rules! all {
            ($type:ty) => {
                &array.as_primitive::<$type>().values()[..]
            };
        }
        macro_rules! each {
            ($type:ty, $scalar:expr) => {
                Self::each(all!($type), $scalar)
            };
        }
        let of_day = |per_second, count| Scalar::TimeOfDay { count, per_second };
        match *array.data_type() {
            DataType::Null => Self::Other(Box::new(|_| Scalar::Null)),
            DataType::Boolean => Self::Bool(array.as_boolean()),
            DataType::Int32 => Self::I32(all!(Int32Type)),
            DataType::Int64 => Self::I64(all!(Int64Type)),
            DataType::Int8 => each!(Int8Type, |own| Scalar::Integer(own.into())),
            DataType::Int16 => each!(Int16Type, |own| Scalar::Integer(own.into())),
            DataType::UInt8 => each!(UInt8Type, |own| Scalar::Integer(own.into())),
            DataType::UInt16 => each!(UInt16Type, |own| Scalar::Integer(own.into())),
            DataType::UInt32 => each!(UInt32Type, |own| Scalar::Integer(own.into())),
            DataType::UInt64 => each!(UInt64Type, |own| Scalar::Integer(own.into())),
            DataType::Float16 => each!(Float16Type, |own| Scalar::Float(own.into())),
            DataType::Float32 => each!(Float32Type, |own| Scalar::Float(own.into())),
            DataType::Float64 => Self::F64(all!(Float64Type)),
            DataType::Decimal128(_, scale @ 0..) => {
                each!(Decimal128Type, move |own| Scalar::Decimal(own, scale as u8))
            }
            DataType::Decimal256(_, scale @ 0..) => {
                let all = array.as_primitive::<Decimal256Type>();
                Self::Other(Box::new(move |row| match all.value(row).to_i128() {
                    Some(digits) => Scalar::Decimal(digits, scale as u8),
                    None => Scalar::Unreadable("a decimal of over 38 digits"),
                }))
            }
            DataType::Utf8View => Self::Text(array.as_string_view()),
            DataType::BinaryView => Self::Bytes(array.as_binary_view()),
            DataType::FixedSizeBinary(_) => Self::Fixed(array.as_fixed_size_binary()),
            DataType::Timestamp(unit, ref zone) => {
                let (counts, per_second) = match unit {
                    TimeUnit::Second => (all!(TimestampSecondType), 1),
                    TimeUnit::Millisecond => (all!(TimestampMillisecondType), 1_000),
                    TimeUnit::Microsecond => (all!(TimestampMicrosecondType), 1_000_000),
                    TimeUnit::Nanosecond => (all!(TimestampNanosecondType), 1_000_000_000),
                };
                // With any zone it counts from the epoch. The zone is only for showing it.
                Self::Time { counts, per_second, is_utc: zone.is_some() }
            }
            DataType::Date32 => each!(Date32Type, |own| Scalar::Date(own.into())),
            DataType::Date64 => each!(Date64Type, |own| Scalar::Date(own.div_euclid(86_400_000))),
            DataType::Time32(TimeUnit::Second) => {
                each!(Time32SecondType, move |own| of_day(1, own.into()))
            }
            DataType::Time32(_) => {
                each!(Time32MillisecondType, move |own| of_day(1_000, own.into()))
            }
            DataType::Time64(TimeUnit::Microsecond) => {
                each!(Time64MicrosecondType, move |own| of_day(1_000_000, own))
            }
            DataType::Time64(_) => {
                each!(Time64NanosecondType, move |own| of_day(1_000_000_000, own))
            }
            DataType::Struct(ref fields) => Self::of_struct(fields, array.as_struct().columns()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Self::Nested(Group::List(list.value_offsets(), Column::of(list.values()).into()))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entry = [map.keys(), map.values()].map(Column::of);
                Self::Nested(Group::Map(map.value_offsets(), entry.into()))
            }
            _ => Self::Nested(Group::Unsupported(array.data_type())),
        }
    }

    fn each<T: Copy>(all: &'a [T], scalar: impl Fn(T) -> Scalar<'a> + 'a) -> Self {
        Self::Other(Box::new(move |row| scalar(all[row])))
    }
}

/// A struct, a list or a map in one row.
pub(super) struct Cell<'c, 'a> {
    group: &'c Group<'a>,
    row: usize,
}

impl Nested for Cell<'_, '_> {
    #[inline]
    fn visit<'de, V: Visitor<'de>>(self, wanted: Wanted, visitor: V) -> Outcome<V::Value> {
        let row = self.row;
        match (self.group, wanted) {
            (_, Wanted::Nothing) => visitor.visit_unit(),
            (Group::Struct(columns, names), Wanted::Struct(fields)) => {
                let picked = names.pick(fields, columns.iter().map(|(name, _)| *name))?;
                visitor.visit_map(Row { columns, row, keys: picked.iter().copied(), next: 0 })
            }
            (Group::Struct(columns, _), _) => {
                let keys = columns.iter().map(|(name, _)| *name).enumerate();
                let mut fields = Row { columns, row, keys, next: 0 };
                match wanted {
                    Wanted::Tuple => all_of(visitor.visit_seq(&mut fields)?, fields.keys.len()),
                    _ => visitor.visit_map(fields),
                }
            }
            (Group::List(..), Wanted::Struct(_)) => Err(Fault::new("it is a list, not a struct")),
            (Group::List(starts, item), _) => {
                let mut items = Items { key: item, value: item, rows: items_of(starts, row) };
                all_of(visitor.visit_seq(&mut items)?, items.rows.len())
            }
            (Group::Map(starts, entry), _) => visitor.visit_map(Items {
                key: &entry[0],
                value: &entry[1],
                rows: items_of(starts, row),
            }),
            (Group::Unsupported(of_type), _) => {
                Err(Fault::new(format!("values of type {of_type} cannot be read")))
            }
        }
    }
}

fn all_of<T>(value: T, left: usize) -> Outcome<T> {
    if left == 0 {
        Ok(value)
    } else {
        Err(Fault::new(format!("it has {left} more items than the type")))
    }
}

struct Row<'c, 'a, K> {
    columns: &'c [(&'a str, Column<'a>)],
    row: usize,
    /// The index of each column that is still to be read, and its field's name.
    keys: K,
    next: usize,
}

impl<'de, 'k, K: Iterator<Item = (usize, &'k str)>> de::MapAccess<'de> for Row<'_, '_, K> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let Some((index, field)) = self.keys.next() else { return Ok(None) };
        self.next = index;
        seed.deserialize(field.into_deserializer()).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        let (name, column) = &self.columns[self.next];
        seed.deserialize(column.datum(self.row)).map_err(|fault| fault.within(name))
    }
}

impl<'de, 'k, K: Iterator<Item = (usize, &'k str)>> de::SeqAccess<'de> for Row<'_, '_, K> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let Some((index, _)) = self.keys.next() else { return Ok(None) };
        self.next = index;
        de::MapAccess::next_value_seed(self, seed).map(Some)
    }
}

/// Those of a list have no use for `key`.
struct Items<'c, 'a> {
    key: &'c Column<'a>,
    value: &'c Column<'a>,
    rows: Range<usize>,
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        self.rows.next().map(|row| seed.deserialize(self.value.datum(row))).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rows.len())
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, '_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        self.rows.next().map(|row| seed.deserialize(self.key.datum(row))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        seed.deserialize(self.value.datum(self.rows.start - 1))
    }
}
