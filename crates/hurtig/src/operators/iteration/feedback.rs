//! Carries records from one superstep to the next.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use crate::{
    basics::{data::Data, error::Result},
    flow::{AnyBatch, Batch, Codec, Operator},
    functions::{Collector, Context, Iteration, RuntimeContext},
    operators::{FunctionOperator, Hooks, Wiring},
    spill::Spool,
};

type Shared = Rc<RefCell<Spool>>;

/// The input of a superstep, on the shelf of the iteration's `head`. There are two, since a tail may
/// get records from another worker before the head on its own has begun.
fn input_of<T: Data>(superstep: u32, wiring: &Wiring, head: usize) -> Result<Shared> {
    let label = (head, superstep as usize % 2);
    wiring
        .shelf
        .get(label, || Ok(Spool::new(Codec::of::<T>(), &wiring.instance.job.spill.divided(2))))
}

/// Leaves the spool empty.
fn emit<T: Data>(spool: &Shared, out: &mut Collector<T>) -> Result {
    let mut batches = spool.borrow_mut().take();
    while let Some(batch) = batches.next().filter(|_| !out.is_stopping()) {
        out.pass_on(&mut batch?.typed().records);
    }
    Ok(())
}

/// Its first input is that of the first superstep. `also` gets any other.
pub(crate) fn open_head<T: Data, S: 'static>(
    wiring: Wiring,
    mut also: impl FnMut(&mut Batch<S>) -> Result + 'static,
) -> Result<Box<dyn Operator>> {
    let head = wiring.instance.operator.node;
    let spool = input_of::<T>(wiring.instance.superstep()?.number(), &wiring, head)?;
    let operator =
        FunctionOperator::<_, Context, T>::open(wiring, |_: &mut RuntimeContext| Ok(spool))?
            .hooks(Hooks { finish: |spool, _, out| emit(spool, out), ..Hooks::NONE })
            .batch_input(|parts, batch: &mut Batch<T>| {
                Ok(parts.function.borrow_mut().push(batch)?)
            })
            .batch_input(move |_, batch| also(batch));
    Ok(operator.boxed())
}

/// If its records `are_work`, any of them calls for another superstep.
pub(crate) fn open_tail<T: Data>(
    wiring: Wiring,
    head: usize,
    are_work: bool,
) -> Result<Box<dyn Operator>> {
    let spool = input_of::<T>(wiring.instance.superstep()?.number() + 1, &wiring, head)?;
    let iteration = are_work.then_some(wiring.instance.iteration()?);
    let operator =
        FunctionOperator::<_, Context, ()>::open(wiring, |_: &mut RuntimeContext| Ok(()))?
            .batch_input(move |_, batch: &mut Batch<T>| {
                iteration.iter().for_each(|own| own.add_work(batch.records.len() as u64));
                Ok(spool.borrow_mut().push(batch)?)
            });
    Ok(operator.boxed())
}

/// Any of its records calls for another superstep.
pub(crate) fn open_work_counter(wiring: Wiring) -> Result<Box<dyn Operator>> {
    Ok(Box::new(WorkCounter(wiring.instance.iteration()?)))
}

struct WorkCounter(Arc<Iteration>);

impl Operator for WorkCounter {
    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result {
        self.0.add_work(batch.len() as u64);
        Ok(())
    }
}

/// Emits what would have been the input of another superstep. The other spool is empty by then.
pub(crate) fn open_exit<T: Data>(wiring: Wiring, head: usize) -> Result<Box<dyn Operator>> {
    let spools = [input_of::<T>(0, &wiring, head)?, input_of::<T>(1, &wiring, head)?];
    let finish = |spools: &mut [Shared; 2], _: &mut _, out: &mut _| {
        spools.iter().try_for_each(|spool| emit::<T>(spool, out))
    };
    let operator =
        FunctionOperator::<_, Context, T>::open(wiring, |_: &mut RuntimeContext| Ok(spools))?;
    Ok(operator.hooks(Hooks { finish, ..Hooks::NONE }).boxed())
}
