//! Queries 3 and 8, which join people with their auctions.

use compact_str::CompactString;
use hurtig::prelude::*;
use nexmark::event::Event;
use serde::{Deserialize, Serialize};
use yardstick::tally::{Row, text_field};

use crate::{events::Input, windows::WINDOW};

const LOCAL_STATES: [&str; 3] = ["or", "id", "ca"];
const LOCAL_CATEGORY: usize = 10;

#[derive(Serialize, Deserialize)]
struct Resident {
    id: usize,
    name: CompactString,
    city: CompactString,
    state: CompactString,
}

impl Resident {
    fn selling(&self, auction: usize) -> Row {
        [auction as i64, text_field(&self.name), text_field(&self.city), text_field(&self.state)]
    }
}

#[derive(Serialize, Deserialize)]
struct Item {
    auction: usize,
    seller: usize,
}

pub(crate) fn local_items(input: Input) -> Stream<Row> {
    let (residents, items) = input.untimed().separate(|event| match event {
        Event::Person(person) if LOCAL_STATES.contains(&&*person.state) => {
            Some(Either::Left(Resident {
                id: person.id,
                name: person.name.into(),
                city: person.city.into(),
                state: person.state.into(),
            }))
        }
        Event::Auction(auction) if auction.category == LOCAL_CATEGORY => {
            Some(Either::Right(Item { auction: auction.id, seller: auction.seller }))
        }
        _ => None,
    });
    residents
        .connect(items)
        .key_by(|resident| resident.id, |item| item.seller)
        .process("join", |rt| {
            Ok(LocalItems { seller: rt.value_state("seller")?, early: rt.list_state("early")? })
        })
}

struct LocalItems {
    seller: ValueState<Resident>,
    /// The auctions that came before their seller.
    early: ListState<usize>,
}

impl KeyedCoProcessFunction<usize, Resident, Item> for LocalItems {
    type Out = Row;

    fn process_element1(
        &mut self,
        seller: Resident,
        ctx: &mut KeyedContext<usize>,
        out: &mut Collector<Row>,
    ) -> Result {
        let early = ctx.state.get(self.early)?.take()?;
        out.collect_all(early.into_iter().map(|auction| seller.selling(auction)));
        *ctx.state.get(self.seller)? = Some(seller);
        Ok(())
    }

    fn process_element2(
        &mut self,
        item: Item,
        ctx: &mut KeyedContext<usize>,
        out: &mut Collector<Row>,
    ) -> Result {
        match ctx.state.get(self.seller)? {
            Some(seller) => out.collect(seller.selling(item.auction)),
            None => ctx.state.get(self.early)?.push(item.auction),
        }
        Ok(())
    }
}

pub(crate) fn new_sellers(input: Input) -> Stream<Row> {
    let (people, sellers) = input.timed().separate(|event| match event {
        Event::Person(person) => Some(Either::Left((person.id, CompactString::from(person.name)))),
        Event::Auction(auction) => Some(Either::Right(auction.seller)),
        Event::Bid(_) => None,
    });
    people
        .key_by(|&(id, _)| id)
        .window_with(sellers.key_by(|&seller| seller), TumblingWindows::of(WINDOW))
        .co_group("new sellers", |&id, window, people, auctions| {
            let (_, name) = people.first().filter(|_| !auctions.is_empty())?;
            Some([id as i64, text_field(name), window.start, 0])
        })
}
