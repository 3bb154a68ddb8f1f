//! The web monitor, Flink's REST API and Prometheus' metrics.
//!
//! They know a job only as a [`Subject`], which gives snapshots and takes requests.

mod board;
mod concerns;
mod journal;
mod sampler;
pub(crate) mod status;
#[cfg(feature = "web")]
mod web;

use std::path::PathBuf;

pub(crate) use board::Board;
pub(crate) use journal::Journal;
pub(crate) use sampler::{Sample, sample};
use status::{Accumulator, Point, Status};
#[cfg(feature = "web")]
pub(crate) use web::Server;

use crate::{
    basics::{config::Config, error::Error, ids::CheckpointId},
    flow::Question,
};

/// The job that a monitor shows.
pub(crate) trait Subject: Send + Sync + 'static {
    fn config(&self) -> &Config;

    /// It never waits for the job. Its figures are up to a second old. In any process but the first,
    /// only the job's id, name and state mean anything.
    fn status(&self) -> Status;

    /// The last quarter of an hour, the oldest first.
    fn history(&self) -> Vec<Point>;

    /// Those of the job, or what one stage has added in this attempt. It waits up to a second, and
    /// for an instance that does not answer takes what that had said before.
    fn accumulators(&self, stage: Option<usize>) -> Vec<Accumulator>;

    /// Asks the operator with this id, and waits a few seconds for its answer, which is JSON. An
    /// [`Invalid`](crate::ErrorKind::Invalid) error means that the question is wrong, and any other that
    /// there is no answer now.
    fn ask(&self, operator: &str, question: Question) -> Result<String, Error>;

    /// Returns at once. If the job ends first, `reply` is dropped.
    fn save(&self, request: Request, reply: Reply);

    fn cancel(&self);
}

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

/// An id as Flink's tools expect it, which is the same in every run.
pub(crate) fn id_of(name: &str) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes()))
}

/// What a build without the feature has in its place.
#[cfg(not(feature = "web"))]
pub(crate) enum Server {}

#[cfg(not(feature = "web"))]
impl Server {
    pub(crate) fn start(_: std::sync::Arc<dyn Subject>) -> Result<Self, Error> {
        Err(Error::invalid(
            "this job was built without hurtig's feature `web`, so it has no monitor",
        ))
    }

    pub(crate) fn address(&self) -> std::net::SocketAddr {
        match *self {}
    }

    pub(crate) fn finish(self) {}
}
