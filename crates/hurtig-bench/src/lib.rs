//! What the benchmark programs share: running a job by the contract of `bench/README.md`.

pub mod tally;

use std::time::Instant;

use hurtig::{Config, JobResult, prelude::*};
use yardstick::args::{Args, unsupported};

/// Runs the job whose outputs `build` gives, as the command line says, and prints the result line.
pub fn run<T: tally::Output>(
    args: &Args,
    build: impl FnOnce(&Environment) -> Stream<T>,
) -> Result<JobResult> {
    run_with_config(args, Config::new(), build)
}

/// The same, with `config` for all that the command line leaves open.
pub fn run_with_config<T: tally::Output>(
    args: &Args,
    mut config: Config,
    build: impl FnOnce(&Environment) -> Stream<T>,
) -> Result<JobResult> {
    if args.processes > 1 && args.checkpoint_ms > 0 {
        unsupported("checkpoints in several processes, each of which would make its own folder");
    }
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
    let total = tally::sink(&env, build(&env));
    let start = Instant::now();
    let result = env.execute(&args.workload)?;
    // A job that has ended waits until the page has seen that.
    let elapsed = if args.web_port.is_some() { result.runtime() } else { start.elapsed() };
    tally::read(&result, total)?.print_with_checkpoints(
        args,
        elapsed,
        (args.checkpoint_ms > 0).then(|| result.checkpoints()),
    );
    Ok(result)
}
