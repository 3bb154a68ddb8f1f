//! What every client of librdkafka needs: its log, and a first contact that fails clearly.

use std::{
    fmt::Display,
    sync::Mutex,
    time::{Duration, Instant},
};

use rdkafka::{
    ClientConfig, ClientContext,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode},
    metadata::Metadata,
};

use super::{KafkaConnection, invalid};
use crate::{Error, ErrorKind, connectors::lock};

/// How long brokers that neither answer nor refuse are given at first contact.
const PATIENCE: Duration = Duration::from_secs(10);

/// Passes librdkafka's log on to `tracing`, and remembers why it last failed to talk to a broker.
/// It hears of both only while its client is polled. Another context can hold one, and delegate.
#[derive(Default)]
pub(super) struct ClientLog(Mutex<Trouble>);

#[derive(Default)]
struct Trouble {
    reason: Option<String>,
    is_refused: bool,
    are_all_down: bool,
}

impl ClientLog {
    /// The error for something that could not be done, with the last trouble as its cause. A login
    /// or a certificate that was refused makes it one that a restart cannot help.
    pub(super) fn explain(&self, what: impl Display) -> Error {
        let trouble = lock(&self.0);
        let kind = if trouble.is_refused { ErrorKind::Invalid } else { ErrorKind::Io };
        trouble.reason.iter().cloned().fold(Error::new(kind, what), Error::caused_by)
    }

    /// Whether a broker has refused the login, or this client a broker's certificate.
    pub(super) fn is_refused(&self) -> bool {
        lock(&self.0).is_refused
    }

    /// Forgets the trouble, once a broker has answered.
    pub(super) fn clear(&self) {
        *lock(&self.0) = Trouble::default();
    }
}

impl ClientContext for ClientLog {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // Each line starts with the name of librdkafka's thread.
        let message = message.split_once("]: ").map_or(message, |(_, rest)| rest);
        // One connection serves consumers and producers, and each ignores the other's properties.
        let is_harmless = facility == "CONFWARN" && message.contains("will be ignored by this");
        match if is_harmless { RDKafkaLogLevel::Debug } else { level } {
            RDKafkaLogLevel::Debug => tracing::debug!("Kafka: {facility}: {message}"),
            RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => tracing::info!("Kafka: {message}"),
            _ => tracing::warn!("Kafka: {message}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut trouble = lock(&self.0);
        let is_refused = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::PartitionEOF) => return,
            Some(RDKafkaErrorCode::AllBrokersDown) => return trouble.are_all_down = true,
            // A broker that goes away in the middle of either gives the same codes.
            Some(RDKafkaErrorCode::Authentication) => {
                !reason.contains("Local: ") && !reason.contains("Disconnected")
            }
            Some(RDKafkaErrorCode::SSL) => reason.contains("certificate"),
            _ => false,
        };
        if is_refused || !trouble.is_refused {
            (trouble.reason, trouble.is_refused) = (Some(reason.to_owned()), is_refused);
        }
    }
}

impl ConsumerContext for ClientLog {}

impl KafkaConnection {
    /// Makes a consumer or a producer, from what [`Self::config`] gave. It connects in the background.
    pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        config: &ClientConfig,
        context: C,
    ) -> Result<T, Error> {
        let made = config.create_with_context(context);
        made.map_err(|cause| invalid(format!("cannot set up a client of {self}")).caused_by(cause))
    }

    /// Asks what the cluster knows of a topic, or of all. It is for `prepare`: a wrong address,
    /// password or certificate is an error as soon as it shows, and silence after ten seconds.
    pub(super) fn probe(&self, topic: Option<&str>) -> Result<Metadata, Error> {
        let mut config = self.config(&[], &[])?;
        // What goes wrong is in the error, and so is not logged too.
        config.remove("group.id").remove("transactional.id");
        if self.get("debug").is_none() {
            config.log_level = RDKafkaLogLevel::Critical;
        }
        let client: BaseConsumer<ClientLog> = self.create(&config, ClientLog::default())?;
        let (log, start) = (client.context(), Instant::now());
        loop {
            // The wait grows, since a distant cluster needs all of one for its answer.
            let wait = (start.elapsed() / 2).max(Duration::from_millis(200));
            let failure = match client.fetch_metadata(topic, wait) {
                Ok(metadata) => return Ok(metadata),
                Err(failure) => failure,
            };
            while client.poll(Duration::from_millis(10)).is_some() {}
            let is_down = lock(&log.0).are_all_down && start.elapsed() > Duration::from_secs(1);
            if is_down || log.is_refused() || start.elapsed() > PATIENCE {
                let hint = "check the port, and whether the brokers want TLS or a login there";
                if let Trouble { reason, is_refused: false, .. } = &mut *lock(&log.0) {
                    let known = reason.take().unwrap_or_else(|| failure.to_string());
                    *reason = Some(format!("{known}; {hint}"));
                }
                return Err(log.explain(format!("cannot connect to {self}")));
            }
        }
    }
}
