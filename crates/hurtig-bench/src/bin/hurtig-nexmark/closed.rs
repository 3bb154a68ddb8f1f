//! Queries 4 and 6, which average the prices of closed auctions.

use std::{collections::VecDeque, time::Duration};

use hurtig::prelude::*;
use nexmark::event::Event;
use serde::{Deserialize, Serialize};
use yardstick::tally::Row;

use crate::events::Input;

/// The grain of the timers that drop stray bids, in milliseconds.
const SWEEP: Timestamp = 1_000;
/// Sales are put in order within windows of this size.
const ORDERING: Duration = Duration::from_secs(1);
const RECENT_SALES: usize = 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Lot {
    auction: usize,
    seller: usize,
    category: usize,
    opens: Timestamp,
    expires: Timestamp,
    /// The highest bid so far. Bids are above zero.
    price: usize,
}

impl Lot {
    fn consider(&mut self, offer: Offer) {
        if (self.opens..=self.expires).contains(&offer.time) {
            self.price = self.price.max(offer.price);
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Offer {
    auction: usize,
    price: usize,
    time: Timestamp,
}

pub(crate) fn average_by_category(input: Input) -> Stream<Row> {
    averages(sales(input).key_by(|lot| lot.category), MeanOfAll)
}

pub(crate) fn average_by_seller(input: Input) -> Stream<Row> {
    averages(sales(input).key_by(|lot| lot.seller), MeanOfRecent)
}

/// Each auction that has had a bid, when it expires.
fn sales(input: Input) -> Stream<Lot> {
    let (offers, lots) = input.timed().separate(|event| match event {
        Event::Bid(bid) => Some(Either::Left(Offer {
            auction: bid.auction,
            price: bid.price,
            time: bid.date_time.cast_signed(),
        })),
        Event::Auction(auction) => Some(Either::Right(Lot {
            auction: auction.id,
            seller: auction.seller,
            category: auction.category,
            opens: auction.date_time.cast_signed(),
            expires: auction.expires.cast_signed(),
            price: 0,
        })),
        Event::Person(_) => None,
    });
    offers.connect(lots).key_by(|offer| offer.auction, |lot| lot.auction).process("close", |rt| {
        Ok(Auctioneer {
            lot: rt.value_state("lot")?,
            stray: rt.list_state("stray")?,
            timers: rt.event_time_timers("timers")?,
        })
    })
}

struct Auctioneer {
    lot: ValueState<Lot>,
    /// Bids without an auction. Once the watermark has passed one, no auction can claim it.
    stray: ListState<Offer>,
    timers: Timers,
}

impl KeyedCoProcessFunction<usize, Offer, Lot> for Auctioneer {
    type Out = Lot;

    fn process_element1(
        &mut self,
        offer: Offer,
        ctx: &mut KeyedContext<usize>,
        _: &mut Collector<Lot>,
    ) -> Result {
        if let Some(lot) = ctx.state.get(self.lot)? {
            lot.consider(offer);
        } else {
            ctx.state.get(self.stray)?.push(offer);
            ctx.timers.register(self.timers, (offer.time / SWEEP + 1) * SWEEP);
        }
        Ok(())
    }

    fn process_element2(
        &mut self,
        mut lot: Lot,
        ctx: &mut KeyedContext<usize>,
        _: &mut Collector<Lot>,
    ) -> Result {
        ctx.state.get(self.stray)?.take()?.into_iter().for_each(|offer| lot.consider(offer));
        *ctx.state.get(self.lot)? = Some(lot);
        ctx.timers.register(self.timers, lot.expires);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<usize>,
        out: &mut Collector<Lot>,
    ) -> Result {
        match ctx.state.get(self.lot)?.take_if(|lot| lot.expires == timer.time) {
            Some(lot) => out.collect_all((lot.price > 0).then_some(lot)),
            None => ctx.state.get(self.stray)?.retain(|offer| offer.time > timer.time)?,
        }
        Ok(())
    }
}

/// The key's mean after each sale, in the order of expiry and then of auction.
fn averages<M>(sales: KeyedStream<usize, Lot>, mean: M) -> Stream<Row>
where
    M: AggregateFunction<In = usize, Out = usize> + Copy + Send + Sync,
{
    sales
        .window(TumblingWindows::of(ORDERING))
        .process("average", move |rt| Ok(Averages(rt.aggregating_state("mean", mean)?)))
}

struct Averages<M: AggregateFunction>(AggregatingState<M>);

impl<M: AggregateFunction<In = usize, Out = usize>> ProcessWindowFunction<usize, Lot>
    for Averages<M>
{
    type Out = Row;

    fn process(
        &mut self,
        sales: &[Lot],
        _: &mut CurrentWindow,
        ctx: &mut KeyedContext<usize>,
        out: &mut Collector<Row>,
    ) -> Result {
        let mut sales = sales.to_vec();
        sales.sort_unstable_by_key(|lot| (lot.expires, lot.auction));
        let mut mean = ctx.state.get(self.0)?;
        for lot in sales {
            mean.add(&lot.price);
            let price = mean.get().ok_or("no mean of a sale")?;
            out.collect([*ctx.key, lot.auction, price, 0].map(|field| field as i64));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct MeanOfAll;

impl AggregateFunction for MeanOfAll {
    type In = usize;
    type Accumulator = (usize, usize);
    type Out = usize;

    fn create_accumulator(&self) -> (usize, usize) {
        (0, 0)
    }

    fn add(&self, total: &mut (usize, usize), &price: &usize) {
        self.merge(total, &(price, 1));
    }

    fn merge(&self, (sum, count): &mut (usize, usize), other: &(usize, usize)) {
        *sum += other.0;
        *count += other.1;
    }

    fn result(&self, (sum, count): &(usize, usize)) -> usize {
        sum / count
    }
}

#[derive(Clone, Copy)]
struct MeanOfRecent;

impl AggregateFunction for MeanOfRecent {
    type In = usize;
    type Accumulator = VecDeque<usize>;
    type Out = usize;

    fn create_accumulator(&self) -> VecDeque<usize> {
        VecDeque::new()
    }

    fn add(&self, prices: &mut VecDeque<usize>, &price: &usize) {
        if prices.len() == RECENT_SALES {
            prices.pop_front();
        }
        prices.push_back(price);
    }

    fn merge(&self, prices: &mut VecDeque<usize>, later: &VecDeque<usize>) {
        later.iter().for_each(|price| self.add(prices, price));
    }

    fn result(&self, prices: &VecDeque<usize>) -> usize {
        prices.iter().sum::<usize>() / prices.len()
    }
}
