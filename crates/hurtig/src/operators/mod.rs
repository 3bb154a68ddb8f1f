//! The logic of sources, functions, windows, joins, sinks and partitioning, on batches.
//!
//! Only the loops over records are generic. Nothing here knows about threads or timely.

#[cfg(feature = "async-io")]
mod async_io;
mod function;
mod gatherer;
mod hooks;
mod interval_join;
mod keyed;
mod late;
mod map;
mod partition;
mod parts;
mod sink;
mod source;
mod timestamps;
mod window;

use std::sync::Arc;

#[cfg(feature = "async-io")]
pub use async_io::{AsyncFunction, Retry};
#[cfg(feature = "async-io")]
pub(crate) use async_io::{AsyncRules, open_async};
pub(crate) use function::FunctionOperator;
pub(crate) use gatherer::open_gatherer;
pub(crate) use hooks::{Hooks, forward_hooks, hooks};
pub(crate) use interval_join::IntervalJoin;
pub(crate) use keyed::{BorrowedKey, KeySelector, OwnedKey};
pub(crate) use late::Late;
pub(crate) use map::MapOperator;
pub(crate) use partition::Partitioning;
pub(crate) use sink::open_sink;
pub(crate) use source::open_source;
pub(crate) use timestamps::TimestampOperator;
pub(crate) use window::{Aggregate, Buffer, Emit, Fold, Reduce, WindowRules, open_window};

use crate::{basics::handle::Ticket, flow::Outlet, functions::InstanceInfo};

/// Who an operator instance is, and where its output goes.
pub(crate) struct Wiring {
    pub(crate) instance: Arc<InstanceInfo>,
    pub(crate) main: Outlet,
    pub(crate) side: Vec<(Ticket, Outlet)>,
}
