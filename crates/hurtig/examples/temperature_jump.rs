//! Reads lines `sensor temperature`, and reports each jump of more than 10 degrees.

use clap::Parser;
use hurtig::prelude::*;
use rust_decimal::Decimal;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "boiler 35\nfreezer -18\nboiler 36\nboiler 50\nfreezer -7.5";

/// Reports jumps of more than 10 degrees, from lines `sensor temperature`.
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

    // Decimals are exact. In `f64`, 10.1 and 20.1 would be more than 10 apart.
    let jumps = args
        .io
        .read(&env, SAMPLE, fields::<(String, Decimal)>)
        .key_by_ref(|(sensor, _)| sensor)
        .flat_map_with_state("jump", |last: &mut Option<Decimal>, (sensor, current)| {
            let previous = last.replace(current)?;
            ((current - previous).abs() > Decimal::TEN)
                .then(|| format!("{sensor} {previous} {current}"))
        });
    args.io.write(jumps);

    env.execute("temperature_jump")?;
    Ok(())
}
