//! Takes records apart into columns.
//!
//! Parquet stores a nested value as its leaves, each with two levels: how much of the path to it is
//! defined, and in which list on that path it begins a new item. The columns are plain vectors until
//! a row group is written. So a bucket costs no encoder and no compressor, and its size is known.

use parquet::basic::Type as Physical;
use serde::Serialize;

use super::schema::{Kind, Node, Schema};
use crate::connectors::formats::binary::{
    Compound, Fault, Octets, Outcome, Parts, Scalar, Target, write,
};

pub(super) struct Columns {
    pub(super) leaves: Vec<Leaf>,
    /// How many they hold in all.
    pub(super) bytes: usize,
}

/// Levels that could only be 0 are left out.
pub(super) struct Leaf {
    pub(super) values: Values,
    pub(super) definitions: Vec<i16>,
    pub(super) repetitions: Option<Vec<i16>>,
}

pub(super) enum Values {
    Bool(Vec<bool>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    /// With where each value ends.
    Bytes(Vec<u8>, Vec<usize>),
}

impl Columns {
    pub(super) fn new(schema: &Schema) -> Self {
        let leaf = |&(physical, is_repeated): &(Physical, bool)| {
            let values = match physical {
                Physical::BOOLEAN => Values::Bool(Vec::new()),
                Physical::INT32 => Values::I32(Vec::new()),
                Physical::INT64 => Values::I64(Vec::new()),
                Physical::FLOAT => Values::F32(Vec::new()),
                Physical::DOUBLE => Values::F64(Vec::new()),
                _ => Values::Bytes(Vec::new(), Vec::new()),
            };
            Leaf { values, definitions: Vec::new(), repetitions: is_repeated.then(Vec::new) }
        };
        Self { leaves: schema.leaves.iter().map(leaf).collect(), bytes: 0 }
    }

    /// After an error the columns are uneven, and of no more use.
    #[inline]
    pub(super) fn push(&mut self, schema: &Schema, record: &impl Serialize) -> Outcome {
        write(record, Slot { node: &schema.root, columns: self, repetition: 0 })
    }
}

impl Leaf {
    /// Returns how many bytes they take.
    #[inline]
    fn push_levels(&mut self, definition: i16, repetition: i16) -> usize {
        self.definitions.push(definition);
        let Some(repetitions) = &mut self.repetitions else { return size_of::<i16>() };
        repetitions.push(repetition);
        2 * size_of::<i16>()
    }
}

/// The place of one value.
struct Slot<'a> {
    node: &'a Node,
    columns: &'a mut Columns,
    repetition: i16,
}

impl Slot<'_> {
    /// Adds a null or an empty list to each column under the node.
    fn push_nothing(self, definition: i16) {
        for leaf in &mut self.columns.leaves[self.node.leaves.clone()] {
            self.columns.bytes += leaf.push_levels(definition, self.repetition);
        }
    }

    /// For a field that serde has left out.
    #[cold]
    fn skip(self) -> Outcome {
        let Node { name, is_optional, defined, kind, .. } = self.node;
        if !is_optional && !matches!(kind, Kind::Repeated(_)) {
            let problem = "it is read but not written; make it an `Option`, or do not skip it";
            return Err(Fault::new(problem).within(name));
        }
        self.push_nothing(defined - i16::from(*is_optional));
        Ok(())
    }
}

#[cold]
fn mismatch() -> Fault {
    Fault::new("it is written as another type than it is read as, so it does not fit its column")
}

impl<'a> Target for Slot<'a> {
    type Parts = Group<'a>;

    #[inline]
    fn scalar(self, value: Scalar<'_>) -> Outcome {
        fn push<T>(values: &mut Vec<T>, value: T) -> usize {
            values.push(value);
            size_of::<T>()
        }
        let node = self.node;
        if node.is_optional && matches!(value, Scalar::Null) {
            self.push_nothing(node.defined - 1);
            return Ok(());
        }
        let leaf = &mut self.columns.leaves[node.leaves.start];
        let push_bytes = |all: &mut Vec<u8>, ends: &mut Vec<usize>, own: &[u8]| {
            all.extend_from_slice(own);
            own.len() + push(ends, all.len())
        };
        self.columns.bytes += match (value, node.kind, &mut leaf.values) {
            (Scalar::Integer(own), Kind::Integer(least, most), _) if own < least || own > most => {
                return Err(mismatch());
            }
            // An unsigned number is stored with the same bits.
            (Scalar::Integer(own), Kind::Integer(..), Values::I32(all)) => push(all, own as i32),
            (Scalar::Integer(own), Kind::Integer(..), Values::I64(all)) => push(all, own as i64),
            (Scalar::Bool(own), Kind::Bool, Values::Bool(all)) => push(all, own),
            (Scalar::Float(own), Kind::Float, Values::F64(all)) => push(all, own),
            (Scalar::Float(_), Kind::Float, Values::F32(all)) => push(all, value.to_f32()?),
            (Scalar::Text(own), Kind::Text, Values::Bytes(all, ends)) => {
                push_bytes(all, ends, own.as_bytes())
            }
            (Scalar::Bytes(own), Kind::Bytes, Values::Bytes(all, ends)) => {
                push_bytes(all, ends, own)
            }
            _ => return Err(mismatch()),
        };
        if node.defined > 0 {
            self.columns.bytes += leaf.push_levels(node.defined, self.repetition);
        }
        Ok(())
    }

    #[inline]
    fn begin(self, compound: Compound) -> Outcome<Group<'a>> {
        match (compound, self.node.kind, self.node.children.len()) {
            (Compound::Struct(_) | Compound::List, Kind::Struct, _)
            | (Compound::List, Kind::Repeated(_), 1)
            | (Compound::Map, Kind::Repeated(_), 2)
            | (Compound::List, Kind::Bytes, _) => Ok(Group { slot: self, count: 0 }),
            _ => Err(mismatch()),
        }
    }
}

struct Group<'a> {
    slot: Slot<'a>,
    /// How many parts it has had.
    count: usize,
}

impl<'a> Group<'a> {
    #[inline]
    fn next<'b>(&'b mut self, node: &'a Node, repetition: i16) -> Slot<'b> {
        self.count += 1;
        Slot { node, columns: self.slot.columns, repetition }
    }
}

impl Parts for Group<'_> {
    #[inline]
    fn item<V: Serialize + ?Sized>(&mut self, value: &V) -> Outcome {
        let Slot { node: Node { kind, children, leaves, .. }, repetition, .. } = self.slot;
        if let Kind::Repeated(level) = *kind {
            let repetition = if self.count < children.len() { repetition } else { level };
            write(value, self.next(&children[self.count % children.len()], repetition))
        } else if let (Kind::Bytes, Values::Bytes(all, _)) =
            (kind, &mut self.slot.columns.leaves[leaves.start].values)
        {
            self.count += 1;
            write(value, Octets(all))
        } else {
            let child = children.get(self.count).ok_or_else(mismatch)?;
            write(value, self.next(child, repetition)).map_err(|fault| fault.within(&child.name))
        }
    }

    #[inline]
    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Outcome {
        let Slot { node: Node { children, .. }, repetition, .. } = self.slot;
        let Some(skipped) = children[self.count..].iter().position(|own| own.name == name) else {
            let problem = "it is written but not read, so it has no column; do both or neither";
            return Err(Fault::new(problem).within(name));
        };
        for _ in 0..skipped {
            self.next(&children[self.count], repetition).skip()?;
        }
        write(value, self.next(&children[self.count], repetition))
            .map_err(|fault| fault.within(name))
    }

    #[inline]
    fn end(mut self) -> Outcome {
        let Slot { node, repetition, .. } = self.slot;
        match node.kind {
            Kind::Repeated(_) if self.count == 0 => self.slot.push_nothing(node.defined),
            Kind::Repeated(_) => {}
            Kind::Bytes => {
                self.slot.columns.bytes += self.count;
                self.slot.scalar(Scalar::Bytes(&[]))?;
            }
            _ => {
                for child in &node.children[self.count..] {
                    self.next(child, repetition).skip()?;
                }
            }
        }
        Ok(())
    }
}
