//! The jobs of `bench/costs.py`: a tiny one for each operator, kind of state, source and sink.
//! The job of `bench/endurance.py` is here too, since it uses the same operators.

mod bounded;
mod case;
mod connectors;
mod endurance;
mod input;
mod keyed;
mod stateless;
mod windows;

use std::env;

use hurtig::{Config, prelude::*};
use yardstick::args::Args;

use crate::{
    case::Case,
    input::{Input, Job},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: hurtig-costs list\n       \
                     hurtig-costs prepare|run KEYS even|skew CASE --records N --input DIR \
                     [the contract's other options]\n       \
                     hurtig-costs endure RECORDS RATE OUTPUT [KEY=VALUE]...";

fn cases() -> impl Iterator<Item = Case> {
    [stateless::cases, keyed::cases, windows::cases, bounded::cases, connectors::cases]
        .into_iter()
        .flat_map(|cases| cases())
}

fn case(name: &str) -> Result<Case> {
    Ok(cases().find(|case| case.name == name).ok_or(format!("unknown case {name}"))?)
}

fn run(case: &Case, args: &Args, input: Input) -> Result {
    let mut config = Config::new();
    if case.name.starts_with("batch-") {
        config.set("execution.runtime-mode", "batch")?;
    }
    let mut epilogue = None;
    hurtig_bench::run_with_config(args, config, |env| {
        let job = Job::new(env, input, &args.input);
        let outputs = (case.job)(&job);
        epilogue = job.into_epilogue();
        outputs
    })?;
    epilogue.map_or(Ok(()), |epilogue| epilogue())
}

/// Writes the files that the case reads. Its last line is the number of outputs to expect.
fn prepare(reader: &Case, args: &Args, input: Input) -> Result {
    if let Some(writer) = reader.reads {
        run(&case(writer)?, &Args { parallelism: 1, processes: 1, ..args.clone() }, input)?;
        std::fs::rename(args.input.join(input::OUTPUT), args.input.join(input::INPUT))?;
    }
    println!("{}", (reader.outputs)(input));
    Ok(())
}

fn main() -> Result {
    let words: Vec<_> = env::args().skip(1).collect();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["list"] => cases().for_each(|case| println!("{case}")),
        [step @ ("prepare" | "run"), keys, spread @ ("even" | "skew"), ..] => {
            let args = Args::parse(words[3..].iter().cloned());
            let input = Input::new(&args, keys.parse()?, spread == "skew")?;
            (if step == "run" { run } else { prepare })(&case(&args.workload)?, &args, input)?;
        }
        ["endure", records, rate, output, ref settings @ ..] => {
            endurance::run(records.parse()?, rate.parse()?, output, settings)?;
        }
        _ => {
            eprintln!("{USAGE}");
            std::process::exit(2);
        }
    }
    Ok(())
}
