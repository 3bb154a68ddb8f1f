//! Ways to make fewer records of a key's, as they arrive.

use std::mem;

use serde::Serialize;

use crate::{basics::error::Result, spill::Order};

/// Keeps what is needed of some records, and gives that back as records that stand for them: adding
/// those, and then later ones, gives the same as adding all.
pub(crate) trait Summary<T>: Send + Sync + 'static {
    type Kept: Default + Serialize + 'static;

    fn add(&self, kept: &mut Self::Kept, record: T) -> Result;

    fn records(&self, kept: Self::Kept) -> Result<impl IntoIterator<Item = T>>;
}

/// Folds in the order of arrival.
pub(crate) struct Reducer<F>(pub(crate) F);

impl<T, F> Summary<T> for Reducer<F>
where
    T: Serialize + 'static,
    F: Fn(T, T) -> Result<T> + Send + Sync + 'static,
{
    type Kept = Option<T>;

    #[inline(always)]
    fn add(&self, kept: &mut Option<T>, record: T) -> Result {
        *kept = Some(match kept.take() {
            Some(held) => self.0(held, record)?,
            None => record,
        });
        Ok(())
    }

    #[inline]
    fn records(&self, kept: Option<T>) -> Result<impl IntoIterator<Item = T>> {
        Ok(kept)
    }
}

pub(crate) struct First(pub(crate) usize);

impl<T: Serialize + 'static> Summary<T> for First {
    type Kept = Vec<T>;

    #[inline]
    fn add(&self, kept: &mut Vec<T>, record: T) -> Result {
        kept.extend((kept.len() < self.0).then_some(record));
        Ok(())
    }

    fn records(&self, kept: Vec<T>) -> Result<impl IntoIterator<Item = T>> {
        Ok(kept)
    }
}

/// The first few in an order.
pub(crate) struct Top<T>(pub(crate) usize, pub(crate) Order<T>);

impl<T> Top<T> {
    fn trim(&self, kept: &mut Vec<T>) {
        kept.sort_by(&*self.1);
        kept.truncate(self.0);
    }
}

impl<T: Serialize + 'static> Summary<T> for Top<T> {
    type Kept = Vec<T>;

    #[inline]
    fn add(&self, kept: &mut Vec<T>, record: T) -> Result {
        kept.push(record);
        if kept.len() / 2 > self.0 {
            self.trim(kept);
        }
        Ok(())
    }

    fn records(&self, mut kept: Vec<T>) -> Result<impl IntoIterator<Item = T>> {
        self.trim(&mut kept);
        Ok(kept)
    }
}

/// A user's combiner.
pub(crate) struct Combine<F>(pub(crate) F);

/// It is called when a key has this many, or twice as many as it made last time.
const COMBINED_RECORDS: usize = 256;

impl<T, F, I> Summary<T> for Combine<F>
where
    T: Serialize + 'static,
    F: Fn(Vec<T>) -> I + Send + Sync + 'static,
    I: IntoIterator<Item = T>,
{
    /// With how many of the records the combiner has made.
    type Kept = (Vec<T>, usize);

    #[inline]
    fn add(&self, (kept, combined): &mut Self::Kept, record: T) -> Result {
        kept.push(record);
        if kept.len() >= COMBINED_RECORDS.max(2 * *combined) {
            *kept = self.0(mem::take(kept)).into_iter().collect();
            *combined = kept.len();
        }
        Ok(())
    }

    fn records(&self, (kept, combined): Self::Kept) -> Result<impl IntoIterator<Item = T>> {
        Ok(if kept.len() == combined { kept } else { self.0(kept).into_iter().collect() })
    }
}
