//! Takes stored state apart. `docs/checkpoint-format.md` has the layout of each kind.

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{Described, Schema, StateKind};
use crate::{
    basics::{
        codec::Dictionary,
        error::Error,
        time::{TimeDomain, Timestamp},
    },
    state::{
        NEVER, StateId,
        page::{REFERENCE_PARTS, page_key},
        timers::{DOMAINS, Tag, set_of},
    },
    store::Store,
};

/// The least part of a state: a value, an element, a timer. Users' values are still encoded.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub(crate) state: &'a Described,
    pub(crate) window: Option<(Timestamp, Timestamp)>,
    pub(crate) part: Part<'a>,
    /// That of a record in a window or a join.
    pub(crate) timestamp: Option<Timestamp>,
    /// When a value with a time to live was last refreshed.
    pub(crate) stamp: Option<Timestamp>,
    /// A timer has none.
    pub(crate) value: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Plain,
    MapKey(&'a [u8]),
    Timer(TimeDomain, Timestamp),
    /// The state of a window's trigger.
    Trigger,
    /// What sliding windows have gathered in the slice that starts then.
    Slice(Timestamp),
    /// The same, merged with that of the next such item.
    SlicesFrom(Timestamp),
}

/// How a row refers to a page.
#[derive(Clone, Copy)]
pub(crate) struct PageRef {
    pub(crate) hash: u32,
    pub(crate) id: u64,
    pub(crate) len: usize,
    height: u8,
    /// Whether it may have items of other states too: other sets of timers, or per-window states.
    pub(crate) is_shared: bool,
}

pub(crate) trait Visit {
    /// It is not shown what has expired.
    fn item(&mut self, item: &Item<'_>, dictionary: &Dictionary) -> Result<(), Error>;

    /// Whether to read a page of this state.
    fn opens(&mut self, state: &Described, page: PageRef) -> Result<bool, Error>;
}

pub(crate) struct Walk<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) dictionary: &'a Dictionary,
    pub(crate) pages: Option<&'a mut Store>,
    pub(crate) visitor: &'a mut dyn Visit,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
struct Window {
    start: Timestamp,
    end: Timestamp,
}

type Done = Result<(), Error>;

/// The length and the earliest stamp of a page, or of the like part of a row.
type Measured = Result<(usize, Timestamp), Error>;

impl<'a> Item<'a> {
    fn of(state: &'a Described) -> Self {
        Self { state, window: None, part: Part::Plain, timestamp: None, stamp: None, value: None }
    }
}

impl Walk<'_> {
    pub(crate) fn row(&mut self, mut row: &[u8]) -> Done {
        while !row.is_empty() {
            let (id, rest) = row.split_first_chunk().ok_or_else(malformed)?;
            row = rest;
            match StateId(u32::from_le_bytes(*id)) {
                StateId::PAGED_TIMERS => self.paged_timers(&mut row)?,
                id => self.state(Item::of(self.schema.find(id)?), &mut row)?,
            }
        }
        Ok(())
    }

    /// For broadcast and operator state.
    pub(crate) fn unkeyed(&mut self, state: &Described, mut bytes: &[u8]) -> Done {
        self.state(Item::of(state), &mut bytes)?;
        if bytes.is_empty() { Ok(()) } else { Err(malformed()) }
    }

    fn state(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Done {
        match item.state.kind {
            StateKind::Value | StateKind::Reducing | StateKind::Aggregating => {
                self.stamped(item, bytes).map(drop)
            }
            StateKind::List => self.paged(item, bytes, Self::run),
            StateKind::Map => self.paged(item, bytes, Self::bucket),
            StateKind::Timers => self.timers(item, bytes),
            StateKind::Windows if item.state.slices.is_some() => self.slices(item, bytes),
            StateKind::Windows => {
                self.sorted(item.state, bytes, |walk, Window { start, end }, bytes| {
                    walk.pane(Item { window: Some((start, end)), ..item }, bytes)
                })
            }
            StateKind::Join => {
                self.sorted(item.state, bytes, |walk, (time, _): (_, u64), bytes| {
                    walk.value(Item { timestamp: Some(time), ..item }, bytes)
                })
            }
            StateKind::Broadcast => self.each(bytes, |walk, bytes| {
                walk.tuple(2, bytes)?;
                walk.value(Item { part: Part::MapKey(walk.skip(bytes)?), ..item }, bytes)
            }),
            StateKind::Operator => self.each(bytes, |walk, bytes| walk.value(item, bytes)),
        }
    }

    fn value(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Done {
        self.show(Item { value: Some(self.skip(bytes)?), ..item })
    }

    fn show(&mut self, item: Item<'_>) -> Done {
        match item.stamp.zip(item.state.cutoff) {
            Some((stamp, cutoff)) if stamp <= cutoff => Ok(()),
            _ => self.visitor.item(&item, self.dictionary),
        }
    }

    fn stamped(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Result<Timestamp, Error> {
        let length @ 1..=2 = self.dictionary.sequence(bytes)? else { return Err(malformed()) };
        let value = Some(self.skip(bytes)?);
        let stamp = (length == 2).then(|| self.dictionary.take(bytes)).transpose()?;
        self.show(Item { value, stamp, ..item }).map(|()| stamp.unwrap_or(NEVER))
    }

    fn paged(
        &mut self,
        item: Item<'_>,
        bytes: &mut &[u8],
        content: fn(&mut Self, Item<'_>, &mut &[u8]) -> Measured,
    ) -> Done {
        self.tuple(2, bytes)?;
        self.subtrees(item, (bytes, u8::MAX), content)?;
        content(self, item, bytes).map(drop)
    }

    /// Reads references to pages below a height. Of the stamps, it measures those that it sees.
    fn subtrees(
        &mut self,
        item: Item<'_>,
        (bytes, above): (&mut &[u8], u8),
        content: fn(&mut Self, Item<'_>, &mut &[u8]) -> Measured,
    ) -> Measured {
        let (mut total, mut seen) = (0_usize, NEVER);
        self.each(bytes, |walk, bytes| {
            let (page, (earliest, _)) = walk.reference::<Timestamp, u32>(bytes, above)?;
            total = total.saturating_add(page.len);
            walk.page(item.state, page, |walk, bytes| {
                let (len, own) = match page.height {
                    0 => content(walk, item, bytes)?,
                    height => walk.subtrees(item, (bytes, height), content)?,
                };
                seen = seen.min(own);
                Ok(len == page.len && own >= earliest)
            })
        })?;
        Ok((total, seen))
    }

    /// Heights must fall, or damage could nest pages until the stack overflows.
    fn reference<A: DeserializeOwned, B: DeserializeOwned>(
        &self,
        bytes: &mut &[u8],
        above: u8,
    ) -> Result<(PageRef, (A, B)), Error> {
        let (hash, id, len, first, second, height) =
            match self.dictionary.sequence(&mut &**bytes)? {
                REFERENCE_PARTS => {
                    self.dictionary.take(bytes).map(|(a, b, c, d, e)| (a, b, c, d, e, 0))
                }
                _ => self.dictionary.take(bytes),
            }?;
        let page = PageRef { hash, id, len, height, is_shared: false };
        if height < above { Ok((page, (first, second))) } else { Err(malformed()) }
    }

    /// Has `read` read a page that the visitor wants, and tell whether it is as its row says.
    fn page(
        &mut self,
        state: &Described,
        page: PageRef,
        read: impl FnOnce(&mut Self, &mut &[u8]) -> Result<bool, Error>,
    ) -> Done {
        if !self.visitor.opens(state, page)? {
            return Ok(());
        }
        let wrong = |how| Error::invalid(format!("a page of `{}` {how}", state.name));
        let key = page_key(page.id);
        let bytes = self.pages.as_mut().map_or(Ok(None), |own| own.get(page.hash, &key))?;
        let bytes = bytes.ok_or_else(|| wrong("is missing"))?.to_vec();
        let mut rest = &bytes[..];
        if read(self, &mut rest)? && rest.is_empty() {
            Ok(())
        } else {
            Err(wrong("is not as its row says"))
        }
    }

    /// Like `pairs`, where runs of them may be in pages.
    fn sorted<First: DeserializeOwned + Copy + PartialEq>(
        &mut self,
        state: &Described,
        bytes: &mut &[u8],
        mut read: impl FnMut(&mut Self, First, &mut &[u8]) -> Done,
    ) -> Done {
        self.sorted_below(state, (bytes, u8::MAX), &mut read).map(drop)
    }

    /// Returns how many pairs there are, and what the first and the last start with.
    fn sorted_below<First: DeserializeOwned + Copy + PartialEq>(
        &mut self,
        state: &Described,
        (bytes, above): (&mut &[u8], u8),
        read: &mut impl FnMut(&mut Self, First, &mut &[u8]) -> Done,
    ) -> Result<(usize, Option<(First, First)>), Error> {
        let (mut total, mut span) = (0_usize, None);
        self.each(bytes, |walk, bytes| {
            let (len, (first, last)) = if walk.dictionary.sequence(&mut &**bytes)? == 2 {
                walk.tuple(2, bytes)?;
                let key = walk.dictionary.take(bytes)?;
                read(walk, key, bytes).map(|()| (1, (key, key)))?
            } else {
                let (page, bounds) = walk.reference(bytes, above)?;
                let is_shared = match state.kind {
                    StateKind::Windows => walk.schema.0.iter().any(Described::is_per_window),
                    kind => kind == StateKind::Timers,
                };
                walk.page(state, PageRef { is_shared, ..page }, |walk, bytes| {
                    let found = walk.sorted_below(state, (bytes, page.height), read)?;
                    Ok(found == (page.len, Some(bounds)))
                })?;
                (page.len, bounds)
            };
            total = total.saturating_add(len);
            span = Some((span.map_or(first, |(first, _)| first), last));
            Ok(())
        })?;
        Ok((total, span))
    }

    fn run(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Measured {
        self.tuple(2, bytes)?;
        let mut values = self.skip(bytes)?;
        let (length, times) =
            (self.dictionary.sequence(&mut values)?, self.dictionary.sequence(bytes)?);
        if times != 0 && times != length {
            return Err(malformed());
        }
        let mut earliest = NEVER;
        for _ in 0..length {
            let time = (times > 0).then(|| self.dictionary.take(bytes)).transpose()?;
            earliest = earliest.min(time.unwrap_or(NEVER));
            let item = match item.state.kind {
                StateKind::Windows => Item { timestamp: time, ..item },
                _ => Item { stamp: time, ..item },
            };
            self.value(item, &mut values)?;
        }
        Ok((length, earliest))
    }

    fn bucket(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Measured {
        let (length, mut earliest) = (self.dictionary.sequence(bytes)?, NEVER);
        for _ in 0..length {
            self.tuple(2, bytes)?;
            let item = Item { part: Part::MapKey(self.skip(bytes)?), ..item };
            earliest = earliest.min(self.stamped(item, bytes)?);
        }
        Ok((length, earliest))
    }

    fn timers(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Done {
        if let Some(domain) = item.state.domain {
            return self.each(bytes, |walk, bytes| {
                walk.show(Item { part: Part::Timer(domain, walk.dictionary.take(bytes)?), ..item })
            });
        }
        self.tuple(DOMAINS.len(), bytes)?;
        DOMAINS.into_iter().try_for_each(|domain| {
            self.pairs(bytes, |walk, time, bytes| {
                let window = Some(walk.dictionary.take(bytes)?).filter(|&tag| tag != (0, 0));
                walk.show(Item { part: Part::Timer(domain, time), window, ..item })
            })
        })
    }

    fn paged_timers(&mut self, bytes: &mut &[u8]) -> Done {
        self.tuple(1 + DOMAINS.len(), bytes)?;
        let (schema, sets) = (self.schema, self.dictionary.take::<Vec<u32>>(bytes)?);
        let set_of = |tag| schema.find(set_of(&sets, tag).ok_or_else(malformed)?);
        DOMAINS.into_iter().try_for_each(|domain| {
            self.sorted(set_of((0, 0))?, bytes, |walk, (time, tag): (_, Tag), bytes| {
                walk.skip(bytes)?;
                let item = Item::of(set_of(tag)?);
                let window = Some(tag).filter(|&tag| item.state.domain.is_none() && tag != (0, 0));
                walk.show(Item { part: Part::Timer(domain, time), window, ..item })
            })
        })
    }

    fn pane(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Done {
        self.tuple(3, bytes)?;
        self.each(bytes, |walk, bytes| walk.contents(item, bytes))?;
        if let Some(trigger) = Dictionary::within_some(self.skip(bytes)?) {
            self.show(Item { part: Part::Trigger, value: Some(trigger), ..item })?;
        }
        self.pairs(bytes, |walk, id, bytes| match walk.schema.find(StateId(id))? {
            // Damage could otherwise nest windows until the stack overflows.
            state if state.kind == StateKind::Windows => Err(malformed()),
            state => walk.state(Item { state, ..item }, bytes),
        })
    }

    fn contents(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Done {
        if item.state.is_buffered {
            self.paged(item, bytes, Self::run)
        } else {
            self.value(item, bytes)
        }
    }

    fn slices(&mut self, item: Item<'_>, bytes: &mut &[u8]) -> Done {
        let slice = |walk: &mut Self, start: Timestamp, bytes: &mut &[u8]| {
            let item = match item.state.slices {
                Some((size, slide)) if size == slide => {
                    Item { window: Some((start, start.saturating_add(size))), ..item }
                }
                _ => Item { part: Part::Slice(start), ..item },
            };
            walk.contents(item, bytes)
        };
        self.tuple(2, bytes)?;
        self.sorted(item.state, bytes, slice)?;
        self.each(bytes, |walk, bytes| {
            walk.tuple(3, bytes)?;
            walk.pairs(bytes, |walk, start, bytes| {
                let item = Item { part: Part::SlicesFrom(start), ..item };
                walk.each(bytes, |walk, bytes| walk.contents(item, bytes))
            })?;
            walk.pairs(bytes, slice)?;
            // It is only the merge of those.
            walk.skip(bytes).map(drop)
        })
    }

    fn each(
        &mut self,
        bytes: &mut &[u8],
        mut read: impl FnMut(&mut Self, &mut &[u8]) -> Done,
    ) -> Done {
        (0..self.dictionary.sequence(bytes)?).try_for_each(|_| read(self, bytes))
    }

    /// Reads the first part of each pair, and has `read` read the second.
    fn pairs<First: DeserializeOwned>(
        &mut self,
        bytes: &mut &[u8],
        mut read: impl FnMut(&mut Self, First, &mut &[u8]) -> Done,
    ) -> Done {
        self.each(bytes, |walk, bytes| {
            walk.tuple(2, bytes)?;
            read(walk, walk.dictionary.take(bytes)?, bytes)
        })
    }

    fn tuple(&self, length: usize, bytes: &mut &[u8]) -> Done {
        if self.dictionary.sequence(bytes)? == length { Ok(()) } else { Err(malformed()) }
    }

    /// Passes a value, and returns its bytes.
    fn skip<'b>(&self, bytes: &mut &'b [u8]) -> Result<&'b [u8], Error> {
        let start = *bytes;
        self.dictionary.take::<IgnoredAny>(bytes).map_err(|_| malformed())?;
        Ok(&start[..start.len() - bytes.len()])
    }
}

fn malformed() -> Error {
    Error::invalid("its bytes are not those of its kind of state")
}
