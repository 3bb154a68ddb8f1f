//! What a source was told, and the consumer that follows from it.

use std::{fmt, time::Duration};

use rdkafka::consumer::BaseConsumer;
use regex::Regex;

use super::Position;
use crate::{
    Error,
    connectors::kafka::{KafkaConnection, address::check_topic, client::ClientLog, invalid},
};

pub(super) type Client = BaseConsumer<ClientLog>;

const DEFAULTS: [(&str, &str); 7] = [
    ("check.crcs", "true"),
    // A queue this short must be refilled sooner than after librdkafka's second.
    ("fetch.queue.backoff.ms", "2"),
    // A partition that is resumed or new waits this long for the request under way.
    ("fetch.wait.max.ms", "100"),
    // librdkafka wants one, though the consumer never joins it.
    ("group.id", "hurtig"),
    ("isolation.level", "read_committed"),
    // This also limits the size of a response.
    ("queued.max.messages.kbytes", "1024"),
    ("queued.min.messages", "5000"),
];

const FIXED: [(&str, &str); 5] = [
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
];

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) connection: KafkaConnection,
    pub(super) topics: Topics,
    pub(super) start: Position,
    pub(super) end: Option<Position>,
    pub(super) discovery: Duration,
    pub(super) skips_lost_records: bool,
    pub(super) wants_headers: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Topics {
    /// Sorted.
    List(Vec<String>),
    Pattern(Pattern),
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    text: String,
    whole_name: Result<Regex, regex::Error>,
}

impl Settings {
    pub(super) fn new(connection: KafkaConnection, topics: Topics) -> Self {
        Self {
            connection,
            topics,
            start: Position::Earliest,
            end: None,
            discovery: Duration::from_secs(10),
            skips_lost_records: false,
            wants_headers: false,
        }
    }

    pub(super) fn group(&self) -> Option<&str> {
        self.connection.get("group.id")
    }

    /// Finds the mistakes that need no broker.
    pub(super) fn check(&self) -> Result<(), Error> {
        match &self.topics {
            Topics::List(names) if names.is_empty() => return Err(invalid("no topic is given")),
            Topics::List(names) => names.iter().try_for_each(|name| check_topic(name))?,
            Topics::Pattern(Pattern { text, whole_name: Err(cause) }) => {
                let why = cause.to_string();
                let why = why.rsplit("error: ").next().unwrap_or_default();
                return Err(invalid(format!("`{text}` is no regular expression: {why}")));
            }
            Topics::Pattern(_) => {}
        }
        let is_committed =
            self.end.iter().chain([&self.start]).any(|own| *own == Position::Committed);
        Err(invalid(if is_committed && self.group().is_none() {
            "committed offsets are those of a group; give the source its `group`"
        } else if self.discovery.is_zero() {
            "the interval at which to look for new partitions must not be zero"
        } else if self.connection.get("auto.offset.reset").is_some_and(|own| own != "error") {
            "the Kafka property `auto.offset.reset` would hide lost records; give the source its \
             start position instead, which is the earliest by default"
        } else {
            return Ok(());
        }))
    }

    pub(super) fn client(&self) -> Result<Client, Error> {
        self.connection.create(&self.connection.config(&DEFAULTS, &FIXED)?, ClientLog::default())
    }
}

impl Pattern {
    pub(super) fn new(text: &str) -> Self {
        // By itself first, since `a)(b` would pass in parentheses.
        let whole_name = Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
        Self { text: text.to_owned(), whole_name }
    }
}

impl Topics {
    pub(super) fn has(&self, name: &str) -> bool {
        match self {
            Self::List(names) => names.binary_search_by(|own| own.as_str().cmp(name)).is_ok(),
            Self::Pattern(Pattern { whole_name, .. }) => {
                !name.starts_with("__") && whole_name.as_ref().is_ok_and(|own| own.is_match(name))
            }
        }
    }

    pub(super) fn first(&self) -> Option<&str> {
        let Self::List(names) = self else { return None };
        names.first().map(String::as_str)
    }
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(names) => f.write_str(&names.join(",")),
            Self::Pattern(pattern) => f.write_str(&pattern.text),
        }
    }
}
