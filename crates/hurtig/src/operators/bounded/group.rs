//! Operators that sort their input by key, and then show a function one key's records at a time.

use std::{cell::RefCell, mem, rc::Rc, sync::Arc};

use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
        key_hash::KeyHash,
    },
    flow::{Batch, Operator},
    functions::{CoGroupFunction, Collector, Context, GroupFunction, RuntimeContext},
    operators::{FunctionOperator, Hooks, KeySelector, Wiring, hooks},
    spill::{Budget, Group, Order, Sorted, Sorter, pair_up},
};

type Selector<K, T> = Arc<dyn KeySelector<K, T>>;

/// Adds a batch that has been partitioned by `selector`.
pub(crate) fn sort_batch<K, T: Data>(
    sorter: &mut Sorter<T>,
    selector: &dyn KeySelector<K, T>,
    Batch { records, labels }: &mut Batch<T>,
) -> Result {
    for (record, &hash) in records.drain(..).zip(&labels.hashes) {
        sorter.add(hash, |encoder| selector.encode(&record, encoder), &record)?;
    }
    Ok(())
}

/// An input that is gathered, and then read.
pub(super) enum Held<T> {
    Gathering(Box<Sorter<T>>),
    Sorted(Rc<Sorted<T>>),
    Nothing,
}

impl<T: Data> Held<T> {
    pub(super) fn new(budget: &Budget, order: Option<Order<T>>) -> Self {
        Self::Gathering(Box::new(Sorter::new(budget, order)))
    }

    pub(super) fn sorter(&mut self) -> &mut Sorter<T> {
        match self {
            Self::Gathering(sorter) => sorter,
            _ => unreachable!("no record follows the end of an input"),
        }
    }

    /// If it `stays`, it can be had again.
    pub(super) fn end(&mut self, stays: bool) -> Result<Rc<Sorted<T>>> {
        let sorted = match mem::replace(self, Self::Nothing) {
            Self::Gathering(sorter) => Rc::new(sorter.finish()?),
            Self::Sorted(sorted) => sorted,
            Self::Nothing => unreachable!("an operator finishes once"),
        };
        if stays {
            *self = Self::Sorted(Rc::clone(&sorted));
        }
        Ok(sorted)
    }
}

pub(crate) fn open_groups<K: Key, T: Data, F: GroupFunction<K, T>>(
    wiring: Wiring,
    (selector, order): (Selector<K, T>, Option<Order<T>>),
    open: impl FnOnce(&mut RuntimeContext) -> Result<F>,
) -> Result<Box<dyn Operator>> {
    let sort = move |sorter: &mut _, batch: &mut _| sort_batch(sorter, &*selector, batch);
    open_sorted(wiring, (order, None), sort, open)
}

/// All records of an instance are one group, even if there are none.
pub(crate) fn open_partition<T: Data, F: GroupFunction<(), T>>(
    wiring: Wiring,
    order: Option<Order<T>>,
    open: impl FnOnce(&mut RuntimeContext) -> Result<F>,
) -> Result<Box<dyn Operator>> {
    let sort = |sorter: &mut Sorter<T>, batch: &mut Batch<T>| {
        let add = |record| sorter.add(KeyHash(0), |encoder| encoder.put(&()), &record);
        Ok(batch.records.drain(..).try_for_each(add)?)
    };
    open_sorted(wiring, (order, Some(())), sort, open)
}

/// If there is no record at all, the function gets an empty group with the `key_if_empty`.
fn open_sorted<K: Key, T: Data, F: GroupFunction<K, T>>(
    wiring: Wiring,
    (order, key_if_empty): (Option<Order<T>>, Option<K>),
    sort: impl Fn(&mut Sorter<T>, &mut Batch<T>) -> Result + 'static,
    open: impl FnOnce(&mut RuntimeContext) -> Result<F>,
) -> Result<Box<dyn Operator>> {
    let held = Held::new(&wiring.instance.budget(), order);
    let finish = |own: &mut (Held<T>, F, Option<K>), ctx: &mut _, out: &mut Collector<_>| {
        let (held, function, key_if_empty) = own;
        let has_any = process_groups(&*held.end(false)?, function, ctx, out)?;
        if let Some(key) = key_if_empty.take().filter(|_| !has_any && !out.is_stopping()) {
            function.process_group(key, &mut Group::empty(), ctx, out)?;
        }
        if out.is_stopping() { Ok(()) } else { function.finish(ctx, out) }
    };
    let open = |rt: &mut _| Ok((held, open(rt)?, key_if_empty));
    let operator = FunctionOperator::<_, Context, _>::open(wiring, open)?
        .batch_input(move |parts, batch| sort(parts.function.0.sorter(), batch))
        .hooks(Hooks { finish, ..hooks!(|own| own.1, (Held<T>, F, Option<K>)) });
    Ok(operator.boxed())
}

/// Returns whether there were any.
fn process_groups<K: Data, T: Data, F: GroupFunction<K, T>>(
    sorted: &Sorted<T>,
    function: &mut F,
    ctx: &mut Context,
    out: &mut Collector<F::Out>,
) -> Result<bool> {
    let mut groups = sorted.groups()?;
    let has_any = groups.position().is_some();
    while groups.position().is_some() && !out.is_stopping() {
        let mut records = groups.values();
        let outcome = function.process_group(groups.key()?, &mut records, ctx, out);
        records.check()?;
        outcome?;
        groups.advance()?;
    }
    Ok(has_any)
}

struct CoGroup<L, R, F> {
    left: Rc<RefCell<Held<L>>>,
    right: Rc<RefCell<Held<R>>>,
    stays: [bool; 2],
    function: F,
}

/// An input that `stays` comes only in the first superstep, and is kept sorted for the others.
pub(crate) fn open_co_group<K: Key, L: Data, R: Data, F: CoGroupFunction<K, L, R>>(
    wiring: Wiring,
    (left_key, right_key, stays): (Selector<K, L>, Selector<K, R>, [bool; 2]),
    open: impl FnOnce(&mut RuntimeContext) -> Result<F>,
) -> Result<Box<dyn Operator>> {
    let budget = wiring.instance.budget().divided(2);
    let left = wiring.keep_if(stays[0], 0, || Held::new(&budget, None))?;
    let right = wiring.keep_if(stays[1], 1, || Held::new(&budget, None))?;
    let open = |rt: &mut _| Ok(CoGroup { left, right, stays, function: open(rt)? });
    let operator = FunctionOperator::<_, Context, _>::open(wiring, open)?
        .batch_input(move |parts, batch| {
            sort_batch(parts.function.left.borrow_mut().sorter(), &*left_key, batch)
        })
        .batch_input(move |parts, batch| {
            sort_batch(parts.function.right.borrow_mut().sorter(), &*right_key, batch)
        })
        .hooks(Hooks { finish: CoGroup::finish, ..hooks!(|own| own.function, CoGroup<L, R, F>) });
    Ok(operator.boxed())
}

impl<L: Data, R: Data, F> CoGroup<L, R, F> {
    fn finish<K: Key>(&mut self, ctx: &mut Context, out: &mut Collector<F::Out>) -> Result
    where
        F: CoGroupFunction<K, L, R>,
    {
        let left = self.left.borrow_mut().end(self.stays[0])?;
        let right = self.right.borrow_mut().end(self.stays[1])?;
        pair_up((&left, &right), |key, left, right| {
            let (mut left, mut right) = (left.values(), right.values());
            let outcome = self.function.co_group(key, &mut left, &mut right, ctx, out);
            left.check().and(right.check())?;
            outcome.map(|()| !out.is_stopping())
        })?;
        if out.is_stopping() { Ok(()) } else { self.function.finish(ctx, out) }
    }
}

/// A closure that all instances share, as a function that emits `U`.
pub(crate) struct Closure<F, U>(Arc<F>, std::marker::PhantomData<fn(U)>);

impl<F: Send + Sync, U> Closure<F, U> {
    pub(crate) fn opener(closure: F) -> impl Fn(&mut RuntimeContext) -> Result<Self> + Send + Sync {
        let closure = Arc::new(closure);
        move |_| Ok(Self(Arc::clone(&closure), std::marker::PhantomData))
    }
}

impl<K, T, U: Send + 'static, F> GroupFunction<K, T> for Closure<F, U>
where
    F: Fn(K, &mut Group<T>, &mut Collector<U>) -> Result + 'static,
{
    type Out = U;

    fn process_group(
        &mut self,
        key: K,
        records: &mut Group<T>,
        _: &mut Context,
        out: &mut Collector<U>,
    ) -> Result {
        self.0(key, records, out)
    }
}

impl<K, L, R, U: Send + 'static, F> CoGroupFunction<K, L, R> for Closure<F, U>
where
    F: Fn(K, &mut Group<L>, &mut Group<R>, &mut Collector<U>) -> Result + 'static,
{
    type Out = U;

    fn co_group(
        &mut self,
        key: K,
        left: &mut Group<L>,
        right: &mut Group<R>,
        _: &mut Context,
        out: &mut Collector<U>,
    ) -> Result {
        self.0(key, left, right, out)
    }
}
