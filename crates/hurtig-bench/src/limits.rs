//! The jobs of `bench/limits.py`. Each outputs only the results that are right, to be counted.

use hurtig::prelude::*;
use yardstick::{args::Args, generator::mix, tally::Row};

use crate::generated::source;

/// 32 bytes that do not compress, with the key first.
type Wide = [u64; 4];

const GROUP: u64 = 16;

/// One number, counted up in as many supersteps as there are `--records`.
pub(crate) fn empty_bulk(env: &Environment, args: &Args) -> Stream<Row> {
    let steps = args.records as u32;
    env.from_elements([0])
        .iterate("count", steps, |count| count.map(|count| count + 1))
        .flat_map(move |count: u32| (count == steps).then_some([0; 4]))
}

/// The same with one record in the solution set, which each superstep looks up and replaces.
pub(crate) fn empty_delta(env: &Environment, args: &Args) -> Stream<Row> {
    let (steps, start) = (args.records as u32, env.from_elements([(0_u8, 0_u32)]));
    let solution = start.clone().key_by(|record| record.0);
    solution
        .iterate_delta("count", start, steps, |solution, work| {
            let next =
                work.key_by(|record| record.0).join_solution("next", solution, |_, known| {
                    known.map(|&(key, count)| (key, count + 1))
                });
            (next.clone(), next)
        })
        .flat_map(move |(_, count)| (count == steps).then_some([0; 4]))
}

fn wide(key: u64, i: u64) -> Wide {
    [mix(key), mix(i + 1), mix(i + 2), mix(i + 3)]
}

/// Groups of 16 records that lie far apart.
pub(crate) fn spilled_groups(env: &Environment, args: &Args) -> Stream<Row> {
    let keys = args.records / GROUP;
    let records = source(env, args.records, move |i| wide(i % keys, i));
    records.key_by(|record| record[0]).grouped().reduce_group("count", |key, records, out| {
        out.collect_all((records.count() as u64 == GROUP).then_some([key as i64, 0, 0, 0]));
        Ok(())
    })
}

/// A key for each record, so that no two may be reduced.
pub(crate) fn spilled_reduce(env: &Environment, args: &Args) -> Stream<Row> {
    source(env, args.records, |i| wide(i, i))
        .key_by(|record| record[0])
        .grouped()
        .reduce("reduce", |first, _| first)
        .map(|record| record.map(u64::cast_signed))
}
