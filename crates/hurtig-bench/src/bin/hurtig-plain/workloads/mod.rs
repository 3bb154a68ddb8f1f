//! Nothing here is tuned, on purpose: fields are `String`s, keys are cloned or formatted, and
//! functions declare no more than the compiler asks for.

mod generated;
mod text;
mod timed;

use std::env;

use hurtig::prelude::*;
use yardstick::{
    args::{Args, unsupported},
    generator::indices,
    spec::{FEW_KEYS, SLIDE, WIDE_KEYS, WINDOW},
};

pub(crate) fn main() -> Result {
    let args = &Args::parse(env::args().skip(1));
    hurtig_bench::run(args, |env| match args.workload.as_str() {
        "temp-jump" => generated::temp_jump(env, args, FEW_KEYS),
        "temp-jump-wide" => generated::temp_jump(env, args, WIDE_KEYS),
        "keyed-sum" => text::keyed_sum(env, args),
        "rewards" => text::rewards(env, args),
        "filter-count" => text::filter_count(env, args),
        "timeout" => timed::timeout(env, args),
        "tumble" => timed::sliding(env, args, WINDOW),
        "slide" => timed::sliding(env, args, SLIDE),
        "session" => timed::session(env, args),
        "interval-join" => timed::interval_join(env, args),
        "co-join" => generated::co_join(env, args),
        other => unsupported(other),
    })?;
    Ok(())
}

fn source<T: Data>(
    env: &Environment,
    records: u64,
    record: impl Fn(u64) -> T + Copy + Send + Sync + 'static,
) -> Stream<T> {
    env.generate(move |instance, instances| {
        indices(records, instance as u64, instances as u64).map(record)
    })
}

/// The 123 of `sensor-123`, for the checksum.
fn number(name: &str) -> i64 {
    name.split_once('-').and_then(|(_, number)| number.parse().ok()).expect("a numbered name")
}
