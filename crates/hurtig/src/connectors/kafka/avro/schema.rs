//! An Avro schema in the form in which values are read and written.

use std::{collections::HashMap, sync::OnceLock};

use apache_avro::schema::{InnerDecimalSchema, Name, Schema as Parsed, UuidSchema};
use serde_json::Value;

use super::derive::legal;
use crate::connectors::formats::binary::FieldNames;

/// The attribute under which the library passes a field's default through, unchecked.
const DEFAULT: &str = "hurtig.default";

/// Types refer to each other by their indices, since a record may hold itself.
pub(super) struct Schema {
    pub(super) types: Vec<Type>,
    pub(super) root: usize,
}

pub(super) enum Type {
    Null,
    Bool,
    Int,
    Long,
    Float,
    Double,
    String,
    /// With its size, if that is fixed.
    Bytes(Option<usize>),
    Decimal {
        precision: usize,
        scale: u8,
        size: Option<usize>,
    },
    Timestamp {
        per_second: i64,
        is_utc: bool,
    },
    Date,
    TimeOfDay {
        per_second: i64,
    },
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Record),
}

pub(super) struct Record {
    /// Without its namespace.
    pub(super) name: String,
    pub(super) fields: Vec<Field>,
    pub(super) read_as: FieldNames,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) of_type: usize,
    pub(super) default: Option<Value>,
    /// The name of a type's field that has been found to mean this one.
    pub(super) written_as: OnceLock<String>,
}

impl Schema {
    /// `references` define the names that the schema does not.
    pub(super) fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        let relaxed = |text: &str| {
            let mut schema = serde_json::from_str(text).map_err(|error| error.to_string())?;
            relax(&mut schema);
            Ok(schema.to_string())
        };
        let references: Vec<_> =
            references.iter().map(|own| relaxed(own)).collect::<Result<_, String>>()?;
        let (root, others) = Parsed::parse_str_with_list(&relaxed(text)?, references)
            .map_err(|error| error.to_string())?;
        let mut table = Table::default();
        others.iter().try_for_each(|other| table.add(other).map(drop))?;
        let root = table.add(&root)?;
        let types = table.types.into_iter().collect::<Option<_>>();
        Ok(Self { types: types.ok_or("it uses a name that it does not define")?, root })
    }

    /// Confluent's clients write a value that is only bytes without its length.
    pub(super) fn is_raw(&self) -> bool {
        matches!(self.types[self.root], Type::Bytes(None))
    }
}

/// Registries hold what Java accepts and the library does not: defaults of the wrong type, and
/// namespaces such as `my-db`. Neither has a say in a value's bytes.
fn relax(schema: &mut Value) {
    match schema {
        Value::String(name) => {
            let part = |own: &str| if own.is_empty() { String::new() } else { legal(own) };
            *name = Vec::from_iter(name.split('.').map(part)).join(".");
        }
        Value::Array(all) => all.iter_mut().for_each(relax),
        Value::Object(attributes) => {
            attributes.remove("aliases");
            if let Some(default) = attributes.remove("default") {
                attributes.insert(DEFAULT.into(), default);
            }
            for key in ["name", "namespace", "type", "items", "values", "fields"] {
                attributes.get_mut(key).into_iter().for_each(relax);
            }
        }
        _ => {}
    }
}

#[derive(Default)]
struct Table {
    /// A name may be used before its type is known.
    types: Vec<Option<Type>>,
    names: HashMap<Name, usize>,
}

impl Table {
    fn add(&mut self, parsed: &Parsed) -> Result<usize, String> {
        let next = self.types.len();
        let index =
            parsed.name().map_or(next, |own| *self.names.entry(own.clone()).or_insert(next));
        if index == next {
            self.types.push(None);
        }
        let timestamp = |per_second, is_utc| Type::Timestamp { per_second, is_utc };
        self.types[index] = Some(match parsed {
            Parsed::Ref { .. } => return Ok(index),
            Parsed::Null => Type::Null,
            Parsed::Boolean => Type::Bool,
            Parsed::Int => Type::Int,
            Parsed::Long => Type::Long,
            Parsed::Float => Type::Float,
            Parsed::Double => Type::Double,
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Type::String,
            Parsed::Bytes | Parsed::BigDecimal | Parsed::Uuid(UuidSchema::Bytes) => {
                Type::Bytes(None)
            }
            Parsed::Fixed(own) | Parsed::Duration(own) | Parsed::Uuid(UuidSchema::Fixed(own)) => {
                Type::Bytes(Some(own.size))
            }
            Parsed::Decimal(own) => Type::Decimal {
                precision: own.precision.get(),
                scale: own.scale.try_into().map_err(|_| "a decimal has a scale over 255")?,
                size: match &own.inner {
                    InnerDecimalSchema::Fixed(fixed) => Some(fixed.size),
                    InnerDecimalSchema::Bytes => None,
                },
            },
            Parsed::Date => Type::Date,
            Parsed::TimeMillis => Type::TimeOfDay { per_second: 1_000 },
            Parsed::TimeMicros => Type::TimeOfDay { per_second: 1_000_000 },
            Parsed::TimestampMillis => timestamp(1_000, true),
            Parsed::TimestampMicros => timestamp(1_000_000, true),
            Parsed::TimestampNanos => timestamp(1_000_000_000, true),
            Parsed::LocalTimestampMillis => timestamp(1_000, false),
            Parsed::LocalTimestampMicros => timestamp(1_000_000, false),
            Parsed::LocalTimestampNanos => timestamp(1_000_000_000, false),
            Parsed::Enum(own) => Type::Enum(own.symbols.clone()),
            Parsed::Array(own) => Type::Array(self.add(&own.items)?),
            Parsed::Map(own) => Type::Map(self.add(&own.types)?),
            Parsed::Union(own) => Type::Union(
                own.variants().iter().map(|branch| self.add(branch)).collect::<Result<_, _>>()?,
            ),
            Parsed::Record(own) => {
                let mut fields = Vec::new();
                for field in &own.fields {
                    fields.push(Field {
                        name: field.name.clone(),
                        of_type: self.add(&field.schema)?,
                        default: field.custom_attributes.get(DEFAULT).cloned(),
                        written_as: OnceLock::new(),
                    });
                }
                let name = own.name.name().to_owned();
                Type::Record(Record { name, fields, read_as: FieldNames::default() })
            }
        });
        Ok(index)
    }
}
