//! Counts each sensor's readings per minute, with the highest temperature.
//!
//! It reads records with a `sensor`, a `time` and a `temperature`, as CSV, JSON Lines or Parquet, and
//! writes lines `sensor window_start count max`, with the start in epoch milliseconds. Files may be
//! in any order. From an endless input, a reading whose minute is over is printed as
//! `late> sensor time`.

use std::time::Duration;

use clap::Parser;
use hurtig::prelude::*;
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "sensor,time,temperature
boiler,2026-03-01T12:00:10Z,35.5
freezer,2026-03-01T12:01:00Z,-18
boiler,2026-03-01 13:00:50+01:00,36.25";

/// Counts each sensor's readings per minute, from CSV, JSON Lines or Parquet.
#[derive(Parser)]
struct Args {
    /// How far a reading from an endless input may be behind the latest before it
    #[arg(long, value_name = "MILLIS", default_value_t = 5_000)]
    out_of_order: u64,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    sensor: String,
    time: Moment,
    temperature: f64,
}

struct CountAndMax;

impl AggregateFunction for CountAndMax {
    type In = Reading;
    type Accumulator = (u64, f64);
    type Out = (u64, f64);

    fn create_accumulator(&self) -> (u64, f64) {
        // `max` prefers any number to it.
        (0, f64::NAN)
    }

    fn add(&self, own: &mut (u64, f64), reading: &Reading) {
        self.merge(own, &(1, reading.temperature));
    }

    fn merge(&self, own: &mut (u64, f64), other: &(u64, f64)) {
        *own = (own.0 + other.0, own.1.max(other.1));
    }

    fn result(&self, own: &(u64, f64)) -> (u64, f64) {
        *own
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let late = env.side_output("late");

    // Input that ends may be in any order, since no window closes before it has.
    let watermarks = if args.io.is_endless() {
        WatermarkStrategy::bounded_out_of_orderness(Duration::from_millis(args.out_of_order))
    } else {
        WatermarkStrategy::bounded_out_of_orderness(Duration::MAX).without_alignment()
    };
    let minutes = args
        .io
        .read_records::<Reading>(&env, SAMPLE, args.format.to_format())
        .assign_timestamps_and_watermarks(watermarks, |reading| reading.time.0)
        .key_by_ref(|reading| &reading.sensor)
        .window(TumblingWindows::of(Duration::from_secs(60)))
        .late_output(late)
        .aggregate_map("minutes", CountAndMax, |sensor, window, (count, max)| {
            format!("{sensor} {} {count} {max}", window.start)
        });
    minutes
        .side_output(late)
        .map(|own| format!("{} {}", own.sensor, own.time.0))
        .print_labeled("late");
    args.io.write(minutes);

    env.execute("sensor windows")?;
    Ok(())
}
