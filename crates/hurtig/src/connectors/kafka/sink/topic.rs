//! What a topic accepts, so that a record it would reject is found before it is in a checkpoint.

use std::{
    collections::BTreeMap,
    pin::pin,
    task::{Context, Poll, Waker},
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    admin::{AdminClient, AdminOptions, ResourceSpecifier},
    error::RDKafkaErrorCode as Code,
};

use crate::{
    Error, ErrorKind, Timestamp,
    connectors::kafka::{KafkaConnection, client::ClientLog, invalid},
};

const PATIENCE: Duration = Duration::from_secs(10);

/// More than Kafka's framing adds to a message of ours that is alone in its batch.
const FRAMING_BYTES: usize = 128;

/// Longer spans, such as the default for the past, count as no limit.
const CENTURY: i64 = 100 * 365 * 86_400_000;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Of one record, and of a batch. They differ if the user counts on compression.
    pub(super) record_bytes: usize,
    pub(super) batch_bytes: usize,
    pub(super) needs_key: bool,
    /// How far a timestamp may be behind the clock, and ahead of it.
    span: Option<(i64, i64)>,
}

impl Limits {
    /// The topic is created if the brokers do that for producers.
    pub(super) fn ask(connection: &KafkaConnection, topic: &str) -> Result<Self, Error> {
        connection.probe(Some(topic))?;
        let mut config = connection.config(&[], &[])?;
        config.remove("transactional.id");
        let admin: AdminClient<_> = connection.create(&config, ClientLog::default())?;
        await_topic(&admin, connection, topic)?;
        // A user who may only write gets none of these, and the broker is then the judge.
        let settings = settings(&admin, topic);
        let number = |name| settings.get(name).and_then(|own| own.parse::<i64>().ok());
        let batch_bytes = number("max.message.bytes").map_or(1_000_000, |own| own as usize);
        let own_limit = connection.get("message.max.bytes").and_then(|own| own.parse().ok());
        let span = |name| number(name).unwrap_or(CENTURY).min(CENTURY);
        let span =
            (span("message.timestamp.before.max.ms"), span("message.timestamp.after.max.ms"));
        let is = |name, value| settings.get(name).is_some_and(|own| own.contains(value));
        Ok(Self {
            record_bytes: own_limit.unwrap_or(batch_bytes).min(1_000_000_000),
            batch_bytes,
            needs_key: is("cleanup.policy", "compact"),
            span: (span != (CENTURY, CENTURY) && is("message.timestamp.type", "Create"))
                .then_some(span),
        })
    }

    /// The error goes on from the name of the topic.
    #[inline]
    pub(super) fn check(
        &self,
        bytes: usize,
        has_key: bool,
        timestamp: Option<Timestamp>,
    ) -> Result<(), String> {
        let (bytes, most) = (bytes + FRAMING_BYTES, self.record_bytes);
        if bytes > most {
            return Err(format!(
                "takes records of up to {most} bytes, and this one has about {bytes}; make it smaller, \
                 or raise the topic's `max.message.bytes`"
            ));
        } else if self.needs_key && !has_key {
            return Err("is compacted, and takes no record without a key".into());
        }
        timestamp.map_or(Ok(()), |timestamp| self.check_time(timestamp))
    }

    fn check_time(&self, timestamp: Timestamp) -> Result<(), String> {
        // librdkafka would take 0 for now.
        if timestamp <= 0 {
            return Err(format!("takes only timestamps after 1970 began, and this is {timestamp}"));
        }
        let Some((behind, ahead)) = self.span else { return Ok(()) };
        // The clock is slow to read, and most timestamps are well within what it last said.
        thread_local!(static NOW: std::cell::Cell<i64> = const { std::cell::Cell::new(0) });
        let fits = |now: i64| (now - behind..=now + ahead).contains(&timestamp);
        if fits(NOW.get()) && NOW.get() > 0 {
            return Ok(());
        }
        NOW.set(jiff::Timestamp::now().as_millisecond());
        if fits(NOW.get()) {
            return Ok(());
        }
        let side = if timestamp > NOW.get() { "after" } else { "before" };
        Err(format!(
            "takes no timestamp as far from now as {timestamp}, by `message.timestamp.{side}.max.ms`"
        ))
    }
}

fn await_topic(
    admin: &AdminClient<ClientLog>,
    connection: &KafkaConnection,
    topic: &str,
) -> Result<(), Error> {
    let (started, unusable) =
        (Instant::now(), format!("cannot write to topic `{topic}` of {connection}"));
    loop {
        let metadata = admin.inner().fetch_metadata(Some(topic), PATIENCE);
        let metadata =
            metadata.map_err(|cause| Error::new(ErrorKind::Io, &unusable).caused_by(cause))?;
        match metadata.topics().iter().find_map(|own| own.error()).map(Code::from) {
            None | Some(Code::LeaderNotAvailable) => return Ok(()),
            // A broker says so too while it is creating the topic.
            Some(Code::UnknownTopicOrPartition) if started.elapsed() < PATIENCE / 4 => {
                thread::sleep(Duration::from_millis(100));
            }
            Some(Code::UnknownTopicOrPartition) => {
                return Err(invalid(format!(
                    "{unusable}: there is no such topic; create it first"
                )));
            }
            Some(code) => return Err(invalid(unusable).caused_by(code)),
        }
    }
}

fn settings(admin: &AdminClient<ClientLog>, topic: &str) -> BTreeMap<String, String> {
    let (topic, options) = (ResourceSpecifier::Topic(topic), AdminOptions::new());
    let mut answer =
        pin!(admin.describe_configs([&topic], &options.request_timeout(Some(PATIENCE))));
    let resources = loop {
        match answer.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(resources) => break resources,
            Poll::Pending => thread::sleep(Duration::from_millis(2)),
        }
    };
    let entries = resources.into_iter().flatten().flatten().flat_map(|resource| resource.entries);
    entries.filter_map(|entry| Some((entry.name, entry.value?))).collect()
}
