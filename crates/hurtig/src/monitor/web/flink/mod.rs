//! Flink's REST API, as that of a cluster with one job. A stage is a vertex, an instance of it is a
//! subtask, and a process is a task manager.

mod cluster;
mod folders;
mod operations;
mod states;
mod throwable;
mod triggers;

use std::{fmt, str::FromStr};

use serde::Deserialize;

pub(super) use self::{folders::absolute, triggers::Triggers};
use super::{
    call::{Call, Routes, get, patch, post},
    reply::Refusal,
};
use crate::monitor::status::Status;

pub(super) fn routes() -> Routes {
    let job = Routes::new()
        .route("/", patch(operations::cancel))
        .route("/checkpoints", post(operations::checkpoint))
        .route("/checkpoints/{triggerid}", get(operations::checkpoint_result))
        .route("/savepoints", post(operations::savepoint))
        .route("/savepoints/{triggerid}", get(operations::savepoint_result))
        .route("/stop", post(operations::stop));
    Routes::new()
        .route("/jobs/overview", get(cluster::jobs_overview))
        .route("/savepoint-disposal", post(operations::dispose))
        .route("/savepoint-disposal/{triggerid}", get(operations::disposal_result))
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
