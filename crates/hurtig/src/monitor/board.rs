//! Gathers the journal and the samples of all processes, and makes a [`Status`] of them.

use std::{collections::VecDeque, sync::Mutex};

use super::{
    Journal, Sample, concerns, id_of,
    sampler::HEAVY_KEYS,
    status::{HeavyKey, Operator, OperatorKind, Point, Process, Stage, Status},
};
use crate::{
    basics::{
        config::Config,
        lock::lock,
        placement::Placement,
        time::{Timestamp, wall_clock},
    },
    functions::SplitStatus,
};

const HISTORY_POINTS: usize = 900;

/// A lighter key cannot be told from chance.
const LEAST_SHARE: f64 = 0.01;

pub(crate) struct Board {
    id: String,
    name: String,
    is_bounded: bool,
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
            id: id_of(&format!("{name} {:?}", config.state_dir())),
            name: name.to_owned(),
            is_bounded,
            workers: placement.threads,
            stages,
            journal: Mutex::new(Journal::new(config.retained_checkpoints())),
            samples: Mutex::new(vec![None; placement.processes]),
            history: Mutex::default(),
        }
    }

    pub(crate) fn note(&self, write: impl FnOnce(&mut Journal)) {
        write(&mut lock(&self.journal));
    }

    /// The operator with this id, and its stage and place there.
    pub(crate) fn find(&self, id: &str) -> Option<(&Operator, (usize, usize))> {
        self.stages.iter().enumerate().find_map(|(index, stage)| {
            let slot = stage.operators.iter().position(|own| own.id == id)?;
            Some((&stage.operators[slot], (index, slot)))
        })
    }

    /// An attempt starts, and counts anew.
    pub(crate) fn forget_samples(&self) {
        lock(&self.samples).fill(None);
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
        let (all, journal) = (lock(&self.samples), lock(&self.journal));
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
        for (index, stage) in status.stages.iter_mut().enumerate() {
            fill(stage, index, &samples);
            for operator in &mut stage.operators {
                operator.state_bytes = journal.state_bytes.get(&operator.id).copied();
            }
        }
        concerns::find(&mut status, &samples, journal.missing.as_deref());
        status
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
    let instances =
        |kind| operators().filter(move |own| own.kind == kind).flat_map(|own| &own.instances);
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
