//! The records of one key, as a function reads them.

use std::{rc::Rc, sync::Arc};

use smallvec::SmallVec;

use super::{Order, run::Cursor};
use crate::{
    basics::{codec::Dictionary, data::Data, error::Error, handle::opaque_debug},
    flow::TaskStatus,
};

/// What the groups of one sorter share.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) dictionary: Rc<Dictionary>,
    pub(super) status: Arc<TaskStatus>,
}

/// The records of one key or partition. They are read as they are asked for, so there may be more than
/// fit in memory.
///
/// The iterator ends early if the job [is stopping](crate::Collector::is_stopping), or if the records are
/// on a disk that fails, which fails the job when the callback returns. Nothing made of them is published.
pub struct Group<T> {
    /// For each run that has some: a cursor, and how many bytes it will have left after them.
    extents: SmallVec<[(Cursor, u64); 2]>,
    /// The first extent that has not been begun, or without an order that has not been finished.
    next: usize,
    reader: Rc<Reader>,
    order: Option<Order<T>>,
    /// With an order, the next record of each extent. The first of them comes last.
    heads: Vec<(T, usize)>,
    failure: Option<Error>,
}

opaque_debug!(Group<T>);

impl<T: Data> Group<T> {
    /// Each extent is a cursor and a length.
    pub(super) fn new(
        extents: impl Iterator<Item = (Cursor, u64)>,
        reader: &Rc<Reader>,
        order: Option<&Order<T>>,
    ) -> Self {
        let extents = extents.map(|(cursor, bytes)| (cursor.len() - bytes, cursor));
        Self {
            extents: extents.map(|(left, cursor)| (cursor, left)).collect(),
            next: 0,
            reader: Rc::clone(reader),
            order: order.map(Arc::clone),
            heads: Vec::new(),
            failure: None,
        }
    }

    pub(crate) fn empty() -> Self {
        Self::new([].into_iter(), &Rc::default(), None)
    }

    /// Whoever has handed the group out must call this afterwards.
    pub(crate) fn check(&mut self) -> Result<(), Error> {
        self.failure.take().map_or(Ok(()), Err)
    }

    #[inline]
    fn read(&mut self, extent: usize) -> Option<T> {
        let (cursor, _) = self.extents.get_mut(extent).filter(|(own, left)| own.len() > *left)?;
        let value = cursor.frame().and_then(|mut bytes| self.reader.dictionary.take(&mut bytes));
        value.map_err(|error| self.fail(error)).ok()
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        self.failure = Some(error);
        self.extents.clear();
        self.heads.clear();
    }

    fn refill(&mut self, extent: usize) {
        if let Some((record, order)) = self.read(extent).zip(self.order.as_ref()) {
            let is_later =
                |(own, run): &(T, usize)| order(own, &record).then(run.cmp(&extent)).is_gt();
            self.heads.insert(self.heads.partition_point(is_later), (record, extent));
        }
    }
}

impl<T: Data> Iterator for Group<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.reader.status.is_halted() {
            return None;
        }
        while self.next < self.extents.len() {
            if self.order.is_some() {
                self.refill(self.next);
            } else if let Some(record) = self.read(self.next) {
                return Some(record);
            }
            self.next += 1;
        }
        let (record, extent) = self.heads.pop()?;
        self.refill(extent);
        Some(record)
    }
}
