//! What stands in for each operator of an iteration that is over.

use std::sync::Arc;

use crate::{
    basics::{error::Result, time::Timestamp},
    checkpoint::{SavedInstance, Snapshot},
    flow::{AnyBatch, Barrier, Operator},
    functions::InstanceInfo,
    operators::Wiring,
};

/// It brings what the operator has accumulated into checkpoints.
struct Retired(Arc<InstanceInfo>);

pub(crate) fn open_retired(Wiring { instance, shelf, .. }: Wiring) -> Box<dyn Operator> {
    shelf.clear(instance.operator.node);
    Box::new(Retired(instance))
}

impl Operator for Retired {
    fn push(&mut self, _: usize, _: &mut dyn AnyBatch) -> Result {
        Ok(())
    }

    fn snapshot(&mut self, barrier: Barrier, _: [Timestamp; 2]) -> Result {
        if barrier.saves_state {
            let instance = SavedInstance { is_finished: true, ..SavedInstance::default() };
            let snapshot = Snapshot { instance, ..Snapshot::default() };
            self.0.hand_in(snapshot, self.0.reported_accumulators());
        }
        Ok(())
    }
}
