//! Reads sorted runs together, key by key.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
    rc::Rc,
};

use serde::de::DeserializeOwned;

use super::{Group, Order, Reservation, group::Reader, run::Cursor};
use crate::basics::{
    data::Data,
    error::{Error, Result},
    key_hash::KeyHash,
};

/// All that a [`Sorter`](super::Sorter) has been given. It can be read again and again.
pub(crate) struct Sorted<V> {
    runs: Vec<Cursor>,
    reader: Rc<Reader>,
    order: Option<Order<V>>,
    _memory: Option<Reservation>,
}

/// Stands at one key after another.
pub(crate) struct Groups<'a, V> {
    sorted: &'a Sorted<V>,
    /// Each stands at the values of its head.
    cursors: Vec<Cursor>,
    /// Those of the current key, in the order of their runs.
    current: Vec<Head>,
    later: BinaryHeap<Reverse<Head>>,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    hash: u32,
    key: Vec<u8>,
    run: usize,
    bytes: u64,
}

impl<V: Data> Sorted<V> {
    pub(super) fn new(runs: Vec<Cursor>, reader: Rc<Reader>, order: Option<Order<V>>) -> Self {
        Self { runs, reader, order, _memory: None }
    }

    pub(super) fn holding(self, memory: Reservation) -> Self {
        Self { _memory: Some(memory), ..self }
    }

    pub(crate) fn groups(&self) -> Result<Groups<'_, V>, Error> {
        let current = (0..self.runs.len()).map(|run| Head { run, ..Head::default() }).collect();
        let mut groups =
            Groups { sorted: self, cursors: self.runs.clone(), current, later: BinaryHeap::new() };
        groups.advance().map(|()| groups)
    }
}

impl<V: Data> Groups<'_, V> {
    /// The hash and the bytes of the current key, or `None` after the last.
    pub(crate) fn position(&self) -> Option<(KeyHash, &[u8])> {
        self.current.first().map(|head| (KeyHash(head.hash), &*head.key))
    }

    pub(crate) fn key<K: DeserializeOwned>(&self) -> Result<K, Error> {
        self.sorted.reader.dictionary.take(&mut &*self.current[0].key)
    }

    /// Those of the current key, from the first.
    pub(crate) fn values(&self) -> Group<V> {
        self.values_of(&self.current)
    }

    fn values_of(&self, heads: &[Head]) -> Group<V> {
        let extents = heads.iter().map(|head| (self.cursors[head.run].clone(), head.bytes));
        let order = self.sorted.order.as_ref().filter(|_| heads.len() > 1);
        Group::new(extents, &self.sorted.reader, order)
    }

    pub(crate) fn advance(&mut self) -> Result<(), Error> {
        if self.sorted.reader.status.is_halted() {
            self.current.clear();
            return Ok(());
        }
        for mut head in self.current.drain(..) {
            let cursor = &mut self.cursors[head.run];
            cursor.skip(head.bytes);
            if cursor.len() > 0
                && let Some((bytes, rest)) = cursor.frame()?.split_first_chunk()
                && let Some((hash, key)) = rest.split_first_chunk()
            {
                (head.hash, head.bytes) = (u32::from_le_bytes(*hash), u64::from_le_bytes(*bytes));
                key.clone_into(&mut head.key);
                self.later.push(Reverse(head));
            }
        }
        while let Some(Reverse(next)) = self.later.peek()
            && self.current.first().is_none_or(|own| (own.hash, &own.key) == (next.hash, &next.key))
        {
            self.current.extend(self.later.pop().map(|Reverse(head)| head));
        }
        Ok(())
    }
}

/// One side of a key that two inputs have been sorted by.
pub(crate) struct Side<'a, V> {
    groups: &'a Groups<'a, V>,
    pub(crate) has_key: bool,
}

impl<V: Data> Side<'_, V> {
    pub(crate) fn values(&self) -> Group<V> {
        self.groups.values_of(if self.has_key { &self.groups.current } else { &[] })
    }
}

/// Visits each key that either has, for as long as `visit` returns true.
pub(crate) fn pair_up<K: DeserializeOwned, L: Data, R: Data>(
    (left, right): (&Sorted<L>, &Sorted<R>),
    mut visit: impl FnMut(K, Side<'_, L>, Side<'_, R>) -> Result<bool>,
) -> Result {
    let (mut left, mut right) = (left.groups()?, right.groups()?);
    loop {
        let first = match (left.position(), right.position()) {
            (Some((a, a_key)), Some((b, b_key))) => (a.0, a_key).cmp(&(b.0, b_key)),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return Ok(()),
        };
        let key = if first.is_le() { left.key() } else { right.key() }?;
        let sides = (
            Side { groups: &left, has_key: first.is_le() },
            Side { groups: &right, has_key: first.is_ge() },
        );
        if !visit(key, sides.0, sides.1)? {
            return Ok(());
        }
        first.is_le().then(|| left.advance()).transpose()?;
        first.is_ge().then(|| right.advance()).transpose()?;
    }
}
