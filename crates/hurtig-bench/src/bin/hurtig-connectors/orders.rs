//! The records of all connector workloads, and what a plain loop makes of them.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufWriter, Write},
};

use clap::ValueEnum;
use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};
use yardstick::{
    generator::Generator,
    tally::{Tally, text_field},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: i64,
    pub(crate) customer: CompactString,
    pub(crate) item: CompactString,
    pub(crate) count: i64,
    pub(crate) price: i64,
    pub(crate) time: i64,
}

pub(crate) fn order(i: u64) -> Order {
    let generator = Generator { seed: 1 };
    Order {
        id: i as i64,
        customer: format_compact!("customer-{}", generator.draw(i, 0, 100_000)),
        item: format_compact!("item-{}", generator.draw(i, 1, 1_000)),
        count: 1 + generator.draw(i, 3, 9) as i64,
        price: generator.draw(i, 4, 10_000) as i64,
        time: generator.time(i),
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Form {
    /// The orders as JSON.
    Json,
    /// The orders as CSV, with a header.
    Csv,
    /// The key and the value that `kafka-copy` should write for each.
    Totals,
    /// The tally of `parquet-sum`.
    Sums,
    /// The tally of the async workloads.
    Doubles,
}

pub(crate) fn print(form: Form, records: u64) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let (mut tally, mut sums) = (Tally::default(), HashMap::new());
    if let Form::Csv = form {
        writeln!(out, "id,customer,item,count,price,time")?;
    }
    for Order { id, customer, item, count, price, time } in (0..records).map(order) {
        let total = count * price;
        match form {
            Form::Json => writeln!(
                out,
                r#"{{"id":{id},"customer":"{customer}","item":"{item}","count":{count},"price":{price},"time":{time}}}"#
            )?,
            Form::Csv => writeln!(out, "{id},{customer},{item},{count},{price},{time}")?,
            Form::Totals => {
                writeln!(
                    out,
                    r#"{customer} {{"id":{id},"item":"{item}","total":{total},"time":{time}}}"#
                )?;
            }
            Form::Sums => {
                let name = text_field(&customer);
                let sum = sums.entry(customer).or_insert(0);
                *sum += total;
                tally.add([name, *sum, 0, 0]);
            }
            Form::Doubles => tally.add([id, 2 * id, 0, 0]),
        }
    }
    if let Form::Sums | Form::Doubles = form {
        writeln!(out, "{}", describe(tally))?;
    }
    out.flush()
}

/// The count and the checksum of the lines on standard input, in whatever order.
pub(crate) fn digest() -> io::Result<Tally> {
    let (mut input, mut line, mut tally) = (io::stdin().lock(), Vec::new(), Tally::default());
    while input.read_until(b'\n', &mut line)? > 0 {
        let fnv = |hash: i64, byte| (hash ^ i64::from(byte)).wrapping_mul(0x100_0000_01B3);
        tally.add([line.drain(..).fold(1, fnv), 0, 0, 0]);
    }
    Ok(tally)
}

pub(crate) fn describe(Tally { outputs, checksum }: Tally) -> String {
    format!("{outputs} {checksum:016x}")
}
