//! Map state.

use std::{borrow::Borrow, hash::Hash, mem};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    Cell, NEVER, Reader, Refresh, Writer,
    page_tree::{Content, Pages, Parts, Visit},
};
use crate::basics::{
    data::{Data, Key},
    error::{Error, Result},
    handle::opaque_debug,
    key_hash::KeyHash,
    time::Timestamp,
};

/// A bucket with more entries is split into pages of half as many.
const MAX_BUCKET: usize = 128;

/// On disk, so is one that is larger than this, because a change loads and rewrites all of it.
const MAX_BUCKET_BYTES: usize = 1 << 10;

/// A hash map has room for a few entries from its first on.
const EMPTY_BUCKET_PARTS: usize = 12;

/// The current key's [`MapState`](super::MapState). Its order is unspecified.
///
/// With the disk backend a map can be larger than memory. An entry loads only a few others with
/// it, and [`Self::for_each`] loads a part at a time.
pub struct Map<'a, K, V> {
    pub(super) cell: &'a mut MapCell<K, V>,
    pub(super) refresh: Refresh,
}

opaque_debug!(Map<'a, K, V>, MapCell<K, V>);

/// The entries are all in `own`, or all in `pages`, which are in the order of their hashes.
pub struct MapCell<K, V> {
    own: Bucket<K, V>,
    pages: Pages<Bucket<K, V>>,
    len: usize,
    /// No stamp is earlier.
    earliest: Timestamp,
}

type Bucket<K, V> = HashMap<K, (V, Timestamp)>;

impl<K: Key, V: Data> Map<'_, K, V> {
    /// The value of an entry.
    #[inline]
    pub fn get<Q>(&mut self, key: &Q) -> Result<Option<&V>, Error>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + Serialize + ?Sized,
    {
        Ok(self.entry(key, self.refresh.on_read)?.map(|value| &*value))
    }

    /// The value of an entry, to change.
    #[inline]
    pub fn get_mut<Q>(&mut self, key: &Q) -> Result<Option<&mut V>, Error>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + Serialize + ?Sized,
    {
        self.entry(key, true)
    }

    /// The value of an entry, to change. It is first set to `default()` if it is absent.
    #[inline]
    pub fn get_or_insert_with(
        &mut self,
        key: K,
        default: impl FnOnce() -> V,
    ) -> Result<&mut V, Error> {
        let (bucket, len) = self.cell.bucket_to_fill(&key, self.refresh)?;
        let (value, stamp) = bucket.entry(key).or_insert_with(|| {
            let value = default();
            *len += 1;
            (value, NEVER)
        });
        self.refresh.write(stamp);
        Ok(value)
    }

    /// Whether there is an entry.
    #[doc(alias = "contains")]
    pub fn contains_key<Q>(&mut self, key: &Q) -> Result<bool, Error>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + Serialize + ?Sized,
    {
        Ok(self.get(key)?.is_some())
    }

    /// Sets an entry, and returns the value that it had.
    #[doc(alias = "put")]
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>, Error> {
        let mut value = Some(value);
        let held = self.get_or_insert_with(key, || value.take().expect("it is called once"))?;
        Ok(value.map(|value| mem::replace(held, value)))
    }

    /// Removes an entry, and returns its value.
    pub fn remove<Q>(&mut self, key: &Q) -> Result<Option<V>, Error>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + Serialize + ?Sized,
    {
        let (bucket, len) = self.cell.bucket(key, Some(NEVER))?;
        let removed = bucket.remove(key).inspect(|_| *len -= 1);
        if *len == 0 {
            // An empty cell is not written, so nothing would refer to its pages.
            self.clear();
        }
        Ok(removed.map(|(value, _)| value))
    }

    /// The entries. They are all loaded.
    #[doc(alias = "entries")]
    pub fn iter(&mut self) -> Result<impl Iterator<Item = (&K, &V)>, Error> {
        self.refresh_all()?;
        let MapCell { own, pages, .. } = self.cell;
        let entries = pages.leaves()?.into_iter().flatten().chain(&*own);
        Ok(entries.map(|(key, (value, _))| (key, value)))
    }

    /// Visits the entries, until `visit` returns an error.
    pub fn for_each(&mut self, mut visit: impl FnMut(&K, &V) -> Result) -> Result {
        self.refresh_all()?;
        self.cell.visit(Visit::Read, |bucket| {
            bucket.iter().try_for_each(|(key, (value, _))| visit(key, value))
        })
    }

    /// Removes the entries that `keep` rejects. For a time to live, this only reads the others.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) -> Result<(), Error> {
        self.refresh_all()?;
        self.cell.visit(Visit::Change, |bucket| {
            bucket.retain(|key, (value, _)| keep(key, value));
            Ok(())
        })
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.cell.len
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.cell.is_empty()
    }

    /// Removes all entries.
    pub fn clear(&mut self) {
        *self.cell = MapCell::default();
    }

    #[inline]
    fn entry<Q>(&mut self, key: &Q, refreshes: bool) -> Result<Option<&mut V>, Error>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + Serialize + ?Sized,
    {
        let (bucket, _) = self.cell.bucket(key, refreshes.then_some(self.refresh.now))?;
        let Some((value, stamp)) = bucket.get_mut(key) else { return Ok(None) };
        if refreshes {
            self.refresh.write(stamp);
        }
        Ok(Some(value))
    }

    fn refresh_all(&mut self) -> Result<(), Error> {
        if !self.refresh.on_read {
            return Ok(());
        }
        self.cell.visit(Visit::Change, |bucket| {
            bucket.values_mut().for_each(|(_, stamp)| self.refresh.write(stamp));
            Ok(())
        })
    }
}

impl<K, V> Default for MapCell<K, V> {
    fn default() -> Self {
        Self { own: Bucket::default(), pages: Pages::default(), len: 0, earliest: NEVER }
    }
}

impl<K: Key, V: Data> MapCell<K, V> {
    /// The bucket that a key belongs in, and the map's length. A change comes with its stamp.
    #[inline]
    fn bucket(
        &mut self,
        key: &(impl Serialize + ?Sized),
        change: Option<Timestamp>,
    ) -> Result<(&mut Bucket<K, V>, &mut usize), Error> {
        self.earliest = self.earliest.min(change.unwrap_or(NEVER));
        if self.pages.is_empty() {
            return Ok((&mut self.own, &mut self.len));
        }
        Ok((self.pages.leaf_at(hash_of(key)?, change)?, &mut self.len))
    }

    /// With a time to live, buckets are kept small so that expiry searches only those that are due.
    #[inline]
    fn bucket_to_fill(
        &mut self,
        key: &K,
        refresh: Refresh,
    ) -> Result<(&mut Bucket<K, V>, &mut usize), Error> {
        if refresh.has_ttl() && self.bucket(key, Some(NEVER))?.0.len() > MAX_BUCKET {
            self.split(Some(hash_of(key)?), |_| Ok(MAX_BUCKET))?;
        }
        self.bucket(key, Some(refresh.now))
    }

    /// Splits the changed buckets, or only that of a hash, if they are longer than `max_len` says.
    fn split(
        &mut self,
        hash: Option<u32>,
        mut max_len: impl FnMut(&Bucket<K, V>) -> Result<usize, Error>,
    ) -> Result<(), Error> {
        let mut split = |bucket: &mut _| max_len(bucket).and_then(|most| split(bucket, most));
        if self.pages.is_empty() {
            split(&mut self.own).map(|parts| self.pages.extend(parts))
        } else {
            self.pages.split(hash, &mut split)
        }
    }

    fn visit<E: From<Error>>(
        &mut self,
        which: Visit,
        mut visit: impl FnMut(&mut Bucket<K, V>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (own, mut removed) = (self.own.len(), 0);
        let visited = self.pages.visit(which, &mut removed, &mut visit);
        let visited = visited.and_then(|()| visit(&mut self.own));
        self.len -= removed + own - self.own.len();
        if self.len == 0 {
            *self = Self::default();
        }
        self.find_earliest();
        visited
    }

    #[cold]
    fn write_excerpt(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        [2, 0].into_iter().for_each(|length| writer.sequence(length));
        let picked = writer.pick(self.len, |picker| {
            picker.offer_pages((&self.pages, &self.own), |picker, bucket| {
                bucket.iter().try_for_each(|entry| {
                    picker.offer(entry.1.1, |writer| write_entry(writer, entry))
                })
            })
        });
        picked.map(drop)
    }

    fn find_earliest(&mut self) {
        self.earliest = self.pages.earliest().min(self.own.earliest());
    }
}

/// Moves the entries into buckets of half of `max_len`, if there are more than that.
fn split<K: Key, V>(
    bucket: &mut Bucket<K, V>,
    max_len: usize,
) -> Result<Parts<Bucket<K, V>>, Error> {
    let mut parts = Parts::<Bucket<K, V>>::new();
    if bucket.len() > max_len {
        let hashed = mem::take(bucket).into_iter().map(|entry| Ok((hash_of(&entry.0)?, entry)));
        let mut entries = hashed.collect::<Result<Vec<_>, Error>>()?;
        entries.sort_unstable_by_key(|(hash, _)| *hash);
        let mut last = 0;
        for (hash, (key, value)) in entries {
            match parts.last_mut() {
                Some((_, part)) if part.len() <= max_len / 2 || hash == last => {
                    part.insert(key, value);
                }
                _ => parts.push((hash, Bucket::from_iter([(key, value)]))),
            }
            last = hash;
        }
    }
    Ok(parts)
}

#[inline]
fn write_entry<K: Key, V: Data>(
    writer: &mut Writer<'_>,
    (key, (value, stamp)): (&K, &(V, Timestamp)),
) -> Result<(), Error> {
    writer.sequence(2);
    writer.put(key)?;
    writer.stamped(value, *stamp)
}

fn hash_of(key: &(impl Serialize + ?Sized)) -> Result<u32, Error> {
    KeyHash::of(key).map(|hash| hash.0).map_err(Error::invalid)
}

impl<K: Key, V: Data> Cell for MapCell<K, V> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        if writer.excerpt.is_some() {
            return self.write_excerpt(writer);
        } else if let Some((pager, _)) = writer.pages {
            self.split(None, |bucket| match bucket.iter().next() {
                Some(sample) if pager.budget.is_some() && bucket.len() > 2 => {
                    Ok((MAX_BUCKET_BYTES / writer.size_of(&sample)?).max(2))
                }
                _ => Ok(MAX_BUCKET),
            })?;
        }
        writer.encoder.add_parts(EMPTY_BUCKET_PARTS);
        writer.sequence(2);
        self.pages.write(writer)?;
        self.own.write(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        let (pages, own) = (Pages::read(reader)?, Bucket::read(reader)?);
        let mut cell = Self { len: pages.stored_len() + own.len(), pages, own, earliest: NEVER };
        cell.find_earliest();
        Ok(cell)
    }

    #[inline]
    fn earliest(&self) -> Timestamp {
        self.earliest
    }

    fn expire(&mut self, cutoff: Timestamp) -> Result<(), Error> {
        self.visit(Visit::Due(cutoff), |bucket| {
            bucket.retain(|_, (_, stamp)| *stamp > cutoff);
            Ok(())
        })
    }
}

impl<K: Key, V: Data> Content for Bucket<K, V> {
    fn len(&self) -> usize {
        self.len()
    }

    fn earliest(&self) -> Timestamp {
        self.values().map(|(_, stamp)| *stamp).min().unwrap_or(NEVER)
    }

    fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        writer.each(self.iter(), write_entry)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.each(|reader| {
            reader.sequence()?;
            Ok((reader.key()?, reader.stamped()?))
        })
    }
}
