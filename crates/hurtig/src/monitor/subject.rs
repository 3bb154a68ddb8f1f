//! All that the server knows of a job.

use super::{
    Reply, Request,
    status::{Accumulator, Point, Status},
};
use crate::{
    basics::{config::Config, error::Error},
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
