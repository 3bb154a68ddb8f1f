//! One run of a job's workers, in all its processes, from a start or a restore to an end or a failure.

use std::{sync::Arc, thread};

use super::{Checkpoints, Control, Followers, Prepared, Start, Step};
use crate::{
    basics::error::Error,
    functions::{JobInfo, OperatorInfo},
    monitor::{self, News},
    runtime::Execution,
};

#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) execution: Arc<Execution>,
    pub(super) info: Arc<JobInfo>,
    pub(super) followers: Arc<Followers>,
}

impl Attempt {
    /// If the followers cannot start, it has failed from the start.
    pub(super) fn launch(
        job: &Prepared,
        described: (Arc<JobInfo>, Vec<OperatorInfo>),
        start: &Start,
        checkpoints: &mut Checkpoints,
        followers: Followers,
        control: &Control,
    ) -> Self {
        control.note(News::Starts(start.checkpoint.as_deref()));
        let peers = followers.start((job, &described.0), start, &checkpoints.fence());
        let own = job.launch(described, start, checkpoints.begin(start), peers);
        followers.attach(&own.execution);
        let attempt = Self { followers: Arc::new(followers), ..own };
        control.show(&attempt);
        if let Some(board) = control.board().cloned() {
            let Self { execution, info, .. } = attempt.clone();
            let sample = move || monitor::sample(&execution, &info, |sample| board.add(sample));
            if let Err(cause) = thread::Builder::new().name("hurtig-sampler".into()).spawn(sample) {
                attempt.execution.abort(Error::io("cannot start a thread", cause));
            }
        }
        attempt
    }

    pub(super) fn take_step(&self, step: Step) {
        self.followers.take_step(step, &self.execution);
    }

    /// Waits until the workers of all processes have ended.
    pub(super) fn wait(&self) -> Result<(), Error> {
        self.followers.wait(self.execution.wait(), &self.info)
    }
}
