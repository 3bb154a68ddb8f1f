//! How far in event time each split has come, so that those that run ahead can be paused.
//!
//! Sources add and remove their splits. The operators that make watermarks, further down and on
//! other workers, report on them. A lead is measured in records and not in time, because it is
//! records that fill memory, and because that needs no setting.
//!
//! In a cluster, each process has the splits of its own source instances. It tells the others
//! which of those is slowest, and what it has seen of theirs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    basics::{
        lock::lock,
        time::{NO_TIME, Timestamp},
    },
    flow::SplitId,
};

/// How many records a split may have read beyond the watermark of the slowest.
const MAX_LEAD: u64 = 1 << 18;

/// A pause is logged each time that it has lasted this long.
const LONG_PAUSE: Duration = Duration::from_secs(60);

/// A split, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SplitStatus {
    /// The name of its source.
    pub source: String,
    /// Its own name, such as a file's path.
    pub split: String,
    /// Its watermark, or `None` if it has had no record.
    pub watermark: Option<Timestamp>,
}

/// The splits whose watermarks meet somewhere in the job.
#[derive(Default)]
pub(crate) struct Alignment(Mutex<Group>);

#[derive(Default)]
pub(crate) struct Group {
    splits: HashMap<SplitId, Split, foldhash::fast::RandomState>,
    /// The active splits, slowest first.
    order: BTreeSet<(Timestamp, SplitId)>,
    /// For each source instance, the splits whose watermarks it has not yet passed on.
    news: HashMap<(u16, u16), BTreeSet<SplitId>>,
    /// In a cluster: the slowest split that was last told of, and the reports since.
    bulletin: Option<Bulletin>,
    /// The slowest split of each other process.
    elsewhere: BTreeMap<usize, SplitStatus>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Bulletin {
    slowest: Option<SplitStatus>,
    /// For splits of other processes, a watermark and a number of records.
    reports: BTreeMap<SplitId, (Timestamp, u64)>,
}

struct Split {
    source: Arc<str>,
    name: String,
    watermark: Timestamp,
    /// Reports that may be beyond the slowest split: each one's watermark and number of records.
    ahead: VecDeque<(Timestamp, u64)>,
    lead: u64,
    /// While it is paused: when to say so in the log.
    warn_at: Option<Instant>,
}

impl Alignment {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Group> {
        lock(&self.0)
    }
}

impl Group {
    pub(crate) fn add(&mut self, id: SplitId, source: &Arc<str>, name: String) {
        let split = Split {
            source: Arc::clone(source),
            name,
            watermark: NO_TIME,
            ahead: VecDeque::new(),
            lead: 0,
            warn_at: None,
        };
        self.splits.insert(id, split);
        self.set_active(id, true);
    }

    pub(crate) fn set_active(&mut self, id: SplitId, active: bool) {
        if let Some(split) = self.splits.get(&id) {
            let entry = (split.watermark, id);
            if active {
                self.order.insert(entry)
            } else {
                self.order.remove(&entry)
            };
        }
    }

    pub(crate) fn remove(&mut self, id: SplitId) {
        self.set_active(id, false);
        self.splits.remove(&id);
    }

    pub(crate) fn report(&mut self, id: SplitId, watermark: Timestamp, records: u64) {
        let Some(split) = self.splits.get_mut(&id) else {
            if let Some(bulletin) = &mut self.bulletin {
                let report = bulletin.reports.entry(id).or_insert((watermark, 0));
                *report = (watermark.max(report.0), report.1 + records);
            }
            return;
        };
        if watermark > split.watermark {
            if self.order.remove(&(split.watermark, id)) {
                self.order.insert((watermark, id));
            }
            split.watermark = watermark;
            self.news.entry((id.source, id.instance)).or_default().insert(id);
        }
        split.lead += records;
        match split.ahead.back_mut() {
            Some((last, count)) if *last == split.watermark => *count += records,
            _ => split.ahead.push_back((split.watermark, records)),
        }
        self.is_ahead(id);
    }

    /// Whether a split should not be read for now.
    pub(crate) fn pauses(&mut self, id: SplitId) -> bool {
        let (is_ahead, now) = (self.is_ahead(id), Instant::now());
        let Some(split) = self.splits.get_mut(&id) else { return false };
        let is_long = split.warn_at.take_if(|time| !is_ahead || *time <= now).is_some() && is_ahead;
        split.warn_at = split.warn_at.or(is_ahead.then_some(now + LONG_PAUSE));
        if is_long && let Some(holder) = self.holder() {
            let Split { source, name, .. } = &self.splits[&id];
            let SplitStatus { source: slow_source, split: slow_split, .. } = holder;
            tracing::warn!(
                "`{source}` ({name}) is paused until `{slow_source}` ({slow_split}) catches up in event time"
            );
        }
        is_ahead
    }

    /// The splits of a source instance whose watermarks have risen since it last asked.
    pub(crate) fn take_news(&mut self, source: u16, instance: u16) -> Vec<(SplitId, Timestamp)> {
        let ids = self.news.remove(&(source, instance)).unwrap_or_default();
        ids.into_iter().filter_map(|id| Some((id, self.splits.get(&id)?.watermark))).collect()
    }

    fn is_ahead(&mut self, id: SplitId) -> bool {
        let elsewhere = self.elsewhere.values().map(|split| split.watermark.unwrap_or(NO_TIME));
        let own = self.order.first().map_or(Timestamp::MAX, |(watermark, _)| *watermark);
        let slowest = elsewhere.fold(own, Timestamp::min);
        self.splits.get_mut(&id).is_some_and(|split| {
            while let Some((_, records)) = split.ahead.pop_front_if(|(time, _)| *time <= slowest) {
                split.lead -= records;
            }
            split.lead > MAX_LEAD
        })
    }

    /// The slowest active split of a source instance.
    pub(crate) fn slowest_of(&self, source: u16, instance: u16) -> Option<SplitId> {
        self.order
            .iter()
            .map(|(_, id)| *id)
            .find(|id| (id.source, id.instance) == (source, instance))
    }

    /// The split that holds the watermark back.
    pub(crate) fn holder(&self) -> Option<SplitStatus> {
        let all = self.own_holder().into_iter().chain(self.elsewhere.values().cloned());
        all.min_by_key(|split| split.watermark)
    }

    fn own_holder(&self) -> Option<SplitStatus> {
        self.status(self.order.first()?.1)
    }

    pub(crate) fn start_bulletins(&mut self) {
        self.bulletin = Some(Bulletin::default());
    }

    /// What the other processes have yet to hear, if there is anything.
    pub(crate) fn write_bulletin(&mut self) -> Option<Bulletin> {
        let slowest = self.own_holder();
        let told = self.bulletin.as_mut()?;
        if told.slowest == slowest && told.reports.is_empty() {
            return None;
        }
        told.slowest.clone_from(&slowest);
        Some(Bulletin { slowest, reports: std::mem::take(&mut told.reports) })
    }

    pub(crate) fn read_bulletin(
        &mut self,
        process: usize,
        Bulletin { slowest, reports }: Bulletin,
    ) {
        self.elsewhere.remove(&process);
        self.elsewhere.extend(slowest.map(|split| (process, split)));
        for (id, (watermark, records)) in reports {
            if self.splits.contains_key(&id) {
                self.report(id, watermark, records);
            }
        }
    }

    pub(crate) fn status(&self, id: SplitId) -> Option<SplitStatus> {
        let split = self.splits.get(&id)?;
        let watermark = Some(split.watermark).filter(|&time| time != NO_TIME);
        Some(SplitStatus { source: split.source.to_string(), split: split.name.clone(), watermark })
    }
}
