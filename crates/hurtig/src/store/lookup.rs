//! What is kept in memory about a segment, to find a key with one small read or none.
//!
//! It is made whenever a segment is written or checked, so it is no part of the format.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

/// The index may have this size under any limit.
const MIN_INDEX_BYTES: usize = 16 << 10;

/// With these, one absent key in forty gets past the filter.
const FILTER_BITS_PER_KEY: usize = 10;

/// A filter with fewer would let most keys past.
const MIN_FILTER_BITS_PER_KEY: usize = 4;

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
}

pub(super) fn fingerprint(key: &[u8]) -> u64 {
    xxh3_64(key)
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
    pub(super) fn add_key(&mut self, key: &[u8]) {
        if !self.filter.is_empty() {
            let (word, bits) = self.place(fingerprint(key));
            self.filter[word] |= bits;
        }
    }

    #[inline]
    pub(super) fn may_have(&self, fingerprint: u64) -> bool {
        let (word, bits) = self.place(fingerprint);
        self.filter.get(word).is_none_or(|word| word & bits == bits)
    }

    #[inline]
    fn place(&self, fingerprint: u64) -> (usize, u64) {
        let word = (u128::from(fingerprint) * self.filter.len() as u128) >> 64;
        (word as usize, (0..4).fold(0, |bits, bit| bits | 1 << (fingerprint >> (6 * bit) & 63)))
    }

    /// The blocks that hold all entries with hashes from `first` to `last`.
    #[inline]
    pub(super) fn span(&self, first: u32, last: u32, file_bytes: u64) -> Range<u64> {
        let after = |hash| self.hashes.partition_point(|&own| own <= hash);
        let offset = |mark: usize| self.offsets.get(mark).copied().unwrap_or(file_bytes);
        let start = after(first);
        offset(start.saturating_sub(1))..offset(if first == last { start } else { after(last) })
    }

    pub(super) fn memory(&self) -> usize {
        self.hashes.capacity() * 12 + self.filter.len() * 8
    }
}
