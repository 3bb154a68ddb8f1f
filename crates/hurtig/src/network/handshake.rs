//! What two processes that know the secret check before they work together.
//!
//! The caller sends its version, and then a [`Hello`]. The other answers with a [`Refusal`] or none.

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Connection;

/// Processes of different versions never work together, so messages may change with each.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What must fit between two processes.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) process: usize,
    pub(super) processes: usize,
    /// The job, as lines that people can read.
    pub(super) plan: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) identity: Identity,
    /// The process that the caller takes the other for.
    pub(super) callee: usize,
    /// The port that the caller listens on.
    pub(super) port: u16,
    /// Set on a connection for records, and not on one for control.
    pub(super) attempt: Option<u64>,
    pub(super) has_run: bool,
}

/// Why there is no connection.
#[derive(Serialize, Deserialize)]
pub(crate) enum Refusal {
    /// Another try may succeed.
    ForNow(String),
    ForGood(String),
}

/// A process of the same job that has called, and awaits the answer.
pub(crate) struct Visitor {
    pub(crate) process: usize,
    pub(crate) port: u16,
    pub(super) attempt: Option<u64>,
    connection: Arc<Connection>,
}

/// A caller that knows the secret, and has been turned away.
pub(super) struct Mismatch {
    pub(super) problem: String,
    /// Whether it has been part of a running job, and so may be left over from an earlier one.
    pub(super) has_run: bool,
}

impl Hello {
    /// The answer may take long. At each heartbeat, `is_patient` says whether to wait on.
    pub(super) fn say(
        &self,
        connection: &Connection,
        mut is_patient: impl FnMut() -> bool,
    ) -> io::Result<Option<Refusal>> {
        connection.send(&(VERSION, self.has_run));
        connection.send(self);
        loop {
            match connection.receive()? {
                Some(answer) => return Ok(answer),
                None if is_patient() => {}
                None => return Err(io::Error::other("it has not answered")),
            }
        }
    }
}

impl Visitor {
    pub(super) fn hear(
        connection: Arc<Connection>,
        own: &Identity,
    ) -> io::Result<Result<Self, Mismatch>> {
        let (version, has_run) = next::<(String, bool)>(&connection)?;
        let problem = if version == VERSION {
            let Hello { identity, callee, port, attempt, .. } = next(&connection)?;
            match own.differs_from(&identity, callee) {
                Some(problem) => problem,
                None => {
                    return Ok(Ok(Self { process: identity.process, port, attempt, connection }));
                }
            }
        } else {
            next::<serde::de::IgnoredAny>(&connection)?;
            format!("process {} has hurtig {VERSION}, and another has {version}", own.process)
        };
        connection.send(&Some(Refusal::ForGood(problem.clone())));
        Ok(Err(Mismatch { problem, has_run }))
    }

    pub(crate) fn welcome(self) -> Arc<Connection> {
        self.connection.send(&None::<Refusal>);
        self.connection
    }

    pub(crate) fn put_off(self, reason: &str) {
        self.connection.send(&Some(Refusal::ForNow(reason.to_owned())));
    }
}

impl Identity {
    fn differs_from(&self, other: &Self, callee: usize) -> Option<String> {
        let (own, their) = (self.process, other.process);
        if self.processes != other.processes {
            return Some(format!(
                "the cluster's size differs: process {own} has {} hosts, and process {their} has {}",
                self.processes, other.processes
            ));
        } else if callee != own {
            return Some(format!(
                "process {their} called process {callee} and reached process {own}; give all the \
                 same hosts, in the same order"
            ));
        }
        let lines = 0..self.plan.len().max(other.plan.len());
        let line = lines.into_iter().find(|&line| self.plan.get(line) != other.plan.get(line))?;
        let [ours, theirs] =
            [self, other].map(|side| side.plan.get(line).map_or("nothing more", String::as_str));
        Some(format!(
            "the job's plan differs: process {own} has {ours}, and process {their} has {theirs}; \
             run the same program with the same flags, `-p` included"
        ))
    }
}

fn next<T: DeserializeOwned>(connection: &Connection) -> io::Result<T> {
    loop {
        if let Some(message) = connection.receive()? {
            return Ok(message);
        }
    }
}
