//! What the operators of one chain, on one worker, share: whether to go on, and why not.

use std::{
    any::Any,
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use super::TaskMeter;
use crate::basics::error::{Error, ErrorKind, Result};

/// One instance of a chain of operators.
///
/// Errors do not travel up the chain. The operator that fails records the error here, which halts
/// the task, and every loop over records checks for that before each callback.
pub(crate) struct Task {
    status: Arc<TaskStatus>,
    meter: Arc<TaskMeter>,
    failure: RefCell<Option<Error>>,
}

/// The part of a task that other threads see. It has its cache lines to itself.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct TaskStatus {
    halted: AtomicBool,
    /// One more than the index of the operator that is running, or 0.
    running: AtomicUsize,
}

impl TaskStatus {
    #[inline]
    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Relaxed)
    }

    pub(crate) fn halt(&self) {
        self.halted.store(true, Relaxed);
    }

    /// The index of the innermost operator whose code is running.
    pub(crate) fn running(&self) -> Option<usize> {
        self.running.load(Relaxed).checked_sub(1)
    }
}

impl Task {
    pub(crate) fn new(status: Arc<TaskStatus>, meter: Arc<TaskMeter>) -> Self {
        Self { status, meter, failure: RefCell::new(None) }
    }

    pub(crate) fn meter(&self) -> &TaskMeter {
        &self.meter
    }

    /// Runs `body` with `operator` shown as running.
    pub(crate) fn while_running<R>(&self, operator: Option<usize>, body: impl FnOnce() -> R) -> R {
        let running = &self.status.running;
        let outer = running.load(Relaxed);
        running.store(operator.map_or(0, |index| index + 1), Relaxed);
        self.meter.calls.add(1);
        let result = body();
        self.meter.calls.add(1);
        running.store(outer, Relaxed);
        result
    }

    pub(crate) fn status(&self) -> &Arc<TaskStatus> {
        &self.status
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.status.is_halted()
    }

    /// Halts the task. The first error is kept; later ones are its consequences, and only logged.
    pub(crate) fn fail(&self, error: Error) {
        if self.is_halted() {
            tracing::warn!("while stopping: {error}");
        } else {
            *self.failure.borrow_mut() = Some(error);
            self.status.halt();
        }
    }

    pub(crate) fn take_failure(&self) -> Option<Error> {
        self.failure.take()
    }

    /// Runs users' code, and turns its panic into an error.
    pub(crate) fn contain<R>(body: impl FnOnce() -> Result<R>) -> Result<R, Error> {
        match catch_unwind(AssertUnwindSafe(body)) {
            Ok(result) => result.map_err(Error::from),
            Err(payload) => Err(panic_error(&*payload)),
        }
    }
}

fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Function, format!("panicked: {text}"))
}
