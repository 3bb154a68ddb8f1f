//! What every operator with state does alike, when it opens and at each checkpoint.

use std::{collections::BTreeMap, sync::Arc};

use super::{InstanceInfo, accumulator::Accumulators};
use crate::{
    basics::{
        codec::{Dictionary, FixedEncoder},
        error::Error,
    },
    checkpoint::{Snapshot, StateInfo},
    state::{BroadcastStates, LEAVE_BEHIND, Ledger, OperatorStates},
};

pub(crate) struct Keeper {
    instance: Arc<InstanceInfo>,
    states: BTreeMap<String, StateInfo>,
    encoder: FixedEncoder,
}

impl Keeper {
    /// Runs after the opener. What that added to `accumulators` is dropped if the checkpoint
    /// already has it.
    pub(crate) fn new(
        instance: &Arc<InstanceInfo>,
        ledger: &Ledger,
        accumulators: &mut Accumulators,
    ) -> Result<Self, Error> {
        let job = &instance.job;
        if let Some(name) = ledger.unclaimed()?.first().filter(|_| !job.is_dry_run) {
            let problem = format!("the checkpoint has state `{name}`, which is not declared");
            if !job.config.ignores_unclaimed_state() {
                return Err(Error::invalid(format!("{problem}; declare it, {LEAVE_BEHIND}")));
            } else if instance.index == 0 {
                tracing::warn!("`{}`: {problem}; it is left behind", instance.operator.name);
            }
        }
        if ledger.restored.is_some() {
            *accumulators = job.accumulators.copy();
        }
        instance.report_states(ledger.states.keys());
        let encoder = FixedEncoder::new(Dictionary::default());
        Ok(Self { instance: Arc::clone(instance), states: ledger.states.clone(), encoder })
    }

    pub(crate) fn states(&self) -> &BTreeMap<String, StateInfo> {
        &self.states
    }

    /// Completes a snapshot, and hands it in.
    pub(crate) fn hand_in(
        &mut self,
        mut snapshot: Snapshot,
        operator_state: &OperatorStates,
        broadcast: Option<&mut BroadcastStates>,
        accumulators: &Accumulators,
    ) -> Result<(), Error> {
        operator_state.save(&mut self.encoder, &mut snapshot)?;
        if let Some(broadcast) = broadcast.filter(|_| self.instance.index == 0) {
            broadcast.save(&self.instance.job.scratch, &mut self.encoder, &mut snapshot)?;
        }
        snapshot.states = self.states.clone();
        snapshot.shapes.extend(self.encoder.dictionary().shapes());
        self.instance.hand_in(snapshot, accumulators.copy());
        Ok(())
    }
}
