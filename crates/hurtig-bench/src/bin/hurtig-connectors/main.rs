//! The connector workloads of `bench/README.md`, on hurtig's public API and default settings.

mod orders;

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};
use compact_str::CompactString;
use hurtig::{
    Config,
    connectors::{
        FileSink, Format,
        kafka::{Json, KafkaSink, KafkaSource, Position, Text},
        parquet::{Parquet, ParquetSource},
        postgres::PostgresSink,
    },
    prelude::*,
};
use hurtig_bench::tally;
use orders::{Form, Order, describe, order};
use serde::Serialize;
use yardstick::tally::{Row, text_field};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Prints an input, or what a workload should give, from a plain loop
    Print { form: Form, records: u64 },
    /// Prints the count and the checksum of the lines on standard input
    Digest,
    /// Runs a workload
    Run {
        parallelism: usize,
        #[command(subcommand)]
        workload: Workload,
    },
}

#[derive(Subcommand)]
enum Workload {
    KafkaCopy { broker: String, from: String, to: String, checkpoint_ms: u64 },
    PostgresAppend { csv: PathBuf, database: String, table: String },
    ParquetWrite { records: u64, folder: PathBuf },
    ParquetSum { file: PathBuf },
    Async { records: u64, delay_ms: u64 },
}

#[derive(Serialize)]
struct Total {
    id: i64,
    #[serde(skip)]
    customer: CompactString,
    item: CompactString,
    total: i64,
    time: i64,
}

fn main() -> Result {
    match Command::parse() {
        Command::Print { form, records } => orders::print(form, records)?,
        Command::Digest => println!("{}", describe(orders::digest()?)),
        Command::Run { parallelism, workload } => run(parallelism, workload)?,
    }
    Ok(())
}

fn run(parallelism: usize, workload: Workload) -> Result {
    let (mut config, state_dir) = (Config::new(), tempfile::tempdir()?);
    if let Workload::KafkaCopy { .. } | Workload::PostgresAppend { .. } = workload {
        config.set("execution.checkpointing.dir", &state_dir.path().to_string_lossy())?;
    }
    if let Workload::KafkaCopy { checkpoint_ms, .. } = workload {
        config.set("execution.checkpointing.interval", &format!("{checkpoint_ms}ms"))?;
    }
    let env = Environment::with_config(config);
    env.set_parallelism(parallelism);
    let total = build(&env, workload)?.map(|rows| tally::sink(&env, rows));
    let result = env.execute("benchmark")?;
    if let Some(total) = total {
        println!("{}", describe(tally::read(&result, total)?));
    }
    Ok(())
}

/// Returns the rows to tally, unless the workload has a sink of its own.
fn build(env: &Environment, workload: Workload) -> Result<Option<Stream<Row>>> {
    let indices = |records| move |index: usize, count| (index as u64..records).step_by(count);
    match workload {
        Workload::KafkaCopy { broker, from, to, .. } => {
            let source = KafkaSource::new(&*broker, [from]).start_at(Position::Earliest);
            let orders = env.read_kafka(source.end_at(Position::Latest)).values(Json);
            let totals = orders.map(|Order { id, customer, item, count, price, time }| Total {
                id,
                customer,
                item,
                total: count * price,
                time,
            });
            let sink = KafkaSink::new(&*broker, &to);
            totals.sink_to("totals", sink.key_by_ref(Text, |own: &Total| own.customer.as_str()));
        }
        Workload::PostgresAppend { csv, database, table } => {
            let orders = env.read_records::<Order>(TextSource::file(csv), Format::default());
            orders.sink_to("orders", PostgresSink::new(&database, &table)?);
        }
        Workload::ParquetWrite { records, folder } => {
            let sink = FileSink::new(folder).encoded_as(Parquet::new());
            env.generate(indices(records)).map(order).sink_to("orders", sink);
        }
        Workload::ParquetSum { file } => {
            let orders = env.read_parquet::<Order>(ParquetSource::file(file), Format::default());
            let totals = orders.map(|order| (order.customer, order.count * order.price));
            let keyed = totals.key_by_ref(|(customer, _)| customer);
            return Ok(Some(keyed.map_with_state(
                "sum",
                |sum: &mut Option<i64>, (name, total)| {
                    [text_field(&name), *sum.insert(sum.unwrap_or(0) + total), 0, 0]
                },
            )));
        }
        Workload::Async { records, delay_ms } => {
            let requests = env.generate(indices(records)).async_ordered(Duration::from_secs(60));
            return Ok(Some(requests.map("double", move |i| async move {
                if delay_ms > 0 {
                    tokio::time::sleep(Duration::from_millis(delay_ms)).await;
                }
                Ok([i as i64, 2 * i as i64, 0, 0])
            })));
        }
    }
    Ok(None)
}
