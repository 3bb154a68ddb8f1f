//! Flink's REST API, as that of a cluster with one job. A stage is a vertex, an instance of it is a
//! subtask, and a process is a task manager.

mod accumulators;
mod checkpoints;
mod cluster;
mod folders;
mod java;
mod jobs;
mod metrics;
mod operations;
mod states;
mod triggers;
mod vertices;

use std::{fmt, str::FromStr};

use serde::Deserialize;

pub(super) use self::{
    folders::{absolute, uri},
    states::task_manager_id,
    triggers::Triggers,
};
use super::{call::Call, reply::Refusal, routes::Route};
use crate::monitor::status::{Stage, Status};

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    ("GET", "/config", cluster::config),
    ("GET", "/jobmanager/config", cluster::settings),
    ("GET", "/jobmanager/metrics", metrics::of_job_manager),
    ("GET", "/jobs", cluster::jobs),
    ("GET", "/jobs/metrics", metrics::over_jobs),
    ("GET", "/jobs/overview", cluster::jobs_overview),
    ("GET", "/overview", cluster::overview),
    ("POST", "/savepoint-disposal", operations::dispose),
    ("GET", "/savepoint-disposal/{triggerid}", operations::disposal_result),
    ("GET", "/taskmanagers", cluster::task_managers),
    ("GET", "/jobs/{jobid}", jobs::details),
    ("PATCH", "/jobs/{jobid}", operations::cancel),
    ("GET", "/jobs/{jobid}/accumulators", accumulators::of_job),
    ("GET", "/jobs/{jobid}/checkpoints", checkpoints::all),
    ("POST", "/jobs/{jobid}/checkpoints", operations::checkpoint),
    ("GET", "/jobs/{jobid}/checkpoints/config", checkpoints::config),
    ("GET", "/jobs/{jobid}/checkpoints/details/{checkpointid}", checkpoints::details),
    ("GET", "/jobs/{jobid}/checkpoints/{triggerid}", operations::checkpoint_result),
    ("GET", "/jobs/{jobid}/config", jobs::config),
    ("GET", "/jobs/{jobid}/exceptions", jobs::exceptions),
    ("GET", "/jobs/{jobid}/metrics", metrics::of_job),
    ("GET", "/jobs/{jobid}/plan", jobs::plan),
    ("POST", "/jobs/{jobid}/savepoints", operations::savepoint),
    ("GET", "/jobs/{jobid}/savepoints/{triggerid}", operations::savepoint_result),
    ("GET", "/jobs/{jobid}/status", jobs::status),
    ("POST", "/jobs/{jobid}/stop", operations::stop),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}", vertices::details),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}/accumulators", accumulators::of_vertex),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}/backpressure", vertices::back_pressure),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}/metrics", metrics::of_vertex),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}/subtasks/metrics", metrics::over_subtasks),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}/subtasks/{subtaskindex}", vertices::subtask_details),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}/subtasks/{subtaskindex}/metrics", metrics::of_subtask),
    ("GET", "/jobs/{jobid}/vertices/{vertexid}/watermarks", metrics::watermarks),
];

/// The job that the path names.
fn job(call: &Call) -> Result<Status, Refusal> {
    let id: Id = call.part("jobid")?;
    let status = call.subject().status();
    if id.to_string() != status.id {
        return Err(Refusal::not_found(format!("Could not find Flink job ({id})")));
    }
    Ok(status)
}

/// The index of the stage that the path names.
fn vertex(call: &Call, job: &Status) -> Result<usize, Refusal> {
    let id = call.part::<Id>("vertexid")?.to_string();
    let index = job.stages.iter().position(|stage| stage.id == id);
    index.ok_or_else(|| Refusal::not_found(format!("JobVertex {id} not found")))
}

/// The index of the instance that the path names.
fn subtask(call: &Call, stage: &Stage) -> Result<usize, Refusal> {
    match call.part("subtaskindex")? {
        index if index < stage.instances.len() => Ok(index),
        index => Err(Refusal::not_found(format!("the vertex has no subtask {index}"))),
    }
}

/// Of a job, a vertex or a trigger: 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
struct Id(u128);

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_id = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let number = u128::from_str_radix(text, 16).ok().filter(|_| is_id);
        number.map(Self).ok_or("an id has 32 hex digits")
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}
