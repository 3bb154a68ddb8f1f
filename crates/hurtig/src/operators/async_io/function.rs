//! What users give to async I/O: the function, and when to call it again.

use std::time::Duration;

use crate::basics::error::Result;

/// Looks records up in another system, for [`AsyncStream::apply`](crate::AsyncStream::apply).
///
/// Many calls are under way at once, on a tokio runtime, so they share the function. A record may
/// be looked up more than once: on a retry, and after a restore.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `AsyncFunction<{In}>`",
    note = "for a closure, use `map` or `flat_map` in place of `apply`"
)]
#[doc(alias = "RichAsyncFunction")]
pub trait AsyncFunction<In>: Send + Sync + 'static {
    /// The type of the results.
    type Out: Send + 'static;

    /// The results of one record. Implement it as an `async fn`, which must not block.
    ///
    /// The future is dropped when it times out, and when the job stops.
    #[doc(alias = "asyncInvoke")]
    fn invoke(&self, record: &In) -> impl Future<Output = Result<Vec<Self::Out>>> + Send;
}

/// How often, and after which delays, a request is sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "AsyncRetryStrategy")]
pub struct Retry {
    retries: u32,
    first: Duration,
    longest: Duration,
}

impl Retry {
    /// Up to `retries` further attempts, each `delay` after the last has ended.
    pub fn fixed(retries: u32, delay: Duration) -> Self {
        Self::exponential(retries, delay, delay)
    }

    /// Up to `retries` further attempts, with a delay that doubles from `first` up to `longest`.
    pub fn exponential(retries: u32, first: Duration, longest: Duration) -> Self {
        Self { retries, first, longest }
    }

    pub(super) fn delays(self) -> impl Iterator<Item = Duration> {
        let doubling = std::iter::successors(Some(self.first), |own| Some(own.saturating_mul(2)));
        doubling.map(move |delay| delay.min(self.longest)).take(self.retries as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_longest() {
        let seconds = Duration::from_secs;
        let delays = |retry: Retry| retry.delays().map(|own| own.as_secs()).collect::<Vec<_>>();
        assert_eq!(delays(Retry::exponential(5, seconds(1), seconds(6))), [1, 2, 4, 6, 6]);
        assert_eq!(delays(Retry::fixed(2, seconds(3))), [3, 3]);
        assert_eq!(delays(Retry::fixed(200, seconds(3))).last(), Some(&3));
    }
}
