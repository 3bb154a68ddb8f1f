//! The workloads of `bench/README.md`, on hurtig's public API and default settings.

mod batch;
mod generated;
mod limits;
mod text;
mod timed;

use std::env;

use hurtig::prelude::*;
use hurtig_bench::tally;
use yardstick::{
    args::{Args, misuse},
    spec::{FEW_KEYS, SLIDE, WIDE_KEYS, WINDOW},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result {
    let args = &Args::parse(env::args().skip(1));
    hurtig_bench::run(args, |env| match args.workload.as_str() {
        "temp-jump" => generated::temp_jump(env, args, FEW_KEYS),
        "temp-jump-wide" => generated::temp_jump(env, args, WIDE_KEYS),
        "profiles" => generated::profiles(env, args),
        "keyed-sum" => text::keyed_sum(env, args),
        "csv-sum" | "json-sum" => text::format_sum(env, args),
        "rewards" => text::rewards(env, args),
        "filter-count" => text::filter_count(env, args),
        "co-join" => generated::co_join(env, args),
        "startup" => generated::startup(env),
        "timeout" => timed::timeout(env, args),
        "tumble" => timed::sliding(env, args, WINDOW),
        "slide" => timed::sliding(env, args, SLIDE),
        "session" => timed::session(env, args),
        "interval-join" => timed::interval_join(env, args),
        "word-count" => batch::word_count(env, args),
        "join" => batch::join(env, args),
        "k-means" => batch::k_means(env, args),
        "page-rank" => batch::page_rank(env, args),
        "connected-components" => batch::connected_components(env, args),
        "empty-bulk" => limits::empty_bulk(env, args),
        "empty-delta" => limits::empty_delta(env, args),
        "spilled-groups" => limits::spilled_groups(env, args),
        "spilled-reduce" => limits::spilled_reduce(env, args),
        other => misuse(format!("unknown workload {other}")),
    })?;
    Ok(())
}
