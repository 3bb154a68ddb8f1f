//! Locking that ignores poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic under the lock has failed the job already, and must not keep it from ending.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
