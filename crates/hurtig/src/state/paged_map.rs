//! What a [`SmallMap`](super::SmallMap) becomes when it is large.
//!
//! When the disk backend evicts its row, runs of entries are *stowed* as leaves, and runs of pages
//! as branches, so that the next record of the key loads only the path that it needs. A page that
//! is loaded leaves the store, and what it held is the row's own again. Short runs at either end
//! stay in the row, since most timers and windows come at one end and go at the other.

use std::{
    collections::BTreeMap,
    mem,
    ops::{Bound, ControlFlow},
};

use super::{
    NEVER, Reader, Stored, Writer,
    page::{FAN_OUT, Home, REFERENCE_PARTS, Reference, cut},
};
use crate::basics::{data::Data, error::Error};

/// A new leaf has this many entries, or up to twice as many.
const MIN_PAGE: usize = 32;

pub(crate) struct PagedMap<K, V> {
    /// None of these is within a page's range of keys.
    loaded: BTreeMap<K, V>,
    /// By their first keys.
    pages: BTreeMap<K, Stowed<K>>,
    /// Whether a page has been loaded since the row was read or stowed.
    is_unpacked: bool,
}

struct Stowed<K> {
    /// Its bounds are its first and its last key.
    page: Reference<K, K>,
    /// Whether the keys up to the next page belong here too, as nothing lies between the two.
    joins_next: bool,
}

enum Element<'a, K, V> {
    Entry(&'a K, &'a mut V),
    Page(&'a Stowed<K>),
}

impl<K: Copy + Data> Stowed<K> {
    fn first(&self) -> K {
        self.page.bounds.0
    }

    fn last(&self) -> K {
        self.page.bounds.1
    }

    /// Stores a page with the keys within these bounds.
    fn new(
        writer: &mut Writer<'_>,
        (len, height): (usize, u8),
        bounds: (K, K),
        write: impl FnOnce(&mut Writer<'_>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (pager, key) = writer.pages.expect("only a row that is stored is stowed");
        let home = Home::reserve(pager, key);
        home.store(writer, write)?;
        Ok(Self { page: Reference { home, len, bounds, height }, joins_next: true })
    }

    fn refer(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let Reference { ref home, len, bounds, height } = self.page;
        home.refer(writer, (len, height), bounds)
    }

    /// Puts branches over the pages of one height, except for short runs at either end.
    fn branches(pages: Vec<Self>, height: u8, writer: &mut Writer<'_>) -> Result<Vec<Self>, Error> {
        let is_higher = |own: &Self| own.page.height > height;
        let inner = pages.iter().position(is_higher).zip(pages.iter().rposition(is_higher));
        let (count, mut rest, mut raised) = (pages.len(), pages.into_iter(), Vec::new());
        while let Some(next) = rest.as_slice().first().map(|own| own.page.height) {
            let len = rest.as_slice().iter().take_while(|own| own.page.height == next).count();
            let is_inner = inner.is_some_and(|(a, b)| (a..b).contains(&(count - rest.len())));
            let run = rest.by_ref().take(len);
            if next != height || !(is_inner || len >= 2 * FAN_OUT) {
                raised.extend(run);
                continue;
            }
            for children in cut(run, len, FAN_OUT) {
                let len = children.iter().map(|child| child.page.len).sum();
                let bounds = (children[0].first(), children[children.len() - 1].last());
                let branch = Self::new(writer, (len, height + 1), bounds, |writer| {
                    writer.each(children.iter(), |writer, child| child.refer(writer))
                })?;
                branch.page.home.pager.evicting(|| drop(children));
                raised.push(branch);
            }
        }
        Ok(raised)
    }
}

impl<K: Ord + Copy + Data, V: Stored> PagedMap<K, V> {
    pub(super) fn new(loaded: BTreeMap<K, V>) -> Box<Self> {
        Box::new(Self { loaded, pages: BTreeMap::new(), is_unpacked: false })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.loaded.is_empty() && self.pages.is_empty()
    }

    pub(super) fn has_pages(&self) -> bool {
        !self.pages.is_empty()
    }

    pub(super) fn loaded(&self) -> &BTreeMap<K, V> {
        &self.loaded
    }

    pub(super) fn first_key(&self) -> Option<K> {
        self.loaded.keys().next().into_iter().chain(self.pages.keys().next()).min().copied()
    }

    pub(super) fn last_key_up_to(&mut self, bound: K) -> Option<K> {
        self.load_while(bound, |page| page.last() > bound);
        let stowed = self.pages.range(..=bound).next_back().map(|(_, page)| page.last());
        self.loaded.range(..=bound).next_back().map(|(key, _)| *key).max(stowed)
    }

    pub(super) fn pop_first_if(&mut self, test: impl FnOnce(K) -> bool) -> Option<(K, V)> {
        let first = self.first_key().filter(|first| test(*first))?;
        self.load_while(first, |_| true);
        self.loaded.pop_first()
    }

    /// The entries in memory, among which this key is or belongs. Until the next eviction, asking
    /// for the same key loads nothing more.
    pub(super) fn around(&mut self, key: K) -> &mut BTreeMap<K, V> {
        self.load_while(key, |page| page.joins_next || key <= page.last());
        &mut self.loaded
    }

    pub(super) fn range(&mut self, first: K, last: K) -> impl Iterator<Item = (&K, &V)> {
        self.load_while(last, |page| page.last() >= first);
        self.loaded.range(first..=last)
    }

    /// Loads the last page that does not start after `key`, for as long as that passes the test.
    #[inline]
    fn load_while(&mut self, key: K, test: impl Fn(&Stowed<K>) -> bool) {
        while !self.pages.is_empty()
            && let Some((&first, page)) = self.pages.range(..=key).next_back()
            && test(page)
        {
            self.load(first);
        }
    }

    /// Timers are set and deleted through calls that cannot fail, and the job must not go on
    /// without them. So a failure unwinds, and fails the operator like any panic.
    #[cold]
    fn load(&mut self, first: K) {
        let Stowed { page, joins_next } = self.pages.remove(&first).expect("it was just found");
        self.is_unpacked = true;
        if let Err(error) = page.home.load(|reader| self.read_page(reader)) {
            panic!("cannot load a key's timers, windows or joined records: {error}");
        }
        // A branch's last child, or the page before a leaf.
        if let Some((_, last)) = self.pages.range_mut(..=page.bounds.1).next_back() {
            last.joins_next = joins_next && page.height > 0;
        }
    }

    fn read_page(&mut self, reader: &mut Reader<'_>) -> Result<(), Error> {
        for _ in 0..reader.sequence()? {
            if let parts @ REFERENCE_PARTS.. = reader.sequence()? {
                self.read_child(reader, parts)?;
            } else {
                self.loaded.insert(reader.take()?, V::read(reader)?);
            }
        }
        Ok(())
    }

    /// A restore loads the page at once, since it must find every mistake, and leave nothing in an
    /// older form.
    fn read_child(&mut self, reader: &mut Reader<'_>, parts: usize) -> Result<(), Error> {
        let page = Reference::read(reader, parts)?;
        if reader.ledger.is_some() {
            return page
                .home
                .load(|own| self.read_page(&mut Reader { bytes: own.bytes, ..*reader }));
        }
        self.pages.insert(page.bounds.0, Stowed { page, joins_next: true });
        Ok(())
    }

    /// Reads what follows the start of a row's reference, which has so many parts.
    pub(super) fn read_reference(
        &mut self,
        reader: &mut Reader<'_>,
        parts: usize,
    ) -> Result<(), Error> {
        if let Some(before) = self.pages.values_mut().next_back() {
            before.joins_next =
                self.loaded.keys().next_back().is_none_or(|key| *key < before.last());
        }
        self.read_child(reader, parts).map(|()| self.end_joins())
    }

    fn end_joins(&mut self) {
        self.pages.values_mut().next_back().into_iter().for_each(|page| page.joins_next = false);
    }

    /// If the row is being evicted, stows all but short runs at either end.
    pub(super) fn stow(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let has_work = self.is_unpacked || self.loaded.len() >= MIN_PAGE;
        let Some((pager, _)) = writer.pages.filter(|_| has_work) else { return Ok(()) };
        if !pager.is_stowing.get() {
            pager.could_stow.set(true);
            return Ok(());
        }
        self.is_unpacked = false;
        let (mut pages, mut after) = (Vec::new(), Bound::Unbounded);
        for next in mem::take(&mut self.pages).into_values().map(Some).chain([None]) {
            let before = next.as_ref().map_or(Bound::Unbounded, |own| Bound::Excluded(own.first()));
            let len = self.loaded.range((after, before)).count();
            if len >= MIN_PAGE || (after != Bound::Unbounded && next.is_some()) {
                let run = self.loaded.extract_if((after, before), |_, _| true);
                for mut entries in cut(run, len, MIN_PAGE) {
                    let bounds = (entries[0].0, entries[entries.len() - 1].0);
                    pages.push(Stowed::new(writer, (entries.len(), 0), bounds, |writer| {
                        let entries = entries.iter_mut();
                        writer.each(entries, |own, (key, value)| write_entry(own, key, value))
                    })?);
                    pager.evicting(|| drop(entries));
                }
            }
            if let Some(next) = next {
                after = Bound::Excluded(next.last());
                pages.push(Stowed { joins_next: true, ..next });
            }
        }
        let mut height = 0;
        while pages.iter().any(|own| own.page.height >= height) {
            pages = Stowed::branches(pages, height, writer)?;
            height += 1;
        }
        self.pages = pages.into_iter().map(|page| (page.first(), page)).collect();
        self.end_joins();
        Ok(())
    }

    /// Writes the entries and the references to pages as one sequence, in the order of their keys.
    pub(super) fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let length = self.loaded.len() + self.pages.len();
        let mut entries = self.loaded.iter_mut().peekable();
        let mut pages = self.pages.values().peekable();
        let mut elements = (0..length).map(|_| {
            match entries.next_if(|(key, _)| pages.peek().is_none_or(|page| **key < page.first())) {
                Some((key, value)) => Element::Entry(key, value),
                None => Element::Page(pages.next().expect("both were counted")),
            }
        });
        if writer.excerpt.is_none() {
            return writer.each(elements, Element::write);
        }
        let mut shown = 0;
        writer.pick(length, |picker| {
            elements.try_for_each(|element| {
                let is_page = matches!(element, Element::Page(_));
                picker.offer(NEVER, |writer| Element::write(writer, element))?;
                shown += usize::from(is_page);
                ControlFlow::Continue(())
            })
        })?;
        // Each page that is left out has been counted as one element.
        let omitted: usize = self.pages.values().skip(shown).map(|own| own.page.len - 1).sum();
        writer.excerpt.iter_mut().for_each(|excerpt| excerpt.omitted += omitted);
        Ok(())
    }
}

impl<K: Copy + Data, V: Stored> Element<'_, K, V> {
    fn write(writer: &mut Writer<'_>, element: Self) -> Result<(), Error> {
        match element {
            Self::Entry(key, value) => write_entry(writer, key, value),
            Self::Page(page) => page.refer(writer),
        }
    }
}

#[inline]
pub(super) fn write_entry<K: Data>(
    writer: &mut Writer<'_>,
    key: &K,
    value: &mut impl Stored,
) -> Result<(), Error> {
    writer.sequence(2);
    writer.put(key)?;
    value.write(writer)
}
