//! Finding many separators at once, which a `memchr` for each does slowly when they are close.

use std::{mem, ops::Range};

use wide::u8x16;

/// How many bytes have a bit in one mask.
pub(super) const WIDTH: usize = 64;

/// A bit for each byte that is one of `wanted`.
#[inline(always)]
pub(super) fn mask_of<const N: usize>(chunk: &[u8; WIDTH], wanted: [u8; N]) -> u64 {
    chunk.as_chunks::<16>().0.iter().rev().fold(0, |mask, &part| {
        let part = u8x16::from_array(part);
        let found = wanted
            .iter()
            .fold(u8x16::ZERO, |found, &byte| found | part.simd_eq(u8x16::splat(byte)));
        mask << 16 | u64::from(found.to_bitmask())
    })
}

/// Where the parts are that `str::split` gives for an ASCII character.
#[derive(Clone)]
pub(super) struct Split<'a> {
    text: &'a str,
    separator: u8,
    start: usize,
    /// The separators that are still to come among the bytes from `searched - WIDTH` on.
    mask: u64,
    searched: usize,
}

impl<'a> Split<'a> {
    #[inline]
    pub(super) fn new(text: &'a str, separator: u8) -> Self {
        debug_assert!(separator.is_ascii());
        Self { text, separator, start: 0, mask: 0, searched: 0 }
    }

    #[inline(always)]
    fn search_on(&mut self) {
        let bytes = self.text.as_bytes();
        // The last chunk overlaps the one before it, so that only a short text is copied.
        let at = self.searched.min(bytes.len().saturating_sub(WIDTH));
        let mask = match bytes[at..].first_chunk() {
            Some(chunk) => mask_of(chunk, [self.separator]),
            None => mask_of(&padded(bytes), [self.separator]),
        };
        self.mask = mask >> (self.searched - at);
        self.searched += WIDTH;
    }
}

impl Iterator for Split<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        while self.mask == 0 {
            let end = self.text.len();
            if self.searched >= end {
                return Some(mem::replace(&mut self.start, end + 1)..end)
                    .filter(|own| own.start <= end);
            }
            self.search_on();
        }
        let end = self.searched - WIDTH + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(mem::replace(&mut self.start, end + 1)..end)
    }
}

/// Fills a short chunk up with bytes that are not ASCII.
#[inline]
pub(super) fn padded(bytes: &[u8]) -> [u8; WIDTH] {
    let mut chunk = [0xFF; WIDTH];
    chunk[..bytes.len()].copy_from_slice(bytes);
    chunk
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_separators_anywhere_split_as_in_the_standard_library() {
        for (filler, separator) in [('a', '|'), ('å', '\0')] {
            for length in [0, 1, 2, 31, 32, 33, 63, 64, 65, 128, 130] {
                for (first, second) in (0..=length).flat_map(|a| (a..=length).map(move |b| (a, b)))
                {
                    let pick = |at| if at == first || at == second { separator } else { filler };
                    let text = String::from_iter((0..length).map(pick));
                    let parts = Split::new(&text, separator as u8).map(|span| &text[span]);
                    assert!(parts.eq(text.split(separator)), "{text}");
                }
            }
        }
    }
}
