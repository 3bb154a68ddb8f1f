//! Prometheus, scraping one target.

use std::ops::Deref;
use std::process::Command;
use std::sync::Arc;

use crate::install::conda_environment;
use crate::port::Port;
use crate::server::{Folder, Launch};
use crate::{OrPanic, Server, write};

/// A server that scrapes five times a second, from some seconds after its start.
#[derive(Debug)]
pub struct Prometheus {
    server: Server,
    port: Arc<Port>,
}

impl Prometheus {
    /// The program, without arguments.
    pub fn command() -> Command {
        Command::new(conda_environment("prometheus", &["prometheus=2.34.0"]).join("prometheus"))
    }

    /// Starts a server for `/metrics` at a `host:port`, and waits until it takes queries.
    pub fn start(target: &str) -> Self {
        let (folder, port) = (Folder::new("prometheus"), Arc::new(Port::free()));
        let job = format!("job_name: hurtig, static_configs: [targets: ['{target}']]");
        let settings = format!("global: {{scrape_interval: 200ms}}\nscrape_configs: [{{{job}}}]\n");
        write(&folder.path().join("prometheus.yml"), settings);
        let mut command = Self::command();
        command.arg(format!("--web.listen-address={port}"));
        let probe = Arc::clone(&port);
        let is_ready = move || {
            let answer = probe.ask("GET /-/ready HTTP/1.0\r\n\r\n");
            answer.is_ok_and(|answer| answer.starts_with("HTTP/1.0 200"))
        };
        Self { server: Server::start(folder, Launch::new(command, is_ready)), port }
    }

    /// The answer to a query in PromQL, as JSON.
    pub fn query(&self, query: &str) -> String {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer = self.port.ask(&format!("GET /api/v1/query?query={escaped} HTTP/1.0\r\n\r\n"));
        let answer = answer.or_panic("query Prometheus");
        answer.split_once("\r\n\r\n").expect("an answer has a head").1.to_owned()
    }
}

impl Deref for Prometheus {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
