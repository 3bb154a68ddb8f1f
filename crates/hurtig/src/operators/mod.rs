//! The logic of sources, functions, windows, joins, sinks and partitioning, on batches.
//!
//! Only the loops over records are generic. Nothing here knows about threads or timely.

#[cfg(feature = "async-io")]
mod async_io;
mod bounded;
mod by_key;
mod function;
mod gatherer;
mod hooks;
mod interval_join;
mod iteration;
mod keyed;
mod late;
mod map;
mod partition;
mod parts;
mod rolling;
mod sink;
mod source;
mod timestamps;
mod window;

use std::{cell::RefCell, rc::Rc, sync::Arc};

#[cfg(feature = "async-io")]
pub use async_io::{AsyncFunction, Retry};
#[cfg(feature = "async-io")]
pub(crate) use async_io::{AsyncRules, open_async};
pub(crate) use bounded::{
    Closure, Combine, First, JoinRules, Reducer, Summary, Top, open_aggregate, open_co_group,
    open_combiner, open_groups, open_join, open_partition,
};
pub(crate) use function::FunctionOperator;
pub(crate) use gatherer::open_gatherer;
pub(crate) use hooks::{Hooks, forward_hooks, hooks};
pub(crate) use interval_join::IntervalJoin;
pub(crate) use iteration::{
    Convergence, Ending, SolutionRules, Tally, Verdict, open_exit, open_head, open_herald,
    open_judge, open_look_up, open_retired, open_solution_exit, open_solution_input,
    open_solution_tail, open_tail, open_tally, open_work_counter,
};
pub(crate) use keyed::{BorrowedKey, KeySelector, OwnedKey};
pub(crate) use late::Late;
pub(crate) use map::MapOperator;
pub(crate) use partition::Partitioning;
pub(crate) use rolling::open_rolling;
pub(crate) use sink::open_sink;
pub(crate) use source::open_source;
pub(crate) use timestamps::TimestampOperator;
pub(crate) use window::{Aggregate, Buffer, Emit, Fold, Reduce, WindowRules, open_window};

use crate::{
    basics::{error::Result, handle::Ticket},
    flow::{Outlet, Shelf},
    functions::InstanceInfo,
};

/// Who an operator instance is, and where its output goes.
pub(crate) struct Wiring {
    pub(crate) instance: Arc<InstanceInfo>,
    pub(crate) main: Outlet,
    pub(crate) side: Vec<(Ticket, Outlet)>,
    pub(crate) shelf: Rc<Shelf>,
}

impl Wiring {
    /// What `make` makes, or if it `stays`, what that made in the first superstep.
    fn keep_if<T: 'static>(
        &self,
        stays: bool,
        label: usize,
        make: impl FnOnce() -> T,
    ) -> Result<Rc<RefCell<T>>> {
        if stays {
            return self.shelf.get((self.instance.operator.node, label), || Ok(make()));
        }
        Ok(Rc::new(RefCell::new(make())))
    }
}
