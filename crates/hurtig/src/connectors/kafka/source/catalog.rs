//! Asking the cluster which partitions there are, and where they begin and end. All of it waits.

use std::{
    collections::BTreeMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::Consumer,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
};

use super::{
    Client, Position, Settings, Topics,
    native::{self, Description},
    position::PartitionId,
};
use crate::{Error, ErrorKind, connectors::kafka::invalid};

/// For one request.
const TIMEOUT: Duration = Duration::from_secs(5);

/// How long a starting job waits for partitions that have no leader, or for its group.
const PATIENCE: Duration = Duration::from_secs(30);

/// The partitions as a process found them when it started.
pub(super) type Survey = BTreeMap<PartitionId, Extent>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub(super) topic_id: [i64; 2],
    /// The offsets of [`Position::Earliest`] and [`Position::Latest`].
    pub(super) low: i64,
    pub(super) high: i64,
    /// Those of the source's own positions.
    pub(super) start: i64,
    pub(super) end: Option<i64>,
}

pub(super) struct Catalog<'a> {
    pub(super) client: &'a Client,
    pub(super) settings: &'a Settings,
}

impl Catalog<'_> {
    /// A restored job needs no start: a partition that is new to it is read from its beginning.
    pub(super) fn survey(&self, is_restored: bool) -> Result<Survey, Error> {
        let (settings, started) = (self.settings, Instant::now());
        loop {
            match self.try_survey(if is_restored { &Position::Earliest } else { &settings.start }) {
                Err(error) if error.kind() == ErrorKind::Io && started.elapsed() < PATIENCE => {
                    self.hear_log();
                    thread::sleep(Duration::from_millis(200));
                }
                outcome => return outcome,
            }
        }
    }

    fn try_survey(&self, start: &Position) -> Result<Survey, Error> {
        let (Settings { connection, end, .. }, topics) = (self.settings, self.topics()?);
        if let Topics::List(names) = &self.settings.topics
            && let Some(name) = names.iter().find(|name| !topics.contains_key(name.as_str()))
        {
            return Err(invalid(format!("{connection} has no topic `{name}`")));
        }
        let ids = partitions(&topics);
        let (lows, highs) = (self.lows(&ids)?, self.highs(&ids)?);
        let starts = self.find(start, &ids, (&lows, &highs), &lows)?;
        let ends = end.as_ref().map(|end| self.find(end, &ids, (&lows, &highs), &highs));
        let ends = ends.transpose()?;
        let extent = |(index, id): (usize, PartitionId)| {
            let (topic_id, end) = (topics[&id.0].id, ends.as_ref().map(|ends| ends[index]));
            (
                id,
                Extent {
                    topic_id,
                    low: lows[index],
                    high: highs[index],
                    start: starts[index],
                    end,
                },
            )
        };
        Ok(ids.into_iter().enumerate().map(extent).collect())
    }

    /// `highs` were asked for earlier, so a record that is not found by its time comes after them.
    fn find(
        &self,
        position: &Position,
        ids: &[PartitionId],
        (lows, highs): (&[i64], &[i64]),
        otherwise: &[i64],
    ) -> Result<Vec<i64>, Error> {
        let (found, otherwise) = match position {
            Position::Earliest => return Ok(lows.to_vec()),
            Position::Latest => return Ok(highs.to_vec()),
            Position::Timestamp(time) => (self.by_time(ids, Offset::Offset(*time.max(&0)))?, highs),
            Position::Committed => {
                let ask = |list| self.client.committed_offsets(list, TIMEOUT);
                (self.ask(ids, Offset::Invalid, ask)?, otherwise)
            }
            Position::Offsets(offsets) => {
                if let Some((topic, number)) = offsets.keys().find(|id| !ids.contains(id)) {
                    return Err(invalid(format!(
                        "an offset is given for topic `{topic}` partition {number}, which the \
                         source does not have"
                    )));
                }
                (ids.iter().map(|id| offsets.get(id).copied()).collect(), otherwise)
            }
        };
        Ok(found.into_iter().zip(otherwise).map(|(own, other)| own.unwrap_or(*other)).collect())
    }

    /// Those of the source's topics that exist.
    pub(super) fn topics(&self) -> Result<BTreeMap<Arc<str>, Description>, Error> {
        let names = match &self.settings.topics {
            Topics::List(names) => names.clone(),
            Topics::Pattern(_) => {
                let all = self.client.fetch_metadata(None, TIMEOUT).map_err(|e| self.failed(e))?;
                let names = all.topics().iter().map(|topic| topic.name());
                names.filter(|name| self.settings.topics.has(name)).map(str::to_owned).collect()
            }
        };
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        let described = native::describe(self.client, &names, TIMEOUT);
        let existing = described.map_err(|e| self.failed(e))?.into_iter().filter_map(|topic| {
            Some(match topic {
                (name, Ok(description)) => Ok((name.into(), description)),
                (_, Err(RDKafkaErrorCode::UnknownTopicOrPartition)) => return None,
                (name, Err(RDKafkaErrorCode::TopicAuthorizationFailed)) => Err(invalid(format!(
                    "{} does not let this user read topic `{name}`",
                    self.settings.connection
                ))),
                (_, Err(code)) => Err(self.failed(KafkaError::MetadataFetch(code))),
            })
        });
        existing.collect()
    }

    pub(super) fn lows(&self, ids: &[PartitionId]) -> Result<Vec<i64>, Error> {
        self.edges(ids, Offset::Beginning)
    }

    /// They stop short of open transactions, unless `isolation.level` says otherwise.
    pub(super) fn highs(&self, ids: &[PartitionId]) -> Result<Vec<i64>, Error> {
        self.edges(ids, Offset::End)
    }

    fn edges(&self, ids: &[PartitionId], edge: Offset) -> Result<Vec<i64>, Error> {
        let all: Option<_> = self.by_time(ids, edge)?.into_iter().collect();
        all.ok_or_else(|| self.failed(KafkaError::OffsetFetch(RDKafkaErrorCode::NoOffset)))
    }

    fn by_time(&self, ids: &[PartitionId], time: Offset) -> Result<Vec<Option<i64>>, Error> {
        self.ask(ids, time, |list| self.client.offsets_for_times(list, TIMEOUT))
    }

    /// librdkafka answers in the list that it was given.
    fn ask(
        &self,
        ids: &[PartitionId],
        question: Offset,
        ask: impl FnOnce(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<Option<i64>>, Error> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let answers = list(ids.iter().map(|id| (id, question))).and_then(ask).and_then(|answers| {
            let offset = |(topic, number): &PartitionId| {
                let answer = answers.find_partition(topic, *number);
                let answer = answer.ok_or(KafkaError::OffsetFetch(RDKafkaErrorCode::NoOffset))?;
                answer.error().map(|()| answer.offset().to_raw().filter(|offset| *offset >= 0))
            };
            ids.iter().map(offset).collect()
        });
        answers.map_err(|cause| self.failed(cause))
    }

    /// Lets the client's log and troubles through.
    pub(super) fn hear_log(&self) {
        while let Some(event) = self.client.poll(Duration::from_millis(1)) {
            assert!(event.is_err(), "a Kafka record has bypassed the source's queue");
        }
    }

    fn failed(&self, cause: KafkaError) -> Error {
        let what = format!("cannot look up partitions in {}", self.settings.connection);
        match cause.rdkafka_error_code() {
            Some(
                RDKafkaErrorCode::GroupAuthorizationFailed
                | RDKafkaErrorCode::TopicAuthorizationFailed,
            ) => invalid(what).caused_by(cause),
            _ if self.client.context().is_refused() => self.client.context().explain(what),
            _ => Error::new(ErrorKind::Io, what).caused_by(cause),
        }
    }
}

pub(super) fn partitions(topics: &BTreeMap<Arc<str>, Description>) -> Vec<PartitionId> {
    let numbered = topics.iter().flat_map(|(name, topic)| {
        (0..topic.partitions).map(move |number| (Arc::clone(name), number))
    });
    numbered.collect()
}

pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a PartitionId, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, number), offset) in offsets {
        list.add_partition(topic, *number).set_offset(offset)?;
    }
    Ok(list)
}
