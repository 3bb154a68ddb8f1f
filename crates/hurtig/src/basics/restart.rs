//! Whether a failed job starts again, and how long it waits first.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::ids::random;

/// How a job answers failures, as `restart-strategy.type` and the keys of that type say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RestartStrategy {
    /// The first failure ends the job.
    None,
    /// A number of restarts in all.
    FixedDelay(FixedDelay),
    /// Restarts until failures come too close together.
    FailureRate(FailureRate),
    /// Restarts after ever longer waits.
    ExponentialDelay(ExponentialDelay),
}

/// The keys under `restart-strategy.fixed-delay`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FixedDelay {
    /// How many restarts the job gets. 1 by default.
    pub(crate) attempts: u32,
    /// The wait before each. 1 s by default.
    pub(crate) delay: Duration,
}

impl Default for FixedDelay {
    fn default() -> Self {
        Self { attempts: 1, delay: Duration::from_secs(1) }
    }
}

/// The keys under `restart-strategy.failure-rate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FailureRate {
    /// How many failures the job survives within any one interval. 1 by default.
    pub(crate) max_failures_per_interval: u32,
    /// That interval. 1 min by default.
    pub(crate) failure_rate_interval: Duration,
    /// The wait before each restart. 1 s by default.
    pub(crate) delay: Duration,
}

impl Default for FailureRate {
    fn default() -> Self {
        Self {
            max_failures_per_interval: 1,
            failure_rate_interval: Duration::from_secs(60),
            delay: Duration::from_secs(1),
        }
    }
}

/// The keys under `restart-strategy.exponential-delay`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ExponentialDelay {
    /// The first and shortest wait. 1 s by default.
    pub(crate) initial_backoff: Duration,
    /// The longest wait, even if the first is set higher. 1 min by default.
    pub(crate) max_backoff: Duration,
    /// Each wait is this many times the last. 1.5 by default.
    pub(crate) backoff_multiplier: f64,
    /// The share of a wait that may be added or taken off at random. 0.1 by default.
    pub(crate) jitter_factor: f64,
    /// Earlier failures are forgotten once the job has run this long. 1 h by default.
    pub(crate) reset_backoff_threshold: Duration,
    /// How many restarts the job gets until then. No limit by default.
    pub(crate) attempts_before_reset_backoff: u32,
}

impl Default for ExponentialDelay {
    fn default() -> Self {
        Self {
            initial_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(60),
            backoff_multiplier: 1.5,
            jitter_factor: 0.1,
            reset_backoff_threshold: Duration::from_secs(3600),
            attempts_before_reset_backoff: u32::MAX,
        }
    }
}

impl ExponentialDelay {
    /// The wait before restart number `attempt`, from 1. `chance` is between -1 and 1.
    fn backoff(&self, attempt: u32, chance: f64) -> Duration {
        let growth = self.backoff_multiplier.powf(f64::from(attempt - 1));
        let factor = growth * (1.0 + self.jitter_factor * chance);
        Duration::try_from_secs_f64(self.initial_backoff.as_secs_f64() * factor)
            .unwrap_or(Duration::MAX)
            .max(self.initial_backoff)
            .min(self.max_backoff)
    }
}

/// A strategy, and what it remembers of a job's failures.
pub(crate) struct Restarts {
    strategy: RestartStrategy,
    /// The failures that count against a limit on attempts.
    attempts: u32,
    /// The failures within the failure rate's interval, oldest first.
    recent: VecDeque<Instant>,
    /// When the exponential delay last let the job start.
    restarted: Option<Instant>,
}

impl Restarts {
    pub(crate) fn new(strategy: RestartStrategy) -> Self {
        Self { strategy, attempts: 0, recent: VecDeque::new(), restarted: None }
    }

    /// How long to wait before starting again, or `None` to give up. Call it once per failed run.
    pub(crate) fn after_failure(&mut self, now: Instant) -> Option<Duration> {
        self.attempts = self.attempts.saturating_add(1);
        match self.strategy {
            RestartStrategy::None => None,
            RestartStrategy::FixedDelay(fixed) => {
                (self.attempts <= fixed.attempts).then_some(fixed.delay)
            }
            RestartStrategy::FailureRate(rate) => {
                self.recent.push_back(now);
                let old = self.recent.partition_point(|&at| now - at > rate.failure_rate_interval);
                self.recent.drain(..old);
                (self.recent.len() <= rate.max_failures_per_interval as usize).then_some(rate.delay)
            }
            RestartStrategy::ExponentialDelay(delay) => {
                if self.restarted.is_some_and(|at| now - at >= delay.reset_backoff_threshold) {
                    self.attempts = 1;
                }
                let wait = delay.backoff(self.attempts, chance());
                self.restarted = now.checked_add(wait);
                (self.attempts <= delay.attempts_before_reset_backoff).then_some(wait)
            }
        }
    }
}

/// A random number between -1 and 1.
fn chance() -> f64 {
    random().cast_signed() as f64 / i64::MAX as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The waits, in seconds, after failures at these seconds.
    fn waits<const N: usize>(strategy: RestartStrategy, failures: [u64; N]) -> [Option<u64>; N] {
        let (start, mut restarts) = (Instant::now(), Restarts::new(strategy));
        failures.map(|at| Some(restarts.after_failure(start + Duration::from_secs(at))?.as_secs()))
    }

    fn doubling(attempts_before_reset_backoff: u32) -> RestartStrategy {
        RestartStrategy::ExponentialDelay(ExponentialDelay {
            max_backoff: Duration::from_secs(5),
            backoff_multiplier: 2.0,
            jitter_factor: 0.0,
            reset_backoff_threshold: Duration::from_secs(100),
            attempts_before_reset_backoff,
            ..ExponentialDelay::default()
        })
    }

    #[test]
    fn without_a_strategy_the_job_gives_up() {
        assert_eq!(waits(RestartStrategy::None, [0]), [None]);
    }

    #[test]
    fn a_fixed_delay_never_forgets_a_failure() {
        let fixed = RestartStrategy::FixedDelay(FixedDelay { attempts: 2, ..Default::default() });
        assert_eq!(waits(fixed, [0, 10_000, 20_000]), [Some(1), Some(1), None]);
    }

    #[test]
    fn a_failure_rate_counts_within_its_interval() {
        let rate = FailureRate { max_failures_per_interval: 2, ..Default::default() };
        let rate = RestartStrategy::FailureRate(rate);
        assert_eq!(waits(rate, [0, 30, 61, 91]), [Some(1); 4]);
        assert_eq!(waits(rate, [0, 30, 60]), [Some(1), Some(1), None]);
    }

    #[test]
    fn an_exponential_delay_grows_to_its_limit() {
        assert_eq!(waits(doubling(9), [0, 10, 20, 30, 40]), [1, 2, 4, 5, 5].map(Some));
    }

    #[test]
    fn a_quiet_time_since_the_restart_resets_the_delay_and_the_attempts() {
        assert_eq!(waits(doubling(2), [0, 10, 112, 120]), [1, 2, 1, 2].map(Some));
        assert_eq!(waits(doubling(2), [0, 10, 111]), [Some(1), Some(2), None]);
    }

    #[test]
    fn jitter_stays_between_the_first_and_the_longest_wait() {
        let delay = ExponentialDelay { jitter_factor: 0.5, ..Default::default() };
        let range = |attempt| [-1.0, 1.0].map(|chance| delay.backoff(attempt, chance).as_millis());
        assert_eq!(range(1), [1000, 1500]);
        assert_eq!(range(3), [1125, 3375]);
        assert_eq!(range(u32::MAX), [60_000, 60_000]);
    }

    #[test]
    fn chance_falls_on_both_sides() {
        let draws = [(); 100].map(|()| chance());
        assert!(draws.iter().all(|draw| draw.abs() <= 1.0));
        assert!(draws.iter().any(|&draw| draw < 0.0) && draws.iter().any(|&draw| draw > 0.0));
    }
}
