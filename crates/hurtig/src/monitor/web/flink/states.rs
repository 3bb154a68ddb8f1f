//! A job's life in Flink's words.

use serde_json::{Map, Value};

use crate::{
    basics::{config::RuntimeMode, time::Timestamp},
    monitor::{
        JobState,
        status::{Operator, OperatorKind, Stage, StageInstance, Status},
        web::call::Call,
    },
};

const TASK_STATES: [&str; 10] = [
    "CREATED",
    "SCHEDULED",
    "DEPLOYING",
    "INITIALIZING",
    "RUNNING",
    "FINISHED",
    "CANCELING",
    "CANCELED",
    "FAILED",
    "RECONCILING",
];

pub(super) fn job_type(call: &Call, job: &Status) -> &'static str {
    match call.subject().config().runtime_mode() {
        RuntimeMode::Batch | RuntimeMode::Automatic if job.is_bounded => "BATCH",
        _ => "STREAMING",
    }
}

pub(in crate::monitor::web) fn task_manager_id(process: usize) -> String {
    format!("process-{process}")
}

impl Status {
    pub(super) fn start_time(&self) -> Timestamp {
        self.entered.values().copied().min().unwrap_or(self.now)
    }

    /// When its tasks last began to run.
    pub(super) fn attempt_time(&self) -> Timestamp {
        self.entered.get(&JobState::Running).copied().unwrap_or(self.start_time())
    }

    pub(in crate::monitor::web) fn last_change(&self) -> Timestamp {
        self.entered.get(&self.state).copied().unwrap_or(self.now)
    }

    pub(super) fn end_time(&self) -> Timestamp {
        if self.state.is_final() { self.last_change() } else { -1 }
    }

    pub(super) fn task_count(&self) -> usize {
        self.stages.iter().map(|stage| stage.instances.len()).sum()
    }

    /// A worker is a slot.
    pub(in crate::monitor::web) fn slots(&self) -> usize {
        self.processes.iter().map(|process| process.workers).sum()
    }

    pub(in crate::monitor::web) fn host(&self, process: usize) -> &str {
        self.processes.get(process).map_or("", |process| &process.host)
    }

    /// From then to now, or to the job's end.
    pub(super) fn time_since(&self, start: Timestamp) -> i64 {
        let end = if self.state.is_final() { self.last_change() } else { self.now };
        (end - start).max(0)
    }

    pub(super) fn task_state(&self, instance: &StageInstance) -> &'static str {
        match self.state {
            _ if instance.is_finished => "FINISHED",
            JobState::Initializing => "INITIALIZING",
            JobState::Running => "RUNNING",
            JobState::Restarting => "CREATED",
            JobState::Cancelling => "CANCELING",
            JobState::Canceled => "CANCELED",
            JobState::Failed => "FAILED",
            JobState::Finished => "FINISHED",
        }
    }

    pub(super) fn task_states(&self, stage: &Stage) -> impl Iterator<Item = &'static str> {
        stage.instances.iter().map(|instance| self.task_state(instance))
    }

    pub(super) fn vertex_state(&self, stage: &Stage) -> &'static str {
        self.task_states(stage).find(|&state| state != "FINISHED").unwrap_or("FINISHED")
    }
}

/// How many there are in each of Flink's task states.
pub(super) fn count(states: impl Iterator<Item = &'static str>) -> Map<String, Value> {
    let states = Vec::from_iter(states);
    let count = |state| states.iter().filter(|&&own| own == state).count();
    TASK_STATES.into_iter().map(|state| (state.into(), count(state).into())).collect()
}

impl Operator {
    pub(in crate::monitor::web) fn flink_name(&self) -> String {
        match self.kind {
            OperatorKind::Source => format!("Source: {}", self.name),
            OperatorKind::Function => self.name.clone(),
            OperatorKind::Sink => format!("Sink: {}", self.name),
        }
    }
}
