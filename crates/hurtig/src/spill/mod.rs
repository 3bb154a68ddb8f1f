//! Holding more records than fit in memory, until their input has ended.
//!
//! What exceeds a [`Budget`] goes to files that have no name, so nothing is left of them however the
//! process ends.

mod budget;
mod group;
mod merge;
mod run;
mod sorter;
mod spool;

pub(crate) use budget::{Budget, Reservation, SOLUTION_SHARES};
pub use group::Group;
pub(crate) use merge::{Groups, Sorted, pair_up};
pub(crate) use sorter::{Order, Sorter};
pub(crate) use spool::Spool;
