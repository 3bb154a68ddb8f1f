//! The routes that describe a job, its vertices and its failures.

use serde_json::{Map, Value, json};

use super::{
    java::class_name,
    job,
    states::{JOB_TYPE, count, task_manager_id},
    subtask, vertex,
};
use crate::{
    basics::config::MAX_PARALLELISM,
    monitor::{
        status::{Failure, Input, Stage, StageInstance, Status, Tally},
        web::{
            call::Call,
            reply::{self, Reply, shortened},
        },
    },
};

const JOB_STATES: [&str; 11] = [
    "INITIALIZING",
    "CREATED",
    "RUNNING",
    "FAILING",
    "FAILED",
    "CANCELLING",
    "CANCELED",
    "FINISHED",
    "RESTARTING",
    "SUSPENDED",
    "RECONCILING",
];

pub(super) fn status(call: &Call) -> Reply {
    reply::json(&json!({ "status": job(call)?.state }))
}

pub(super) fn details(call: &Call) -> Reply {
    let job = job(call)?;
    let mut entered = json!(job.entered);
    entered["CREATED"] = job.start_time().into();
    let time = |state: &str| (state.to_owned(), entered[state].as_i64().unwrap_or(0).into());
    let describe = |stage: &Stage| {
        json!({
            "id": stage.id,
            // Every worker has an instance of every stage.
            "slotSharingGroupId": job.id,
            "name": stage.name,
            "maxParallelism": MAX_PARALLELISM,
            "parallelism": stage.instances.len(),
            "status": job.vertex_state(stage),
            "start-time": job.attempt_time(),
            "end-time": job.end_time(),
            "duration": job.time_since(job.attempt_time()),
            "tasks": count(job.task_states(stage)),
            "metrics": traffic(&stage.instances),
        })
    };
    reply::json(&json!({
        "jid": job.id,
        "application-id": job.id,
        "name": job.name,
        "isStoppable": false,
        "state": job.state,
        "job-type": JOB_TYPE,
        "schedulerType": "Default",
        "start-time": job.start_time(),
        "end-time": job.end_time(),
        "duration": job.time_since(job.start_time()),
        "maxParallelism": MAX_PARALLELISM,
        "now": job.now,
        "timestamps": Map::from_iter(JOB_STATES.map(time)),
        "vertices": Vec::from_iter(job.stages.iter().map(describe)),
        "status-counts": count(job.stages.iter().map(|stage| job.vertex_state(stage))),
        "plan": plan_of(&job),
        "pending-operators": 0,
    }))
}

fn traffic(instances: &[StageInstance]) -> Value {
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

pub(super) fn config(call: &Call) -> Reply {
    let (job, settings) = (job(call)?, call.subject().config().shown());
    let parameter = |(key, value): (&String, &String)| {
        let name = key.strip_prefix("pipeline.global-job-parameters.")?;
        Some((name.to_owned(), value.as_str().into()))
    };
    reply::json(&json!({
        "jid": job.id,
        "name": job.name,
        "execution-config": {
            "restart-strategy": settings.get("restart-strategy.type").map_or("default", |own| own),
            "job-parallelism": job.slots(),
            "object-reuse-mode": false,
            "user-config": Map::from_iter(settings.iter().filter_map(parameter)),
        },
    }))
}

pub(super) fn plan(call: &Call) -> Reply {
    reply::json(&json!({ "plan": plan_of(&job(call)?) }))
}

fn plan_of(job: &Status) -> Value {
    let input = |(number, input): (usize, &Input)| {
        json!({
            "num": number,
            "id": job.stages[input.stage].id,
            "ship_strategy": input.strategy,
            "exchange": "pipelined_bounded",
        })
    };
    let node = |stage: &Stage| {
        let mut node = json!({
            "id": stage.id,
            "parallelism": stage.instances.len(),
            "operator": "",
            "operator_strategy": "",
            "description": description(stage),
            "optimizer_properties": {},
        });
        if !stage.inputs.is_empty() {
            node["inputs"] = stage.inputs.iter().enumerate().map(input).collect();
        }
        node
    };
    let nodes = Vec::from_iter(job.stages.iter().map(node));
    json!({ "jid": job.id, "name": job.name, "type": JOB_TYPE, "nodes": nodes })
}

/// Flink's is HTML, with a line for each operator.
fn description(stage: &Stage) -> String {
    let mut html = String::new();
    for (depth, operator) in stage.operators.iter().enumerate() {
        if depth > 0 {
            html += &format!("{}+- ", "   ".repeat(depth - 1));
        }
        let name = operator.flink_name();
        html += &name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        html += "<br/>";
    }
    html
}

pub(super) fn vertex_details(call: &Call) -> Reply {
    let job = job(call)?;
    let stage = &job.stages[vertex(call, &job)?];
    let subtasks = (0..stage.instances.len()).map(|index| describe_subtask(&job, stage, index));
    reply::json(&json!({
        "id": stage.id,
        "name": stage.name,
        "parallelism": stage.instances.len(),
        "maxParallelism": MAX_PARALLELISM,
        "now": job.now,
        "subtasks": Vec::from_iter(subtasks),
    }))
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

pub(super) fn exceptions(call: &Call) -> Reply {
    let job = job(call)?;
    let describe = |failure: &Failure| {
        let class = class_name(&failure.kind);
        let mut entry = json!({
            "exceptionName": class,
            "stacktrace": shortened(format!("{class}: {}\n", failure.message)),
            "timestamp": failure.at,
            "failureLabels": {},
            "concurrentExceptions": [],
        });
        // As in Flink, a failure of the job as a whole has no task.
        if let Some(name) = &failure.operator {
            let has_it = |stage: &&Stage| stage.operators.iter().any(|own| own.name == *name);
            let stage = job.stages.iter().find(has_it);
            entry["taskName"] = stage.map_or(name, |stage| &stage.name).as_str().into();
            if job.processes.len() == 1 {
                entry["endpoint"] = job.host(0).into();
                entry["taskManagerId"] = task_manager_id(0).into();
            }
        }
        entry
    };
    let most = call.parameter("maxExceptions")?.unwrap_or(usize::MAX);
    let entries = Vec::from_iter(job.failures.iter().take(most).map(describe));
    let is_truncated = (entries.len() as u64) < job.failure_count;
    reply::json(&json!({ "exceptionHistory": { "entries": entries, "truncated": is_truncated } }))
}
