//! Asking a job for a checkpoint, which its handle and its signals do as the monitor does.

use std::path::PathBuf;

use crate::basics::{error::Error, ids::CheckpointId};

/// A request for a checkpoint.
pub(crate) struct Request {
    /// Where to put a savepoint of it.
    pub(crate) savepoint: Option<PathBuf>,
    pub(crate) then: Then,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Then {
    GoOn,
    Stop,
    /// The job finishes first, as if its input had ended.
    Finish,
}

/// The checkpoint's number, and the savepoint if one was wanted.
pub(crate) type Answer = Result<(CheckpointId, Option<PathBuf>), Error>;
pub(crate) type Reply = Box<dyn FnOnce(Answer) + Send>;
