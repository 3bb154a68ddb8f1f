//! The threads that talk to servers.

use std::{
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
};

use super::{POLL, server::cancelled};
use crate::{Error, ErrorKind};

/// Runs `work` on a thread that can be left behind, since no client's calls can all be interrupted.
pub(super) fn aside<R: Send + 'static>(
    work: impl FnOnce() -> Result<R, Error> + Send + 'static,
    is_abandoned: impl Fn() -> bool,
) -> Result<R, Error> {
    let (sender, outcome) = channel();
    spawn(move || drop(sender.send(work())))?;
    loop {
        match outcome.recv_timeout(POLL) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) if !is_abandoned() => {}
            Err(RecvTimeoutError::Timeout) => return Err(cancelled()),
            Err(_) => return Err(Error::new(ErrorKind::Function, "a sink panicked")),
        }
    }
}

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = thread::Builder::new().name("hurtig-outbox".into()).spawn(work);
    thread.map(drop).map_err(|cause| Error::io("cannot start a thread", cause))
}
