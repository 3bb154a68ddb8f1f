//! The schema with which a type is written, unless one is given.

use serde_json::{Value, json};

use crate::connectors::formats::binary::{Fault, Field, Outcome, Shape};

pub(super) fn schema_of(shape: &Shape) -> Outcome<String> {
    Ok(Names::default().schema(shape)?.to_string())
}

/// The types that have been defined. Avro allows that once for each name.
#[derive(Default)]
struct Names<'a>(Vec<(String, &'a Shape)>);

impl<'a> Names<'a> {
    fn schema(&mut self, shape: &'a Shape) -> Outcome<Value> {
        let refused = |what| {
            Fault::new(format!("no schema can be made for {what}; give one with `Avro::schema`"))
        };
        if let Some((name, _)) = self.0.iter().find(|(_, own)| *own == shape) {
            return Ok(json!(name));
        }
        Ok(match shape {
            Shape::Bool => json!("boolean"),
            Shape::Integer { bits: ..32, .. } | Shape::Integer { bits: 32, is_signed: true } => {
                json!("int")
            }
            Shape::Integer { .. } => json!("long"),
            Shape::F32 => json!("float"),
            Shape::F64 => json!("double"),
            Shape::Bytes => json!("bytes"),
            Shape::Moment => json!({"type": "long", "logicalType": "timestamp-millis"}),
            Shape::Optional(_) => json!(["null", self.schema(shape.required().1)?]),
            Shape::List(item) => json!({"type": "array", "items": self.schema(item)?}),
            Shape::Map(entry) if matches!(entry[0], Shape::Text | Shape::Symbols(..)) => {
                json!({"type": "map", "values": self.schema(&entry[1])?})
            }
            Shape::Map(_) => return Err(Fault::new("the keys of an Avro map must be text")),
            Shape::Symbols(name, symbols) if symbols.iter().all(|own| legal(own) == *own) => {
                json!({"type": "enum", "name": self.define(name, shape), "symbols": symbols})
            }
            Shape::Text | Shape::Symbols(..) => json!("string"),
            Shape::Struct(name, fields) => self.record(name, shape, fields)?,
            Shape::Tuple(fields) => self.record("Tuple", shape, fields)?,
            Shape::Unknown(what) => return Err(refused(what)),
        })
    }

    fn record(&mut self, name: &str, shape: &'a Shape, fields: &'a [Field]) -> Outcome<Value> {
        let name = self.define(name, shape);
        let field = |Field { name, shape, .. }: &'a Field| {
            let schema = self.schema(shape).map_err(|fault| fault.within(name))?;
            let mut field = json!({"name": legal(name), "type": schema});
            if shape.required().0 {
                // With a default, a registry takes the field's addition for compatible.
                field["default"] = Value::Null;
            }
            Ok(field)
        };
        let fields: Vec<_> =
            fields.iter().filter(|own| !own.is_alias).map(field).collect::<Outcome<_>>()?;
        Ok(json!({"type": "record", "name": name, "fields": fields}))
    }

    /// Different types of one name, such as those of a generic struct, are numbered.
    fn define(&mut self, name: &str, shape: &'a Shape) -> String {
        let (stem, mut number) = (legal(name), 1);
        let mut name = stem.clone();
        while self.0.iter().any(|(own, _)| *own == name) {
            number += 1;
            name = format!("{stem}{number}");
        }
        self.0.push((name.clone(), shape));
        name
    }
}

/// Avro's names have only ASCII letters, digits and underscores, and no digit first.
pub(super) fn legal(name: &str) -> String {
    let name = name.replace(|own: char| !own.is_ascii_alphanumeric(), "_");
    if name.starts_with(|own: char| !own.is_ascii_digit()) { name } else { format!("_{name}") }
}
