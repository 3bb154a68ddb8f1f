//! Exactly-once output to a server whose transactions cannot outlive a crash.
//!
//! Neither Kafka's client nor a default PostgreSQL can resume a prepared transaction. So the first
//! phase of the commit is ours: writers stage encoded records in *logs*, which belong to the
//! checkpoint. Once that is complete, the logs are delivered in transactions of bounded size. Each
//! also stores a *marker* of how far it has come, so a repeated commit skips what is delivered.
//!
//! ```text
//! writers ─▶ logs ─▶ checkpoint ─▶ (records, marker) … ─▶ receipt ─▶ remove the logs
//!                        ╰── restore: read the marker ──▲
//! ```
//!
//! A checkpoint also holds the marker that came before it. Any marker but that one and those of its
//! own output means that the server has another history, and the job refuses to go on.

mod attempt;
mod block;
mod courier;
mod couriers;
mod ledger;
mod log;
mod methods;
mod phases;
mod relay;
mod server;
mod store;
#[cfg(test)]
mod tests;
mod threads;
mod writer;

use std::{
    fmt::Display,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use attempt::Attempt;
use block::Block;
pub(crate) use block::Records;
use courier::Courier;
use couriers::Couriers;
use ledger::{Epoch, Ledger};
use log::{Log, LogWriter, Merged};
pub(crate) use methods::{delivery_options, flushing, two_phase_commit};
pub(crate) use phases::{Outbox, Staged};
use relay::Relay;
pub(crate) use server::{Dial, Fault, Halt, Marker, Server};
use store::Store;
use threads::aside;
pub(crate) use threads::spawn;
use writer::Route;
pub(crate) use writer::Writer;

use crate::{Error, ErrorKind};

/// How often a wait looks whether it should end.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// What users can choose for every such sink.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) forces_resume: bool,
    pub(crate) skips_rejected: bool,
    /// How long a server may be down. By default it is waited for.
    pub(crate) patience: Option<Duration>,
}

/// When records go to the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    AtCheckpoints,
    /// From temporary logs, in one transaction for each process.
    AtEnd,
    /// Each checkpoint waits until the server has all that came before it.
    AsWritten,
}

pub(crate) fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}
