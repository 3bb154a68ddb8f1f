//! Reading the event files as a stream.

use std::{num::ParseIntError, str::FromStr};

use hurtig::prelude::*;
use nexmark::event::{Auction, Bid, Event, Person};
use yardstick::{args::Args, lines::split_path, spec::SPLITS};

fn parse(line: &str) -> Result<Event> {
    let mut fields = Fields(line);
    Ok(match fields.text()? {
        "P" => Event::Person(Person {
            id: fields.number()?,
            name: fields.text()?.into(),
            email_address: fields.text()?.into(),
            credit_card: fields.text()?.into(),
            city: fields.text()?.into(),
            state: fields.text()?.into(),
            date_time: fields.number()?,
            extra: fields.0.into(),
        }),
        "A" => Event::Auction(Auction {
            id: fields.number()?,
            item_name: fields.text()?.into(),
            description: fields.text()?.into(),
            initial_bid: fields.number()?,
            reserve: fields.number()?,
            date_time: fields.number()?,
            expires: fields.number()?,
            seller: fields.number()?,
            category: fields.number()?,
            extra: fields.0.into(),
        }),
        "B" => Event::Bid(Bid {
            auction: fields.number()?,
            bidder: fields.number()?,
            price: fields.number()?,
            channel: fields.text()?.into(),
            url: fields.text()?.into(),
            date_time: fields.number()?,
            extra: fields.0.into(),
        }),
        other => return Err(format!("`{other}` is no kind of event").into()),
    })
}

/// The rest of a line.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    #[inline]
    fn text(&mut self) -> Result<&'a str> {
        let end = memchr::memchr(b'|', self.0.as_bytes()).ok_or("too few fields")?;
        let field = &self.0[..end];
        self.0 = &self.0[end + 1..];
        Ok(field)
    }

    #[inline]
    fn number<N: FromStr<Err = ParseIntError>>(&mut self) -> Result<N> {
        Ok(self.text()?.parse()?)
    }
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
