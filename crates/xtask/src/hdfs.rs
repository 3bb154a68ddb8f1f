//! HDFS with one name node and one data node.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use crate::java::{JavaProgram, SHORT_LIVED};
use crate::port::Port;
use crate::server::{Folder, Launch};
use crate::{Server, write};

pub(crate) const CLUSTER: JavaProgram = JavaProgram {
    class: "Hdfs",
    source: include_str!("../java/Hdfs.java"),
    artifacts: &[
        "org.apache.hadoop:hadoop-client-api:3.5.0",
        "org.apache.hadoop:hadoop-client-runtime:3.5.0",
        "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
    ],
};

/// An empty file system, whose superuser is the user of this process.
#[derive(Debug)]
pub struct Hdfs {
    server: Server,
    name_node: Port,
    _data_node: Port,
}

impl Hdfs {
    /// Starts both nodes in one JVM, and waits until files can be written.
    pub fn start() -> Self {
        let (name_node, data_node) = (Port::free(), Port::free());
        let mut command = CLUSTER.command(&SHORT_LIVED);
        command.args([name_node.to_string(), data_node.to_string()]);
        let folder = Folder::new("hdfs");
        // The shell insists on finding this file among its classes.
        write(&folder.path().join("core-site.xml"), "<configuration/>");
        let ready = folder.path().join("ready");
        let launch = Launch::new(command, move || fs::remove_file(&ready).is_ok());
        Self { server: Server::start(folder, launch), name_node, _data_node: data_node }
    }

    /// `127.0.0.1:port` of the name node.
    pub fn address(&self) -> String {
        self.name_node.to_string()
    }

    /// `hdfs://127.0.0.1:port`.
    pub fn url(&self) -> String {
        format!("hdfs://{}", self.name_node)
    }

    /// Hadoop's own client, `hdfs dfs`, for arguments such as `-put` and `-cat`.
    pub fn shell(&self) -> Command {
        let path = format!("-Xbootclasspath/a:{}", self.folder().display());
        let options = [&SHORT_LIVED[..], &[&path]].concat();
        let mut command = CLUSTER.other_command("org.apache.hadoop.fs.FsShell", &options);
        command.args(["-fs", &self.url(), "-D", "dfs.replication=1"]);
        command
    }
}

impl Deref for Hdfs {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
