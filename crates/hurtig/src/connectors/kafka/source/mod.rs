//! Reading from Kafka.
//!
//! Each instance assigns itself its partitions and never joins a group, so nothing is rebalanced.
//! The offsets in the checkpoint are the truth. Each is a number from the start, never "earliest"
//! or "latest", so that a record that is removed before it is read always shows.

mod block;
mod bookmark;
mod catalog;
mod decode;
mod mirror;
mod native;
mod partition;
mod position;
mod reader;
mod settings;
mod watcher;

use std::{sync::Arc, time::Duration};

use block::Block;
use bookmark::{Bookmark, Share};
use catalog::{Catalog, Survey};
pub use decode::KafkaInput;
pub use position::Position;
use reader::Reader;
use settings::{Client, Pattern, Settings, Topics};

use super::{KafkaConnection, address::Address, invalid};
use crate::{
    Boundedness, CheckpointId, Error, JobContext, Result, RuntimeContext, Source,
    connectors::address_options::AddressOptions,
};

/// Which topics to read, and from where to where, for
/// [`Environment::read_kafka`](crate::Environment::read_kafka).
///
/// ```no_run
/// use hurtig::{connectors::kafka::{KafkaSource, Position, Text}, prelude::*};
///
/// let source = KafkaSource::new("localhost:9092", ["clicks"]).start_at(Position::Latest);
/// let env = Environment::new();
/// env.read_kafka(source).values(Text).print();
/// env.execute("clicks")?;
/// # Ok::<(), hurtig::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KafkaSource {
    settings: Settings,
    name: Option<String>,
}

impl KafkaSource {
    /// These topics, which must exist.
    #[doc(alias = "setTopics")]
    pub fn new(
        connection: impl Into<KafkaConnection>,
        topics: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let mut names: Vec<_> = topics.into_iter().map(Into::into).collect();
        names.sort();
        names.dedup();
        Self { settings: Settings::new(connection.into(), Topics::List(names)), name: None }
    }

    /// The topics whose whole name matches a regular expression, also those that are made later.
    /// Kafka's own, whose names start with `__`, never match.
    #[doc(alias = "setTopicPattern")]
    pub fn matching(connection: impl Into<KafkaConnection>, pattern: &str) -> Self {
        let topics = Topics::Pattern(Pattern::new(pattern));
        Self { settings: Settings::new(connection.into(), topics), name: None }
    }

    /// From `kafka://host:port/topic,topic?option=value`. The options are `pattern`, `start`, `end`,
    /// `group`, `discover_every`, `skip_lost_records` and librdkafka's properties.
    pub fn from_address(address: &str) -> Result<Self, Error> {
        let mut address = Address::parse(address)?;
        let topics = std::mem::take(&mut address.topics);
        let mut position = |name| {
            address.take_parsed(name, Position::SPELLINGS, |text| Position::parse(text, &topics))
        };
        let (start, end) = (position("start")?, position("end")?);
        let (pattern, group) = (address.take("pattern"), address.take("group"));
        let discovery = address.take_duration("discover_every")?;
        let skips = address.take_flag("skip_lost_records")?;
        let connection = address.into_connection()?;
        let mut source = match (pattern, topics.is_empty()) {
            (None, false) => Self::new(connection, topics),
            (Some(pattern), true) => Self::matching(connection, &pattern),
            _ => {
                return Err(invalid(
                    "a Kafka address to read has either topics, as in `kafka://host:port/a,b`, \
                     or a pattern, as in `kafka://host:port?pattern=a.*`",
                ));
            }
        };
        source = start.into_iter().fold(source, Self::start_at);
        source = end.into_iter().fold(source, Self::end_at);
        source = group.as_deref().into_iter().fold(source, Self::group);
        source = discovery.into_iter().fold(source, Self::discover_every);
        Ok(if skips { source.skip_lost_records() } else { source })
    }

    /// Where the job's first run starts. The default is [`Position::Earliest`]. A restored job goes
    /// on from its checkpoint, and reads a partition that is new to it from its beginning.
    #[doc(alias = "setStartingOffsets")]
    pub fn start_at(mut self, position: Position) -> Self {
        self.settings.start = position;
        self
    }

    /// Makes the source bounded: it ends just before this position, in the partitions that there are
    /// when the job first starts.
    #[doc(alias = "setBounded")]
    pub fn end_at(mut self, position: Position) -> Self {
        self.settings.end = Some(position);
        self
    }

    /// Commits the offsets of each completed checkpoint to this consumer group, for others to see
    /// and for [`Position::Committed`]. The group must have no members.
    #[doc(alias = "setGroupId")]
    pub fn group(mut self, group: &str) -> Self {
        self.settings.connection = self.settings.connection.property("group.id", group);
        self
    }

    /// How often to look for new partitions and topics. The default is 10 seconds. It cannot be zero.
    #[doc(alias = "partition.discovery.interval.ms")]
    pub fn discover_every(mut self, interval: Duration) -> Self {
        self.settings.discovery = interval;
        self
    }

    /// Lets the job start although records that it has not read are gone. It logs which, and goes on
    /// with what is there. Records that are lost while it runs still fail it.
    pub fn skip_lost_records(mut self) -> Self {
        self.settings.skips_lost_records = true;
        self
    }

    /// The source's name in plans and checkpoints. The default is made from its topics, so a name is
    /// needed to change those between two runs of a job.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// Whether it has no end.
    pub fn is_endless(&self) -> bool {
        self.settings.end.is_none()
    }
}

struct Partitions {
    settings: Arc<Settings>,
    /// With the checkpoint that the process started from.
    survey: (Survey, Option<CheckpointId>),
}

impl Source for Partitions {
    type Out = Block;
    type Reader = Reader;

    fn boundedness(&self) -> Boundedness {
        if self.settings.end.is_some() { Boundedness::Bounded } else { Boundedness::Unbounded }
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn has_splits(&self) -> bool {
        true
    }

    /// Positions are looked up here, so a restart before the first checkpoint finds the same ones.
    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        let settings = &*self.settings;
        settings.check()?;
        let client = settings.client()?;
        settings.connection.probe(settings.topics.first())?;
        let survey =
            Catalog { client: &client, settings }.survey(job.restored_checkpoint().is_some())?;
        if survey.is_empty() {
            let problem =
                format!("{} has no topic that matches `{}`", settings.connection, settings.topics);
            if settings.end.is_some() {
                return Err(invalid(problem).into());
            }
            tracing::warn!("{problem} yet");
        }
        if let (Some(group), false) = (settings.group(), job.is_checkpointed()) {
            tracing::warn!("the job has no state directory, so it commits no offsets to `{group}`");
        }
        self.survey = (survey, job.restored_checkpoint());
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Reader> {
        let (settings, (survey, surveyed_after)) = (Arc::clone(&self.settings), &self.survey);
        let state = rt.operator_union_state::<Bookmark>("offsets")?;
        let saved = std::mem::take(rt.operator_state.get(state));
        if rt.has_finished() && settings.end.is_none() && saved.iter().any(|own| own.end.is_some())
        {
            let problem = "the source has read up to its end, and cannot go on without one";
            let remedy = "start a new job at the offsets that this one has committed to its group";
            return Err(invalid(format!("{problem}; {remedy}")).into());
        }
        if !rt.is_restored() {
            rt.checkpoint_at_start();
        }
        let share = Share { index: rt.instance_index(), parallelism: rt.parallelism() };
        let is_current = *surveyed_after == rt.restored_checkpoint();
        let bookmarks = bookmark::begin(&settings, share, saved, (survey, is_current))?;
        Reader::open((settings, survey), share, (bookmarks, state), rt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_sets_what_the_methods_do() {
        let address =
            "kafka://a:1/t?start=0:7&end=latest&discover_every=1min&skip_lost_records=true";
        let Settings { start, end, discovery, skips_lost_records, .. } =
            KafkaSource::from_address(address).unwrap().settings;
        assert_eq!((start, end), (Position::offsets([("t", 0, 7)]), Some(Position::Latest)));
        assert_eq!((discovery, skips_lost_records), (Duration::from_secs(60), true));
    }
}
