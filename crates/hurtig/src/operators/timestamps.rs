//! Gives records their timestamps, and makes the watermarks that follow them, except in batch mode.
//!
//! When one source instance deals its records out, each instance of this operator sees only some
//! of a split. Its watermarks are then lower than the split's own, but true at their place in the
//! split's order, so the next stage restores the exact ones by taking the greatest so far.
//!
//! When a split's records come by several ways, as through a union of a stream with its own side
//! output, they are in order only from round to round. The watermark then waits for the round's end.

use std::{
    collections::BTreeSet,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::Wiring;
use crate::{
    basics::{
        error::{Error, ErrorKind, Result},
        time::{NO_TIME, NO_TIMESTAMP, Timestamp, millis},
    },
    checkpoint::{SavedInstance, Snapshot},
    flow::{
        AnyBatch, Barrier, Batch, Event, Mark, Operator, Outlet, SplitEvent, SplitId, push_mark,
    },
    functions::{
        InstanceInfo, Oddity, WatermarkGenerator, WatermarkRules, WatermarkStrategy,
        accumulator::Accumulators,
    },
};

const PERIOD: Duration = Duration::from_millis(200);

/// Live records this close to the clock are not running ahead, whatever other splits do. Pausing
/// them would only delay what they cause, and push back on their producer.
const CURRENT_MILLIS: u64 = 60_000;

/// The one split of a stream that has been shuffled, and so has lost its own.
const MIXED: SplitId = SplitId { source: u16::MAX, instance: 0, number: 0 };

/// Holds the watermark back for a source until it has told of its splits.
fn unheard(source: u16) -> (Timestamp, SplitId) {
    (NO_TIME, SplitId { source, instance: u16::MAX, number: 0 })
}

pub(crate) struct TimestampOperator<T, G, F> {
    timestamp: Arc<F>,
    prototype: G,
    rules: WatermarkRules,
    splits: HashMap<SplitId, Split<G>>,
    /// The active splits, slowest first, except the one whose records are being handled.
    order: BTreeSet<(Timestamp, SplitId)>,
    unreported: Vec<SplitId>,
    /// For each source, the greatest watermark of its splits that have finished.
    finished: HashMap<u16, Timestamp>,
    /// Whether the last round ended with no split at all.
    had_no_splits: bool,
    is_finished: bool,
    /// This round's events, if records that were before them may still be on another way.
    deferred: Vec<(SplitId, SplitEvent)>,
    out: Marks,
    outlet: Outlet,
    /// Carries the marks that follow no record.
    empty: Batch<T>,
    instance: Arc<InstanceInfo>,
}

struct Split<G> {
    generator: G,
    watermark: Timestamp,
    unreported: u64,
}

struct Marks {
    list: Vec<Mark>,
    watermark: Timestamp,
    is_idle: bool,
}

impl Marks {
    #[inline]
    fn advance(&mut self, at: usize, watermark: Timestamp) {
        if watermark > self.watermark {
            self.watermark = watermark;
            push_mark(&mut self.list, Mark { at, event: Event::Watermark(watermark) });
        }
    }

    fn set_idle(&mut self, at: usize, is_idle: bool) {
        if mem::replace(&mut self.is_idle, is_idle) != is_idle {
            self.list.push(Mark { at, event: if is_idle { Event::Idle } else { Event::Active } });
        }
    }
}

impl<T, G, F> TimestampOperator<T, G, F>
where
    T: Send + 'static,
    G: WatermarkGenerator<T>,
    F: Fn(&T) -> Timestamp + 'static,
{
    pub(crate) fn open(
        wiring: Wiring,
        strategy: WatermarkStrategy<G>,
        timestamp: Arc<F>,
    ) -> Box<dyn Operator> {
        let mut operator = Self {
            timestamp,
            prototype: strategy.generator,
            rules: strategy.rules,
            splits: HashMap::default(),
            order: BTreeSet::new(),
            unreported: Vec::new(),
            finished: HashMap::default(),
            had_no_splits: false,
            is_finished: false,
            deferred: Vec::new(),
            out: Marks { list: Vec::new(), watermark: NO_TIME, is_idle: false },
            outlet: wiring.main,
            empty: Batch::default(),
            instance: wiring.instance,
        };
        match &operator.instance.operator.split_sources {
            Some(sources) => operator.order.extend(sources.iter().map(|&source| unheard(source))),
            None => operator.split_event(0, MIXED, SplitEvent::Active),
        }
        let info = &operator.instance.operator;
        let restored = operator
            .instance
            .restored()
            .filter(|_| info.restores_time && info.reports_to.is_none());
        let watermarks =
            restored.iter().flat_map(|own| own.predecessors()).map(|own| own.watermark);
        operator.out.advance(0, watermarks.min().unwrap_or(NO_TIME));
        Box::new(operator)
    }

    fn split_event(&mut self, at: usize, id: SplitId, event: SplitEvent) {
        if event == SplitEvent::Active {
            self.order.remove(&unheard(id.source));
            let new =
                || Split { generator: self.prototype.clone(), watermark: NO_TIME, unreported: 0 };
            self.order.insert((self.splits.entry(id).or_insert_with(new).watermark, id));
            return self.out.set_idle(at, false);
        }
        let Some(split) = self.splits.get_mut(&id) else { return };
        let was_active = self.order.remove(&(split.watermark, id));
        match event {
            SplitEvent::Reached(watermark) => {
                split.watermark = split.watermark.max(watermark);
                self.order.extend(was_active.then_some((split.watermark, id)));
            }
            SplitEvent::Finished => {
                let greatest = self.finished.entry(id.source).or_insert(NO_TIME);
                *greatest = split.watermark.max(*greatest);
                self.splits.remove(&id);
            }
            SplitEvent::Active | SplitEvent::Idle => {}
        }
        self.catch_up(at);
    }

    fn catch_up(&mut self, at: usize) {
        if let Some(&(slowest, _)) = self.order.first() {
            self.out.advance(at, slowest);
        }
    }

    /// Handles consecutive records of one split, the first of which is at index `start`.
    fn records(&mut self, id: SplitId, start: usize, records: &[T], times: &[Timestamp]) {
        let Some(split) = self.splits.get_mut(&id).filter(|_| !records.is_empty()) else { return };
        let operator = &self.instance.operator;
        let now = operator.is_endless.then(|| self.instance.job.clock.now());
        let lead = now.zip(self.rules.max_clock_lead);
        let horizon = lead.map_or(Timestamp::MAX, |(now, lead)| now.saturating_add(millis(lead)));

        self.order.remove(&(split.watermark, id));
        self.out.set_idle(start, false);
        let others = self.order.first().map_or(Timestamp::MAX, |(watermark, _)| *watermark);
        let ceiling = if operator.is_rejoined { NO_TIME } else { others };
        let (mut watermark, mut future) = (split.watermark, 0);
        for (index, (record, &time)) in records.iter().zip(times).enumerate() {
            if time > horizon {
                future += 1;
            } else if let Some(next) = split.generator.on_event(record, time)
                && next > watermark
            {
                watermark = next;
                self.out.advance(start + index + 1, watermark.min(ceiling));
            }
        }
        split.watermark = watermark;
        self.order.insert((watermark, id));
        if self.unreported.last() != Some(&id) {
            self.unreported.push(id);
        }
        let is_current =
            now.zip(times.last()).is_some_and(|(now, last)| now.abs_diff(*last) < CURRENT_MILLIS);
        split.unreported += if is_current { 0 } else { records.len() as u64 };
        if future > 0 {
            let sample = || format!("timestamp {}", times.iter().max().unwrap_or(&NO_TIME));
            self.instance.count(Oddity::Future, future, sample);
        }
    }

    fn emit(outlet: &Outlet, out: &mut Marks, batch: &mut Batch<T>) {
        mem::swap(&mut batch.labels.marks, &mut out.list);
        out.list.clear();
        batch.labels.split = None;
        if !batch.records.is_empty() || !batch.labels.marks.is_empty() {
            outlet.push(batch);
        }
    }
}

impl<T, G, F> Operator for TimestampOperator<T, G, F>
where
    T: Send + 'static,
    G: WatermarkGenerator<T>,
    F: Fn(&T) -> Timestamp + 'static,
{
    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result {
        let batch = batch.typed::<T>();
        let Batch { records, labels } = batch;
        labels.times.clear();
        labels.times.extend(records.iter().map(&*self.timestamp));
        let is_reserved = |&time: &Timestamp| time == NO_TIME || time == NO_TIMESTAMP;
        // Without an early exit, the first pass is vectorised.
        if labels.times.iter().fold(false, |found, time| found | is_reserved(time))
            && let Some(index) = labels.times.iter().position(is_reserved)
        {
            let time = match labels.times[index] {
                NO_TIME => "`i64::MIN`".to_owned(),
                other => other.to_string(),
            };
            let place = labels.origin.as_ref().map(|origin| origin.place(labels.lines[index]));
            return Err(Error::new(ErrorKind::Function, format!("{time} cannot be a timestamp"))
                .at(place)
                .into());
        }

        if self.instance.job.is_batch {
            Self::emit(&self.outlet, &mut self.out, batch);
            return Ok(());
        }
        let operator = &self.instance.operator;
        let (sees_splits, reports) =
            (operator.split_sources.is_some(), operator.reports_to.is_some());
        let is_rejoined = operator.is_rejoined;
        let split = if sees_splits { labels.split.unwrap_or(MIXED) } else { MIXED };
        let mut start = 0;
        for &Mark { at, event } in labels.marks.iter().filter(|_| sees_splits) {
            // The watermarks of an earlier assigner end here.
            let Event::Split(id, event) = event else { continue };
            self.records(split, start, &records[start..at], &labels.times[start..at]);
            start = at;
            if !reports && matches!(event, SplitEvent::Reached(_)) {
                continue;
            }
            self.deferred.extend(is_rejoined.then_some((id, event)));
            if !is_rejoined || event == SplitEvent::Active {
                self.split_event(at, id, event);
            }
        }
        self.records(split, start, &records[start..], &labels.times[start..]);
        Self::emit(&self.outlet, &mut self.out, batch);
        Ok(())
    }

    /// The watermarks of a source's splits are saved with the source, which says them again.
    fn snapshot(&mut self, barrier: Barrier, _: [Timestamp; 2]) -> Result {
        if barrier.saves_state {
            let splits = self.splits.iter().filter(|_| self.instance.operator.reports_to.is_some());
            self.instance.hand_in_watermarks(splits.map(|(&id, split)| (id, split.watermark)));
            let instance = SavedInstance {
                watermark: self.out.watermark,
                is_finished: self.is_finished,
                ..Default::default()
            };
            self.instance
                .hand_in(Snapshot { instance, ..Default::default() }, Accumulators::none());
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.is_finished = true;
        Ok(())
    }

    fn end_round(&mut self) -> Result<Option<Instant>> {
        if self.instance.job.is_batch {
            return Ok(None);
        }
        for (id, event) in mem::take(&mut self.deferred) {
            self.split_event(0, id, event);
        }
        self.catch_up(0);
        let clock = Arc::clone(&self.instance.job.clock);
        let now = self.rules.is_periodic.then(|| clock.now());
        if let Some(now) = now {
            let before = self.out.watermark;
            let raised = |(&id, split): (&SplitId, &mut Split<G>)| {
                Some((id, split.generator.on_periodic(now)?))
            };
            for (id, watermark) in self.splits.iter_mut().filter_map(raised).collect::<Vec<_>>() {
                self.split_event(0, id, SplitEvent::Reached(watermark));
                self.unreported.push(id);
            }
            if self.out.watermark > before {
                self.instance.job.count_alarm();
            }
        }
        // An input that has just lost its last split may end in this round, and is then not idle.
        let has_no_splits = self.order.is_empty() && self.splits.is_empty();
        let may_end = !mem::replace(&mut self.had_no_splits, has_no_splits) && has_no_splits;
        if self.order.is_empty() && !may_end {
            // A source that has ended must not make the records of an idle one late.
            let of_source =
                |id: &SplitId| self.finished.get(&id.source).copied().unwrap_or(NO_TIME);
            let idle = self.splits.iter().map(|(id, own)| own.watermark.max(of_source(id))).max();
            let finished = self.finished.values().copied().min();
            self.out.advance(0, idle.or(finished).unwrap_or(NO_TIME));
            self.out.set_idle(0, true);
        }
        Self::emit(&self.outlet, &mut self.out, &mut self.empty);

        let mut group =
            self.instance.operator.reports_to.as_ref().map(|alignment| alignment.lock());
        for id in self.unreported.drain(..) {
            if let (Some(split), Some(group)) = (self.splits.get_mut(&id), &mut group) {
                group.report(id, split.watermark, mem::take(&mut split.unreported));
            }
        }
        let next_period = now.and_then(|now| clock.deadline(now.saturating_add(millis(PERIOD))));
        Ok(may_end.then(Instant::now).or(next_period))
    }
}
