//! Kafka's transactions, with the marker as a consumer group's offset.
//!
//! The transactional id and the group have the same name. Initialising the id fences every earlier
//! producer and settles its last transaction; only then is the marker read. After any error the
//! producer is replaced, so there is just that one way to recover.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rdkafka::{
    ClientConfig, ClientContext, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata, DefaultConsumerContext},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext, PurgeConfig},
};

use super::{
    Limits,
    batch::{Batches, partition_of},
    message,
};
use crate::{
    Error,
    connectors::{
        kafka::{KafkaConnection, client::ClientLog, invalid},
        lock,
        outbox::{Fault, Halt, Marker, Records, Server},
    },
};

/// How long a call blocks before the job is looked at again.
const SLICE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(1);

/// How long a transaction's coordinator may stay silent, and anything while the job is stopping.
const PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE_AT_STOP: Duration = Duration::from_secs(3);

const QUEUE_BYTES: usize = 8 << 20;

/// How soon keys go to partitions that have been added.
const PARTITIONS_AGE: Duration = Duration::from_secs(60);

pub(super) struct Settings {
    connection: KafkaConnection,
    topic: Arc<str>,
    /// There is none without transactions.
    prefix: Option<String>,
    producer: ClientConfig,
}

impl Settings {
    pub(super) fn new(
        connection: &KafkaConnection,
        topic: &Arc<str>,
        prefix: Option<&str>,
        Limits { record_bytes, batch_bytes, .. }: Limits,
    ) -> Result<Self, Error> {
        let [record_bytes, batch_bytes, queue_kilobytes] = [
            record_bytes.max(1_000),
            batch_bytes.min(1_000_000),
            (QUEUE_BYTES + record_bytes) >> 10,
        ]
        .map(|number| number.to_string());
        let defaults = [
            ("partitioner", "murmur2_random"),
            ("message.max.bytes", &record_bytes),
            ("batch.size", &batch_bytes),
            ("queue.buffering.max.kbytes", &queue_kilobytes),
            // Each takes 200 bytes more than its size, and more of them would leave the cache.
            ("queue.buffering.max.messages", "20000"),
        ];
        let fixed = [
            ("acks", "all"),
            ("enable.idempotence", "true"),
            ("delivery.report.only.error", "true"),
            ("transactional.id", ""),
        ];
        let producer = connection.config(&defaults, &fixed)?;
        let (connection, topic) = (connection.clone(), Arc::clone(topic));
        Ok(Self { connection, topic, prefix: prefix.map(str::to_owned), producer })
    }
}

pub(super) struct Producer {
    settings: Arc<Settings>,
    id: Option<String>,
    halt: Halt,
    link: Option<Link>,
    /// As it was read or last committed. Whoever changes it fences us first.
    marker: Option<Marker>,
}

struct Link {
    client: BaseProducer<Reports>,
    settings: Arc<Settings>,
    halt: Halt,
    group: Option<ConsumerGroupMetadata>,
    /// Whether it has sent something that is not committed.
    is_open: bool,
    /// How many the topic has, unless librdkafka chooses among them, and when that was asked.
    partitions: Option<(Option<i32>, Instant)>,
}

#[derive(Default)]
struct Reports {
    log: ClientLog,
    /// The first. The others follow from it.
    failure: Mutex<Option<KafkaError>>,
}

impl Producer {
    pub(super) fn new(settings: &Arc<Settings>, name: &str, halt: Halt) -> Self {
        let id = settings.prefix.as_ref().map(|prefix| format!("{prefix}-{name}"));
        Self { settings: Arc::clone(settings), id, halt, link: None, marker: None }
    }

    fn connect(&mut self) -> Result<Link, Fault> {
        let (settings, halt) = (Arc::clone(&self.settings), self.halt.clone());
        let mut config = settings.producer.clone();
        self.id.iter().for_each(|id| _ = config.set("transactional.id", id));
        let client =
            settings.connection.create(&config, Reports::default()).map_err(Fault::Fatal)?;
        let mut link =
            Link { client, settings, halt, group: None, is_open: false, partitions: None };
        if let Some(id) = &self.id {
            link.call(|client| client.init_transactions(SLICE))?;
            link.client.context().log.clear();
            self.marker = link.read_marker(id)?;
        }
        Ok(link)
    }

    fn open_link(&mut self) -> Result<&mut Link, Fault> {
        let link = self.link.as_mut().expect("a transaction has begun");
        if !std::mem::replace(&mut link.is_open, true) && link.group.is_some() {
            link.call(|client| client.begin_transaction())?;
        }
        Ok(link)
    }
}

impl Server for Producer {
    fn begin(&mut self) -> Result<Option<Marker>, Fault> {
        let link = self.link.take().map_or_else(|| self.connect(), Ok)?;
        link.client.context().log.clear();
        self.link = Some(link);
        Ok(self.marker)
    }

    fn send(&mut self, records: Records<'_>) -> Result<(), Fault> {
        let link = self.open_link()?;
        link.halt.check()?;
        let (partitions, mut batches) = (link.partitions(), Batches::default());
        let (link, topic) = (&*link, &*link.settings.topic);
        let hand_over = |batches: &mut Batches<'_>| {
            link.enqueue(|| batches.hand_over(link.client.client(), topic))
        };
        for bytes in records {
            let foreign = || Fault::Fatal(invalid("the staged output is not Kafka records"));
            let mut record = message::read(topic, bytes).ok_or_else(foreign)?;
            record.partition = record.key.zip(partitions).map(|(key, all)| partition_of(key, all));
            let is_plain = record.headers.is_none() && record.timestamp == Some(0);
            if !is_plain || !batches.has_place_for(record.partition) {
                hand_over(&mut batches)?;
            }
            if is_plain {
                batches.add(record.partition, record.key, record.payload);
            } else {
                let mut unsent = Some(record);
                link.enqueue(|| {
                    let sent = link.client.send(unsent.take().expect("it was given back"));
                    sent.map_err(|(error, record)| (unsent = Some(record), error).1)
                })?;
            }
        }
        hand_over(&mut batches)
    }

    fn commit(&mut self, marker: Marker) -> Result<(), Fault> {
        let link = self.open_link()?;
        if let Some(group) = &link.group {
            let mut offsets = TopicPartitionList::new();
            let mut offset = offsets.add_partition(&link.settings.topic, 0);
            offset.set_offset(Offset::Offset(0)).expect("it is an offset");
            offset.set_metadata(marker.to_string());
            // It is not repeated: a request that has timed out could still arrive in a later
            // transaction, and set its marker back. A new producer fences that off.
            let sent = link.client.send_offsets_to_transaction(&offsets, group, PATIENCE / 2);
            sent.map_err(|error| link.fault(error))?;
        }
        link.flush()?;
        if link.group.is_some() {
            link.call(|client| client.commit_transaction(SLICE))?;
        }
        link.is_open = false;
        self.marker = Some(marker);
        Ok(())
    }

    fn abort(&mut self) {
        // Until a transaction ends, it holds the topic's readers up.
        let link = self.link.take_if(|link| link.is_open).filter(|link| link.group.is_some());
        if let Some(Link { client, .. }) = link {
            client.purge(PurgeConfig::default().queue());
            let started = Instant::now();
            while client.in_flight_count() > 0 && started.elapsed() < PATIENCE_AT_STOP {
                client.poll(PAUSE);
            }
            client.abort_transaction(PATIENCE_AT_STOP.saturating_sub(started.elapsed())).ok();
        }
    }
}

impl Link {
    fn partitions(&mut self) -> Option<i32> {
        if self.partitions.is_none_or(|(_, asked)| asked.elapsed() > PARTITIONS_AGE) {
            let Settings { connection, topic, .. } = &*self.settings;
            let ask = || {
                let metadata =
                    self.client.client().fetch_metadata(Some(topic), PATIENCE_AT_STOP).ok()?;
                Some(metadata.topics().first()?.partitions().len() as i32)
                    .filter(|&count| count > 0)
            };
            let count = connection.get("partitioner").is_none().then(ask).flatten();
            self.partitions = Some((count, Instant::now()));
        }
        self.partitions?.0
    }

    /// Repeats a call for as long as the client's queue is full.
    fn enqueue(&self, mut call: impl FnMut() -> KafkaResult<()>) -> Result<(), Fault> {
        let mut full_since = None;
        loop {
            match call() {
                Err(KafkaError::MessageProduction(Code::QueueFull)) => {
                    self.pause(*full_since.get_or_insert_with(Instant::now))?;
                }
                outcome => return outcome.map_err(|error| self.fault(error)),
            }
        }
    }

    fn read_marker(&mut self, group: &str) -> Result<Option<Marker>, Fault> {
        let Settings { connection, topic, .. } = &*self.settings;
        let mut config = connection.config(&[], &[]).map_err(Fault::Fatal)?;
        // This makes the broker wait for offsets that a transaction has yet to settle.
        config.set("isolation.level", "read_committed");
        config.set("group.id", group).set("enable.auto.commit", "false");
        // Its log would only repeat the producer's.
        let reader: BaseConsumer =
            connection.create(&config, DefaultConsumerContext).map_err(Fault::Fatal)?;
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(topic, 0);
        let offsets = self.call(|_| reader.committed_offsets(wanted.clone(), PATIENCE_AT_STOP))?;
        let offset = offsets.find_partition(topic, 0).expect("it was asked for");
        offset.error().map_err(|error| self.fault(error))?;
        self.group = reader.group_metadata();
        let is_there = matches!(offset.offset(), Offset::Offset(_));
        is_there.then(|| offset.metadata().parse().map_err(Fault::Fatal)).transpose()
    }

    /// Repeats a call that has run out of time, which lets librdkafka go on where it was.
    fn call<R>(&self, call: impl Fn(&BaseProducer<Reports>) -> KafkaResult<R>) -> Result<R, Fault> {
        let started = Instant::now();
        loop {
            let error = match call(&self.client) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let is_unfinished = match &error {
                KafkaError::Transaction(error) => error.is_retriable(),
                error => error.rdkafka_error_code() == Some(Code::OperationTimedOut),
            };
            if !is_unfinished || started.elapsed() > PATIENCE {
                return Err(self.fault(error));
            }
            self.pause(started)?;
        }
    }

    /// Waits until every record is acknowledged. librdkafka retries each until its own time limit.
    fn flush(&self) -> Result<(), Fault> {
        let started = Instant::now();
        while self.client.flush(Duration::ZERO).is_err() {
            self.pause(started)?;
        }
        let failure = lock(&self.client.context().failure).clone();
        failure.map_or(Ok(()), |error| Err(self.fault(error)))
    }

    /// Waits a moment, unless there is a reason to give up.
    fn pause(&self, waiting_since: Instant) -> Result<(), Fault> {
        let (waited, reports) = (waiting_since.elapsed(), self.client.context());
        self.client.poll((waited / 8).clamp(PAUSE, SLICE));
        self.halt.check()?;
        let has_failed = lock(&reports.failure).is_some() || reports.log.is_refused();
        if has_failed || (self.halt.is_stopping() && waited > PATIENCE_AT_STOP) {
            return Err(self.fault(KafkaError::Flush(Code::OperationTimedOut)));
        }
        Ok(())
    }

    fn fault(&self, error: KafkaError) -> Fault {
        self.client.poll(PAUSE);
        let (Settings { connection, topic, .. }, reports) =
            (&*self.settings, self.client.context());
        let error = lock(&reports.failure).clone().unwrap_or(error);
        let what = format!("cannot write to topic `{topic}` of {connection}: {error}");
        match error.rdkafka_error_code() {
            Some(
                Code::MessageSizeTooLarge
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord
                | Code::InvalidTimestamp,
            ) => Fault::Rejected(invalid(what)),
            Some(
                Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed
                | Code::InvalidTransactionTimeout
                | Code::UnsupportedFeature
                | Code::UnsupportedVersion,
            ) => Fault::Fatal(invalid(what)),
            _ if reports.log.is_refused() => Fault::Fatal(reports.log.explain(what)),
            _ => Fault::Down(reports.log.explain(what)),
        }
    }
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            lock(&self.failure).get_or_insert_with(|| error.clone());
        }
    }
}
