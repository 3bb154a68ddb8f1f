//! What an operator does with its keyed state: find rows, fire timers, free rows, save and restore.

use std::{mem, sync::Arc};

use super::{
    AllKeys, CurrentKey, KeySlot, KeyTable, KeyedStates, Ledger, StateHandles, Timer, TimerService,
    backing::{Backing, row_of},
    column::Room,
    rows::{Rows, all_columns},
    timers::Alarm,
};
use crate::{
    basics::{
        codec::Dictionary,
        data::Key,
        error::{Error, Result},
        key_hash::KeyHash,
        time::{TimeDomain, Timestamp},
    },
    checkpoint::{Restored, Snapshot},
    store::{Scratch, Store},
};

/// The three fields of a context that together make up the table of keyed state.
pub(crate) struct Table<'a, K>(
    pub(crate) &'a mut CurrentKey<K>,
    pub(crate) &'a mut KeyedStates,
    pub(crate) &'a mut TimerService,
);

impl<K: Key> Table<'_, K> {
    /// A table has no backing until it is a cache, is restored or has been saved.
    #[inline]
    fn parts(&mut self) -> (Rows<'_>, Option<&mut Backing>) {
        let Self(CurrentKey { table, touched, pinned, backing, .. }, states, timers) = self;
        (Rows { keys: table, touched, pinned: *pinned, states, timers }, backing.as_deref_mut())
    }

    #[inline]
    fn with_backing(
        &mut self,
        body: impl FnOnce(&mut Backing, &mut Rows<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut rows, backing) = self.parts();
        backing.map_or(Ok(()), |backing| body(backing, &mut rows))
    }

    /// With a `budget`, the table is a cache over files.
    pub(crate) fn open(
        mut self,
        scratch: &Arc<Scratch>,
        budget: Option<usize>,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let layers =
            ledger.restored.as_ref().map(Restored::layers).transpose()?.unwrap_or_default();
        if budget.is_some() || !layers.is_empty() {
            let store = Store::new(Arc::clone(scratch), layers);
            self.0.backing = Some(Backing::new(store, (*ledger.dictionary).clone(), budget, 0));
        }
        self.with_backing(|backing, rows| backing.restore(rows, ledger))
    }

    pub(crate) fn save(
        mut self,
        scratch: &Arc<Scratch>,
        snapshot: &mut Snapshot,
    ) -> Result<(), Error> {
        let slots = self.0.table.slots();
        self.0.backing.get_or_insert_with(|| {
            Backing::new(
                Store::new(Arc::clone(scratch), Vec::new()),
                Dictionary::default(),
                None,
                slots,
            )
        });
        self.with_backing(|backing, rows| backing.save(rows, snapshot))?;
        self.free_empty();
        Ok(())
    }

    /// Lets `resolve` find the slots of a batch's keys, and readies their state.
    pub(crate) fn load(
        mut self,
        hashes: &[KeyHash],
        resolve: impl FnOnce(&mut KeyTable<K>, &mut Vec<KeySlot>),
    ) -> Result<(), Error> {
        let Self(CurrentKey { table, touched, pinned, .. }, states, timers) = &mut self;
        table.prefetch(hashes);
        resolve(table, touched);
        *pinned = touched.len();
        all_columns(states, timers).for_each(|column| column.grow(table.slots()));
        if table.state_exceeds_cache() {
            all_columns(states, timers).for_each(|column| column.prefetch(touched));
            all_columns(states, timers).for_each(|column| column.prefetch_contents(touched));
        }
        self.with_backing(|backing, rows| backing.load(rows, hashes))
    }

    /// How many keys are in memory.
    pub(crate) fn len(mut self) -> usize {
        self.parts().0.keys.len()
    }

    /// The key of one of the loaded records.
    pub(crate) fn loaded_key(&self, record: usize) -> Option<&K> {
        self.0.table.key(self.0.touched[record])
    }

    /// Makes the key of one of the loaded records current.
    #[inline]
    pub(crate) fn select_loaded(mut self, record: usize) {
        self.select(self.0.touched[record]);
    }

    #[inline]
    fn select(&mut self, slot: KeySlot) {
        (self.0.current, self.1.current, self.2.current) = (slot, slot, slot);
    }

    /// Removes the next timer up to `now`, and makes its key current.
    #[inline]
    pub(crate) fn next_due(
        mut self,
        domain: TimeDomain,
        now: Timestamp,
    ) -> Result<Option<Timer>, Error> {
        self.next_alarm(Alarm::timer(domain), now)
    }

    #[inline]
    fn next_alarm(&mut self, alarm: Alarm, now: Timestamp) -> Result<Option<Timer>, Error> {
        if self.0.backing.as_deref().is_some_and(Backing::has_loaded_pages) {
            self.with_backing(Backing::make_room)?;
        }
        loop {
            let on_disk = self.0.backing.as_ref().and_then(|backing| backing.earliest(alarm));
            let due = self.2.pop_due(alarm, on_disk.map_or(now, |time| time.min(now)), |slots| {
                self.0.table.prefetch_keys(slots);
                self.1.columns.values_mut().for_each(|column| column.prefetch(slots));
                self.1.columns.values_mut().for_each(|column| column.prefetch_contents(slots));
            });
            if let Some((slot, timer)) = due {
                if self.0.touched.last() != Some(&slot) {
                    self.0.touched.push(slot);
                }
                self.select(slot);
                return Ok(Some(timer));
            } else if on_disk.is_none_or(|time| time > now) {
                return Ok(None);
            }
            self.with_backing(|backing, rows| backing.wake(rows, alarm, now))?;
        }
    }

    /// Removes what has expired by `now`, in the keys that no record has asked for.
    #[inline]
    pub(crate) fn sweep(mut self, domain: TimeDomain, now: Timestamp) -> Result<(), Error> {
        while self.1.can_expire && self.next_alarm(Alarm::sweep(domain), now)?.is_some() {
            let slot = self.1.current;
            self.1.columns.values_mut().try_for_each(|column| column.expire(slot, domain))?;
        }
        Ok(())
    }

    /// Drops the states of the key that was last made current. The table must not be a cache.
    pub(crate) fn forget_current(self) {
        let slot = self.0.current;
        if self.0.table.hash(slot).is_some() {
            self.1.columns.values_mut().for_each(|column| column.clear(slot));
            self.0.touched.push(slot);
        }
    }

    /// The hash of the key that was last made current.
    pub(crate) fn current_hash(self) -> Option<KeyHash> {
        self.0.table.hash(self.0.current)
    }

    /// No timer or sweep on the machine's clock is due before this time.
    pub(crate) fn next_processing_time(self) -> Option<Timestamp> {
        let backing = self.0.backing.as_ref();
        let earliest =
            |alarm| [self.2.earliest(alarm), backing.and_then(|own| own.earliest(alarm))];
        [Alarm::ProcessingTimer, Alarm::ProcessingSweep]
            .into_iter()
            .flat_map(earliest)
            .flatten()
            .min()
    }

    /// Ends the work on the touched rows. Slots may be renumbered.
    pub(crate) fn release(mut self) -> Result<(), Error> {
        self.0.pinned = 0;
        self.parts().0.schedule_sweeps();
        self.with_backing(Backing::touch)?;
        self.free_empty();
        self.with_backing(Backing::make_room)
    }

    /// Forgets the keys that were touched and have nothing left.
    fn free_empty(&mut self) {
        let Self(CurrentKey { table, touched, backing, .. }, states, timers) = self;
        if touched.is_empty() {
            return;
        }
        all_columns(states, timers).for_each(|column| column.keep_empty(touched));
        backing.iter_mut().for_each(|backing| backing.keep_unstored(touched));
        touched.drain(..).for_each(|slot| table.release(slot));
        if let Some(kept) = table.compact() {
            all_columns(states, timers).for_each(|column| column.compact(&kept, Room::Free));
            backing.iter_mut().for_each(|backing| backing.compact(&kept, Room::Free));
            *touched = Vec::new();
        }
    }

    /// Calls `visit` for each key that has something in these states.
    pub(super) fn for_each<H: StateHandles>(
        mut self,
        handles: H,
        mut visit: impl FnMut(&K, H::View<'_>) -> Result,
    ) -> Result {
        let mut visit = |table: &mut Self, slot| -> Result {
            table.select(slot);
            if handles.is_set(table.1)? {
                table.0.touched.push(slot);
                if handles.view(table.1).map(drop).and_then(|()| handles.is_set(table.1))? {
                    visit(table.0, handles.view(table.1)?)?;
                }
            }
            Ok(())
        };
        let (mut rows, backing) = self.parts();
        let Some(backing) = backing.filter(|backing| backing.has_evicted()) else {
            (0..self.0.table.slots() as KeySlot).try_for_each(|slot| visit(&mut self, slot))?;
            return Ok(self.release()?);
        };
        backing.evict(&mut rows)?;
        let mut all = backing.scan()?;
        while let Some(entry) = all.peek() {
            if let (Some(_), (mut rows, Some(backing))) = (row_of(entry), self.parts()) {
                let slot = backing.load_key(&mut rows, entry)?;
                visit(&mut self, slot)?;
                Table(self.0, self.1, self.2).release()?;
            }
            all.advance()?;
        }
        Ok(())
    }
}

impl<K> Table<'_, K> {
    /// Takes the state out of a keyed context, which is left without any.
    pub(crate) fn take(self) -> AllKeys<K> {
        AllKeys {
            key: mem::replace(self.0, CurrentKey::new()),
            states: mem::replace(self.1, KeyedStates::new()),
            timers: mem::replace(self.2, TimerService::new()),
        }
    }
}
