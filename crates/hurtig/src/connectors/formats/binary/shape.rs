//! The structure of a record type, as its `Deserialize` reveals it.

use serde::de::DeserializeOwned;

use super::{
    MAX_DEPTH,
    probe::{Answer, Probe, Step},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    Bool,
    Integer {
        bits: u8,
        is_signed: bool,
    },
    F32,
    F64,
    Text,
    Bytes,
    Moment,
    Optional(Box<Self>),
    List(Box<Self>),
    Map(Box<[Self; 2]>),
    Struct(&'static str, Vec<Field>),
    /// Its fields are called `f0`, `f1` and so on, as in Flink.
    Tuple(Vec<Field>),
    /// An enum whose variants hold nothing.
    Symbols(&'static str, &'static [&'static str]),
    /// What it is, for which no schema can be made.
    Unknown(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    /// Whether it is another name for a field, which is read but never written.
    pub(crate) is_alias: bool,
}

impl Shape {
    pub(crate) fn of<T: DeserializeOwned>() -> Self {
        let ask = |path: &[Step]| T::deserialize(Probe(path)).err().unwrap_or(Answer::Nothing);
        Tracer { ask, path: Vec::new(), types: Vec::new() }.shape()
    }

    /// Whether it may be absent, and what it is if not.
    pub(crate) fn required(&self) -> (bool, &Self) {
        match self {
            Self::Optional(inner) => (true, inner.required().1),
            other => (false, other),
        }
    }
}

struct Tracer {
    ask: fn(&[Step]) -> Answer,
    path: Vec<Step>,
    /// The structs and tuples along the path.
    types: Vec<&'static str>,
}

impl Tracer {
    fn shape(&mut self) -> Shape {
        const RECURSIVE: Shape =
            Shape::Unknown("a type that holds itself, or is nested too deeply");
        match (self.ask)(&self.path) {
            _ if self.path.len() > MAX_DEPTH => RECURSIVE,
            Answer::Struct { id, .. } | Answer::Tuple { id, .. } if self.types.contains(&id) => {
                RECURSIVE
            }
            Answer::Plain(shape) => shape,
            Answer::Optional => Shape::Optional(self.child(0).into()),
            Answer::List => match self.child(0) {
                Shape::Integer { bits: 8, is_signed: false } => Shape::Bytes,
                item => Shape::List(item.into()),
            },
            Answer::Map => match [self.child(0), self.child(1)] {
                [Shape::Unknown(_), _] => Shape::Unknown("a struct with `flatten`"),
                entry => Shape::Map(entry.into()),
            },
            Answer::Struct { id, name, fields } => {
                Shape::Struct(name, self.fields(id, fields.iter().map(|own| own.to_string())))
            }
            Answer::Tuple { id, length } => {
                Shape::Tuple(self.fields(id, (0..length).map(|index| format!("f{index}"))))
            }
            Answer::Enum { name, variants } => {
                let is_unit = |index| matches!(self.answer(Step::Into(index)), Answer::Yes);
                match (0..variants.len()).all(is_unit) {
                    true => Shape::Symbols(name, variants),
                    false => Shape::Unknown("an enum that holds data"),
                }
            }
            // Decimal numbers take text or numbers, and write text.
            Answer::Any => match [Step::Text, Step::Bool].map(|step| self.answer(step)) {
                [Answer::Yes, Answer::Nothing] => Shape::Text,
                _ => Shape::Unknown("a value of no fixed type"),
            },
            _ => Shape::Unknown("a type that does not tell its structure"),
        }
    }

    fn fields(&mut self, id: &'static str, names: impl Iterator<Item = String>) -> Vec<Field> {
        self.types.push(id);
        let field = |(index, name): (usize, String)| Field {
            is_alias: matches!(self.answer(Step::Twice(index)), Answer::Named(own) if own != name),
            shape: self.child(index),
            name,
        };
        let fields = names.enumerate().map(field).collect();
        self.types.pop();
        fields
    }

    fn child(&mut self, index: usize) -> Shape {
        self.path.push(Step::Into(index));
        let shape = self.shape();
        self.path.pop();
        shape
    }

    fn answer(&self, step: Step) -> Answer {
        (self.ask)(&[&self.path[..], &[step]].concat())
    }
}
