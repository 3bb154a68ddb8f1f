//! The solution set of a delta iteration: one record for each key, of which a superstep touches few.
//!
//! Each worker's share is a table of keyed state as the disk backend keeps it, so it may exceed the
//! memory. Changes wait until their superstep has ended, and so all its look-ups see the same.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
    },
    flow::{Batch, Codec, Operator},
    functions::{Collector, Context, KeyedContext, RuntimeContext, scope},
    operators::{FunctionOperator, Hooks, KeySelector, Wiring, keyed::LOOK_AHEAD},
    spill::Spool,
    state::ValueState,
};

/// The label on the shelf, after the two spools.
const LABEL: usize = 2;

pub(crate) struct SolutionRules<K, S> {
    /// The number of the iteration's head.
    pub(crate) head: usize,
    pub(crate) selector: Arc<dyn KeySelector<K, S>>,
}

struct Solution<K, S> {
    selector: Arc<dyn KeySelector<K, S>>,
    ctx: KeyedContext<K>,
    state: ValueState<S>,
    changes: Spool,
    /// The one that has made the changes.
    superstep: u32,
}

type Shared<K, S> = Rc<RefCell<Solution<K, S>>>;

impl<K: Key, S: Data> Solution<K, S> {
    fn of(wiring: &Wiring, rules: &SolutionRules<K, S>) -> Result<Shared<K, S>> {
        wiring.shelf.get((rules.head, LABEL), || {
            let budget = wiring.instance.job.spill.clone();
            let mut rt = RuntimeContext::<scope::Keyed>::spilling(&wiring.instance)?;
            let state = rt.value_state("solution")?;
            let (ctx, selector) = (rt.into_context(Vec::new())?, Arc::clone(&rules.selector));
            let changes = Spool::new(Codec::of::<S>(), &budget.divided(2));
            Ok(Self { selector, ctx, state, changes, superstep: 0 })
        })
    }

    /// Has it be as the operator's superstep sees it.
    fn current(wiring: &Wiring, rules: &SolutionRules<K, S>) -> Result<Shared<K, S>> {
        let solution = Self::of(wiring, rules)?;
        solution.borrow_mut().reach(wiring.instance.superstep()?.number())?;
        Ok(solution)
    }

    fn reach(&mut self, superstep: u32) -> Result {
        if std::mem::replace(&mut self.superstep, superstep) != superstep {
            self.changes.take().try_for_each(|batch| self.put(batch?.typed()))?;
        }
        Ok(())
    }

    fn put(&mut self, batch: &mut Batch<S>) -> Result {
        let selector = Arc::clone(&self.selector);
        self.visit(&*selector, batch, |record, held| *held = Some(record))
    }

    /// Shows each record with what the set has for its key.
    fn visit<T>(
        &mut self,
        selector: &dyn KeySelector<K, T>,
        Batch { records, labels }: &mut Batch<T>,
        mut visit: impl FnMut(T, &mut Option<S>),
    ) -> Result {
        let mut records = records.drain(..);
        for hashes in labels.hashes.chunks(LOOK_AHEAD) {
            self.ctx.keyed_table().load(hashes, |table, slots| {
                selector.resolve(records.as_slice(), hashes, table, slots);
            })?;
            for (index, record) in records.by_ref().take(hashes.len()).enumerate() {
                self.ctx.keyed_table().select_loaded(index);
                visit(record, self.ctx.state.get(self.state)?);
            }
            self.ctx.keyed_table().release()?;
        }
        Ok(())
    }
}

/// For the head of the iteration, what takes the first records of the set.
pub(crate) fn open_solution_input<K: Key, S: Data>(
    wiring: &Wiring,
    rules: &SolutionRules<K, S>,
) -> Result<impl FnMut(&mut Batch<S>) -> Result + use<K, S>> {
    let solution = Solution::of(wiring, rules)?;
    Ok(move |batch: &mut Batch<S>| solution.borrow_mut().put(batch))
}

/// Takes a superstep's changes.
pub(crate) fn open_solution_tail<K: Key, S: Data>(
    wiring: Wiring,
    rules: &SolutionRules<K, S>,
) -> Result<Box<dyn Operator>> {
    let solution = Solution::current(&wiring, rules)?;
    let operator =
        FunctionOperator::<_, Context, ()>::open(wiring, |_: &mut RuntimeContext| Ok(()))?
            .batch_input(move |_, batch: &mut Batch<S>| {
                Ok(solution.borrow_mut().changes.push(batch)?)
            });
    Ok(operator.boxed())
}

pub(crate) fn open_look_up<K: Key, S: Data, T: 'static, I, F>(
    wiring: Wiring,
    rules: &SolutionRules<K, S>,
    (selector, join): (Arc<dyn KeySelector<K, T>>, Arc<F>),
) -> Result<Box<dyn Operator>>
where
    I: IntoIterator<Item: Send + 'static> + 'static,
    F: Fn(T, Option<&S>) -> I + 'static,
{
    let (solution, mut results) = (Solution::current(&wiring, rules)?, Vec::new());
    let operator =
        FunctionOperator::<_, Context, _>::open(wiring, |_: &mut RuntimeContext| Ok(()))?
            .batch_input(move |parts, batch| {
                // Emitting may let other operators run, which need the set too.
                let look_up =
                    |record, held: &mut Option<S>| results.push(join(record, held.as_ref()));
                solution.borrow_mut().visit(&*selector, batch, look_up)?;
                results.drain(..).for_each(|own| parts.out.collect_all(own));
                Ok(())
            });
    Ok(operator.boxed())
}

pub(crate) fn open_solution_exit<K: Key, S: Data>(
    wiring: Wiring,
    rules: &SolutionRules<K, S>,
) -> Result<Box<dyn Operator>> {
    let solution = Solution::of(&wiring, rules)?;
    let finish = |own: &mut Option<Shared<K, S>>, _: &mut _, out: &mut Collector<S>| {
        let Some(solution) = own.take() else { return Ok(()) };
        let solution = &mut *solution.borrow_mut();
        solution.reach(u32::MAX)?;
        solution.ctx.keyed_table().take().for_each(solution.state, |_, held| {
            held.take().into_iter().for_each(|record| out.collect(record));
            if out.is_stopping() { Err("the job is stopping".into()) } else { Ok(()) }
        })
    };
    let operator = FunctionOperator::<_, Context, S>::open(wiring, |_: &mut RuntimeContext| {
        Ok(Some(solution))
    })?;
    Ok(operator.hooks(Hooks { finish, ..Hooks::NONE }).boxed())
}
