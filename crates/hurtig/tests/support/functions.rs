//! Functions made of closures, so that a test needs no struct for each.

use std::sync::{Arc, Mutex};

use hurtig::{Data, connectors::Collected, prelude::*};

use super::wait_until;

type Callback<In, C, Out> = Box<dyn FnMut(In, &mut C, &mut Collector<Out>) -> Result>;

/// A process function with the context `C`.
pub(crate) struct Each<In, C, Out>(Callback<In, C, Out>);

pub(crate) fn each<In, Out>(
    callback: impl FnMut(In, &mut Context, &mut Collector<Out>) -> Result + 'static,
) -> Each<In, Context, Out> {
    Each(Box::new(callback))
}

pub(crate) fn each_keyed<K, In, Out>(
    callback: impl FnMut(In, &mut KeyedContext<K>, &mut Collector<Out>) -> Result + 'static,
) -> Each<In, KeyedContext<K>, Out> {
    Each(Box::new(callback))
}

pub(crate) fn each_rule<In, Out>(
    callback: impl FnMut(In, &mut BroadcastContext, &mut Collector<Out>) -> Result + 'static,
) -> Each<In, BroadcastContext, Out> {
    Each(Box::new(callback))
}

pub(crate) fn each_keyed_rule<K, In, Out>(
    callback: impl FnMut(In, &mut KeyedBroadcastContext<K>, &mut Collector<Out>) -> Result + 'static,
) -> Each<In, KeyedBroadcastContext<K>, Out> {
    Each(Box::new(callback))
}

/// A function with two inputs, of whichever kind their contexts make it.
pub(crate) struct Both<A, B>(pub(crate) A, pub(crate) B);

macro_rules! forward {
    ($method:ident($record:ty, $context:ty) => $($field:tt)*) => {
        fn $method(&mut self, record: $record, ctx: &mut $context, out: &mut Collector<Out>) -> Result {
            (self$($field)*)(record, ctx, out)
        }
    };
}

impl<A: 'static, Out: Send + 'static> ProcessFunction<A> for Each<A, Context, Out> {
    type Out = Out;
    forward!(process_element(A, Context) => .0);
}

impl<K: 'static, A: 'static, Out: Send + 'static> KeyedProcessFunction<K, A>
    for Each<A, KeyedContext<K>, Out>
{
    type Out = Out;
    forward!(process_element(A, KeyedContext<K>) => .0);
}

impl<A: 'static, B: 'static, Out: Send + 'static> CoProcessFunction<A, B>
    for Both<Each<A, Context, Out>, Each<B, Context, Out>>
{
    type Out = Out;
    forward!(process_element1(A, Context) => .0.0);
    forward!(process_element2(B, Context) => .1.0);
}

impl<K: 'static, A: 'static, B: 'static, Out: Send + 'static> KeyedCoProcessFunction<K, A, B>
    for Both<Each<A, KeyedContext<K>, Out>, Each<B, KeyedContext<K>, Out>>
{
    type Out = Out;
    forward!(process_element1(A, KeyedContext<K>) => .0.0);
    forward!(process_element2(B, KeyedContext<K>) => .1.0);
}

impl<A: 'static, B: 'static, Out: Send + 'static> BroadcastProcessFunction<A, B>
    for Both<Each<A, Context, Out>, Each<B, BroadcastContext, Out>>
{
    type Out = Out;
    forward!(process_element(A, Context) => .0.0);
    forward!(process_broadcast_element(B, BroadcastContext) => .1.0);
}

impl<K: 'static, A: 'static, B: 'static, Out: Send + 'static> KeyedBroadcastProcessFunction<K, A, B>
    for Both<Each<A, KeyedContext<K>, Out>, Each<B, KeyedBroadcastContext<K>, Out>>
{
    type Out = Out;
    forward!(process_element(A, KeyedContext<K>) => .0.0);
    forward!(process_broadcast_element(B, KeyedBroadcastContext<K>) => .1.0);
}

/// A sink function.
pub(crate) struct Consume<F>(pub(crate) F);

impl<T, F: FnMut(T) -> Result + 'static> SinkFunction<T> for Consume<F> {
    fn invoke(&mut self, record: T, _: &mut Context) -> Result {
        self.0(record)
    }
}

pub(crate) fn emit<T: Send + 'static>(out: &mut Collector<T>, record: T) -> Result {
    out.collect(record);
    Ok(())
}

/// A process function that emits what `map` makes of each record.
pub(crate) fn mapping<In, Out: Send + 'static>(
    mut map: impl FnMut(In) -> Out + 'static,
) -> Each<In, Context, Out> {
    each(move |record, _, out| {
        out.collect(map(record));
        Ok(())
    })
}

/// Pairs each record with the index of the instance that it arrives at.
pub(crate) fn with_instance<T: Data>(stream: Stream<T>) -> Stream<(usize, T)> {
    stream.process("tag", |rt| {
        let instance = rt.instance_index();
        Ok(mapping(move |record| (instance, record)))
    })
}

/// The next records of a running job, once there are `count`.
#[track_caller]
pub(crate) fn next_records<T>(collected: &Collected<T>, count: usize) -> Vec<T> {
    let mut records = Vec::new();
    wait_until("the records arrive", || {
        records.extend(collected.take());
        records.len() >= count
    });
    records
}

/// What the threads of a job have done, in order.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn add(&self, event: impl Into<String>) {
        self.0.lock().unwrap().push(event.into());
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// How many events start with this text.
    pub(crate) fn count(&self, start: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|event| event.starts_with(start)).count()
    }
}
