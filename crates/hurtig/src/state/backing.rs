//! What ties a table of keyed state to a [`Store`].
//!
//! The table marks the rows that it touches, and a checkpoint writes just those. With the disk
//! backend the table is a cache: a row is loaded when its key comes, and when the table has
//! outgrown its budget, the changed rows are written and all are dropped. Dropping all costs at
//! most twice the misses of keeping the hot ones, needs no bookkeeping, and makes large layers.
//!
//! A row is loaded whole, except for the pages of its collections. Where the rows and pages of one
//! batch alone come near the budget, the table may grow to twice their size before it is emptied.

use std::{mem, rc::Rc};

use super::{
    KeySlot, Ledger, Reader, Writer,
    column::{Room, keep_only},
    page::{PAGE_PREFIX, Pager, is_unchanged},
    rows::Rows,
    timers::Alarm,
};
use crate::{
    basics::{
        codec::{BYTES_PER_PART, Dictionary},
        error::Error,
        key_hash::KeyHash,
        time::Timestamp,
    },
    checkpoint::Snapshot,
    store::{Agenda, Entry, Layer, Merge, Store},
};

/// The store has been asked for the row.
const LOADED: u8 = 1;
/// The store has a row for the key. Its slot stays taken until that has been removed.
const STORED: u8 = 2;
const CHANGED: u8 = 4;
/// The store has the row whole, so evicting it must write it again to stow its long runs.
const UNSTOWED: u8 = 8;

/// How many keys are loaded at once for their timers, and the share of the budget that they may
/// take. Rows beyond that would be evicted again before their timers fire.
const WOKEN_AT_ONCE: usize = 256;
const WOKEN_SHARE: usize = 32;

/// How many rows are fetched into the CPU's cache together before they are encoded.
const WRITTEN_AT_ONCE: usize = 32;

/// How many keys ahead a look-up is prepared.
const LOOK_AHEAD: usize = 4;

/// What a row needs beside its key and cells: in the index, here, and while it is being sorted.
const ROW_OVERHEAD: usize = 52;

/// How many times its bytes in the store something is taken to need in memory.
const DECODED_GROWTH: usize = 4;

/// A row's meter may find up to this many times that in the same pages.
const METERED_EXCESS: usize = 4;

/// What is set aside for merging layers, unless that is over a quarter of the budget.
const MERGE_BYTES: usize = 6 << 20;

/// A row is large if its bytes alone take this share of the budget.
const LARGE_ROW_SHARE: usize = 64;

pub(super) struct Backing {
    pager: Rc<Pager>,
    flags: Vec<u8>,
    /// The rest is used only by the disk backend.
    meters: Vec<Meter>,
    metered_bytes: usize,
    /// The memory of the large rows that have been loaded for the present records, and the most that
    /// such rows and pages have taken at once since the last eviction. Dropping those frees nothing
    /// for long.
    large_bytes: usize,
    most_large_bytes: usize,
    /// What the pager had loaded when the table's size was last checked.
    checked_bytes: usize,
    has_evicted: bool,
    /// By [`Alarm`]. Each key that has a timer and is not in memory has an entry no later than that.
    agendas: [Agenda; Alarm::ALL.len()],
}

/// An estimate of the memory that a row points to. It is renewed whenever the row has been touched
/// a quarter more often, so that it costs little for a large row and misses little of its growth.
#[derive(Clone, Copy, Default)]
struct Meter {
    bytes: u32,
    touches: u32,
}

impl Backing {
    /// The rows that are there count as changed.
    pub(super) fn new(
        store: Store,
        dictionary: Dictionary,
        budget: Option<usize>,
        slots: usize,
    ) -> Box<Self> {
        Box::new(Self {
            pager: Pager::new(store, dictionary, budget),
            flags: vec![LOADED | CHANGED; slots],
            meters: Vec::new(),
            metered_bytes: 0,
            large_bytes: 0,
            most_large_bytes: 0,
            checked_bytes: 0,
            has_evicted: false,
            agendas: Default::default(),
        })
    }

    #[inline]
    fn is_cache(&self) -> bool {
        self.pager.budget.is_some()
    }

    /// Until then, every row is in memory.
    pub(super) fn has_evicted(&self) -> bool {
        self.has_evicted
    }

    pub(super) fn pager(&self) -> &Pager {
        &self.pager
    }

    /// Whether it is the store that has the row of a key with this slot or with none.
    pub(super) fn is_in_store(&self, slot: Option<KeySlot>) -> bool {
        self.has_evicted && slot.is_none_or(|slot| self.flags[slot as usize] & LOADED == 0)
    }

    fn grow(&mut self, slots: usize) {
        self.flags.resize(slots, 0);
        self.meters.resize(if self.is_cache() { slots } else { 0 }, Meter::default());
    }

    /// Fills the table from the store, or checks all of the store if the table is its cache. Rows
    /// that the job would now write differently are written again, and the pages of state that is
    /// left behind are removed.
    pub(super) fn restore(&mut self, rows: &mut Rows<'_>, ledger: &Ledger) -> Result<(), Error> {
        let (pager, mut all) = (Rc::clone(&self.pager), self.scan()?);
        let mut again = (!ledger.unclaimed()?.is_empty()).then(|| self.scan()).transpose()?;
        pager.claimed.replace(again.is_some().then(Default::default));
        while let Some(entry) = all.peek() {
            all.likely_next_hash()
                .into_iter()
                .for_each(|hash| rows.keys.prefetch_hash(KeyHash(hash)));
            if let Some(old) = row_of(entry) {
                let changed_key = || {
                    Error::invalid(
                        "cannot restore keyed state, because the type of its key has changed; undo that, or rename the operator",
                    )
                };
                let slot = self
                    .slot_of(rows, entry, &ledger.dictionary)
                    .map_err(|cause| changed_key().caused_by(cause))?;
                self.read(
                    rows,
                    slot,
                    Reader { ledger: Some(ledger), ..Reader::new(old, &ledger.dictionary) },
                )?;
                self.encode(rows, slot, |new| {
                    if (new.hash, new.key) != (entry.hash, entry.key) {
                        return Err(changed_key());
                    } else if !new
                        .value
                        .is_some_and(|new| is_unchanged(old, new, ledger.has_upgrades()))
                    {
                        pager.changes.borrow_mut().put(new);
                    }
                    Ok(())
                })?;
                self.flags[slot as usize] |= self.take_unstowed();
                self.make_room(rows)?;
            }
            all.advance()?;
        }
        if let Some((all, claimed)) = again.as_mut().zip(pager.claimed.take()) {
            while let Some(entry) = all.peek() {
                if entry.value.is_some() && row_of(entry).is_none() && !claimed.contains(entry.key)
                {
                    pager.changes.borrow_mut().put(Entry { value: None, ..entry });
                }
                all.advance()?;
            }
        }
        if self.is_cache() { pager.write_out() } else { Ok(()) }
    }

    /// Everything in the store.
    pub(super) fn scan(&self) -> Result<Merge, Error> {
        Merge::of(self.pager.store.borrow().layers())
    }

    /// Makes sure that the touched rows have what the store has for them.
    pub(super) fn load(&mut self, rows: &mut Rows<'_>, hashes: &[KeyHash]) -> Result<(), Error> {
        self.grow(rows.keys.slots());
        if !self.has_evicted {
            return Ok(());
        }
        for index in 0..hashes.len() {
            if let Some(&slot) = rows.touched.get(index + LOOK_AHEAD)
                && self.flags[slot as usize] & LOADED == 0
            {
                self.pager.store.borrow().prefetch(hashes[index + LOOK_AHEAD].0);
            }
            self.fetch(rows, rows.touched[index])?;
        }
        Ok(())
    }

    /// Brings the row of a stored key into memory.
    pub(super) fn load_key(
        &mut self,
        rows: &mut Rows<'_>,
        entry: Entry<'_>,
    ) -> Result<KeySlot, Error> {
        let slot = self.slot_of(rows, entry, &self.pager.dictionary())?;
        self.fetch(rows, slot).map(|()| slot)
    }

    fn slot_of(
        &mut self,
        rows: &mut Rows<'_>,
        entry: Entry<'_>,
        dictionary: &Dictionary,
    ) -> Result<KeySlot, Error> {
        let slot = rows.keys.read(entry.key, dictionary)?;
        rows.grow();
        self.grow(rows.keys.slots());
        Ok(slot)
    }

    fn fetch(&mut self, rows: &mut Rows<'_>, slot: KeySlot) -> Result<(), Error> {
        if self.flags[slot as usize] & LOADED != 0 {
            return Ok(());
        }
        self.flags[slot as usize] = LOADED;
        let pager = Rc::clone(&self.pager);
        let (mut store, mut encoder) = (pager.store.borrow_mut(), pager.encoder.borrow_mut());
        encoder.bytes().clear();
        let Some(hash) = rows.keys.write(slot, &mut encoder)? else { return Ok(()) };
        let Some(row) = store.get(hash.0, encoder.bytes())? else { return Ok(()) };
        self.read(rows, slot, Reader::new(row, encoder.dictionary()))?;
        if pager.budget.is_some_and(|budget| row.len() > budget / LARGE_ROW_SHARE) {
            drop(encoder);
            self.large_bytes += self.meter(rows, slot)?;
        }
        Ok(())
    }

    fn read(
        &mut self,
        rows: &mut Rows<'_>,
        slot: KeySlot,
        reader: Reader<'_>,
    ) -> Result<(), Error> {
        let bytes = reader.bytes.len();
        rows.read(slot, Reader { pager: Some(&self.pager), ..reader })?;
        self.flags[slot as usize] = LOADED | STORED;
        if self.is_cache() {
            self.set_meter(slot, DECODED_GROWTH * bytes, bytes / 16);
        }
        Ok(())
    }

    /// Notes that the touched rows may have changed.
    pub(super) fn touch(&mut self, rows: &mut Rows<'_>) -> Result<(), Error> {
        let (are_flat, before) = (self.is_cache() && rows.are_flat(), self.metered_bytes);
        for index in 0..rows.touched.len() {
            let slot = rows.touched[index];
            self.flags[slot as usize] |= CHANGED;
            if let Some(Meter { touches, .. }) =
                self.meters.get_mut(slot as usize).filter(|_| !are_flat)
            {
                *touches += 1;
                if touches.leading_zeros() + touches.trailing_zeros() >= u32::BITS - 3 {
                    self.meter(rows, slot)?;
                }
            }
        }
        // The pages that have just been loaded now count a second time, in their rows.
        let grown = self.metered_bytes.saturating_sub(before);
        self.large_bytes += grown.min(METERED_EXCESS * self.new_page_bytes());
        Ok(())
    }

    /// Estimates the memory of a row anew.
    fn meter(&mut self, rows: &mut Rows<'_>, slot: KeySlot) -> Result<usize, Error> {
        let mut encoder = self.pager.encoder.borrow_mut();
        encoder.bytes().clear();
        encoder.take_parts();
        let hash = rows.keys.write(slot, &mut encoder)?;
        rows.write(slot, &mut Writer::new(&mut encoder))?;
        let (bytes, parts) = (encoder.bytes().len(), encoder.take_parts());
        drop(encoder);
        // Evicting the row takes a copy of its bytes.
        let heap = if parts > 0 { bytes + BYTES_PER_PART * parts } else { 0 };
        // What has come in pages counts as touches, or a row would be encoded anew for every few.
        let in_pages = parts.min(hash.map_or(0, |hash| self.pager.loaded_for(hash))) / 4;
        let touches = in_pages.max(self.meters[slot as usize].touches as usize);
        self.set_meter(slot, bytes + heap, touches.min(bytes / 4 + 64));
        Ok(bytes + heap)
    }

    fn set_meter(&mut self, slot: KeySlot, bytes: usize, touches: usize) {
        let [bytes, touches] =
            [bytes, touches].map(|count| count.min(u32::MAX as usize / 2) as u32);
        let old = mem::replace(&mut self.meters[slot as usize], Meter { bytes, touches });
        self.metered_bytes = self.metered_bytes + bytes as usize - old.bytes as usize;
    }

    /// Of these empty rows, leaves those whose slots can be freed now.
    pub(super) fn keep_unstored(&mut self, empty: &mut Vec<KeySlot>) {
        empty.retain(|&slot| self.flags[slot as usize] & STORED == 0);
        for &slot in empty.iter() {
            self.flags[slot as usize] = 0;
            if self.is_cache() {
                self.set_meter(slot, 0, 0);
            }
        }
    }

    /// Keeps only these slots, renumbered in this order.
    pub(super) fn compact(&mut self, kept: &[KeySlot], room: Room) {
        keep_only(&mut self.flags, kept, room);
        keep_only(&mut self.meters, kept, room);
        self.metered_bytes = self.meters.iter().map(|meter| meter.bytes as usize).sum();
    }

    /// Shows the row as an entry, unless its slot is free.
    #[inline]
    fn encode(
        &self,
        rows: &mut Rows<'_>,
        slot: KeySlot,
        show: impl FnOnce(Entry<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut encoder = self.pager.encoder.borrow_mut();
        encoder.bytes().clear();
        let Some(hash) = rows.keys.write(slot, &mut encoder)? else { return Ok(()) };
        let length = encoder.bytes().len();
        let pages = Some((&self.pager, hash));
        rows.write(slot, &mut Writer { pages, ..Writer::new(&mut encoder) })?;
        let (key, value) = encoder.bytes().split_at(length);
        show(Entry { hash: hash.0, key, value: (!value.is_empty()).then_some(value) })
    }

    /// That flag or none, for the row that has just been encoded.
    #[inline]
    fn take_unstowed(&self) -> u8 {
        if self.pager.could_stow.take() { UNSTOWED } else { 0 }
    }

    /// Those that have any of these flags.
    fn slots_with(&self, any: u8) -> Vec<KeySlot> {
        let mut slots = Vec::new();
        for (first, flags) in (0..).step_by(16).zip(self.flags.chunks(16)) {
            if flags.iter().fold(0, |all, flags| all | flags) & any != 0 {
                let found = (first..).zip(flags).filter(|(_, flags)| *flags & any != 0);
                slots.extend(found.map(|(slot, _)| slot));
            }
        }
        slots
    }

    /// Adds rows to the changes, and returns the slots of those that are empty.
    fn write(&mut self, rows: &mut Rows<'_>, slots: &[KeySlot]) -> Result<Vec<KeySlot>, Error> {
        let mut empty = Vec::new();
        for slots in slots.chunks(WRITTEN_AT_ONCE) {
            rows.prefetch(slots);
            for &slot in slots {
                let mut flags = self.flags[slot as usize];
                self.encode(rows, slot, |entry| {
                    if entry.value.is_some() || flags & STORED != 0 {
                        self.pager.changes.borrow_mut().put(entry);
                        flags |= STORED;
                    }
                    empty.extend(entry.value.is_none().then_some(slot));
                    Ok(())
                })?;
                self.flags[slot as usize] = (flags & !(CHANGED | UNSTOWED)) | self.take_unstowed();
            }
        }
        self.pager.free_abandoned().map(|()| empty)
    }

    pub(super) fn save(
        &mut self,
        rows: &mut Rows<'_>,
        snapshot: &mut Snapshot,
    ) -> Result<(), Error> {
        let mut changed = self.slots_with(CHANGED);
        // When most has changed, writing the rest too costs less than merging later.
        if !self.has_evicted
            && !self.pager.has_pages.get()
            && changed.len() > rows.keys.len() / 4 * 3
        {
            self.flags.fill(LOADED | CHANGED);
            changed = self.slots_with(CHANGED);
            self.pager.changes.take();
            self.pager.store.borrow_mut().clear();
        }
        let empty = self.write(rows, &changed)?;
        // Where rows are looked up, a removal must be remembered until the store has written it.
        if !self.has_evicted {
            empty.iter().for_each(|&slot| self.flags[slot as usize] = 0);
            rows.touched.extend(empty);
        }
        let mut store = self.pager.store.borrow_mut();
        store.add(self.pager.changes.take())?;
        snapshot.instance.layers = store.layers().iter().map(Layer::reference).collect();
        snapshot.layers.extend_from_slice(store.layers());
        snapshot.shapes.extend(self.pager.dictionary().shapes());
        Ok(())
    }

    /// Whether pages have come into memory since `make_room`.
    #[inline]
    pub(super) fn has_loaded_pages(&self) -> bool {
        self.is_cache() && self.pager.loaded_bytes.get() > self.checked_bytes
    }

    /// The memory that those take.
    fn new_page_bytes(&self) -> usize {
        DECODED_GROWTH * self.pager.loaded_bytes.get().saturating_sub(self.checked_bytes)
    }

    /// Evicts, if the table is a cache and has outgrown its budget.
    pub(super) fn make_room(&mut self, rows: &mut Rows<'_>) -> Result<(), Error> {
        let Pager { budget: Some(budget), store, changes, loaded_bytes, .. } = &*self.pager else {
            return Ok(());
        };
        let pages = self.new_page_bytes();
        self.checked_bytes = loaded_bytes.get();
        self.most_large_bytes = self.most_large_bytes.max(mem::take(&mut self.large_bytes) + pages);
        // Flat rows are not metered, and their encoding is about as large as they are.
        let copies = 1 + usize::from(rows.are_flat());
        let used = self.flags.len() * (copies * rows.row_bytes() + ROW_OVERHEAD)
            + self.metered_bytes
            + DECODED_GROWTH * loaded_bytes.get()
            + changes.borrow().bytes();
        let reserved = store.borrow().memory() + MERGE_BYTES.min(budget / 4);
        // A hot row that outgrows the budget is thus rewritten only each time that it doubles.
        if used > budget.saturating_sub(reserved).max(budget / 4).max(2 * self.most_large_bytes) {
            self.evict(rows)?;
        }
        Ok(())
    }

    /// Writes the changed rows, and drops all but those of the records that are being processed.
    #[cold]
    pub(super) fn evict(&mut self, rows: &mut Rows<'_>) -> Result<(), Error> {
        rows.schedule_sweeps();
        rows.touched.iter().for_each(|&slot| self.flags[slot as usize] |= CHANGED);
        let patterns = rows.states.window_columns.iter();
        self.pager.window_columns.get_or_init(|| patterns.map(|column| column.blank()).collect());
        self.pager.is_stowing.set(true);
        self.write(rows, &self.slots_with(CHANGED | UNSTOWED))?;
        self.pager.is_stowing.set(false);
        self.pager.write_out()?;
        for (alarm, agenda) in Alarm::ALL.into_iter().zip(&mut self.agendas) {
            let mut encoder = self.pager.encoder.borrow_mut();
            for (slot, time) in rows.timers.first_times(alarm) {
                encoder.bytes().clear();
                if let Some(KeyHash(hash)) = rows.keys.write(slot, &mut encoder)? {
                    agenda.add(time, hash, encoder.bytes());
                }
            }
            agenda.write(self.pager.store.borrow().scratch())?;
        }
        let kept = self.pager.evicting(|| rows.keep_pinned());
        self.pager.forget_loads();
        self.checked_bytes = 0;
        (self.has_evicted, self.large_bytes, self.most_large_bytes) = (true, 0, 0);
        self.compact(&kept, Room::Keep);
        self.flags.iter_mut().for_each(|flags| *flags |= LOADED);
        Ok(())
    }

    /// No key that is out of memory has a timer before this time.
    #[inline]
    pub(super) fn earliest(&self, alarm: Alarm) -> Option<Timestamp> {
        self.agendas[alarm as usize].peek().map(|(time, ..)| time)
    }

    /// Loads the next few keys that may have a timer up to `now`.
    pub(super) fn wake(
        &mut self,
        rows: &mut Rows<'_>,
        alarm: Alarm,
        now: Timestamp,
    ) -> Result<(), Error> {
        self.make_room(rows)?;
        let mut agenda = mem::take(&mut self.agendas[alarm as usize]);
        let enough = self.metered_bytes + self.pager.budget.unwrap_or(0) / WOKEN_SHARE;
        for _ in 0..WOKEN_AT_ONCE {
            let Some((_, hash, key)) = agenda.peek().filter(|(time, ..)| *time <= now) else {
                break;
            };
            self.load_key(rows, Entry { hash, key, value: None })?;
            agenda.advance()?;
            if self.metered_bytes > enough {
                break;
            }
        }
        self.agendas[alarm as usize] = agenda;
        Ok(())
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.pager.is_evicting.set(true);
    }
}

/// The value of an entry that is a row, and not a page or a removal.
pub(crate) fn row_of(entry: Entry<'_>) -> Option<&[u8]> {
    entry.value.filter(|_| entry.key.first() != Some(&PAGE_PREFIX))
}
