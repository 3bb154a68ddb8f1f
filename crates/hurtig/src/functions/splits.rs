//! The splits of one source instance: which are open, idle or paused.
//!
//! Idleness is decided here, and not where the watermarks are made, because only the source knows
//! that nothing is unread. A split that is silent because the job is blocked is not idle.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Instant,
};

use super::{Alignment, InstanceInfo};
use crate::{
    basics::time::{Timestamp, millis},
    checkpoint::Restored,
    flow::{Event, SplitEvent, SplitId},
};

/// The split of a source that declares none, and of one that has yet to declare its own.
pub(crate) const WHOLE: u32 = u32::MAX;

/// What the plan says about a source whose splits get watermarks.
#[derive(Clone)]
pub(crate) struct SplitRules {
    pub(crate) alignment: Arc<Alignment>,
    pub(crate) idleness: Option<std::time::Duration>,
    pub(crate) may_pause: bool,
}

pub(crate) struct Splits {
    instance: Arc<InstanceInfo>,
    /// Without these, no watermark depends on the splits, and nothing is tracked.
    rules: Option<SplitRules>,
    open: BTreeMap<u32, Silence>,
    /// For the operator that makes the watermarks.
    pub(crate) events: Vec<Event>,
    /// When the next silent split goes idle.
    next_idle: Option<Timestamp>,
    has_paused: Cell<bool>,
    /// The restored watermarks of splits that have yet to be opened, by their names.
    restored: HashMap<String, Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Silence {
    None,
    Since(Timestamp),
    Idle,
}

impl Splits {
    pub(crate) fn new(
        instance: &Arc<InstanceInfo>,
        restored: Option<&Restored>,
        has_splits: bool,
    ) -> Self {
        let (instance, rules) = (Arc::clone(instance), instance.operator.split_rules.clone());
        let name = format!("instance {}", instance.index);
        let predecessors = restored.iter().flat_map(|restored| restored.predecessors());
        let mut watermarks: HashMap<_, _> =
            predecessors.flat_map(|own| own.split_watermarks.clone()).collect();
        // After a rescale, an instance reads something else than the one that had its name.
        if restored.is_some_and(Restored::is_rescaled) && !has_splits {
            watermarks.clear();
        }
        let own_splits = if has_splits { std::mem::take(&mut watermarks) } else { HashMap::new() };
        let mut splits = Self {
            restored: watermarks,
            instance,
            rules,
            open: BTreeMap::new(),
            events: Vec::new(),
            next_idle: None,
            has_paused: Cell::new(false),
        };
        splits.open(WHOLE, name);
        splits.restored = own_splits;
        splits
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.rules.is_some()
    }

    fn id(&self, number: u32) -> SplitId {
        SplitId {
            source: self.instance.operator.node as u16,
            instance: self.instance.index as u16,
            number,
        }
    }

    pub(crate) fn open(&mut self, number: u32, name: String) {
        if let Some(rules) = &self.rules
            && !self.open.contains_key(&number)
        {
            let (id, mut group) = (self.id(number), rules.alignment.lock());
            let watermark = self.restored.remove(&name);
            group.add(id, &self.instance.operator.name, name);
            self.open.insert(number, Silence::None);
            self.events.push(Event::Split(id, SplitEvent::Active));
            if let Some(watermark) = watermark {
                group.report(id, watermark, 0);
                self.events.push(Event::Split(id, SplitEvent::Reached(watermark)));
            }
        }
    }

    pub(crate) fn finish(&mut self, number: u32) {
        if let (Some(rules), Some(_)) = (&self.rules, self.open.remove(&number)) {
            rules.alignment.lock().remove(self.id(number));
            self.events.push(Event::Split(self.id(number), SplitEvent::Finished));
        }
    }

    pub(crate) fn names(&self) -> Vec<(SplitId, String)> {
        let Some(group) = self.rules.as_ref().map(|rules| rules.alignment.lock()) else {
            return Vec::new();
        };
        let ids = self.open.keys().map(|&number| self.id(number));
        ids.filter_map(|id| Some((id, group.status(id)?.split))).collect()
    }

    /// Until its first read, a source has not said which of the restored splits it has.
    pub(crate) fn unclaimed_watermarks(&self) -> Vec<(String, Timestamp)> {
        if self.open.contains_key(&WHOLE) {
            self.restored.clone().into_iter().collect()
        } else {
            Vec::new()
        }
    }

    pub(crate) fn finish_all(&mut self) {
        while let Some(&number) = self.open.keys().next() {
            self.finish(number);
        }
    }

    /// The label for the split's records.
    pub(crate) fn label(&self, number: u32) -> Option<SplitId> {
        self.rules.as_ref().map(|_| self.id(number))
    }

    /// Notes that the split has had records. Those wake it where the watermarks are made.
    pub(crate) fn heard(&mut self, number: u32) {
        let silence =
            self.open.get_mut(&number).map(|silence| std::mem::replace(silence, Silence::None));
        if silence == Some(Silence::Idle) {
            self.set_active(number, true);
        }
    }

    /// Notes that the split has nothing unread.
    pub(crate) fn drained(&mut self, number: u32) {
        let Some(timeout) = self.rules.as_ref().and_then(|rules| rules.idleness) else { return };
        let Some(silence) = self.open.get_mut(&number).filter(|silence| **silence != Silence::Idle)
        else {
            return;
        };
        let now = self.instance.job.clock.now();
        let since = if let Silence::Since(since) = *silence { since } else { now };
        let idle_at = since.saturating_add(millis(timeout));
        if now < idle_at {
            *silence = Silence::Since(since);
            self.next_idle = Some(self.next_idle.map_or(idle_at, |next| next.min(idle_at)));
        } else {
            *silence = Silence::Idle;
            self.set_active(number, false);
        }
    }

    /// Notes that no split has anything unread, unless it is paused.
    pub(crate) fn all_drained(&mut self) {
        for number in self.open.keys().copied().collect::<Vec<_>>() {
            if !self.is_paused(number) {
                self.drained(number);
            }
        }
    }

    fn set_active(&mut self, number: u32, active: bool) {
        let id = self.id(number);
        self.rules.iter().for_each(|rules| rules.alignment.lock().set_active(id, active));
        self.events
            .push(Event::Split(id, if active { SplitEvent::Active } else { SplitEvent::Idle }));
    }

    pub(crate) fn is_paused(&self, number: u32) -> bool {
        let pausing = self.rules.as_ref().filter(|rules| rules.may_pause);
        let is_paused = pausing.is_some_and(|rules| rules.alignment.lock().pauses(self.id(number)));
        self.has_paused.update(|has_paused| has_paused || is_paused);
        is_paused
    }

    /// Whether this read has found any split paused.
    pub(crate) fn has_paused(&self) -> bool {
        self.has_paused.get()
    }

    pub(crate) fn slowest(&self) -> Option<u32> {
        let SplitId { source, instance, .. } = self.id(WHOLE);
        Some(self.rules.as_ref()?.alignment.lock().slowest_of(source, instance)?.number)
    }

    /// Starts a read. Instances that see none of a split's records learn its watermark this way.
    pub(crate) fn begin(&mut self) {
        self.next_idle = None;
        self.has_paused.set(false);
        if let Some(rules) = self.rules.as_ref().filter(|_| self.instance.operator.is_dealt) {
            let SplitId { source, instance, .. } = self.id(WHOLE);
            let news = rules.alignment.lock().take_news(source, instance);
            self.events.extend(
                news.into_iter().map(|(id, time)| Event::Split(id, SplitEvent::Reached(time))),
            );
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.instance.job.clock.deadline(self.next_idle?)
    }
}
