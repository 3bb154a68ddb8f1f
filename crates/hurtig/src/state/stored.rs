//! How state becomes bytes and back.
//!
//! A key's row is its states one after another, each as its id and one value of the codec.

use std::{
    any::{Any, type_name},
    rc::Rc,
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

use super::{Ledger, NEVER, Pager, column::BoxedColumn, inspect::Excerpt};
use crate::basics::{
    codec::{Dictionary, FixedEncoder},
    data::Data,
    error::{Error, Result},
    handle::opaque_debug,
    key_hash::KeyHash,
    time::Timestamp,
};

/// An item of one of our collections has padding and spare capacity besides its values.
const PARTS_PER_ITEM: usize = 6;

/// The hash of a state's name, so that a row means the same in every version of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StateId(pub(super) u32);

impl StateId {
    /// Stands for all timers of a key, if some of them are in pages.
    pub(super) const PAGED_TIMERS: Self = Self(0);

    pub(super) fn of(name: &str) -> Self {
        Self((xxh3_64(name.as_bytes()) as u32).max(1))
    }
}

/// What is kept in state: a user's value, or something that holds such values.
pub(crate) trait Stored: Sized + 'static {
    /// Writes exactly one value.
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error>;

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error>;

    /// Brings all of it into memory.
    #[inline]
    fn gather(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

impl<T: Data> Stored for T {
    #[inline]
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        writer.put(self)
    }

    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.value()
    }
}

pub struct Writer<'a> {
    pub(super) encoder: &'a mut FixedEncoder,
    /// Where large collections put their pages, and the hash of their key. Without this, the pages
    /// that are in memory are written in line, which serves only to measure them.
    pub(super) pages: Option<(&'a Rc<Pager>, KeyHash)>,
    /// With this, collections write only their start, and change nothing.
    pub(super) excerpt: Option<&'a mut Excerpt>,
}

opaque_debug!(Writer<'a>, Reader<'a>);

impl<'a> Writer<'a> {
    #[inline]
    pub(super) fn new(encoder: &'a mut FixedEncoder) -> Self {
        Self { encoder, pages: None, excerpt: None }
    }

    #[inline]
    pub(crate) fn put<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.encoder.put(value)
    }

    /// How many bytes `put` would write.
    pub(super) fn size_of(&mut self, value: &impl Serialize) -> Result<usize, Error> {
        let start = self.encoder.bytes().len();
        self.put(value)?;
        Ok(self.encoder.bytes().drain(start..).len())
    }

    /// Makes one value of the next `length`.
    #[inline]
    pub(crate) fn sequence(&mut self, length: usize) {
        self.encoder.sequence(length);
    }

    pub(crate) fn each<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.sequence(items.len());
        // Our own collections mostly keep one item in line.
        self.encoder.add_parts(PARTS_PER_ITEM * items.len().saturating_sub(1));
        items.try_for_each(|item| write(self, item))
    }

    /// Like `each`, for items of which there may be too many for an excerpt.
    pub(super) fn elements<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        write: impl Fn(&mut Writer<'_>, T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.excerpt.is_none() {
            return self.each(items, |writer, item| write(writer, item));
        }
        self.pick(items.len(), |picker| {
            items.try_for_each(|item| picker.offer(NEVER, |writer| write(writer, item)))
        })
        .map(drop)
    }

    pub(crate) fn optional(&mut self, value: &mut Option<impl Stored>) -> Result<(), Error> {
        self.each(value.iter_mut(), |writer, value| value.write(writer))
    }

    /// A value, with the time of its last refresh if it can expire.
    #[inline]
    pub(super) fn stamped<V: Data>(&mut self, value: &V, stamp: Timestamp) -> Result<(), Error> {
        if stamp == NEVER { self.put(&(value,)) } else { self.put(&(value, stamp)) }
    }

    #[inline]
    pub(super) fn start_state(&mut self, id: StateId) {
        self.encoder.bytes().extend_from_slice(&id.0.to_le_bytes());
    }
}

pub struct Reader<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) dictionary: &'a Dictionary,
    pub(super) pager: Option<&'a Rc<Pager>>,
    /// Present in a restore, the only time at which bytes may be of another version of the job.
    pub(super) ledger: Option<&'a Ledger>,
    pub(super) upgrade: Option<&'a Upgrade>,
    /// A column for each state of a window.
    pub(super) window_columns: &'a [BoxedColumn],
}

/// What a restore does to one state, beyond matching fields by name.
#[derive(Default)]
pub(super) struct Upgrade {
    pub(super) migration: Option<Migration>,
    /// Present if the time to live has been switched on, off or to the other clock. It holds the
    /// stamp that all values get, unless there is no time yet.
    pub(super) restamp: Option<Option<Timestamp>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8], dictionary: &'a Dictionary) -> Self {
        Self { bytes, dictionary, pager: None, ledger: None, upgrade: None, window_columns: &[] }
    }

    /// Reads something that no migration is for.
    #[inline]
    pub(crate) fn take<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        self.dictionary.take(&mut self.bytes)
    }

    /// Reads a map's key. Its page was chosen by its hash, so its type must not have changed.
    pub(super) fn key<K: Data>(&mut self) -> Result<K, Error> {
        let start = self.bytes;
        let key = self.take()?;
        if let Some(pager) = self.pager.filter(|_| self.ledger.is_some()) {
            let mut encoder = pager.encoder.borrow_mut();
            encoder.bytes().clear();
            encoder.put(&key)?;
            if *encoder.bytes() != start[..start.len() - self.bytes.len()] {
                return Err(Error::invalid("the type of the map's keys has changed"));
            }
        }
        Ok(key)
    }

    /// Reads one of the values that the state holds.
    #[inline]
    pub(super) fn value<V: Data>(&mut self) -> Result<V, Error> {
        match self.upgrade.and_then(|upgrade| upgrade.migration.as_ref()) {
            Some(migration) => migration.apply(self),
            None => self.take(),
        }
    }

    /// Reads the start of a sequence, and returns its length.
    #[inline]
    pub(crate) fn sequence(&mut self) -> Result<usize, Error> {
        self.dictionary.sequence(&mut self.bytes)
    }

    pub(crate) fn each<T, C: FromIterator<T>>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<C, Error> {
        (0..self.sequence()?).map(|_| read(self)).collect()
    }

    pub(crate) fn optional<T: Stored>(&mut self) -> Result<Option<T>, Error> {
        (self.sequence()? > 0).then(|| T::read(self)).transpose()
    }

    #[inline]
    pub(super) fn stamped<V: Data>(&mut self) -> Result<(V, Timestamp), Error> {
        let has_stamp = self.sequence()? > 1;
        let value = self.value()?;
        let stamp = if has_stamp { self.take()? } else { NEVER };
        Ok((value, self.restamp()?.unwrap_or(stamp)))
    }

    #[inline]
    pub(super) fn restamp(&self) -> Result<Option<Timestamp>, Error> {
        let no_time = || {
            Error::invalid(
                "there is no watermark for its new time to live to count from; let the job run with \
             timestamps first",
            )
        };
        self.upgrade
            .and_then(|upgrade| upgrade.restamp)
            .map(|stamp| stamp.ok_or_else(no_time))
            .transpose()
    }

    /// The id of the row's next state, if there is one.
    #[inline]
    pub(super) fn next_state(&mut self) -> Option<StateId> {
        let (id, rest) = self.bytes.split_first_chunk()?;
        self.bytes = rest;
        Some(StateId(u32::from_le_bytes(*id)))
    }

    /// Has `read` read one state. If that returns false, the job does not have it any more.
    #[inline]
    pub(super) fn state(
        &mut self,
        id: StateId,
        read: impl FnOnce(&mut Self) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let outer = self.upgrade;
        self.upgrade = self.ledger.and_then(|ledger| ledger.upgrade(id));
        let is_read = read(self).map_err(|error| match self.ledger {
            Some(ledger) => ledger.unreadable(id, error),
            None => error,
        })?;
        self.upgrade = outer;
        if is_read { Ok(()) } else { self.take::<serde::de::IgnoredAny>().map(drop) }
    }
}

/// Turns the values of one version of a state into those of the current.
#[derive(Clone)]
pub(crate) struct Migration {
    pub(crate) operator: String,
    pub(crate) state: String,
    pub(crate) from_version: u32,
    /// A `Migrate<New>`.
    migrate: Arc<dyn Any + Send + Sync>,
    new_type: &'static str,
}

type Migrate<New> = Box<dyn Fn(&mut Reader<'_>) -> Result<New, Error> + Send + Sync>;

impl Migration {
    pub(crate) fn new<Old: Data, New: Data>(
        (operator, state): (&str, &str),
        from_version: u32,
        migrate: impl Fn(Old) -> Result<New> + Send + Sync + 'static,
    ) -> Self {
        let migrate: Migrate<New> = Box::new(move |reader| Ok(migrate(reader.take()?)?));
        let (operator, state) = (operator.to_owned(), state.to_owned());
        Self {
            operator,
            state,
            from_version,
            migrate: Arc::new(migrate),
            new_type: type_name::<New>(),
        }
    }

    #[cold]
    fn apply<V: Data>(&self, reader: &mut Reader<'_>) -> Result<V, Error> {
        let migrate = self.migrate.downcast_ref::<Migrate<V>>().ok_or_else(|| {
            let (given, held) = (self.new_type, type_name::<V>());
            Error::invalid(format!("its migration gives `{given}`, but it holds `{held}`"))
        })?;
        migrate(reader)
    }
}
