//! The job's side of its sinks' two-phase commit.

use std::sync::Arc;

use serde_bytes::ByteBuf;

use super::{Start, control::StopSignals};
use crate::{
    api::plan::{Committer, Factory},
    basics::{
        error::{Error, Result},
        ids::CheckpointId,
    },
    checkpoint::Fence,
    flow::Task,
};

/// Encoded, by the identity of their sink.
pub(super) type Transactions = Vec<(Arc<str>, ByteBuf)>;

/// The sinks that have been prepared. Dropping this closes them.
#[derive(Default)]
pub(super) struct Sinks {
    sinks: Vec<Sink>,
    pub(super) fence: Fence,
    pub(super) signals: StopSignals,
    /// Whether a checkpoint may exist whose output is staged but not committed.
    pub(super) is_commit_due: bool,
}

struct Sink {
    name: Arc<str>,
    identity: Arc<str>,
    committer: Arc<dyn Committer>,
}

impl Sinks {
    pub(super) fn under(fence: Fence) -> Self {
        Self { sinks: Vec::new(), fence, signals: StopSignals::default(), is_commit_due: false }
    }

    pub(super) fn add(&mut self, name: &Arc<str>, identity: &Arc<str>, factory: &Arc<dyn Factory>) {
        let sink =
            |committer| Sink { name: Arc::clone(name), identity: Arc::clone(identity), committer };
        self.sinks.extend(factory.committer().map(sink));
        // Until `recover` has looked, an earlier run's may be.
        self.is_commit_due = true;
    }

    /// Commits what the checkpoint holds, and discards the rest.
    pub(super) fn recover(&mut self, start: &Start) -> Result<(), Error> {
        self.is_commit_due = true;
        self.each(|sink| {
            let Some((checkpoint, saved)) = start.saved(&sink.identity) else { return Ok(()) };
            sink.committer.recommit(saved.transactions.as_deref().map(Vec::as_slice), checkpoint)
        })?;
        self.is_commit_due = false;
        self.each(|sink| sink.committer.abort())
    }

    /// Syncs the transactions that an attempt's writers have handed in, and returns each sink's,
    /// with those of `others`.
    pub(super) fn seal(&self, attempt: u64, others: &Transactions) -> Result<Transactions, Error> {
        let mut all = Vec::new();
        self.each(|sink| {
            let others = others.iter().filter(|(identity, _)| *identity == sink.identity);
            let others: Vec<_> = others.map(|(_, bytes)| bytes.as_slice()).collect();
            let sealed = sink.committer.seal(attempt, &others)?;
            all.extend(sealed.map(|bytes| (Arc::clone(&sink.identity), bytes.into())));
            Ok(())
        })?;
        Ok(all)
    }

    /// Seals them for process 0 to commit.
    pub(super) fn hand_over(&self, attempt: u64) -> Result<Transactions, Error> {
        let sealed = self.seal(attempt, &Vec::new());
        self.sinks.iter().for_each(|sink| sink.committer.hand_over());
        sealed
    }

    pub(super) fn commit(&mut self, checkpoint: CheckpointId) -> Result<(), Error> {
        self.each(|sink| sink.committer.commit(checkpoint))?;
        self.is_commit_due = false;
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<(), Error> {
        self.each(|sink| sink.committer.abort())?;
        self.each(|sink| sink.committer.finish())?;
        self.close();
        Ok(())
    }

    fn each(&self, mut call: impl FnMut(&Sink) -> Result) -> Result<(), Error> {
        self.sinks.iter().try_for_each(|sink| {
            self.fence.check()?;
            sink.call(|| call(sink))
        })
    }

    fn close(&mut self) {
        for sink in self.sinks.drain(..) {
            sink.try_to("closing", || {
                sink.committer.close();
                Ok(())
            });
        }
    }
}

impl Sink {
    fn call(&self, call: impl FnOnce() -> Result) -> Result<(), Error> {
        Task::contain(call).map_err(|error| error.in_operator(&self.name))
    }

    fn try_to(&self, doing: &str, call: impl FnOnce() -> Result) {
        if let Err(error) = self.call(call) {
            tracing::warn!("while {doing}: {error}");
        }
    }
}

impl Drop for Sinks {
    fn drop(&mut self) {
        if self.fence.check().is_err() {
            return;
        }
        for sink in self.sinks.iter().filter(|_| !self.is_commit_due) {
            sink.try_to("aborting", || sink.committer.abort());
        }
        self.close();
    }
}
