//! Groups, joins and iterations on bounded streams.

use hurtig::{EquiJoined, GroupedStream, prelude::*};

use crate::{
    case::{Case, HELD, HELD_WHOLE, LOCAL, MOVED, case},
    input::{Job, Record, add, key, per_key, per_record},
};

const SUPERSTEPS: u32 = 4;

pub(crate) fn cases() -> Vec<Case> {
    vec![
        case("group-reduce", HELD, per_key, |job| groups(job).reduce("sum", add)),
        case("group-count", HELD, per_key, |job| {
            groups(job).count("count").map(|(key, count)| Record { key, value: count as i64 })
        }),
        case("group-distinct", HELD, per_key, |job| groups(job).distinct("first")),
        case(
            "group-top",
            HELD,
            |input| input.count_nth(|n| n <= 3),
            |job| descending(job).first("top", 3),
        ),
        case("group-whole", HELD, per_key, |job| sum_each(groups(job))),
        case("group-sorted", HELD, per_key, |job| sum_each(descending(job))),
        case("group-combine", HELD, per_key, |job| {
            sum_each(groups(job).combine("combine", |some| some.into_iter().reduce(add)))
        }),
        case(
            "count-all",
            LOCAL,
            |_| 1,
            |job| {
                let all = job.input.records;
                let count = job.records().count("count");
                count.flat_map(move |count| (count == all).then_some(Record { key: 0, value: 0 }))
            },
        ),
        case("sort", HELD_WHOLE, per_record, |job| {
            job.records().sort_by("sort", |a, b| a.key.cmp(&b.key))
        }),
        case("map-partition", HELD_WHOLE, per_record, |job| {
            job.records().map_partition("pass", |records, out| {
                out.collect_all(records);
                Ok(())
            })
        }),
        case(
            "cross",
            MOVED,
            |input| 2 * input.records,
            |job| {
                let two = job.env.from_elements([Record { key: 0, value: 1 }; 2]);
                job.records().cross("cross", two, |&left, &right| add(left, right))
            },
        ),
        case("equi-join", HELD, per_record, |job| inner(join(job.records(), job.table()))),
        case("equi-join-large-right", HELD, per_record, |job| {
            inner(join(job.table(), job.records()))
        }),
        case("equi-join-broadcast", HELD, per_record, |job| {
            inner(join(job.records(), job.table()).broadcast_right())
        }),
        case(
            "equi-join-outer",
            HELD,
            |input| input.records + input.keys - per_key(input),
            |job| {
                join(job.records(), job.table())
                    .full_outer("join", |left, right| *left.or(right).expect("one side"))
            },
        ),
        case(
            "co-group",
            HELD,
            |input| input.keys,
            |job| {
                join(job.records(), job.table()).co_group("sum", |_, left, right, out| {
                    out.collect_all(left.chain(right).reduce(add));
                    Ok(())
                })
            },
        ),
        case("iterate", HELD_WHOLE, per_record, |job| {
            job.records().iterate("double", SUPERSTEPS, |all| all.map(|one| add(one, one)))
        }),
        case(
            "iterate-delta",
            HELD.slow(),
            |input| input.keys,
            |job| {
                let table = job.table().key_by(key);
                table.iterate_delta("add", job.records(), SUPERSTEPS, |table, work| {
                    let sums = work.key_by(key).join_solution("add", table, |record, known| {
                        known.map(|&known| add(record, known))
                    });
                    (sums.clone(), sums)
                })
            },
        ),
    ]
}

fn groups(job: &Job) -> GroupedStream<u64, Record> {
    job.keyed().grouped()
}

fn descending(job: &Job) -> GroupedStream<u64, Record> {
    groups(job).sorted_by(|a, b| b.value.cmp(&a.value))
}

fn sum_each(groups: GroupedStream<u64, Record>) -> Stream<Record> {
    groups.reduce_group("sum", |_, records, out| {
        out.collect_all(records.reduce(add));
        Ok(())
    })
}

fn join(left: Stream<Record>, right: Stream<Record>) -> EquiJoined<u64, Record, Record> {
    left.key_by(key).equi_join(right.key_by(key))
}

fn inner(sides: EquiJoined<u64, Record, Record>) -> Stream<Record> {
    sides.inner("join", |&left, &right| add(left, right))
}
