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
    /// order, unless they pass a shuffle. In a cluster, every process gets them all.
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
        let shelf = Arc::new(Shelf { all: Collected(all), staged: Mutex::default() });
        self.sink_to("Collect", CollectSink { shelf, is_live: true }).in_each_process();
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
    shelf: Arc<Shelf<T>>,
    /// Whether the records wait for no checkpoint.
    is_live: bool,
}

struct Shelf<T> {
    all: Collected<T>,
    /// These stay out of the checkpoint, or a job that restores it would collect them again.
    staged: Mutex<Vec<(CheckpointId, Vec<T>)>>,
}

impl<T> Shelf<T> {
    fn release(&self, checkpoint: CheckpointId) {
        let mut staged = lock(&self.staged);
        let complete = staged.extract_if(.., |(own, _)| *own <= checkpoint);
        self.all.records().extend(complete.flat_map(|(_, records)| records));
    }
}

/// Only process 0 commits. The others hear of complete checkpoints through their writers.
impl<T: Send + 'static> Sink<T> for CollectSink<T> {
    type Writer = Collect<T>;
    type Transaction = ();

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        self.is_live = !job.is_checkpointed();
        if let Some(checkpoint) = job.restored_checkpoint() {
            tracing::warn!("`collect` gets only the records that follow checkpoint {checkpoint}");
        }
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Collect<T>> {
        rt.restored_checkpoint().into_iter().for_each(|restored| self.shelf.release(restored));
        lock(&self.shelf.staged).clear();
        Ok(Collect { new: Vec::new(), shelf: Arc::clone(&self.shelf), is_live: self.is_live })
    }

    fn pre_commit(&self, writer: &mut Collect<T>, checkpoint: CheckpointId) -> Result<Option<()>> {
        if !writer.new.is_empty() {
            lock(&self.shelf.staged).push((checkpoint, mem::take(&mut writer.new)));
        }
        Ok(None)
    }

    fn commit(&self, _: Vec<()>, checkpoint: CheckpointId) -> Result {
        self.shelf.release(checkpoint);
        Ok(())
    }
}

struct Collect<T> {
    new: Vec<T>,
    shelf: Arc<Shelf<T>>,
    is_live: bool,
}

impl<T: 'static> SinkFunction<T> for Collect<T> {
    fn invoke(&mut self, record: T, _: &mut Context) -> Result {
        self.new.push(record);
        Ok(())
    }

    fn flush(&mut self, _: &mut Context) -> Result {
        if self.is_live {
            self.shelf.all.records().append(&mut self.new);
        }
        Ok(())
    }

    fn checkpoint_complete(&mut self, checkpoint: CheckpointId, _: &mut Context) -> Result {
        self.shelf.release(checkpoint);
        Ok(())
    }
}

struct Discard;

impl<T> SinkFunction<T> for Discard {
    fn invoke(&mut self, _: T, _: &mut Context) -> Result {
        Ok(())
    }
}
