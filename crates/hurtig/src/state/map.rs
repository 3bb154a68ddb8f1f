//! Map state.

use std::{borrow::Borrow, cmp::Reverse, collections::BinaryHeap, hash::Hash, mem};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    Cell, NEVER, Reader, Refresh, Writer,
    page::{Content, Page},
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
const MAX_BUCKET_BYTES: usize = 3 << 10;

/// That size grows once a map's list of pages, which is loaded whole, has a page for so many bytes
/// of the budget.
const BUDGET_PER_PAGE: usize = 1 << 10;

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
    pages: Vec<Page<Bucket<K, V>>>,
    /// Each page that has a stamp, by its first hash, at its earliest stamp. Others are stale.
    due: BinaryHeap<Reverse<(Timestamp, u32)>>,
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
        pages.iter_mut().try_for_each(|page| page.open(false).map(drop))?;
        let entries = pages.iter().filter_map(Page::loaded).flatten().chain(&*own);
        Ok(entries.map(|(key, (value, _))| (key, value)))
    }

    /// Visits the entries, until `visit` returns an error.
    pub fn for_each(&mut self, mut visit: impl FnMut(&K, &V) -> Result) -> Result {
        self.refresh_all()?;
        self.cell.visit(false, |bucket| {
            bucket.iter().try_for_each(|(key, (value, _))| visit(key, value))
        })
    }

    /// Removes the entries that `keep` rejects. For a time to live, this only reads the others.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) -> Result<(), Error> {
        self.refresh_all()?;
        self.cell.visit(true, |bucket| {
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
        self.cell.visit(true, |bucket| {
            bucket.values_mut().for_each(|(_, stamp)| self.refresh.write(stamp));
            Ok(())
        })
    }
}

impl<K, V> Default for MapCell<K, V> {
    fn default() -> Self {
        Self {
            own: Bucket::default(),
            pages: Vec::new(),
            due: BinaryHeap::new(),
            len: 0,
            earliest: NEVER,
        }
    }
}

impl<K: Key, V: Data> MapCell<K, V> {
    fn page_of(&self, key: &(impl Serialize + ?Sized)) -> Result<Option<usize>, Error> {
        if self.pages.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.page_at(hash_of(key)?)))
    }

    fn page_at(&self, hash: u32) -> usize {
        self.pages.partition_point(|page| page.first_hash <= hash).saturating_sub(1)
    }

    /// The bucket that a key belongs in, and the map's length. A change comes with its stamp.
    #[inline]
    fn bucket(
        &mut self,
        key: &(impl Serialize + ?Sized),
        change: Option<Timestamp>,
    ) -> Result<(&mut Bucket<K, V>, &mut usize), Error> {
        let stamp = change.unwrap_or(NEVER);
        self.earliest = self.earliest.min(stamp);
        let Some(index) = self.page_of(key)? else { return Ok((&mut self.own, &mut self.len)) };
        let page = &mut self.pages[index];
        if stamp < page.earliest {
            page.earliest = stamp;
            self.due.extend(due(page));
        }
        Ok((page.open(change.is_some())?, &mut self.len))
    }

    /// With a time to live, buckets are kept small so that expiry searches only those that are due.
    #[inline]
    fn bucket_to_fill(
        &mut self,
        key: &K,
        refresh: Refresh,
    ) -> Result<(&mut Bucket<K, V>, &mut usize), Error> {
        if refresh.has_ttl() {
            self.split(self.page_of(key)?, MAX_BUCKET)?;
        }
        self.bucket(key, Some(refresh.now))
    }

    /// Splits the buckets in memory that have grown too large to be stored as one.
    fn split_all(&mut self, writer: &mut Writer<'_>, budget: Option<usize>) -> Result<(), Error> {
        self.pages.retain(|page| page.len() > 0);
        let pages = self.pages.len();
        let max_bytes = budget.map(|budget| {
            MAX_BUCKET_BYTES.max(MAX_BUCKET_BYTES * pages * BUDGET_PER_PAGE / budget.max(1))
        });
        for page in (0..pages).rev().map(Some).chain([None]) {
            let bucket = page.map_or(Some(&self.own), |index| self.pages[index].changed());
            if let Some(sample) =
                bucket.filter(|bucket| bucket.len() > 1).and_then(|bucket| bucket.iter().next())
            {
                let fitting =
                    max_bytes.map(|bytes| writer.size_of(&sample).map(|size| bytes / size));
                self.split(page, fitting.transpose()?.unwrap_or(MAX_BUCKET).max(2))?;
            }
        }
        Ok(())
    }

    /// Splits a page, or else the own bucket, if it has more than `max_len` entries.
    fn split(&mut self, page: Option<usize>, max_len: usize) -> Result<(), Error> {
        if page.map_or(self.own.len(), |index| self.pages[index].len()) <= max_len {
            return Ok(());
        }
        let (mut first_hash, bucket) = match page {
            Some(index) => (self.pages[index].first_hash, mem::take(self.pages[index].open(true)?)),
            None => (0, mem::take(&mut self.own)),
        };
        let hashed = bucket.into_iter().map(|entry| Ok((hash_of(&entry.0)?, entry)));
        let mut entries = hashed.collect::<Result<Vec<_>, Error>>()?;
        entries.sort_unstable_by_key(|(hash, _)| *hash);
        let (mut pages, mut bucket, mut last) = (Vec::new(), Bucket::default(), 0);
        for (hash, (key, value)) in entries {
            if bucket.len() > max_len / 2 && hash != last {
                pages.push(Page::new(mem::take(&mut bucket), mem::replace(&mut first_hash, hash)));
            }
            first_hash = first_hash.min(hash);
            bucket.insert(key, value);
            last = hash;
        }
        pages.push(Page::new(bucket, first_hash));
        self.due.extend(pages.iter().filter_map(due));
        self.pages.splice(page.map_or(0..0, |index| index..index + 1), pages);
        Ok(())
    }

    fn visit<E: From<Error>>(
        &mut self,
        changes: bool,
        mut visit: impl FnMut(&mut Bucket<K, V>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.pages.iter_mut().try_for_each(|page| page.visit(changes, &mut visit))?;
        visit(&mut self.own)?;
        self.sum_up();
        Ok(())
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

    fn sum_up(&mut self) {
        self.pages.retain(|page| page.len() > 0);
        self.len = self.pages.iter().map(Page::len).sum::<usize>() + self.own.len();
        self.due = self.pages.iter().filter_map(due).collect();
        self.find_earliest();
    }

    fn find_earliest(&mut self) {
        self.earliest = self.due.peek().map_or(NEVER, |first| first.0.0).min(self.own.earliest());
    }
}

fn due<C>(page: &Page<C>) -> Option<Reverse<(Timestamp, u32)>> {
    (page.earliest != NEVER).then_some(Reverse((page.earliest, page.first_hash)))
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
            self.split_all(writer, pager.budget)?;
        }
        writer.encoder.add_parts(EMPTY_BUCKET_PARTS);
        writer.sequence(2);
        writer.each(self.pages.iter_mut(), |writer, page| page.write(writer))?;
        self.own.write(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        let pages = reader.each(Page::read)?;
        let mut cell = Self { pages, own: Bucket::read(reader)?, ..Self::default() };
        cell.sum_up();
        Ok(cell)
    }

    #[inline]
    fn earliest(&self) -> Timestamp {
        self.earliest
    }

    fn expire(&mut self, cutoff: Timestamp) -> Result<(), Error> {
        let mut expired = 0;
        let mut expire = |bucket: &mut Bucket<K, V>| {
            expired += bucket.extract_if(|_, (_, stamp)| *stamp <= cutoff).count();
            Ok::<_, Error>(())
        };
        while let Some(&Reverse((_, hash))) = self.due.peek().filter(|first| first.0.0 <= cutoff) {
            self.due.pop();
            let index = self.page_at(hash);
            if let Some(page) = self.pages.get_mut(index).filter(|page| page.earliest <= cutoff) {
                page.visit(false, &mut expire)?;
                self.due.extend(due(page));
            }
        }
        expire(&mut self.own)?;
        self.len -= expired;
        if self.len == 0 {
            *self = Self::default()
        } else {
            self.find_earliest()
        }
        Ok(())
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
