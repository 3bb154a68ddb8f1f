//! The monitor of real jobs, over HTTP.

#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod concerns;
mod figures;
mod operations;
mod routes;
mod safety;
#[path = "../support/mod.rs"]
mod support;

use hurtig::{Environment, Job};
use serde_json::Value;
use support::*;

/// An empty job whose monitor takes a free port.
fn watched(parallelism: usize, settings: &[(&str, &str)]) -> Environment {
    configured(parallelism, &[&[("rest.port", "0")], settings].concat())
}

/// Such a job that takes checkpoints only when it is asked to, and restarts at once.
fn recovering(scratch: &Scratch) -> Environment {
    let settings = [
        ("execution.checkpointing.dir", &*scratch.path("state")),
        ("execution.checkpointing.interval", "1h"),
        ("restart-strategy.type", "fixed-delay"),
        ("restart-strategy.fixed-delay.delay", "1ms"),
    ];
    watched(2, &settings)
}

/// A client of one job's monitor.
struct Web {
    url: String,
    agent: ureq::Agent,
}

impl Web {
    fn at(address: impl std::fmt::Display) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        Self {
            url: format!("http://{address}"),
            agent: config.timeout_global(Some(HANG)).build().into(),
        }
    }

    fn of(job: &Job) -> Self {
        Self::at(job.web_address().unwrap())
    }

    /// The status code and the body.
    fn try_get(&self, path: &str) -> (u16, String) {
        let mut reply = self.agent.get(format!("{}{path}", self.url)).call().unwrap();
        (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (code, body) = self.try_get(path);
        assert_eq!(code, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// The first status that passes the test.
    #[track_caller]
    fn status_when(&self, test: impl Fn(&Value) -> bool) -> Value {
        self.get_when("/hurtig/status", test)
    }

    #[track_caller]
    fn get_when(&self, path: &str, test: impl Fn(&Value) -> bool) -> Value {
        let start = std::time::Instant::now();
        loop {
            let reply = self.get(path);
            if test(&reply) {
                return reply;
            }
            assert!(start.elapsed() < HANG, "gave up waiting, at {reply}");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[track_caller]
fn operator<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut all = items(&status["stages"]).flat_map(|stage| items(&stage["operators"]));
    all.find(|own| own["name"] == name).unwrap_or_else(|| panic!("no `{name}` in {status}"))
}

/// The sum over the instances of an operator or a stage, of what is at a JSON pointer.
fn total(owner: &Value, pointer: &str) -> u64 {
    items(&owner["instances"]).map(|own| own.pointer(pointer).unwrap().as_u64().unwrap()).sum()
}
