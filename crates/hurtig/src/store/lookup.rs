//! What is kept in memory about a segment, to find a key with one small read or none.
//!
//! It is made whenever a segment is written or checked, so it is no part of the format.

use std::ops::Range;

use branches::prefetch_read_data;
use xxhash_rust::xxh3::xxh3_64;

/// The index may have this size under any limit.
const MIN_INDEX_BYTES: usize = 16 << 10;

/// With these, one absent key in forty gets past the filter.
const FILTER_BITS_PER_KEY: usize = 10;

/// A filter with fewer would let most keys past.
const MIN_FILTER_BITS_PER_KEY: usize = 4;

/// Keys enter the filter in groups, so that their cache misses overlap.
const FILTERED_AT_ONCE: usize = 64;

pub(super) struct Lookup {
    /// The first hash and the offset of some blocks. No hash is on both sides of such an offset.
    hashes: Vec<u32>,
    offsets: Vec<u64>,
    max_marks: usize,
    /// One in so many blocks is in the index.
    stride: usize,
    blocks: usize,
    /// A Bloom filter that sets all the bits of a key in one word. It is empty if there is none.
    filter: Vec<u64>,
    unfiltered: Vec<(usize, u64)>,
}

/// The bits that a key has in its word of any filter.
#[inline]
pub(super) fn fingerprint(key: &[u8]) -> u64 {
    let hash = xxh3_64(key);
    (0..4).fold(0, |bits, bit| bits | 1 << (hash >> (6 * bit) & 63))
}

impl Lookup {
    /// The index and the filter each stay within `max_bytes`. Without a limit there is no filter.
    pub(super) fn new(entries: usize, max_bytes: Option<usize>) -> Self {
        let bits = entries.saturating_mul(FILTER_BITS_PER_KEY).min(max_bytes.unwrap_or(0) * 8);
        let is_useful = bits / MIN_FILTER_BITS_PER_KEY >= entries;
        Self {
            hashes: Vec::new(),
            offsets: Vec::new(),
            max_marks: max_bytes.unwrap_or(usize::MAX).max(MIN_INDEX_BYTES) / 12,
            stride: 1,
            blocks: 0,
            unfiltered: Vec::new(),
            filter: vec![0; if is_useful { bits.div_ceil(64) } else { 0 }],
        }
    }

    /// Notes a block whose first hash is not in the block before it.
    pub(super) fn add_block(&mut self, hash: u32, offset: u64) {
        if self.hashes.len() >= self.max_marks {
            self.hashes = self.hashes.iter().copied().step_by(2).collect();
            self.offsets = self.offsets.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
        if self.blocks.is_multiple_of(self.stride) {
            self.hashes.push(hash);
            self.offsets.push(offset);
        }
        self.blocks += 1;
    }

    #[inline]
    pub(super) fn add_key(&mut self, hash: u32, key: &[u8]) {
        if !self.filter.is_empty() {
            self.unfiltered.push((self.word_of(hash), fingerprint(key)));
            if self.unfiltered.len() == FILTERED_AT_ONCE {
                self.flush();
            }
        }
    }

    pub(super) fn flush(&mut self) {
        self.unfiltered.drain(..).for_each(|(word, bits)| self.filter[word] |= bits);
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u32) {
        prefetch_read_data::<_, 0>(self.filter.as_ptr().wrapping_add(self.word_of(hash)));
    }

    #[inline]
    pub(super) fn may_have(&self, hash: u32, fingerprint: u64) -> bool {
        self.filter.get(self.word_of(hash)).is_none_or(|word| word & fingerprint == fingerprint)
    }

    #[inline]
    fn word_of(&self, hash: u32) -> usize {
        let mixed = u64::from(hash).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((u128::from(mixed) * self.filter.len() as u128) >> 64) as usize
    }

    /// How many marks are at or before a hash. Hashes are spread evenly, so a guess that is
    /// corrected once or twice misses the cache less often than a search of all.
    #[inline]
    fn marks_up_to(&self, hash: u32) -> usize {
        let [first, .., last] = self.hashes[..] else {
            return self.hashes.partition_point(|&own| own <= hash);
        };
        let (end, density) =
            (self.hashes.len(), self.hashes.len() as f64 / f64::from(last - first));
        let correct = |guess: usize, _| {
            let error = f64::from(hash) - f64::from(self.hashes[guess]);
            ((guess as f64 + error * density) as usize).min(end - 1)
        };
        let guess = (0..3).fold(0, correct);
        let near = guess.saturating_sub(8)..end.min(guess + 8);
        let is_near = self.hashes[near.start] <= hash && hash < self.hashes[near.end - 1];
        let within = if is_near { near } else { 0..end };
        within.start + self.hashes[within].partition_point(|&own| own <= hash)
    }

    /// The blocks that hold all entries with hashes from `first` to `last`.
    #[inline]
    pub(super) fn span(&self, first: u32, last: u32, file_bytes: u64) -> Range<u64> {
        let offset = |mark: usize| self.offsets.get(mark).copied().unwrap_or(file_bytes);
        let start = self.marks_up_to(first);
        offset(start.saturating_sub(1))..offset(if first == last {
            start
        } else {
            self.marks_up_to(last)
        })
    }

    pub(super) fn memory(&self) -> usize {
        self.hashes.capacity() * 12 + self.filter.len() * 8
    }
}
