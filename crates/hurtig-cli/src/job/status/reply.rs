//! What the screen needs of `/hurtig/status` and `/hurtig/accumulators`.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Status {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) state: String,
    pub(super) entered: BTreeMap<String, i64>,
    pub(super) now: i64,
    pub(super) restarts: u32,
    pub(super) progress: Option<f64>,
    pub(super) concerns: Vec<Concern>,
    pub(super) processes: Vec<Process>,
    pub(super) stages: Vec<Stage>,
    pub(super) bottleneck: Option<String>,
    pub(super) watermark_holders: Vec<hurtig::SplitStatus>,
    pub(super) checkpoints: Checkpoints,
    pub(super) failures: Vec<Failure>,
    pub(super) failure_count: u64,
}

#[derive(Deserialize)]
pub(super) struct Concern {
    pub(super) is_blocking: bool,
    pub(super) text: String,
    pub(super) operator: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Process {
    pub(super) workers: usize,
}

#[derive(Deserialize)]
pub(super) struct Stage {
    pub(super) operators: Vec<Operator>,
    pub(super) instances: Vec<StageInstance>,
}

#[derive(Deserialize)]
pub(super) struct StageInstance {
    pub(super) back_pressured: Tally,
}

#[derive(Deserialize)]
pub(super) struct Operator {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) kind: String,
    pub(super) has_event_time: bool,
    pub(super) state_bytes: Option<u64>,
    pub(super) heavy_keys: Vec<HeavyKey>,
    pub(super) instances: Vec<Instance>,
}

#[derive(Deserialize)]
pub(super) struct HeavyKey {
    pub(super) key: String,
    pub(super) share: f64,
}

#[derive(Deserialize)]
pub(super) struct Instance {
    pub(super) busy: Tally,
    pub(super) records_in: Tally,
    pub(super) records_out: Tally,
    pub(super) late_records: u64,
    pub(super) future_records: u64,
    pub(super) dead_letters: u64,
    pub(super) input_watermark: Option<i64>,
    pub(super) output_watermark: Option<i64>,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Tally {
    pub(super) total: u64,
    pub(super) per_second: f64,
}

#[derive(Deserialize)]
pub(super) struct Checkpoints {
    pub(super) completed: u64,
    pub(super) failed: u64,
    pub(super) latest_completed: Option<Checkpoint>,
    pub(super) latest_savepoint: Option<Checkpoint>,
    pub(super) latest_failed: Option<Checkpoint>,
    pub(super) latest_restore: Option<Restore>,
    pub(super) history: Vec<Checkpoint>,
}

#[derive(Deserialize)]
pub(super) struct Checkpoint {
    pub(super) id: u64,
    pub(super) step: String,
    pub(super) started: i64,
    pub(super) duration: i64,
    pub(super) state_bytes: u64,
    pub(super) written_bytes: u64,
    pub(super) path: Option<String>,
    pub(super) failure: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Restore {
    pub(super) at: i64,
    pub(super) path: String,
}

#[derive(Deserialize)]
pub(super) struct Failure {
    pub(super) at: i64,
    pub(super) message: String,
}

#[derive(Deserialize)]
pub(super) struct Accumulator {
    pub(super) name: String,
    pub(super) json: String,
}

impl Status {
    pub(super) fn operators(&self) -> impl Iterator<Item = &Operator> {
        self.stages.iter().flat_map(|stage| &stage.operators)
    }
}

impl Operator {
    pub(super) fn count(&self, of: fn(&Instance) -> u64) -> u64 {
        self.instances.iter().map(of).fold(0, u64::saturating_add)
    }

    pub(super) fn rate(&self, of: fn(&Instance) -> Tally) -> f64 {
        self.instances.iter().fold(0.0, |sum, own| sum + of(own).per_second)
    }

    /// Of its busiest instance, since an average would hide a hot key.
    pub(super) fn busy_share(&self) -> f64 {
        greatest_share(self.instances.iter().map(|own| own.busy))
    }

    /// The least of its instances'.
    pub(super) fn watermark(&self) -> Option<i64> {
        self.instances.iter().filter_map(|own| own.input_watermark.or(own.output_watermark)).min()
    }
}

impl Stage {
    pub(super) fn back_pressured_share(&self) -> f64 {
        greatest_share(self.instances.iter().map(|own| own.back_pressured))
    }
}

fn greatest_share(millis: impl Iterator<Item = Tally>) -> f64 {
    millis.fold(0.0, |most, own| f64::max(most, own.per_second / 1000.0)).min(1.0)
}
