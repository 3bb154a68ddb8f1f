//! The Nexmark queries of `bench/nexmark.md`, on hurtig's public API and default settings.

mod closed;
mod events;
mod generate;
mod joins;
mod windows;

use std::env;

use hurtig::prelude::*;
use hurtig_bench::run;
use yardstick::{
    args::{Args, misuse},
    tally::Row,
};

use crate::events::Input;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Thousandths of a euro for a dollar.
const EXCHANGE_RATE: usize = 908;
const EVERY_NTH_AUCTION: usize = 123;

fn main() -> Result {
    let words: Vec<_> = env::args().skip(1).collect();
    if let [command, folder, count, per_second] = &words[..]
        && command == "gen"
    {
        return generate::write(folder.as_ref(), count.parse()?, per_second.parse()?);
    }
    let args = &Args::parse(words.into_iter());
    let result = if args.workload == "q12" {
        run(args, |env| windows::bids_by_the_clock(Input { env, args }))?
    } else {
        run(args, |env| query(Input { env, args }))?
    };
    match result.late_records() {
        0 => Ok(()),
        late => Err(format!("{late} records were late; write the input with `gen`").into()),
    }
}

fn query(input: Input) -> Stream<Row> {
    match input.args.workload.as_str() {
        "q1" => currency_conversion(input),
        "q2" => selection(input),
        "q3" => joins::local_items(input),
        "q4" => closed::average_by_category(input),
        "q5" => windows::hot_items(input),
        "q6" => closed::average_by_seller(input),
        "q7" => windows::highest_bids(input),
        "q8" => joins::new_sellers(input),
        "q11" => windows::sessions(input),
        other => misuse(format!("unknown query {other}")),
    }
}

fn currency_conversion(input: Input) -> Stream<Row> {
    input.untimed().filter_map(events::bid).map(|bid| {
        let rest = bid.date_time as usize + bid.extra.len();
        [bid.auction, bid.bidder, bid.price * EXCHANGE_RATE, rest].map(|field| field as i64)
    })
}

fn selection(input: Input) -> Stream<Row> {
    input
        .untimed()
        .filter_map(events::bid)
        .filter(|bid| bid.auction.is_multiple_of(EVERY_NTH_AUCTION))
        .map(|bid| [bid.auction as i64, bid.price as i64, 0, 0])
}
