//! How large a source's rounds are.
//!
//! They start at one record per worker, grow while they get through the job quickly, and shrink
//! when they do not. So what is under way is bounded by the time that it takes to drain, whatever
//! a record costs.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::stamp::Round;

/// How many rounds a source may be ahead of the slowest stage.
pub(super) const ROUNDS_IN_FLIGHT: Round = 4;

/// Records per worker. Larger rounds gain nothing, because they no longer fit the CPU's cache.
pub(super) const MAX_SIZE: usize = 16_384;

/// In a shuffle, each worker sends each a message in every round. With many workers, rounds grow so
/// that such a message can hold this many records, which outweigh its header and its share of control.
const RECORDS_PER_MESSAGE: usize = 256;

/// A round that takes less than this may grow, and one that takes twice as long must shrink.
const QUICK: Duration = Duration::from_millis(25);

pub(super) struct Pace {
    size: usize,
    max_size: usize,
    under_way: VecDeque<Sample>,
    /// The least time that any round took. Shrinking cannot save that much, and on a crowded
    /// machine it may well exceed `QUICK`.
    floor: Duration,
    parts: u64,
}

struct Sample {
    round: Round,
    started: Instant,
    size: usize,
    full: bool,
}

impl Pace {
    pub(super) fn new(workers: usize) -> Self {
        let max_size = MAX_SIZE.max(workers * RECORDS_PER_MESSAGE);
        Self { size: 1, max_size, under_way: VecDeque::new(), floor: Duration::MAX, parts: 0 }
    }

    pub(super) fn starting_at(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Records per worker in the next round.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Notes a round with records. It is `full` if the source had more.
    pub(super) fn started(&mut self, round: Round, started: Instant, full: bool) {
        self.under_way.push_back(Sample { round, started, size: self.size, full });
    }

    /// Learns from the rounds before `completed`, and from the count of `parts`, which rises when
    /// a round is too large for some stage.
    pub(super) fn observe(&mut self, completed: Round, parts: u64, now: Instant) {
        let overflowed = std::mem::replace(&mut self.parts, parts) != parts;
        if overflowed {
            self.size = (self.size / 2).max(1);
            self.under_way.iter_mut().for_each(|sample| sample.full = false);
        }
        while let Some(sample) = self.under_way.pop_front_if(|sample| sample.round < completed) {
            let took = now - sample.started;
            self.floor = self.floor.min(took);
            let quick = QUICK + self.floor * ROUNDS_IN_FLIGHT as u32;
            if took > 2 * quick {
                let fitting = sample.size as f64 * quick.div_duration_f64(took);
                self.size = self.size.min(fitting as usize).max(1);
            } else if took < quick && sample.full && sample.size == self.size {
                self.size = (self.size * 2).min(self.max_size);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size after 100 full rounds, one at a time, that take as long as `cost` says.
    fn settle(pace: &mut Pace, cost: impl Fn(usize) -> Duration) -> usize {
        let start = Instant::now();
        for round in 0..100 {
            pace.started(round, start, true);
            pace.observe(round + 1, 0, start + cost(pace.size()));
        }
        pace.size()
    }

    #[test]
    fn grows_while_quick_and_shrinks_under_a_slow_sink() {
        let mut pace = Pace::new(2);
        assert_eq!(settle(&mut pace, |size| Duration::from_nanos(10) * size as u32), MAX_SIZE);
        assert!(settle(&mut pace, |size| Duration::from_millis(10) * size as u32) <= 5);
    }

    #[test]
    fn a_fixed_delay_does_not_keep_rounds_small() {
        assert_eq!(settle(&mut Pace::new(2), |_| Duration::from_millis(200)), MAX_SIZE);
    }

    #[test]
    fn messages_do_not_shrink_beyond_64_workers() {
        for workers in [64, 128, 256] {
            assert_eq!(settle(&mut Pace::new(workers), |_| Duration::ZERO) / workers, 256);
        }
    }
}
