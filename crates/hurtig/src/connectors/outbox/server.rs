//! What the outbox needs of a server.

use std::{
    fmt,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use super::{Records, cancelled, invalid};
use crate::{Error, JobContext, StopSignal};

/// Transactions that store one [`Marker`] together with their records. Calls may block.
pub(crate) trait Server: Send {
    /// Starts a transaction, connecting if need be, and returns the committed marker.
    ///
    /// No transaction that began earlier under the same name, in any process, may commit after this
    /// has returned. So a transaction that commits has seen the marker that it replaces.
    fn begin(&mut self) -> Result<Option<Marker>, Fault>;

    fn send(&mut self, records: Records<'_>) -> Result<(), Fault>;

    /// After an error, the transaction may or may not have been committed.
    fn commit(&mut self, marker: Marker) -> Result<(), Fault>;

    /// Follows each `begin` that no successful `commit` does.
    fn abort(&mut self);

    /// Removes the marker, if that is easy. Nobody will ask for it again.
    fn forget(&mut self) {}
}

/// Makes a server that keeps its marker under the given name. It must not connect yet.
pub(crate) type Dial = Box<dyn Fn(&str, Halt) -> Box<dyn Server> + Send + Sync>;

/// Why a call to a server failed.
#[derive(Debug)]
pub(crate) enum Fault {
    /// Trying again may help.
    Down(Error),
    /// One of the transaction's records is at fault.
    Rejected(Error),
    /// Someone has to put something right first.
    Fatal(Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let (Fault::Down(error) | Fault::Rejected(error) | Fault::Fatal(error)) = fault;
        error
    }
}

/// How far the output has come: all before an *epoch*, which is one checkpoint's output, and the
/// first records of that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Marker {
    pub(super) checkpoint: u64,
    /// Random, since two runs from one savepoint number their checkpoints alike.
    pub(super) epoch: u64,
    pub(super) records: u64,
}

impl Marker {
    pub(super) fn is_in_epoch_of(self, other: Self) -> bool {
        (self.checkpoint, self.epoch) == (other.checkpoint, other.epoch)
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { checkpoint, epoch, records } = self;
        write!(f, "checkpoint={checkpoint} epoch={epoch:016x} records={records}")
    }
}

impl FromStr for Marker {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut words = text.split(' ');
        let mut next =
            |name, radix| u64::from_str_radix(words.next()?.strip_prefix(name)?, radix).ok();
        match (next("checkpoint=", 10), next("epoch=", 16), next("records=", 10)) {
            (Some(checkpoint), Some(epoch), Some(records)) => {
                Ok(Self { checkpoint, epoch, records })
            }
            _ => Err(invalid(format!(
                "the server's marker of progress is {text:?}, which hurtig has not written"
            ))),
        }
    }
}

/// Tells whoever talks to a server when to give up.
#[derive(Clone, Default)]
pub(crate) struct Halt {
    cancel: Option<StopSignal>,
    stop: Option<StopSignal>,
    is_dropped: Arc<AtomicBool>,
}

impl Halt {
    pub(crate) fn of(job: &JobContext<'_>) -> Self {
        let (cancel, stop) = (Some(job.cancel_signal()), Some(job.stop_signal()));
        Self { cancel, stop, is_dropped: Arc::default() }
    }

    /// One that can be [set](Self::set) on its own.
    pub(super) fn fork(&self) -> Self {
        Self { is_dropped: Arc::default(), ..self.clone() }
    }

    pub(super) fn set(&self) {
        self.is_dropped.store(true, Relaxed);
    }

    /// An error once nobody waits for the outcome any longer.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        if self.is_dropped.load(Relaxed) || self.cancel.as_ref().is_some_and(StopSignal::is_set) {
            return Err(Fault::Fatal(cancelled()));
        }
        Ok(())
    }

    /// Whether a server that is down should no longer be waited for.
    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.as_ref().is_some_and(StopSignal::is_set)
    }
}
