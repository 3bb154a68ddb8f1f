//! Writes a value by a schema, whose fields may have another order or spelling than the type's.

mod scalars;

use std::ops::Range;

use scalars::{push_long, push_scalar};
use serde::Serialize;
use serde_json::Value;

use super::schema::{Field, Record, Schema, Type};
use crate::connectors::formats::{
    binary::{Compound, Fault, Octets, Outcome, Parts, Scalar, Target, write},
    names::{Pairs, variant_like},
};

pub(super) fn write_all(schema: &Schema, value: &impl Serialize, out: &mut Vec<u8>) -> Outcome {
    let start = out.len();
    write(value, Slot::new(&schema.types, &schema.types[schema.root], out))?;
    if schema.is_raw() {
        let length_bytes = out[start..].iter().take_while(|byte| **byte >= 0x80).count() + 1;
        out.drain(start..start + length_bytes);
    }
    Ok(())
}

struct Slot<'a> {
    types: &'a [Type],
    of_type: &'a Type,
    out: &'a mut Vec<u8>,
    /// The outermost struct or variant that the value is wrapped in.
    wrapper: Option<&'static str>,
    is_moment: bool,
}

impl<'a> Slot<'a> {
    #[inline]
    fn new(types: &'a [Type], of_type: &'a Type, out: &'a mut Vec<u8>) -> Self {
        Self { types, of_type, out, wrapper: None, is_moment: false }
    }

    /// The branch of a union for a value with parts. Of several records, it is the one of that name.
    fn branch(&self, branches: &[usize], compound: Compound) -> Option<usize> {
        let find = |fits: &dyn Fn(&Type) -> bool| {
            let mut fitting = (0..branches.len()).filter(|&at| fits(&self.types[branches[at]]));
            fitting.next().filter(|_| fitting.next().is_none())
        };
        let named = |name| {
            find(
                &|own| matches!(own, Type::Record(own) if variant_like(&[&own.name], name).is_some()),
            )
        };
        let best = match compound {
            Compound::List => find(&|own| matches!(own, Type::Array(_)))
                .or_else(|| find(&|own| matches!(own, Type::Bytes(_)))),
            Compound::Map => find(&|own| matches!(own, Type::Map(_))),
            Compound::Struct(name) => self.wrapper.and_then(named).or_else(|| named(name)),
        };
        best.or_else(|| find(&|own| matches!(own, Type::Record(_))))
    }
}

impl<'a> Target for Slot<'a> {
    type Parts = Group<'a>;

    #[inline]
    fn scalar(self, value: Scalar<'_>) -> Outcome {
        push_scalar(self.types, self.of_type, value, self.is_moment, self.out)
    }

    #[inline]
    fn begin(mut self, compound: Compound) -> Outcome<Group<'a>> {
        if let Type::Union(branches) = self.of_type {
            let branch = self.branch(branches, compound);
            let branch =
                branch.ok_or_else(|| Fault::new("no one branch of the union is for it"))?;
            push_long(branch as i64, self.out);
            self.of_type = &self.types[branches[branch]];
        }
        match (self.of_type, compound) {
            (Type::Record(_), _)
            | (Type::Array(_) | Type::Bytes(_), Compound::List)
            | (Type::Map(_), Compound::Map) => {}
            _ => return Err(Fault::new("the schema has another type there")),
        }
        let (start, is_keyed) = (self.out.len(), compound == Compound::Map);
        Ok(Group { slot: self, start, count: 0, is_keyed, key: None, strays: Vec::new() })
    }

    #[inline]
    fn wrapped_in(self, name: &'static str) -> Self {
        Self { wrapper: self.wrapper.or(Some(name)), is_moment: name == "Moment", ..self }
    }
}

struct Group<'a> {
    slot: Slot<'a>,
    start: usize,
    /// How many parts it has had; of a record, how many fields that are in their places.
    count: usize,
    /// Whether it is a map to serde, as a struct with `flatten` is.
    is_keyed: bool,
    /// The field whose value comes next, in such a struct.
    key: Option<usize>,
    /// The fields from the first on that came out of turn, and where they are for now.
    strays: Vec<(usize, Range<usize>)>,
}

impl Group<'_> {
    #[inline]
    fn push<V: Serialize + ?Sized>(&mut self, of_type: &Type, value: &V) -> Outcome {
        write(value, Slot::new(self.slot.types, of_type, self.slot.out))
    }

    #[inline]
    fn index_of(&self, record: &Record, name: &str) -> Outcome<usize> {
        let is_known = |at: &usize| {
            let field = &record.fields[*at];
            field.name == name || field.written_as.get().is_some_and(|own| own == name)
        };
        let mut indices = (self.count..record.fields.len()).chain(0..self.count);
        indices.find(is_known).map_or_else(|| similar_field(record, name), Ok)
    }

    #[inline]
    fn push_field<V: Serialize + ?Sized>(
        &mut self,
        record: &Record,
        index: usize,
        value: &V,
    ) -> Outcome {
        let field = record.fields.get(index).ok_or_else(|| Fault::new("it has too many items"))?;
        let start = self.slot.out.len();
        self.push(&self.slot.types[field.of_type], value).map_err(|own| own.within(&field.name))?;
        if index == self.count && self.strays.is_empty() {
            self.count += 1;
        } else if index < self.count || self.strays.iter().any(|(own, _)| *own == index) {
            return Err(Fault::new("two fields mean it").within(&field.name));
        } else {
            self.strays.push((index, start..self.slot.out.len()));
        }
        Ok(())
    }

    /// A default is spelt as the type under a logical one is, and bytes as a character each.
    fn push_default(&mut self, Field { of_type, default, .. }: &Field) -> Outcome {
        match (&self.slot.types[*of_type], default) {
            (Type::Timestamp { .. } | Type::Date | Type::TimeOfDay { .. }, _) => {
                self.push(&Type::Long, default)
            }
            (&(Type::Bytes(size) | Type::Decimal { size, .. }), Some(Value::String(text))) => {
                self.push(&Type::Bytes(size), &Vec::from_iter(text.chars().map(u32::from)))
            }
            (of_type, _) => self.push(of_type, default),
        }
    }

    /// Appends the remaining fields in their order, and removes them from where they were.
    fn reorder(&mut self, record: &Record) -> Outcome {
        let end = self.slot.out.len();
        for (index, field) in record.fields.iter().enumerate().skip(self.count) {
            if let Some((_, bytes)) = self.strays.iter().find(|(own, _)| *own == index) {
                self.slot.out.extend_from_within(bytes.clone());
            } else if self.push_default(field).is_err() {
                let problem = "the record lacks it, and the schema has no default that can be used";
                return Err(Fault::new(problem).within(&field.name));
            }
        }
        self.slot.out.drain(self.strays.first().map_or(end, |(_, bytes)| bytes.start)..end);
        Ok(())
    }

    /// Puts a count in front of what has been written.
    #[inline]
    fn insert_count(&mut self, count: usize) {
        let (end, out) = (self.slot.out.len(), &mut *self.slot.out);
        push_long(count as i64, out);
        let width = out.len() - end;
        out[self.start..].rotate_right(width);
    }
}

#[cold]
fn similar_field(record: &Record, name: &str) -> Outcome<usize> {
    match Pairs::of(&[name], record.fields.iter().map(|field| &field.name)) {
        Pairs { columns, clash: None } if !columns.is_empty() => {
            record.fields[columns[0].0].written_as.get_or_init(|| name.to_owned());
            Ok(columns[0].0)
        }
        _ => {
            Err(Fault::new("the schema has no such field, so its value would be lost").within(name))
        }
    }
}

impl Parts for Group<'_> {
    #[inline]
    fn item<V: Serialize + ?Sized>(&mut self, value: &V) -> Outcome {
        match self.slot.of_type {
            Type::Record(record) if self.is_keyed => match self.key.take() {
                Some(index) => self.push_field(record, index, value),
                None => {
                    let key = serde_json::to_value(value).unwrap_or_default();
                    self.key = Some(self.index_of(record, key.as_str().unwrap_or_default())?);
                    Ok(())
                }
            },
            Type::Record(record) => self.push_field(record, self.count, value),
            of_type => {
                self.count += 1;
                match *of_type {
                    Type::Map(_) if self.count % 2 == 1 => self.push(&Type::String, value),
                    Type::Array(item) | Type::Map(item) => self.push(&self.slot.types[item], value),
                    _ => write(value, Octets(self.slot.out)),
                }
            }
        }
    }

    #[inline]
    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Outcome {
        let Type::Record(record) = self.slot.of_type else { unreachable!("a struct is a record") };
        self.push_field(record, self.index_of(record, name)?, value)
    }

    #[inline]
    fn end(mut self) -> Outcome {
        match *self.slot.of_type {
            Type::Record(ref record) if self.count < record.fields.len() => self.reorder(record)?,
            Type::Record(_) => {}
            Type::Bytes(None) => self.insert_count(self.count),
            Type::Bytes(Some(size)) if size == self.count => {}
            Type::Bytes(Some(size)) => {
                return Err(Fault::new(format!("it must have {size} bytes")));
            }
            _ => {
                if self.count > 0 {
                    self.insert_count(self.count >> usize::from(self.is_keyed));
                }
                self.slot.out.push(0);
            }
        }
        Ok(())
    }
}
