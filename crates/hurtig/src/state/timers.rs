//! Timers: for each key, a set of times at which its function is called.

use super::{
    Cell, KeySlot, Reader, StateId, Writer,
    column::Column,
    inspect::MAX_ELEMENTS,
    timer_queue::{KeyTimers, Queue},
};
use crate::basics::{
    error::Error,
    handle::{Registry, Ticket, opaque_debug},
    time::{TimeDomain, Timestamp},
};

/// A set of timers per key, on one of the two clocks. An opener declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timers {
    ticket: Ticket,
    domain: TimeDomain,
}

/// A timer that has come due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    /// The time that it was registered for.
    pub time: Timestamp,
    /// Its clock.
    pub domain: TimeDomain,
    pub(crate) tag: Tag,
}

impl Timer {
    /// Whether it was registered in this set.
    pub fn is_from(&self, timers: Timers) -> bool {
        self.tag == timers.tag()
    }
}

impl Timers {
    fn tag(self) -> Tag {
        (self.ticket.index as i64, 0)
    }
}

/// Tells apart the timers that one key has for one time: their set, or their window.
pub(crate) type Tag = (i64, i64);

/// What a queue is for: timers or the sweeps of expired state, on either clock.
#[derive(Clone, Copy)]
pub(super) enum Alarm {
    EventTimer,
    ProcessingTimer,
    EventSweep,
    ProcessingSweep,
}

impl Alarm {
    pub(super) const ALL: [Self; 4] =
        [Self::EventTimer, Self::ProcessingTimer, Self::EventSweep, Self::ProcessingSweep];

    #[inline]
    pub(super) fn timer(domain: TimeDomain) -> Self {
        Self::ALL[domain as usize]
    }

    #[inline]
    pub(super) fn sweep(domain: TimeDomain) -> Self {
        Self::ALL[2 + domain as usize]
    }
}

/// The timers of the current key: `ctx.timers` in a keyed function.
pub struct TimerService {
    declared: Registry<(StateId, TimeDomain)>,
    /// The timers of a built-in operator, whose function has none.
    own: Option<StateId>,
    /// By [`Alarm`].
    queues: [Queue; Alarm::ALL.len()],
    pub(super) current: KeySlot,
    /// Once the input has ended for good, or in batch mode a key's, new timers are dropped.
    frozen: bool,
    dropped: u64,
}

opaque_debug!(TimerService);

impl TimerService {
    /// Has `on_timer` called for the current key once the clock reaches `time`. Registering the
    /// same time again makes no second timer.
    ///
    /// An event-time timer fires when the watermark next rises, to `time` or beyond.
    ///
    /// # Panics
    /// If another operator declared `timers`.
    #[doc(alias = "registerEventTimeTimer", alias = "registerProcessingTimeTimer")]
    #[inline]
    pub fn register(&mut self, timers: Timers, time: Timestamp) {
        self.check(timers);
        self.set(timers.domain, time, timers.tag());
    }

    /// Deletes the current key's timer at `time`, if there is one.
    ///
    /// # Panics
    /// If another operator declared `timers`.
    #[doc(alias = "deleteEventTimeTimer", alias = "deleteProcessingTimeTimer")]
    #[inline]
    pub fn delete(&mut self, timers: Timers, time: Timestamp) {
        self.check(timers);
        self.unset(timers.domain, time, timers.tag());
    }

    #[inline]
    fn check(&self, timers: Timers) {
        let foreign = "timers were used outside the operator instance whose opener declared them";
        self.declared.get(timers.ticket).expect(foreign);
    }

    pub(crate) fn new() -> Self {
        Self {
            declared: Registry::default(),
            own: None,
            queues: Default::default(),
            current: 0,
            frozen: false,
            dropped: 0,
        }
    }

    pub(crate) fn declare(&mut self, (name, id): (&str, StateId), domain: TimeDomain) -> Timers {
        Timers { ticket: self.declared.add(name, (id, domain)), domain }
    }

    pub(crate) fn declare_own(&mut self, id: StateId) {
        self.own = Some(id);
    }

    #[inline]
    pub(crate) fn set(&mut self, domain: TimeDomain, time: Timestamp, tag: Tag) {
        if self.frozen {
            self.dropped += 1;
        } else {
            self.queues[domain as usize].set(self.current, time, tag);
        }
    }

    #[inline(always)]
    pub(crate) fn unset(&mut self, domain: TimeDomain, time: Timestamp, tag: Tag) {
        self.queues[domain as usize].unset(self.current, time, tag);
    }

    /// Leaves the current key one timer, at `time` or at the earlier time that it has already.
    #[inline]
    pub(crate) fn wake_by(&mut self, domain: TimeDomain, time: Timestamp) {
        self.queues[domain as usize].wake_by(self.current, Some(time));
    }

    pub(super) fn sweep_by(&mut self, slot: KeySlot, domain: TimeDomain, time: Option<Timestamp>) {
        self.queues[Alarm::sweep(domain) as usize].wake_by(slot, time);
    }

    pub(crate) fn freeze(&mut self) {
        self.frozen = true;
    }

    pub(crate) fn thaw(&mut self) {
        self.frozen = false;
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// How many timers were set while it was frozen.
    pub(crate) fn dropped(&self) -> u64 {
        self.dropped
    }

    /// No timer is due before this time.
    #[inline]
    pub(super) fn earliest(&self, alarm: Alarm) -> Option<Timestamp> {
        self.queues[alarm as usize].earliest()
    }

    pub(super) fn first_times(&self, alarm: Alarm) -> impl Iterator<Item = (KeySlot, Timestamp)> {
        self.queues[alarm as usize].first_times()
    }

    /// Removes the next timer up to `now`. `prefetch` is told which keys come next.
    #[inline]
    pub(super) fn pop_due(
        &mut self,
        alarm: Alarm,
        now: Timestamp,
        prefetch: impl FnMut(&[KeySlot]),
    ) -> Option<(KeySlot, Timer)> {
        let queue = &mut self.queues[alarm as usize];
        queue.earliest().filter(|&next| next <= now)?;
        let (slot, (time, tag)) = queue.pop_due(now, prefetch)?;
        let domain = DOMAINS[alarm as usize % DOMAINS.len()];
        Some((slot, Timer { time, domain, tag }))
    }

    /// The queues that have been used.
    #[inline]
    pub(super) fn columns(&mut self) -> impl Iterator<Item = &mut dyn Column> {
        self.queues.iter_mut().filter(|queue| queue.is_used()).map(|queue| queue as _)
    }

    /// Writes a key's timers as states of its row. Sweeps follow from the rest of it.
    #[inline]
    pub(super) fn write(&mut self, slot: KeySlot, writer: &mut Writer<'_>) -> Result<(), Error> {
        let mut has_pages = false;
        for timers in self.queues[..DOMAINS.len()].iter_mut().filter_map(|own| own.all_of(slot)) {
            has_pages |= timers.stow(writer)?;
        }
        if has_pages {
            return self.write_paged(slot, writer);
        }
        let mut limit = usize::MAX;
        if let Some(excerpt) = &mut writer.excerpt {
            limit = MAX_ELEMENTS;
            let counts = DOMAINS.map(|domain| self.queues[domain as usize].count_of(slot));
            excerpt.omitted += counts.iter().map(|own| own.saturating_sub(limit)).sum::<usize>();
        }
        let timers_of =
            |domain: TimeDomain| self.queues[domain as usize].timers_of(slot).take(limit);
        for (ticket, _, &(id, domain)) in self.declared.iter() {
            let tag = Timers { ticket, domain }.tag();
            let times = || timers_of(domain).filter(|timer| timer.1 == tag).map(|timer| timer.0);
            if let count @ 1.. = times().count() {
                writer.start_state(id);
                writer.sequence(count);
                times().try_for_each(|time| writer.put(&time))?;
            }
        }
        if let Some(id) =
            self.own.filter(|_| DOMAINS.into_iter().flat_map(timers_of).next().is_some())
        {
            writer.start_state(id);
            writer.each(DOMAINS.into_iter(), |writer, domain| {
                writer.sequence(timers_of(domain).count());
                timers_of(domain).try_for_each(|timer| writer.put(&timer))
            })?;
        }
        Ok(())
    }

    /// A page has timers of any set, so the row says which set each tag stands for.
    #[cold]
    fn write_paged(&mut self, slot: KeySlot, writer: &mut Writer<'_>) -> Result<(), Error> {
        let sets = self.declared.iter().map(|(.., set)| set.0).chain(self.own);
        writer.start_state(StateId::PAGED_TIMERS);
        writer.sequence(1 + DOMAINS.len());
        writer.put(&sets.map(|id| id.0).collect::<Vec<_>>())?;
        self.queues[..DOMAINS.len()].iter_mut().try_for_each(|queue| {
            queue.all_of(slot).unwrap_or(&mut KeyTimers::default()).write(writer)
        })
    }

    #[cold]
    fn read_paged(&mut self, slot: KeySlot, reader: &mut Reader<'_>) -> Result<(), Error> {
        reader.sequence()?;
        let sets: Vec<u32> = reader.take()?;
        for domain in DOMAINS {
            let timers = KeyTimers::read(reader)?;
            if reader.ledger.is_none() {
                self.queues[domain as usize].set_all(slot, timers);
                continue;
            }
            // The job may declare its sets in another order now, or have left some behind.
            for (time, tag) in timers.keys() {
                let id = set_of(&sets, tag);
                let declared = self.declared.iter().find(|(.., set)| Some(set.0) == id);
                let declared = declared.map(|(ticket, ..)| Timers { ticket, domain }.tag());
                if let Some(tag) =
                    declared.or(self.own.filter(|&own| Some(own) == id).and(Some(tag)))
                {
                    self.queues[domain as usize].set(slot, time, tag);
                }
            }
        }
        Ok(())
    }

    /// Returns false if the state is no set of timers.
    pub(super) fn read(
        &mut self,
        slot: KeySlot,
        id: StateId,
        reader: &mut Reader<'_>,
    ) -> Result<bool, Error> {
        if let Some((ticket, _, &(_, domain))) = self.declared.iter().find(|(.., set)| set.0 == id)
        {
            for _ in 0..reader.sequence()? {
                self.queues[domain as usize].set(
                    slot,
                    reader.take()?,
                    Timers { ticket, domain }.tag(),
                );
            }
        } else if self.own == Some(id) {
            for queue in self.queues.iter_mut().take(reader.sequence()?) {
                for _ in 0..reader.sequence()? {
                    let (time, tag) = reader.take()?;
                    queue.set(slot, time, tag);
                }
            }
        } else if id == StateId::PAGED_TIMERS {
            self.read_paged(slot, reader)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// Which of a row's sets a timer in a page belongs to. The tags of a built-in operator are its
/// windows, and it has one set.
pub(super) fn set_of(sets: &[u32], tag: Tag) -> Option<StateId> {
    let index = if sets.len() == 1 { 0 } else { tag.0 as usize };
    sets.get(index).copied().map(StateId)
}

pub(super) const DOMAINS: [TimeDomain; 2] = [TimeDomain::EventTime, TimeDomain::ProcessingTime];
