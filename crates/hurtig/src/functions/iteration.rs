//! What the functions of an iteration know about it.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    task::Waker,
};

use super::accumulator::{Accumulator, AccumulatorHandle, Accumulators};
use crate::basics::{
    handle::{handle, opaque_debug},
    lock::lock,
};

handle! {
    /// An accumulator that starts empty in each superstep, made by
    /// [`Environment::aggregator`](crate::Environment::aggregator). Functions add to it with
    /// `ctx.accumulators.add`, and the job's result has that of the last superstep.
    Aggregator<A>
}

impl<A> From<Aggregator<A>> for AccumulatorHandle<A> {
    #[inline]
    fn from(aggregator: Aggregator<A>) -> Self {
        Self::new(aggregator.0)
    }
}

/// One superstep of an iteration, from
/// [`RuntimeContext::superstep`](crate::RuntimeContext::superstep).
#[doc(alias = "IterationRuntimeContext")]
#[derive(Clone)]
pub struct Superstep {
    number: u32,
    previous: Option<Arc<Accumulators>>,
    /// The iteration has ended, and this is only the pass that says so.
    pub(crate) is_over: bool,
}

opaque_debug!(Superstep);

impl Superstep {
    /// Counted from 1.
    #[doc(alias = "getSuperstepNumber")]
    pub fn number(&self) -> u32 {
        self.number
    }

    /// An aggregator's result in the superstep before, over all instances. It is `None` in the first.
    ///
    /// # Panics
    /// If the aggregator belongs to another job.
    #[doc(alias = "getPreviousIterationAggregate")]
    pub fn previous<A: Accumulator>(&self, aggregator: Aggregator<A>) -> Option<A::Out> {
        Some(self.previous.as_ref()?.get(aggregator))
    }
}

/// How far an iteration has come, as one process knows it.
pub(crate) struct Iteration {
    /// The operators that run in each superstep.
    pub(crate) nodes: Vec<usize>,
    /// The records in this superstep that call for another.
    work: AtomicU64,
    state: Mutex<(Superstep, Vec<Waker>)>,
}

impl Iteration {
    /// One that `is_over` has ended before the checkpoint that the job starts from.
    pub(crate) fn new(nodes: Vec<usize>, is_over: bool) -> Self {
        let first = Superstep { number: 1, previous: None, is_over };
        Self { nodes, work: AtomicU64::new(0), state: Mutex::new((first, Vec::new())) }
    }

    pub(crate) fn superstep(&self) -> Superstep {
        lock(&self.state).0.clone()
    }

    /// Has `waker` woken at the end of each superstep.
    pub(crate) fn watch(&self, waker: &Waker) {
        lock(&self.state).1.push(waker.clone());
    }

    pub(crate) fn add_work(&self, records: u64) {
        self.work.fetch_add(records, SeqCst);
    }

    pub(crate) fn take_work(&self) -> u64 {
        self.work.swap(0, SeqCst)
    }

    pub(crate) fn end_superstep(&self, aggregates: Accumulators, is_over: bool) {
        let (superstep, wakers) = &mut *lock(&self.state);
        let (number, previous) = (superstep.number + 1, Some(Arc::new(aggregates)));
        *superstep = Superstep { number, previous, is_over };
        wakers.iter().for_each(Waker::wake_by_ref);
    }
}
