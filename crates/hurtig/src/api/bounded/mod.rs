//! What only bounded streams can do.

mod grouped;
mod iteration;
mod join;
mod whole;

pub use grouped::GroupedStream;
pub use iteration::{SolutionSet, Step};
pub use join::EquiJoined;

use super::plan::Kind;

/// An operator that holds its input, and one that holds next to nothing.
const HOLDING: Kind = Kind::Bounded { holds_records: true, keeps: [false; 2] };
const LIGHT: Kind = Kind::Bounded { holds_records: false, keeps: [false; 2] };
