//! An ordered map for what a key usually has one or two of, and now and then millions.

use std::mem;

use branches::prefetch_read_data;
use smallvec::SmallVec;

use super::{
    Cell, Reader, Stored, Writer,
    page::REFERENCE_PARTS,
    paged_map::{PagedMap, write_entry},
};
use crate::basics::{data::Data, error::Error};

/// Up to here, shifting entries costs less than a tree's nodes.
const FEW: usize = 32;

/// Up to `INLINE` entries need no memory of their own.
pub(crate) enum SmallMap<K, V, const INLINE: usize = 1> {
    Few(SmallVec<[(K, V); INLINE]>),
    Many(Box<PagedMap<K, V>>),
}

impl<K, V, const INLINE: usize> Default for SmallMap<K, V, INLINE> {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl<K: Ord + Copy + Data, V: Stored, const INLINE: usize> SmallMap<K, V, INLINE> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Few(few) => few.is_empty(),
            Self::Many(many) => many.is_empty(),
        }
    }

    /// How many entries are in memory.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Few(few) => few.len(),
            Self::Many(many) => many.loaded().len(),
        }
    }

    /// Stows what `write` would, and tells whether there are pages then.
    #[inline]
    pub(super) fn stow(&mut self, writer: &mut Writer<'_>) -> Result<bool, Error> {
        let Self::Many(many) = self else { return Ok(false) };
        many.stow(writer).map(|()| many.has_pages())
    }

    #[inline]
    pub(crate) fn first_key(&self) -> Option<K> {
        match self {
            Self::Few(few) => few.first().map(|(key, _)| *key),
            Self::Many(many) => many.first_key(),
        }
    }

    /// Those that are in memory.
    pub(super) fn keys(&self) -> impl Iterator<Item = K> {
        let (few, many) = match self {
            Self::Few(few) => (&few[..], None),
            Self::Many(many) => (&[][..], Some(many.loaded().keys())),
        };
        few.iter().map(|(key, _)| key).chain(many.into_iter().flatten()).copied()
    }

    /// The greatest key that is not above `bound`.
    #[inline(always)]
    pub(crate) fn last_key_up_to(&mut self, bound: K) -> Option<K> {
        match self {
            Self::Few(few) => few.iter().map(|(key, _)| *key).rfind(|key| *key <= bound),
            Self::Many(many) => many.last_key_up_to(bound),
        }
    }

    /// Removes the first entry, if its key passes the test.
    #[inline]
    pub(crate) fn pop_first_if(&mut self, test: impl FnOnce(K) -> bool) -> Option<(K, V)> {
        match self {
            Self::Few(few) => {
                few.first().is_some_and(|(key, _)| test(*key)).then(|| remove(few, 0))
            }
            Self::Many(many) => {
                let first = many.pop_first_if(test)?;
                if many.is_empty() {
                    *self = Self::default();
                }
                Some(first)
            }
        }
    }

    /// Drops entries from the front for as long as their keys pass the test.
    #[inline(always)]
    pub(crate) fn drop_while(&mut self, test: impl Fn(K) -> bool) {
        let Self::Few(few) = self else {
            while self.pop_first_if(&test).is_some() {}
            return;
        };
        match few.iter().position(|(key, _)| !test(*key)) {
            Some(0) => {}
            Some(dropped) => {
                let entries = &mut few[..];
                (dropped..entries.len()).for_each(|kept| entries.swap(kept - dropped, kept));
                few.truncate(few.len() - dropped);
            }
            None => *few = SmallVec::new(),
        }
    }

    #[inline]
    pub(crate) fn get_or_insert_with(&mut self, key: K, default: impl FnOnce() -> V) -> &mut V {
        if matches!(self, Self::Few(few) if few.len() == few.capacity() && few.iter().all(|(own, _)| *own != key))
        {
            self.grow();
        }
        match self {
            Self::Few(few) => {
                let index = position(few, key);
                if index == few.len() {
                    few.push((key, default()));
                } else if few[index].0 != key {
                    few.insert(index, (key, default()));
                }
                &mut few[index].1
            }
            Self::Many(many) => many.around(key).entry(key).or_insert_with(default),
        }
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, key: K) -> Option<V> {
        match self {
            Self::Few(few) => {
                let index = position(few, key);
                few.get(index).is_some_and(|(own, _)| *own == key).then(|| remove(few, index).1)
            }
            Self::Many(many) => many.around(key).remove(&key),
        }
    }

    /// Gives an entry another key, which must have the same place in the order.
    #[inline]
    pub(crate) fn replace_key(&mut self, old: K, new: K) -> Option<&mut V> {
        match self {
            Self::Few(few) => {
                let (key, value) = few.iter_mut().rfind(|(own, _)| *own == old)?;
                *key = new;
                Some(value)
            }
            Self::Many(many) => {
                let value = many.around(old).remove(&old)?;
                Some(many.around(new).entry(new).or_insert(value))
            }
        }
    }

    /// Visits the entries from `first` to `last`, which must not be before it.
    #[inline]
    pub(crate) fn visit<E>(
        &mut self,
        first: K,
        last: K,
        mut visit: impl FnMut(&K, &V) -> Result<(), E>,
    ) -> Result<(), E> {
        match self {
            Self::Few(few) => few
                .iter()
                .filter(|(key, _)| (first..=last).contains(key))
                .try_for_each(|(key, value)| visit(key, value)),
            Self::Many(many) => {
                many.range(first, last).try_for_each(|(key, value)| visit(key, value))
            }
        }
    }

    /// The entries from this key on, if there are few.
    #[inline]
    pub(crate) fn few_from(&mut self, key: K) -> &mut [(K, V)] {
        let Self::Few(few) = self else { return &mut [] };
        let first = few.iter().position(|(own, _)| *own >= key).unwrap_or(few.len());
        &mut few[first..]
    }

    #[inline(never)]
    fn grow(&mut self) {
        match self {
            Self::Few(few) if few.len() < FEW => few.reserve(3),
            _ => _ = self.many(),
        }
    }

    fn many(&mut self) -> &mut PagedMap<K, V> {
        if let Self::Few(few) = self {
            *self = Self::Many(PagedMap::new(mem::take(few).into_iter().collect()));
        }
        let Self::Many(many) = self else { unreachable!("it has just become that") };
        many
    }
}

impl<K: Ord + Copy + Data, V: Stored, const INLINE: usize> Cell for SmallMap<K, V, INLINE> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.is_empty()
    }

    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        match self {
            Self::Few(few) => {
                writer.elements(few.iter_mut(), |own, (key, value)| write_entry(own, key, value))
            }
            Self::Many(many) => many.stow(writer).and_then(|()| many.write(writer)),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let mut map = Self::default();
        for _ in 0..reader.sequence()? {
            if let parts @ REFERENCE_PARTS.. = reader.sequence()? {
                map.many().read_reference(reader, parts)?;
            } else {
                let (key, value) = (reader.take()?, V::read(reader)?);
                map.get_or_insert_with(key, || value);
            }
        }
        Ok(map)
    }

    #[inline]
    fn prefetch(&mut self) {
        if let Self::Few(few) = self {
            let entries = few.as_ptr_range();
            [
                entries.start.cast::<u8>(),
                entries.start.cast::<u8>().wrapping_add(64),
                entries.end.cast(),
            ]
            .into_iter()
            .for_each(prefetch_read_data::<_, 0>);
        }
    }
}

/// Like `remove`, whose call to `memmove` costs more than moving an entry or two.
#[inline(always)]
fn remove<T, const INLINE: usize>(entries: &mut SmallVec<[T; INLINE]>, index: usize) -> T {
    let tail = &mut entries[index..];
    (1..tail.len()).for_each(|next| tail.swap(next - 1, next));
    let removed = entries.pop().expect("the index is of an entry");
    // Or a key that once had more would miss the cache once more on every record.
    if entries.is_empty() && entries.spilled() {
        *entries = SmallVec::new();
    }
    removed
}

/// Where a key is or belongs. It is usually at the end.
#[inline]
fn position<K: Ord, V>(entries: &[(K, V)], key: K) -> usize {
    entries.iter().rposition(|(own, _)| *own < key).map_or(0, |before| before + 1)
}
