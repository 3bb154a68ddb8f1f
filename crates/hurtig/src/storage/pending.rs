//! Waiting for requests to a store.

use std::{
    cell::RefCell,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

const POLL: Duration = Duration::from_millis(50);

/// How long a request may still take after a cancel. A store that is up can be tidied in it.
const GRACE: Duration = Duration::from_millis(500);

const FIRST_NOTICE: Duration = Duration::from_secs(10);

const MAX_AT_ONCE: usize = 8;

thread_local! {
    static PATIENCE: RefCell<Option<Patience>> = const { RefCell::new(None) };
}

#[derive(Clone)]
struct Patience {
    is_cancelled: Arc<dyn Fn() -> bool + Send + Sync>,
    has_run_out: bool,
}

/// A request that is under way. It goes on if this is dropped.
pub(super) struct Pending<T> {
    pub(super) reply: Receiver<io::Result<T>>,
    /// Such as `s3://logs`.
    pub(super) store: Arc<str>,
}

impl<T> Pending<T> {
    pub(super) fn wait(&self) -> io::Result<T> {
        let (started, mut notice) = (Instant::now(), FIRST_NOTICE);
        loop {
            if started.elapsed() > notice {
                tracing::warn!("{} has not answered for {notice:?}", self.store);
                notice *= 3;
            }
            let is_over = PATIENCE.with_borrow_mut(|patience| {
                patience.as_mut().is_some_and(|own| {
                    own.has_run_out |= started.elapsed() >= GRACE && (own.is_cancelled)();
                    own.has_run_out
                })
            });
            match self.reply.recv_timeout(if is_over { Duration::ZERO } else { POLL }) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Timeout) if !is_over => {}
                Err(_) => return Err(io::Error::other("the request was given up")),
            }
        }
    }
}

/// Keeps a store that does not answer from holding this thread up after a cancel, until the result
/// is dropped.
pub(crate) fn give_up_when(is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> impl Drop {
    let patience = Patience { is_cancelled: Arc::new(is_cancelled), has_run_out: false };
    scopeguard::guard(PATIENCE.replace(Some(patience)), |outer| PATIENCE.set(outer))
}

impl super::Location {
    /// Does some work with files here for each item, and stops at an error. In a store, where work
    /// is mostly waiting, several items are worked on at once.
    pub fn for_each<T: Sync, E: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        if !self.is_remote() || items.len() < 2 {
            return items.iter().try_for_each(work);
        }
        let (next, patience) = (AtomicUsize::new(0), PATIENCE.with_borrow(Clone::clone));
        let take_turns = || {
            PATIENCE.set(patience.clone());
            let mut own = std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed)));
            own.try_for_each(&work).inspect_err(|_| next.store(items.len(), Relaxed))
        };
        thread::scope(|scope| {
            let others =
                Vec::from_iter((1..items.len().min(MAX_AT_ONCE)).map(|_| scope.spawn(take_turns)));
            let join = |other: thread::ScopedJoinHandle<'_, _>| {
                other.join().unwrap_or_else(|own| std::panic::resume_unwind(own))
            };
            take_turns().and(others.into_iter().try_for_each(join))
        })
    }
}
