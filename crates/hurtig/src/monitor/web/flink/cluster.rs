//! The routes about the cluster as a whole.

use serde_json::{Map, json};

use super::states::count;
use crate::monitor::web::{
    call::Call,
    reply::{self, Reply},
};

pub(super) fn jobs_overview(call: &Call) -> Reply {
    let job = call.subject().status();
    let counts = count(job.stages.iter().flat_map(|stage| job.task_states(stage)));
    let mut tasks = Map::from_iter(counts.into_iter().map(|(name, n)| (name.to_lowercase(), n)));
    let total: usize = job.stages.iter().map(|stage| stage.instances.len()).sum();
    tasks.insert("total".into(), total.into());
    reply::json(&json!({ "jobs": [{
        "jid": job.id,
        "name": job.name,
        "jobType": job.job_type(),
        "schedulerType": "Default",
        "state": job.state,
        "start-time": job.start_time(),
        "end-time": job.end_time(),
        "duration": job.time_since(job.start_time()),
        "last-modification": job.last_change(),
        "tasks": tasks,
        "pending-operators": 0,
    }]}))
}
