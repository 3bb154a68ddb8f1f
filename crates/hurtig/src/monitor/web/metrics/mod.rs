//! Flink's standard metrics, derived from a [`Status`], and the users' own beside them. Both the REST
//! API and `prometheus` take them from here.

mod prometheus;

use std::collections::BTreeMap;

use self::Value::{Flag, Real, Text, Whole};
pub(super) use self::prometheus::{CONTENT_TYPE, exposition};
use super::flink::uri;
use crate::{
    basics::time::Timestamp,
    functions::metrics::{Distribution, Metric, MetricKind},
    monitor::{
        JobState,
        status::{
            Checkpoint, Input, Operator, OperatorInstance, OperatorKind, Stage, Status, Tally,
        },
    },
};

const IN_ERRORS: &str = "numRecordsInErrors";

pub(super) struct Reading<'a> {
    pub(super) name: &'a str,
    pub(super) groups: &'a [String],
    pub(super) labels: &'a BTreeMap<String, String>,
    pub(super) value: Value<'a>,
}

pub(super) enum Value<'a> {
    Whole(i64),
    Real(f64),
    Flag(bool),
    Text(String),
    /// How many values there have been, and how the recent ones lie.
    Histogram(i64, Option<&'a Distribution>),
}

fn standard<'a>((name, value): (&'a str, Value<'a>)) -> Reading<'a> {
    static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
    Reading { name, groups: &[], labels: &NO_LABELS, value }
}

fn count(number: u64) -> Value<'static> {
    Whole(number as i64)
}

fn watermark(time: Option<Timestamp>) -> Value<'static> {
    Whole(time.unwrap_or(i64::MIN))
}

/// A count and its rate.
macro_rules! meter {
    ($name:literal, $tally:expr) => {
        [($name, count($tally.total)), (concat!($name, "PerSecond"), Real($tally.per_second))]
    };
}

pub(super) fn of_job_manager(job: &Status) -> Vec<Reading<'static>> {
    let all = [
        ("numRegisteredTaskManagers", count(job.processes.len() as u64)),
        ("numRunningJobs", count((!job.state.is_final()).into())),
        ("taskSlotsAvailable", Whole(0)),
        ("taskSlotsTotal", count(job.slots() as u64)),
    ];
    all.map(standard).into()
}

pub(super) fn of_job(job: &Status) -> Vec<Reading<'static>> {
    let checkpoints = &job.checkpoints;
    let latest = checkpoints.latest_completed.as_ref();
    let last = |of: fn(&Checkpoint) -> u64| latest.map_or(Whole(-1), |own| count(of(own)));
    let path = latest.and_then(|own| own.path.as_deref()).map_or("n/a".into(), uri);
    let restored = checkpoints.latest_restore.as_ref().map_or(-1, |own| own.at);
    let time_in = |state| Whole(if job.state == state { job.now - job.last_change() } else { 0 });
    let all = [
        ("numRestarts", Whole(job.restarts.into())),
        ("isStuck", Flag(job.concerns.iter().any(|own| own.is_blocking))),
        ("uptime", time_in(JobState::Running)),
        ("downtime", time_in(JobState::Restarting)),
        ("initializingTime", time_in(JobState::Initializing)),
        ("runningTime", time_in(JobState::Running)),
        ("restartingTime", time_in(JobState::Restarting)),
        ("cancellingTime", time_in(JobState::Cancelling)),
        ("totalNumberOfCheckpoints", count(checkpoints.total())),
        ("numberOfCompletedCheckpoints", count(checkpoints.completed)),
        ("numberOfFailedCheckpoints", count(checkpoints.failed)),
        ("numberOfInProgressCheckpoints", count(checkpoints.in_progress())),
        ("lastCompletedCheckpointId", last(|own| own.id)),
        ("lastCheckpointDuration", last(|own| own.duration)),
        ("lastCheckpointSize", last(|own| own.written_bytes)),
        ("lastCheckpointFullSize", last(|own| own.state_bytes)),
        ("lastCheckpointCompletedTimestamp", last(|own| own.started as u64 + own.duration)),
        ("lastCheckpointExternalPath", Text(path)),
        ("lastCheckpointRestoreTimestamp", Whole(restored)),
    ];
    all.map(standard).into()
}

pub(super) fn of_task(stage: &Stage, index: usize) -> Vec<Reading<'static>> {
    let own = &stage.instances[index];
    let add = |sum: Tally, own: &OperatorInstance| Tally {
        total: sum.total + own.fired_timers.total,
        per_second: sum.per_second + own.fired_timers.per_second,
    };
    let timers = operators(stage, index).fold(Tally::default(), add);
    let whole_rate = |time: Tally| Whole(time.per_second.round() as i64);
    let mut all = vec![
        ("busyTimeMsPerSecond", Real(own.busy.per_second.round())),
        ("idleTimeMsPerSecond", whole_rate(own.idle)),
        ("backPressuredTimeMsPerSecond", whole_rate(own.back_pressured)),
        ("accumulateBusyTimeMs", count(own.busy.total)),
        ("accumulateIdleTimeMs", count(own.idle.total)),
        ("accumulateBackPressuredTimeMs", count(own.back_pressured.total)),
        ("isBackPressured", Flag(own.back_pressured.per_second > 500.0)),
    ];
    all.extend(meter!("numRecordsIn", own.records_in));
    all.extend(meter!("numRecordsOut", own.records_out));
    all.extend(meter!("numBytesIn", own.bytes_in));
    all.extend(meter!("numBytesInRemote", own.bytes_in));
    all.extend(meter!("numBytesOut", own.bytes_out));
    all.extend(meter!("numFiredTimers", timers));
    if let Some(head) = operators(stage, index).next().filter(|_| !stage.inputs.is_empty()) {
        all.push(("currentInputWatermark", watermark(head.input_watermark)));
        all.extend(port_watermarks(stage, index));
    }
    all.into_iter().map(standard).collect()
}

fn operators(stage: &Stage, index: usize) -> impl Iterator<Item = &OperatorInstance> {
    stage.operators.iter().filter_map(move |operator| operator.instances.get(index))
}

/// Only a function with two inputs has these.
fn port_watermarks(stage: &Stage, index: usize) -> Vec<(&'static str, Value<'static>)> {
    if stage.inputs.iter().all(|input| input.port == 0) {
        return Vec::new();
    }
    let of_port = |(port, name)| {
        let inputs = stage.inputs.iter().zip(&stage.instances[index].inputs);
        let times = inputs.filter(|(input, _)| input.port == port).map(|(_, time)| time);
        let least_active = times.clone().filter(|own| own.is_active).map(|own| own.watermark).min();
        (name, watermark(least_active.or(times.map(|own| own.watermark).max()).flatten()))
    };
    [(0, "currentInput1Watermark"), (1, "currentInput2Watermark")].map(of_port).into()
}

/// Those of one instance of the operator at this position in its stage. The standard ones come first.
pub(super) fn of_operator<'a>(
    job: &Status,
    stage: &'a Stage,
    position: usize,
    index: usize,
) -> Vec<Reading<'a>> {
    let (operator, task) = (&stage.operators[position], &stage.instances[index]);
    let Some(own) = operator.instances.get(index) else { return Vec::new() };
    let is_source = operator.kind == OperatorKind::Source;
    let is_sink = operator.kind == OperatorKind::Sink;
    let only_if = |condition, tally| if condition { tally } else { Tally::default() };

    let mut all = vec![
        ("currentOutputWatermark", watermark(own.output_watermark)),
        ("numLateRecordsDropped", count(own.late_records)),
        ("numFutureRecords", count(own.future_records)),
        ("numDeadLetters", count(own.dead_letters)),
    ];
    // A connector counts what it exchanges with the world outside.
    all.extend(meter!("numRecordsIn", if is_source { own.records_out } else { own.records_in }));
    all.extend(meter!("numRecordsOut", if is_sink { own.records_in } else { own.records_out }));
    all.extend(meter!("numBytesIn", only_if(position == 0, task.bytes_in)));
    all.extend(meter!(
        "numBytesOut",
        only_if(position + 1 == stage.operators.len(), task.bytes_out)
    ));
    all.extend(meter!("numFiredTimers", own.fired_timers));
    all.extend(operator.state_bytes.filter(|_| index == 0).map(|own| ("stateSize", count(own))));
    all.extend(operator.is_keyed.then_some(("numKeysInMemory", count(own.keys_in_memory))));
    if is_source {
        all.extend(of_source(job, stage, index, own));
        all.push((IN_ERRORS, count(rejected(job, stage, index))));
    } else {
        all.push(("currentInputWatermark", watermark(own.input_watermark)));
        all.extend(if position == 0 { port_watermarks(stage, index) } else { Vec::new() });
    }
    if is_sink {
        all.push(("numRecordsSend", count(own.records_in.total)));
        all.push(("numRecordsOutErrors", count(own.dead_letters)));
    }
    if is_source || is_sink {
        // A connector knows better.
        let is_made =
            |name| own.metrics.iter().any(|own| own.groups.is_empty() && own.name == name);
        all.retain(|&(name, _)| {
            let meter = name.strip_suffix("PerSecond").filter(|own| own.starts_with("numBytes"));
            !is_made(meter.unwrap_or(name))
        });
    }
    // The source has the count of its reader, and a sum must not have it twice.
    let is_sources = |own: &Metric| {
        own.name == IN_ERRORS && own.groups.is_empty() && !is_source && is_reader(job, operator)
    };
    let made = own.metrics.iter().filter(|own| !is_sources(own));
    all.into_iter().map(standard).chain(made.map(Reading::from)).collect()
}

/// What takes the records of the source at the head of a stage, and parses them.
fn readers<'a>(job: &'a Status, stage: &'a Stage) -> impl Iterator<Item = &'a Operator> {
    let source = stage.operators.first().filter(|own| own.kind == OperatorKind::Source);
    let is_source = move |input: &Input| source.is_some_and(|own| own.id == input.operator);
    let others =
        job.stages.iter().filter(move |own| matches!(&*own.inputs, [one] if is_source(one)));
    let chained = source.and(stage.operators.get(1));
    chained.into_iter().chain(others.filter_map(|own| own.operators.first()))
}

fn is_reader(job: &Status, operator: &Operator) -> bool {
    job.stages.iter().flat_map(|stage| readers(job, stage)).any(|own| own.id == operator.id)
}

/// The errors of a source's instance and of its share of the readers' instances, which may be more.
fn rejected(job: &Status, stage: &Stage, index: usize) -> u64 {
    let errors = |own: &OperatorInstance| {
        let made = own.metrics.iter().find(|own| own.name == IN_ERRORS && own.groups.is_empty());
        made.map_or(own.dead_letters, |own| own.value as u64)
    };
    let all = stage.operators.first().into_iter().chain(readers(job, stage));
    all.flat_map(|own| own.instances.iter().skip(index).step_by(stage.instances.len()))
        .map(errors)
        .sum()
}

/// A source's timestamps and watermarks are made by a later operator of its stage.
fn of_source(
    job: &Status,
    stage: &Stage,
    index: usize,
    own: &OperatorInstance,
) -> impl Iterator<Item = (&'static str, Value<'static>)> {
    let emit_lag = operators(stage, index).find_map(|own| own.emit_lag);
    let watermark = operators(stage, index).find_map(|own| own.output_watermark);
    let lag = watermark.filter(|&time| time < i64::MAX).map(|time| job.now.saturating_sub(time));
    let pending = own.metrics.iter().filter(|own| own.name == "pendingRecords");
    let pending = pending.map(|own| own.value).reduce(i64::saturating_add);
    let all = [
        ("sourceIdleTime", Some(own.quiet_for as i64)),
        ("currentEmitEventTimeLag", Some(emit_lag.unwrap_or(-1))),
        ("watermarkLag", lag),
        ("pendingRecords", pending),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, Whole(value?))))
}

impl<'a> From<&'a Metric> for Reading<'a> {
    fn from(metric: &'a Metric) -> Self {
        let value = match metric.kind {
            MetricKind::Counter | MetricKind::Gauge => Whole(metric.value),
            MetricKind::FloatGauge => Real(metric.as_f64()),
            MetricKind::Histogram => Value::Histogram(metric.value, metric.distribution.as_deref()),
        };
        Self { name: &metric.name, groups: &metric.groups, labels: &metric.labels, value }
    }
}

impl Operator {
    /// Flink cuts it off.
    pub(super) fn metric_name(&self) -> String {
        self.flink_name().chars().take(80).collect()
    }
}
