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
    let mut words = env::args().skip(1).peekable();
    match words.next_if_eq("text-keys") {
        Some(_) => run::<String>(&Args::parse(words)),
        None => run::<u64>(&Args::parse(words)),
    }
}

fn run<K: Id>(args: &Args) -> Result {
    hurtig_bench::run(args, |env| match args.workload.as_str() {
        "temp-jump" => generated::temp_jump::<K>(env, args, FEW_KEYS),
        "temp-jump-wide" => generated::temp_jump::<K>(env, args, WIDE_KEYS),
        "keyed-sum" => text::keyed_sum(env, args),
        "rewards" => text::rewards(env, args),
        "filter-count" => text::filter_count(env, args),
        "timeout" => timed::timeout::<K>(env, args),
        "tumble" => timed::sliding::<K>(env, args, WINDOW),
        "slide" => timed::sliding::<K>(env, args, SLIDE),
        "session" => timed::session::<K>(env, args),
        "interval-join" => timed::interval_join::<K>(env, args),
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

/// A generated key: the workload's integer, or text that is formatted for each record.
trait Id: Key + Clone + Sync {
    fn new(number: u64) -> Self;
    fn number(&self) -> i64;
}

impl Id for u64 {
    fn new(number: u64) -> Self {
        number
    }

    fn number(&self) -> i64 {
        *self as i64
    }
}

impl Id for String {
    fn new(number: u64) -> Self {
        format!("sensor-{number}")
    }

    fn number(&self) -> i64 {
        self.split_once('-').and_then(|(_, number)| number.parse().ok()).expect("a numbered name")
    }
}
