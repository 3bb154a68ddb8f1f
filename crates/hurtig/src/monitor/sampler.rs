//! Reads the meters of one process, and makes a [`Sample`] of them each second.
//!
//! Time is measured by looking a hundred times a second at what each instance is doing. That costs the
//! workers no reading of the clock, tells the operators of a chain apart, and sees a callback that
//! never returns.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::status::{InputTime, OperatorInstance, StageInstance, Tally};
use crate::{
    basics::time::{Timestamp, millis, wall_clock},
    flow::{Flag, Meter, Time},
    functions::{JobInfo, Oddity},
    runtime::{Execution, Metered},
};

const LOOK: Duration = Duration::from_millis(10);

/// After a period in which nothing has happened. Such a pause counts as idle.
const IDLE_LOOK: Duration = Duration::from_millis(250);

const PERIOD: Duration = Duration::from_secs(1);
const FIRST_PERIOD: Duration = Duration::from_millis(100);

/// Rates are taken over this many periods, and never over less than one.
const RATE_PERIODS: usize = 3;

pub(super) const HEAVY_KEYS: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(super) process: usize,
    pub(super) host: String,
    pub(super) tasks: Vec<TaskSample>,
    /// How much its sources have read, and how much there is.
    pub(super) progress: (u64, u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TaskSample {
    pub(super) stage: usize,
    pub(super) index: usize,
    pub(super) instance: StageInstance,
    pub(super) operators: Vec<OperatorSample>,
    /// The operator that is in a call, and for how long it has been.
    pub(super) call: Option<(usize, Duration)>,
    /// For how long it has held its input back.
    pub(super) awaits_variables: Duration,
    pub(super) awaits_rules: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OperatorSample {
    pub(super) instance: OperatorInstance,
    /// With their weights, and then the weight of all keys.
    pub(super) heavy_keys: (Vec<(String, f64)>, f64),
    /// For how long records have come in and the watermark has not moved.
    pub(super) watermark_stands: Duration,
    /// Whether the source before it emits blocks, whose records only this operator can count.
    pub(super) unpacks: bool,
}

/// Hands over samples until the execution has ended, and then a last one.
pub(crate) fn sample(execution: &Execution, job: &JobInfo, deliver: impl Fn(Sample)) {
    let stages = &execution.graph().stages;
    let watch = |task| Watch::new(task, Vec::from_iter(stages[task.stage].nodes()));
    let mut watches: Vec<_> = execution.meters().iter().map(watch).collect();
    let host = host();
    let (mut last_look, mut earlier) = (Instant::now(), VecDeque::new());
    let (mut due, mut last_work) = (last_look + FIRST_PERIOD, last_look);
    earlier.push_back((last_look, Vec::new()));
    loop {
        let is_idle = last_look - last_work > PERIOD;
        let until = due.min(last_look + if is_idle { IDLE_LOOK } else { LOOK });
        let has_ended = execution.ends_before(Some(until), |_| false);
        let now = Instant::now();
        let span = now - mem::replace(&mut last_look, now);
        for watch in &mut watches {
            if watch.look(span, is_idle) {
                last_work = now;
            }
        }
        if now < due && !has_ended {
            continue;
        }
        due = now + PERIOD;

        let mut tasks: Vec<_> = watches.iter_mut().map(|own| own.end_period(job)).collect();
        add_metrics(&mut tasks, &watches, job);
        let mut tallies: Vec<_> = tasks.iter_mut().flat_map(TaskSample::tallies).collect();
        let (since, before) = &earlier[0];
        let has_rates = !has_ended && now - *since >= PERIOD;
        for (index, tally) in tallies.iter_mut().enumerate().filter(|_| has_rates) {
            let rise = tally.total.saturating_sub(before.get(index).copied().unwrap_or(0));
            tally.per_second = rise as f64 / (now - *since).as_secs_f64();
        }
        earlier.push_back((now, tallies.iter().map(|tally| tally.total).collect()));
        earlier.drain(..earlier.len().saturating_sub(RATE_PERIODS));
        let process = job.placement.process;
        deliver(Sample { process, host: host.clone(), tasks, progress: job.progress() });
        if has_ended {
            return;
        }
    }
}

pub(super) fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

fn add_metrics(tasks: &mut [TaskSample], watches: &[Watch<'_>], job: &JobInfo) {
    let mut instances = BTreeMap::new();
    for (task, watch) in tasks.iter_mut().zip(watches) {
        let keys = watch.operators.iter().map(|own| (own.node, task.index));
        instances.extend(keys.zip(&mut task.operators));
    }
    for metric in job.metrics().0 {
        let owner = instances.get_mut(&(metric.node, metric.instance));
        owner.into_iter().for_each(|own| own.instance.metrics.push(metric.clone()));
    }
}

impl Sample {
    pub(super) fn forget_rates(&mut self) {
        self.tasks.iter_mut().flat_map(TaskSample::tallies).for_each(|own| own.per_second = 0.0);
    }
}

impl TaskSample {
    fn tallies(&mut self) -> impl Iterator<Item = &mut Tally> {
        let StageInstance {
            busy,
            back_pressured,
            idle,
            records_in,
            records_out,
            bytes_in,
            bytes_out,
            ..
        } = &mut self.instance;
        let operators =
            self.operators.iter_mut().flat_map(|OperatorSample { instance, .. }| {
                let OperatorInstance { busy, records_in, records_out, fired_timers, .. } = instance;
                [busy, records_in, records_out, fired_timers]
            });
        let own = [busy, back_pressured, idle, records_in, records_out, bytes_in, bytes_out];
        own.into_iter().chain(operators)
    }
}

/// What has been seen of one stage instance.
struct Watch<'a> {
    task: &'a Metered,
    operators: Vec<OperatorWatch>,
    busy: Duration,
    back_pressured: Duration,
    total: Duration,
    call: Spell,
    awaits_variables: Spell,
    awaits_rules: Spell,
}

/// The number of the present call or wait, if there is one, and how long it has lasted.
#[derive(Default)]
struct Spell(Option<u64>, Duration);

impl Spell {
    fn look(&mut self, number: Option<u64>, span: Duration) {
        let goes_on = mem::replace(&mut self.0, number) == number && number.is_some();
        self.1 = if goes_on { self.1 + span } else { Duration::ZERO };
    }
}

#[derive(Default)]
struct OperatorWatch {
    node: usize,
    busy: Duration,
    records_out: u64,
    quiet_for: Duration,
    emit_lag: Option<i64>,
    /// At the end of the last period.
    records_in: u64,
    watermark: Option<Timestamp>,
    watermark_stands: Duration,
}

impl<'a> Watch<'a> {
    fn new(task: &'a Metered, nodes: Vec<usize>) -> Self {
        let operator = |node| OperatorWatch { node, ..OperatorWatch::default() };
        let (operators, [busy, back_pressured, total]) =
            (nodes.into_iter().map(operator).collect(), Default::default());
        let [call, awaits_variables, awaits_rules] = Default::default();
        Self { task, operators, busy, back_pressured, total, call, awaits_variables, awaits_rules }
    }

    /// Returns whether the instance is at work, or has been.
    fn look(&mut self, span: Duration, was_idle: bool) -> bool {
        let Metered { status, meter, .. } = self.task;
        self.total += span;
        let counted = if was_idle { Duration::ZERO } else { span };
        let is_busy = meter.has_worker.get() || meter.is_full.get();
        // A finished instance still takes part in the rounds, but has nothing to emit.
        let is_back_pressured = meter.is_back_pressured.get() && !meter.is_finished.get();
        if is_busy {
            self.busy += counted;
            let slot = status.running().or((!meter.has_worker.get()).then_some(0));
            let operator = slot.and_then(|slot| self.operators.get_mut(slot));
            operator.into_iter().for_each(|own| own.busy += counted);
        } else if is_back_pressured {
            self.back_pressured += counted;
        }
        self.call.look(Some(meter.calls.get()), span);
        self.awaits_variables.look(meter.awaits_variables.get(), span);
        self.awaits_rules.look(meter.awaits_rules.get(), span);
        let mut has_emitted = false;
        for (own, meter) in self.operators.iter_mut().zip(&meter.slots) {
            own.quiet_for += span;
            if mem::replace(&mut own.records_out, meter.records_out.get()) != own.records_out {
                (has_emitted, own.quiet_for) = (true, Duration::ZERO);
                own.emit_lag =
                    meter.last_timestamp.get().map(|own| wall_clock().saturating_sub(own));
            }
        }
        is_busy || has_emitted || is_back_pressured
    }

    fn end_period(&mut self, job: &JobInfo) -> TaskSample {
        let Metered { stage, instance: index, ref status, ref meter } = *self.task;
        let senders = &meter.slots[self.operators.len()..];
        let input = |(watermark, is_active): &(Time, Flag)| InputTime {
            watermark: watermark.get(),
            is_active: is_active.get(),
        };
        let instance = StageInstance {
            process: job.placement.process,
            is_finished: meter.is_finished.get(),
            busy: time(self.busy),
            back_pressured: time(self.back_pressured),
            idle: time(self.total - self.busy - self.back_pressured),
            records_in: count(meter.slots[0].records_taken()),
            records_out: count(senders.iter().map(|own| own.records_in.get()).sum()),
            bytes_in: count(meter.bytes_in.get()),
            bytes_out: count(meter.bytes_out.get()),
            inputs: meter.inputs.iter().map(input).collect(),
        };
        let operators = self.operators.iter_mut().zip(&meter.slots);
        TaskSample {
            stage,
            index,
            instance,
            operators: operators.map(|(own, meter)| own.end_period(meter, index, job)).collect(),
            call: status.running().map(|slot| (slot, self.call.1)),
            awaits_variables: self.awaits_variables.1,
            awaits_rules: self.awaits_rules.1,
        }
    }
}

impl OperatorWatch {
    fn end_period(&mut self, meter: &Meter, index: usize, job: &JobInfo) -> OperatorSample {
        let (records_in, watermark) = (meter.records_taken(), meter.input_watermark.get());
        let new_records = records_in.saturating_sub(mem::replace(&mut self.records_in, records_in));
        if mem::replace(&mut self.watermark, watermark) != watermark {
            self.watermark_stands = Duration::ZERO;
        } else if new_records > 0 {
            self.watermark_stands += PERIOD;
        }
        let instance = OperatorInstance {
            busy: time(self.busy),
            records_in: count(records_in),
            records_out: count(self.records_out),
            fired_timers: count(meter.fired_timers.get()),
            late_records: job.oddities_of(Oddity::Late, (self.node, index)),
            future_records: job.oddities_of(Oddity::Future, (self.node, index)),
            late_set_aside: meter.late_set_aside.get(),
            dead_letters: meter.dead_letters.get(),
            input_watermark: watermark,
            output_watermark: meter.output_watermark.get(),
            emit_lag: self.emit_lag,
            quiet_for: time(self.quiet_for).total,
            keys_in_memory: meter.keys.get(),
            metrics: Vec::new(),
        };
        let heavy_keys = meter.heavy_keys.end_period(new_records, HEAVY_KEYS);
        let (watermark_stands, unpacks) = (self.watermark_stands, meter.unpacks.get());
        OperatorSample { instance, heavy_keys, watermark_stands, unpacks }
    }
}

fn count(total: u64) -> Tally {
    Tally { total, per_second: 0.0 }
}

fn time(span: Duration) -> Tally {
    count(millis(span).cast_unsigned())
}
