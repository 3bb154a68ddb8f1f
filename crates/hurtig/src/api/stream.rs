//! Streams, and the operators that need no key.

use std::{any::TypeId, marker::PhantomData, rc::Rc, sync::Arc};

use super::{
    inlet::{Inlet, OTHER_JOB, add_operator},
    plan::{Kind, SharedPlan, Tap},
};
use crate::{
    basics::{data::Data, error::Result, handle::opaque_debug},
    flow::{Cloner, Codec},
    functions::{
        Collector, Context, ProcessFunction, RichFilterFunction, RichFlatMapFunction,
        RichMapFunction, RuntimeContext, SideOutput,
    },
    operators::{FunctionOperator, Hooks, MapOperator, Partitioning, hooks},
    runtime::Role,
};

/// Records of type `T`, at some point of a job's plan.
///
/// An operator consumes its stream. To feed several operators, `clone` it.
///
/// Closures are `Fn`, and all instances share them. What must be remembered between records goes
/// into [state](super::KeyedStream), and what must be set up goes into a rich function.
#[doc(alias = "DataStream")]
#[must_use = "a stream does nothing for the job's output until it reaches a sink"]
pub struct Stream<T> {
    pub(super) inlet: Inlet,
    record: PhantomData<fn(T) -> T>,
}

opaque_debug!(Stream<T>);

impl<T: Clone + Send + 'static> Clone for Stream<T> {
    /// Another stream with all the same records.
    fn clone(&self) -> Self {
        self.inlet.plan.borrow_mut().cloners.insert(TypeId::of::<T>(), Cloner::of::<T>());
        Self { inlet: self.inlet.clone(), record: PhantomData }
    }
}

impl<T: Send + 'static> Stream<T> {
    pub(super) fn of_node(plan: &SharedPlan, node: usize) -> Self {
        Self::of_taps(plan, vec![Tap::of::<T>(node)])
    }

    fn of_taps(plan: &SharedPlan, taps: Vec<Tap>) -> Self {
        let inlet = Inlet { plan: Rc::clone(plan), taps, variables: Vec::new(), role: Role::Data };
        Self { inlet, record: PhantomData }
    }

    /// Has the job fail with this before it starts, unless it has an earlier mistake.
    pub(crate) fn refused(self, mistake: crate::Error) -> Self {
        self.inlet.plan.borrow_mut().mistake.get_or_insert(mistake);
        self
    }

    /// Turns each record into another.
    #[track_caller]
    pub fn map<U: Send + 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.at_most_one::<false, U>("Map", move |record| Some(map(record)))
    }

    /// Keeps the records for which `keep` is true.
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.at_most_one::<true, T>("Filter", move |record| keep(&record).then_some(record))
    }

    /// Turns each record into any number of others. The iterator may be as long as it likes: it is
    /// advanced no faster than the job consumes it.
    #[doc(alias = "flatMap")]
    #[track_caller]
    pub fn flat_map<I>(self, expand: impl Fn(T) -> I + Send + Sync + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        self.try_flat_map(move |record| Ok(expand(record)))
    }

    /// [`Self::flat_map`] with at most one result.
    #[track_caller]
    pub fn filter_map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.at_most_one::<true, U>("Flat Map", map)
    }

    #[track_caller]
    fn at_most_one<const DROPS: bool, U: Send + 'static>(
        self,
        name: &str,
        map: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        let map = Arc::new(map);
        add_operator([self.inlet], name, Kind::Stateless, move |wiring| {
            Ok(MapOperator::<_, _, _, DROPS>::open(wiring, Arc::clone(&map)))
        })
    }

    /// Like [`Self::map`], and an error fails the job. To set the record aside instead, see
    /// [`Self::dead_letters_to`].
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// env.from_elements(["1", "x"].map(String::from))
    ///     .try_map(|text| Ok(text.parse::<i64>()?))
    ///     .name("parse")
    ///     .discard();
    /// let error = env.execute("numbers").unwrap_err();
    /// assert_eq!(error.to_string(), "operator `parse` failed at collection:2: invalid digit found in string");
    /// ```
    #[track_caller]
    pub fn try_map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> Result<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.each("Map", move |record, _, out| map(record).map(|mapped| out.collect(mapped)))
    }

    /// Like [`Self::filter`], and an error fails the job.
    #[track_caller]
    pub fn try_filter(self, keep: impl Fn(&T) -> Result<bool> + Send + Sync + 'static) -> Self {
        self.each("Filter", move |record, _, out| {
            keep(&record).map(|kept| out.collect_if(kept, record))
        })
    }

    /// Like [`Self::flat_map`], and an error fails the job.
    #[track_caller]
    pub fn try_flat_map<I>(
        self,
        expand: impl Fn(T) -> Result<I> + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        self.each("Flat Map", move |record, _, out| expand(record).map(|all| out.collect_all(all)))
    }

    /// Adds an operator that is only a closure.
    #[track_caller]
    pub(super) fn each<U: Send + 'static, F>(self, name: &str, callback: F) -> Stream<U>
    where
        F: Fn(T, &mut Context, &mut Collector<U>) -> Result + Send + Sync + 'static,
    {
        let callback = Arc::new(callback);
        self.apply(
            name,
            move |_| Ok(Arc::clone(&callback)),
            |callback, record, ctx, out| callback(record, ctx, out),
            Hooks::NONE,
        )
    }

    /// Applies a [`RichMapFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn rich_map<F: RichMapFunction<T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        self.apply(name, open, call_map, hooks!(F))
    }

    /// Applies a [`RichFilterFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn rich_filter<F: RichFilterFunction<T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Self {
        self.apply(name, open, call_filter, hooks!(F))
    }

    /// Applies a [`RichFlatMapFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn rich_flat_map<F: RichFlatMapFunction<T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        self.apply(name, open, F::flat_map, hooks!(F))
    }

    /// Applies a [`ProcessFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process<F: ProcessFunction<T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        self.apply(name, open, F::process_element, hooks!(F))
    }

    #[track_caller]
    fn apply<F: 'static, U: Send + 'static>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
        callback: impl Fn(&mut F, T, &mut Context, &mut Collector<U>) -> Result
        + Copy
        + Send
        + Sync
        + 'static,
        hooks: Hooks<F, U>,
    ) -> Stream<U> {
        add_operator([self.inlet], name, Kind::Stateless, move |wiring| {
            Ok(FunctionOperator::open(wiring, &open)?.hooks(hooks).input(callback).boxed())
        })
    }

    /// The records of both streams. Each keeps its order; how they interleave is not defined.
    #[track_caller]
    pub fn union(mut self, other: Self) -> Self {
        if Rc::ptr_eq(&self.inlet.plan, &other.inlet.plan) {
            self.inlet.taps.extend(other.inlet.taps);
            self.inlet.variables.extend(other.inlet.variables);
        } else {
            self.inlet.plan.borrow_mut().refuse(OTHER_JOB);
        }
        self
    }

    /// What the operator that made this stream emits on a side output.
    #[doc(alias = "getSideOutput")]
    #[track_caller]
    pub fn side_output<U: Send + 'static>(&self, output: SideOutput<U>) -> Stream<U> {
        let producer = self.inlet.producer("side_output");
        let mut plan = self.inlet.plan.borrow_mut();
        let mut taps = Vec::new();
        match (producer, plan.side_outputs.get_mut(output.0)) {
            (Some(node), Some(info)) => {
                info.is_read = true;
                if !plan.nodes[node].side_outputs.contains(&output.0) {
                    plan.nodes[node].side_outputs.push(output.0);
                }
                taps.push(Tap { side_output: Some(output.0), ..Tap::of::<U>(node) });
            }
            _ => plan.refuse("the side output belongs to another job"),
        }
        Stream::of_taps(&self.inlet.plan, taps)
    }

    /// Names the operator that made this stream, for the plan and for errors.
    #[track_caller]
    pub fn name(self, name: &str) -> Self {
        if let Some(node) = self.inlet.producer("name") {
            name.clone_into(&mut self.inlet.plan.borrow_mut().nodes[node].name);
        }
        self
    }
}

/// Moving records between instances. Without any of these, they stay in their order.
impl<T: Data> Stream<T> {
    /// Sets how many instances the operator that made this stream has.
    #[doc(alias = "setParallelism")]
    #[track_caller]
    pub fn set_parallelism(self, parallelism: usize) -> Self {
        if let Some(node) = self.inlet.producer("set_parallelism") {
            self.inlet.plan.borrow_mut().set_parallelism(node, parallelism);
        }
        self.serializable()
    }

    /// Lets the records move between processes, in their order. A cluster asks for this in front
    /// of an operator with a parallelism of its own, unless it knows that their type can be sent.
    pub fn rescale(self) -> Self {
        self.serializable()
    }

    /// Deals the records to the next operator's instances one by one. Their order is lost.
    pub fn rebalance(self) -> Self {
        self.partitioned(Partitioning::rebalance::<T>())
    }

    /// Sends all records to the next operator's first instance.
    pub fn global(self) -> Self {
        self.partitioned(Partitioning::global())
    }

    /// Sends each record to the instance that `choose` picks, given the number of instances.
    #[doc(alias = "partitionCustom")]
    pub fn partition_custom(
        self,
        choose: impl Fn(&T, usize) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.partitioned(Partitioning::custom(choose))
    }

    pub(super) fn partitioned(mut self, partitioning: Partitioning) -> Self {
        self.inlet.taps.iter_mut().for_each(|tap| tap.partitioning = Some(partitioning.clone()));
        self.serializable()
    }

    /// Lets the plan know how to turn these records into bytes.
    pub(super) fn serializable(self) -> Self {
        self.inlet.plan.borrow_mut().codecs.insert(TypeId::of::<T>(), Codec::of::<T>());
        self
    }
}

#[inline]
pub(super) fn call_map<F: RichMapFunction<T, C>, T, C>(
    function: &mut F,
    record: T,
    ctx: &mut C,
    out: &mut Collector<F::Out>,
) -> Result {
    function.map(record, ctx).map(|mapped| out.collect(mapped))
}

#[inline]
pub(super) fn call_filter<F: RichFilterFunction<T, C>, T: Send + 'static, C>(
    function: &mut F,
    record: T,
    ctx: &mut C,
    out: &mut Collector<T>,
) -> Result {
    function.filter(&record, ctx).map(|kept| out.collect_if(kept, record))
}
