//! The table of keyed state without the type of its keys, for all that is not done per record.

use super::{
    KeySlot, KeyedStates, Reader, TimerService, Writer,
    column::{Column, Room},
    keys::AnyKeys,
};
use crate::basics::{error::Error, time::TimeDomain};

pub(super) struct Rows<'a> {
    pub(super) keys: &'a mut dyn AnyKeys,
    /// The slots that may have changed. The first `pinned` are those of the records that are being
    /// processed, in their order.
    pub(super) touched: &'a mut Vec<KeySlot>,
    pub(super) pinned: usize,
    pub(super) states: &'a mut KeyedStates,
    pub(super) timers: &'a mut TimerService,
}

pub(super) fn all_columns<'a>(
    states: &'a mut KeyedStates,
    timers: &'a mut TimerService,
) -> impl Iterator<Item = &'a mut dyn Column> {
    states
        .columns
        .values_mut()
        .map(|column| &mut **column as &mut dyn Column)
        .chain(timers.columns())
}

impl Rows<'_> {
    pub(super) fn grow(&mut self) {
        all_columns(self.states, self.timers).for_each(|column| column.grow(self.keys.slots()));
    }

    pub(super) fn prefetch(&mut self, slots: &[KeySlot]) {
        self.keys.prefetch(slots);
        all_columns(self.states, self.timers).for_each(|column| column.prefetch(slots));
    }

    /// What a row takes without the memory that it points to.
    pub(super) fn row_bytes(&mut self) -> usize {
        let cells = all_columns(self.states, self.timers).map(|column| column.cell_bytes());
        cells.sum::<usize>() + self.keys.slot_bytes()
    }

    /// Whether that is all.
    pub(super) fn are_flat(&mut self) -> bool {
        self.keys.is_flat() && all_columns(self.states, self.timers).all(|column| column.is_flat())
    }

    #[inline]
    pub(super) fn write(&mut self, slot: KeySlot, writer: &mut Writer<'_>) -> Result<(), Error> {
        for column in self.states.columns.values_mut().filter(|column| !column.is_empty(slot)) {
            writer.start_state(column.id());
            column.write(slot, writer)?;
        }
        self.timers.write(slot, writer)
    }

    pub(super) fn read(&mut self, slot: KeySlot, reader: Reader<'_>) -> Result<(), Error> {
        let KeyedStates { columns, window_columns, .. } = self.states;
        let mut reader = Reader { window_columns, ..reader };
        while let Some(id) = reader.next_state() {
            reader.state(id, |reader| {
                match columns.values_mut().find(|column| column.id() == id) {
                    Some(column) => column.read(slot, reader).map(|()| true),
                    None => self.timers.read(slot, id, reader),
                }
            })?;
        }
        self.schedule_sweep(slot);
        Ok(())
    }

    /// Gives each touched row its sweeps, for what may expire in it.
    #[inline]
    pub(super) fn schedule_sweeps(&mut self) {
        if self.states.can_expire {
            (0..self.touched.len()).for_each(|index| self.schedule_sweep(self.touched[index]));
        }
    }

    pub(super) fn schedule_sweep(&mut self, slot: KeySlot) {
        if self.states.can_expire {
            for domain in [TimeDomain::EventTime, TimeDomain::ProcessingTime] {
                let columns = self.states.columns.values_mut();
                let next = columns.filter_map(|column| column.sweep_time(slot, domain)).min();
                self.timers.sweep_by(slot, domain, next);
            }
        }
    }

    /// Drops all rows that are not pinned, and returns the old slots of the rest in their new order.
    pub(super) fn keep_pinned(&mut self) -> Vec<KeySlot> {
        self.touched.truncate(self.pinned);
        let mut kept = self.touched.clone();
        kept.sort_unstable();
        kept.dedup();
        for slot in self.touched.iter_mut() {
            *slot = kept.partition_point(|own| own < slot) as KeySlot;
        }
        self.keys.keep_only(&kept);
        all_columns(self.states, self.timers).for_each(|column| column.compact(&kept, Room::Keep));
        kept
    }
}
