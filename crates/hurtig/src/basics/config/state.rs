//! The settings for state, checkpoints and restarts.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::Config;
use crate::basics::restart::{ExponentialDelay, FailureRate, FixedDelay, RestartStrategy};

/// Where keyed state and timers are kept while a job runs. Checkpoints are the same for both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StateBackend {
    /// All in memory.
    #[default]
    Memory,
    /// On disk, with [`Config::managed_memory`] for what is in use.
    Disk,
}

#[derive(Clone, Debug)]
pub(super) struct StateSettings {
    pub(super) dir: Option<PathBuf>,
    pub(super) interval: Option<Duration>,
    pub(super) min_pause: Duration,
    pub(super) timeout: Duration,
    pub(super) retained: usize,
    pub(super) tolerable_failures: u32,
    pub(super) savepoint_dir: Option<PathBuf>,
    pub(super) restore_path: Option<PathBuf>,
    pub(super) ignore_unclaimed: bool,
    pub(super) backend: StateBackend,
    pub(super) managed_memory: u64,
    pub(super) local_dir: Option<PathBuf>,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self {
            dir: None,
            interval: None,
            min_pause: Duration::ZERO,
            timeout: Duration::from_secs(600),
            retained: 1,
            tolerable_failures: 0,
            savepoint_dir: None,
            restore_path: None,
            ignore_unclaimed: false,
            backend: StateBackend::Memory,
            managed_memory: 512 << 20,
            local_dir: None,
        }
    }
}

/// The keys of every strategy are kept, since the type may be set after them.
#[derive(Clone, Debug, Default)]
pub(super) struct RestartSettings {
    pub(super) kind: Option<RestartKind>,
    pub(super) fixed: FixedDelay,
    pub(super) rate: FailureRate,
    pub(super) exponential: ExponentialDelay,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum RestartKind {
    None,
    FixedDelay,
    FailureRate,
    ExponentialDelay,
}

impl Config {
    /// Between the checkpoints of a job that has a state directory.
    pub(crate) const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

    /// `execution.checkpointing.dir`: the folder that holds the job's checkpoints.
    pub fn state_dir(&self) -> Option<&Path> {
        self.state.dir.as_deref()
    }

    /// `execution.checkpointing.interval`: the time from the start of one checkpoint to the start
    /// of the next. Never zero.
    pub fn checkpoint_interval(&self) -> Option<Duration> {
        self.state.interval
    }

    /// `execution.checkpointing.min-pause`: the least time from the end of one checkpoint to the
    /// start of the next. Zero by default.
    pub(crate) fn checkpoint_min_pause(&self) -> Duration {
        self.state.min_pause
    }

    /// `execution.checkpointing.timeout`: how long a checkpoint may take. 10 min by default.
    pub fn checkpoint_timeout(&self) -> Duration {
        self.state.timeout
    }

    /// `execution.checkpointing.num-retained`: how many checkpoints are kept. At least 1, the
    /// default.
    pub(crate) fn retained_checkpoints(&self) -> usize {
        self.state.retained
    }

    /// `execution.checkpointing.tolerable-failed-checkpoints`: how many checkpoints in a row may
    /// fail without failing the job. None by default.
    pub(crate) fn tolerable_failed_checkpoints(&self) -> u32 {
        self.state.tolerable_failures
    }

    /// `execution.checkpointing.savepoint-dir`: where savepoints go unless a folder is named.
    pub fn savepoint_dir(&self) -> Option<&Path> {
        self.state.savepoint_dir.as_deref()
    }

    /// `execution.state-recovery.path`: the savepoint or checkpoint to start from.
    pub fn restore_path(&self) -> Option<&Path> {
        self.state.restore_path.as_deref()
    }

    /// `execution.state-recovery.ignore-unclaimed-state`: whether a restore may leave behind state
    /// that the job no longer has. Off by default.
    pub(crate) fn ignores_unclaimed_state(&self) -> bool {
        self.state.ignore_unclaimed
    }

    /// `state.backend.type`: `memory`, the default, or `disk`. Flink's `hashmap` means the first,
    /// and its `rocksdb` and `forst` the second.
    pub(crate) fn state_backend(&self) -> StateBackend {
        self.state.backend
    }

    /// `taskmanager.memory.managed.size`: the bytes of memory that the disk backend and the
    /// operators on bounded streams have in each process. 512 MiB by default, and at least 1 KiB.
    pub(crate) fn managed_memory(&self) -> u64 {
        self.state.managed_memory
    }

    /// The first of `state.backend.rocksdb.localdir`, or else [`temp_dir`](Self::temp_dir): where
    /// the disk backend keeps its working files.
    pub(crate) fn local_state_dir(&self) -> PathBuf {
        self.state.local_dir.clone().unwrap_or_else(|| self.temp_dir())
    }

    /// `restart-strategy.type`, with the keys of that type.
    pub(crate) fn restart_strategy(&self) -> Option<RestartStrategy> {
        Some(match self.restart.kind? {
            RestartKind::None => RestartStrategy::None,
            RestartKind::FixedDelay => RestartStrategy::FixedDelay(self.restart.fixed),
            RestartKind::FailureRate => RestartStrategy::FailureRate(self.restart.rate),
            RestartKind::ExponentialDelay => self.default_restart_strategy(),
        })
    }

    /// What a job with checkpoints uses if no type is set: an exponential delay, with its keys.
    pub(crate) fn default_restart_strategy(&self) -> RestartStrategy {
        RestartStrategy::ExponentialDelay(self.restart.exponential)
    }
}
