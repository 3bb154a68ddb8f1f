//! One declared state, for all keys.

use std::rc::Rc;

use branches::prefetch_read_data;

use super::{Expiry, KeySlot, NEVER, Reader, Refresh, StateId, Writer};
use crate::basics::{
    error::Error,
    time::{NO_TIME, TimeDomain, Timestamp},
};

/// One key's share of one state. The default is empty and owns no memory.
pub trait Cell: Default + 'static {
    /// Whether the key could be forgotten, as far as this state goes.
    fn is_empty(&self) -> bool;

    /// Starts to load the memory that the cell points to.
    #[inline]
    fn prefetch(&mut self) {}

    /// Writes a cell that is not empty, as exactly one value.
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error>;

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error>;

    /// No value in it has an earlier stamp.
    #[inline]
    fn earliest(&self) -> Timestamp {
        NEVER
    }

    /// Removes the values with stamps up to `cutoff`, which is not before `earliest`.
    fn expire(&mut self, _cutoff: Timestamp) -> Result<(), Error> {
        Ok(())
    }
}

/// A cell per slot, and the `function` that they share, if the state has one.
pub(super) struct Cells<C, F> {
    pub(super) id: StateId,
    pub(super) cells: Vec<C>,
    pub(super) function: Rc<F>,
    pub(super) expiry: Option<Expiry>,
}

pub(super) type BoxedColumn = Box<dyn StateColumn>;

impl<C: Cell, F> Cells<C, F> {
    /// Removes what has expired in a cell, and tells how to stamp what is touched.
    #[inline]
    pub(super) fn refresh(&mut self, slot: usize) -> Result<Refresh, Error> {
        let Some(expiry) = &self.expiry else { return Ok(Refresh::NONE) };
        let ((cutoff, refresh), cell) = (expiry.access(), &mut self.cells[slot]);
        if refresh.now == NO_TIME && expiry.is_seeded {
            return Err(untimed());
        } else if cell.earliest() <= cutoff {
            cell.expire(cutoff)?;
        }
        Ok(refresh)
    }
}

#[cold]
fn untimed() -> Error {
    Error::invalid(
        "a record without a timestamp cannot seed state that expires in event time; assign \
         timestamps to its stream",
    )
}

/// A cell for each slot, of any type. Each call covers a batch of slots.
pub(super) trait Column {
    fn grow(&mut self, slots: usize);
    fn prefetch(&self, slots: &[KeySlot]);
    /// Does that for what the cells point to, once they have had time to arrive.
    fn prefetch_contents(&mut self, slots: &[KeySlot]);
    /// Removes from the list the slots whose cell is not empty, and frees the memory of the rest.
    fn keep_empty(&mut self, slots: &mut Vec<KeySlot>);
    fn cell_bytes(&self) -> usize;
    /// Whether its cells point to no memory of their own.
    fn is_flat(&self) -> bool {
        false
    }
    /// Keeps only these slots, renumbered in this order.
    fn compact(&mut self, kept: &[KeySlot], room: Room);
}

/// [`Cells`] of any type.
pub(super) trait StateColumn: Column {
    fn id(&self) -> StateId;
    fn is_empty(&self, slot: KeySlot) -> bool;
    fn clear(&mut self, slot: KeySlot);
    fn write(&mut self, slot: KeySlot, writer: &mut Writer<'_>) -> Result<(), Error>;
    fn read(&mut self, slot: KeySlot, reader: &mut Reader<'_>) -> Result<(), Error>;
    fn earliest(&self, slot: KeySlot) -> Timestamp;
    /// The latest stamp that has expired by now.
    fn cutoff(&self) -> Option<Timestamp>;
    /// When something in the cell will have expired, if it goes by this clock.
    fn sweep_time(&self, slot: KeySlot, domain: TimeDomain) -> Option<Timestamp>;
    fn expire(&mut self, slot: KeySlot, domain: TimeDomain) -> Result<(), Error>;
    /// The same state, with one empty cell.
    fn blank(&self) -> BoxedColumn;
}

/// Keeps the cells of these slots, which are in rising order.
pub(super) fn keep_only<C>(cells: &mut Vec<C>, kept: &[KeySlot], room: Room) {
    let (before, kept) =
        (cells.len(), &kept[..kept.partition_point(|&slot| (slot as usize) < cells.len())]);
    kept.iter().enumerate().for_each(|(new, &old)| cells.swap(new, old as usize));
    cells.truncate(kept.len());
    cells.shrink_to(if room == Room::Keep { 2 * before } else { 0 });
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    /// After an eviction the table will fill up again. Growing each time would leave the allocator
    /// holding as much again.
    Keep,
    Free,
}

pub(super) fn prefetch<C>(cells: &[C], slots: &[KeySlot]) {
    for &slot in slots {
        let cell = cells.as_ptr().wrapping_add(slot as usize);
        prefetch_read_data::<_, 0>(cell);
        // A larger cell often reaches into the next cache lines.
        for offset in [64, size_of::<C>().saturating_sub(1)] {
            if (16..size_of::<C>().min(192)).contains(&offset) {
                prefetch_read_data::<_, 0>(cell.wrapping_byte_add(offset));
            }
        }
    }
}

impl<C: Cell, F: 'static> Column for Cells<C, F> {
    fn grow(&mut self, slots: usize) {
        self.cells.resize_with(slots, C::default);
    }

    fn prefetch(&self, slots: &[KeySlot]) {
        prefetch(&self.cells, slots);
    }

    fn prefetch_contents(&mut self, slots: &[KeySlot]) {
        slots.iter().for_each(|&slot| self.cells.get_mut(slot as usize).map_or((), C::prefetch));
    }

    fn keep_empty(&mut self, slots: &mut Vec<KeySlot>) {
        // Whether a cell is empty is hard to predict, so this is `retain` without a branch.
        let mut kept = 0;
        for index in 0..slots.len() {
            let slot = slots[index];
            slots[kept] = slot;
            kept += usize::from(self.cells[slot as usize].is_empty());
        }
        slots.truncate(kept);
        slots.iter().for_each(|&slot| self.cells[slot as usize] = C::default());
    }

    fn cell_bytes(&self) -> usize {
        size_of::<C>()
    }

    fn is_flat(&self) -> bool {
        !std::mem::needs_drop::<C>()
    }

    fn compact(&mut self, kept: &[KeySlot], room: Room) {
        keep_only(&mut self.cells, kept, room);
    }
}

impl<C: Cell, F: 'static> StateColumn for Cells<C, F> {
    fn id(&self) -> StateId {
        self.id
    }

    fn is_empty(&self, slot: KeySlot) -> bool {
        self.cells[slot as usize].is_empty()
    }

    fn clear(&mut self, slot: KeySlot) {
        self.cells[slot as usize] = C::default();
    }

    fn write(&mut self, slot: KeySlot, writer: &mut Writer<'_>) -> Result<(), Error> {
        self.cells[slot as usize].write(writer)
    }

    fn read(&mut self, slot: KeySlot, reader: &mut Reader<'_>) -> Result<(), Error> {
        C::read(reader).map(|cell| self.cells[slot as usize] = cell)
    }

    fn earliest(&self, slot: KeySlot) -> Timestamp {
        self.cells[slot as usize].earliest()
    }

    fn cutoff(&self) -> Option<Timestamp> {
        self.expiry.as_ref().map(|expiry| expiry.access().0)
    }

    fn sweep_time(&self, slot: KeySlot, domain: TimeDomain) -> Option<Timestamp> {
        let expiry = self.expiry.as_ref().filter(|expiry| expiry.ttl.domain == domain)?;
        let cell = Some(&self.cells[slot as usize]).filter(|cell| !cell.is_empty())?;
        expiry.sweep_time(cell.earliest())
    }

    fn expire(&mut self, slot: KeySlot, domain: TimeDomain) -> Result<(), Error> {
        if self.expiry.as_ref().is_some_and(|expiry| expiry.ttl.domain == domain) {
            self.refresh(slot as usize)?;
        }
        Ok(())
    }

    fn blank(&self) -> BoxedColumn {
        let function = Rc::clone(&self.function);
        Box::new(Self { id: self.id, cells: vec![C::default()], function, expiry: None })
    }
}
