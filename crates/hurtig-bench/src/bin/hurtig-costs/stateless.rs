//! Operators without a key, partitioning, and the state that belongs to an instance.

use std::{iter::repeat_n, sync::Arc};

use hurtig::prelude::*;

use crate::{
    case::{Case, LOCAL, MOVED, SAVED, case},
    input::{Job, Record, dense, key, per_key, per_pair, per_record, sparse},
};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        case("map", LOCAL, per_record, |job| job.records().map(negate)),
        case("filter", LOCAL, per_pair, |job| job.records().filter(is_even)),
        case("flat-map", LOCAL, per_record, |job| {
            job.records().flat_map(|one| repeat_n(one, 2 * usize::from(is_even(&one))))
        }),
        case("try-map", LOCAL, per_record, |job| job.records().try_map(|one| Ok(negate(one)))),
        case("dead-letters", LOCAL.slow(), per_record, dead_letters),
        case("rich-map", LOCAL, per_record, |job| {
            let seen = job.env.counter("seen");
            job.records().rich_map("count", move |_| Ok(Count(seen)))
        }),
        case("process", LOCAL, per_record, |job| job.records().process("pass", |_| Ok(Pass))),
        case("side-output", LOCAL, per_record, |job| {
            let odd = job.env.side_output("odd");
            let even = job.records().process("split", move |_| Ok(Split(odd)));
            even.side_output(odd).union(even)
        }),
        case("fan-out", LOCAL, per_record, |job| {
            let records = job.records();
            records.clone().filter(is_even).union(records.filter(|one| !is_even(one)))
        }),
        case("union", LOCAL, per_record, |job| job.half().union(job.half())),
        case("co-map", LOCAL, per_record, |job| {
            job.half().connect(job.half()).co_map(negate, negate)
        }),
        case("co-process", LOCAL, per_record, |job| {
            job.half().connect(job.half()).process("pass", |_| Ok(Pass))
        }),
        case("watermarks", LOCAL, per_record, |job| dense(job.records())),
        case("watermarks-each-record", MOVED, per_record, |job| {
            sparse(job.records(), 0).rebalance()
        }),
        case("key-by", MOVED, per_record, |job| job.records().key_by(key).into_stream()),
        case("rebalance", MOVED, per_record, |job| job.records().rebalance()),
        case("rescale", MOVED, per_record, |job| job.records().set_parallelism(1).rescale()),
        case("global", MOVED, per_record, |job| job.records().global()),
        case("partition-custom", MOVED, per_record, |job| {
            job.records().partition_custom(|record, instances| record.key as usize % instances)
        }),
        case("broadcast", MOVED, per_record, |job| {
            let instances = job.env.parallelism() as i64;
            let copies = job.records().broadcast().into_stream();
            copies
                .process("own", move |rt| Ok(Own { index: rt.instance_index() as i64, instances }))
        }),
        case("broadcast-variable", SAVED, per_record, |job| {
            let table = job.table().into_broadcast_variable("table");
            let records = job.records().with_broadcast_variable(table);
            records.rich_filter("known", move |rt| Ok(Known(rt.broadcast_variable(table)?)))
        }),
        case("broadcast-state-read", SAVED, per_record, |job| {
            rules(
                job.records(),
                job.env.from_elements((0..job.input.keys).map(|key| Record { key, value: 0 })),
            )
        }),
        case("broadcast-state-write", SAVED, per_key, |job| {
            rules(job.table(), job.env.from_elements(job.input.all()))
        }),
        case("operator-state", SAVED, per_record, |job| {
            job.records().process("hold", |rt| Ok(Hold(rt.operator_list_state("held")?)))
        }),
    ]
}

fn negate(record: Record) -> Record {
    Record { value: -record.value, ..record }
}

fn is_even(record: &Record) -> bool {
    record.value % 2 == 0
}

/// One record in ten is rejected.
fn dead_letters(job: &Job) -> Stream<Record> {
    let letters = job.env.side_output("rejected");
    let check = |one: &Record| if one.value % 10 == 0 { Err("bad".into()) } else { Ok(*one) };
    let good = job.records().dead_letters_to(letters).try_map(check);
    good.side_output(letters).map(|letter| letter.record).union(good)
}

struct Count(Counter);

impl RichMapFunction<Record> for Count {
    type Out = Record;

    fn map(&mut self, record: Record, ctx: &mut Context) -> Result<Record> {
        ctx.accumulators.add(self.0, 1);
        Ok(record)
    }
}

type Out = Collector<Record>;

struct Pass;

impl ProcessFunction<Record> for Pass {
    type Out = Record;

    fn process_element(&mut self, record: Record, _: &mut Context, out: &mut Out) -> Result {
        out.collect(record);
        Ok(())
    }
}

impl CoProcessFunction<Record, Record> for Pass {
    type Out = Record;

    fn process_element1(&mut self, record: Record, ctx: &mut Context, out: &mut Out) -> Result {
        self.process_element(record, ctx, out)
    }

    fn process_element2(&mut self, record: Record, ctx: &mut Context, out: &mut Out) -> Result {
        self.process_element(record, ctx, out)
    }
}

struct Split(SideOutput<Record>);

impl ProcessFunction<Record> for Split {
    type Out = Record;

    fn process_element(&mut self, record: Record, ctx: &mut Context, out: &mut Out) -> Result {
        if is_even(&record) {
            out.collect(record)
        } else {
            ctx.side_outputs.collect(self.0, record)
        }
        Ok(())
    }
}

/// Keeps each record in one of the instances.
struct Own {
    index: i64,
    instances: i64,
}

impl ProcessFunction<Record> for Own {
    type Out = Record;

    fn process_element(&mut self, record: Record, _: &mut Context, out: &mut Out) -> Result {
        out.collect_all((record.value % self.instances == self.index).then_some(record));
        Ok(())
    }
}

struct Known(Arc<Vec<Record>>);

impl RichFilterFunction<Record> for Known {
    fn filter(&mut self, record: &Record, _: &mut Context) -> Result<bool> {
        Ok(self.0.get(record.key as usize).is_some_and(|row| row.value == 0))
    }
}

/// Keeps the records whose key has a rule. The rules are a collection, since data waits for that.
fn rules(records: Stream<Record>, rules: Stream<Record>) -> Stream<Record> {
    records
        .connect(rules.broadcast())
        .process("rules", |rt| Ok(Rules(rt.broadcast_state("rules")?)))
}

struct Rules(BroadcastState<u64, i64>);

impl BroadcastProcessFunction<Record, Record> for Rules {
    type Out = Record;

    fn process_element(&mut self, record: Record, ctx: &mut Context, out: &mut Out) -> Result {
        out.collect_all(ctx.broadcast.get(self.0).contains_key(&record.key).then_some(record));
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        rule: Record,
        ctx: &mut BroadcastContext,
        _: &mut Out,
    ) -> Result {
        ctx.broadcast.get_mut(self.0).insert(rule.key, rule.value);
        Ok(())
    }
}

/// Passes records on a thousand at a time.
struct Hold(OperatorState<Record>);

impl ProcessFunction<Record> for Hold {
    type Out = Record;

    fn process_element(&mut self, record: Record, ctx: &mut Context, out: &mut Out) -> Result {
        let held = ctx.operator_state.get(self.0);
        held.push(record);
        if held.len() == 1_000 {
            out.collect_all(held.drain(..));
        }
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context, out: &mut Out) -> Result {
        out.collect_all(ctx.operator_state.get(self.0).drain(..));
        Ok(())
    }
}
