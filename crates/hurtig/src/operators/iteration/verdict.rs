//! Decides after each superstep whether there is another.
//!
//! When all tails have ended, every function of the step has closed, in every process. A *tally* in
//! each sends its aggregators to the one *judge*, and a *herald* in each makes the verdict known. In a
//! single process the three are one chain.

use std::sync::Arc;

use crate::{
    basics::error::Result,
    flow::Operator,
    functions::{
        Collector, Context, InstanceInfo, RuntimeContext,
        accumulator::{Accumulators, SavedAccumulators},
    },
    operators::{FunctionOperator, Hooks, Wiring},
};

/// How many records call for another superstep, and the aggregators.
pub(crate) type Tally = (u64, SavedAccumulators);

/// Whether the iteration is over, and the aggregators.
pub(crate) type Verdict = (bool, SavedAccumulators);

/// Gets the aggregators of a superstep, and returns whether it is the last.
pub(crate) type Convergence = Arc<dyn Fn(&Accumulators) -> bool + Send + Sync>;

/// When an iteration ends.
pub(crate) struct Ending {
    pub(crate) max_supersteps: u32,
    pub(crate) needs_work: bool,
    pub(crate) convergence: Vec<Convergence>,
}

pub(crate) fn open_tally(wiring: Wiring) -> Result<Box<dyn Operator>> {
    let instance = Arc::clone(&wiring.instance);
    let finish = |instance: &mut Arc<InstanceInfo>, _: &mut _, out: &mut Collector<Tally>| {
        let iteration = instance.iteration()?;
        out.collect((iteration.take_work(), instance.job.own_aggregates(&iteration.nodes).save()?));
        Ok(())
    };
    let operator =
        FunctionOperator::<_, Context, _>::open(wiring, |_: &mut RuntimeContext| Ok(instance))?;
    Ok(operator.hooks(Hooks { finish, ..Hooks::NONE }).boxed())
}

struct Judge {
    ending: Arc<Ending>,
    superstep: u32,
    work: u64,
    aggregates: Accumulators,
    empty: Accumulators,
}

pub(crate) fn open_judge(wiring: Wiring, ending: &Arc<Ending>) -> Result<Box<dyn Operator>> {
    let open = |rt: &mut RuntimeContext| {
        let (superstep, empty) = (rt.superstep()?.number(), rt.instance.job.accumulators.copy());
        rt.metrics().gauge("supersteps").set(superstep.into());
        Ok(Judge {
            ending: Arc::clone(ending),
            superstep,
            work: 0,
            aggregates: empty.copy(),
            empty,
        })
    };
    let finish = |judge: &mut Judge, _: &mut _, out: &mut Collector<Verdict>| {
        let Ending { max_supersteps, needs_work, ref convergence } = *judge.ending;
        let is_over = convergence.iter().any(|has_converged| has_converged(&judge.aggregates))
            || judge.superstep >= max_supersteps
            || (needs_work && judge.work == 0);
        out.collect((is_over, judge.aggregates.save()?));
        Ok(())
    };
    let operator = FunctionOperator::<_, Context, _>::open(wiring, open)?
        .input(|judge, (work, saved): Tally, _, _| {
            judge.work += work;
            judge.aggregates.merge(judge.empty.restore(&saved)?);
            Ok(())
        })
        .hooks(Hooks { finish, ..Hooks::NONE });
    Ok(operator.boxed())
}

pub(crate) fn open_herald(wiring: Wiring) -> Result<Box<dyn Operator>> {
    let instance = Arc::clone(&wiring.instance);
    let operator =
        FunctionOperator::<_, Context, ()>::open(wiring, |_: &mut RuntimeContext| Ok(instance))?
            .input(|instance, (is_over, saved): Verdict, _, _| {
                instance
                    .iteration()?
                    .end_superstep(instance.job.accumulators.restore(&saved)?, is_over);
                Ok(())
            });
    Ok(operator.boxed())
}
