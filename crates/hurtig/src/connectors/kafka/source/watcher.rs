//! The thread beside each reader, which does all that must wait for the brokers.
//!
//! It asks where the reader's partitions end, for their lag and to know that a silent one has
//! nothing unread. Less often, it looks for partitions that are new and topics that are gone. It
//! holds the client for longer than the reader does, since closing that can wait for a broker too.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    task::Waker,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use rdkafka::consumer::Consumer;

use super::{
    Client, Settings, Topics,
    bookmark::{Bookmark, DELETED, RECREATED, Share},
    catalog::{Catalog, partitions},
    partition::Progress,
    position::PartitionId,
};
use crate::{
    Error, ErrorKind,
    connectors::{lock, threads::spawn},
    metrics::MetricGroup,
};

const PERIOD: Duration = Duration::from_secs(1);

/// Older word of where the partitions end does not show that they have nothing unread.
const STALE: Duration = Duration::from_secs(3);

/// The reader's end of the thread, which stops when this is dropped.
pub(super) struct Watcher {
    mailbox: Arc<Mutex<Mailbox>>,
    _stop: Sender<()>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Mailbox {
    found: Vec<Arc<Progress>>,
    failure: Option<Error>,
    asked_at: Option<Instant>,
    waker: Option<Waker>,
}

pub(super) struct News {
    pub(super) found: Vec<Arc<Progress>>,
    /// Whether the brokers have lately said where the partitions end.
    pub(super) is_in_touch: bool,
}

impl Mailbox {
    fn is_in_touch(&self) -> bool {
        self.asked_at.is_some_and(|time| time.elapsed() < STALE)
    }

    fn wake(&self) {
        self.waker.iter().for_each(Waker::wake_by_ref);
    }
}

impl Watcher {
    pub(super) fn start(
        (client, settings): (Arc<Client>, Arc<Settings>),
        share: Share,
        partitions: impl Iterator<Item = Arc<Progress>>,
        metrics: MetricGroup,
    ) -> Result<Self, Error> {
        let (mailbox, (stop, stopped)) = (Arc::default(), channel());
        let watched = partitions.map(|own| (own.first.id(), Watched { progress: own, misses: 0 }));
        let watch =
            Watch { share, partitions: watched.collect(), metrics, mailbox: Arc::clone(&mailbox) };
        let run = move || watch.run(&Catalog { client: &client, settings: &settings }, &stopped);
        Ok(Self { mailbox, _stop: stop, thread: spawn("kafka", run)? })
    }

    pub(super) fn news(&self, waker: &Waker) -> Result<News, Error> {
        let mut mailbox = lock(&self.mailbox);
        mailbox.waker.get_or_insert_with(|| waker.clone());
        mailbox.failure.take().map_or(Ok(()), Err)?;
        Ok(News { found: std::mem::take(&mut mailbox.found), is_in_touch: mailbox.is_in_touch() })
    }

    /// The thread ends after the request that it is waiting for.
    pub(super) fn stop(self) -> JoinHandle<()> {
        self.thread
    }
}

struct Watch {
    share: Share,
    partitions: BTreeMap<PartitionId, Watched>,
    metrics: MetricGroup,
    mailbox: Arc<Mutex<Mailbox>>,
}

struct Watched {
    progress: Arc<Progress>,
    /// How many searches in a row have not found it. One may have met a broker that is behind.
    misses: u32,
}

impl Watch {
    fn run(mut self, catalog: &Catalog<'_>, stopped: &Receiver<()>) {
        let mailbox = Arc::clone(&self.mailbox);
        let fail = |error| {
            let mut mailbox = lock(&mailbox);
            mailbox.failure.get_or_insert(error);
            mailbox.wake();
        };
        let _unwinding = scopeguard::guard_on_unwind((), |()| {
            fail(Error::new(ErrorKind::Io, "the thread that watches Kafka has panicked"));
        });
        let (interval, mut searched_at) = (catalog.settings.discovery, None::<Instant>);
        loop {
            catalog.hear_log();
            let is_due = searched_at.is_none_or(|time| time.elapsed() >= interval);
            let searched = if is_due { self.search(catalog) } else { Ok(()) };
            match searched.and_then(|()| self.measure(catalog)) {
                Ok(()) => {
                    searched_at = if is_due { Some(Instant::now()) } else { searched_at };
                    catalog.client.context().clear();
                }
                // librdkafka logs it, and tries again by itself.
                Err(error) if error.kind() == ErrorKind::Io => {
                    tracing::debug!("{error}");
                    searched_at = None;
                    // Idle partitions must count again before any is read after an outage.
                    lock(&mailbox).wake();
                }
                Err(error) => fail(error),
            }
            if stopped.recv_timeout(PERIOD.min(interval)) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    fn measure(&self, catalog: &Catalog<'_>) -> Result<(), Error> {
        let present = || self.partitions.iter().filter(|(_, own)| own.misses == 0);
        let (ids, asked_at) = (Vec::from_iter(present().map(|(id, _)| id.clone())), Instant::now());
        let mut is_news = false;
        for ((_, own), latest) in present().zip(catalog.highs(&ids)?) {
            is_news |= own.progress.set_latest(latest);
        }
        let mut mailbox = lock(&self.mailbox);
        is_news |= !mailbox.is_in_touch();
        mailbox.asked_at = Some(asked_at);
        if is_news {
            mailbox.wake();
        }
        Ok(())
    }

    fn search(&mut self, catalog: &Catalog<'_>) -> Result<(), Error> {
        let (topics, settings) = (catalog.topics()?, catalog.settings);
        self.partitions.retain(|_, own| !own.progress.bookmark().is_finished());
        for Watched { progress, misses } in self.partitions.values_mut() {
            let own = progress.bookmark();
            let topic = topics.get(&own.topic);
            *misses = if topic.is_some() { 0 } else { misses.saturating_add(1) };
            if topic.is_some_and(|topic| own.is_of_another_topic_than(topic.id)) {
                return Err(own.lost(RECREATED));
            }
            if *misses == 2 {
                if matches!(settings.topics, Topics::List(_)) || progress.lag() > 0 {
                    return Err(own.lost(DELETED));
                }
                tracing::warn!("{own} was read up to offset {}: {DELETED}", own.offset);
            }
        }

        let mut new = partitions(&topics);
        new.retain(|id| {
            settings.end.is_none() && self.share.has(id) && !self.partitions.contains_key(id)
        });
        for ((id, offset), latest) in new.iter().zip(catalog.lows(&new)?).zip(catalog.highs(&new)?)
        {
            let ((topic, partition), topic_id) = (id.clone(), topics[&id.0].id);
            let first = Bookmark { topic, partition, topic_id, offset, end: None };
            tracing::info!("{first} is new, and is read from its beginning");
            let progress = Progress::new(first, latest, &self.metrics);
            let mut mailbox = lock(&self.mailbox);
            mailbox.found.push(Arc::clone(&progress));
            mailbox.wake();
            self.partitions.insert(id.clone(), Watched { progress, misses: 0 });
        }
        Ok(())
    }
}
