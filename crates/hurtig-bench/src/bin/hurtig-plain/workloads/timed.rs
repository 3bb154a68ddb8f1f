//! Workloads in event time.

use std::{marker::PhantomData, time::Duration};

use hurtig::prelude::*;
use serde::{Deserialize, Serialize};
use yardstick::{
    args::Args,
    generator::Event,
    spec::{DISORDER, FEW_KEYS, GAP, JOIN_SPAN, MANY_KEYS, WINDOW},
    tally::Row,
};

use super::{Id, source};

#[derive(Clone, Serialize, Deserialize)]
struct Action<K> {
    user: K,
    value: i64,
    time: Timestamp,
}

fn action<K: Id>(event: Event, time: Timestamp) -> Action<K> {
    Action { user: K::new(event.key), value: event.value, time }
}

fn millis(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

fn by_user<K: Id>(actions: Stream<Action<K>>) -> KeyedStream<K, Action<K>> {
    let strategy = WatermarkStrategy::bounded_out_of_orderness(millis(DISORDER));
    actions
        .assign_timestamps_and_watermarks(strategy, |action| action.time)
        .key_by(|action| action.user.clone())
}

fn actions<K: Id>(
    env: &Environment,
    args: &Args,
    records: u64,
    keys: u64,
) -> KeyedStream<K, Action<K>> {
    let generator = args.generator;
    by_user(source(env, records, move |i| action(generator.event(i, keys), generator.time(i))))
}

struct Timeout {
    deadline: ValueState<Timestamp>,
    count: ValueState<i64>,
    timers: Timers,
}

impl<K: Id> KeyedProcessFunction<K, Action<K>> for Timeout {
    type Out = Row;

    fn process_element(
        &mut self,
        action: Action<K>,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<Row>,
    ) -> Result {
        let mut count = ctx.state.get(self.count)?.unwrap_or(0);
        let mut deadline = action.time + GAP;
        if let Some(old) = *ctx.state.get(self.deadline)? {
            ctx.timers.delete(self.timers, old);
            if action.time > old {
                out.collect([action.user.number(), old, count, 0]);
                count = 0;
            }
            deadline = deadline.max(old);
        }
        *ctx.state.get(self.count)? = Some(count + 1);
        *ctx.state.get(self.deadline)? = Some(deadline);
        ctx.timers.register(self.timers, deadline);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<Row>,
    ) -> Result {
        let count = ctx.state.get(self.count)?.take().unwrap_or(0);
        ctx.state.get(self.deadline)?.take();
        out.collect([ctx.key.number(), timer.time, count, 0]);
        Ok(())
    }
}

pub(super) fn timeout<K: Id>(env: &Environment, args: &Args) -> Stream<Row> {
    actions::<K>(env, args, args.records, MANY_KEYS).process("timeout", |rt| {
        Ok(Timeout {
            deadline: rt.value_state("deadline")?,
            count: rt.value_state("count")?,
            timers: rt.event_time_timers("timers")?,
        })
    })
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Total {
    count: i64,
    sum: i64,
}

struct CountAndSum<K>(PhantomData<K>);

impl<K: Id> AggregateFunction for CountAndSum<K> {
    type In = Action<K>;
    type Accumulator = Total;
    type Out = Total;

    fn create_accumulator(&self) -> Total {
        Total::default()
    }

    fn add(&self, total: &mut Total, action: &Action<K>) {
        total.count += 1;
        total.sum += action.value;
    }

    fn merge(&self, total: &mut Total, other: &Total) {
        total.count += other.count;
        total.sum += other.sum;
    }

    fn result(&self, total: &Total) -> Total {
        total.clone()
    }
}

pub(super) fn sliding<K: Id>(env: &Environment, args: &Args, slide: i64) -> Stream<Row> {
    actions::<K>(env, args, args.records, FEW_KEYS)
        .window(SlidingWindows::of(millis(WINDOW), millis(slide)))
        .aggregate_map("window", CountAndSum(PhantomData), |user, window, total| {
            [user.number(), window.end, total.count, total.sum]
        })
}

pub(super) fn session<K: Id>(env: &Environment, args: &Args) -> Stream<Row> {
    actions::<K>(env, args, args.records, MANY_KEYS)
        .window(SessionWindows::with_gap(millis(GAP)))
        .aggregate_map("session", CountAndSum(PhantomData), |user, window, total| {
            [user.number(), window.start, window.end, total.count]
        })
}

pub(super) fn interval_join<K: Id>(env: &Environment, args: &Args) -> Stream<Row> {
    let (generator, pairs) = (args.generator, args.records / 2);
    let payments =
        source(env, pairs, move |i| action(generator.payment(i), generator.payment_time(i)));
    actions::<K>(env, args, pairs, MANY_KEYS).interval_join(by_user(payments), 0..=JOIN_SPAN).map(
        "join",
        |order, payment| {
            [order.user.number(), order.value, payment.value, payment.time - order.time]
        },
    )
}
