//! One of librdkafka's producers, with calls that can be given up, and what its errors mean.

use std::{
    sync::{Arc, Mutex, mpsc::channel},
    time::{Duration, Instant},
};

use rdkafka::{
    ClientContext, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata, DefaultConsumerContext},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext, PurgeConfig},
};

use super::Settings;
use crate::{
    Error,
    connectors::{
        kafka::{client::ClientLog, invalid},
        lock,
        outbox::{Fault, Halt, Marker},
        threads::spawn,
    },
};

/// How long a call blocks before the job is looked at again.
pub(super) const SLICE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(1);

/// How long a transaction's coordinator may stay silent, and anything while the job is stopping.
const PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE_AT_STOP: Duration = Duration::from_secs(3);

/// How soon keys go to partitions that have been added.
const PARTITIONS_AGE: Duration = Duration::from_secs(60);

pub(super) struct Link {
    pub(super) client: Arc<BaseProducer<Reports>>,
    pub(super) settings: Arc<Settings>,
    pub(super) halt: Halt,
    pub(super) group: Option<Arc<ConsumerGroupMetadata>>,
    /// Whether it has sent something that is not committed.
    pub(super) is_open: bool,
    /// How many the topic has, unless librdkafka chooses among them, and when that was asked.
    partitions: Option<(Option<i32>, Instant)>,
}

#[derive(Default)]
pub(super) struct Reports {
    log: ClientLog,
    /// The first. The others follow from it.
    failure: Mutex<Option<KafkaError>>,
}

impl Link {
    /// It connects in the background. Without an `id` it has no transactions.
    pub(super) fn new(
        settings: &Arc<Settings>,
        id: Option<&str>,
        halt: Halt,
    ) -> Result<Self, Fault> {
        let (settings, mut config) = (Arc::clone(settings), settings.producer.clone());
        id.iter().for_each(|&id| _ = config.set("transactional.id", id));
        let client = settings.connection.create(&config, Reports::default());
        let client = Arc::new(client.map_err(Fault::Fatal)?);
        Ok(Self { client, settings, halt, group: None, is_open: false, partitions: None })
    }

    pub(super) fn fence_others(&self) -> Result<(), Fault> {
        let is_small = || {
            let metadata = self.client.client().fetch_metadata(Some(&self.settings.topic), SLICE);
            metadata.is_ok_and(|own| own.brokers().len() < 3)
        };
        match self.call(|client| client.init_transactions(SLICE)) {
            Ok(()) => self.forget_trouble(),
            Err(Fault::Down(error)) if is_small() => {
                let hint = "with fewer than three brokers, transactions need the brokers' \
                            `transaction.state.log.replication.factor` and `.min.isr` lowered";
                return Err(Fault::Down(Error::new(error.kind(), format!("{error} ({hint})"))));
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    pub(super) fn forget_trouble(&self) {
        self.client.context().log.clear();
    }

    /// Ends the transaction, if the broker answers soon.
    pub(super) fn abort(self) {
        let (client, started) = (self.client, Instant::now());
        client.purge(PurgeConfig::default().queue());
        while client.in_flight_count() > 0 && started.elapsed() < PATIENCE_AT_STOP {
            client.poll(PAUSE);
        }
        client.abort_transaction(PATIENCE_AT_STOP.saturating_sub(started.elapsed())).ok();
    }

    pub(super) fn partitions(&mut self) -> Option<i32> {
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
    pub(super) fn enqueue(&self, mut call: impl FnMut() -> KafkaResult<()>) -> Result<(), Fault> {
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

    pub(super) fn read_marker(&mut self, group: &str) -> Result<Option<Marker>, Fault> {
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
        self.group = reader.group_metadata().map(Arc::new);
        let is_there = matches!(offset.offset(), Offset::Offset(_));
        is_there.then(|| offset.metadata().parse().map_err(Fault::Fatal)).transpose()
    }

    /// It is not repeated: a request that has timed out could still arrive in a later transaction,
    /// and set its marker back. A new producer fences that off.
    pub(super) fn send_marker(
        &self,
        group: &Arc<ConsumerGroupMetadata>,
        marker: Marker,
    ) -> Result<(), Fault> {
        let mut offsets = TopicPartitionList::new();
        let mut offset = offsets.add_partition(&self.settings.topic, 0);
        offset.set_offset(Offset::Offset(0)).expect("it is an offset");
        offset.set_metadata(marker.to_string());
        // librdkafka does not always keep to the limit, and after a broker's restart has been seen
        // to block for minutes. So the call gets a thread that can be left behind.
        let (client, group, limit) = (Arc::clone(&self.client), Arc::clone(group), PATIENCE / 2);
        let (started, (sender, outcome)) = (Instant::now(), channel());
        let send = move || client.send_offsets_to_transaction(&offsets, &group, limit);
        spawn("kafka", move || drop(sender.send(send()))).map_err(Fault::Down)?;
        while started.elapsed() < limit {
            match outcome.recv_timeout(SLICE) {
                Ok(sent) => return sent.map_err(|error| self.fault(error)),
                Err(_) => self.pause(started)?,
            }
        }
        Err(self.fault(KafkaError::Global(Code::OperationTimedOut)))
    }

    /// Repeats a call that has run out of time, which lets librdkafka go on where it was.
    pub(super) fn call<R>(
        &self,
        call: impl Fn(&BaseProducer<Reports>) -> KafkaResult<R>,
    ) -> Result<R, Fault> {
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
    pub(super) fn flush(&self) -> Result<(), Fault> {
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
