//! The routes that describe a vertex and its subtasks.

use serde_json::{Map, Value, json};

use super::{job, states::task_manager_id, subtask, vertex};
use crate::{
    basics::config::MAX_PARALLELISM,
    monitor::{
        status::{Stage, StageInstance, Status, Tally},
        web::{
            call::Call,
            reply::{self, Reply},
        },
    },
};

pub(super) fn details(call: &Call) -> Reply {
    let job = job(call)?;
    let stage = &job.stages[vertex(call, &job)?];
    let subtasks = (0..stage.instances.len()).map(|index| describe_subtask(&job, stage, index));
    let subtasks = Vec::from_iter(subtasks);
    reply::json(&json!({
        "id": stage.id,
        "name": stage.name,
        "parallelism": stage.instances.len(),
        "maxParallelism": MAX_PARALLELISM,
        "now": job.now,
        "aggregated": {
            "metrics": spread(&subtasks, "metrics"),
            "status-duration": spread(&subtasks, "status-duration"),
        },
        "subtasks": subtasks,
    }))
}

/// How each number in one field of the subtasks lies.
fn spread(subtasks: &[Value], field: &str) -> Map<String, Value> {
    let describe = |name: &String| {
        let values = subtasks.iter().map(|own| Some(own[field][name].as_f64()? as u64));
        let mut values: Vec<_> = values.collect::<Option<_>>()?;
        values.sort_unstable();
        let at = |percent: usize| values[(values.len() * percent / 100).min(values.len() - 1)];
        let sum: u64 = values.iter().sum();
        let figures = json!({
            "min": at(0), "p25": at(25), "median": at(50), "p75": at(75), "p95": at(95),
            "max": at(100), "sum": sum, "avg": sum / values.len() as u64,
        });
        Some((name.clone(), figures))
    };
    let first = subtasks.first().and_then(|own| own[field].as_object());
    first.into_iter().flat_map(Map::keys).filter_map(describe).collect()
}

pub(super) fn subtask_details(call: &Call) -> Reply {
    let job = job(call)?;
    let stage = &job.stages[vertex(call, &job)?];
    reply::json(&describe_subtask(&job, stage, subtask(call, stage)?))
}

fn describe_subtask(job: &Status, stage: &Stage, index: usize) -> Value {
    let instance = &stage.instances[index];
    json!({
        "subtask": index,
        "status": job.task_state(instance),
        "attempt": job.restarts,
        "endpoint": job.host(instance.process),
        "taskmanager-id": task_manager_id(instance.process),
        "start-time": job.attempt_time(),
        "start_time": job.attempt_time(),
        "end-time": job.end_time(),
        "duration": job.time_since(job.attempt_time()),
        "status-duration": {
            "CREATED": 0, "SCHEDULED": 0, "DEPLOYING": 0, "INITIALIZING": 0,
            "RUNNING": job.time_since(job.attempt_time()),
        },
        "metrics": traffic(&stage.instances[index..=index]),
    })
}

pub(super) fn back_pressure(call: &Call) -> Reply {
    let job = job(call)?;
    let instances = &job.stages[vertex(call, &job)?].instances;
    let ratio = |time: Tally| time.per_second / 1000.0;
    let level = |ratio: f64| match ratio {
        ..=0.1 => "ok",
        ..=0.5 => "low",
        _ => "high",
    };
    let describe = |(index, own): (usize, &StageInstance)| {
        json!({
            "subtask": index,
            "backpressureLevel": level(ratio(own.back_pressured)),
            "backpressure-level": level(ratio(own.back_pressured)),
            "ratio": ratio(own.back_pressured),
            "idleRatio": ratio(own.idle),
            "busyRatio": ratio(own.busy),
        })
    };
    let worst = instances.iter().map(|own| ratio(own.back_pressured)).fold(0.0, f64::max);
    reply::json(&json!({
        "status": "ok",
        "backpressureLevel": level(worst),
        "backpressure-level": level(worst),
        "end-timestamp": job.now,
        "subtasks": Vec::from_iter(instances.iter().enumerate().map(describe)),
    }))
}

pub(super) fn traffic(instances: &[StageInstance]) -> Value {
    let sum =
        |of: fn(&StageInstance) -> Tally| instances.iter().map(|own| of(own).total).sum::<u64>();
    json!({
        "read-bytes": sum(|own| own.bytes_in),
        "read-bytes-complete": true,
        "write-bytes": sum(|own| own.bytes_out),
        "write-bytes-complete": true,
        "read-records": sum(|own| own.records_in),
        "read-records-complete": true,
        "write-records": sum(|own| own.records_out),
        "write-records-complete": true,
        "accumulated-backpressured-time": sum(|own| own.back_pressured),
        "accumulated-idle-time": sum(|own| own.idle),
        "accumulated-busy-time": sum(|own| own.busy) as f64,
    })
}
