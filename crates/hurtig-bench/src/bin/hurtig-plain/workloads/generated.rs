//! Workloads over generated records without time.

use hurtig::prelude::*;
use serde::{Deserialize, Serialize};
use yardstick::{args::Args, generator::Event, spec::JUMP, tally::Row};

use super::{Id, source};

#[derive(Clone, Serialize, Deserialize)]
struct Reading<K> {
    sensor: K,
    value: i64,
}

pub(super) fn temp_jump<K: Id>(env: &Environment, args: &Args, keys: u64) -> Stream<Row> {
    let generator = args.generator;
    let readings = source(env, args.records, move |i| {
        let Event { key, value } = generator.event(i, keys);
        Reading { sensor: K::new(key), value }
    });
    readings.key_by(|reading| reading.sensor.clone()).flat_map_with_state(
        "jump",
        |last: &mut Option<i64>, Reading { sensor, value }| match last.replace(value) {
            Some(before) if (value - before).abs() > JUMP => {
                vec![[sensor.number(), before, value, 0]]
            }
            _ => Vec::new(),
        },
    )
}

/// The keys are ids of 64 bits, which nobody would turn into text.
struct CoJoin {
    left: ValueState<Event>,
    right: ValueState<Event>,
}

impl KeyedCoProcessFunction<u64, Event, Event> for CoJoin {
    type Out = Row;

    fn process_element1(
        &mut self,
        left: Event,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<Row>,
    ) -> Result {
        match ctx.state.get(self.right)?.take() {
            Some(right) => out.collect([left.key as i64, left.value, right.value, 0]),
            None => *ctx.state.get(self.left)? = Some(left),
        }
        Ok(())
    }

    fn process_element2(
        &mut self,
        right: Event,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<Row>,
    ) -> Result {
        match ctx.state.get(self.left)?.take() {
            Some(left) => out.collect([left.key as i64, left.value, right.value, 0]),
            None => *ctx.state.get(self.right)? = Some(right),
        }
        Ok(())
    }
}

pub(super) fn co_join(env: &Environment, args: &Args) -> Stream<Row> {
    let (generator, pairs) = (args.generator, args.records / 2);
    source(env, pairs, move |i| generator.left(i))
        .connect(source(env, pairs, move |i| generator.right(i, pairs)))
        .key_by(|left| left.key, |right| right.key)
        .process("join", |rt| {
            Ok(CoJoin { left: rt.value_state("left")?, right: rt.value_state("right")? })
        })
}
