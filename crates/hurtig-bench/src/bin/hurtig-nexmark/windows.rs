//! Queries 5, 7, 11 and 12, which aggregate bids in windows.

use std::{cmp::Ordering, marker::PhantomData, time::Duration};

use hurtig::prelude::*;
use hurtig_bench::tally::Output;
use serde::{Deserialize, Serialize};
use yardstick::tally::{Row, Tally, text_field};

use crate::events::{Input, bid};

pub(crate) const WINDOW: Duration = Duration::from_secs(10);
const SLIDE: Duration = Duration::from_secs(2);
const GAP: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
struct Interest {
    auction: usize,
    bids: u64,
    window_end: Timestamp,
}

impl Scored for Interest {
    fn score(&self) -> u64 {
        self.bids
    }
}

pub(crate) fn hot_items(input: Input) -> Stream<Row> {
    input
        .timed()
        .filter_map(|event| Some(bid(event)?.auction))
        .key_by(|&auction| auction)
        .window(SlidingWindows::of(WINDOW, SLIDE))
        .count("count")
        .map(|(auction, window, bids)| Interest { auction, bids, window_end: window.end })
        .key_by(|interest| interest.window_end)
        .window(TumblingWindows::of(SLIDE))
        .aggregate("hottest", Greatest(PhantomData))
        .flat_map(|ties| ties)
        .map(|hot| [hot.auction as i64, hot.bids as i64, hot.window_end, 0])
}

#[derive(Clone, Serialize, Deserialize)]
struct HighBid {
    auction: usize,
    bidder: usize,
    price: usize,
    time: Timestamp,
    extra: String,
}

impl Scored for HighBid {
    fn score(&self) -> u64 {
        self.price as u64
    }
}

/// Each auction's highest bids are found first, so that all instances share the work.
pub(crate) fn highest_bids(input: Input) -> Stream<Row> {
    input
        .timed()
        .filter_map(|event| {
            bid(event).map(|bid| HighBid {
                auction: bid.auction,
                bidder: bid.bidder,
                price: bid.price,
                time: bid.date_time.cast_signed(),
                extra: bid.extra,
            })
        })
        .key_by(|bid| bid.auction)
        .window(TumblingWindows::of(WINDOW))
        .aggregate("highest of auction", Greatest(PhantomData))
        .flat_map(|ties| ties)
        .window_all(TumblingWindows::of(WINDOW))
        .aggregate("highest", Greatest(PhantomData))
        .flat_map(|ties| ties)
        .map(|HighBid { auction, bidder, price, time, extra }| {
            [auction as i64, bidder as i64, price as i64, time + text_field(&extra)]
        })
}

pub(crate) fn sessions(input: Input) -> Stream<Row> {
    input
        .timed()
        .filter_map(|event| Some(bid(event)?.bidder))
        .key_by(|&bidder| bidder)
        .window(SessionWindows::with_gap(GAP))
        .count("sessions")
        .map(|(bidder, window, bids)| [bidder as i64, bids as i64, window.start, window.end])
}

/// Counts as one output for each bid, so that the tally does not depend on where windows end.
pub(crate) struct Activity {
    bidder: usize,
    bids: u64,
}

impl Output for Activity {
    fn add_to(self, tally: &mut Tally) {
        let (one, outputs) = (Tally::from_iter([[self.bidder as i64, 0, 0, 0]]), self.bids);
        tally.merge(Tally { outputs, checksum: one.checksum.wrapping_mul(outputs) });
    }
}

pub(crate) fn bids_by_the_clock(input: Input) -> Stream<Activity> {
    input
        .untimed()
        .filter_map(|event| Some(bid(event)?.bidder))
        .key_by(|&bidder| bidder)
        .window(TumblingWindows::of(WINDOW).processing_time())
        .count("count")
        .map(|(bidder, _, bids)| Activity { bidder, bids })
}

trait Scored: Data + Clone {
    fn score(&self) -> u64;
}

/// All the records that have the greatest score.
struct Greatest<T>(PhantomData<T>);

impl<T: Scored> AggregateFunction for Greatest<T> {
    type In = T;
    type Accumulator = Vec<T>;
    type Out = Vec<T>;

    fn create_accumulator(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, ties: &mut Vec<T>, record: &T) {
        match Some(record.score()).cmp(&ties.first().map(T::score)) {
            Ordering::Less => return,
            Ordering::Equal => {}
            Ordering::Greater => ties.clear(),
        }
        ties.push(record.clone());
    }

    fn merge(&self, ties: &mut Vec<T>, other: &Vec<T>) {
        other.iter().for_each(|record| self.add(ties, record));
    }

    fn is_commutative(&self) -> bool {
        true
    }

    fn result(&self, ties: &Vec<T>) -> Vec<T> {
        ties.clone()
    }
}
