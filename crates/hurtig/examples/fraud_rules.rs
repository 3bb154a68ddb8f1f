//! Raises an alert when an account moves too much within a window, by rules that change as it runs.
//!
//! Transactions are records with an `account`, a `time` and an `amount`. Rules are records with an
//! `id`, a `limit` and perhaps an `account`, without which they are for all. A rule replaces the last
//! with its id. In Kafka the key is the id, and a tombstone removes the rule, so a compacted topic
//! suits them. With `--watch`, add a line or a file. All rules that are there at the start are read
//! before the first transaction.
//!
//! When a window ends, each account's total is checked against the rules of that moment. An alert
//! has `rule`, `account`, `window_start`, `count` and `total`. A transaction from an endless input whose
//! window has ended is printed as `late> account time amount`.
//!
//! ```sh
//! cargo run --example fraud_rules --features kafka,postgres -- --state-dir state \
//!     --input kafka://localhost:9092/transactions --rules kafka://localhost:9092/rules \
//!     --output 'postgres://ada@localhost/bank?table=alerts'
//! ```
//!
//! With a state directory each alert is written once, however often the job is killed or rescaled.

use std::time::Duration;

use clap::Parser;
use hurtig::prelude::*;
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "account,time,amount
ada,2026-03-01T12:00:05Z,600
bo,2026-03-01T12:00:20Z,80.10
ada,2026-03-01T12:00:40Z,450.50
bo,2026-03-01T12:00:55Z,40.20
ada,2026-03-01T12:01:10Z,700";

const SAMPLE_RULES: &str = r#"{"id": "large", "limit": 500}
{"id": "watched", "limit": 100, "account": "bo"}
{"id": "large", "limit": 1000}"#;

/// Checks each account's total per window, from records `account,time,amount`, against rules.
#[derive(Parser)]
struct Args {
    /// Records `id,limit,account`, at any address that --input takes [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    rules: Option<Address>,
    /// How long a window is
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    window: u32,
    /// How far a transaction from an endless input may be behind the latest before it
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
struct Transaction {
    account: String,
    time: Moment,
    amount: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    id: String,
    limit: f64,
    account: Option<String>,
}

/// Sums are in whole cents, so they are exact and do not depend on the order of their terms.
fn cents(amount: f64) -> i64 {
    (amount * 100.0).round() as i64
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Total {
    count: i64,
    cents: i64,
}

struct Sum;

impl AggregateFunction for Sum {
    type In = Transaction;
    type Accumulator = Total;
    type Out = Total;

    fn create_accumulator(&self) -> Total {
        Total::default()
    }

    fn add(&self, total: &mut Total, transaction: &Transaction) {
        self.merge(total, &Total { count: 1, cents: cents(transaction.amount) });
    }

    fn merge(&self, total: &mut Total, other: &Total) {
        total.count += other.count;
        total.cents = total.cents.saturating_add(other.cents);
    }

    fn result(&self, total: &Total) -> Total {
        *total
    }
}

#[derive(Serialize, Deserialize)]
struct Alert {
    rule: String,
    account: String,
    window_start: Moment,
    count: i64,
    total: f64,
}

fn line(Alert { rule, account, window_start: Moment(start), count, total }: Alert) -> String {
    format!("{rule} {account} {start} {count} {total:.2}")
}

/// An account, the start of a window, and what it moved then.
type Activity = (String, Moment, Total);

/// An id, and its rule from now on.
type Change = (String, Option<Rule>);

struct Check {
    rules: BroadcastState<String, Rule>,
}

impl BroadcastProcessFunction<Activity, Change> for Check {
    type Out = Alert;

    fn process_element(
        &mut self,
        (account, window_start, total): Activity,
        ctx: &mut Context,
        out: &mut Collector<Alert>,
    ) -> Result {
        for (id, rule) in ctx.broadcast.get(self.rules).iter() {
            let applies = rule.account.as_ref().is_none_or(|own| *own == account);
            if applies && total.cents > cents(rule.limit) {
                let (rule, account) = (id.clone(), account.clone());
                let (count, total) = (total.count, total.cents as f64 / 100.0);
                out.collect(Alert { rule, account, window_start, count, total });
            }
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        (id, rule): Change,
        ctx: &mut BroadcastContext,
        _: &mut Collector<Alert>,
    ) -> Result {
        let rules = ctx.broadcast.get_mut(self.rules);
        match rule {
            Some(rule) => rules.insert(id, rule),
            None => rules.remove(&id),
        };
        Ok(())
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
    let activity = args
        .io
        .read_records::<Transaction>(&env, SAMPLE, args.format.to_format())
        .assign_timestamps_and_watermarks(watermarks, |transaction| transaction.time.0)
        .key_by_ref(|transaction| &transaction.account)
        .window(TumblingWindows::of(Duration::from_secs(args.window.into())))
        .late_output(late)
        .aggregate_map("totals", Sum, |account, window, total| {
            (account.clone(), Moment(window.start), total)
        });
    activity
        .side_output(late)
        .map(|own| format!("{} {} {:.2}", own.account, own.time.0, own.amount))
        .print_labeled("late");

    let rules = args.io.other_input(&args.rules, SAMPLE_RULES).named("Rules").read_changes(
        &env,
        Format::new(),
        |rule: &Rule| rule.id.clone(),
    );
    let alerts = activity
        .connect(rules.broadcast())
        .process("check", |rt| Ok(Check { rules: rt.broadcast_state("rules")? }));
    args.io.write_records_with(alerts, line);

    env.execute("fraud rules")?;
    Ok(())
}
