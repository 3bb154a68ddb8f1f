//! Groups each user's clicks into sessions, which end after a pause.
//!
//! It reads lines `user time` and writes lines `user first_time last_time clicks`, with times in
//! epoch milliseconds. A click that comes after its session would have ended is printed as
//! `late> user time`.

use std::time::Duration;

use clap::Parser;
use hurtig::prelude::*;
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "ada 0\nbo 10000\nada 20000\nada 18000\nada 100000\nbo 110000\nbo 15000";

/// Groups each user's clicks into sessions, from lines `user epoch_millis`.
#[derive(Parser)]
struct Args {
    /// The longest pause within a session
    #[arg(long, value_name = "MILLIS", default_value_t = 30_000)]
    gap: u64,
    /// How far a line may be behind the latest before it
    #[arg(long, value_name = "MILLIS", default_value_t = 5_000)]
    out_of_order: u64,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    user: String,
    first: Timestamp,
    last: Timestamp,
    clicks: u64,
}

fn parse_click(line: &str) -> Result<Session> {
    let (user, time) = fields(line)?;
    Ok(Session { user, first: time, last: time, clicks: 1 })
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let late = env.side_output("late");

    let disorder = Duration::from_millis(args.out_of_order);
    let sessions = args
        .io
        .read(&env, SAMPLE, parse_click)
        .assign_timestamps_and_watermarks(
            WatermarkStrategy::bounded_out_of_orderness(disorder),
            |click| click.first,
        )
        .key_by_ref(|click| &click.user)
        .window(SessionWindows::with_gap(Duration::from_millis(args.gap)))
        .late_output(late)
        .reduce("sessions", |a, b| Session {
            user: a.user,
            first: a.first.min(b.first),
            last: a.last.max(b.last),
            clicks: a.clicks + b.clicks,
        });
    let late_clicks = sessions.side_output(late);
    late_clicks.map(|click| format!("{} {}", click.user, click.first)).print_labeled("late");
    args.io.write(sessions.map(|s| format!("{} {} {} {}", s.user, s.first, s.last, s.clicks)));

    env.execute("sessions")?;
    Ok(())
}
