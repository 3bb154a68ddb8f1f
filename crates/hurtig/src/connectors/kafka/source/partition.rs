//! One partition, as the instance that reads it sees it.
//!
//! ```text
//!  emitted │ waiting │ in librdkafka, or not yet fetched │
//! ─────────┼─────────┼───────────────────────────────────┤
//!  bookmark.offset  fetched                     progress.latest
//! ```
//!
//! Not every offset is a record: compaction leaves gaps, and markers and aborted records are never
//! shown. So a partition has got past an offset also when a later record comes, or its end does.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::{block::Block, bookmark::Bookmark, native::Message, position::PartitionId};
use crate::{
    Error, ErrorKind, Place,
    metrics::{Gauge, MetricGroup},
};

pub(super) struct Partition {
    pub(super) bookmark: Bookmark,
    fetched: i64,
    waiting: VecDeque<Block>,
    pub(super) waiting_bytes: usize,
    /// Where it ended when the job started.
    backlog_end: i64,
    pub(super) progress: Arc<Progress>,
    pub(super) is_fetching: bool,
}

/// What a partition's reader and the watcher tell each other.
pub(super) struct Progress {
    /// As it was when the reader began.
    pub(super) first: Bookmark,
    offset: AtomicI64,
    latest: AtomicI64,
    /// The offset before that, as in Flink.
    current: Gauge,
    lag: Gauge,
}

impl Progress {
    pub(super) fn new(first: Bookmark, latest: i64, metrics: &MetricGroup) -> Arc<Self> {
        let (metrics, offset) = (metrics_of(metrics, &first.id()), first.offset);
        let (current, lag) = (metrics.gauge("currentOffset"), metrics.gauge("pendingRecords"));
        let progress = Self { first, offset: offset.into(), latest: latest.into(), current, lag };
        progress.set_offset(offset);
        Arc::new(progress)
    }

    fn set_offset(&self, offset: i64) {
        self.offset.store(offset, Relaxed);
        self.current.set(offset - 1);
        self.update_lag();
    }

    /// Returns whether that is news.
    pub(super) fn set_latest(&self, latest: i64) -> bool {
        let before = self.latest.swap(latest, Relaxed);
        self.update_lag();
        before != latest
    }

    pub(super) fn bookmark(&self) -> Bookmark {
        Bookmark { offset: self.offset.load(Relaxed), ..self.first.clone() }
    }

    pub(super) fn lag(&self) -> i64 {
        let end = self.first.end.unwrap_or_else(|| self.latest.load(Relaxed));
        end.saturating_sub(self.offset.load(Relaxed)).max(0)
    }

    /// If two threads race here, the watcher's next turn puts it right.
    fn update_lag(&self) {
        self.lag.set(self.lag());
    }
}

impl Partition {
    pub(super) fn new(progress: Arc<Progress>) -> Self {
        let bookmark = progress.first.clone();
        Self {
            fetched: bookmark.offset,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            backlog_end: bookmark.end.unwrap_or_else(|| progress.latest.load(Relaxed)),
            is_fetching: !bookmark.is_finished(),
            bookmark,
            progress,
        }
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.bookmark.offset < self.backlog_end
    }

    pub(super) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn is_all_fetched(&self) -> bool {
        self.bookmark.end.is_some_and(|end| self.fetched >= end)
    }

    /// Takes in consecutive messages of this partition.
    pub(super) fn accept(&mut self, messages: &[Message], with_headers: bool) -> Result<(), Error> {
        for run in messages.split_inclusive(|message| message.error().is_some()) {
            let (last, before) = run.split_last().expect("no run is empty");
            let error = last.error();
            self.accept_records(if error.is_some() { before } else { run }, with_headers)?;
            match error {
                None => {}
                Some(_) if self.is_all_fetched() => {}
                Some((Code::PartitionEOF, _)) => self.fetched = self.fetched.max(last.offset()),
                // The watcher tells a topic that is gone from a broker that has not heard of it.
                Some((
                    Code::UnknownTopicOrPartition | Code::UnknownPartition | Code::UnknownTopic,
                    _,
                )) => {}
                Some((code, why)) => return Err(self.failure(code, &why)),
            }
        }
        Ok(())
    }

    fn accept_records(&mut self, records: &[Message], with_headers: bool) -> Result<(), Error> {
        let Some(last) = records.last() else { return Ok(()) };
        let before = |offset| records.partition_point(|record| record.offset() < offset);
        let first = before(self.fetched);
        let wanted = &records[first..self.bookmark.end.map_or(records.len(), before).max(first)];
        if !wanted.is_empty() {
            let block = Block::of(self.bookmark.id(), wanted, with_headers);
            let block =
                block.map_err(|code| self.failure(code, "a record's headers are damaged"))?;
            self.waiting_bytes += block.size();
            self.waiting.push_back(block);
        }
        self.fetched = self.fetched.max(last.offset() + 1);
        Ok(())
    }

    /// librdkafka would go on after some of these, without the records that it could not read.
    fn failure(&self, code: Code, why: &str) -> Error {
        let bookmark = Bookmark { offset: self.fetched, ..self.bookmark.clone() };
        let kind = match code {
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
                return bookmark
                    .lost(format_args!("it was removed, or the partition is shorter ({why})"));
            }
            Code::TopicAuthorizationFailed => ErrorKind::Invalid,
            Code::BadMessage
            | Code::BadCompression
            | Code::NotImplemented
            | Code::InvalidMessage => ErrorKind::Function,
            _ => ErrorKind::Io,
        };
        Error::new(kind, why)
            .at(Place::new(origin(&bookmark.topic, bookmark.partition), self.fetched as u64))
    }

    /// The caller must emit it, and then [`Self::advance`].
    pub(super) fn next_block(&mut self) -> Option<Block> {
        self.waiting.pop_front().inspect(|block| self.waiting_bytes -= block.size())
    }

    /// Moves the bookmark up to the first record that is not emitted. Returns whether it has moved.
    pub(super) fn advance(&mut self) -> bool {
        let next = self.waiting.front().map_or(self.fetched, Block::first_offset);
        let next = self.bookmark.end.map_or(next, |end| next.min(end));
        let has_moved = next > self.bookmark.offset;
        if has_moved {
            self.bookmark.offset = next;
            self.progress.set_offset(next);
        }
        has_moved
    }
}

/// Flink's group for what only a Kafka source has. Dashboards go by it.
pub(super) const GROUP: &str = "KafkaSourceReader";

pub(super) fn metrics_of(metrics: &MetricGroup, (topic, partition): &PartitionId) -> MetricGroup {
    metrics.group(GROUP).label("topic", topic).label("partition", partition)
}

/// The input of a [`Place`], whose line is the offset.
pub(super) fn origin(topic: &str, partition: i32) -> String {
    format!("topic {topic} partition {partition} offset")
}
