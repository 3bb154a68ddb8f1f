//! Reads lines `name n`, and writes each name's sum so far.

use clap::Parser;
use hurtig::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "ada 1\nbo 10\nada 2\nada 3\nbo 20";

/// Keeps each name's sum, from lines `name n`.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;

    let sums = args
        .io
        .read(&env, SAMPLE, fields::<(String, i64)>)
        .key_by_ref(|(name, _)| name)
        .sum("sum", |(_, n)| n)
        .map(|(name, sum)| format!("{name} {sum}"));
    args.io.write(sums);

    env.execute("keyed_sum")?;
    Ok(())
}
