//! The timestamp of the dataflow: a position in one sequential order of all the job's work.
//!
//! A stamp is a path, compared like a word in a dictionary. It starts with a round, and each
//! further step names the stage, the instance and the part that worked on what came before:
//!
//! ```text
//! 7 / source.0.0                  the blocks of a file that round 7 deals out
//! 7 / source.0.0 / parse.0.0      the records of the first block
//! 7 / source.0.0 / parse.1.0      the records of the second, which has too many for one part,
//! 7 / source.0.0 / parse.1.1      and the rest of them
//! 7 / count.0.0                   what the first counting instance has at the end of the round
//! ```
//!
//! Stages are numbered so that each comes after those that feed it. Hence everything that a stage
//! receives in a round sorts before its own end of that round, and a piece of work sorts after
//! all that it depends on.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use timely::{
    order::{PartialOrder, TotalOrder},
    progress::{PathSummary, Timestamp, timestamp::Refines},
};

pub(crate) type Round = u64;

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp(SmallVec<[u64; 4]>);

/// A step is 16 bits of stage, 16 of instance and 32 of part. Instances count from 1 here, which
/// leaves 0 for work that comes before all of them.
fn step(stage: usize, instance: usize) -> u64 {
    ((stage as u64) << 48) | ((instance as u64) << 32)
}

impl Stamp {
    pub(super) fn of_round(round: Round) -> Self {
        Self(smallvec![round])
    }

    pub(super) fn round(&self) -> Round {
        self.0.first().copied().unwrap_or(0)
    }

    /// The first part of an instance's work on what has this stamp.
    pub(super) fn then(&self, stage: usize, instance: usize) -> Self {
        let mut stamp = self.clone();
        stamp.0.push(step(stage, instance + 1));
        stamp
    }

    /// After all of a stage's input in this round, and before any of its instances ends the round.
    pub(super) fn turn(round: Round, stage: usize) -> Self {
        Self(smallvec![round, step(stage, 0)])
    }

    /// Within this turn, the place of work that was put off. The `queue`s come one after another,
    /// and within each the work keeps the order of its `original` stamps.
    pub(super) fn resumed(&self, queue: u64, original: &Self) -> Self {
        Self(self.0.iter().copied().chain([queue]).chain(original.0.iter().copied()).collect())
    }

    /// A stamp no later than this one, which all instances share while they are on their first part
    /// of the same work.
    pub(super) fn shared(&self) -> Self {
        let mut stamp = self.clone();
        if let Some(step) = stamp.0.last_mut().filter(|step| **step as u32 == 0) {
            *step &= u64::MAX << 48;
        }
        stamp
    }

    pub(super) fn next_part(&self) -> Self {
        let mut stamp = self.clone();
        *stamp.0.last_mut().expect("a position has a step") += 1;
        stamp
    }
}

impl Clone for Stamp {
    /// Timely clones stamps freely, and the derived `clone` would copy step by step.
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl PartialOrder for Stamp {
    fn less_equal(&self, other: &Self) -> bool {
        self <= other
    }
}

impl TotalOrder for Stamp {}

impl Timestamp for Stamp {
    type Summary = Unchanged;

    fn minimum() -> Self {
        Self::default()
    }
}

impl Refines<()> for Stamp {
    fn to_inner((): ()) -> Self {
        Self::minimum()
    }

    fn to_outer(self) {}

    fn summarize(_: Unchanged) {}
}

/// The graph has no loops, so no path promises to advance a stamp.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unchanged;

impl PartialOrder for Unchanged {
    fn less_equal(&self, _: &Self) -> bool {
        true
    }
}

impl PathSummary<Stamp> for Unchanged {
    fn results_in(&self, stamp: &Stamp) -> Option<Stamp> {
        Some(stamp.clone())
    }

    fn followed_by(&self, _: &Self) -> Option<Self> {
        Some(Self)
    }
}
