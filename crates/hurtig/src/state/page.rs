//! The parts of a large list or map, which are stored and loaded one by one.
//!
//! A row holds only references to its pages. So a checkpoint writes just those that have changed,
//! and the disk backend loads just those that are used. [`paged_map`](super::paged_map) has pages in
//! the same store.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashSet,
    mem,
    rc::Rc,
};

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
    /// While a restore leaves state behind: the keys of the pages that rows refer to.
    pub(super) claimed: RefCell<Option<HashSet<Vec<u8>>>>,
    next_id: Cell<u64>,
}

impl Pager {
    pub(super) fn new(store: Store, dictionary: Dictionary, budget: Option<usize>) -> Rc<Self> {
        let (store, encoder) = (RefCell::new(store), RefCell::new(FixedEncoder::new(dictionary)));
        let (is_evicting, is_stowing, could_stow, has_pages) = Default::default();
        let (changes, window_columns, loaded_bytes, claimed) = Default::default();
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
            claimed,
            next_id,
        })
    }

    pub(super) fn dictionary(&self) -> Rc<Dictionary> {
        Rc::clone(self.encoder.borrow().dictionary())
    }

    /// The pages that `body` drops stay in the store.
    pub(super) fn evicting<R>(&self, body: impl FnOnce() -> R) -> R {
        self.is_evicting.set(true);
        let result = body();
        self.is_evicting.set(false);
        result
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

pub(super) trait Content: Sized {
    fn len(&self) -> usize;
    /// The earliest stamp.
    fn earliest(&self) -> Timestamp;
    fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error>;
    fn read(reader: &mut Reader<'_>) -> Result<Self, Error>;
}

pub(super) struct Page<C> {
    content: Option<C>,
    /// That of the content, while it is not loaded.
    len: usize,
    /// No stamp in it is earlier.
    pub(super) earliest: Timestamp,
    /// In a map, the least hash that belongs here.
    pub(super) first_hash: u32,
    home: Option<Home>,
    is_changed: bool,
}

/// A page's place in the store, which is freed when this is dropped.
pub(super) struct Home {
    pager: Rc<Pager>,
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

    /// Reads the first two parts of a reference.
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let pager = reader.pager.expect("only keyed state has pages");
        Ok(Self::new(pager, reader.take()?, reader.take()?))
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

    /// Like `get`, for a page that is to stay in memory.
    pub(super) fn fetch(&self) -> Result<Vec<u8>, Error> {
        self.get().inspect(|bytes| self.pager.loaded_bytes.update(|loaded| loaded + bytes.len()))
    }

    pub(super) fn load<R>(
        &self,
        read: impl FnOnce(&mut Reader<'_>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (bytes, dictionary) = (self.fetch()?, self.pager.dictionary());
        let window_columns = self.pager.window_columns.get().map_or(&[][..], Vec::as_slice);
        read(&mut Reader {
            pager: Some(&self.pager),
            window_columns,
            ..Reader::new(&bytes, &dictionary)
        })
    }

    fn key(&self) -> [u8; 9] {
        page_key(self.id)
    }

    fn put(&self, value: Option<&[u8]>) {
        self.pager.changes.borrow_mut().put(Entry { hash: self.hash, key: &self.key(), value });
    }

    fn get(&self) -> Result<Vec<u8>, Error> {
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

impl<C: Content> Page<C> {
    pub(super) fn new(content: C, first_hash: u32) -> Self {
        let (len, earliest) = (content.len(), content.earliest());
        Self { content: Some(content), len, earliest, first_hash, home: None, is_changed: true }
    }

    pub(super) fn len(&self) -> usize {
        self.content.as_ref().map_or(self.len, C::len)
    }

    pub(super) fn loaded(&self) -> Option<&C> {
        self.content.as_ref()
    }

    pub(super) fn changed(&self) -> Option<&C> {
        self.loaded().filter(|_| self.is_changed)
    }

    /// The content, which is stored again if `changes` is set.
    #[inline]
    pub(super) fn open(&mut self, changes: bool) -> Result<&mut C, Error> {
        self.is_changed |= changes;
        match &mut self.content {
            Some(content) => Ok(content),
            absent => Ok(absent.insert(Self::load(self.home.as_ref())?)),
        }
    }

    /// Like `open`, and lets go of a page that was loaded only to be read.
    pub(super) fn visit<E: From<Error>>(
        &mut self,
        changes: bool,
        visit: impl FnOnce(&mut C) -> Result<(), E>,
    ) -> Result<(), E> {
        let (was_loaded, len) = (self.content.is_some(), self.len());
        let counted = self.home.as_ref().map(|home| home.pager.loaded_bytes.get());
        let content = self.open(changes)?;
        visit(content)?;
        let (is_shorter, earliest) = (content.len() != len, content.earliest());
        self.is_changed |= is_shorter;
        self.earliest = earliest;
        if let Some((home, counted)) =
            self.home.as_ref().zip(counted).filter(|_| !was_loaded && !self.is_changed)
        {
            self.content = None;
            home.pager.loaded_bytes.set(counted);
        }
        Ok(())
    }

    /// Shows the content, and leaves no trace.
    pub(super) fn peek<R>(&self, look: impl FnOnce(&C) -> R) -> Result<R, Error> {
        if let Some(content) = &self.content {
            return Ok(look(content));
        }
        let home = self.home.as_ref().expect("a page is in memory or in the store");
        C::read(&mut Reader::new(&home.get()?, &home.pager.dictionary())).map(|own| look(&own))
    }

    pub(super) fn into_content(mut self) -> Result<C, Error> {
        self.content.take().map_or_else(|| Self::load(self.home.as_ref()), Ok)
    }

    #[cold]
    fn load(home: Option<&Home>) -> Result<C, Error> {
        home.expect("a page is in memory or in the store").load(C::read)
    }

    pub(super) fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let Some((pager, key)) = writer.pages else {
            return self.content.as_ref().map_or(Ok(()), |content| content.write(writer));
        };
        let home = self.home.get_or_insert_with(|| Home::reserve(pager, key));
        if let Some(content) = self.content.as_ref().filter(|_| mem::take(&mut self.is_changed)) {
            home.store(writer, |writer| content.write(writer))?;
            self.len = content.len();
        }
        writer.put(&(home.hash, home.id, self.len, self.earliest, self.first_hash))
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        let home = Home::read(reader)?;
        let (len, earliest, first_hash) = (reader.take()?, reader.take()?, reader.take()?);
        let mut page =
            Self { content: None, len, earliest, first_hash, home: None, is_changed: false };
        if let Some(ledger) = reader.ledger {
            // A restore must find every mistake, and leave nothing in an older form.
            let (old, pager) = (home.get()?, &home.pager);
            pager
                .claimed
                .borrow_mut()
                .iter_mut()
                .for_each(|keys| keys.extend([home.key().to_vec()]));
            let content = C::read(&mut Reader { bytes: &old, ..*reader })?;
            let mut encoder = pager.encoder.borrow_mut();
            encoder.bytes().clear();
            content.write(&mut Writer::new(&mut encoder))?;
            if !is_unchanged(&old, encoder.bytes(), ledger.has_upgrades()) {
                home.put(Some(encoder.bytes()));
            }
            if pager.budget.is_some_and(|budget| pager.changes.borrow().bytes() > budget / 4) {
                pager.write_out()?;
            }
            page.earliest = reader.restamp()?.unwrap_or(earliest);
            page.content = pager.budget.is_none().then_some(content);
        }
        page.home = Some(home);
        Ok(page)
    }
}
