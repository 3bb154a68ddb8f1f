//! A Kafka cluster of one node, in KRaft mode.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use crate::java::{JavaProgram, SHORT_LIVED};
use crate::port::Port;
use crate::server::{Folder, Launch};
use crate::{OrPanic, Server, certificates, kcat, write};

pub(crate) const BROKER: JavaProgram = JavaProgram {
    class: "Broker",
    source: include_str!("../java/Broker.java"),
    // After a restart, 4.3.0 and 4.4.0 may lose the end of a transaction (KAFKA-20734).
    artifacts: &["org.apache.kafka:kafka_2.13:4.2.1"],
};

const SETTINGS: &str = "\
process.roles=broker,controller
node.id=1
log.dirs=data
controller.listener.names=CONTROLLER
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=4194304
log.cleaner.backoff.ms=500
log.initial.task.delay.ms=500
log.flush.start.offset.checkpoint.interval.ms=500
num.network.threads=1
num.io.threads=4
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
ssl.truststore.type=PEM
ssl.client.auth=requested
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
# A restarted broker cannot register until its former self has timed out.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
";

/// A broker with three listeners: plain, TLS, and SASL over TLS.
///
/// Transactions work. Topics are not created on first use.
#[derive(Debug)]
pub struct Kafka {
    server: Server,
    plain: Port,
    tls: Port,
    sasl: Port,
    admin: Arc<Port>,
    _controller: Port,
}

/// How a [`Kafka`] differs from the usual one.
#[derive(Clone, Debug, Default)]
pub struct KafkaOptions<'a> {
    /// Broker settings, which replace ours.
    pub settings: &'a [(&'a str, &'a str)],
    /// Whether to favour throughput over a quick start.
    pub long_lived: bool,
}

impl Kafka {
    /// The SASL user, for `PLAIN`, `SCRAM-SHA-256` and `SCRAM-SHA-512`.
    pub const USER: &str = "tester";
    /// That user's password.
    pub const PASSWORD: &str = "kafka-password-7f3a";

    /// Starts a broker, and waits until it serves.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// As [`start`](Self::start), with further broker settings.
    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        Self::start_with_options(&KafkaOptions { settings, long_lived: false })
    }

    /// As [`start`](Self::start), with any options.
    pub fn start_with_options(options: &KafkaOptions) -> Self {
        let [plain, tls, sasl, controller, admin] = [(); 5].map(|()| Port::free());
        let (user, password, tls_files) = (Self::USER, Self::PASSWORD, certificates());
        let ca = tls_files.ca.display();
        let listeners = format!("PLAINTEXT://{plain},SSL://{tls},SASL_SSL://{sasl}");
        let jaas = |mechanism, module| {
            format!(
                "listener.name.sasl_ssl.{mechanism}.sasl.jaas.config=\
                 org.apache.kafka.common.security.{module};"
            )
        };
        let mut settings = vec![
            SETTINGS.to_owned(),
            format!("listeners={listeners},CONTROLLER://{controller}"),
            format!("advertised.listeners={listeners}"),
            "listener.security.protocol.map=\
             PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
                .to_owned(),
            format!("controller.quorum.voters=1@{controller}"),
            format!("ssl.truststore.location={ca}"),
            jaas("plain", &*format!("plain.PlainLoginModule required user_{user}=\"{password}\"")),
            jaas("scram-sha-256", "scram.ScramLoginModule required"),
            jaas("scram-sha-512", "scram.ScramLoginModule required"),
        ];
        settings.extend(options.settings.iter().map(|(key, value)| format!("{key}={value}")));

        let folder = Folder::new("kafka");
        write(&folder.path().join("server.properties"), settings.join("\n"));
        let keystore = [&tls_files.server_key, &tls_files.server]
            .map(|path| fs::read(path).or_panic("read a certificate"));
        write(&folder.path().join("keystore.pem"), keystore.concat());

        let mut command =
            BROKER.command(if options.long_lived { &["-Xms1g", "-Xmx1g"] } else { &SHORT_LIVED });
        command.args([&plain.to_string(), &admin.number.to_string(), user, password]);
        let admin = Arc::new(admin);
        let probe = Arc::clone(&admin);
        let is_ready = move || probe.ask("ready\n").is_ok_and(|answer| answer == "ok");
        let server = Server::start(folder, Launch::new(command, is_ready));
        Self { server, plain, tls, sasl, admin, _controller: controller }
    }

    /// `127.0.0.1:port` of the plain listener.
    pub fn address(&self) -> String {
        self.plain.to_string()
    }

    /// The address of the `SSL` listener. It checks a client's certificate if there is one, and
    /// demands one with the setting `ssl.client.auth=required`.
    pub fn tls_address(&self) -> String {
        self.tls.to_string()
    }

    /// The address of the `SASL_SSL` listener.
    pub fn sasl_address(&self) -> String {
        self.sasl.to_string()
    }

    /// The authority that clients must trust.
    pub fn ca_file(&self) -> PathBuf {
        certificates().ca
    }

    /// kcat, quiet and connected to the plain listener. It reads only what is committed.
    pub fn kcat(&self) -> Command {
        let mut command = kcat();
        command.args(["-q", "-b", &self.address()]);
        command
    }

    /// Creates a topic, and waits until its partitions serve.
    #[track_caller]
    pub fn create_topic(&self, topic: &str, partitions: u32) {
        self.create_topic_with(topic, partitions, &[]);
    }

    /// As [`create_topic`](Self::create_topic), with settings such as `cleanup.policy`.
    #[track_caller]
    pub fn create_topic_with(&self, topic: &str, partitions: u32, settings: &[(&str, &str)]) {
        let settings: String =
            settings.iter().map(|(key, value)| format!("\t{key}\t{value}")).collect();
        self.administer(&format!("create-topic\t{topic}\t{partitions}{settings}"));
    }

    /// Adds partitions until the topic has `total`, and waits until they serve.
    #[track_caller]
    pub fn grow_topic(&self, topic: &str, total: u32) {
        self.administer(&format!("grow-topic\t{topic}\t{total}"));
    }

    /// Deletes a topic.
    #[track_caller]
    pub fn delete_topic(&self, topic: &str) {
        self.administer(&format!("delete-topic\t{topic}"));
    }

    /// Deletes a partition's records before an offset, as retention would. A kill within the next
    /// second may bring them back.
    #[track_caller]
    pub fn delete_records(&self, topic: &str, partition: u32, before: i64) {
        self.administer(&format!("delete-records\t{topic}\t{partition}\t{before}"));
    }

    /// Deletes all consumer groups whose names begin with `prefix`, as if their offsets had expired.
    #[track_caller]
    pub fn delete_groups(&self, prefix: &str) {
        self.administer(&format!("delete-groups\t{prefix}"));
    }

    /// The offset that a group has committed for a partition.
    #[track_caller]
    pub fn committed_offset(&self, group: &str, topic: &str, partition: u32) -> Option<i64> {
        self.administer(&format!("committed\t{group}\t{topic}\t{partition}")).parse().ok()
    }

    #[track_caller]
    fn administer(&self, request: &str) -> String {
        let answer = self.admin.ask(&format!("{request}\n")).or_panic(request);
        answer.strip_prefix("ok").ok_or(&answer).or_panic(request).to_owned()
    }
}

impl Deref for Kafka {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
