//! The right to read standard input. Two readers would each get a random part of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::{Error, connectors::errors::invalid};

static CLAIMED: AtomicBool = AtomicBool::new(false);

/// Only one exists at a time.
pub(super) struct StdinClaim(());

impl StdinClaim {
    pub(super) fn new() -> Result<Self, Error> {
        if CLAIMED.swap(true, SeqCst) {
            return Err(invalid(
                "another source is reading standard input; give one of them a file or a socket",
            ));
        }
        Ok(Self(()))
    }
}

impl Drop for StdinClaim {
    fn drop(&mut self) {
        CLAIMED.store(false, SeqCst);
    }
}
