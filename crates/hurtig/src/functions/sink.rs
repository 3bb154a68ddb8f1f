//! How records leave a job.

use std::time::Instant;

use super::{Context, JobContext, RuntimeContext, lifecycle};
use crate::basics::{data::Data, error::Result, ids::CheckpointId};

/// A description of an output, for [`Stream::sink_to`](crate::Stream::sink_to).
///
/// It can deliver each record exactly once, by a two-phase commit. Its writers *stage* their
/// output where readers do not see it. At each checkpoint they hand that over as a transaction,
/// which is stored in the checkpoint, and committed when the checkpoint is complete. A job without
/// a state directory does this only for savepoints and at its end.
///
/// ```text
/// prepare ─▶ commit ─▶ abort ─▶ open ─▶ pre_commit ─▶ sync ─▶ commit ─▶ finish ─▶ close
///            ▲ if restoring             ▲  each checkpoint      │
///            │                          ╰───────────────────────┤
///            ╰─────────────── after a failure ──────────────────╯
/// ```
///
/// Only `open` and `pre_commit` run on the workers. A sink that needs none of this is simpler as a
/// [`SinkFunction`] alone.
///
/// In a cluster, each process with an instance calls `prepare`, `sync` for its own writers, and
/// `close`. Process 0 prepares first, and alone calls `commit`, `abort` and `finish`. An endless
/// job without a state directory commits every second there.
#[doc(alias = "TwoPhaseCommittingSink", alias = "Committer")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink for records of type `{T}`",
    note = "the text sinks need records that implement `Display`; `map` them to strings first"
)]
pub trait Sink<T>: Send + Sync + 'static {
    /// What writes the records, in each instance.
    type Writer: SinkFunction<T>;

    /// All that is needed to publish what a writer has staged, also in another process. It is `()`
    /// for a sink that stages nothing.
    #[doc(alias = "Committable")]
    type Transaction: Data;

    /// Runs once, before any operator opens. This is the place to refuse existing output, unless
    /// the job is [restored](JobContext::restored_checkpoint).
    fn prepare(&mut self, _job: &JobContext<'_>) -> Result {
        Ok(())
    }

    /// Opens one instance. After a restart it runs again.
    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Writer>;

    /// Takes what a writer has staged since the last call, after its `flush`. The last call comes
    /// after its `finish`.
    #[doc(alias = "prepareCommit")]
    fn pre_commit(
        &self,
        _writer: &mut Self::Writer,
        _checkpoint: CheckpointId,
    ) -> Result<Option<Self::Transaction>> {
        Ok(None)
    }

    /// Makes transactions survive a power cut, before the checkpoint that holds them is published.
    fn sync(&self, _transactions: &[Self::Transaction]) -> Result {
        Ok(())
    }

    /// Publishes the transactions of a complete checkpoint, oldest first. There may be none.
    ///
    /// A job that restores the checkpoint calls this again, so it must skip what is published. A
    /// savepoint drops its transactions once they are committed, so keep whatever else a restored
    /// sink must know in operator state. While it waits for a server, it must watch
    /// [`JobContext::cancel_signal`]. The job stands still once this or `sync` has taken a
    /// checkpoint interval, and at least a second.
    fn commit(&self, _transactions: Vec<Self::Transaction>, _checkpoint: CheckpointId) -> Result {
        Ok(())
    }

    /// Discards all that is staged and has not been committed, also by a run that was killed. It
    /// runs before the writers open, and after they have closed unless a commit is outstanding.
    fn abort(&self) -> Result {
        Ok(())
    }

    /// Runs after the last commit, if all input has ended. A finished job that is run again calls
    /// it again.
    fn finish(&self) -> Result {
        Ok(())
    }

    /// Runs last, if `prepare` succeeded. It must keep what is staged.
    fn close(&self) {}

    /// Whether it writes to standard output or standard error, where a progress bar would be in
    /// the way, and whose reader may leave early.
    fn prints(&self) -> bool {
        false
    }
}

/// One instance of a sink, for [`Stream::add_sink`](crate::Stream::add_sink) or a [`Sink`].
///
/// A slow sink slows the sources down; nothing piles up in between. What it has flushed before a
/// checkpoint is not sent again, so on its own it gets each record at least once.
#[doc(alias = "RichSinkFunction", alias = "SinkWriter")]
pub trait SinkFunction<T>: 'static {
    /// Takes one record.
    fn invoke(&mut self, record: T, ctx: &mut Context) -> Result;

    /// Runs after each group of records: at once when they trickle, and every few thousand when
    /// they pour. This is the place to write a buffer out.
    fn flush(&mut self, _ctx: &mut Context) -> Result {
        Ok(())
    }

    /// When `flush` should run again even if no record comes. It is asked after each `flush`.
    fn flush_deadline(&self) -> Option<Instant> {
        None
    }

    /// Runs once when all input has ended, after a last `flush`. It does not run after a failure.
    fn finish(&mut self, _ctx: &mut Context) -> Result {
        Ok(())
    }

    lifecycle!();
}
