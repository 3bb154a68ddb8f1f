//! What a [`SmallMap`](super::SmallMap) becomes when it is large.
//!
//! When the disk backend evicts its row, runs of entries are *stowed* as pages, so that the next
//! record of the key loads only the run that it needs. A page that is loaded leaves the store, and
//! its entries are the row's own again.

use std::{
    collections::BTreeMap,
    mem,
    ops::{Bound, ControlFlow},
};

use super::{NEVER, Reader, Stored, Writer, page::Home};
use crate::basics::{data::Data, error::Error};

/// No shorter run is worth a page. Longer maps have pages of about the root of their length, which
/// balances loading one against loading the row's list of all.
const MIN_PAGE: usize = 32;

/// The length of the sequence by which a row refers to a page. That of an entry is 2.
pub(super) const REFERENCE_PARTS: usize = 5;

pub(crate) struct PagedMap<K, V> {
    /// None of these is within a page's range of keys.
    loaded: BTreeMap<K, V>,
    /// In the order of their keys.
    pages: Vec<Stowed<K>>,
}

struct Stowed<K> {
    first: K,
    last: K,
    len: usize,
    /// Whether the keys up to the next page belong here too, as nothing lies between the two.
    joins_next: bool,
    home: Home,
}

enum Element<'a, K, V> {
    Entry(&'a K, &'a mut V),
    Page(&'a Stowed<K>),
}

impl<K: Ord + Copy + Data, V: Stored> PagedMap<K, V> {
    pub(super) fn new(loaded: BTreeMap<K, V>) -> Box<Self> {
        Box::new(Self { loaded, pages: Vec::new() })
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
        let stowed = self.pages.first().map(|page| page.first);
        self.loaded.keys().next().copied().into_iter().chain(stowed).min()
    }

    pub(super) fn last_key_up_to(&mut self, bound: K) -> Option<K> {
        let page = self.page_up_to(bound).map(|index| (index, self.pages[index].last));
        if let Some((index, _)) = page.filter(|(_, last)| *last > bound) {
            self.load(index);
        }
        let stowed = page.map(|(_, last)| last).filter(|last| *last <= bound);
        self.loaded.range(..=bound).next_back().map(|(key, _)| *key).max(stowed)
    }

    pub(super) fn pop_first_if(&mut self, test: impl FnOnce(K) -> bool) -> Option<(K, V)> {
        let first = self.first_key().filter(|first| test(*first))?;
        if self.pages.first().is_some_and(|page| page.first == first) {
            self.load(0);
        }
        self.loaded.pop_first()
    }

    /// The entries in memory, among which this key is or belongs. Until the next eviction, asking
    /// for the same key loads nothing more.
    pub(super) fn around(&mut self, key: K) -> &mut BTreeMap<K, V> {
        let holds_it = |page: &Stowed<K>| page.joins_next || key <= page.last;
        if let Some(index) = self.page_up_to(key).filter(|&index| holds_it(&self.pages[index])) {
            self.load(index);
        }
        &mut self.loaded
    }

    pub(super) fn range(&mut self, first: K, last: K) -> impl Iterator<Item = (&K, &V)> {
        while let Some(index) = self.page_up_to(last).filter(|&own| self.pages[own].last >= first) {
            self.load(index);
        }
        self.loaded.range(first..=last)
    }

    /// The last page that does not start after `key`.
    fn page_up_to(&self, key: K) -> Option<usize> {
        self.pages.partition_point(|page| page.first <= key).checked_sub(1)
    }

    /// Timers are set and deleted through calls that cannot fail, and the job must not go on
    /// without them. So a failure unwinds, and fails the operator like any panic.
    #[cold]
    fn load(&mut self, index: usize) {
        let page = self.pages.remove(index);
        self.pages[..index].last_mut().into_iter().for_each(|own| own.joins_next = false);
        if let Err(error) = page.home.load(|reader| self.read_page(reader)) {
            panic!("cannot load a key's timers, windows or joined records: {error}");
        }
    }

    fn read_page(&mut self, reader: &mut Reader<'_>) -> Result<(), Error> {
        for _ in 0..reader.sequence()? {
            reader.sequence()?;
            self.loaded.insert(reader.take()?, V::read(reader)?);
        }
        Ok(())
    }

    /// Reads what follows the start of a reference. A restore loads the page at once, since it must
    /// find every mistake, and leave nothing in an older form.
    pub(super) fn read_reference(&mut self, reader: &mut Reader<'_>) -> Result<(), Error> {
        let home = Home::read(reader)?;
        let (len, first, last) = (reader.take()?, reader.take()?, reader.take()?);
        if reader.ledger.is_some() {
            return self.read_page(&mut Reader { bytes: &home.fetch()?, ..*reader });
        }
        if let Some(before) = self.pages.last_mut() {
            before.joins_next = self.loaded.keys().next_back().is_none_or(|key| *key < before.last);
        }
        self.pages.push(Stowed { first, last, len, joins_next: false, home });
        Ok(())
    }

    /// If the row is being evicted, stows all but short runs at either end.
    pub(super) fn stow(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let Some((pager, key)) = writer.pages else { return Ok(()) };
        if !pager.is_stowing.get() {
            pager.could_stow.update(|could| could || self.loaded.len() >= MIN_PAGE);
            return Ok(());
        }
        let len = self.loaded.len() + self.pages.iter().map(|page| page.len).sum::<usize>();
        let (page_len, mut after) = (MIN_PAGE.max(len.isqrt()), Bound::Unbounded);
        let mut old = mem::take(&mut self.pages).into_iter();
        loop {
            let next = old.next();
            let before = next.as_ref().map_or(Bound::Unbounded, |page| Bound::Excluded(page.first));
            let is_inner = after != Bound::Unbounded && next.is_some();
            let mut left = self.loaded.range((after, before)).count();
            let mut run = self.loaded.extract_if((after, before), |_, _| true);
            while left >= if is_inner { 1 } else { page_len } {
                let mut entries: Vec<_> =
                    run.by_ref().take(left / (left / page_len).max(1)).collect();
                let (home, len) = (Home::reserve(pager, key), entries.len());
                let (first, last) = (entries[0].0, entries[len - 1].0);
                home.store(writer, |writer| {
                    writer
                        .each(entries.iter_mut(), |own, (key, value)| write_entry(own, key, value))
                })?;
                pager.evicting(|| drop(entries));
                self.pages.push(Stowed { first, last, len, joins_next: true, home });
                left -= len;
            }
            let Some(page) = next else { break };
            after = Bound::Excluded(page.last);
            self.pages.push(Stowed { joins_next: true, ..page });
        }
        self.pages.last_mut().into_iter().for_each(|page| page.joins_next = false);
        Ok(())
    }

    /// Writes the entries and the references to pages as one sequence, in the order of their keys.
    pub(super) fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let length = self.loaded.len() + self.pages.len();
        let (mut entries, mut pages) = (self.loaded.iter_mut().peekable(), &self.pages[..]);
        let mut elements = (0..length).map(|_| {
            let is_next = |key: &K| pages.first().is_none_or(|page| *key < page.first);
            match entries.next_if(|(key, _)| is_next(key)) {
                Some((key, value)) => Element::Entry(key, value),
                None => Element::Page(pages.split_off_first().expect("both were counted")),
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
        let omitted: usize = self.pages[shown..].iter().map(|page| page.len - 1).sum();
        writer.excerpt.iter_mut().for_each(|excerpt| excerpt.omitted += omitted);
        Ok(())
    }
}

impl<K: Data, V: Stored> Element<'_, K, V> {
    fn write(writer: &mut Writer<'_>, element: Self) -> Result<(), Error> {
        match element {
            Self::Entry(key, value) => write_entry(writer, key, value),
            Self::Page(Stowed { first, last, len, home, .. }) => {
                writer.put(&(home.hash, home.id, len, first, last))
            }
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
