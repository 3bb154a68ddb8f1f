//! One instance of the source.
//!
//! All its partitions share one of librdkafka's queues, so the limit on that bounds memory however
//! many there are. The records of a partition that is ahead in event time are set aside, and once
//! those are too many, librdkafka is told to stop fetching it.

use std::{
    collections::HashMap,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rdkafka::{Offset, consumer::Consumer, error::KafkaResult};

use super::{
    Settings,
    block::Block,
    bookmark::{Bookmark, Share},
    catalog::{Survey, list},
    mirror::Mirror,
    native::{Fetched, Message},
    partition::{Partition, Progress},
    position::PartitionId,
    watcher::Watcher,
};
use crate::{
    CheckpointId, Collector, Error, ErrorKind, OperatorState, OperatorStates, ReadStatus, Result,
    RuntimeContext, SourceContext, SourceReader, StopSignal,
    metrics::{Counter, Gauge},
};

/// How many messages are taken from librdkafka at once: few enough to stay in the cache.
const BATCH: usize = 1024;

/// A read ends after this many bytes, however few records that is.
const READ_BYTES: usize = 2 << 20;

/// How much may be set aside, over all partitions.
const WAITING_BYTES: usize = 16 << 20;

pub(super) struct Reader {
    /// `None` once closed. The queue goes first, so that another thread closes the client.
    link: Option<(Fetched, Watcher)>,
    /// A partition's place here is the number of its split.
    partitions: Vec<Partition>,
    numbers: HashMap<PartitionId, usize>,
    /// How many of them have been opened as splits.
    opened: usize,
    /// Those of topics that are no longer read.
    dormant: Vec<Bookmark>,
    state: OperatorState<Bookmark>,
    mirror: Option<Mirror>,
    settings: Arc<Settings>,
    records: Counter,
    bytes: Counter,
    fetch_lag: Gauge,
    stop: StopSignal,
}

/// What one read may still emit.
struct Allowance {
    records: usize,
    bytes: usize,
}

impl Allowance {
    fn is_spent(&self) -> bool {
        self.records == 0 || self.bytes == 0
    }
}

impl Reader {
    pub(super) fn open(
        (settings, survey): (Arc<Settings>, &Survey),
        share: Share,
        (bookmarks, state): (Vec<Bookmark>, OperatorState<Bookmark>),
        rt: &RuntimeContext,
    ) -> Result<Self> {
        let (client, metrics) = (Arc::new(settings.client()?), rt.metrics());
        let (own, dormant): (Vec<_>, _) =
            bookmarks.into_iter().partition(|own| settings.topics.has(&own.topic));
        let progress = |own: Bookmark| {
            let latest = survey.get(&own.id()).map_or(own.offset, |extent| extent.high);
            Progress::new(own, latest, &metrics)
        };
        let own: Vec<_> = own.into_iter().map(progress).collect();
        let fetched = Fetched::new(Arc::clone(&client));
        let mirror = settings.group().map(|own| Mirror::start(Arc::clone(&client), own, &metrics));
        let mirror = mirror.transpose()?;
        let shared = (client, Arc::clone(&settings));
        let watcher = Watcher::start(shared, share, own.iter().cloned(), metrics.clone())?;
        let mut reader = Self {
            link: Some((fetched, watcher)),
            partitions: Vec::new(),
            numbers: HashMap::new(),
            opened: 0,
            dormant,
            state,
            mirror,
            settings,
            records: metrics.counter("numRecordsIn"),
            bytes: metrics.counter("numBytesIn"),
            fetch_lag: metrics.gauge("currentFetchEventTimeLag"),
            stop: rt.stop_signal(),
        };
        reader.fetch_lag.set(-1);
        reader.add(own)?;
        Ok(reader)
    }

    fn link(&self) -> &(Fetched, Watcher) {
        self.link.as_ref().expect("`close` runs last")
    }

    fn add(&mut self, new: Vec<Arc<Progress>>) -> Result<(), Error> {
        let mut offsets = Vec::new();
        for partition in new.into_iter().map(Partition::new) {
            let Bookmark { offset, .. } = partition.bookmark;
            offsets.extend(partition.is_fetching.then(|| (partition.bookmark.id(), offset)));
            self.numbers.insert(partition.bookmark.id(), self.partitions.len());
            self.partitions.push(partition);
        }
        if offsets.is_empty() {
            return Ok(());
        }
        let (fetched, _) = self.link();
        self.check(offsets.iter().try_for_each(|((topic, n), _)| fetched.gather(topic, *n)))?;
        let offsets = list(offsets.iter().map(|(id, offset)| (id, Offset::Offset(*offset))));
        self.check(offsets.and_then(|offsets| fetched.client().incremental_assign(&offsets)))
    }

    fn check(&self, outcome: KafkaResult<()>) -> Result<(), Error> {
        let what = || format!("cannot read from {}", self.settings.connection);
        outcome.map_err(|cause| Error::new(ErrorKind::Io, what()).caused_by(cause))
    }

    /// Moves up to `most` messages to their partitions, and notes which those are. Returns how many.
    fn fetch(&mut self, most: usize, touched: &mut Vec<usize>) -> Result<usize, Error> {
        let (fetched, _) = self.link.as_mut().expect("`close` runs last");
        fetched.take(most, |messages| {
            for run in messages.chunk_by(Message::is_in_partition_of) {
                let id = run[0].topic().map(|topic| (topic.into(), run[0].partition()));
                let Some(&number) = id.and_then(|id| self.numbers.get(&id)) else {
                    let why = run[0].error().map_or("a stray record".into(), |(_, why)| why);
                    let connection = &self.settings.connection;
                    return Err(Error::new(ErrorKind::Io, format!("{connection}: {why}")));
                };
                self.partitions[number].accept(run, self.settings.wants_headers)?;
                touched.push(number);
            }
            let last = messages.iter().rfind(|message| message.error().is_none());
            if let Some(time) = last.map(Message::timestamp).filter(|&time| time != -1) {
                self.fetch_lag.set(jiff::Timestamp::now().as_millisecond().saturating_sub(time));
            }
            Ok(messages.len())
        })
    }

    /// Emits what waits in a partition, unless it is paused. Returns whether its bookmark has moved.
    fn emit(
        &mut self,
        number: usize,
        allowance: &mut Allowance,
        (ctx, out): (&mut SourceContext<'_>, &mut Collector<Block>),
    ) -> Result<bool, Error> {
        let room = WAITING_BYTES / self.partitions.len();
        let (partition, split) = (&mut self.partitions[number], number as u32);
        if partition.has_waiting() && !allowance.is_spent() && !ctx.is_paused(split) {
            ctx.read_from_split(split, out);
            while !allowance.is_spent()
                && let Some(block) = partition.next_block()
            {
                allowance.records = allowance.records.saturating_sub(block.len());
                allowance.bytes = allowance.bytes.saturating_sub(block.size());
                self.records.add(block.len() as u64);
                self.bytes.add(block.payload() as u64);
                out.collect(block);
            }
        }
        let has_moved = partition.advance();
        if has_moved && partition.bookmark.is_finished() {
            ctx.finish_split(split);
        }

        // What librdkafka has fetched of a partition that is paused there, it fetches again.
        let room = if partition.is_fetching { room } else { room / 2 };
        let is_wanted = partition.waiting_bytes <= room && !partition.is_all_fetched();
        if std::mem::replace(&mut partition.is_fetching, is_wanted) != is_wanted {
            let only = list([(&partition.bookmark.id(), Offset::Invalid)]);
            let client = self.link().0.client();
            self.check(only.and_then(|only| {
                if is_wanted { client.resume(&only) } else { client.pause(&only) }
            }))?;
        }
        Ok(has_moved)
    }

    /// Says which partitions may go idle, and how far a bounded read has come.
    fn report(&self, is_in_touch: bool, ctx: &mut SourceContext<'_>) {
        let (mut done, mut left) = (0, 0_u64);
        for (split, own) in (0..).zip(&self.partitions) {
            let lag = own.progress.lag();
            if is_in_touch && lag == 0 && !own.has_waiting() {
                ctx.split_is_drained(split);
            } else {
                ctx.split_is_behind(split);
            }
            done += (own.bookmark.offset - own.progress.first.offset) as u64;
            left = left.saturating_add(lag as u64);
        }
        if self.settings.end.is_some() {
            ctx.report_progress(done, done.saturating_add(left));
        }
    }
}

impl SourceReader for Reader {
    type Out = Block;

    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<ReadStatus> {
        let (fetched, watcher) = self.link();
        fetched.set_waker(ctx.waker());
        let news = watcher.news(ctx.waker())?;
        // A change is `More` even without a record, since an idle job takes no checkpoint.
        let mut has_changed = !news.found.is_empty();
        self.add(news.found)?;
        for (split, own) in (0..).zip(&self.partitions).skip(self.opened) {
            if !own.bookmark.is_finished() {
                ctx.open_split(split, &own.bookmark);
            }
        }
        self.opened = self.partitions.len();

        let mut allowance = Allowance { records: ctx.limit(), bytes: READ_BYTES };
        let waiting = |&number: &usize| self.partitions[number].has_waiting();
        let mut touched: Vec<_> = (0..self.opened).filter(waiting).collect();
        let mut is_empty = false;
        loop {
            for number in touched.drain(..) {
                has_changed |= self.emit(number, &mut allowance, (ctx, out))?;
            }
            if is_empty || allowance.is_spent() {
                break;
            }
            let most = allowance.records.min(BATCH);
            is_empty = self.fetch(most, &mut touched)? < most;
        }

        self.report(news.is_in_touch, ctx);
        let is_bounded = self.settings.end.is_some();
        Ok(if is_bounded && self.partitions.iter().all(|own| own.bookmark.is_finished()) {
            ReadStatus::Finished
        } else if allowance.is_spent() || (has_changed && allowance.records == ctx.limit()) {
            ReadStatus::More
        } else {
            ReadStatus::Pending
        })
    }

    fn has_backlog(&self) -> bool {
        self.partitions.iter().any(Partition::has_backlog)
    }

    fn snapshot_state(&mut self, checkpoint: CheckpointId, state: &mut OperatorStates) -> Result {
        let own = || self.partitions.iter().map(|own| &own.bookmark);
        *state.get(self.state) = own().chain(&self.dormant).cloned().collect();
        self.mirror.iter_mut().for_each(|mirror| mirror.snapshot(checkpoint, own()));
        Ok(())
    }

    fn checkpoint_complete(&mut self, checkpoint: CheckpointId) -> Result {
        self.mirror.iter_mut().for_each(|mirror| mirror.complete(checkpoint));
        Ok(())
    }

    /// Gives the threads some time for the last commit, and then leaves them to themselves.
    fn close(&mut self) -> Result {
        let watcher = self.link.take().map(|(fetched, watcher)| {
            drop(fetched);
            watcher.stop()
        });
        let (threads, started) = ([watcher, self.mirror.take().map(Mirror::stop)], Instant::now());
        let patience = || Duration::from_millis(if self.stop.is_set() { 200 } else { 5_000 });
        while !threads.iter().flatten().all(JoinHandle::is_finished)
            && started.elapsed() < patience()
        {
            thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }
}
