//! Reading the event files as a stream.

use std::{marker::PhantomData, num::ParseIntError, str::FromStr};

use hurtig::{Either, prelude::*};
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

    /// The two sides of a join. A clone of the stream would copy every event.
    pub(crate) fn sides<L: Data, R: Data>(
        self,
        events: Stream<Event>,
        choose: impl Fn(Event) -> Option<Either<L, R>> + Copy + Send + Sync + 'static,
    ) -> (Stream<L>, Stream<R>) {
        let right = self.env.side_output("right");
        let lefts =
            events.process("sides", move |_| Ok(Sides { choose, right, left: PhantomData }));
        let rights = lefts.side_output(right);
        (lefts, rights)
    }
}

struct Sides<F, L, R> {
    choose: F,
    left: PhantomData<L>,
    right: SideOutput<R>,
}

impl<F, L: Data, R: Data> ProcessFunction<Event> for Sides<F, L, R>
where
    F: Fn(Event) -> Option<Either<L, R>> + 'static,
{
    type Out = L;

    fn process_element(
        &mut self,
        event: Event,
        ctx: &mut Context,
        out: &mut Collector<L>,
    ) -> Result {
        match (self.choose)(event) {
            Some(Either::Left(left)) => out.collect(left),
            Some(Either::Right(right)) => ctx.side_outputs.collect(self.right, right),
            None => {}
        }
        Ok(())
    }
}

pub(crate) fn bid(event: Event) -> Option<Bid> {
    match event {
        Event::Bid(bid) => Some(bid),
        _ => None,
    }
}
