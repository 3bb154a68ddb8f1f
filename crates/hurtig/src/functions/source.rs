//! How records enter a job.

use std::task::Waker;

use super::{Collector, InstanceInfo, JobContext, Now, RuntimeContext, Splits, WHOLE};
use crate::{
    basics::{data::Data, error::Result, handle::opaque_debug, ids::CheckpointId, time::Timestamp},
    flow::Event,
    state::OperatorStates,
};

/// A description of an input, for [`Environment::add_source`](crate::Environment::add_source).
///
/// ```
/// use hurtig::{Boundedness, ReadStatus, Source, SourceContext, SourceReader, prelude::*};
///
/// #[derive(Clone)]
/// struct Countdown(u64);
///
/// impl Source for Countdown {
///     type Out = u64;
///     type Reader = Self;
///
///     fn boundedness(&self) -> Boundedness { Boundedness::Bounded }
///     fn open(&self, _: &mut RuntimeContext) -> Result<Self> { Ok(self.clone()) }
/// }
///
/// impl SourceReader for Countdown {
///     type Out = u64;
///
///     fn read(&mut self, ctx: &mut SourceContext, out: &mut Collector<u64>) -> Result<ReadStatus> {
///         let rest = self.0.saturating_sub(ctx.limit() as u64);
///         out.collect_all((rest..self.0).rev());
///         self.0 = rest;
///         Ok(if rest == 0 { ReadStatus::Finished } else { ReadStatus::More })
///     }
/// }
///
/// let env = Environment::new();
/// let numbers = env.add_source("countdown", Countdown(3)).collect();
/// env.execute("launch")?;
/// assert_eq!(numbers.take(), [2, 1, 0]);
/// # Ok::<(), hurtig::Error>(())
/// ```
pub trait Source: Send + Sync + 'static {
    /// The type of the records.
    type Out: Data;
    /// What reads them, in each instance.
    type Reader: SourceReader<Out = Self::Out>;

    /// Whether the input is known to end.
    fn boundedness(&self) -> Boundedness;

    /// Whether a restored job can read on from exactly where a checkpoint left off. Its readers
    /// then keep their positions in [operator state](crate::OperatorStates). If not, a job with a
    /// state directory says at its start that a crash may lose records.
    fn is_replayable(&self) -> bool {
        false
    }

    /// Whether several instances can share the work. If not, there is one, and its records are
    /// dealt to the next operator's instances in a way that keeps their order.
    fn is_parallel(&self) -> bool {
        false
    }

    /// Whether its readers divide their input into splits, such as files or partitions, with
    /// [`SourceContext::open_split`]. If not, each instance is one split.
    fn has_splits(&self) -> bool {
        false
    }

    /// Whether its readers give timestamps and watermarks themselves, with
    /// [`SourceContext::set_timestamp`] and [`SourceContext::emit_watermark`].
    fn has_event_time(&self) -> bool {
        false
    }

    /// Runs once in each process that has an instance, before any operator opens. This is the place
    /// to find that the input is missing.
    fn prepare(&mut self, _job: &JobContext<'_>) -> Result {
        Ok(())
    }

    /// Opens one instance. After a restart it runs again.
    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Reader>;
}

/// One instance of a [`Source`].
///
/// It runs on a worker thread, and must not wait there: wait on a thread of your own, and wake
/// [`SourceContext::waker`] when there is something to read.
pub trait SourceReader: 'static {
    /// The type of the records.
    type Out;

    /// Emits up to about [`SourceContext::limit`] records.
    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Self::Out>,
    ) -> Result<ReadStatus>;

    /// Whether some of what the input held when the job started is still unread. When the source
    /// supplies broadcast rules, data waits until this is false or the source has finished.
    fn has_backlog(&self) -> bool {
        false
    }

    /// Runs at each checkpoint, between two reads. This is the place to put the position after the
    /// last emitted record into the operator state that [`Source::open`] declared.
    #[doc(alias = "snapshotState")]
    fn snapshot_state(&mut self, _checkpoint: CheckpointId, _state: &mut OperatorStates) -> Result {
        Ok(())
    }

    /// Runs when this checkpoint and all before it are complete. A crash may skip it.
    #[doc(alias = "notifyCheckpointComplete")]
    fn checkpoint_complete(&mut self, _checkpoint: CheckpointId) -> Result {
        Ok(())
    }

    /// Runs last, also after a failure or a cancellation.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// Whether a source is known to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Boundedness {
    /// It ends, like a file.
    Bounded,
    /// It may go on for ever, like a socket.
    Unbounded,
    /// It usually ends and may not, like standard input. It counts as bounded in batch mode, in a job
    /// that seeds, and in front of a [group](crate::GroupedStream), a join or an iteration that
    /// waits for its end. Elsewhere it counts as endless, also for a broadcast variable.
    UntilClosed,
}

/// What a [`SourceReader`] has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadStatus {
    /// More is ready now.
    More,
    /// Nothing for now, except in paused splits. The reader will wake the waker when that changes.
    Pending,
    /// The input has ended.
    Finished,
}

/// The context of one [`SourceReader::read`].
pub struct SourceContext<'a> {
    pub(crate) limit: usize,
    pub(crate) waker: &'a Waker,
    pub(crate) instance: &'a InstanceInfo,
    pub(crate) now: &'a Now,
    pub(crate) splits: &'a mut Splits,
    pub(crate) is_idle: &'a mut bool,
}

opaque_debug!(SourceContext<'a>);

impl SourceContext<'_> {
    /// How many records the job can take now, at least 1. It is small at the start and while the
    /// job is slow, which is what bounds memory and latency.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Has `read` called again after [`ReadStatus::Pending`]. It is the same on every call.
    pub fn waker(&self) -> &Waker {
        self.waker
    }

    /// Tells the progress bar how much of this instance's input has been read, in bytes or records.
    pub fn report_progress(&mut self, done: u64, total: u64) {
        self.instance.report_progress(done, total);
    }
}

/// For a source that [has splits](Source::has_splits). Each has a number, below `u32::MAX` and
/// unique within the instance, and its own watermark.
impl SourceContext<'_> {
    /// Whether any watermark depends on the splits. If not, they may be read in any order.
    pub fn splits_have_watermarks(&self) -> bool {
        self.splits.is_tracked()
    }

    /// Has a split hold the watermark back from now on. Open all that are known in the first
    /// `read`, before emitting from any. An instance with no open split does not count.
    pub fn open_split(&mut self, split: u32, name: impl std::fmt::Display) {
        if self.splits.is_tracked() {
            self.splits.open(split, name.to_string());
        }
    }

    /// Says that the next records are from this split.
    pub fn read_from_split<T: Send + 'static>(&mut self, split: u32, out: &mut Collector<T>) {
        self.splits.finish(WHOLE);
        self.splits.heard(split);
        self.pass_on_events(out);
        out.set_split(self.splits.label(split));
    }

    /// Says that a split has nothing unread, in a `read` that other splits keep busy. If that lasts
    /// it goes idle. [`ReadStatus::Pending`] says this of every split that is not paused.
    pub fn split_is_drained(&mut self, split: u32) {
        self.splits.drained(split);
    }

    /// Says that a split has records that have yet to arrive, or that there is no telling, as when its
    /// server is down. Said in each `read`, it keeps [`ReadStatus::Pending`] from making it idle.
    pub fn split_is_behind(&mut self, split: u32) {
        self.splits.heard(split);
    }

    /// Says that a split has ended.
    pub fn finish_split(&mut self, split: u32) {
        self.splits.finish(split);
    }

    /// Whether a split is so far ahead of others in event time that it should not be read for now.
    pub fn is_paused(&self, split: u32) -> bool {
        self.splits.is_paused(split)
    }

    /// The split that is furthest behind in event time, of those that are open and not idle.
    pub fn slowest_split(&self) -> Option<u32> {
        self.splits.slowest().filter(|&split| split != WHOLE)
    }

    pub(crate) fn pass_on_events<T: Send + 'static>(&mut self, out: &mut Collector<T>) {
        self.splits.events.drain(..).for_each(|event| out.mark(event));
    }
}

/// For a source that [has event time](Source::has_event_time) of its own.
impl SourceContext<'_> {
    /// Sets the timestamp of the next records.
    #[inline]
    pub fn set_timestamp(&mut self, timestamp: Timestamp) {
        self.now.timestamp.set(timestamp);
    }

    /// Says that no record at or before this time will follow. One that does not rise is ignored.
    pub fn emit_watermark<T: Send + 'static>(
        &mut self,
        watermark: Timestamp,
        out: &mut Collector<T>,
    ) {
        if watermark > self.now.watermark.get() {
            self.now.watermark.set(watermark);
            self.set_idle(false, out);
            out.mark(Event::Watermark(watermark));
        }
    }

    /// Stops holding the watermark back, or starts to again. Do the latter before the next record;
    /// a rising watermark does it by itself.
    #[doc(alias = "markIdle", alias = "markActive")]
    pub fn set_idle<T: Send + 'static>(&mut self, is_idle: bool, out: &mut Collector<T>) {
        if std::mem::replace(self.is_idle, is_idle) != is_idle {
            out.mark(if is_idle { Event::Idle } else { Event::Active });
        }
    }
}
