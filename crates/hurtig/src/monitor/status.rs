//! A job at one moment, over all its processes. The page gets these types as JSON.
//!
//! Times are milliseconds since 1970, and spans are milliseconds. Totals start anew at a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CheckpointStep, JobState};
use crate::{
    basics::time::Timestamp,
    functions::{SplitStatus, metrics::Metric},
};

#[derive(Clone, Serialize)]
pub(crate) struct Status {
    /// 32 hex digits, which stay the same for one name and state directory.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) state: JobState,
    /// When the job last entered each state that it has been in.
    pub(crate) entered: BTreeMap<JobState, Timestamp>,
    pub(crate) now: Timestamp,
    pub(crate) restarts: u32,
    pub(crate) is_bounded: bool,
    /// How much of its input a bounded job has read, from 0 to 1, if its sources say.
    pub(crate) progress: Option<f64>,
    /// Why the job is stuck or slow, the gravest first.
    pub(crate) concerns: Vec<Concern>,
    pub(crate) processes: Vec<Process>,
    /// Each after those that feed it.
    pub(crate) stages: Vec<Stage>,
    /// The id of the operator that limits the job's speed. There is none while the job keeps up.
    pub(crate) bottleneck: Option<String>,
    /// The slowest split of each group of streams whose watermarks meet.
    pub(crate) watermark_holders: Vec<SplitStatus>,
    pub(crate) checkpoints: Checkpoints,
    /// The latest first.
    pub(crate) failures: Vec<Failure>,
    /// How many there have been, with those that are no longer listed.
    pub(crate) failure_count: u64,
}

#[derive(Clone, Serialize)]
pub(crate) struct Concern {
    /// Whether work has come to a halt, and is not merely slow.
    pub(crate) is_blocking: bool,
    /// One sentence, with names in backticks.
    pub(crate) text: String,
    /// The id of the operator that it is about.
    pub(crate) operator: Option<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Process {
    /// The name of its machine.
    pub(crate) host: String,
    pub(crate) workers: usize,
    /// When its figures were taken, if it has sent any in this attempt.
    pub(crate) heard_at: Option<Timestamp>,
}

/// A chain of operators, which Flink's REST API calls a vertex and its metrics a task.
#[derive(Clone, Serialize)]
pub(crate) struct Stage {
    /// 32 hex digits. It is that of the first operator.
    pub(crate) id: String,
    /// As Flink would write it: `Source: lines -> Map`.
    pub(crate) name: String,
    pub(crate) inputs: Vec<Input>,
    /// Each after the one that feeds it.
    pub(crate) operators: Vec<Operator>,
    /// By index, and as many as the parallelism.
    pub(crate) instances: Vec<StageInstance>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Input {
    /// The index of the stage that sends, and the id of its operator that does.
    pub(crate) stage: usize,
    pub(crate) operator: String,
    /// 0, or 1 for the second input of a function with two.
    pub(crate) port: usize,
    /// `FORWARD`, `HASH`, `BROADCAST` and so on.
    pub(crate) strategy: &'static str,
    pub(crate) has_event_time: bool,
    /// Whether the stage has several inputs with watermarks, and this one is furthest behind.
    pub(crate) holds_watermark: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StageInstance {
    pub(crate) process: usize,
    pub(crate) is_finished: bool,
    /// In milliseconds, so that the three rates add up to 1,000. The stages share the workers.
    pub(crate) busy: Tally,
    pub(crate) back_pressured: Tally,
    pub(crate) idle: Tally,
    /// From and to other stages.
    pub(crate) records_in: Tally,
    pub(crate) records_out: Tally,
    /// Records become bytes only between processes.
    pub(crate) bytes_in: Tally,
    pub(crate) bytes_out: Tally,
    /// One for each of the stage's inputs.
    pub(crate) inputs: Vec<InputTime>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct InputTime {
    pub(crate) watermark: Option<Timestamp>,
    /// An idle or finished input holds no watermark back.
    pub(crate) is_active: bool,
}

#[derive(Clone, Serialize)]
pub(crate) struct Operator {
    /// 32 hex digits.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) kind: OperatorKind,
    /// Whether it can be asked for a key's state, and for its broadcast state.
    pub(crate) is_keyed: bool,
    pub(crate) has_broadcast_state: bool,
    pub(crate) has_event_time: bool,
    /// Whether all its input is dead letters. Such a sink's records do not count as written.
    pub(crate) takes_dead_letters: bool,
    /// In the last checkpoint or savepoint.
    pub(crate) state_bytes: Option<u64>,
    /// The heaviest first. They are estimated from a sample of about the last ten seconds' records.
    pub(crate) heavy_keys: Vec<HeavyKey>,
    pub(crate) instances: Vec<OperatorInstance>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OperatorKind {
    Source,
    Function,
    Sink,
}

#[derive(Clone, Serialize)]
pub(crate) struct HeavyKey {
    /// As JSON, cut off after 200 characters.
    pub(crate) key: String,
    /// Of the records of all the operator's instances, from 0 to 1.
    pub(crate) share: f64,
    pub(crate) instance: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct OperatorInstance {
    /// The milliseconds in its own code, without those in the operators after it.
    pub(crate) busy: Tally,
    pub(crate) records_in: Tally,
    /// With those on side outputs.
    pub(crate) records_out: Tally,
    pub(crate) fired_timers: Tally,
    /// These two are checkpointed, and so go on through restarts.
    pub(crate) late_records: u64,
    pub(crate) future_records: u64,
    /// Late records that went to a side output, and so were not dropped.
    pub(crate) late_set_aside: u64,
    pub(crate) dead_letters: u64,
    /// The end of time is `i64::MAX`.
    pub(crate) input_watermark: Option<Timestamp>,
    pub(crate) output_watermark: Option<Timestamp>,
    /// How old by the clock its last record's timestamp was, at about the time that it was emitted.
    pub(crate) emit_lag: Option<i64>,
    /// For how long it has emitted nothing.
    pub(crate) quiet_for: u64,
    /// With the disk backend, more are in its files.
    pub(crate) keys_in_memory: u64,
    /// Those that its function or connector has made.
    pub(crate) metrics: Vec<Metric>,
}

/// A count, and how fast it has risen in the last few seconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) total: u64,
    pub(crate) per_second: f64,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Checkpoints {
    /// Savepoints count too, as in Flink.
    pub(crate) completed: u64,
    pub(crate) failed: u64,
    pub(crate) restores: u64,
    /// Over the completed ones.
    pub(crate) durations: Summary,
    pub(crate) state_bytes: Summary,
    pub(crate) written_bytes: Summary,
    pub(crate) latest_completed: Option<Checkpoint>,
    pub(crate) latest_savepoint: Option<Checkpoint>,
    pub(crate) latest_failed: Option<Checkpoint>,
    pub(crate) latest_restore: Option<Restore>,
    /// The latest first. Only that can be in progress.
    pub(crate) history: Vec<Checkpoint>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Summary {
    pub(crate) min: u64,
    pub(crate) max: u64,
    pub(crate) sum: u64,
}

#[derive(Clone, Serialize)]
pub(crate) struct Checkpoint {
    pub(crate) id: u64,
    pub(crate) is_savepoint: bool,
    /// Whether the job stops with it.
    pub(crate) is_last: bool,
    pub(crate) step: CheckpointStep,
    pub(crate) started: Timestamp,
    /// So far, if it is in progress.
    pub(crate) duration: u64,
    /// All that a restore would read, and what this one has added.
    pub(crate) state_bytes: u64,
    pub(crate) written_bytes: u64,
    /// What `--from-savepoint` takes.
    pub(crate) path: Option<String>,
    /// Whether later checkpoints have replaced it.
    pub(crate) is_discarded: bool,
    pub(crate) failure: Option<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Restore {
    pub(crate) id: u64,
    pub(crate) at: Timestamp,
    pub(crate) is_savepoint: bool,
    pub(crate) path: String,
}

/// What has ended an attempt.
#[derive(Clone, Serialize)]
pub(crate) struct Failure {
    pub(crate) at: Timestamp,
    /// The name of its [`ErrorKind`](crate::ErrorKind).
    pub(crate) kind: String,
    pub(crate) operator: Option<String>,
    /// With the operator, the place and every cause.
    pub(crate) message: String,
}

/// One second of the job's life, for charts.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Point {
    pub(crate) at: Timestamp,
    /// Records per second, out of all sources and into all sinks but those of dead letters.
    pub(crate) read: f64,
    pub(crate) written: f64,
    /// How far the least watermark is behind the clock.
    pub(crate) watermark_lag: Option<i64>,
    /// The sum of the sources' `pendingRecords`, if any has it.
    pub(crate) pending_records: Option<i64>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Accumulator {
    pub(crate) name: String,
    /// Its type, without modules or parameters: `LongCounter`, `Histogram`.
    pub(crate) kind: String,
    /// Its result as JSON. A histogram's is an object, or pairs if its values cannot be keys.
    pub(crate) json: String,
    /// Whether that is cut off, and so no longer valid.
    pub(crate) is_truncated: bool,
}

/// An id as Flink's tools expect it, which is the same in every run.
pub(crate) fn id_of(name: &str) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes()))
}
