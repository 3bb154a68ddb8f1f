//! Asking the operators of a running attempt, in whichever process they are.

use std::{
    sync::mpsc::{RecvTimeoutError, channel},
    time::{Duration, Instant},
};

use super::Attempt;
use crate::{
    basics::error::Error,
    flow::{Inquiry, Question},
};

pub(super) enum Unanswered {
    /// All have had the question that are running.
    Absent,
    Late,
}

impl Attempt {
    /// Returns the first answer. `operator` is a stage and a place in its chain.
    pub(super) fn inquire(
        &self,
        operator: Option<(usize, usize)>,
        question: Question,
        patience: Option<Duration>,
    ) -> Result<Result<String, Error>, Unanswered> {
        let ((answers, answered), now) = (channel(), Instant::now());
        let inquiry =
            Inquiry { operator, question, deadline: patience.map(|own| now + own), answers };
        self.execution.meters().post(&inquiry);
        self.followers.post(&inquiry, patience);
        drop(inquiry);
        answered.recv_timeout(patience.unwrap_or(Duration::MAX)).map_err(|why| match why {
            RecvTimeoutError::Disconnected => Unanswered::Absent,
            RecvTimeoutError::Timeout => Unanswered::Late,
        })
    }

    /// Has all instances hand in their accumulators. Returns whether they have.
    pub(super) fn gather_accumulators(&self, patience: Option<Duration>) -> bool {
        let answer = self.inquire(None, Question::Accumulators, patience);
        self.followers.import_figures(&self.info).is_ok()
            && matches!(answer, Err(Unanswered::Absent))
            && !self.execution.is_stopped()
    }
}
