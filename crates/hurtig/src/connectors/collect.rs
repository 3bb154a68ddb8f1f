//! Sinks that write nowhere: into memory, or not at all.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use super::lock;
use crate::{
    CheckpointId, Context, Data, JobContext, Result, RuntimeContext, Sink, SinkFunction, Stream,
    StreamSink,
};

/// The records that reached [`Stream::collect`].
#[derive(Debug)]
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// Removes and returns the records that have arrived so far. After `execute`, that is all.
    pub fn take(&self) -> Vec<T> {
        mem::take(&mut self.records())
    }

    /// Like [`Self::take`], sorted. This suits results that have been through a shuffle.
    pub fn take_sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut records = self.take();
        records.sort();
        records
    }

    fn records(&self) -> MutexGuard<'_, Vec<T>> {
        lock(&self.0)
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Gathers the records in memory, for the program to take. Those of one source keep their
    /// order, unless they pass a shuffle.
    ///
    /// In a job with a state directory they arrive when their checkpoint is complete, so that a
    /// restart repeats none.
    #[doc(alias = "executeAndCollect")]
    #[track_caller]
    pub fn collect(self) -> Collected<T>
    where
        T: Data,
    {
        let all = Arc::default();
        let collected = Collected(Arc::clone(&all));
        let sink = CollectSink { all: Collected(all), staged: Mutex::default(), is_live: true };
        self.sink_to("Collect", sink).set_parallelism(1);
        collected
    }

    /// Drops the records. It suits a job whose result is its accumulators.
    #[doc(alias = "DiscardingSink")]
    #[track_caller]
    pub fn discard(self) -> StreamSink<T> {
        self.add_sink("Discard", |_| Ok(Discard))
    }
}

struct CollectSink<T> {
    all: Collected<T>,
    /// These stay out of the checkpoint, or a job that restores it would collect them again.
    staged: Mutex<Vec<(CheckpointId, Vec<T>)>>,
    is_live: bool,
}

impl<T: Send + 'static> Sink<T> for CollectSink<T> {
    type Writer = Collect<T>;
    type Transaction = ();

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        self.is_live = !job.is_checkpointed();
        Ok(())
    }

    fn open(&self, _: &mut RuntimeContext) -> Result<Collect<T>> {
        let live = self.is_live.then(|| Collected(Arc::clone(&self.all.0)));
        Ok(Collect { new: Vec::new(), live })
    }

    fn pre_commit(&self, writer: &mut Collect<T>, checkpoint: CheckpointId) -> Result<Option<()>> {
        lock(&self.staged).push((checkpoint, mem::take(&mut writer.new)));
        Ok(None)
    }

    fn commit(&self, _: Vec<()>, checkpoint: CheckpointId) -> Result {
        let mut staged = lock(&self.staged);
        let complete = staged.extract_if(.., |(own, _)| *own <= checkpoint);
        self.all.records().extend(complete.flat_map(|(_, records)| records));
        Ok(())
    }

    fn abort(&self) -> Result {
        lock(&self.staged).clear();
        Ok(())
    }
}

struct Collect<T> {
    new: Vec<T>,
    /// Where the records go at once, if they wait for no checkpoint.
    live: Option<Collected<T>>,
}

impl<T: 'static> SinkFunction<T> for Collect<T> {
    fn invoke(&mut self, record: T, _: &mut Context) -> Result {
        self.new.push(record);
        Ok(())
    }

    fn flush(&mut self, _: &mut Context) -> Result {
        self.live.iter().for_each(|all| all.records().append(&mut self.new));
        Ok(())
    }
}

struct Discard;

impl<T> SinkFunction<T> for Discard {
    fn invoke(&mut self, _: T, _: &mut Context) -> Result {
        Ok(())
    }
}
