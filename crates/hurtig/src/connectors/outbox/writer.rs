//! One instance's end of the outbox.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Block, Log, LogWriter, Relay, Store};
use crate::{Error, Result, StopSignal};

const BLOCK_BYTES: usize = 256 << 10;

/// How soon a job that has gone quiet learns that its last records were refused.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Writer {
    pub(super) instance: usize,
    route: Route,
    stop: StopSignal,
    head: Vec<u8>,
    block: Block,
    /// How often it has been flushed. That happens once a round in every instance.
    round: u64,
    has_undelivered: bool,
}

pub(super) enum Route {
    Logged { store: Store, log: Option<LogWriter> },
    Relayed(Arc<Relay>),
}

impl Writer {
    pub(super) fn new(instance: usize, route: Route, stop: StopSignal) -> Self {
        let block = Block::new(&[]);
        Self { instance, route, stop, head: Vec::new(), block, round: 0, has_undelivered: false }
    }

    /// Sets the [head](super::Records::head) of the records that follow.
    #[cfg(feature = "postgres")]
    pub(crate) fn set_head(&mut self, head: Vec<u8>) -> Result<(), Error> {
        self.end_block()?;
        self.block.restart(&head);
        self.head = head;
        Ok(())
    }

    /// Takes what `encode` appends as a record, unless it fails.
    #[inline]
    pub(crate) fn push(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
        self.block.push(encode)?;
        if self.block.size() >= BLOCK_BYTES {
            self.end_block()?;
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result {
        self.end_block()?;
        self.round += 1;
        if let Route::Relayed(relay) = &self.route {
            self.has_undelivered = relay.reach(self.instance, self.round)?;
        }
        Ok(())
    }

    pub(crate) fn flush_deadline(&self) -> Option<Instant> {
        self.has_undelivered.then(|| Instant::now() + CHECK_INTERVAL)
    }

    pub(crate) fn finish(&mut self) -> Result {
        if let Route::Relayed(relay) = &self.route {
            relay.leave(self.instance, || self.stop.is_set())?;
        }
        Ok(())
    }

    /// Ends the log, at a barrier.
    pub(super) fn hand_over(&mut self) -> Result<Option<Log>, Error> {
        self.end_block()?;
        match &mut self.route {
            Route::Logged { store, log } => log.take().map(|own| own.finish(store)).transpose(),
            Route::Relayed(relay) => {
                relay.owe(self.round);
                Ok(None)
            }
        }
    }

    fn end_block(&mut self) -> Result<(), Error> {
        if self.block.count() == 0 {
            return Ok(());
        }
        self.block.set_round(self.round);
        match &mut self.route {
            Route::Logged { store, log } => {
                let log = log.get_or_insert_with(|| LogWriter::new(self.instance));
                log.append(&mut self.block, store)?;
            }
            Route::Relayed(relay) => {
                relay.push(self.block.clone(), self.instance, || self.stop.is_set())?;
            }
        }
        self.block.restart(&self.head);
        Ok(())
    }
}
