//! Where the brokers are and how to log in, for sources and sinks alike.

use std::{collections::BTreeMap, fmt, path::Path};

use rdkafka::{ClientConfig, config::RDKafkaLogLevel, error::KafkaError, types::RDKafkaConfRes};

use super::invalid;
use crate::{Error, Secret};

/// Properties that librdkafka knows by two names, and the name that is used here.
const ALIASES: [(&str, &str); 10] = [
    ("auto.commit.enable", "enable.auto.commit"),
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight.requests.per.connection", "max.in.flight"),
    ("message.send.max.retries", "retries"),
    ("message.timeout.ms", "delivery.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

const DEFAULTS: [(&str, &str); 4] = [
    ("client.id", "hurtig"),
    ("enable.metrics.push", "false"),
    ("reconnect.backoff.max.ms", "2000"),
    ("socket.keepalive.enable", "true"),
];

/// The brokers of a Kafka cluster, and how to talk to them. No property's value is ever shown.
///
/// A login or any `ssl.` property turns TLS on, unless the property `security.protocol` says otherwise.
///
/// ```
/// use hurtig::connectors::kafka::{KafkaConnection, Sasl};
///
/// let kafka = KafkaConnection::new("a.example:9093,b.example:9093")
///     .sasl(Sasl::ScramSha512, "ada", "hunter2")
///     .property("client.rack", "north");
/// assert!(!format!("{kafka:?}").contains("hunter2"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KafkaConnection {
    brokers: String,
    properties: BTreeMap<String, Secret>,
}

/// The ways to log in with a name and a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sasl {
    /// `PLAIN`
    Plain,
    /// `SCRAM-SHA-256`
    ScramSha256,
    /// `SCRAM-SHA-512`
    ScramSha512,
}

impl KafkaConnection {
    /// `brokers` is `host:port`, or several of those with commas between them.
    #[doc(alias = "setBootstrapServers")]
    pub fn new(brokers: &str) -> Self {
        // What is wrongly given as a broker is refused later, and must not show its password then.
        let address = format!("://{}", brokers.replace(' ', ""));
        Self { brokers: Secret::hide_in(&address)[3..].to_owned(), properties: BTreeMap::new() }
    }

    /// Sets any of librdkafka's properties. One that it does not know, or that would break a
    /// guarantee of the source or sink, fails the job before any record.
    #[doc(alias = "setProperty")]
    pub fn property(mut self, name: &str, value: impl Into<Secret>) -> Self {
        // librdkafka takes the properties of topics with and without this prefix.
        let is_global = name.starts_with("topic.metadata.") || name == "topic.blacklist";
        let name = name.strip_prefix("topic.").filter(|_| !is_global).unwrap_or(name);
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, own)| own);
        self.properties.insert(name.to_owned(), value.into());
        self
    }

    /// Uses TLS, and checks the brokers' names and certificates against the system's authorities.
    pub fn tls(self) -> Self {
        self.property("ssl.endpoint.identification.algorithm", "https")
    }

    /// Uses TLS, and trusts only the authorities in this PEM file.
    pub fn tls_authority(self, certificates: impl AsRef<Path>) -> Self {
        self.property("ssl.ca.location", certificates.as_ref().to_string_lossy())
    }

    /// Uses TLS, and shows this certificate to the brokers. Both files are PEM.
    pub fn tls_identity(self, certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        self.property("ssl.certificate.location", certificate.as_ref().to_string_lossy())
            .property("ssl.key.location", key.as_ref().to_string_lossy())
    }

    /// Logs in, over TLS.
    pub fn sasl(self, mechanism: Sasl, user: &str, password: impl Into<Secret>) -> Self {
        let mechanism = match mechanism {
            Sasl::Plain => "PLAIN",
            Sasl::ScramSha256 => "SCRAM-SHA-256",
            Sasl::ScramSha512 => "SCRAM-SHA-512",
        };
        self.property("sasl.mechanism", mechanism)
            .property("sasl.username", user)
            .property("sasl.password", password)
    }

    /// The value that the user has given to a property.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(Secret::expose)
    }

    /// A client's settings. The user's properties win over `defaults`, and are refused where they
    /// differ from `fixed`. An empty value there means that the property must not be set. Both go by
    /// the names on the right of [`ALIASES`].
    pub(super) fn config(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<ClientConfig, Error> {
        check_brokers(&self.brokers).map_err(|problem| invalid(format!("{self}: {problem}")))?;
        let mut config = ClientConfig::new();
        for &(name, value) in DEFAULTS.iter().chain(&self.security()).chain(defaults) {
            config.set(name, value);
        }
        for (name, value) in &self.properties {
            check_property(name, value)?;
            config.set(name, value.expose());
        }
        for &(name, value) in fixed.iter().chain(&[("bootstrap.servers", &*self.brokers)]) {
            if self.get(name).is_some_and(|own| own != value) {
                return Err(invalid(format!(
                    "the Kafka property `{name}` cannot be changed, since hurtig's guarantees \
                     depend on it; leave it out"
                )));
            }
            if !value.is_empty() {
                config.set(name, value);
            }
        }
        let is_verbose = self.get("debug").is_some();
        config.log_level = if is_verbose { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info };
        Ok(config)
    }

    /// A password or a certificate is never ignored, and never sent in the clear unasked.
    fn security(&self) -> Vec<(&'static str, &'static str)> {
        let has = |prefix| self.properties.keys().any(|name| name.starts_with(prefix));
        if has("sasl.") {
            vec![("security.protocol", "sasl_ssl"), ("sasl.mechanism", "PLAIN")]
        } else {
            Vec::from_iter(has("ssl.").then_some(("security.protocol", "ssl")))
        }
    }
}

/// `Kafka at host:port`.
impl fmt::Display for KafkaConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kafka at {}", self.brokers)
    }
}

impl From<&str> for KafkaConnection {
    fn from(brokers: &str) -> Self {
        Self::new(brokers)
    }
}

impl From<String> for KafkaConnection {
    fn from(brokers: String) -> Self {
        Self::new(&brokers)
    }
}

impl From<&Self> for KafkaConnection {
    fn from(connection: &Self) -> Self {
        connection.clone()
    }
}

/// Without a host, librdkafka would quietly take `localhost`.
pub(super) fn check_brokers(brokers: &str) -> Result<(), &'static str> {
    let is_broker = |broker: &str| {
        let (host, port) = match broker.rsplit_once(':') {
            Some(both) if !broker.ends_with(']') => both,
            _ => (broker, "9092"),
        };
        let (name, marks) = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(address) => (address, ".:%"),
            None => (host, ".-_"),
        };
        let is_name = name.chars().all(|own| own.is_ascii_alphanumeric() || marks.contains(own));
        is_name && !name.is_empty() && port.parse().is_ok_and(|port: u16| port > 0)
    };
    let are_brokers = brokers.split(',').all(is_broker);
    are_brokers.then_some(()).ok_or("brokers are written `host:port`, with commas between them")
}

/// Has librdkafka judge a property. Its own error would repeat the value.
pub(super) fn check_property(name: &str, value: &Secret) -> Result<(), Error> {
    let problem = match ClientConfig::new().set(name, value.expose()).create_native_config() {
        Ok(_) => return Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, why, ..)) => why,
        Err(KafkaError::ClientConfig(_, why, ..)) if !Secret::is_named(name) => why,
        Err(_) => "its value is not valid".to_owned(),
    };
    Err(invalid(format!("cannot set the Kafka property `{name}`: {}", problem.trim_end())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fixed_property_is_refused_under_each_of_its_names() {
        let fixed = [("acks", "all"), ("transactional.id", "")];
        let config =
            |name, value| KafkaConnection::new("a:1").property(name, value).config(&[], &fixed);
        for name in ["acks", "topic.acks", "request.required.acks", "transactional.id"] {
            assert!(config(name, "1").unwrap_err().to_string().contains("cannot be changed"));
        }
        let config = config("acks", "all").unwrap();
        assert_eq!((config.get("acks"), config.get("transactional.id")), (Some("all"), None));
    }

    #[test]
    fn a_login_goes_over_tls_unless_told_otherwise() {
        let protocol = |own: KafkaConnection| {
            own.config(&[], &[]).unwrap().get("security.protocol").map(str::to_owned)
        };
        let plain = KafkaConnection::new("a:1, [::1]:2,b");
        let login = plain.clone().sasl(Sasl::Plain, "ada", "x");
        assert_eq!(protocol(plain.clone()), None);
        assert_eq!(protocol(plain.tls()).unwrap(), "ssl");
        assert_eq!(protocol(login.clone()).unwrap(), "sasl_ssl");
        let open = login.property("security.protocol", "sasl_plaintext");
        assert_eq!(protocol(open).unwrap(), "sasl_plaintext");
    }

    #[test]
    fn mistakes_show_no_secret() {
        for connection in [
            KafkaConnection::new("ada:hunter2@a:1"),
            KafkaConnection::new("kafka://a:1/t?sasl.password=hunter2"),
            KafkaConnection::new("kafka://ada:hunter2@a:1"),
            KafkaConnection::new("a:1").property("sasl.pasword", "hunter2"),
            KafkaConnection::new("a:1").property("sasl.password", "hunter2\0"),
        ] {
            let shown = format!("{connection:?} {}", connection.config(&[], &[]).unwrap_err());
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}
