//! The workloads of `bench/README.md`, on hurtig's public API and default settings.

mod batch;
mod generated;
mod limits;
mod tally;
mod text;
mod timed;

use std::{env, time::Instant};

use hurtig::{Config, prelude::*};
use yardstick::{
    args::{Args, misuse, unsupported},
    spec::{FEW_KEYS, SLIDE, WIDE_KEYS, WINDOW},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result {
    let args = &Args::parse(env::args().skip(1));
    if args.processes > 1 && args.checkpoint_ms > 0 {
        unsupported("checkpoints in several processes, each of which would make its own folder");
    }
    let mut config = Config::new();
    let state_dir = (args.checkpoint_ms > 0).then(tempfile::tempdir).transpose()?;
    if args.disk {
        config.set("state.backend.type", "disk")?;
    }
    if args.disk || args.workload.starts_with("spilled-") {
        config.set("taskmanager.memory.managed.size", &format!("{}mb", args.memory_mb))?;
    }
    if let Some(state_dir) = &state_dir {
        config.set("execution.checkpointing.dir", &state_dir.path().to_string_lossy())?;
        config.set("execution.checkpointing.interval", &format!("{}ms", args.checkpoint_ms))?;
    }
    if let Some(port) = args.web_port {
        config.set("rest.port", &port.to_string())?;
    }
    config.set("cluster.local-processes", &args.processes.to_string())?;
    let env = Environment::with_config(config);
    env.set_parallelism(args.parallelism as usize);
    let rows = match args.workload.as_str() {
        "temp-jump" => generated::temp_jump(&env, args, FEW_KEYS),
        "temp-jump-wide" => generated::temp_jump(&env, args, WIDE_KEYS),
        "profiles" => generated::profiles(&env, args),
        "keyed-sum" => text::keyed_sum(&env, args),
        "csv-sum" | "json-sum" => text::format_sum(&env, args),
        "rewards" => text::rewards(&env, args),
        "filter-count" => text::filter_count(&env, args),
        "co-join" => generated::co_join(&env, args),
        "startup" => generated::startup(&env),
        "timeout" => timed::timeout(&env, args),
        "tumble" => timed::sliding(&env, args, WINDOW),
        "slide" => timed::sliding(&env, args, SLIDE),
        "session" => timed::session(&env, args),
        "interval-join" => timed::interval_join(&env, args),
        "word-count" => batch::word_count(&env, args),
        "join" => batch::join(&env, args),
        "k-means" => batch::k_means(&env, args),
        "page-rank" => batch::page_rank(&env, args),
        "connected-components" => batch::connected_components(&env, args),
        "empty-bulk" => limits::empty_bulk(&env, args),
        "empty-delta" => limits::empty_delta(&env, args),
        "spilled-groups" => limits::spilled_groups(&env, args),
        "spilled-reduce" => limits::spilled_reduce(&env, args),
        other => misuse(format!("unknown workload {other}")),
    };
    let total = tally::sink(&env, rows);
    let start = Instant::now();
    let result = env.execute(&args.workload)?;
    // A job that has ended waits until the page has seen that.
    let elapsed = if args.web_port.is_some() { result.runtime() } else { start.elapsed() };
    tally::read(&result, total)?.print_with_checkpoints(
        args,
        elapsed,
        (args.checkpoint_ms > 0).then(|| result.checkpoints()),
    );
    Ok(())
}
