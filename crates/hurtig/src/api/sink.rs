//! Ending a stream.

use std::{
    any::TypeId,
    marker::PhantomData,
    mem,
    sync::{Arc, Mutex},
};

use super::{
    Stream,
    inlet::add_node,
    plan::{Committer, Factory, Kind, SharedPlan},
};
use crate::{
    basics::{
        codec, data::Data, error::Result, handle::opaque_debug, ids::CheckpointId, lock::lock,
    },
    flow::{Codec, Operator},
    functions::{JobContext, RuntimeContext, Sink, SinkFunction},
    operators::{Wiring, open_sink},
};

/// A sink in the plan, whose name and parallelism can still be set.
#[doc(alias = "DataStreamSink")]
pub struct StreamSink<T> {
    plan: SharedPlan,
    node: usize,
    record: PhantomData<fn(T)>,
}

opaque_debug!(StreamSink<T>);

impl<T: Send + 'static> Stream<T> {
    /// Writes the records to a [`Sink`].
    #[doc(alias = "sinkTo")]
    #[track_caller]
    pub fn sink_to<S: Sink<T>>(self, name: &str, sink: S) -> StreamSink<T> {
        let prints = sink.prints();
        self.end(
            name,
            prints,
            Box::new(Arc::new(Transactional {
                sink,
                staged: Mutex::default(),
                sealed: Mutex::default(),
                record: PhantomData,
            })),
        )
    }

    /// Hands the records to a [`SinkFunction`], which `open` builds in each instance.
    #[doc(alias = "addSink")]
    #[track_caller]
    pub fn add_sink<F: SinkFunction<T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> StreamSink<T> {
        self.end(name, false, Box::new(move |wiring| open_sink(wiring, &open, |_, _| Ok(()))))
    }

    #[track_caller]
    fn end(self, name: &str, prints: bool, factory: Box<dyn Factory>) -> StreamSink<T> {
        let (plan, node) = add_node(vec![self.inlet], name, Kind::Sink { prints }, factory);
        StreamSink { plan, node, record: PhantomData }
    }
}

impl<T> StreamSink<T> {
    /// Names the sink, for the plan and for errors.
    pub fn name(self, name: &str) -> Self {
        name.clone_into(&mut self.plan.borrow_mut().nodes[self.node].name);
        self
    }

    /// Sets how many instances the sink has. With one, the records of a file arrive in its order.
    #[track_caller]
    pub fn set_parallelism(self, parallelism: usize) -> Self
    where
        T: Data,
    {
        let mut plan = self.plan.borrow_mut();
        plan.set_parallelism(self.node, parallelism);
        plan.codecs.insert(TypeId::of::<T>(), Codec::of::<T>());
        drop(plan);
        self
    }

    /// Gives the sink one instance in each process, and each of those all the records.
    pub fn in_each_process(self) -> Self
    where
        T: Data,
    {
        self.plan.borrow_mut().nodes[self.node].is_per_process = true;
        self.set_parallelism(1)
    }
}

struct Transactional<S: Sink<T>, T> {
    sink: S,
    staged: Mutex<Vec<Staged<S::Transaction>>>,
    /// Those that are synced. A checkpoint that fails leaves them to the next.
    sealed: Mutex<Vec<S::Transaction>>,
    record: PhantomData<fn(T)>,
}

struct Staged<T> {
    /// Its id. A thread that was left behind may still hand one in.
    attempt: u64,
    order: (CheckpointId, usize),
    transaction: T,
}

impl<S: Sink<T>, T: 'static> Factory for Arc<Transactional<S, T>> {
    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        Self::get_mut(self).expect("nothing shares a sink before it is prepared").sink.prepare(job)
    }

    fn open(&self, wiring: Wiring) -> Result<Box<dyn Operator>> {
        let (own, attempt, index) =
            (Self::clone(self), wiring.instance.job.attempt_id, wiring.instance.index);
        let pre_commit = move |writer: &mut _, checkpoint| {
            let transaction = own.sink.pre_commit(writer, checkpoint)?;
            let order = (checkpoint, index);
            lock(&own.staged).extend(transaction.map(|transaction| Staged {
                attempt,
                order,
                transaction,
            }));
            Ok(())
        };
        open_sink(wiring, |rt| self.sink.open(rt), pre_commit)
    }

    fn committer(&self) -> Option<Arc<dyn Committer>> {
        Some(Self::clone(self))
    }
}

impl<S: Sink<T>, T> Committer for Transactional<S, T> {
    fn seal(&self, attempt: u64, others: &[&[u8]]) -> Result<Option<Vec<u8>>> {
        let mut staged = mem::take(&mut *lock(&self.staged));
        staged.retain(|own| own.attempt == attempt);
        staged.sort_by_key(|own| own.order);
        let mut sealed = lock(&self.sealed);
        let old = sealed.len();
        sealed.extend(staged.into_iter().map(|own| own.transaction));
        self.sink.sync(&sealed[old..])?;
        for bytes in others {
            sealed.append(&mut codec::decode(bytes)?);
        }
        if sealed.is_empty() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        codec::encode(&*sealed, &mut bytes)?;
        Ok(Some(bytes))
    }

    fn hand_over(&self) {
        lock(&self.sealed).clear();
    }

    fn commit(&self, checkpoint: CheckpointId) -> Result {
        let sealed = mem::take(&mut *lock(&self.sealed));
        self.sink.commit(sealed, checkpoint)
    }

    fn recommit(&self, transactions: Option<&[u8]>, checkpoint: CheckpointId) -> Result {
        self.sink
            .commit(transactions.map(codec::decode).transpose()?.unwrap_or_default(), checkpoint)
    }

    fn abort(&self) -> Result {
        lock(&self.sealed).clear();
        self.sink.abort()
    }

    fn finish(&self) -> Result {
        self.sink.finish()
    }

    fn close(&self) {
        self.sink.close();
    }
}
