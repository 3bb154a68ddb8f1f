//! Gathers the journal and the samples of all processes, and makes a [`Status`] of them.

use std::{
    collections::{BTreeSet, VecDeque},
    path::{self, PathBuf},
    sync::Mutex,
};

use super::{
    News, Sample, concerns,
    journal::{Journal, since},
    sampler::{HEAVY_KEYS, host},
    status::{HeavyKey, Operator, OperatorKind, Point, Process, Stage, Status, Tally, id_of},
};
use crate::{
    basics::{
        config::Config,
        lock::lock,
        path::local_path,
        placement::Placement,
        time::{Timestamp, wall_clock},
    },
    functions::SplitStatus,
};

const HISTORY_POINTS: usize = 900;

/// After this many milliseconds without a sample, a process's last rates no longer hold.
const STALE_AFTER: u64 = 3_000;

/// A lighter key cannot be told from chance.
const LEAST_SHARE: f64 = 0.01;

pub(crate) struct Board {
    id: String,
    name: String,
    is_bounded: bool,
    host: String,
    process: usize,
    workers: usize,
    /// Without any figures.
    stages: Vec<Stage>,
    journal: Mutex<Journal>,
    /// By process, each with the time at which it came.
    samples: Mutex<Vec<Option<(Timestamp, Sample)>>>,
    history: Mutex<VecDeque<Point>>,
}

impl Board {
    pub(crate) fn new(
        (name, config): (&str, &Config),
        placement: Placement,
        stages: Vec<Stage>,
        is_bounded: bool,
    ) -> Self {
        Self {
            id: id_of(&format!("{name} {:?}", state_dir(config))),
            name: name.to_owned(),
            is_bounded,
            host: host(),
            process: placement.process,
            workers: placement.threads,
            stages,
            journal: Mutex::new(Journal::new(config.retained_checkpoints())),
            samples: Mutex::new(vec![None; placement.processes]),
            history: Mutex::default(),
        }
    }

    pub(crate) fn note(&self, news: News<'_>) {
        if let News::Starts(_) = news {
            lock(&self.samples).fill(None);
        }
        lock(&self.journal).note(news);
    }

    /// The operator with this id, and its stage and place there.
    pub(crate) fn find(&self, id: &str) -> Option<(&Operator, (usize, usize))> {
        self.stages.iter().enumerate().find_map(|(index, stage)| {
            let slot = stage.operators.iter().position(|own| own.id == id)?;
            Some((&stage.operators[slot], (index, slot)))
        })
    }

    pub(crate) fn add(&self, sample: Sample) {
        let process = sample.process;
        lock(&self.samples)[process] = Some((wall_clock(), sample));
        if process == 0 {
            let (point, mut history) = (point(&self.status(Vec::new())), lock(&self.history));
            history.push_back(point);
            (history.len() > HISTORY_POINTS).then(|| history.pop_front());
        }
    }

    pub(crate) fn history(&self) -> Vec<Point> {
        lock(&self.history).iter().copied().collect()
    }

    pub(crate) fn status(&self, watermark_holders: Vec<SplitStatus>) -> Status {
        let (mut all, journal) = (lock(&self.samples), lock(&self.journal));
        let stale = all.iter_mut().flatten().filter(|(time, _)| since(*time) > STALE_AFTER);
        stale.for_each(|(_, sample)| sample.forget_rates());
        let samples: Vec<_> = all.iter().flatten().map(|(_, sample)| sample).collect();
        let process = |own: &Option<(Timestamp, Sample)>| Process {
            host: own.as_ref().map(|(_, sample)| sample.host.clone()).unwrap_or_default(),
            workers: self.workers,
            heard_at: own.as_ref().map(|(time, _)| *time),
        };
        let (read, total) = samples.iter().fold((0.0, 0.0), |(read, total), own| {
            (read + own.progress.0 as f64, total + own.progress.1 as f64)
        });
        let mut status = Status {
            id: self.id.clone(),
            name: self.name.clone(),
            state: journal.state,
            entered: journal.entered.clone(),
            now: wall_clock(),
            restarts: journal.restarts,
            is_bounded: self.is_bounded,
            progress: (self.is_bounded && total > 0.0).then(|| (read / total).min(1.0)),
            concerns: Vec::new(),
            processes: all.iter().map(process).collect(),
            stages: self.stages.clone(),
            bottleneck: None,
            watermark_holders,
            checkpoints: journal.checkpoints(),
            failures: journal.failures.clone(),
            failure_count: journal.failure_count,
        };
        status.processes[self.process].host.clone_from(&self.host);
        for (index, stage) in status.stages.iter_mut().enumerate() {
            fill(stage, index, &samples);
            for operator in &mut stage.operators {
                operator.state_bytes = journal.state_bytes.get(&operator.id).copied();
            }
        }
        count_unpacked(&mut status.stages, &samples);
        concerns::find(&mut status, &samples, journal.missing.as_deref());
        status
    }
}

/// The same for every way to write it, and another in another working folder.
fn state_dir(config: &Config) -> Option<PathBuf> {
    let given = config.state_dir()?;
    let local = local_path(given).ok().and_then(|own| path::absolute(own).ok());
    Some(local.as_deref().unwrap_or(given).components().collect())
}

/// Gives each source that emits blocks the count of the operator that unpacks them.
fn count_unpacked(stages: &mut [Stage], samples: &[&Sample]) {
    let tasks = samples.iter().flat_map(|own| &own.tasks);
    let readers = tasks.filter_map(|task| {
        Some((task.stage, task.operators.iter().take(2).position(|own| own.unpacks)?))
    });
    for (stage, slot) in BTreeSet::from_iter(readers) {
        let reader = &stages[stage].operators[slot];
        let taken = Vec::from_iter(reader.instances.iter().map(|own| own.records_in));
        // The data is a stage's last input.
        let sender = stages[stage].inputs.last().filter(|_| slot == 0).map(|own| own.stage);
        let Stage { operators, instances, .. } = &mut stages[sender.unwrap_or(stage)];
        if operators[0].kind != OperatorKind::Source || (sender.is_some() && operators.len() > 1) {
            continue;
        }
        let senders = instances.len();
        for (index, own) in operators[0].instances.iter_mut().enumerate() {
            own.records_out = Tally::default();
            for taken in taken.iter().skip(index).step_by(senders) {
                own.records_out.total += taken.total;
                own.records_out.per_second += taken.per_second;
            }
            if sender.is_some() {
                instances[index].records_out = own.records_out;
            }
        }
    }
}

fn fill(stage: &mut Stage, index: usize, samples: &[&Sample]) {
    let mut weights = vec![0.0; stage.operators.len()];
    for task in samples.iter().flat_map(|own| &own.tasks).filter(|task| task.stage == index) {
        stage.instances[task.index] = task.instance.clone();
        let operators = stage.operators.iter_mut().zip(&task.operators);
        for ((operator, sample), weight) in operators.zip(&mut weights) {
            operator.instances[task.index] = sample.instance.clone();
            let (keys, all) = &sample.heavy_keys;
            let heavy = |(key, share)| HeavyKey { key, share, instance: task.index };
            operator.heavy_keys.extend(keys.iter().cloned().map(heavy));
            *weight += all;
        }
    }
    for (Operator { heavy_keys, .. }, weight) in stage.operators.iter_mut().zip(weights) {
        heavy_keys.iter_mut().for_each(|own| own.share /= weight);
        heavy_keys.retain(|own| own.share >= LEAST_SHARE);
        heavy_keys.sort_by(|a, b| b.share.total_cmp(&a.share));
        heavy_keys.truncate(HEAVY_KEYS);
    }

    let watermark = |input: usize| {
        let times = stage.instances.iter().map(|own| own.inputs[input]);
        times.filter(|own| own.is_active).map(|own| own.watermark).min()
    };
    let slowest = (0..stage.inputs.len()).filter_map(|own| Some((watermark(own)?, own))).min();
    if stage.inputs.iter().filter(|input| input.has_event_time).count() > 1 {
        slowest.into_iter().for_each(|(_, input)| stage.inputs[input].holds_watermark = true);
    }
}

fn point(status: &Status) -> Point {
    let operators = || status.stages.iter().flat_map(|stage| &stage.operators);
    let instances = |kind| {
        let counted = operators().filter(move |own| own.kind == kind && !own.takes_dead_letters);
        counted.flat_map(|own| &own.instances)
    };
    // An instance that gets no records may stand still, but holds nobody back.
    let watermark =
        |own: &Operator| own.instances.iter().filter_map(|own| own.input_watermark).max();
    let least = operators().filter_map(watermark).min().filter(|&time| time != Timestamp::MAX);
    let metrics = instances(OperatorKind::Source).flat_map(|own| &own.metrics);
    let pending = metrics.filter(|own| own.name == "pendingRecords").map(|own| own.value);
    Point {
        at: status.now,
        read: instances(OperatorKind::Source).map(|own| own.records_out.per_second).sum(),
        written: instances(OperatorKind::Sink).map(|own| own.records_in.per_second).sum(),
        watermark_lag: least.map(|time| status.now.saturating_sub(time)),
        pending_records: pending.reduce(i64::saturating_add),
    }
}
