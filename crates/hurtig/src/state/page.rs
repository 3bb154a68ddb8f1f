//! The parts of a large collection, which are stored and loaded one by one.
//!
//! A row holds only references to its pages. So a checkpoint writes just those that have changed,
//! and the disk backend loads just those that are used. A *leaf* has a part of the collection. A
//! *branch* has references to lower pages, so that no row or page grows with the collection.
//!
//! Lists and maps keep their pages in a [`page_tree`](super::page_tree), and what is sorted in a
//! [`paged_map`](super::paged_map).

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashSet,
    iter,
    rc::Rc,
};

use foldhash::HashMap;
use serde::{Serialize, de::DeserializeOwned};

use super::{Reader, Writer, column::BoxedColumn};
use crate::{
    basics::{
        codec::{Dictionary, FixedEncoder},
        error::Error,
        ids::random,
        key_hash::KeyHash,
        time::Timestamp,
    },
    store::{Changes, Entry, Store},
};

/// Starts the key of a page. No value of the codec, and so no user's key, starts with it.
pub(super) const PAGE_PREFIX: u8 = 0xFF;

/// A new branch has this many children, or up to twice as many.
pub(super) const FAN_OUT: usize = 16;

/// The length of the sequence that refers to a leaf. A branch's has its height besides.
pub(super) const REFERENCE_PARTS: usize = 5;

pub(crate) fn page_key(id: u64) -> [u8; 9] {
    let mut key = [PAGE_PREFIX; 9];
    key[1..].copy_from_slice(&id.to_le_bytes());
    key
}

/// An instance's store, shared between its table and its pages.
pub(super) struct Pager {
    pub(super) store: RefCell<Store>,
    pub(super) encoder: RefCell<FixedEncoder>,
    /// What the store has yet to get.
    pub(super) changes: RefCell<Changes>,
    /// With the disk backend, the memory that the instance may use.
    pub(super) budget: Option<usize>,
    /// While this is set, a page that is dropped is only leaving memory.
    pub(super) is_evicting: Cell<bool>,
    /// Whether the rows that are written are about to leave memory.
    pub(super) is_stowing: Cell<bool>,
    /// Whether the row that has just been written would have been stowed then.
    pub(super) could_stow: Cell<bool>,
    /// For the windows in pages: see [`Reader`]. They are here from the first eviction on.
    pub(super) window_columns: OnceCell<Vec<BoxedColumn>>,
    pub(super) has_pages: Cell<bool>,
    /// The size of the pages that have been loaded since the last eviction.
    pub(super) loaded_bytes: Cell<usize>,
    /// The same for each key group, which is all that a page knows of its key.
    loaded_by_group: RefCell<HashMap<u32, usize>>,
    /// While a restore leaves state behind: the keys of the pages that rows refer to.
    pub(super) claimed: RefCell<Option<HashSet<Vec<u8>>>>,
    /// Branches that were dropped while their children were not in memory.
    pub(super) abandoned: RefCell<Vec<(u32, u64)>>,
    next_id: Cell<u64>,
}

impl Pager {
    pub(super) fn new(store: Store, dictionary: Dictionary, budget: Option<usize>) -> Rc<Self> {
        let (store, encoder) = (RefCell::new(store), RefCell::new(FixedEncoder::new(dictionary)));
        let (is_evicting, is_stowing, could_stow, has_pages) = Default::default();
        let (changes, window_columns, loaded_bytes, claimed, abandoned) = Default::default();
        let next_id = Cell::new(random());
        Rc::new(Self {
            store,
            encoder,
            changes,
            budget,
            is_evicting,
            is_stowing,
            could_stow,
            window_columns,
            has_pages,
            loaded_bytes,
            loaded_by_group: RefCell::default(),
            claimed,
            abandoned,
            next_id,
        })
    }

    pub(super) fn dictionary(&self) -> Rc<Dictionary> {
        Rc::clone(self.encoder.borrow().dictionary())
    }

    /// The pages that `body` drops stay in the store.
    pub(super) fn evicting<R>(&self, body: impl FnOnce() -> R) -> R {
        let outer = self.is_evicting.replace(true);
        let result = body();
        self.is_evicting.set(outer);
        result
    }

    /// The share of `loaded_bytes` that may be this key's.
    pub(super) fn loaded_for(&self, key: KeyHash) -> usize {
        self.loaded_by_group.borrow().get(&key.in_group_of(0)).copied().unwrap_or(0)
    }

    pub(super) fn forget_loads(&self) {
        self.loaded_bytes.set(0);
        self.loaded_by_group.borrow_mut().clear();
    }

    /// Removes the pages below the abandoned branches.
    pub(super) fn free_abandoned(self: &Rc<Self>) -> Result<(), Error> {
        let mut branches = self.abandoned.take();
        while let Some((hash, id)) = branches.pop() {
            let branch = Home::new(self, hash, id);
            let children = branch.peek(|reader| {
                reader.each::<_, Vec<_>>(|reader| {
                    let parts = reader.sequence()?;
                    Reference::<Timestamp, u32>::read(reader, parts)
                })
            })?;
            for Reference { home, height, .. } in children {
                branches.extend((height > 0).then_some((home.hash, home.id)));
            }
        }
        Ok(())
    }

    /// Hands the changes to the store, and has them written so that they can be read back.
    pub(super) fn write_out(&self) -> Result<(), Error> {
        let mut store = self.store.borrow_mut();
        store.add(self.changes.take())?;
        store.settle()
    }
}

/// Whether stored bytes that were decoded and encoded again can stay as they are. A hash map's
/// entries come in another order each time, which is no change.
pub(super) fn is_unchanged(old: &[u8], new: &[u8], has_upgrades: bool) -> bool {
    let counts = |bytes: &[u8]| {
        let mut counts = [0_usize; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    };
    old == new || (!has_upgrades && old.len() == new.len() && counts(old) == counts(new))
}

/// Cuts `len` items into runs of `least` or up to twice as many, or into one that is shorter.
pub(super) fn cut<T>(
    mut items: impl Iterator<Item = T>,
    mut len: usize,
    least: usize,
) -> impl Iterator<Item = Vec<T>> {
    iter::from_fn(move || {
        let own = Some(len / (len / least).max(1)).filter(|&own| own > 0)?;
        len -= own;
        Some(items.by_ref().take(own).collect())
    })
}

/// What a row or a branch knows of a page.
pub(super) struct Reference<A, B> {
    pub(super) home: Home,
    /// How many items are in or below the page.
    pub(super) len: usize,
    /// What the collection needs in order to choose a page without loading it.
    pub(super) bounds: (A, B),
    /// It is 0 for a leaf, and falls from each branch to its children.
    pub(super) height: u8,
}

impl<A: DeserializeOwned, B: DeserializeOwned> Reference<A, B> {
    /// Reads what follows the start of its sequence, which has so many parts.
    pub(super) fn read(reader: &mut Reader<'_>, parts: usize) -> Result<Self, Error> {
        let pager = reader.pager.expect("only keyed state has pages");
        let home = Home::new(pager, reader.take()?, reader.take()?);
        let (len, bounds) = (reader.take()?, (reader.take()?, reader.take()?));
        let height = if parts > REFERENCE_PARTS { reader.take()? } else { 0 };
        Ok(Self { home, len, bounds, height })
    }
}

/// A page's place in the store, which is freed when this is dropped.
pub(super) struct Home {
    pub(super) pager: Rc<Pager>,
    pub(super) hash: u32,
    pub(super) id: u64,
}

impl Home {
    fn new(pager: &Rc<Pager>, hash: u32, id: u64) -> Self {
        pager.has_pages.set(true);
        Self { pager: Rc::clone(pager), hash, id }
    }

    /// A new place, for a page of this key.
    pub(super) fn reserve(pager: &Rc<Pager>, key: KeyHash) -> Self {
        let id = pager.next_id.replace(pager.next_id.get().wrapping_add(1));
        Self::new(pager, KeyHash::in_group_of(key, id), id)
    }

    /// Writes a [`Reference`].
    pub(super) fn refer(
        &self,
        writer: &mut Writer<'_>,
        (len, height): (usize, u8),
        (first, second): (impl Serialize, impl Serialize),
    ) -> Result<(), Error> {
        match height {
            0 => writer.put(&(self.hash, self.id, len, first, second)),
            _ => writer.put(&(self.hash, self.id, len, first, second, height)),
        }
    }

    /// Stores what `write` writes, which does not become part of the row.
    pub(super) fn store(
        &self,
        writer: &mut Writer<'_>,
        write: impl FnOnce(&mut Writer<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = writer.encoder.bytes().len();
        write(writer)?;
        self.put(Some(&writer.encoder.bytes()[start..]));
        writer.encoder.bytes().truncate(start);
        Ok(())
    }

    /// Like `peek`, for a page that is to stay in memory.
    pub(super) fn load<R>(
        &self,
        read: impl FnOnce(&mut Reader<'_>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.peek(|reader| {
            self.count_loaded(self.pager.loaded_bytes.get() + reader.bytes.len());
            read(reader)
        })
    }

    /// Sets the pager's `loaded_bytes`, and puts the difference down to this page's key.
    pub(super) fn count_loaded(&self, total: usize) {
        let mut groups = self.pager.loaded_by_group.borrow_mut();
        let own = groups.entry(KeyHash(self.hash).in_group_of(0)).or_default();
        *own = *own + total - self.pager.loaded_bytes.replace(total);
    }

    pub(super) fn peek<R>(
        &self,
        read: impl FnOnce(&mut Reader<'_>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (bytes, dictionary) = (self.get()?, self.pager.dictionary());
        let window_columns = self.pager.window_columns.get().map_or(&[][..], Vec::as_slice);
        read(&mut Reader {
            pager: Some(&self.pager),
            window_columns,
            ..Reader::new(&bytes, &dictionary)
        })
    }

    pub(super) fn key(&self) -> [u8; 9] {
        page_key(self.id)
    }

    pub(super) fn put(&self, value: Option<&[u8]>) {
        self.pager.changes.borrow_mut().put(Entry { hash: self.hash, key: &self.key(), value });
    }

    pub(super) fn get(&self) -> Result<Vec<u8>, Error> {
        let mut store = self.pager.store.borrow_mut();
        let bytes = store.get(self.hash, &self.key())?;
        Ok(bytes.ok_or_else(|| Error::invalid("a page of its state is missing"))?.to_vec())
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if !self.pager.is_evicting.get() {
            self.put(None);
        }
    }
}
