//! Starts to load the memory that records, keys and state own, such as the text of a `String`.
//!
//! After a shuffle that memory is in another core's cache, and waiting for it record by record can
//! cost more than all the rest of a job. Nothing says where a type has its pointers, so they are
//! guessed from their values. A wrong guess only wastes a prefetch, which cannot fault.

use std::{arch::asm, hint::select_unpredictable, mem::MaybeUninit, ptr, vec::Drain};

use branches::{prefetch_read_data, prefetch_write_data};

/// Of a larger record, only so many words are looked at.
const MAX_WORDS: usize = 32;
const MAX_WORDS_OF_ONE: usize = 8;

/// An allocator keeps its blocks at least this close to each other.
const HEAP_SPAN: usize = usize::MAX >> 24;

/// For the next `count` records. It loads for writing, since the memory is about to be freed.
///
/// They are borrowed exclusively, or another thread could change an atomic in one while it is read.
#[inline]
pub(crate) fn prefetch_owned<T>(records: &mut Drain<'_, T>, count: usize) {
    let records = &records.as_slice()[..count];
    let Some(first) = records.first().filter(|_| std::mem::needs_drop::<T>()) else { return };
    for index in 0..MAX_WORDS.min(size_of::<T>() / size_of::<usize>()) {
        if is_near(word(first, index), records.as_ptr().addr()) {
            for record in records {
                prefetch_write_data::<u8, 0>(ptr::without_provenance(word(record, index)));
            }
        }
    }
}

/// For one value on the heap.
#[inline]
pub(crate) fn prefetch_pointees<T>(value: &mut T) {
    let own = ptr::from_mut(value).addr();
    for word in likely_words(value) {
        let address = select_unpredictable(is_near(word, own), word, own);
        prefetch_read_data::<u8, 0>(ptr::without_provenance(address));
    }
}

/// Whether `prefetch_pointees` would find any.
pub(crate) fn has_pointees<T>(value: &mut T) -> bool {
    let own = ptr::from_mut(value).addr();
    likely_words(value).any(|word| is_near(word, own))
}

/// Whether a word could point into the same heap as this address.
#[inline]
fn is_near(word: usize, address: usize) -> bool {
    word.abs_diff(address) < HEAP_SPAN
}

#[inline]
fn likely_words<T>(value: &mut T) -> impl Iterator<Item = usize> {
    let words = if std::mem::needs_drop::<T>() { size_of::<T>() / size_of::<usize>() } else { 0 };
    (0..words.min(MAX_WORDS_OF_ONE)).map(|index| word(value, index))
}

/// Where the record has padding, the result is arbitrary.
#[inline]
#[expect(unsafe_code, reason = "no safe code can look at the bytes of any type")]
fn word<T>(record: &T, index: usize) -> usize {
    assert!(index < size_of::<T>() / size_of::<usize>());
    let word;
    // SAFETY: the word is within the record, which the callers have to themselves. It may be
    // uninitialised, which an operand of assembly may be and a result is not. The assembly is empty.
    unsafe {
        let raw = ptr::from_ref(record).cast::<MaybeUninit<usize>>().add(index).read_unaligned();
        asm!("/* {0} */", inlateout(reg) raw => word, options(nomem, nostack, preserves_flags));
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_of_a_string_is_among_its_words() {
        let mut records = vec![(1_u8, "text".to_owned())];
        let text = records[0].1.as_ptr().addr();
        assert!((0..4).any(|index| word(&records[0], index) == text));
        prefetch_owned(&mut records.drain(..), 1);
        assert!(has_pointees(&mut vec!["text".to_owned()][0]));
    }
}
