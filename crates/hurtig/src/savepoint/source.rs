//! The source that reads one state of a savepoint.
//!
//! Its position is the ranges of hashes that are left. A read ends only between two hashes, so that
//! is exact; the collector holds a read up while a long list waits to be consumed.

use std::{ops::RangeInclusive, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Savepoint, StateKind,
    scan::{Scan, VisitRows},
};
use crate::{
    Boundedness, CheckpointId, Collector, Data, Error, OperatorState, OperatorStates, ReadStatus,
    Result, RuntimeContext, Source, SourceContext, SourceReader,
    basics::{codec::Dictionary, key_hash::KeyHash},
    state::inspect::{Described, Item, PageRef, Visit},
    store::Entry,
};

pub(super) struct StateSource<K, T>(pub(super) Arc<Wanted<K, T>>);

pub(super) struct Wanted<K, T> {
    pub(super) savepoint: Savepoint,
    pub(super) operator: String,
    pub(super) state: Described,
    /// Whether each record's timestamp is its value's stamp.
    pub(super) has_event_time: bool,
    pub(super) key: fn(Entry<'_>, &Dictionary) -> Result<K, Error>,
    pub(super) record: Record<K, T>,
}

/// It is given no key for state that has none, and gives no record for an item that is not wanted.
pub(super) type Record<K, T> = fn(Option<&K>, &Item<'_>, &Dictionary) -> Result<Option<T>, Error>;

/// What is left of one saved instance. State without keys is read all at once.
#[derive(Clone, Serialize, Deserialize)]
struct Unread {
    /// That of the savepoint.
    nonce: u64,
    instance: usize,
    hashes: RangeInclusive<u32>,
}

pub(super) struct StateReader<K, T> {
    wanted: Arc<Wanted<K, T>>,
    /// The next is last.
    unread: Vec<Unread>,
    saved: OperatorState<Unread>,
    scan: Option<Scan>,
    hashes_at_start: u64,
}

impl<K: 'static, T: Data> Source for StateSource<K, T> {
    type Out = T;
    type Reader = StateReader<K, T>;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Bounded
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn is_parallel(&self) -> bool {
        self.0.state.kind.is_keyed()
    }

    fn has_event_time(&self) -> bool {
        self.0.has_event_time
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Reader> {
        let Wanted { savepoint, operator, state, .. } = &*self.0;
        let (saved, nonce) = (rt.operator_list_state("unread")?, savepoint.0.manifest.nonce);
        let mut unread: Vec<Unread> = rt.operator_state.get(saved).clone();
        if unread.iter().any(|own| own.nonce != nonce) {
            let problem = format!("{} is not what the job had begun to read", savepoint.0.path);
            return Err(Error::invalid(format!("{problem}; give it that, or start afresh")).into());
        } else if !rt.is_restored() {
            let own = KeyHash::range_of(rt.instance_index(), rt.parallelism());
            let instances = match state.kind {
                StateKind::Broadcast => 1,
                _ => savepoint.operator(operator)?.instances.len(),
            };
            for instance in (0..instances).rev() {
                let theirs = savepoint.hashes_of(operator, instance);
                let hashes = *own.start().max(theirs.start())..=*own.end().min(theirs.end());
                unread.extend((!hashes.is_empty()).then_some(Unread { nonce, instance, hashes }));
            }
        }
        let (wanted, hashes_at_start) = (Arc::clone(&self.0), hashes_in(&unread));
        Ok(StateReader { wanted, unread, saved, scan: None, hashes_at_start })
    }
}

impl<K: 'static, T: Data> SourceReader for StateReader<K, T> {
    type Out = T;

    fn read(&mut self, ctx: &mut SourceContext<'_>, out: &mut Collector<T>) -> Result<ReadStatus> {
        let Some(unread) = self.unread.last_mut() else { return Ok(ReadStatus::Finished) };
        let (wanted, limit) = (&*self.wanted, ctx.limit());
        let mut emitter = Emitter { wanted, key: None, work: 0, ctx, out };
        let (place, mut next) = ((wanted.operator.as_str(), unread.instance), None);
        if wanted.state.kind.is_keyed() {
            let scan = match &mut self.scan {
                Some(scan) => scan,
                absent => absent.insert(wanted.savepoint.scan(place, &unread.hashes)?),
            };
            let mut last = None;
            while let Some(hash) = scan.peek().map(|entry| entry.hash) {
                if last.replace(hash) != Some(hash) && emitter.work >= limit {
                    next = Some(hash);
                    break;
                }
                emitter.work += 1;
                scan.step(&mut emitter)?;
            }
        } else {
            wanted.savepoint.visit_unkeyed(place, &wanted.state, &mut emitter)?;
        }
        match next {
            Some(hash) => unread.hashes = hash..=*unread.hashes.end(),
            None => (_, self.scan) = (self.unread.pop(), None),
        }
        ctx.report_progress(self.hashes_at_start - hashes_in(&self.unread), self.hashes_at_start);
        Ok(if self.unread.is_empty() { ReadStatus::Finished } else { ReadStatus::More })
    }

    fn has_backlog(&self) -> bool {
        true
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        state.get(self.saved).clone_from(&self.unread);
        Ok(())
    }
}

fn hashes_in(unread: &[Unread]) -> u64 {
    unread.iter().map(|own| u64::from(own.hashes.end() - own.hashes.start()) + 1).sum()
}

struct Emitter<'a, 'b, K, T> {
    wanted: &'a Wanted<K, T>,
    key: Option<K>,
    /// Entries that are passed over count too, so that no read takes long.
    work: usize,
    ctx: &'a mut SourceContext<'b>,
    out: &'a mut Collector<T>,
}

impl<K, T: Data> VisitRows for Emitter<'_, '_, K, T> {
    fn row(&mut self, entry: Entry<'_>, dictionary: &Dictionary) -> Result<bool, Error> {
        self.key = Some((self.wanted.key)(entry, dictionary)?);
        Ok(true)
    }
}

impl<K, T: Data> Visit for Emitter<'_, '_, K, T> {
    fn item(&mut self, item: &Item<'_>, dictionary: &Dictionary) -> Result<(), Error> {
        if item.state.index == self.wanted.state.index
            && let Some(record) = (self.wanted.record)(self.key.as_ref(), item, dictionary)?
        {
            let stamp = item.stamp.filter(|_| self.wanted.has_event_time);
            stamp.into_iter().for_each(|stamp| self.ctx.set_timestamp(stamp));
            self.out.collect(record);
            self.work += 1;
        }
        Ok(())
    }

    fn opens(&mut self, state: &Described, page: PageRef) -> Result<bool, Error> {
        Ok((page.is_shared || state.index == self.wanted.state.index) && !self.out.is_stopping())
    }
}
