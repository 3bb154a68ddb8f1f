//! Where an operator's output goes.

use std::{rc::Rc, sync::Arc};

use super::{AnyBatch, Cloner, Meter, Slot};

/// The operators, in the same chain, that consume one output.
pub(crate) struct Outlet {
    consumers: Vec<Rc<Slot>>,
    cloner: Option<Cloner>,
    /// The producer's.
    meter: Arc<Meter>,
}

impl Outlet {
    /// More than one consumer needs a `cloner`.
    pub(crate) fn new(consumers: Vec<Rc<Slot>>, cloner: Option<Cloner>, meter: Arc<Meter>) -> Self {
        Self { consumers, cloner, meter }
    }

    /// Has every consumer process the batch, and leaves it empty.
    pub(crate) fn push(&self, batch: &mut dyn AnyBatch) {
        self.meter.count_out(batch);
        if let Some((last, others)) = self.consumers.split_last() {
            for consumer in others {
                let cloner = self.cloner.expect("only a stream that is `Clone` can fan out");
                consumer.push_copy(cloner, batch);
            }
            last.push(0, batch);
        }
        batch.clear();
    }
}
