//! Encoded records, in the same form in memory and in a log.
//!
//! ```text
//! block = hash (8 bytes), length of all (4), records (4), round (8), head, record, …
//! head, record = length (4 bytes), bytes
//! ```

use std::{io, ops::Range};

use xxhash_rust::xxh3::xxh3_64_with_seed;

const HASH: Range<usize> = 0..8;
const LENGTH: Range<usize> = 8..12;
const COUNT: Range<usize> = 12..16;
const ROUND: Range<usize> = 16..24;
const HEADER_BYTES: usize = ROUND.end;
const PREFIX_BYTES: usize = 4;

/// PostgreSQL takes no row of a gigabyte, and Kafka far less.
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

/// Records of one instance from one round. Its *head* says to the server how to read them.
#[derive(Clone)]
pub(super) struct Block {
    bytes: Vec<u8>,
    count: u32,
}

impl Block {
    pub(super) fn new(head: &[u8]) -> Self {
        let mut block = Self { bytes: vec![0; HEADER_BYTES], count: 0 };
        block.restart(head);
        block
    }

    /// Empties it, and keeps its memory unless a huge record has blown that up.
    pub(super) fn restart(&mut self, head: &[u8]) {
        self.bytes.truncate(HEADER_BYTES);
        self.bytes.shrink_to(1 << 20);
        self.bytes.extend((head.len() as u32).to_le_bytes());
        self.bytes.extend(head);
        self.count = 0;
    }

    /// Adds what `encode` appends as a record, unless it fails.
    #[inline]
    pub(super) fn push<R>(
        &mut self,
        encode: impl FnOnce(&mut Vec<u8>) -> crate::Result<R>,
    ) -> crate::Result<R> {
        let start = self.bytes.len();
        self.bytes.extend([0; PREFIX_BYTES]);
        let outcome = encode(&mut self.bytes);
        let length = self.bytes.len() - start - PREFIX_BYTES;
        if outcome.is_err() || length > MAX_RECORD_BYTES {
            self.bytes.truncate(start);
            return outcome.and(Err(format!("a record has {length} bytes, over 256 MiB").into()));
        }
        self.bytes[start..][..PREFIX_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        self.count += 1;
        outcome
    }

    pub(super) fn count(&self) -> u64 {
        self.count.into()
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn round(&self) -> u64 {
        u64::from_le_bytes(field(&self.bytes, ROUND))
    }

    pub(super) fn set_round(&mut self, round: u64) {
        self.bytes[ROUND].copy_from_slice(&round.to_le_bytes());
    }

    /// Those of the records with these indices.
    pub(super) fn records(&self, range: Range<u64>) -> Records<'_> {
        let mut rest = &self.bytes[HEADER_BYTES..];
        let head = take_frame(&mut rest);
        (0..range.start).for_each(|_| _ = take_frame(&mut rest));
        Records { head, rest, count: range.end - range.start }
    }

    /// Its bytes for a log. The seed ties them to their place.
    pub(super) fn seal(&mut self, seed: u64) -> &[u8] {
        let length = self.bytes.len() as u32;
        self.bytes[LENGTH].copy_from_slice(&length.to_le_bytes());
        self.bytes[COUNT].copy_from_slice(&self.count.to_le_bytes());
        let hash = xxh3_64_with_seed(&self.bytes[HASH.end..], seed);
        self.bytes[HASH].copy_from_slice(&hash.to_le_bytes());
        &self.bytes
    }

    /// `None` if it is damaged. It has at most `most` bytes.
    pub(super) fn read(log: &mut impl io::Read, seed: u64, most: u64) -> io::Result<Option<Self>> {
        let mut bytes = vec![0; HEADER_BYTES];
        log.read_exact(&mut bytes)?;
        let length = u32::from_le_bytes(field(&bytes, LENGTH));
        if !(HEADER_BYTES as u64..=most).contains(&length.into()) {
            return Ok(None);
        }
        bytes.resize(length as usize, 0);
        log.read_exact(&mut bytes[HEADER_BYTES..])?;
        let is_whole = xxh3_64_with_seed(&bytes[HASH.end..], seed).to_le_bytes() == bytes[HASH];
        let count = u32::from_le_bytes(field(&bytes, COUNT));
        Ok(is_whole.then_some(Self { bytes, count }))
    }
}

/// Records for a server, as the sink's writer has encoded them.
pub(crate) struct Records<'a> {
    /// What they have in common, such as the names of their columns.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "Kafka needs none"))]
    pub(crate) head: &'a [u8],
    rest: &'a [u8],
    count: u64,
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.count = self.count.checked_sub(1)?;
        Some(take_frame(&mut self.rest))
    }
}

#[inline]
fn take_frame<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = u32::from_le_bytes(field(bytes, 0..PREFIX_BYTES));
    let frame;
    (frame, *bytes) = bytes[PREFIX_BYTES..].split_at(length as usize);
    frame
}

#[inline]
fn field<const N: usize>(bytes: &[u8], place: Range<usize>) -> [u8; N] {
    bytes[place].try_into().expect("the place has the number's size")
}
