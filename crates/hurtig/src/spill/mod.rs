//! Holding more records than fit in memory, until their input has ended.
//!
//! What exceeds a [`Budget`] goes to files that have no name, so nothing is left of them however the
//! process ends.

mod group;
mod merge;
mod run;
mod sorter;
mod spool;

use std::path::PathBuf;

pub use group::Group;
pub(crate) use merge::{Groups, Sorted, pair_up};
pub(crate) use sorter::{Order, Sorter};
pub(crate) use spool::Spool;

/// The memory that one holder of records may take, and where the rest goes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Budget {
    pub(crate) bytes: usize,
    pub(crate) folder: PathBuf,
}

impl Budget {
    pub(crate) fn half(&self) -> Self {
        Self { bytes: self.bytes / 2, folder: self.folder.clone() }
    }
}
