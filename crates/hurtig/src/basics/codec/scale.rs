//! Estimates the memory that values point to, by encoding one now and then.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::{Dictionary, FixedEncoder};

/// What a string, a collection or one of its elements is taken to need beyond its encoding.
pub(crate) const BYTES_PER_PART: usize = 12;

/// After a sample, at least this many values pass unweighed, and more after one that was dear to encode.
const LEAST_GAP: usize = 30;

/// The mean follows about this many samples.
const MEMORY: usize = 32;

pub(crate) struct Scale {
    encoder: FixedEncoder,
    mean: f64,
    samples: usize,
    gap: usize,
}

impl Scale {
    pub(crate) fn new() -> Self {
        Self { encoder: FixedEncoder::new(Dictionary::default()), mean: 0.0, samples: 0, gap: 0 }
    }

    /// Passes `count` values by, of which `value` gives any.
    #[inline]
    pub(crate) fn observe<T: Serialize>(&mut self, count: usize, value: impl Fn(usize) -> T) {
        while self.gap < count {
            self.encoder.bytes().clear();
            // A value that cannot be encoded fails the job only if it must be.
            self.encoder.put(&value(self.gap)).ok();
            self.take_sample();
        }
        self.gap -= count;
    }

    fn take_sample(&mut self) {
        let (bytes, parts) = (self.encoder.bytes().len(), self.encoder.take_parts());
        let heap = if parts > 0 { bytes + 2 * BYTES_PER_PART * parts } else { 0 };
        self.samples += 1;
        self.mean += (heap as f64 - self.mean) / self.samples.min(MEMORY) as f64;
        // A fixed gap would never meet every second value, say.
        let jitter = (xxh3_64(&(self.samples as u64).to_le_bytes()) % 64) as usize;
        let gap = LEAST_GAP + jitter + parts.min(1 << 16) + (bytes >> 10);
        self.gap += if self.samples < MEMORY { 1 } else { gap };
    }

    /// Of a recent value, without its own size.
    pub(crate) fn heap_bytes(&self) -> usize {
        self.mean as usize
    }

    /// Of these values, with their own size.
    #[inline]
    pub(crate) fn weigh<T: Serialize>(&mut self, values: &[T]) -> usize {
        self.observe(values.len(), |index| &values[index]);
        values.len() * (size_of::<T>() + self.heap_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_values_are_noticed_at_any_period_and_place() {
        let large = "x".repeat(10_000);
        for (period, place) in [2, 3, 4, 8, 16].into_iter().flat_map(|own| [(own, 0), (own, 1)]) {
            let value = |n: usize| if n % period == place { &*large } else { "" };
            let (values, mut scale) = (Vec::from_iter((0..200_000).map(value)), Scale::new());
            let weight: usize = values.chunks(1_024).map(|own| scale.weigh(own)).sum();
            let share = weight as f64 / (values.len() / period * large.len()) as f64;
            assert!((0.7..1.5).contains(&share), "{period}, {place}: {share}");
        }
    }

    #[test]
    fn a_huge_value_is_seldom_encoded() {
        let (huge, samples) = ("x".repeat(4 << 20), std::cell::Cell::new(0));
        Scale::new().observe(40_000, |_| (samples.set(samples.get() + 1), &huge));
        assert!(samples.get() < 50, "{samples:?}");
    }
}
