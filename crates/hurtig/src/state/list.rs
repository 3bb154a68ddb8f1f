//! List state, and the lists in which windows keep their records.

use std::{iter, mem};

use branches::prefetch_read_data;

use super::{
    Cell, NEVER, Reader, Refresh, Writer,
    page_tree::{Content, Pages, Visit},
};
use crate::basics::{
    data::Data,
    error::{Error, Result},
    handle::opaque_debug,
    time::Timestamp,
};

/// A shorter tail stays in its row.
const MIN_PAGE: usize = 32;
const MAX_PAGE: usize = 1_024;

/// The current key's [`ListState`](super::ListState), in the order of adding.
///
/// With the disk backend a list can be larger than memory. Adding to it loads nothing, and
/// [`Self::for_each`] loads a part at a time.
pub struct List<'a, V> {
    pub(super) cell: &'a mut ListCell<V>,
    pub(super) refresh: Refresh,
}

opaque_debug!(List<'a, V>, ListCell<V>);

pub struct ListCell<V> {
    pages: Pages<Run<V>>,
    /// How many values those have.
    paged: usize,
    pub(crate) tail: Run<V>,
    /// No stamp is earlier.
    earliest: Timestamp,
}

/// Consecutive values.
pub(crate) struct Run<V> {
    pub(crate) values: Vec<V>,
    /// Empty, or each value's stamp. In a window, each record's timestamp.
    pub(crate) times: Vec<Timestamp>,
}

impl<V: Data> List<'_, V> {
    /// Appends a value.
    #[doc(alias = "add")]
    #[inline]
    pub fn push(&mut self, value: V) {
        let ListCell { tail, earliest, .. } = self.cell;
        tail.values.push(value);
        if self.refresh.has_ttl() {
            tail.times.push(self.refresh.now);
            *earliest = self.refresh.now.min(*earliest);
            // Then expiry has to search only the pages that are due.
            if tail.len() >= MAX_PAGE {
                self.cell.seal();
            }
        }
    }

    /// Appends values.
    #[doc(alias = "addAll")]
    pub fn extend(&mut self, values: impl IntoIterator<Item = V>) {
        values.into_iter().for_each(|value| self.push(value));
    }

    /// Replaces all values.
    pub fn update(&mut self, values: impl IntoIterator<Item = V>) {
        self.clear();
        self.extend(values);
    }

    /// The values, oldest first. They are all loaded.
    #[doc(alias = "get")]
    pub fn iter(&mut self) -> Result<impl DoubleEndedIterator<Item = &V>, Error> {
        self.refresh_all()?;
        let ListCell { pages, tail, .. } = self.cell;
        Ok(pages.leaves()?.into_iter().flat_map(|run| &run.values).chain(&tail.values))
    }

    /// Visits the values, oldest first, until `visit` returns an error.
    pub fn for_each(&mut self, mut visit: impl FnMut(&V) -> Result) -> Result {
        self.refresh_all()?;
        self.cell.visit(Visit::Read, |run| run.values.iter().try_for_each(&mut visit))
    }

    /// Removes and returns all values.
    pub fn take(&mut self) -> Result<Vec<V>, Error> {
        self.cell.gather()?;
        Ok(mem::take(self.cell).tail.values)
    }

    /// Removes the values that `keep` rejects.
    pub fn retain(&mut self, mut keep: impl FnMut(&V) -> bool) -> Result<(), Error> {
        self.refresh_all()?;
        self.cell.visit(Visit::Read, |run| {
            run.retain(|value, _| keep(value));
            Ok(())
        })
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.cell.len()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.cell.is_empty()
    }

    /// Removes all values.
    pub fn clear(&mut self) {
        *self.cell = ListCell::default();
    }

    fn refresh_all(&mut self) -> Result<(), Error> {
        if !self.refresh.on_read {
            return Ok(());
        }
        self.cell.earliest = self.refresh.now;
        self.cell.visit(Visit::Change, |run| {
            run.times.iter_mut().for_each(|stamp| self.refresh.write(stamp));
            Ok(())
        })
    }
}

impl<V> Default for ListCell<V> {
    fn default() -> Self {
        Self { pages: Pages::default(), paged: 0, tail: Run::default(), earliest: NEVER }
    }
}

impl<V: Data> ListCell<V> {
    pub(crate) fn len(&self) -> usize {
        self.paged + self.tail.len()
    }

    /// Moves all values into the tail.
    #[inline]
    pub(crate) fn gather(&mut self) -> Result<(), Error> {
        if !self.pages.is_empty() {
            let mut all = Run::default();
            self.paged = 0;
            mem::take(&mut self.pages).drain(&mut |run| all.append(run))?;
            all.append(mem::take(&mut self.tail));
            self.tail = all;
        }
        Ok(())
    }

    pub(crate) fn append(&mut self, other: Self) {
        if !other.pages.is_empty() {
            self.seal();
            self.pages.append(other.pages);
            self.paged += other.paged;
        }
        self.tail.append(other.tail);
    }

    /// Turns the tail into pages.
    fn seal(&mut self) {
        let Run { values, times } = mem::take(&mut self.tail);
        self.paged += values.len();
        let (mut values, mut times) = (values.into_iter(), times.into_iter());
        self.pages.extend((0..values.len().div_ceil(MAX_PAGE)).map(|_| {
            let values = values.by_ref().take(MAX_PAGE).collect();
            (0, Run { values, times: times.by_ref().take(MAX_PAGE).collect() })
        }));
    }

    fn visit<E: From<Error>>(
        &mut self,
        which: Visit,
        mut visit: impl FnMut(&mut Run<V>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut removed = 0;
        let visited = self.pages.visit(which, &mut removed, &mut visit);
        self.paged -= removed;
        visited.and_then(|()| visit(&mut self.tail))
    }

    #[cold]
    fn write_excerpt(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        [2, 0, 2].into_iter().for_each(|length| writer.sequence(length));
        let times = writer.pick(self.len(), |picker| {
            picker.offer_pages((&self.pages, &self.tail), |picker, run| {
                let times = run.times.iter().copied().chain(iter::repeat(NEVER));
                let mut values = run.values.iter().zip(times);
                values.try_for_each(|(value, time)| picker.offer(time, |own| own.put(value)))
            })
        })?;
        writer.each(times.iter(), |writer, time| writer.put(time))
    }

    fn find_earliest(&mut self) {
        self.earliest = self.pages.earliest().min(self.tail.earliest());
    }
}

impl<V: Data> Cell for ListCell<V> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.tail.values.is_empty() && self.pages.is_empty()
    }

    #[inline]
    fn prefetch(&mut self) {
        prefetch_read_data::<_, 0>(self.tail.values.as_ptr_range().end);
    }

    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        if writer.excerpt.is_some() {
            return self.write_excerpt(writer);
        } else if writer.pages.is_some() && self.tail.len() >= MIN_PAGE {
            self.seal();
        }
        writer.sequence(2);
        self.pages.write(writer)?;
        self.tail.write(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        let (pages, tail) = (Pages::read(reader)?, Run::read(reader)?);
        let mut list = Self { paged: pages.stored_len(), pages, tail, earliest: NEVER };
        list.find_earliest();
        Ok(list)
    }

    #[inline]
    fn earliest(&self) -> Timestamp {
        self.earliest
    }

    fn expire(&mut self, cutoff: Timestamp) -> Result<(), Error> {
        let expired = self.visit(Visit::Due(cutoff), |run| {
            run.retain(|_, stamp| stamp > cutoff);
            Ok(())
        });
        self.find_earliest();
        expired
    }
}

impl<V> Default for Run<V> {
    fn default() -> Self {
        Self { values: Vec::new(), times: Vec::new() }
    }
}

impl<V> Run<V> {
    fn append(&mut self, mut other: Self) {
        self.values.append(&mut other.values);
        self.times.append(&mut other.times);
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&V, Timestamp) -> bool) {
        let (mut seen, mut kept) = (0, 0);
        self.values.retain(|value| {
            let time = self.times.get(seen).copied().unwrap_or(NEVER);
            let is_kept = keep(value, time);
            self.times.get_mut(kept).into_iter().for_each(|place| *place = time);
            (seen, kept) = (seen + 1, kept + usize::from(is_kept));
            is_kept
        });
        self.times.truncate(kept);
    }
}

impl<V: Data> Content for Run<V> {
    fn len(&self) -> usize {
        self.values.len()
    }

    fn earliest(&self) -> Timestamp {
        self.times.iter().copied().min().unwrap_or(NEVER)
    }

    fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        writer.put(&(&self.values, &self.times))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        let (values, mut times): (Vec<V>, Vec<_>) = (reader.each(Reader::value)?, reader.take()?);
        if let Some(stamp) = reader.restamp()? {
            times = if stamp == NEVER { Vec::new() } else { vec![stamp; values.len()] };
        }
        Ok(Self { values, times })
    }
}
