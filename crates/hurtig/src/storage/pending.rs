//! Waiting for a request to a store.

use std::{
    cell::RefCell,
    io,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

const POLL: Duration = Duration::from_millis(50);

/// How long a request may still take after a cancel. A store that is up can be tidied in it.
const GRACE: Duration = Duration::from_millis(500);

thread_local! {
    static PATIENCE: RefCell<Option<Patience>> = const { RefCell::new(None) };
}

struct Patience {
    is_cancelled: Box<dyn Fn() -> bool>,
    has_run_out: bool,
}

/// A request that is under way. It goes on if this is dropped.
pub(super) struct Pending<T>(pub(super) Receiver<io::Result<T>>);

impl<T> Pending<T> {
    pub(super) fn wait(&self) -> io::Result<T> {
        let started = Instant::now();
        loop {
            let is_over = PATIENCE.with_borrow_mut(|patience| {
                patience.as_mut().is_some_and(|own| {
                    own.has_run_out |= started.elapsed() >= GRACE && (own.is_cancelled)();
                    own.has_run_out
                })
            });
            match self.0.recv_timeout(if is_over { Duration::ZERO } else { POLL }) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Timeout) if !is_over => {}
                Err(_) => return Err(io::Error::other("the request was given up")),
            }
        }
    }
}

/// Keeps a store that does not answer from holding this thread up after a cancel, until the result
/// is dropped.
pub(crate) fn give_up_when(is_cancelled: impl Fn() -> bool + 'static) -> impl Drop {
    let patience = Patience { is_cancelled: Box::new(is_cancelled), has_run_out: false };
    scopeguard::guard(PATIENCE.replace(Some(patience)), |outer| PATIENCE.set(outer))
}
