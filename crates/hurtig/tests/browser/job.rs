//! The job that the browser test looks at. It has one of everything that the monitor's page shows.
//!
//! Payments are lines `account time amount`, and limits are lines `account amount`. An account that
//! starts with `fail` fails the job once, and `wait` holds it up until there is a file `go`.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use clap::Parser;
use hurtig::{
    accumulator::{Histogram, Maximum},
    cli::{Address, Input},
    metrics,
    prelude::*,
};

#[derive(Parser)]
struct Args {
    #[arg(long)]
    limits: Option<Address>,
    /// The name of the keyed operator
    #[arg(long, default_value = "check limits")]
    name: String,
    /// How many microseconds each payment takes
    #[arg(long, default_value = "0")]
    delay: u64,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

type Payment = (String, Timestamp, i64);
type Limit = (String, i64);

#[derive(Clone, Copy)]
struct Figures {
    payments: Counter,
    largest: AccumulatorHandle<Maximum<i64>>,
    amounts: AccumulatorHandle<Histogram<i64>>,
    accounts: AccumulatorHandle<Histogram<String>>,
}

struct Check {
    figures: Figures,
    delay: Duration,
    alerts: metrics::Counter,
    millis: metrics::Histogram,
    total: ReducingState<i64>,
    audits: Timers,
    limits: BroadcastState<String, i64>,
}

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

impl KeyedBroadcastProcessFunction<String, Payment, Limit> for Check {
    type Out = String;

    fn process_element(
        &mut self,
        (account, time, amount): Payment,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<String>,
    ) -> Result {
        if account.starts_with("fail") && !HAS_FAILED.swap(true, Relaxed) {
            return Err(format!("no such account: {account}").into());
        }
        while account == "wait" && !Path::new("go").exists() {
            thread::sleep(Duration::from_millis(10));
        }
        thread::sleep(self.delay);
        ctx.accumulators.add(self.figures.payments, 1);
        ctx.accumulators.add(self.figures.largest, amount);
        ctx.accumulators.add(self.figures.amounts, amount.min(1_000));
        ctx.accumulators.add(self.figures.accounts, account.clone());
        self.millis.update(time % 60_000);
        ctx.timers.register(self.audits, time - time % 60_000 + 60_000);
        let total = *ctx.state.get(self.total)?.add(amount);
        if ctx.broadcast.get(self.limits).get(&account).is_some_and(|&limit| total > limit) {
            self.alerts.add(1);
            out.collect(account);
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        (account, limit): Limit,
        ctx: &mut KeyedBroadcastContext<String>,
        _: &mut Collector<String>,
    ) -> Result {
        ctx.broadcast.get_mut(self.limits).insert(account, limit);
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<String>,
    ) -> Result {
        out.collect(format!("audit {}", ctx.key));
        Ok(())
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let figures = Figures {
        payments: env.counter("payments"),
        largest: env.accumulator("largest", Maximum::new()),
        amounts: env.accumulator("amounts", Histogram::new()),
        accounts: env.accumulator("accounts", Histogram::new()),
    };

    let limits = Input::new(&args.limits, "ada 100").named("Limits").read(&env, fields);
    let watermarks = WatermarkStrategy::bounded_out_of_orderness(Duration::from_secs(1));
    let alerts = args
        .io
        .read(&env, "ada 0 150", fields::<Payment>)
        .assign_timestamps_and_watermarks(watermarks, |payment| payment.1)
        .key_by_ref(|payment| &payment.0)
        .connect(limits.broadcast())
        .process(&args.name, move |rt| {
            rt.metrics().group("model").float_gauge("weight").set(0.25);
            Ok(Check {
                figures,
                delay: Duration::from_micros(args.delay),
                alerts: rt.metrics().label("level", "high").counter("alerts"),
                millis: rt.metrics().histogram("millis"),
                total: rt.reducing_state("total", i64::saturating_add)?,
                audits: rt.event_time_timers("audits")?,
                limits: rt.broadcast_state("limits")?,
            })
        });
    args.io.write(alerts);

    env.execute("payments")?;
    Ok(())
}
