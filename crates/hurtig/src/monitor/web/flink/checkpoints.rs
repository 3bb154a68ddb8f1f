//! The routes that describe checkpoints.

use serde_json::{Value, json};

use super::{job, uri};
use crate::{
    basics::{
        config::{Config, StateBackend},
        time::millis,
    },
    functions::metrics::Distribution,
    monitor::{
        CheckpointStep,
        status::{Checkpoint, Checkpoints, Restore, Status, Summary},
        web::{
            call::Call,
            reply::{self, Refusal, Reply},
        },
    },
};

impl Checkpoints {
    pub(in crate::monitor::web) fn in_progress(&self) -> u64 {
        self.history.first().is_some_and(|own| !own.has_ended()).into()
    }

    pub(in crate::monitor::web) fn total(&self) -> u64 {
        self.completed + self.failed + self.in_progress()
    }
}

pub(super) fn all(call: &Call) -> Reply {
    let job = job(call)?;
    let all = &job.checkpoints;
    let latest = |own: &Option<Checkpoint>| own.as_ref().map(|own| describe(&job, own));
    let restored = |own: &Restore| {
        json!({
            "id": own.id,
            "restore_timestamp": own.at,
            "is_savepoint": own.is_savepoint,
            "external_path": uri(&own.path),
        })
    };
    let nothing = summarise(all, Summary::default(), |_| 0);
    reply::json(&json!({
        "counts": {
            "restored": all.restores,
            "total": all.total(),
            "in_progress": all.in_progress(),
            "completed": all.completed,
            "failed": all.failed,
        },
        "summary": {
            "checkpointed_size": summarise(all, all.written_bytes, |own| own.written_bytes),
            "state_size": summarise(all, all.state_bytes, |own| own.state_bytes),
            "end_to_end_duration": summarise(all, all.durations, |own| own.duration),
            // A barrier is never aligned, and no record is in flight at it.
            "alignment_buffered": nothing,
            "processed_data": nothing,
            "persisted_data": nothing,
        },
        "latest": {
            "completed": latest(&all.latest_completed),
            "savepoint": latest(&all.latest_savepoint),
            "failed": latest(&all.latest_failed),
            "restored": all.latest_restore.as_ref().map(restored),
        },
        "history": Vec::from_iter(all.history.iter().map(|own| describe(&job, own))),
    }))
}

/// The percentiles are of those in the history.
fn summarise(all: &Checkpoints, summary: Summary, of: fn(&Checkpoint) -> u64) -> Value {
    let completed = all.history.iter().filter(|own| own.step == CheckpointStep::Completed);
    let recent = Distribution::of(completed.map(|own| of(own) as i64).collect());
    let average = summary.sum / all.completed.max(1);
    let mut fields = json!({ "min": summary.min, "max": summary.max, "avg": average });
    for (name, share) in [("p50", 0.5), ("p90", 0.9), ("p95", 0.95), ("p99", 0.99), ("p999", 0.999)]
    {
        let value = recent.as_ref().and_then(|own| own.quantile(share));
        fields[name] = value.map_or("NaN".into(), Value::from);
    }
    fields
}

pub(super) fn details(call: &Call) -> Reply {
    let (job, id) = (job(call)?, call.part::<u64>("checkpointid")?);
    let all = &job.checkpoints;
    let mut known = all.history.iter().chain(&all.latest_completed).chain(&all.latest_savepoint);
    match known.find(|own| own.id == id) {
        Some(checkpoint) => reply::json(&describe(&job, checkpoint)),
        None => Err(Refusal::not_found(format!("checkpoint {id} is not in the history"))),
    }
}

fn describe(job: &Status, checkpoint: &Checkpoint) -> Value {
    let &Checkpoint { is_savepoint, is_last, step, started, duration, .. } = checkpoint;
    let end = started + duration as i64;
    let class = match step {
        CheckpointStep::Completed => "completed",
        CheckpointStep::Failed => "failed",
        _ => "in_progress",
    };
    let is_acknowledged = !matches!(step, CheckpointStep::Snapshotting | CheckpointStep::Failed);
    let mut fields = json!({
        "className": class,
        "id": checkpoint.id,
        "status": class.to_uppercase(),
        "is_savepoint": is_savepoint,
        "savepointFormat": is_savepoint.then_some("CANONICAL"),
        "checkpoint_type": match (is_savepoint, is_last) {
            (false, _) => "CHECKPOINT",
            (true, false) => "SAVEPOINT",
            (true, true) => "SYNC_SAVEPOINT",
        },
        "trigger_timestamp": started,
        "latest_ack_timestamp": if is_acknowledged { end } else { -1 },
        "checkpointed_size": checkpoint.written_bytes,
        "state_size": checkpoint.state_bytes,
        "end_to_end_duration": duration,
        "alignment_buffered": 0,
        "processed_data": 0,
        "persisted_data": 0,
        "num_subtasks": job.task_count(),
        "num_acknowledged_subtasks": if is_acknowledged { job.task_count() } else { 0 },
        "tasks": {},
    });
    if step == CheckpointStep::Completed {
        fields["external_path"] = checkpoint.path.as_deref().map(uri).into();
        fields["discarded"] = checkpoint.is_discarded.into();
    } else if step == CheckpointStep::Failed {
        fields["failure_timestamp"] = end.into();
        fields["failure_message"] = checkpoint.failure.as_deref().into();
    }
    fields
}

pub(super) fn config(call: &Call) -> Reply {
    job(call)?;
    let config = call.subject().config();
    if config.state_dir().is_none() {
        return Err(Refusal::not_found(
            "Checkpointing is not enabled: the job has no state directory",
        ));
    }
    reply::json(&json!({
        "mode": "exactly_once",
        "interval": millis(config.checkpoint_interval().unwrap_or(Config::DEFAULT_INTERVAL)),
        "timeout": millis(config.checkpoint_timeout()),
        "min_pause": millis(config.checkpoint_min_pause()),
        "max_concurrent": 1,
        "externalization": { "enabled": true, "delete_on_cancellation": false },
        "state_backend": if config.state_backend() == StateBackend::Memory { "memory" } else { "disk" },
        "checkpoint_storage": "FileSystemCheckpointStorage",
        "unaligned_checkpoints": false,
        "tolerable_failed_checkpoints": config.tolerable_failed_checkpoints(),
        "aligned_checkpoint_timeout": 0,
        "checkpoints_after_tasks_finish": true,
        "state_changelog_enabled": false,
        "changelog_periodic_materialization_interval": -1,
        "changelog_storage": "none",
    }))
}
