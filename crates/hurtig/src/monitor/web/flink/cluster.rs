//! The routes about the cluster as a whole.

use serde_json::{Map, json};

use super::states::{count, job_type, task_manager_id};
use crate::monitor::{
    JobState,
    status::Process,
    web::{
        call::Call,
        reply::{self, Reply},
    },
};

/// The one whose API this is. Tools choose their requests by it.
const FLINK_VERSION: &str = "2.3.0";
const REVISION: &str = concat!("hurtig ", env!("CARGO_PKG_VERSION"));

pub(super) fn overview(call: &Call) -> Reply {
    let job = call.subject().status();
    reply::json(&json!({
        "taskmanagers": job.processes.len(),
        "slots-total": job.slots(),
        "slots-available": 0,
        "jobs-running": u8::from(!job.state.is_final()),
        "jobs-finished": u8::from(job.state == JobState::Finished),
        "jobs-cancelled": u8::from(job.state == JobState::Canceled),
        "jobs-failed": u8::from(job.state == JobState::Failed),
        "flink-version": FLINK_VERSION,
        "flink-commit": REVISION,
    }))
}

pub(super) fn config(_: &Call) -> Reply {
    reply::json(&json!({
        "refresh-interval": 1000,
        "timezone-name": "Coordinated Universal Time",
        "timezone-offset": 0,
        "flink-version": FLINK_VERSION,
        "flink-revision": REVISION,
        "features": {
            "web-submit": false,
            "web-cancel": true,
            "web-rescale": false,
            "web-history": false,
        },
    }))
}

pub(super) fn settings(call: &Call) -> Reply {
    let settings = call.subject().config().shown().iter();
    reply::json(&Vec::from_iter(settings.map(|(key, value)| json!({ "key": key, "value": value }))))
}

pub(super) fn jobs(call: &Call) -> Reply {
    let job = call.subject().status();
    reply::json(&json!({ "jobs": [{ "id": job.id, "status": job.state }] }))
}

pub(super) fn jobs_overview(call: &Call) -> Reply {
    let job = call.subject().status();
    let counts = count(job.stages.iter().flat_map(|stage| job.task_states(stage)));
    let mut tasks = Map::from_iter(counts.into_iter().map(|(name, n)| (name.to_lowercase(), n)));
    tasks.insert("total".into(), job.task_count().into());
    reply::json(&json!({ "jobs": [{
        "jid": job.id,
        "name": job.name,
        "jobType": job_type(call, &job),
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

pub(super) fn task_managers(call: &Call) -> Reply {
    let (job, hosts) = (call.subject().status(), call.subject().config().hosts());
    // Flink's tools need these fields. Their memory is a JVM's, so it is 0.
    let resources = |cores: usize| {
        json!({
            "cpuCores": cores as f64, "taskHeapMemory": 0, "taskOffHeapMemory": 0,
            "managedMemory": 0, "networkMemory": 0, "extendedResources": {},
        })
    };
    let describe = |(index, process): (usize, &Process)| {
        let tasks = job.stages.iter().flat_map(|stage| &stage.instances);
        json!({
            "id": task_manager_id(index),
            "path": process.host,
            "dataPort": hosts.get(index).map_or(-1, |host| i32::from(host.port)),
            "jmxPort": -1,
            // Despite its name, Flink gives a point in time.
            "timeSinceLastHeartbeat": process.heard_at.unwrap_or(-1),
            "slotsNumber": process.workers,
            "freeSlots": 0,
            "assignedTasks": tasks.filter(|task| task.process == index).count(),
            "totalResource": resources(process.workers),
            "freeResource": resources(0),
            "hardware": {
                "cpuCores": process.workers, "physicalMemory": 0, "freeMemory": 0, "managedMemory": 0,
            },
            "memoryConfiguration": {
                "frameworkHeap": 0, "taskHeap": 0, "frameworkOffHeap": 0, "taskOffHeap": 0,
                "networkMemory": 0, "managedMemory": 0, "jvmMetaspace": 0, "jvmOverhead": 0,
                "totalFlinkMemory": 0, "totalProcessMemory": 0,
            },
        })
    };
    let all = Vec::from_iter(job.processes.iter().enumerate().map(describe));
    reply::json(&json!({ "taskmanagers": all }))
}
