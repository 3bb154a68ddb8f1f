//! Threads for work that blocks.

use std::thread::{self, JoinHandle};

use crate::Error;

/// The thread is called `hurtig-<name>`.
pub(super) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    let thread = thread::Builder::new().name(format!("hurtig-{name}")).spawn(work);
    thread.map_err(|cause| Error::io("cannot start a thread", cause))
}

/// How often a wait looks whether it should end.
#[cfg(any(feature = "kafka", feature = "postgres"))]
pub(super) const POLL: std::time::Duration = std::time::Duration::from_millis(50);

/// Runs `work` on a thread that can be left behind, since no client's calls can all be interrupted.
#[cfg(any(feature = "kafka", feature = "postgres"))]
pub(super) fn aside<R: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<R, Error> + Send + 'static,
    is_abandoned: impl Fn() -> bool,
) -> Result<R, Error> {
    use std::sync::mpsc::{RecvTimeoutError::*, channel};

    let (sender, outcome) = channel();
    spawn(name, move || drop(sender.send(work())))?;
    loop {
        match outcome.recv_timeout(POLL) {
            Ok(outcome) => return outcome,
            Err(Timeout) if !is_abandoned() => {}
            Err(Timeout) => return Err(super::errors::cancelled()),
            Err(Disconnected) => {
                let message = format!("the thread `hurtig-{name}` has panicked");
                return Err(Error::new(crate::ErrorKind::Function, message));
            }
        }
    }
}
