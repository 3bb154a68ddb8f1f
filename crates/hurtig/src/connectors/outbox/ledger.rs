//! Committing one checkpoint's output, also when that has been begun or done before.

use super::{
    Courier, Fault, Log, Marker, Merged, Store,
    courier::{CHUNK_BYTES, other_history, unknown_progress},
    invalid,
};
use crate::Error;

/// One checkpoint's output.
#[derive(Clone, Default)]
pub(super) struct Epoch {
    pub(super) checkpoint: u64,
    /// Where the output stood before it. A savepoint does not say, and has no logs.
    pub(super) base: Option<Marker>,
    pub(super) logs: Vec<Log>,
}

impl Epoch {
    /// Where the output stands after it.
    fn end(&self) -> Marker {
        let epoch = self.logs.iter().fold(0, |epoch, log| epoch ^ log.id);
        let records = self.logs.iter().map(|log| log.records).sum();
        let own = Marker { checkpoint: self.checkpoint, epoch, records };
        self.base.filter(|_| self.logs.is_empty()).unwrap_or(own)
    }
}

pub(super) struct Ledger {
    pub(super) courier: Courier,
    store: Store,
    /// Whether an epoch is one transaction, however large.
    is_atomic: bool,
    pub(super) chunk_bytes: usize,
    /// Whether the courier's marker is known to be the server's.
    pub(super) is_current: bool,
}

impl Ledger {
    pub(super) fn new(courier: Courier, store: Store, is_atomic: bool) -> Self {
        Self { courier, store, is_atomic, chunk_bytes: CHUNK_BYTES, is_current: false }
    }

    /// Returns where the output then stands.
    pub(super) fn commit(&mut self, mut epoch: Epoch) -> Result<Marker, Error> {
        let is_next =
            std::mem::take(&mut self.is_current) && epoch.base == Some(self.courier.marker);
        let end = epoch.end();
        if !is_next {
            self.resume(&mut epoch)?;
        }
        if !epoch.logs.is_empty() {
            self.deliver(&epoch.logs, end)?;
            self.store.write_receipt(end)?;
            epoch.logs.iter().try_for_each(|log| self.store.remove(log.id))?;
        }
        self.is_current = true;
        Ok(self.courier.marker)
    }

    /// Finds out where the server stands. Afterwards it has a marker, and lacks exactly those
    /// records of the epoch that lie beyond that.
    fn resume(&mut self, epoch: &mut Epoch) -> Result<(), Error> {
        let (found, end) = (self.courier.look()?, epoch.end());
        // Markers expire. A receipt can show that an epoch is delivered, but never that it is not.
        let receipt =
            if found.is_none() && epoch.base.is_some() { self.store.receipt()? } else { None };
        let is_later = found.or(receipt).is_some_and(|own| own.checkpoint > epoch.checkpoint);
        let target = &self.courier.target;
        let doubt = match (found, epoch.base) {
            _ if is_later => invalid(format!(
                "{target} has output from after checkpoint {}, which the job would write again; \
                 resume from the latest checkpoint, or choose `force_resume`",
                epoch.checkpoint
            )),
            (Some(_), None) => return Ok(()),
            (Some(found), Some(base)) if found == base => return Ok(()),
            (Some(found), _) if found.is_in_epoch_of(end) && !epoch.logs.is_empty() => {
                return Ok(());
            }
            (Some(found), Some(base)) => other_history(target, found, base),
            (None, _) if epoch.logs.is_empty() || receipt == Some(end) => {
                return self.courier.mark(end);
            }
            (None, _) => unknown_progress(target),
        };
        if !self.courier.options.forces_resume {
            return Err(doubt);
        }
        tracing::warn!("going on although {doubt}");
        self.courier.mark(if is_later { end } else { epoch.base.unwrap_or(end) })
    }

    fn deliver(&mut self, logs: &[Log], end: Marker) -> Result<(), Error> {
        let Self { courier, store, .. } = self;
        if courier.marker == end {
            return Ok(());
        }
        if courier.options.forces_resume {
            let mut kept = Vec::new();
            for log in logs {
                kept.extend(store.open(log.id)?.map(|_| log.clone()));
            }
            if kept.len() < logs.len() {
                tracing::warn!("going on without output of checkpoint {}", end.checkpoint);
                // The marker's count is of all logs, so it says nothing of those that are left.
                return Self::deliver_at_once(courier, store, &kept, end);
            }
        }
        if self.is_atomic && !courier.marker.is_in_epoch_of(end) {
            return Self::deliver_at_once(courier, store, logs, end);
        }
        let (mut blocks, mut start) = (Merged::open(store, logs)?, Marker { records: 0, ..end });
        while start != end {
            let (mut chunk, mut bytes, mut records) = (Vec::new(), 0, start.records);
            while bytes < self.chunk_bytes
                && let Some(block) = blocks.next()?
            {
                (bytes, records) = (bytes + block.size(), records + block.count());
                chunk.push(block);
            }
            assert!(!chunk.is_empty(), "logs have as many records as their checkpoint says");
            courier.deliver(&chunk, start)?;
            start.records = records;
        }
        Ok(())
    }

    fn deliver_at_once(
        courier: &mut Courier,
        store: &Store,
        logs: &[Log],
        end: Marker,
    ) -> Result<(), Error> {
        courier.deliver_at_once(end, |send| {
            let mut blocks = Merged::open(store, logs).map_err(Fault::Fatal)?;
            while let Some(block) = blocks.next().map_err(Fault::Fatal)? {
                send(&block)?;
            }
            Ok(())
        })
    }
}
