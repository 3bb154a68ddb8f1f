//! Matches lines against a pattern that a second stream keeps replacing.
//!
//! Try it with `nc -l 9000` and `nc -l 9001` in two windows, and
//! `--input tcp://localhost:9000 --rules tcp://localhost:9001`.

use clap::Parser;
use hurtig::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "disk error on a\nall is well\nerror 42 on b";
const SAMPLE_RULES: &str = "warning\nerror";

/// Matches lines against the latest pattern.
#[derive(Parser)]
struct Args {
    /// Patterns, each replacing the last, at any address that --input takes [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    rules: Option<Address>,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

struct RuleFilter {
    pattern: BroadcastState<(), String>,
    unmatched: SideOutput<String>,
}

impl BroadcastProcessFunction<String, String> for RuleFilter {
    type Out = String;

    fn process_element(
        &mut self,
        line: String,
        ctx: &mut Context,
        out: &mut Collector<String>,
    ) -> Result {
        match ctx.broadcast.get(self.pattern).get(&()) {
            Some(pattern) if line.contains(pattern) => out.collect(format!("{pattern}\t{line}")),
            _ => ctx.side_outputs.collect(self.unmatched, line),
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        pattern: String,
        ctx: &mut BroadcastContext,
        _: &mut Collector<String>,
    ) -> Result {
        ctx.broadcast.get_mut(self.pattern).insert((), pattern);
        Ok(())
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let unmatched = env.side_output("unmatched");

    let rules = args
        .io
        .other_input(&args.rules, SAMPLE_RULES)
        .read(&env, |pattern| Ok(pattern.trim().to_owned()));
    let matches = args
        .io
        .read(&env, SAMPLE, |line| Ok(line.to_owned()))
        .connect(rules.broadcast())
        .process("match", move |rt| {
            Ok(RuleFilter { pattern: rt.broadcast_state("pattern")?, unmatched })
        });
    matches.side_output(unmatched).print_labeled("unmatched");
    args.io.write(matches);

    env.execute("rule_filter")?;
    Ok(())
}
