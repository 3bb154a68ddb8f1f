//! The slices of a sliding window, as two stacks, so that each firing costs a few merges.

use super::Fold;
use crate::{
    basics::{
        error::{Error, Result},
        time::Timestamp,
    },
    state::{Reader, Stored, Writer},
};

/// Slices, each with its start. All in `old` start no later than any in `new`.
pub(super) struct Queue<Acc> {
    /// The oldest is last, and each holds the merge of itself and all before it.
    old: Vec<(Timestamp, Option<Acc>)>,
    new: Vec<(Timestamp, Acc)>,
    new_total: Option<Acc>,
    new_start: Timestamp,
}

impl<Acc> Queue<Acc> {
    pub(super) fn boxed() -> Box<Self> {
        Box::new(Self {
            old: Vec::new(),
            new: Vec::new(),
            new_total: None,
            new_start: Timestamp::MAX,
        })
    }

    /// Together they hold every slice once.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Acc> {
        self.old.last().and_then(|(_, total)| total.as_ref()).into_iter().chain(&self.new_total)
    }

    pub(super) fn push<T>(
        &mut self,
        fold: &impl Fold<T, Acc = Acc>,
        start: Timestamp,
        slice: Acc,
    ) -> Result {
        let later = self.old.partition_point(|(own, _)| *own > start);
        if later == 0 {
            fold.merge(&mut self.new_total, &slice)?;
            self.new.push((start, slice));
            self.new_start = self.new_start.min(start);
            return Ok(());
        }
        // Records behind the watermark, for which only some of their windows are still open.
        let mut total = None;
        self.old[later - 1].1.iter().try_for_each(|rest| fold.merge(&mut total, rest))?;
        self.old.insert(later, (start, total));
        self.old[later..].iter_mut().try_for_each(|(_, total)| fold.merge(total, &slice))
    }

    pub(super) fn drop_before<T>(
        &mut self,
        fold: &impl Fold<T, Acc = Acc>,
        time: Timestamp,
    ) -> Result {
        while self.old.pop_if(|(start, _)| *start < time).is_some() {}
        if self.new_start < time {
            self.new.sort_by_key(|(start, _)| *start);
            for (start, slice) in self.new.drain(..).rev().take_while(|(start, _)| *start >= time) {
                let mut total = Some(slice);
                self.old
                    .last()
                    .and_then(|(_, rest)| rest.as_ref())
                    .map_or(Ok(()), |rest| fold.merge(&mut total, rest))?;
                self.old.push((start, total));
            }
            (self.new_total, self.new_start) = (None, Timestamp::MAX);
        }
        Ok(())
    }
}

impl<Acc: Stored> Stored for Queue<Acc> {
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        writer.sequence(3);
        writer.each(self.old.iter_mut(), |writer, (start, total)| {
            writer.sequence(2);
            writer.put(start)?;
            writer.optional(total)
        })?;
        writer.each(self.new.iter_mut(), |writer, (start, slice)| {
            writer.sequence(2);
            writer.put(start)?;
            slice.write(writer)
        })?;
        writer.optional(&mut self.new_total)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        let old = reader.each(|reader| {
            reader.sequence().and_then(|_| Ok((reader.take()?, reader.optional()?)))
        })?;
        let new: Vec<(Timestamp, Acc)> = reader.each(|reader| {
            reader.sequence().and_then(|_| Ok((reader.take()?, Acc::read(reader)?)))
        })?;
        let new_start = new.iter().map(|(start, _)| *start).min().unwrap_or(Timestamp::MAX);
        Ok(Self { old, new, new_total: reader.optional()?, new_start })
    }
}
