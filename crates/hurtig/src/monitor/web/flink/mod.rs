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
use super::{
    call::{Call, Routes, get, patch, post},
    reply::Refusal,
};
use crate::monitor::status::{Stage, Status};

pub(super) fn routes() -> Routes {
    let vertex = Routes::new()
        .route("/", get(vertices::details))
        .route("/accumulators", get(accumulators::of_vertex))
        .route("/backpressure", get(vertices::back_pressure))
        .route("/metrics", get(metrics::of_vertex))
        .route("/subtasks/metrics", get(metrics::over_subtasks))
        .route("/subtasks/{subtaskindex}", get(vertices::subtask_details))
        .route("/subtasks/{subtaskindex}/metrics", get(metrics::of_subtask))
        .route("/watermarks", get(metrics::watermarks));
    let job = Routes::new()
        .route("/", get(jobs::details).merge(patch(operations::cancel)))
        .route("/accumulators", get(accumulators::of_job))
        .route("/checkpoints", get(checkpoints::all).merge(post(operations::checkpoint)))
        .route("/checkpoints/config", get(checkpoints::config))
        .route("/checkpoints/details/{checkpointid}", get(checkpoints::details))
        .route("/checkpoints/{triggerid}", get(operations::checkpoint_result))
        .route("/config", get(jobs::config))
        .route("/exceptions", get(jobs::exceptions))
        .route("/metrics", get(metrics::of_job))
        .route("/plan", get(jobs::plan))
        .route("/savepoints", post(operations::savepoint))
        .route("/savepoints/{triggerid}", get(operations::savepoint_result))
        .route("/status", get(jobs::status))
        .route("/stop", post(operations::stop))
        .nest("/vertices/{vertexid}", vertex);
    Routes::new()
        .route("/config", get(cluster::config))
        .route("/jobmanager/config", get(cluster::settings))
        .route("/jobmanager/metrics", get(metrics::of_job_manager))
        .route("/jobs", get(cluster::jobs))
        .route("/jobs/metrics", get(metrics::over_jobs))
        .route("/jobs/overview", get(cluster::jobs_overview))
        .route("/overview", get(cluster::overview))
        .route("/savepoint-disposal", post(operations::dispose))
        .route("/savepoint-disposal/{triggerid}", get(operations::disposal_result))
        .route("/taskmanagers", get(cluster::task_managers))
        .nest("/jobs/{jobid}", job)
}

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
