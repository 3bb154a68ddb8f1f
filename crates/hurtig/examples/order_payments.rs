//! Joins each order with the payments that follow it soon enough.
//!
//! Orders are lines `order time item` and payments are lines `order time amount`, with times in
//! epoch milliseconds. Each pair is written as `order item amount milliseconds_waited`. A line that is
//! too far out of order is printed as `late order` or `late payment`.
//!
//! This is an inner join, so an unpaid order gives no pair. `timeout_join` shows how to report those.

use std::{fmt::Display, time::Duration};

use clap::Parser;
use hurtig::prelude::*;
use rust_decimal::Decimal;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "1 0 kettle\n2 60000 lamp\n3 120000 sofa";
const SAMPLE_PAYMENTS: &str = "1 30000 24.90\n3 180000 200.00\n3 240000 199.00\n2 1000000 15.00";

/// Joins orders, lines `order epoch_millis item`, with payments, lines `order epoch_millis amount`.
#[derive(Parser)]
struct Args {
    /// Payments, at any address that --input takes [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    payments: Option<Address>,
    /// How long after its order a payment may come
    #[arg(long, value_name = "MILLIS", default_value_t = 900_000)]
    within: i64,
    /// How far a line may be behind the latest before it
    #[arg(long, value_name = "MILLIS", default_value_t = 5_000)]
    out_of_order: u64,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

/// An order's id, a time, and an item or an amount.
type Row<T> = (String, Timestamp, T);

fn by_order<T: Data>(rows: Stream<Row<T>>, disorder: Duration) -> KeyedStream<String, Row<T>> {
    let strategy = WatermarkStrategy::bounded_out_of_orderness(disorder);
    rows.assign_timestamps_and_watermarks(strategy, |row| row.1).key_by_ref(|row| &row.0)
}

fn line<T: Display>((order, time, detail): Row<T>) -> String {
    format!("{order} {time} {detail}")
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let (late_orders, late_payments) = (env.side_output("orders"), env.side_output("payments"));

    let disorder = Duration::from_millis(args.out_of_order);
    let orders = args.io.read(&env, SAMPLE, fields::<Row<String>>);
    let payments = args
        .io
        .other_input(&args.payments, SAMPLE_PAYMENTS)
        .named("Payments")
        .read(&env, fields::<Row<Decimal>>);
    let paid = by_order(orders, disorder)
        .interval_join(by_order(payments, disorder), 0..=args.within)
        .left_late_output(late_orders)
        .right_late_output(late_payments)
        .map("paid", |(order, ordered_at, item), (_, paid_at, amount)| {
            format!("{order} {item} {amount} {}", paid_at - ordered_at)
        });
    paid.side_output(late_orders).map(line).print_labeled("late order");
    paid.side_output(late_payments).map(line).print_labeled("late payment");
    args.io.write(paid);

    env.execute("order_payments")?;
    Ok(())
}
