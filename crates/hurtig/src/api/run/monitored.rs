//! A job as its monitor knows it.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{Control, inquiry::Unanswered};
use crate::{
    api::{
        JobResult,
        plan::{Node, Plan},
    },
    basics::{
        config::Config,
        error::{Error, ErrorKind},
        lock::lock,
    },
    flow::{Question, Task},
    functions::accumulator::Accumulators,
    monitor::{
        Board, News, Reply, Request, Server, Subject,
        status::{Accumulator, Point, Status},
    },
};

const WAIT_FOR_ACCUMULATORS: Duration = Duration::from_secs(1);
const WAIT_FOR_STATE: Duration = Duration::from_secs(3);

/// Accumulators are read again only after this many times as long as it took to merge them, so that
/// large ones cannot slow the job.
const REST_FACTOR: u32 = 100;

const ACCUMULATOR_BYTES: usize = 256 << 10;

/// A running monitor.
pub(super) struct Monitor {
    server: Server,
    job: Arc<Monitored>,
}

struct Monitored {
    control: Arc<Control>,
    board: Arc<Board>,
    config: Config,
    /// Those of the whole job, and until when they will do.
    accumulators: Mutex<(Vec<Accumulator>, Instant)>,
}

impl Monitor {
    /// If the settings ask for a monitor.
    pub(super) fn board(plan: &Plan, name: &str) -> Option<Arc<Board>> {
        plan.config.web_address()?;
        let is_bounded = !plan.nodes.iter().any(Node::is_endless_source);
        Some(Board::new((name, &plan.config), plan.placement(), plan.layout(), is_bounded).into())
    }

    /// If the job has a board.
    pub(super) fn start(plan: &Plan, control: &Arc<Control>) -> Result<Option<Self>, Error> {
        let Some(board) = control.board().cloned() else { return Ok(None) };
        let accumulators = Mutex::new((describe(&plan.accumulators), Instant::now()));
        let (control, config) = (Arc::clone(control), plan.config.clone());
        let job = Arc::new(Monitored { control, board, config, accumulators });
        let server = Server::start(Arc::clone(&job) as Arc<dyn Subject>)?;
        if plan.console.is_some() {
            eprintln!("the monitor is at http://{}", server.address());
        }
        Ok(Some(Self { server, job }))
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Shows how the job has ended to those who are waiting for that.
    pub(super) fn finish(self, outcome: &Result<JobResult, Error>) {
        if let Ok(result) = outcome {
            lock(&self.job.accumulators).0 = describe(&result.accumulators);
        }
        self.job.board.note(News::Ends(outcome.as_ref().err()));
        self.server.finish();
    }
}

impl Subject for Monitored {
    fn config(&self) -> &Config {
        &self.config
    }

    fn status(&self) -> Status {
        self.board
            .status(self.control.info().map(|own| own.watermark_holders()).unwrap_or_default())
    }

    fn history(&self) -> Vec<Point> {
        self.board.history()
    }

    fn accumulators(&self, stage: Option<usize>) -> Vec<Accumulator> {
        // Callers that wait here for another share its result.
        let asked = Instant::now();
        let (all, fresh_until) = &mut *lock(&self.accumulators);
        let attempt = self.control.attempt().filter(|_| !all.is_empty());
        if let Some(attempt) = attempt.as_ref().filter(|_| *fresh_until <= asked) {
            attempt.gather_accumulators(Some(WAIT_FOR_ACCUMULATORS));
            let started = Instant::now();
            // A `merge` that panics will fail the job at its next checkpoint, or at its end.
            if let Ok(merged) = Task::contain(|| Ok(attempt.info.merge_accumulators())) {
                *all = describe(&merged);
            }
            *fresh_until = Instant::now() + started.elapsed() * REST_FACTOR;
        }
        let Some(stage) = stage else { return all.clone() };
        let merged = attempt.and_then(|attempt| {
            let nodes = Vec::from_iter(attempt.execution.graph().stages.get(stage)?.nodes());
            Task::contain(|| Ok(attempt.info.merge_accumulators_of(&nodes))).ok()
        });
        merged.as_ref().map(describe).unwrap_or_default()
    }

    fn ask(&self, id: &str, question: Question) -> Result<String, Error> {
        let found = self.board.find(id).ok_or_else(|| Error::invalid("there is no such operator"));
        let (operator, place) = found?;
        let lacks = match question {
            Question::Key(_) if !operator.is_keyed => Some("keyed"),
            Question::BroadcastState if !operator.has_broadcast_state => Some("broadcast"),
            _ => None,
        };
        let name = &operator.name;
        if let Some(kind) = lacks {
            return Err(Error::invalid(format!("`{name}` has no {kind} state")));
        }
        let attempt = self.control.attempt().ok_or(Unanswered::Absent);
        let answer =
            attempt.and_then(|own| own.inquire(Some(place), question, Some(WAIT_FOR_STATE)));
        answer.unwrap_or_else(|why| {
            let why = match why {
                Unanswered::Absent => "is not running",
                Unanswered::Late => "is too busy to answer",
            };
            Err(Error::new(ErrorKind::Io, format!("`{name}` {why}; try again later")))
        })
    }

    fn save(&self, request: Request, reply: Reply) {
        self.control.submit(request, reply, false);
    }

    fn cancel(&self) {
        self.control.cancel();
    }
}

fn describe(accumulators: &Accumulators) -> Vec<Accumulator> {
    let describe = |(name, kind, mut json): (&str, &str, String)| {
        let is_truncated = json.len() > ACCUMULATOR_BYTES;
        json.truncate(json.floor_char_boundary(ACCUMULATOR_BYTES));
        Accumulator { name: name.to_owned(), kind: kind.to_owned(), json, is_truncated }
    };
    Task::contain(|| Ok(accumulators.results().map(describe).collect())).unwrap_or_default()
}
