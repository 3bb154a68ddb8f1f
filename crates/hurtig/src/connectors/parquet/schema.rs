//! The schema with which a record type is written.

use std::{ops::Range, sync::Arc};

use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Physical},
    schema::types::{Type, TypePtr},
};

use crate::connectors::formats::binary::{Fault, Field, Outcome, Shape};

pub(super) struct Schema {
    pub(super) root: Node,
    pub(super) parquet: TypePtr,
    /// The type of each column that holds values, and whether it is inside a list or a map.
    pub(super) leaves: Vec<(Physical, bool)>,
}

/// A field at any depth. Its levels are those of Parquet's encoding of nested values.
pub(super) struct Node {
    pub(super) name: String,
    pub(super) is_optional: bool,
    /// The definition level where it is not null.
    pub(super) defined: i16,
    pub(super) leaves: Range<usize>,
    pub(super) kind: Kind,
    pub(super) children: Vec<Self>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Bool,
    /// With its least and its greatest value.
    Integer(i128, i128),
    Float,
    Text,
    Bytes,
    Struct,
    /// A list, or with two children a map. This is the repetition level of all items but the first.
    Repeated(i16),
}

/// Those of a node's parent.
#[derive(Clone, Copy, Default)]
struct Levels {
    defined: i16,
    repeated: i16,
}

impl Schema {
    pub(super) fn of(shape: &Shape) -> Outcome<Self> {
        if !matches!(shape, Shape::Struct(..) | Shape::Tuple(_)) {
            return Err(Fault::new("a record must be a tuple, or a struct without `flatten`"));
        }
        let mut leaves = Vec::new();
        let (root, group) = node("schema", shape, Levels::default(), &mut leaves)?;
        let message = Type::group_type_builder("schema").with_fields(group.get_fields().to_vec());
        Ok(Self { root, parquet: Arc::new(message.build().map_err(Fault::new)?), leaves })
    }
}

fn node(
    name: &str,
    shape: &Shape,
    mut levels: Levels,
    leaves: &mut Vec<(Physical, bool)>,
) -> Outcome<(Node, TypePtr)> {
    let ((is_optional, shape), first) = (shape.required(), leaves.len());
    let repetition = if is_optional { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    levels.defined += i16::from(is_optional);
    let inner = Levels { defined: levels.defined + 1, repeated: levels.repeated + 1 };
    let group = |name, repetition, fields| {
        Type::group_type_builder(name).with_repetition(repetition).with_fields(fields)
    };
    let repeated = |logical, middle, parts: Vec<(Node, TypePtr)>| {
        let (children, types) = parts.into_iter().unzip();
        let outer = group(middle, Repetition::REPEATED, types).build().and_then(|middle| {
            group(name, repetition, vec![middle.into()]).with_logical_type(Some(logical)).build()
        });
        (Kind::Repeated(inner.repeated), children, outer)
    };
    let (kind, children, built) = match shape {
        Shape::Struct(_, fields) | Shape::Tuple(fields) if !fields.is_empty() => {
            let child = |Field { name, shape, .. }: &Field| {
                node(name, shape, levels, leaves).map_err(|fault| fault.within(name))
            };
            let (children, types) =
                fields.iter().filter(|own| !own.is_alias).map(child).collect::<Outcome<_>>()?;
            (Kind::Struct, children, group(name, repetition, types).build())
        }
        Shape::List(item) => {
            repeated(LogicalType::List, "list", vec![node("element", item, inner, leaves)?])
        }
        Shape::Map(entry) if !entry[0].required().0 => {
            let key = node("key", &entry[0], inner, leaves)?;
            repeated(
                LogicalType::Map,
                "key_value",
                vec![key, node("value", &entry[1], inner, leaves)?],
            )
        }
        _ => {
            let (kind, physical, logical) = leaf(shape)?;
            leaves.push((physical, levels.repeated > 0));
            let leaf = Type::primitive_type_builder(name, physical).with_repetition(repetition);
            (kind, Vec::new(), leaf.with_logical_type(logical).build())
        }
    };
    let (name, defined, leaves) = (name.to_owned(), levels.defined, first..leaves.len());
    let node = Node { name, is_optional, defined, leaves, kind, children };
    Ok((node, built.map_err(Fault::new)?.into()))
}

fn leaf(shape: &Shape) -> Outcome<(Kind, Physical, Option<LogicalType>)> {
    let refused = |what| {
        Fault::new(format!("Parquet has no type for {what}; turn it into a `String` or a struct"))
    };
    Ok(match *shape {
        Shape::Bool => (Kind::Bool, Physical::BOOLEAN, None),
        Shape::Integer { bits, is_signed } => {
            let least = if is_signed { -1 << (bits - 1) } else { 0 };
            let physical = if bits > 32 { Physical::INT64 } else { Physical::INT32 };
            let logical = LogicalType::integer(bits as i8, is_signed);
            let is_plain = is_signed && bits >= 32;
            (
                Kind::Integer(least, least + (1 << bits) - 1),
                physical,
                (!is_plain).then_some(logical),
            )
        }
        Shape::Moment => {
            let logical = LogicalType::timestamp(true, TimeUnit::MILLIS);
            (Kind::Integer(i64::MIN.into(), i64::MAX.into()), Physical::INT64, Some(logical))
        }
        Shape::F32 => (Kind::Float, Physical::FLOAT, None),
        Shape::F64 => (Kind::Float, Physical::DOUBLE, None),
        Shape::Text | Shape::Symbols(..) => {
            (Kind::Text, Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
        Shape::Bytes => (Kind::Bytes, Physical::BYTE_ARRAY, None),
        Shape::Unknown(what) => return Err(refused(what)),
        Shape::Map(_) => return Err(refused("a map whose keys may be `None`")),
        _ => return Err(refused("a struct without fields")),
    })
}
