//! What the engine knows about the records of a batch.

use std::mem;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{BATCH_SIZE, Mark, SplitId, push_mark};
use crate::basics::{key_hash::KeyHash, origin::Origin, time::Timestamp};

/// Each column is either empty or has an entry for every record.
#[derive(Clone, Default)]
pub(crate) struct Labels {
    /// Filled on the way to a keyed operator.
    pub(crate) hashes: Vec<KeyHash>,
    /// Filled from where timestamps are assigned.
    pub(crate) times: Vec<Timestamp>,
    /// In the order of their places. A batch may have marks and no records.
    pub(crate) marks: Vec<Mark>,
    /// Set, with `lines`, from a source that names its input up to the first shuffle.
    pub(crate) origin: Option<Origin>,
    pub(crate) lines: Vec<u64>,
    /// Set from a source up to the operator that makes its watermarks.
    pub(crate) split: Option<SplitId>,
}

impl Labels {
    /// Empties the columns, and keeps their memory.
    pub(crate) fn clear(&mut self) {
        self.hashes.clear();
        self.keep_only_hashes();
    }

    pub(crate) fn keep_only_hashes(&mut self) {
        self.times.clear();
        self.marks.clear();
        self.lines.clear();
        (self.origin, self.split) = (None, None);
    }

    pub(super) fn take(&mut self) -> Self {
        Self {
            hashes: take_column(&mut self.hashes),
            times: take_column(&mut self.times),
            marks: take_column(&mut self.marks),
            origin: self.origin.take(),
            lines: take_column(&mut self.lines),
            split: self.split.take(),
        }
    }

    /// Appends the labels of the next batch, if it is from the same input, after `records` records.
    pub(super) fn absorb(&mut self, records: usize, next: &mut Self) -> bool {
        let same = self.origin == next.origin && self.split == next.split;
        if same {
            self.hashes.append(&mut next.hashes);
            self.times.append(&mut next.times);
            self.lines.append(&mut next.lines);
            for mark in next.marks.drain(..) {
                push_mark(&mut self.marks, Mark { at: records + mark.at, ..mark });
            }
        }
        same
    }

    /// Leaves those of the records at these ascending places.
    pub(crate) fn keep(&mut self, places: &[usize]) {
        fn keep<T: Copy>(column: &mut Vec<T>, places: &[usize]) {
            if !column.is_empty() {
                places.iter().enumerate().for_each(|(new, &old)| column[new] = column[old]);
                column.truncate(places.len());
            }
        }
        keep(&mut self.hashes, places);
        keep(&mut self.times, places);
        keep(&mut self.lines, places);
        let (mut at, marks) = (0, take_column(&mut self.marks));
        for mark in marks {
            at += places[at..].iter().take_while(|&&place| place < mark.at).count();
            push_mark(&mut self.marks, Mark { at, ..mark });
        }
    }

    /// A mark right at the cut stays in front.
    pub(super) fn split_off(&mut self, at: usize) -> Self {
        fn tail<T>(column: &mut Vec<T>, at: usize) -> Vec<T> {
            column.split_off(at.min(column.len()))
        }
        let mut marks = self.marks.split_off(self.marks.partition_point(|mark| mark.at <= at));
        marks.iter_mut().for_each(|mark| mark.at -= at);
        Self {
            hashes: tail(&mut self.hashes, at),
            times: tail(&mut self.times, at),
            marks,
            origin: self.origin.clone(),
            lines: tail(&mut self.lines, at),
            split: self.split,
        }
    }
}

/// As a tuple, since names would be repeated in every batch. The two usual columns are plain bytes.
impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { hashes, times, marks, origin, lines, split } = self;
        let hashes = Vec::from_iter(hashes.iter().map(|hash| hash.0.to_le_bytes()));
        let times = Vec::from_iter(times.iter().map(|time| time.to_le_bytes()));
        let [hashes, times] =
            [hashes.as_flattened(), times.as_flattened()].map(serde_bytes::Bytes::new);
        (hashes, times, marks, origin, lines, split).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (hashes, times, marks, origin, lines, split): (&[u8], &[u8], _, _, _, _) =
            Deserialize::deserialize(deserializer)?;
        let hashes = hashes.as_chunks().0.iter().map(|&hash| KeyHash(u32::from_le_bytes(hash)));
        let times = times.as_chunks().0.iter().map(|&time| Timestamp::from_le_bytes(time));
        Ok(Self { hashes: hashes.collect(), times: times.collect(), marks, origin, lines, split })
    }
}

/// Moves a column out, and makes room for about as much again.
pub(super) fn take_column<T>(column: &mut Vec<T>) -> Vec<T> {
    let room = if column.len() < BATCH_SIZE {
        column.len()
    } else {
        column.len() + column.len() / 8 + BATCH_SIZE
    };
    mem::replace(column, Vec::with_capacity(room))
}
