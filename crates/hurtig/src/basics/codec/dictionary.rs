//! The names behind the numbers of shapes.

use std::{cell::Cell, ops::Range};

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Fault;
use crate::basics::error::Error;

/// The least fixed number. All of them, and twice each plus 1, take five bytes.
pub(super) const FIXED_BASE: u64 = 1 << 38;

#[derive(Clone, Default)]
pub(crate) struct Dictionary {
    /// The names of all shapes, end to end.
    pub(super) names: Vec<String>,
    pub(super) shapes: HashMap<u64, Shape>,
}

#[derive(Clone)]
pub(super) struct Shape {
    pub(super) names: Range<usize>,
    /// The last list of fields found equal to the names, to spare comparing them again.
    pub(super) fields: Cell<Option<&'static [&'static str]>>,
}

impl Dictionary {
    /// Gives each shape its fixed number.
    pub(crate) fn of<'a>(shapes: impl IntoIterator<Item = &'a Vec<String>>) -> Result<Self, Error> {
        let mut dictionary = Self::default();
        for names in shapes {
            dictionary.define(fixed_number(names), names).map_err(|fault| fault.0)?;
        }
        Ok(dictionary)
    }

    pub(crate) fn shapes(&self) -> impl Iterator<Item = Vec<String>> {
        self.shapes.values().map(|shape| self.names[shape.names.clone()].to_vec())
    }

    pub(super) fn define(&mut self, number: u64, names: &[impl AsRef<str>]) -> Result<(), Fault> {
        let names: Vec<_> = names.iter().map(|name| name.as_ref().to_owned()).collect();
        match self.shapes.get(&number).map(|shape| &self.names[shape.names.clone()]) {
            Some(known) if known == names => {}
            Some(known) => {
                return Err(Fault::new(format_args!(
                    "the names {known:?} and {names:?} have the same hash; rename one"
                )));
            }
            None => {
                let start = self.names.len();
                self.names.extend(names);
                let shape = Shape { names: start..self.names.len(), fields: Cell::new(None) };
                self.shapes.insert(number, shape);
            }
        }
        Ok(())
    }
}

pub(super) fn fixed_number(names: &[impl AsRef<str>]) -> u64 {
    let bytes: Vec<_> = names.iter().flat_map(|name| name.as_ref().bytes().chain([0xFF])).collect();
    FIXED_BASE | (xxh3_64(&bytes) % FIXED_BASE)
}
