//! Finds the keys with the most records, from a sample.
//!
//! The gaps between samples are random, so that no rhythm in the input can hide a key, and as long
//! as gives about a thousand samples a second. These go into a Space-Saving sketch (Metwally, Agrawal
//! and El Abbadi, 2005), of which only the weight that a key is sure to have is reported.

use std::sync::Mutex;

use xxhash_rust::xxh3::xxh3_64;

use super::Count;
use crate::basics::{key_hash::KeyHash, lock::lock};

const TRACKED_KEYS: usize = 64;
const SAMPLES_PER_PERIOD: u64 = 1_024;

/// The share of its weight that a record keeps in each period.
const DECAY: f64 = 0.9;

#[derive(Default)]
pub(crate) struct HeavyKeys {
    /// Which of the next records is sampled, counted from 1. With 0, none is.
    next: Count,
    sketch: Mutex<Sketch>,
}

#[derive(Default)]
struct Sketch {
    keys: Vec<Tracked>,
    total: f64,
    /// How many records a sample stands for.
    gap: u64,
    samples: u64,
    /// In this period.
    period_samples: u64,
}

struct Tracked {
    hash: KeyHash,
    key: String,
    weight: f64,
    /// How much of that it has taken over from the key whose place it took.
    doubt: f64,
}

impl HeavyKeys {
    pub(crate) fn turn_on(&self) {
        lock(&self.sketch).gap = 1;
        self.next.set(1);
    }

    /// Takes the next records. `key` gives the one at an index as text.
    #[inline]
    pub(crate) fn observe(&self, hashes: &[KeyHash], mut key: impl FnMut(usize) -> String) {
        match self.next.get() {
            0 => {}
            next if next > hashes.len() as u64 => self.next.set(next - hashes.len() as u64),
            next => self.sample(next as usize, hashes, &mut key),
        }
    }

    #[cold]
    fn sample(&self, mut next: usize, hashes: &[KeyHash], key: &mut dyn FnMut(usize) -> String) {
        let mut sketch = lock(&self.sketch);
        while let Some(&hash) = hashes.get(next - 1) {
            sketch.add(hash, || key(next - 1));
            next += sketch.next_gap();
        }
        self.next.set((next - hashes.len()) as u64);
    }

    /// Ends a period that has had this many `records`. Returns the heaviest keys with their weights,
    /// and the weight of all.
    pub(crate) fn end_period(&self, records: u64, most: usize) -> (Vec<(String, f64)>, f64) {
        let mut sketch = lock(&self.sketch);
        // An operator that has gone quiet keeps its picture.
        if records > 0 {
            sketch.total *= DECAY;
            for own in &mut sketch.keys {
                (own.weight, own.doubt) = (own.weight * DECAY, own.doubt * DECAY);
            }
        }
        (sketch.gap, sketch.period_samples) = ((records / SAMPLES_PER_PERIOD).max(1), 0);
        // Should the worker overwrite this, the next sample only comes later.
        self.next.set(self.next.get().clamp(1, sketch.gap));
        sketch.keys.sort_by(|a, b| b.sure().total_cmp(&a.sure()));
        let heaviest = sketch.keys.iter().take(most).map(|own| (own.key.clone(), own.sure()));
        (heaviest.collect(), sketch.total)
    }
}

impl Sketch {
    fn add(&mut self, hash: KeyHash, key: impl FnOnce() -> String) {
        let weight = self.gap as f64;
        self.total += weight;
        if let Some(own) = self.keys.iter_mut().find(|own| own.hash == hash) {
            own.weight += weight;
        } else if self.keys.len() < TRACKED_KEYS {
            self.keys.push(Tracked { hash, key: key(), weight, doubt: 0.0 });
        } else if let Some(own) = self.keys.iter_mut().min_by(|a, b| a.weight.total_cmp(&b.weight))
        {
            *own = Tracked { hash, key: key(), weight: own.weight + weight, doubt: own.weight };
        }
    }

    /// It is `gap` on average.
    fn next_gap(&mut self) -> usize {
        self.samples += 1;
        self.period_samples += 1;
        if self.period_samples.is_multiple_of(SAMPLES_PER_PERIOD) {
            self.gap *= 2;
        }
        (1 + xxh3_64(&self.samples.to_le_bytes()) % (2 * self.gap - 1)) as usize
    }
}

impl Tracked {
    fn sure(&self) -> f64 {
        self.weight - self.doubt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The shares after one period of these keys, in batches of 200.
    fn shares(heavy: &HeavyKeys, keys: impl Iterator<Item = u64>) -> Vec<(String, f64)> {
        let keys = Vec::from_iter(keys);
        for batch in keys.chunks(200) {
            let hashes = Vec::from_iter(batch.iter().map(|key| KeyHash::of(key).unwrap()));
            heavy.observe(&hashes, |index| batch[index].to_string());
        }
        let (heaviest, total) = heavy.end_period(keys.len() as u64, 3);
        heaviest.into_iter().map(|(key, weight)| (key, weight / total)).collect()
    }

    fn sampling() -> HeavyKeys {
        let heavy = HeavyKeys::default();
        heavy.turn_on();
        heavy
    }

    #[test]
    fn shares_are_close_whatever_the_rhythm_and_the_rate() {
        for (records, rhythm) in [(40, 2), (5_000, 4), (300_000, 2), (300_000, 8)] {
            let keys = (0..records).map(|at| if at % rhythm == 1 { 0 } else { at + 1 });
            let shares = shares(&sampling(), keys);
            assert_eq!(shares[0].0, "0");
            assert!((shares[0].1 - 1.0 / rhythm as f64).abs() < 0.03, "{shares:?}");
            assert!(shares[1].1 < 0.03, "{shares:?}");
        }
    }

    #[test]
    fn a_key_that_has_cooled_gives_way() {
        let heavy = sampling();
        shares(&heavy, (0..100_000).map(|_| 1));
        assert_eq!(shares(&heavy, 0..0), [("1".to_owned(), 1.0)]);
        let later = (0..90).map(|_| shares(&heavy, (0..10).map(|_| 2))).last().unwrap();
        assert_eq!(later[0].0, "2");
    }

    #[test]
    fn nothing_is_sampled_until_it_is_turned_on() {
        HeavyKeys::default().observe(&[KeyHash(1)], |_| unreachable!());
    }
}
