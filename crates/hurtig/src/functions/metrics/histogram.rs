//! Histograms: a ring of the latest values, which is summed up when it is read.

use std::{
    cmp::Ordering,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use super::Cell;

const WINDOW: usize = 1024;
const EMPTY: i64 = i64::MIN;
const SHARES: [f64; 7] = [0.5, 0.75, 0.9, 0.95, 0.98, 0.99, 0.999];

/// See [`MetricGroup::histogram`](super::MetricGroup::histogram). An update is one atomic addition
/// and one store.
#[derive(Clone, Debug)]
pub struct Histogram(pub(super) Arc<Cell>);

impl Histogram {
    /// Adds a value, in place of the oldest once there are 1,024.
    #[inline]
    pub fn update(&self, value: i64) {
        let count = self.0.value.fetch_add(1, Relaxed);
        self.0.recent[count as usize % WINDOW].store(value.max(EMPTY + 1), Relaxed);
    }
}

pub(super) fn new_ring() -> Box<[AtomicI64]> {
    (0..WINDOW).map(|_| EMPTY.into()).collect()
}

pub(super) fn read_ring(ring: &[AtomicI64]) -> Option<Distribution> {
    Distribution::of(ring.iter().map(|own| own.load(Relaxed)).filter(|&own| own != EMPTY).collect())
}

/// How the last 1,024 values of a [`Histogram`] lie.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Distribution {
    min: i64,
    max: i64,
    mean: Real,
    standard_deviation: Real,
    quantiles: [Real; SHARES.len()],
}

impl Distribution {
    pub(crate) fn of(mut values: Vec<i64>) -> Option<Self> {
        values.sort_unstable();
        let (&min, &max, count) = (values.first()?, values.last()?, values.len() as f64);
        let mean = values.iter().map(|&own| i128::from(own)).sum::<i128>() as f64 / count;
        let squares: f64 = values.iter().map(|&own| (own as f64 - mean).powi(2)).sum();
        let quantile = |share: f64| {
            let at = (share * (count + 1.0)).clamp(1.0, count) - 1.0;
            let [low, high] = [at.floor(), at.ceil()].map(|index| values[index as usize] as f64);
            Real(low + at.fract() * (high - low))
        };
        let standard_deviation = Real((squares / (count - 1.0).max(1.0)).sqrt());
        Some(Self {
            min,
            max,
            mean: Real(mean),
            standard_deviation,
            quantiles: SHARES.map(quantile),
        })
    }

    /// The least value.
    pub fn least(&self) -> i64 {
        self.min
    }

    /// The greatest value.
    pub fn greatest(&self) -> i64 {
        self.max
    }

    /// The arithmetic mean.
    pub fn mean(&self) -> f64 {
        self.mean.0
    }

    /// That of a sample, so with `n - 1` as the divisor.
    pub fn standard_deviation(&self) -> f64 {
        self.standard_deviation.0
    }

    /// Each of 0.5, 0.75, 0.9, 0.95, 0.98, 0.99 and 0.999, with its quantile. As in Flink, that of `q`
    /// is interpolated at position `q * (n + 1)` of the sorted values.
    pub fn quantiles(&self) -> impl Iterator<Item = (f64, f64)> {
        SHARES.into_iter().zip(self.quantiles.map(|own| own.0))
    }

    /// One of the [`quantiles`](Self::quantiles), or `None` for any other share.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        self.quantiles().find(|&(own, _)| own == share).map(|(_, value)| value)
    }
}

/// A float with a total order, so that metrics have one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Real(pub(super) f64);

impl Ord for Real {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Real {}

#[cfg(test)]
mod tests {
    use crate::functions::metrics::Registry;

    #[test]
    fn a_histogram_counts_all_values_and_describes_the_latest() {
        let registry = Registry::default();
        let histogram = registry.group(&"a".into(), 0, 0).histogram("sizes");
        let read = || registry.read().0.remove(0);
        assert_eq!((read().value, read().distribution), (0, None));

        [10, 1, 9, 2, 8, 3, 7, 4, 6, 5].into_iter().for_each(|value| histogram.update(value));
        let ten = read().distribution.unwrap();
        assert_eq!([0.5, 0.75, 0.95].map(|own| ten.quantile(own).unwrap()), [5.5, 8.25, 10.0]);
        assert_eq!((ten.least(), ten.greatest(), ten.mean()), (1, 10, 5.5));
        assert!((ten.standard_deviation() - 3.02765).abs() < 1e-5);

        (0..5000).for_each(|value| histogram.update(i64::MAX - 4999 + value));
        let latest = read().distribution.unwrap();
        assert_eq!((read().value, latest.least()), (5010, i64::MAX - 1023));
        assert_eq!(latest.mean(), (i64::MAX - 512) as f64);
    }
}
