//! How records move within one worker: in batches, from operator to operator.
//!
//! These are the interfaces between the operators and the runtime, so that neither knows the other.

mod batch;
mod labels;
mod mark;
mod operator;
mod outlet;
mod question;
mod scheduler;
mod task;
mod valve;

pub(crate) use batch::{AnyBatch, BATCH_SIZE, Batch, Cloner, Codec};
pub(crate) use labels::Labels;
pub(crate) use mark::{Event, Mark, SplitEvent, SplitId, push_mark};
pub(crate) use operator::{Barrier, Channel, Operator, ReadRequest, ReadResult, Slot};
pub(crate) use outlet::Outlet;
pub(crate) use question::Question;
pub(crate) use scheduler::Scheduler;
pub(crate) use task::{Task, TaskStatus};
pub(crate) use valve::Valves;
