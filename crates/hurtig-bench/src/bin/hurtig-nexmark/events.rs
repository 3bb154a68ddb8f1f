//! Reading the event files as a stream.

use hurtig::prelude::*;
use nexmark::event::{Auction, Bid, Event, Person};
use yardstick::{args::Args, lines::split_path, spec::SPLITS};

fn parse(line: &str) -> Result<Event> {
    Ok(if let Some(rest) = line.strip_prefix("B|") {
        let (auction, bidder, price, channel, url, date_time, extra) =
            fields_separated_by('|', rest)?;
        Event::Bid(Bid { auction, bidder, price, channel, url, date_time, extra })
    } else if let Some(rest) = line.strip_prefix("A|") {
        let (
            id,
            item_name,
            description,
            initial_bid,
            reserve,
            date_time,
            expires,
            seller,
            category,
            extra,
        ) = fields_separated_by('|', rest)?;
        Event::Auction(Auction {
            id,
            item_name,
            description,
            initial_bid,
            reserve,
            date_time,
            expires,
            seller,
            category,
            extra,
        })
    } else {
        let rest = line.strip_prefix("P|").ok_or("no kind of event")?;
        let (id, name, email_address, credit_card, city, state, date_time, extra) =
            fields_separated_by('|', rest)?;
        Event::Person(Person {
            id,
            name,
            email_address,
            credit_card,
            city,
            state,
            date_time,
            extra,
        })
    })
}

/// What the queries start from.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) env: &'a Environment,
    pub(crate) args: &'a Args,
}

impl Input<'_> {
    pub(crate) fn untimed(self) -> Stream<Event> {
        let files = (0..SPLITS).map(|split| split_path(&self.args.input, split));
        self.env.read_text(TextSource::files(files)).parse(parse)
    }

    pub(crate) fn timed(self) -> Stream<Event> {
        self.untimed().assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |event| {
            event.timestamp().cast_signed()
        })
    }
}

pub(crate) fn bid(event: Event) -> Option<Bid> {
    match event {
        Event::Bid(bid) => Some(bid),
        _ => None,
    }
}
