//! The routes that describe a job, its plan and its failures.

use serde_json::{Map, Value, json};

use super::{
    java::class_name,
    job,
    states::{count, job_type, task_manager_id},
    vertices::traffic,
};
use crate::{
    basics::config::MAX_PARALLELISM,
    monitor::{
        status::{Failure, Input, Stage, Status},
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
        "job-type": job_type(call, &job),
        "schedulerType": "Default",
        "start-time": job.start_time(),
        "end-time": job.end_time(),
        "duration": job.time_since(job.start_time()),
        "maxParallelism": MAX_PARALLELISM,
        "now": job.now,
        "timestamps": Map::from_iter(JOB_STATES.map(time)),
        "vertices": Vec::from_iter(job.stages.iter().map(describe)),
        "status-counts": count(job.stages.iter().map(|stage| job.vertex_state(stage))),
        "plan": plan_of(call, &job),
        "pending-operators": 0,
    }))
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
    reply::json(&json!({ "plan": plan_of(call, &job(call)?) }))
}

fn plan_of(call: &Call, job: &Status) -> Value {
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
    json!({ "jid": job.id, "name": job.name, "type": job_type(call, job), "nodes": nodes })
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
