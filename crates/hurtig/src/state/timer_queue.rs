//! The timers of all keys on one clock, in the order of their times.
//!
//! Each key holds its own timers in order. The queue holds keys, not timers, each at a time no
//! later than its earliest timer, and is corrected only when that time comes. So pushing a timeout
//! back, which many jobs do on every record, touches nothing but the key's own cell.

use std::{cmp::Reverse, collections::BinaryHeap, mem};

use foldhash::HashMap;

use super::{
    KeySlot, SmallMap,
    column::{Column, Room, keep_only},
    timers::Tag,
};
use crate::basics::time::Timestamp;

pub(super) type KeyTimers = SmallMap<(Timestamp, Tag), ()>;

#[derive(Default)]
struct Cell {
    timers: KeyTimers,
    /// The key's entry in the queue. Any others that it has there are stale.
    queued: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Queue {
    cells: Vec<Cell>,
    times: BinaryHeap<Reverse<Timestamp>>,
    buckets: HashMap<Timestamp, Vec<KeySlot>>,
    /// In all buckets, with the stale ones.
    entries: usize,
    /// The memory of buckets that have fired.
    spare: Vec<Vec<KeySlot>>,
    firing: Firing,
}

/// The bucket that is being fired, from its end.
#[derive(Default)]
struct Firing {
    time: Timestamp,
    slots: Vec<KeySlot>,
    /// From here on, the slots have been sifted: they have a timer that is due.
    sifted: usize,
}

/// How many keys of a bucket are looked at together, so that their cache misses overlap.
const SIFTED_AT_ONCE: usize = 64;

/// Neither more buckets nor larger ones are kept for reuse.
const SPARE_LIMIT: usize = 1_024;

impl Queue {
    #[inline]
    pub(super) fn is_used(&self) -> bool {
        !self.cells.is_empty()
    }

    /// No timer is due before this time.
    #[inline]
    pub(super) fn earliest(&self) -> Option<Timestamp> {
        let firing = (!self.firing.slots.is_empty()).then_some(self.firing.time);
        firing.or_else(|| self.times.peek().map(|time| time.0))
    }

    pub(super) fn timers_of(&self, slot: KeySlot) -> impl Iterator<Item = (Timestamp, Tag)> {
        self.cells.get(slot as usize).into_iter().flat_map(|cell| cell.timers.keys())
    }

    pub(super) fn count_of(&self, slot: KeySlot) -> usize {
        self.cells.get(slot as usize).map_or(0, |cell| cell.timers.len())
    }

    #[inline]
    pub(super) fn all_of(&mut self, slot: KeySlot) -> Option<&mut KeyTimers> {
        self.cells.get_mut(slot as usize).map(|cell| &mut cell.timers)
    }

    /// Gives these timers to a key that has none.
    pub(super) fn set_all(&mut self, slot: KeySlot, timers: KeyTimers) {
        if let Some((time, tag)) = timers.first_key() {
            self.set(slot, time, tag);
            self.cells[slot as usize].timers = timers;
        }
    }

    /// Each key that has a timer, with its earliest.
    pub(super) fn first_times(&self) -> impl Iterator<Item = (KeySlot, Timestamp)> {
        (0..).zip(&self.cells).filter_map(|(slot, cell)| Some((slot, cell.timers.first_key()?.0)))
    }

    #[inline(always)]
    pub(super) fn unset(&mut self, slot: KeySlot, time: Timestamp, tag: Tag) {
        if let Some(cell) = self.cells.get_mut(slot as usize) {
            cell.timers.remove((time, tag));
        }
    }

    /// Leaves a key one timer, at `time` or at the earlier time that it has already, or else none.
    #[inline]
    pub(super) fn wake_by(&mut self, slot: KeySlot, time: Option<Timestamp>) {
        if let Some(Cell { timers, .. }) = self.cells.get_mut(slot as usize) {
            timers.pop_first_if(|(own, _)| time.is_none_or(|time| own > time));
            if !timers.is_empty() {
                return;
            }
        }
        time.into_iter().for_each(|time| self.set(slot, time, (0, 0)));
    }

    #[inline]
    pub(super) fn set(&mut self, slot: KeySlot, time: Timestamp, tag: Tag) {
        if slot as usize >= self.cells.len() {
            self.grow(slot as usize + 1);
        }
        let cell = &mut self.cells[slot as usize];
        cell.timers.get_or_insert_with((time, tag), || ());
        if cell.queued.is_none_or(|queued| time < queued) {
            self.enqueue(slot, time);
        }
    }

    fn enqueue(&mut self, slot: KeySlot, time: Timestamp) {
        self.cells[slot as usize].queued = Some(time);
        let bucket = self.buckets.entry(time).or_insert_with(|| {
            self.times.push(Reverse(time));
            self.spare.pop().unwrap_or_default()
        });
        bucket.push(slot);
        self.entries += 1;
    }

    pub(super) fn pop_due(
        &mut self,
        now: Timestamp,
        mut prefetch: impl FnMut(&[KeySlot]),
    ) -> Option<(KeySlot, (Timestamp, Tag))> {
        loop {
            let Firing { time, slots, sifted } = &mut self.firing;
            if let Some(&slot) = slots[*sifted..].last() {
                if let Some((timer, ())) =
                    self.cells[slot as usize].timers.pop_first_if(|(own, _)| own <= *time)
                {
                    return Some((slot, timer));
                }
                slots.pop();
                self.is_due(slot);
            } else if slots.is_empty() {
                self.times.peek().filter(|next| next.0 <= now)?;
                let Reverse(time) = self.times.pop()?;
                let slots = self.buckets.remove(&time)?;
                self.entries -= slots.len();
                let fired =
                    mem::replace(&mut self.firing, Firing { time, sifted: slots.len(), slots })
                        .slots;
                if self.spare.len().max(fired.capacity()) < SPARE_LIMIT {
                    self.spare.push(fired);
                }
            } else {
                self.sift();
                prefetch(&self.firing.slots[self.firing.sifted..]);
            }
        }
    }

    fn sift(&mut self) {
        let mut slots = mem::take(&mut self.firing.slots);
        let start = slots.len().saturating_sub(SIFTED_AT_ONCE);
        self.prefetch(&slots[start..]);
        let mut kept = start;
        for index in start..slots.len() {
            slots[kept] = slots[index];
            kept += usize::from(self.is_due(slots[kept]));
        }
        slots.truncate(kept);
        (self.firing.slots, self.firing.sifted) = (slots, start);
    }

    /// Whether a key in the bucket that is being fired has a timer for it. If its timers have moved
    /// on, its entry follows them.
    #[inline]
    fn is_due(&mut self, slot: KeySlot) -> bool {
        let cell = &mut self.cells[slot as usize];
        if cell.queued.is_none_or(|queued| queued > self.firing.time) {
            return false;
        }
        match cell.timers.first_key() {
            Some((next, _)) if next <= self.firing.time => return true,
            Some((next, _)) => self.enqueue(slot, next),
            None => cell.queued = None,
        }
        false
    }

    /// Drops the stale entries.
    #[cold]
    fn requeue(&mut self) {
        *self = Self { cells: mem::take(&mut self.cells), ..Self::default() };
        for slot in 0..self.cells.len() {
            self.cells[slot].queued = None;
            if let Some((time, _)) = self.cells[slot].timers.first_key() {
                self.enqueue(slot as KeySlot, time);
            }
        }
    }
}

impl Column for Queue {
    fn grow(&mut self, slots: usize) {
        self.cells.resize_with(slots, Cell::default);
    }

    fn prefetch(&self, slots: &[KeySlot]) {
        super::column::prefetch(&self.cells, slots);
    }

    /// A key seldom has more timers than its cell holds.
    fn prefetch_contents(&mut self, _: &[KeySlot]) {}

    fn keep_empty(&mut self, slots: &mut Vec<KeySlot>) {
        slots.retain(|&slot| match self.cells.get_mut(slot as usize) {
            Some(cell) if !cell.timers.is_empty() => false,
            cell => {
                cell.map(mem::take);
                true
            }
        });
        if self.entries > 2 * self.cells.len() + 1024 {
            self.requeue();
        }
    }

    /// With its entry in the queue.
    fn cell_bytes(&self) -> usize {
        size_of::<Cell>() + 2 * size_of::<KeySlot>()
    }

    fn compact(&mut self, kept: &[KeySlot], room: Room) {
        keep_only(&mut self.cells, kept, room);
        self.requeue();
    }
}
