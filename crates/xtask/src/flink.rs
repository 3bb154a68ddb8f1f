//! Flink's own clients of its REST API.

use std::process::Command;

use crate::java::{JavaProgram, SHORT_LIVED};
use crate::server::Folder;
use crate::write;

pub(crate) const CLIENT: JavaProgram = JavaProgram {
    class: "FlinkClient",
    source: include_str!("../java/FlinkClient.java"),
    artifacts: &["org.apache.flink:flink-clients:2.3.0"],
};

/// Flink 2.3's command line and Java client, for the server at one address.
pub struct FlinkClient {
    folder: Folder,
    address: String,
}

impl FlinkClient {
    /// The address is `host:port`.
    pub fn new(address: &str) -> Self {
        let folder = Folder::new("flink");
        write(&folder.path().join("config.yaml"), "rest.retry.max-attempts: 0\n");
        Self { folder, address: address.to_owned() }
    }

    /// `flink ACTION -m ADDRESS`.
    pub fn cli(&self, action: &str) -> Command {
        let mut command = self.java("org.apache.flink.client.cli.CliFrontend");
        command.args([action, "-m", &self.address]);
        command
    }

    /// Reads every description of a job into Flink's classes, and prints its name, the names of its
    /// vertices, and each accumulator as `name: class value`.
    pub fn describe(&self, job_id: &str) -> Command {
        let mut command = self.java(CLIENT.class);
        command.args([&self.address, job_id]);
        command
    }

    fn java(&self, class: &str) -> Command {
        let mut command = CLIENT.other_command(class, &SHORT_LIVED);
        command.current_dir(self.folder.path()).env("FLINK_CONF_DIR", self.folder.path());
        command.env("LC_ALL", "C.UTF-8");
        command
    }
}

impl std::fmt::Debug for FlinkClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Flink's client of {}", self.address)
    }
}
