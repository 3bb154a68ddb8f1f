//! How records move within one worker: in batches, from operator to operator.
//!
//! These are the interfaces between the operators and the runtime, so that neither knows the other.

mod batch;
mod heavy_keys;
mod labels;
mod mailbox;
mod mark;
mod meter;
mod operator;
mod outlet;
mod prefetch;
mod scheduler;
mod shelf;
mod task;
mod valve;

pub(crate) use batch::{AnyBatch, BATCH_SIZE, Batch, Cloner, Codec};
use heavy_keys::HeavyKeys;
pub(crate) use labels::Labels;
use mailbox::Mailbox;
pub(crate) use mailbox::{Inquiry, Question};
pub(crate) use mark::{Event, Mark, SplitEvent, SplitId, push_mark};
use meter::Count;
#[cfg(feature = "web")]
pub(crate) use meter::{Flag, Time};
pub(crate) use meter::{Meter, TaskMeter};
pub(crate) use operator::{Barrier, Channel, Operator, ReadRequest, ReadResult, Slot};
pub(crate) use outlet::Outlet;
pub(crate) use prefetch::{has_pointees, prefetch_owned, prefetch_pointees};
pub(crate) use scheduler::Scheduler;
pub(crate) use shelf::Shelf;
pub(crate) use task::{Task, TaskStatus};
pub(crate) use valve::Valves;
