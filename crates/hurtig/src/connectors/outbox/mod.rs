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
//!
//! With [`Timing::AtEnd`] the logs are temporary, and each process delivers them in one transaction.
//! With [`Timing::AsWritten`] there are none, and a checkpoint waits until the server has all that
//! came before it.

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
mod writer;

use std::{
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
use writer::Route;
pub(crate) use writer::Writer;

use super::{
    address_options::AddressOptions,
    errors::{cancelled, failed, invalid},
    threads::{POLL, aside, spawn},
    timing::Timing,
};
use crate::Error;

/// What users can choose for every such sink.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) forces_resume: bool,
    pub(crate) skips_rejected: bool,
    /// How long a server may be down. By default it is waited for.
    pub(crate) patience: Option<Duration>,
}

impl Options {
    pub(super) fn take_from(address: &mut impl AddressOptions) -> Result<Self, Error> {
        Ok(Self {
            forces_resume: address.take_flag("force_resume")?,
            skips_rejected: address.take_flag("skip_rejected")?,
            patience: address.take_duration("retry_for")?,
        })
    }
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}
