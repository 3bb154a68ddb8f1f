//! A row of the table of cases.

use std::fmt;

use hurtig::prelude::*;

use crate::input::{GRAIN, Input, Job, Record};

pub(crate) struct Case {
    /// One that starts with `batch-` runs in batch mode.
    pub(crate) name: &'static str,
    kind: Kind,
    /// How many outputs are right.
    pub(crate) outputs: fn(Input) -> u64,
    pub(crate) job: fn(&Job) -> Stream<Record>,
    /// The case whose files it reads.
    pub(crate) reads: Option<&'static str>,
}

/// The records of a small run, and the variants that can matter. `bench/costs.py` defines those.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    records: u64,
    variants: &'static str,
}

/// Records stay on their worker.
pub(crate) const LOCAL: Kind = Kind { records: 160 * GRAIN, variants: "even" };
/// They are read or written.
pub(crate) const IO: Kind = Kind { records: 48 * GRAIN, variants: "even" };
/// They change workers.
pub(crate) const MOVED: Kind = Kind { records: 80 * GRAIN, variants: "even processes" };
/// There is state without a key.
pub(crate) const SAVED: Kind = Kind { records: 32 * GRAIN, variants: "even checkpoints processes" };
/// A key's state has a fixed size.
pub(crate) const KEYED: Kind = Kind { records: 24 * GRAIN, variants: "even skew disk processes" };
/// It grows with the key's records.
pub(crate) const GROWING: Kind =
    Kind { records: 12 * GRAIN, variants: "even skew disk skew+disk skew+checkpoints processes" };
/// Records are held until the input ends.
pub(crate) const HELD: Kind =
    Kind { records: 16 * GRAIN, variants: "even skew disk skew+disk processes" };
/// The same without a key.
pub(crate) const HELD_WHOLE: Kind = Kind { variants: "even disk processes", ..HELD };

impl Kind {
    /// For a job that does several times the usual work for a record.
    pub(crate) const fn slow(self) -> Self {
        Self { records: self.records / 4, ..self }
    }
}

pub(crate) fn case(
    name: &'static str,
    kind: Kind,
    outputs: fn(Input) -> u64,
    job: fn(&Job) -> Stream<Record>,
) -> Case {
    Case { name, kind, outputs, job, reads: None }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.name, self.kind.records, self.kind.variants)
    }
}
