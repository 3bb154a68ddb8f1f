//! Workloads over generated records.

use hurtig::{Data, prelude::*};
use yardstick::{
    args::Args,
    generator::{Event, indices},
    profile::Profile,
    spec::{JUMP, PROFILE_KEYS, STARTUP_ELEMENTS},
    tally::Row,
};

use crate::tally::COUNTED;

pub(crate) fn source<T: Data>(
    env: &Environment,
    records: u64,
    record: impl Fn(u64) -> T + Copy + Send + Sync + 'static,
) -> Stream<T> {
    env.generate(move |instance, instances| {
        indices(records, instance as u64, instances as u64).map(record)
    })
}

pub(crate) fn temp_jump(env: &Environment, args: &Args, keys: u64) -> Stream<Row> {
    let generator = args.generator;
    source(env, args.records, move |i| generator.event(i, keys))
        .key_by(|reading| reading.key)
        .flat_map_with_state("jump", |last: &mut Option<i64>, Event { key, value }| {
            let before = last.replace(value)?;
            ((value - before).abs() > JUMP).then_some([key as i64, before, value, 0])
        })
}

pub(crate) fn profiles(env: &Environment, args: &Args) -> Stream<Row> {
    let generator = args.generator;
    source(env, args.records, move |i| generator.event(i, PROFILE_KEYS))
        .key_by(|event| event.key)
        .map_with_state("profiles", |profile: &mut Option<Profile>, event| {
            profile.get_or_insert_default().update(event)
        })
}

/// The value of whichever side of a key came first.
struct CoJoin(ValueState<i64>);

impl CoJoin {
    fn partner(&self, value: i64, ctx: &mut KeyedContext<u64>) -> Result<Option<i64>> {
        let waiting = ctx.state.get(self.0)?;
        let partner = waiting.take();
        *waiting = partner.is_none().then_some(value);
        Ok(partner)
    }
}

impl KeyedCoProcessFunction<u64, Event, Event> for CoJoin {
    type Out = Row;

    fn process_element1(
        &mut self,
        left: Event,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<Row>,
    ) -> Result {
        if let Some(right) = self.partner(left.value, ctx)? {
            out.collect([left.key as i64, left.value, right, 0]);
        }
        Ok(())
    }

    fn process_element2(
        &mut self,
        right: Event,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<Row>,
    ) -> Result {
        if let Some(left) = self.partner(right.value, ctx)? {
            out.collect([right.key as i64, left, right.value, 0]);
        }
        Ok(())
    }
}

pub(crate) fn co_join(env: &Environment, args: &Args) -> Stream<Row> {
    let (generator, pairs) = (args.generator, args.records / 2);
    source(env, pairs, move |i| generator.left(i))
        .connect(source(env, pairs, move |i| generator.right(i, pairs)))
        .key_by(|left| left.key, |right| right.key)
        .process("join", |rt| Ok(CoJoin(rt.value_state("waiting")?)))
}

struct Double(Counter);

impl RichMapFunction<i64> for Double {
    type Out = Row;

    fn map(&mut self, element: i64, ctx: &mut Context) -> Result<Row> {
        ctx.accumulators.add(self.0, 1);
        Ok([2 * element, 0, 0, 0])
    }
}

pub(crate) fn startup(env: &Environment) -> Stream<Row> {
    let seen = env.counter(COUNTED);
    env.from_elements(STARTUP_ELEMENTS).rich_map("double", move |_| Ok(Double(seen)))
}
