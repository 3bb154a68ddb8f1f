//! What tells checkpoints and jobs apart.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
};

use serde::{Deserialize, Serialize};

/// The number of a checkpoint or savepoint. A job counts from 1, and goes on from the one that it
/// restores.
///
/// A number whose checkpoint was never completed may be used again after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckpointId(pub u64);

impl CheckpointId {
    pub(crate) const FIRST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Chosen at random when a job first starts, and kept by every run that restores its state. It
/// displays as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobId(u64);

impl JobId {
    pub(crate) fn fresh() -> Self {
        Self(random())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}
