//! What a window keeps of its records.

use std::mem;

use crate::{
    basics::{data::Data, error::Result, time::Timestamp},
    functions::window::WindowBuffer,
    state::{AggregateFunction, Cell, ListCell, Stored},
};

/// Gathers records into an accumulator, which is `None` while there are none.
pub(crate) trait Fold<T>: Send + Sync + 'static {
    type Acc: Stored;

    /// What a checkpoint calls its accumulators.
    const KIND: &str;

    fn add(&self, acc: &mut Option<Self::Acc>, record: T, time: Timestamp) -> Result;

    /// Like `add`, for a record that is needed again.
    #[inline]
    fn add_ref(&self, acc: &mut Option<Self::Acc>, record: &T, time: Timestamp) -> Result
    where
        T: Clone,
    {
        self.add(acc, record.clone(), time)
    }

    fn merge(&self, acc: &mut Option<Self::Acc>, other: &Self::Acc) -> Result;

    /// Like `merge`, for an accumulator that is not needed any more.
    #[inline]
    fn absorb(&self, acc: &mut Option<Self::Acc>, other: Self::Acc) -> Result {
        if acc.is_some() {
            return self.merge(acc, &other);
        }
        *acc = Some(other);
        Ok(())
    }

    /// Whether the user has declared that order and grouping make no difference.
    fn is_commutative(&self) -> bool {
        false
    }

    /// Whether an evictor has removed all records.
    fn is_empty(&self, _acc: &Self::Acc) -> bool {
        false
    }

    /// Calls `emit` with the accumulator of these records, if there is one.
    fn refold(
        &self,
        buffer: &mut WindowBuffer<T>,
        emit: impl FnOnce(&mut Self::Acc) -> Result,
    ) -> Result
    where
        T: Clone,
    {
        let mut acc = None;
        for (record, &time) in buffer.records().iter().zip(&buffer.0.tail.times) {
            self.add_ref(&mut acc, record, time)?;
        }
        acc.as_mut().map_or(Ok(()), emit)
    }
}

pub(crate) struct Reduce<F> {
    pub(crate) reduce: F,
    pub(crate) is_commutative: bool,
}

impl<T: Data + Clone, F: Fn(T, T) -> Result<T> + Send + Sync + 'static> Fold<T> for Reduce<F> {
    type Acc = T;
    const KIND: &str = "reduced";

    #[inline]
    fn add(&self, acc: &mut Option<T>, record: T, _: Timestamp) -> Result {
        self.absorb(acc, record)
    }

    #[inline]
    fn merge(&self, acc: &mut Option<T>, other: &T) -> Result {
        self.absorb(acc, other.clone())
    }

    #[inline]
    fn absorb(&self, acc: &mut Option<T>, other: T) -> Result {
        *acc = Some(match acc.take() {
            Some(held) => (self.reduce)(held, other)?,
            None => other,
        });
        Ok(())
    }

    fn is_commutative(&self) -> bool {
        self.is_commutative
    }
}

pub(crate) struct Aggregate<A>(pub(crate) A);

impl<A: AggregateFunction> Aggregate<A> {
    #[inline]
    fn started<'a>(&self, acc: &'a mut Option<A::Accumulator>) -> &'a mut A::Accumulator {
        acc.get_or_insert_with(|| self.0.create_accumulator())
    }
}

impl<A: AggregateFunction + Send + Sync> Fold<A::In> for Aggregate<A> {
    type Acc = A::Accumulator;
    const KIND: &str = "aggregated";

    #[inline]
    fn add(&self, acc: &mut Option<Self::Acc>, record: A::In, _: Timestamp) -> Result {
        self.0.add(self.started(acc), &record);
        Ok(())
    }

    #[inline]
    fn add_ref(&self, acc: &mut Option<Self::Acc>, record: &A::In, _: Timestamp) -> Result {
        self.0.add(self.started(acc), record);
        Ok(())
    }

    #[inline]
    fn merge(&self, acc: &mut Option<Self::Acc>, other: &Self::Acc) -> Result {
        self.0.merge(self.started(acc), other);
        Ok(())
    }

    fn is_commutative(&self) -> bool {
        self.0.is_commutative()
    }
}

/// Keeps the records themselves.
pub(crate) struct Buffer;

impl<T: Data> Fold<T> for Buffer {
    type Acc = WindowBuffer<T>;
    const KIND: &str = "buffered";

    #[inline]
    fn add(&self, acc: &mut Option<Self::Acc>, record: T, time: Timestamp) -> Result {
        let tail = &mut acc.get_or_insert_with(|| WindowBuffer(ListCell::default())).0.tail;
        tail.values.push(record);
        tail.times.push(time);
        Ok(())
    }

    fn merge(&self, _: &mut Option<Self::Acc>, _: &Self::Acc) -> Result {
        unreachable!("only the slices of a commutative fold are shared between windows")
    }

    /// Moves the smaller into the larger, so that no order of merges costs more than n log n.
    fn absorb(&self, acc: &mut Option<Self::Acc>, mut other: Self::Acc) -> Result {
        let Some(own) = acc else {
            *acc = Some(other);
            return Ok(());
        };
        if own.0.len() < other.0.len() {
            mem::swap(own, &mut other);
        }
        own.0.append(other.0);
        Ok(())
    }

    fn is_empty(&self, buffer: &Self::Acc) -> bool {
        buffer.0.is_empty()
    }

    fn refold(
        &self,
        buffer: &mut Self::Acc,
        emit: impl FnOnce(&mut Self::Acc) -> Result,
    ) -> Result {
        emit(buffer)
    }
}
