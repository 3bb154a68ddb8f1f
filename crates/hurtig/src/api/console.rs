//! How a job behaves when it is a command of its own, and not a library call in some other program.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    process::exit,
    sync::Arc,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::{
    JobResult,
    plan::{Kind, Plan},
};
use crate::{
    basics::error::{Error, ErrorKind},
    functions::JobInfo,
};

/// A job that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);
const BAR_INTERVAL: Duration = Duration::from_millis(100);

/// What the command line asks for.
#[derive(Clone, Copy)]
pub(crate) enum Console {
    Run,
    Plan,
    DryRun,
}

impl Console {
    pub(crate) fn print_line(line: &dyn Display) -> Result<(), Error> {
        match writeln!(io::stdout(), "{line}") {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => exit(0),
            written => written.map_err(|cause| Error::io("cannot write to standard output", cause)),
        }
    }
}

/// Returns what logs the job's result, or ends the process without a word if its reader has had
/// enough, as other commands do. That would hide a loss if the job had other output, which is then
/// not published.
pub(super) fn announcer(plan: &Plan) -> impl FnOnce(&Result<JobResult, Error>) + Send + use<> {
    let only_prints = plan.console.is_some() && !has_sink(plan, false);
    move |outcome| match outcome {
        Ok(result) if result.oddities.is_empty() && result.is_finished => {
            tracing::info!("{result}")
        }
        Ok(result) => tracing::warn!("{result}"),
        Err(error) if error.kind() == ErrorKind::ClosedPipe && only_prints => exit(0),
        Err(_) => {}
    }
}

fn has_sink(plan: &Plan, prints: bool) -> bool {
    plan.nodes.iter().any(|node| node.kind == Kind::Sink { prints })
}

/// A progress bar, which goes when this is dropped.
pub(super) struct ProgressDisplay {
    bar: ProgressBar,
    job: Arc<JobInfo>,
    next: Instant,
}

impl ProgressDisplay {
    /// For a bounded job, if there is a terminal that records do not use.
    pub(super) fn of(plan: &Plan, job: &Arc<JobInfo>) -> Option<Self> {
        let crowded = has_sink(plan, true) && io::stdout().is_terminal();
        if plan.console.is_none() || !job.is_bounded || crowded || !io::stderr().is_terminal() {
            return None;
        }
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {elapsed}, {eta} left");
        let bar = ProgressBar::new(1).with_style(style.expect("a valid template"));
        Some(Self { bar, job: Arc::clone(job), next: Instant::now() + BAR_DELAY })
    }

    /// Returns when to do so again.
    pub(super) fn update(&mut self) -> Instant {
        if self.next <= Instant::now() {
            self.next = Instant::now() + BAR_INTERVAL;
            if let (done, total @ 1..) = self.job.progress() {
                self.bar.set_length(total);
                self.bar.set_position(done);
                self.bar.set_message(self.job.name.clone());
            }
        }
        self.next
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
