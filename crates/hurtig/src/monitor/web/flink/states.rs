//! A job's life in Flink's words.

use serde_json::{Map, Value};

use crate::{
    basics::time::Timestamp,
    monitor::status::{JobState, Stage, StageInstance, Status},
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

impl Status {
    pub(super) fn job_type(&self) -> &'static str {
        // A bounded job runs as a stream too.
        "STREAMING"
    }

    pub(super) fn start_time(&self) -> Timestamp {
        self.entered.values().copied().min().unwrap_or(self.now)
    }

    pub(super) fn last_change(&self) -> Timestamp {
        self.entered.get(&self.state).copied().unwrap_or(self.now)
    }

    pub(super) fn end_time(&self) -> Timestamp {
        if self.state.is_final() { self.last_change() } else { -1 }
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
}

/// How many there are in each of Flink's task states.
pub(super) fn count(states: impl Iterator<Item = &'static str>) -> Map<String, Value> {
    let states = Vec::from_iter(states);
    let count = |state| states.iter().filter(|&&own| own == state).count();
    TASK_STATES.into_iter().map(|state| (state.into(), count(state).into())).collect()
}
