//! Passes lines through, and counts those that contain `hello` with an accumulator.

use clap::Parser;
use hurtig::{cli::print_line, prelude::*};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "hello flink\nhello rust\ngoodbye jvm";

/// Passes lines through, and counts those that contain `hello`.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

struct CountHellos {
    hellos: Counter,
}

impl RichMapFunction<String> for CountHellos {
    type Out = String;

    fn map(&mut self, line: String, ctx: &mut Context) -> Result<String> {
        if line.contains("hello") {
            ctx.accumulators.add(self.hellos, 1);
        }
        Ok(line)
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let hellos = env.counter("hello-lines");

    let lines = args.io.read(&env, SAMPLE, |line| Ok(line.to_owned()));
    args.io.write(lines.rich_map("count", move |_| Ok(CountHellos { hellos })));

    let result = env.execute("accumulators")?;
    Ok(print_line(format!("hello-lines: {}", result.accumulator(hellos)))?)
}
