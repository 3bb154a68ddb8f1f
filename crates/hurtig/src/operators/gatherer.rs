//! Gathers a bounded stream into a broadcast variable.

use std::{mem, sync::Arc};

use super::{FunctionOperator, Hooks, Wiring};
use crate::{
    basics::{codec, data::Data, error::Result, handle::Ticket, lock::lock},
    flow::Operator,
    functions::{Context, JobInfo, RuntimeContext, scope},
    state::{BroadcastState, BroadcastStates},
};

/// The records are broadcast state, which checkpoints write only when it has changed. A restore
/// makes the variable from them again.
struct Gatherer<T, F> {
    records: BroadcastState<(), Vec<T>>,
    initialize: Arc<F>,
    variable: Ticket,
    job: Arc<JobInfo>,
}

pub(crate) fn open_gatherer<
    T: Data,
    V: Send + Sync + 'static,
    F: Fn(Vec<T>) -> Result<V> + 'static,
>(
    wiring: Wiring,
    variable: Ticket,
    initialize: Arc<F>,
) -> Result<Box<dyn Operator>> {
    let open = |rt: &mut RuntimeContext<scope::Broadcast>| {
        let (records, job) = (rt.broadcast_state("(records)")?, Arc::clone(&rt.instance.job));
        let gatherer = Gatherer { records, initialize, variable, job };
        if rt.has_finished() {
            gatherer.publish(&mut rt.broadcast)?;
        }
        Ok(gatherer)
    };
    let operator = FunctionOperator::<_, Context, ()>::open(wiring, open)?
        .input(|own, record, ctx, _| {
            own.records(&mut ctx.broadcast.0).push(record);
            Ok(())
        })
        .hooks(Hooks { finish: |own, ctx, _| own.publish(&mut ctx.broadcast.0), ..Hooks::NONE });
    Ok(operator.boxed())
}

impl<T: Data, V: Send + Sync + 'static, F: Fn(Vec<T>) -> Result<V>> Gatherer<T, F> {
    fn records<'a>(&self, states: &'a mut BroadcastStates) -> &'a mut Vec<T> {
        states.get_mut(self.records).entry(()).or_default()
    }

    fn publish(&self, states: &mut BroadcastStates) -> Result {
        let records = mem::take(self.records(states));
        if self.job.takes_checkpoints {
            // The records need not be `Clone`.
            let mut bytes = Vec::new();
            codec::encode(&records, &mut bytes)?;
            *self.records(states) = codec::decode(&bytes)?;
        }
        let value = Arc::new((self.initialize)(records)?);
        *lock(self.job.variables.get(self.variable).expect("the plan has it")) = Some(value);
        Ok(())
    }
}
