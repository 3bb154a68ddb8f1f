//! Kafka's transactions, with the marker as a consumer group's offset.
//!
//! The transactional id and the group have the same name. Initialising the id fences every earlier
//! producer and settles its last transaction; only then is the marker read. After any error the
//! producer is replaced, so there is just that one way to recover.

use std::sync::Arc;

use rdkafka::{ClientConfig, producer::Producer as _};

use super::{
    Limits,
    batch::{Batches, partition_of},
    link::{Link, SLICE},
    message,
};
use crate::{
    Error,
    connectors::{
        kafka::{KafkaConnection, invalid},
        outbox::{Fault, Halt, Marker, Records, Server},
    },
};

const QUEUE_BYTES: usize = 8 << 20;

pub(super) struct Settings {
    pub(super) connection: KafkaConnection,
    pub(super) topic: Arc<str>,
    /// There is none without transactions.
    prefix: Option<String>,
    pub(super) producer: ClientConfig,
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
            ("queue.buffering.max.messages", "10000"),
            // A queue that short fills sooner than in the default time.
            ("linger.ms", "2"),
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

impl Producer {
    pub(super) fn new(settings: &Arc<Settings>, name: &str, halt: Halt) -> Self {
        let id = settings.prefix.as_ref().map(|prefix| format!("{prefix}-{name}"));
        Self { settings: Arc::clone(settings), id, halt, link: None, marker: None }
    }

    fn connect(&mut self) -> Result<Link, Fault> {
        let mut link = Link::new(&self.settings, self.id.as_deref(), self.halt.clone())?;
        if let Some(id) = &self.id {
            link.fence_others()?;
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
        link.forget_trouble();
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
        link.group.iter().try_for_each(|group| link.send_marker(group, marker))?;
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
        link.into_iter().for_each(Link::abort);
    }
}
