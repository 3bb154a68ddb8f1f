//! Delivery as records come, for a sink that keeps no logs.
//!
//! The instances of one process queue their blocks, and one thread delivers them, by round and then
//! by instance. A writer waits only for that thread, never for another writer, so nothing deadlocks.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
};

use super::{Block, Courier, Halt, Marker, POLL, cancelled, random, spawn};
use crate::{Error, ErrorKind, connectors::lock};

/// Writers wait while this much is queued, and a transaction takes about as much.
const QUEUE_BYTES: usize = 4 << 20;

/// One round can be of any size. Past this, its blocks go out without waiting for their turn.
const ORDERED_BYTES: usize = 64 << 20;

pub(super) struct Relay {
    queue: Mutex<Queue>,
    /// For the thread, and for those that wait for it.
    has_work: Condvar,
    has_progress: Condvar,
    halt: Halt,
}

#[derive(Default)]
struct Queue {
    /// By round, instance and arrival.
    blocks: BTreeMap<(u64, usize, u64), Block>,
    arrivals: u64,
    bytes: usize,
    /// The round that each instance is in.
    rounds: BTreeMap<usize, u64>,
    /// The earliest round that is being delivered.
    in_flight: Option<u64>,
    /// The last round before the latest barrier.
    owed: u64,
    failure: Option<(ErrorKind, String)>,
    has_ended: bool,
}

impl Queue {
    fn has_due(&self) -> bool {
        let mut places = self.rounds.iter().map(|(&instance, &round)| (round, instance));
        self.blocks.first_key_value().is_some_and(|(&(round, instance, _), _)| {
            self.bytes > ORDERED_BYTES || places.all(|place| (round, instance) <= place)
        })
    }

    fn take_due(&mut self) -> Vec<Block> {
        let (mut chunk, least) = (Vec::new(), self.bytes.saturating_sub(QUEUE_BYTES));
        while self.bytes > least && self.has_due() {
            let ((round, ..), block) = self.blocks.pop_first().expect("one is due");
            self.in_flight.get_or_insert(round);
            self.bytes -= block.size();
            chunk.push(block);
        }
        chunk
    }

    fn check(&self) -> Result<(), Error> {
        self.failure.as_ref().map_or(Ok(()), |(kind, message)| Err(Error::new(*kind, message)))
    }
}

impl Relay {
    /// `halt` is the courier's.
    pub(super) fn start(
        courier: Courier,
        halt: Halt,
        instances: Range<usize>,
    ) -> Result<Arc<Self>, Error> {
        let queue = Queue { rounds: instances.map(|own| (own, 0)).collect(), ..Queue::default() };
        let (has_work, has_progress) = Default::default();
        let relay = Arc::new(Self { queue: Mutex::new(queue), has_work, has_progress, halt });
        let own = Arc::clone(&relay);
        spawn("outbox", move || own.run(courier))?;
        Ok(relay)
    }

    /// Queues a block, and waits until there is room for another.
    pub(super) fn push(
        &self,
        block: Block,
        instance: usize,
        is_stopped: impl Fn() -> bool,
    ) -> Result<(), Error> {
        let mut queue = lock(&self.queue);
        (queue.bytes, queue.arrivals) = (queue.bytes + block.size(), queue.arrivals + 1);
        let place = (block.round(), instance, queue.arrivals);
        queue.blocks.insert(place, block);
        self.wake(&queue);
        self.wait(queue, |queue| queue.bytes <= QUEUE_BYTES || !queue.has_due(), is_stopped)
    }

    /// Says that an instance has come to this round. Returns whether anything is undelivered.
    pub(super) fn reach(&self, instance: usize, round: u64) -> Result<bool, Error> {
        let mut queue = lock(&self.queue);
        queue.rounds.entry(instance).and_modify(|own| *own = round.max(*own));
        self.wake(&queue);
        queue.check().map(|()| queue.bytes > 0 || queue.in_flight.is_some())
    }

    /// Says that an instance has no more records, and waits until all that is due is delivered. The
    /// last to say so waits for everything, since nobody might hear of a failure later.
    pub(super) fn leave(
        &self,
        instance: usize,
        is_stopped: impl Fn() -> bool,
    ) -> Result<(), Error> {
        self.reach(instance, u64::MAX)?;
        let is_quiet = |queue: &Queue| queue.in_flight.is_none() && !queue.has_due();
        self.wait(lock(&self.queue), is_quiet, is_stopped)
    }

    /// Has the next [`Self::settle`] wait for all rounds before this one.
    pub(super) fn owe(&self, round: u64) {
        let mut queue = lock(&self.queue);
        queue.owed = queue.owed.max(round);
    }

    pub(super) fn settle(&self, is_stopped: impl Fn() -> bool) -> Result<(), Error> {
        let is_settled = |queue: &Queue| {
            let queued = queue.blocks.first_key_value().map(|(&(round, ..), _)| round);
            queued.into_iter().chain(queue.in_flight).all(|round| round >= queue.owed)
        };
        self.wait(lock(&self.queue), is_settled, is_stopped)
    }

    /// Drops what is queued, and gives the thread until `is_late` to tidy up.
    pub(super) fn close(&self, is_late: impl Fn() -> bool) {
        self.halt.set();
        let queue = lock(&self.queue);
        self.has_work.notify_all();
        self.wait(queue, |queue| queue.has_ended, is_late).ok();
    }

    fn wake(&self, queue: &Queue) {
        if queue.in_flight.is_none() && queue.has_due() {
            self.has_work.notify_all();
        }
    }

    fn wait(
        &self,
        mut queue: MutexGuard<'_, Queue>,
        is_enough: impl Fn(&Queue) -> bool,
        is_stopped: impl Fn() -> bool,
    ) -> Result<(), Error> {
        while queue.failure.is_none() && !is_enough(&queue) {
            if is_stopped() {
                return Err(cancelled());
            }
            let waited = self.has_progress.wait_timeout(queue, POLL);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        queue.check()
    }

    fn run(&self, mut courier: Courier) {
        let mut ending = scopeguard::guard(None::<Error>, |error| {
            let mut queue = lock(&self.queue);
            let error = error.unwrap_or_else(|| Error::new(ErrorKind::Function, "a sink panicked"));
            (queue.failure, queue.has_ended) = (Some((error.kind(), error.to_string())), true);
            self.has_progress.notify_all();
        });
        let mut start = Marker { epoch: random(), ..Marker::default() };
        let error = loop {
            let delivered = self.next_chunk().and_then(|chunk| courier.deliver(&chunk, start));
            match delivered {
                Ok(()) => start = courier.marker,
                Err(error) => break error,
            }
        };
        courier.forget();
        drop(courier);
        *ending = Some(error);
    }

    fn next_chunk(&self) -> Result<Vec<Block>, Error> {
        let mut queue = lock(&self.queue);
        queue.in_flight = None;
        self.has_progress.notify_all();
        while !queue.has_due() {
            self.halt.check()?;
            queue = self.has_work.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        self.has_progress.notify_all();
        Ok(queue.take_due())
    }
}
