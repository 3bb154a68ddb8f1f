//! The table of keys for state, checkpoints and restarts.
//!
//! Every key is spelt out, because a misspelt one that was ignored could cost a job its state.

use super::{
    StateBackend::{Disk, Memory},
    keys::{
        Meaning::{self, Ignored, Misspelt, Only, Setting, Unsupported},
        first_folder, store,
    },
    state::RestartKind,
    value::Value,
};

/// Java's largest `int`, which Flink's users write for no limit.
const MAX_COUNT: usize = i32::MAX as usize;

const MIN_MANAGED_MEMORY: u64 = 1 << 10;

pub(super) const KEYS: &[(&str, Meaning)] = &[
    (
        "execution.checkpointing.dir state.checkpoints.dir state.backend.fs.checkpointdir",
        store!(state.dir = |v| Some(v.path()?)),
    ),
    ("execution.checkpointing.interval", store!(state.interval = |v| Some(v.positive_duration()?))),
    ("execution.checkpointing.min-pause", store!(state.min_pause = |v| v.duration()?)),
    ("execution.checkpointing.timeout", store!(state.timeout = |v| v.positive_duration()?)),
    (
        "execution.checkpointing.num-retained state.checkpoints.num-retained",
        store!(state.retained = |v| v.number(1..=MAX_COUNT)?),
    ),
    (
        "execution.checkpointing.tolerable-failed-checkpoints",
        store!(state.tolerable_failures = |v| count(v, 0)?),
    ),
    (
        "execution.checkpointing.savepoint-dir state.savepoints.dir savepoints.state.backend.fs.dir",
        store!(state.savepoint_dir = |v| Some(v.path()?)),
    ),
    (
        "execution.state-recovery.path execution.savepoint.path",
        store!(state.restore_path = |v| Some(v.path()?)),
    ),
    (
        "execution.state-recovery.ignore-unclaimed-state execution.savepoint.ignore-unclaimed-state",
        store!(state.ignore_unclaimed = |v| v.boolean()?),
    ),
    (
        "state.backend.type state.backend",
        store!(
            state.backend =
                |v| v.choice(&[("memory hashmap", Memory), ("disk rocksdb forst", Disk)])?
        ),
    ),
    (
        "taskmanager.memory.managed.size taskmanager.memory.size",
        store!(state.managed_memory = |v| managed_memory(v)?),
    ),
    (
        "state.backend.rocksdb.localdir state.backend.forst.local-dir",
        store!(state.local_dir = |v| Some(first_folder(v)?)),
    ),
    ("restart-strategy.type restart-strategy", store!(restart.kind = |v| Some(restart_kind(v)?))),
    ("restart-strategy.fixed-delay.attempts", store!(restart.fixed.attempts = |v| count(v, 0)?)),
    ("restart-strategy.fixed-delay.delay", store!(restart.fixed.delay = |v| v.duration()?)),
    (
        "restart-strategy.failure-rate.max-failures-per-interval",
        store!(restart.rate.max_failures_per_interval = |v| count(v, 1)?),
    ),
    (
        "restart-strategy.failure-rate.failure-rate-interval",
        store!(restart.rate.failure_rate_interval = |v| v.positive_duration()?),
    ),
    ("restart-strategy.failure-rate.delay", store!(restart.rate.delay = |v| v.duration()?)),
    (
        "restart-strategy.exponential-delay.initial-backoff",
        store!(restart.exponential.initial_backoff = |v| v.positive_duration()?),
    ),
    (
        "restart-strategy.exponential-delay.max-backoff",
        store!(restart.exponential.max_backoff = |v| v.positive_duration()?),
    ),
    (
        "restart-strategy.exponential-delay.backoff-multiplier",
        store!(restart.exponential.backoff_multiplier = |v| v.decimal("above 1", |x| x > 1.0)?),
    ),
    (
        "restart-strategy.exponential-delay.jitter-factor",
        store!(restart.exponential.jitter_factor = |v| share(v)?),
    ),
    (
        "restart-strategy.exponential-delay.reset-backoff-threshold",
        store!(restart.exponential.reset_backoff_threshold = |v| v.positive_duration()?),
    ),
    (
        "restart-strategy.exponential-delay.attempts-before-reset-backoff",
        store!(restart.exponential.attempts_before_reset_backoff = |v| count(v, 1)?),
    ),
    // Exactly once is also at least once.
    (
        "execution.checkpointing.mode",
        Setting(|_, v| v.choice(&[("EXACTLY_ONCE", ()), ("AT_LEAST_ONCE", ())])),
    ),
    ("execution.checkpointing.checkpoints-after-tasks-finish{,.enabled}", Only("true")),
    ("execution.state-recovery.claim-mode execution.savepoint-restore-mode", Only("NO_CLAIM")),
    ("execution.{state-recovery,checkpointing}.approximate-local-recovery", Only("false")),
    ("state.backend.forst.primary-dir", Unsupported),
    // How Flink takes, stores and reads checkpoints.
    (
        "execution.checkpointing.{aligned-checkpoint-timeout,alignment-timeout,\
           cleaner.parallel-mode,create-subdir,data-inline-threshold,during-recovery.enabled,\
           externalized-checkpoint-retention,incremental,interval-during-backlog,\
           local-backup.dirs,local-backup.enabled,max-concurrent-checkpoints,\
           recover-without-channel-state.checkpoint-id,snapshot-compression,storage,unaligned,\
           write-buffer-size} \
         execution.checkpointing.file-merging.{across-checkpoint-boundary,enabled,max-file-size,\
           max-space-amplification,max-subtasks-per-file,pool-blocking} \
         execution.checkpointing.unaligned.{enabled,forced,interruptible-timers.enabled,\
           max-subtasks-per-channel-state-file,recover-output-on-downstream.enabled} \
         execution.state-recovery.{from-local,without-channel-state.checkpoint-id} \
         state.{backend.incremental,backend.local-recovery,checkpoint-storage,\
           checkpoint.cleaner.parallel-mode,checkpoints.create-subdir} \
         state.{storage,backend}.fs.{memory-threshold,write-buffer-size} \
         state.{,backend.}changelog.{enabled,max-failures-allowed,periodic-materialize.enabled,\
           periodic-materialize.interval,storage} \
         {state.changelog.,}dstl.dfs.{base-path,batch.persist-delay,batch.persist-size-threshold,\
           compression.enabled,discard.num-threads,download.local-cache.idle-timeout-ms,\
           preemptive-persist-threshold,upload.buffer-size,upload.max-attempts,\
           upload.max-in-flight,upload.next-attempt-delay,upload.num-threads,upload.retry-policy,\
           upload.timeout} \
         pipeline.max-parallelism",
        Ignored,
    ),
    // The insides of RocksDB and ForSt.
    (
        "state.backend.{rocksdb,forst}.{block.blocksize,block.cache-size,block.metadata-blocksize,\
           bloom-filter.bits-per-key,bloom-filter.block-based-mode,\
           compaction.filter.periodic-compaction-time,\
           compaction.filter.query-time-after-num-entries,compaction.level.max-size-level-base,\
           compaction.level.target-file-size-base,compaction.level.use-dynamic-size,\
           compaction.style,compression.per.level,files.open,log.dir,log.file-num,log.level,\
           log.max-file-size,memory.fixed-per-slot,memory.fixed-per-tm,\
           memory.high-prio-pool-ratio,memory.managed,memory.partitioned-index-filters,\
           memory.write-buffer-ratio,options-factory,rescaling.use-delete-files-in-range,\
           restore-overlap-fraction-threshold,thread.num,timer-service.cache-size,\
           timer-service.factory,use-bloom-filter,use-ingest-db-restore-mode,write-batch-size,\
           writebuffer.count,writebuffer.number-to-merge,writebuffer.size} \
         state.backend.rocksdb.{checkpoint.transfer.thread.num,\
           incremental-restore-async-compact-after-rescale,predefined-options} \
         state.backend.rocksdb.manual-compaction.{max-auto-compactions,max-file-size-to-compact,\
           max-files-to-compact,max-output-file-size,max-parallel-compactions,\
           min-files-to-compact,min-interval} \
         state.backend.forst.{cache.dir,cache.lru.access-before-promote,cache.lru.promote-limit,\
           cache.reserve-size,cache.size-based-limit,executor.inline-coordinator,\
           executor.inline-write,executor.read-io-parallelism,executor.write-io-parallelism,\
           sync.enforce-local} \
         taskmanager.memory.managed.{consumer-weights,fraction}",
        Ignored,
    ),
    // What Flink measures of its state.
    (
        "state.{latency-track,backend.latency-track,size-track}.{history-size,\
           keyed-state-enabled,sample-interval,state-name-as-variable} \
         state.backend.{rocksdb,forst}.metrics.{actual-delayed-write-rate,background-errors,\
           block-cache-capacity,block-cache-hit,block-cache-miss,block-cache-pinned-usage,\
           block-cache-usage,bloom-filter-full-positive,bloom-filter-full-true-positive,\
           bloom-filter-useful,bytes-read,bytes-written,column-family-as-variable,\
           compaction-pending,compaction-read-bytes,compaction-write-bytes,\
           cur-size-active-mem-table,cur-size-all-mem-tables,estimate-live-data-size,\
           estimate-num-keys,estimate-pending-compaction-bytes,estimate-table-readers-mem,\
           is-write-stopped,iter-bytes-read,live-sst-files-size,mem-table-flush-pending,\
           num-deletes-active-mem-table,num-deletes-imm-mem-tables,num-entries-active-mem-table,\
           num-entries-imm-mem-tables,num-files-at-level,num-immutable-mem-table,\
           num-live-versions,num-running-compactions,num-running-flushes,num-snapshots,\
           size-all-mem-tables,stall-micros,total-sst-files-size}",
        Ignored,
    ),
    ("taskmanager.memory.managed.*", Misspelt),
];

fn count(value: &Value, least: usize) -> Result<u32, String> {
    Ok(value.number(least..=MAX_COUNT)? as u32)
}

fn share(value: &Value) -> Result<f64, String> {
    value.decimal("from 0 to 1", |share| (0.0..=1.0).contains(&share))
}

fn managed_memory(value: &Value) -> Result<u64, String> {
    match value.bytes()? {
        bytes @ MIN_MANAGED_MEMORY.. => Ok(bytes),
        bytes => Err(format!("{bytes} bytes is too little; give at least `1kb`, such as `64mb`")),
    }
}

fn restart_kind(value: &Value) -> Result<RestartKind, String> {
    value.choice(&[
        ("none off disable", RestartKind::None),
        ("fixed-delay fixeddelay", RestartKind::FixedDelay),
        ("failure-rate failurerate", RestartKind::FailureRate),
        ("exponential-delay exponentialdelay", RestartKind::ExponentialDelay),
    ])
}
