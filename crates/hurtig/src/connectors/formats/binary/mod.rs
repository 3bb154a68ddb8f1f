//! What Parquet and Avro share: formats whose values have types of their own, and a schema.
//!
//! A [`Shape`] is what a record type asks of serde, from which a schema is made. A format reads by
//! making a [`Datum`] and writes by being a [`Target`], and so need not know serde's many methods.
//! The rules by which a stored value becomes a field's are those of [`Scalar`], in both formats.

#![cfg_attr(
    not(all(feature = "avro", feature = "parquet")),
    allow(dead_code, unused_imports, reason = "each format uses a part")
)]

mod datum;
mod probe;
mod scalar;
mod shape;
mod target;

use std::fmt;

pub(crate) use datum::{Datum, FieldNames, Nested, Wanted};
pub(crate) use scalar::Scalar;
use serde::{de, ser};
pub(crate) use shape::{Field, Shape};
pub(crate) use target::{Compound, Octets, Parts, Target, write};

/// How deep lists, maps and structs may be nested.
pub(crate) const MAX_DEPTH: usize = 64;

pub(crate) type Outcome<T = ()> = Result<T, Fault>;

/// What is wrong with a value, and where in its record it is.
#[derive(Debug)]
pub(crate) struct Fault(Box<Details>);

#[derive(Debug)]
struct Details {
    /// Innermost first.
    path: Vec<String>,
    message: String,
    missing: Option<&'static str>,
}

impl Fault {
    #[cold]
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { path: Vec::new(), message: message.to_string(), missing: None }))
    }

    /// Says that the value is, or is inside, the field of this name.
    #[cold]
    pub(crate) fn within(mut self, name: &str) -> Self {
        self.0.path.push(name.to_owned());
        self
    }

    /// The field of the record itself for which there is no value, if that is the fault.
    pub(crate) fn missing(&self) -> Option<&'static str> {
        self.0.missing.filter(|_| self.0.path.is_empty())
    }

    /// The message, after the path. `noun` is the format's word for a field.
    pub(crate) fn explain(&self, noun: &str) -> String {
        let path: Vec<_> = self.0.path.iter().rev().map(String::as_str).collect();
        match path.is_empty() {
            true => self.0.message.clone(),
            false => format!("{noun} `{}`: {}", path.join("."), self.0.message),
        }
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn missing_field(field: &'static str) -> Self {
        let mut fault =
            Self::new(format!("it has no `{field}`; make that an `Option`, or give it a default"));
        fault.0.missing = Some(field);
        fault
    }
}

impl ser::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl std::error::Error for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explain("field"))
    }
}
