//! `hurtig list`, and finding the job that another subcommand is for.

use serde::{Deserialize, Serialize};

use super::{
    client::{Client, Fault},
    units,
};
use crate::{Output, Result, failure::Exit};

const RULE: &str = "--------------------------------------------------------------";

#[derive(clap::Args)]
pub(crate) struct Filter {
    /// Only a job that runs or restarts
    #[arg(short, long)]
    running: bool,
    /// Only a job that is still starting
    #[arg(short, long)]
    scheduled: bool,
    /// Also a job that has ended
    #[arg(short, long)]
    all: bool,
}

#[derive(Deserialize)]
struct Overview {
    jobs: Vec<Entry>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Entry {
    #[serde(rename(deserialize = "jid"))]
    pub(super) id: String,
    name: String,
    pub(super) state: String,
    #[serde(rename(deserialize = "start-time"))]
    pub(super) started: i64,
}

/// Flink's sections of the list.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Running,
    Scheduled,
    Terminated,
}

impl Phase {
    pub(super) fn of(state: &str) -> Self {
        match state {
            "CREATED" | "INITIALIZING" => Self::Scheduled,
            "CANCELED" | "FAILED" | "FINISHED" => Self::Terminated,
            _ => Self::Running,
        }
    }
}

pub(super) fn run(client: &Client, filter: &Filter, out: &mut Output) -> Result {
    let jobs = overview(client)?;
    let is_unfiltered = filter.all || !(filter.running || filter.scheduled);
    let sections = [
        (Phase::Running, is_unfiltered || filter.running, " Running/Restarting Jobs "),
        (Phase::Scheduled, is_unfiltered || filter.scheduled, " Scheduled Jobs "),
        (Phase::Terminated, filter.all, " Terminated Jobs "),
    ];
    // Scripts that count lines expect this one.
    out.announce("Waiting for response...")?;
    for (phase, _, title) in sections.into_iter().filter(|&(_, is_shown, _)| is_shown) {
        let jobs = Vec::from_iter(jobs.iter().filter(|job| Phase::of(&job.state) == phase));
        match (phase, jobs.is_empty()) {
            _ if out.is_json() => jobs.iter().try_for_each(|job| out.json(job))?,
            (Phase::Running, true) => out.line("No running jobs.")?,
            (Phase::Scheduled, true) => out.line("No scheduled jobs.")?,
            (Phase::Terminated, true) => {}
            (_, false) => {
                out.line(format_args!("{title:-^0$}", RULE.len()))?;
                for Entry { id, name, state, started } in jobs {
                    let started = units::local_time(*started, "%d.%m.%Y %H:%M:%S");
                    out.line(format_args!("{started} : {id} : {name} ({state})"))?;
                }
                out.line(RULE)?;
            }
        }
    }
    Ok(())
}

/// The one job at the address, whose id must be `wanted` if that is given.
pub(super) fn find(client: &Client, wanted: Option<&str>) -> Result<Entry> {
    let (jobs, url) = (overview(client)?, client.url());
    let is_wanted = |job: &&Entry| wanted.is_none_or(|id| id.eq_ignore_ascii_case(&job.id));
    match (&Vec::from_iter(jobs.iter().filter(is_wanted))[..], jobs.first().zip(wanted)) {
        ([job], _) if is_id(&job.id) => Ok(Entry::clone(job)),
        ([], Some((Entry { id, name, .. }, wanted))) => Err(Exit::Unreachable
            .because(format!("the job at {url} is not {wanted}, but `{name}` with the id {id}"))),
        ([], None) => Err(Exit::Unreachable
            .because(format!("{url} shows no job; in a cluster, give the address of process 0"))),
        _ => Err(client.strange()),
    }
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn overview(client: &Client) -> std::result::Result<Vec<Entry>, Fault> {
    match client.get::<Overview>("/jobs/overview") {
        Ok(overview) => Ok(overview.jobs),
        Err(Fault::Refused(why)) => {
            let message = format!("{} shows no job: {}", client.url(), why.message);
            Err(Fault::Refused(Exit::Unreachable.because(message)))
        }
        Err(other) => Err(other),
    }
}
