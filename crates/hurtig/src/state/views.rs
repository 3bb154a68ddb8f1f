//! One key's reducing and aggregating state, and its value that expires.

use super::{AggregateFunction, Cell, NEVER, Reader, Refresh, Writer};
use crate::{
    basics::{data::Data, error::Error, handle::opaque_debug, time::Timestamp},
    flow::prefetch_pointees,
};

/// The current key's [`ExpiringValueState`](super::ExpiringValueState).
///
/// It is not a plain `&mut Option<V>`, because only a write starts its time again.
pub struct ExpiringValue<'a, V> {
    pub(super) cell: &'a mut Stamped<V>,
    pub(super) refresh: Refresh,
}

/// The current key's [`ReducingState`](super::ReducingState).
pub struct Reducing<'a, V> {
    pub(super) value: ExpiringValue<'a, V>,
    pub(super) reduce: &'a dyn Fn(V, V) -> V,
}

/// The current key's [`AggregatingState`](super::AggregatingState).
pub struct Aggregating<'a, F: AggregateFunction> {
    pub(super) accumulator: ExpiringValue<'a, F::Accumulator>,
    pub(super) function: &'a F,
}

opaque_debug!(ExpiringValue<'a, V>, Reducing<'a, V>, Stamped<V>);

impl<F: AggregateFunction> std::fmt::Debug for Aggregating<'_, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Aggregating").finish_non_exhaustive()
    }
}

impl<V> ExpiringValue<'_, V> {
    /// The value, unless there is none or it has expired.
    #[doc(alias = "value")]
    #[inline]
    pub fn get(&mut self) -> Option<&V> {
        self.cell.value.as_ref().inspect(|_| self.refresh.read(&mut self.cell.stamp))
    }

    /// Sets the value, and returns the one before.
    #[doc(alias = "update")]
    pub fn set(&mut self, value: V) -> Option<V> {
        self.write().replace(value)
    }

    /// The value, to change. It is first set to `default()` if there is none.
    #[inline]
    pub fn get_or_insert_with(&mut self, default: impl FnOnce() -> V) -> &mut V {
        self.write().get_or_insert_with(default)
    }

    /// Clears the state, and returns its value.
    #[doc(alias = "clear")]
    pub fn take(&mut self) -> Option<V> {
        std::mem::take(self.cell).value
    }

    #[inline]
    fn write(&mut self) -> &mut Option<V> {
        self.refresh.write(&mut self.cell.stamp);
        &mut self.cell.value
    }
}

impl<V> Reducing<'_, V> {
    /// Folds a value in, and returns the result. A first value is taken as it is.
    #[inline]
    pub fn add(&mut self, value: V) -> &V {
        let cell = self.value.write();
        let reduced = match cell.take() {
            Some(held) => (self.reduce)(held, value),
            None => value,
        };
        cell.insert(reduced)
    }

    /// The result so far, or `None` if nothing has been added.
    pub fn get(&mut self) -> Option<&V> {
        self.value.get()
    }

    /// Clears the state, and returns the result so far.
    pub fn take(&mut self) -> Option<V> {
        self.value.take()
    }

    /// Forgets all that was added.
    pub fn clear(&mut self) {
        self.value.take();
    }
}

impl<F: AggregateFunction> Aggregating<'_, F> {
    /// Adds a value.
    #[inline]
    pub fn add(&mut self, value: &F::In) {
        let accumulator =
            self.accumulator.get_or_insert_with(|| self.function.create_accumulator());
        self.function.add(accumulator, value);
    }

    /// The result so far, or `None` if nothing has been added.
    pub fn get(&mut self) -> Option<F::Out> {
        self.accumulator.get().map(|accumulator| self.function.result(accumulator))
    }

    /// Forgets all that was added.
    pub fn clear(&mut self) {
        self.accumulator.take();
    }
}

/// A value with the time of its last refresh.
pub struct Stamped<V> {
    value: Option<V>,
    stamp: Timestamp,
}

impl<V> Default for Stamped<V> {
    fn default() -> Self {
        Self { value: None, stamp: NEVER }
    }
}

impl<V: Data> Cell for Stamped<V> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.value.is_none()
    }

    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        self.value.iter().try_for_each(|value| writer.stamped(value, self.stamp))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.stamped().map(|(value, stamp)| Self { value: Some(value), stamp })
    }

    #[inline]
    fn earliest(&self) -> Timestamp {
        self.stamp
    }

    fn expire(&mut self, _: Timestamp) -> Result<(), Error> {
        *self = Self::default();
        Ok(())
    }
}

/// A value without a time to live.
impl<V: Data> Cell for Option<V> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.is_none()
    }

    #[inline]
    fn prefetch(&mut self) {
        self.iter_mut().for_each(prefetch_pointees);
    }

    #[inline]
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        self.iter().try_for_each(|value| writer.stamped(value, NEVER))
    }

    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.stamped().map(|(value, _)| Some(value))
    }
}
