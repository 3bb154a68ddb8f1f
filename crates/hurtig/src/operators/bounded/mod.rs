//! Operators that hold a bounded stream's records, and emit when it has ended.
//!
//! Each is a [`FunctionOperator`](super::FunctionOperator) that emits in `finish`. The runtime spreads
//! that over rounds, so the instances work side by side and are back-pressured.

mod aggregate;
mod group;
mod join;
mod look_up;
mod summary;

pub(crate) use aggregate::{open_aggregate, open_combiner};
pub(crate) use group::{Closure, open_co_group, open_groups, open_partition, sort_batch};
pub(crate) use join::{JoinRules, open_join};
pub(crate) use summary::{Combine, First, Reducer, Summary, Top};
