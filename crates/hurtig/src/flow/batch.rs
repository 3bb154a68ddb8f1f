//! A run of records, typed for the operators and untyped for the runtime.

use std::any::Any;

use super::labels::{Labels, take_column};
use crate::basics::{
    codec::{self, Scale},
    data::Data,
    error::Error,
};

/// How many records an operator gathers before it passes them on: few enough to stay in the
/// CPU's first cache, and enough to make the dynamic call between operators vanish.
pub(crate) const BATCH_SIZE: usize = 512;

/// Records in order, with what the engine knows about them.
#[derive(Clone)]
pub(crate) struct Batch<T> {
    pub(crate) records: Vec<T>,
    pub(crate) labels: Labels,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { records: Vec::new(), labels: Labels::default() }
    }
}

/// A [`Batch`] of any record type.
pub(crate) trait AnyBatch: Any + Send {
    fn len(&self) -> usize;
    fn labels(&mut self) -> &mut Labels;
    fn clear(&mut self);
    /// Moves the records from index `at` on into a new batch.
    fn split_off(&mut self, at: usize) -> Box<dyn AnyBatch>;
    /// Moves everything into a new batch, and makes room here for about as much again.
    fn take(&mut self) -> Box<dyn AnyBatch>;
    /// Moves the records of `next` to the end of this batch, if they are from the same input.
    fn absorb(&mut self, next: &mut dyn AnyBatch) -> bool;
}

impl<T: Send + 'static> AnyBatch for Batch<T> {
    fn len(&self) -> usize {
        self.records.len()
    }

    fn labels(&mut self) -> &mut Labels {
        &mut self.labels
    }

    fn clear(&mut self) {
        self.records.clear();
        self.labels.clear();
    }

    fn split_off(&mut self, at: usize) -> Box<dyn AnyBatch> {
        Box::new(Self { records: self.records.split_off(at), labels: self.labels.split_off(at) })
    }

    fn take(&mut self) -> Box<dyn AnyBatch> {
        Box::new(Self { records: take_column(&mut self.records), labels: self.labels.take() })
    }

    fn absorb(&mut self, next: &mut dyn AnyBatch) -> bool {
        let next = next.typed::<T>();
        let absorbed = self.labels.absorb(self.records.len(), &mut next.labels);
        if absorbed {
            self.records.append(&mut next.records);
        }
        absorbed
    }
}

const WRONG_TYPE: &str = "the plan connects an output only to inputs of its type";

impl dyn AnyBatch {
    pub(crate) fn typed<T: 'static>(&mut self) -> &mut Batch<T> {
        (self as &mut dyn Any).downcast_mut().expect(WRONG_TYPE)
    }

    fn typed_ref<T: 'static>(&self) -> &Batch<T> {
        (self as &dyn Any).downcast_ref().expect(WRONG_TYPE)
    }
}

/// Copies batches of one record type. It is made where the type is known to be `Clone`.
#[derive(Clone, Copy)]
pub(crate) struct Cloner(fn(&dyn AnyBatch) -> Box<dyn AnyBatch>);

impl Cloner {
    pub(crate) fn of<T: Clone + Send + 'static>() -> Self {
        Self(|batch| Box::new(batch.typed_ref::<T>().clone()))
    }

    pub(crate) fn copy(self, batch: &dyn AnyBatch) -> Box<dyn AnyBatch> {
        (self.0)(batch)
    }
}

/// Turns batches of one record type into bytes and back. It is made where the type is [`Data`].
#[derive(Clone, Copy)]
pub(crate) struct Codec {
    pub(crate) encode: fn(&dyn AnyBatch, &mut Vec<u8>) -> Result<(), Error>,
    pub(crate) decode: fn(&[u8]) -> Decoded,
    /// Estimates the memory of a batch.
    pub(crate) weigh: fn(&dyn AnyBatch, &mut Scale) -> usize,
}

type Decoded = Result<Box<dyn AnyBatch>, Error>;

impl Codec {
    pub(crate) fn of<T: Data>() -> Self {
        Self {
            encode: |batch, bytes| {
                let Batch { records, labels } = batch.typed_ref::<T>();
                codec::encode(&(records, labels), bytes)
            },
            decode: |bytes| {
                let (records, labels) = codec::decode::<(Vec<T>, Labels)>(bytes)?;
                Ok(Box::new(Batch { records, labels }))
            },
            weigh: |batch, scale| {
                let Batch { records, labels } = batch.typed_ref::<T>();
                let unused = (records.capacity() - records.len()) * size_of::<T>();
                let labels = size_of_val(&*labels.hashes)
                    + size_of_val(&*labels.times)
                    + size_of_val(&*labels.lines);
                size_of::<Batch<T>>() + scale.weigh(records) + unused + labels
            },
        }
    }
}
