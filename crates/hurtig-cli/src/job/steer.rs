//! Checkpoints, savepoints, stop and cancel, by Flink's routes and with the lines that its client prints.

use hurtig::Secret;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{
    Format, Manner,
    client::{Client, Fault},
    folder::Folders,
    list::{self, Phase, is_id},
};
use crate::{Output, Result, failure::Exit};

pub(super) struct Steering<'a> {
    pub(super) client: Client,
    pub(super) id: String,
    pub(super) started: i64,
    pub(super) out: &'a mut Output,
}

/// What the job does after a savepoint.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Then {
    GoOn,
    Stop,
    Drain,
    Cancel,
}

#[derive(Deserialize)]
struct Accepted {
    #[serde(rename = "request-id")]
    request: String,
}

#[derive(Deserialize)]
struct Progress {
    operation: Option<Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    location: Option<String>,
    #[serde(rename = "checkpointId")]
    checkpoint: Option<u64>,
    #[serde(rename = "failure-cause", alias = "failureCause")]
    failure: Option<Cause>,
}

#[derive(Deserialize)]
struct Cause {
    class: String,
    #[serde(rename = "stack-trace")]
    text: String,
}

impl Steering<'_> {
    pub(super) fn checkpoint(self, is_full: bool) -> Result {
        let id = &self.id;
        self.out.announce(format_args!("Triggering checkpoint for job {id}."))?;
        let route = format!("/jobs/{id}/checkpoints");
        let request = self.trigger(&route, json!({}))?;
        self.out.announce("Waiting for response...")?;
        let number = self.outcome("checkpoint", &route, &request)?.checkpoint;
        let number = number.ok_or_else(|| self.client.strange())?;
        let kind = if is_full { "(FULL)" } else { "" };
        let line = format!("Checkpoint{kind} {number} for job {id} completed.");
        self.out.result(line, &json!({"job": id, "checkpoint": number}))
    }

    pub(super) fn save(self, then: Then, folder: Option<String>, manner: &Manner) -> Result {
        let folders = Folders::of(&self.client)?;
        let folder = folder.map(|typed| folders.for_job(&self.client, &typed)).transpose()?;
        let is_stop = matches!(then, Then::Stop | Then::Drain);
        let has_folder = folder.is_some() || folders.savepoint_dir.is_some();
        if !(has_folder || is_stop && folders.has_state_dir) {
            return Err(Exit::Misuse.because(format!(
                "the job has no `execution.checkpointing.savepoint-dir`, so name a folder{}",
                if is_stop { " with `-p`" } else { "" }
            )));
        }
        let id = &self.id;
        let format = match manner.format {
            _ if !has_folder => "checkpoint",
            Format::Canonical => "CANONICAL savepoint",
            Format::Native => "NATIVE savepoint",
        };
        self.out.announce(match then {
            Then::GoOn => format!("Triggering savepoint for job {id}."),
            Then::Stop => format!("Suspending job \"{id}\" with a {format}."),
            Then::Drain => format!("Draining job \"{id}\" with a {format}."),
            Then::Cancel => format!("Cancelling job {id} with {format}."),
        })?;
        let route = format!("/jobs/{id}/savepoints");
        let (request, kind) = if is_stop {
            let body = json!({"targetDirectory": folder, "drain": then == Then::Drain});
            (
                self.trigger(&format!("/jobs/{id}/stop"), body)?,
                "stop-with-savepoint in detached mode",
            )
        } else {
            let body = json!({"target-directory": folder, "cancel-job": then == Then::Cancel});
            (self.trigger(&route, body)?, "manual savepoint")
        };
        if manner.detached {
            let line = format!("Successfully trigger {kind}, triggerId: {request}");
            return self.out.result(line, &json!({"job": id, "request": request}));
        }
        if then == Then::GoOn {
            self.out.announce("Waiting for response...")?;
        }
        let path = self.outcome("savepoint", &route, &request)?.location;
        let path = path.ok_or_else(|| self.client.strange())?;
        let ended = (then != Then::GoOn).then(|| self.end()).transpose();
        let line = match then {
            Then::Cancel => format!("Cancelled job {id}. Savepoint stored in {path}."),
            _ => format!("Savepoint completed. Path: {path}"),
        };
        // The savepoint is there, however the job has ended.
        self.out.result(line, &json!({"job": id, "savepoint": path}))?;
        ended.map(drop)
    }

    pub(super) fn cancel(self) -> Result {
        let id = &self.id;
        self.out.announce(format_args!("Cancelling job {id}."))?;
        let path = format!("/jobs/{id}?mode=cancel");
        self.client.ask::<Value>(Method::PATCH, &path, Some(json!({})))?;
        self.end()?;
        self.out.result(format!("Cancelled job {id}."), &json!({"job": id, "cancelled": true}))
    }

    pub(super) fn dispose(self, typed: &str) -> Result {
        const ROUTE: &str = "/savepoint-disposal";
        let path = Folders::of(&self.client)?.for_job(&self.client, typed)?;
        let shown = Secret::hide_in(typed);
        self.out.announce(format_args!("Disposing savepoint '{shown}'."))?;
        let request = self.trigger(ROUTE, json!({"savepoint-path": path}))?;
        self.out.announce("Waiting for response...")?;
        self.outcome("disposal", ROUTE, &request)?;
        let line = format!("Savepoint '{shown}' disposed.");
        self.out.result(line, &json!({"job": self.id, "disposed": shown}))
    }

    fn trigger(&self, route: &str, body: Value) -> Result<String> {
        let Accepted { request } = self.client.ask(Method::POST, route, Some(body))?;
        Some(request).filter(|request| is_id(request)).ok_or_else(|| self.client.strange())
    }

    fn outcome(&self, kind: &str, route: &str, request: &str) -> Result<Outcome> {
        let path = format!("{route}/{request}");
        let poll = || match self.client.get::<Progress>(&path) {
            Ok(progress) => Ok(progress.operation),
            Err(Fault::Gone(_)) => Err(Exit::Unreachable.because(format!(
                "the job at {} has gone, so it is not known whether the {kind} was completed",
                self.client.url()
            ))),
            Err(other) => Err(other.into()),
        };
        match self.client.wait_for(&format!("the {kind}"), poll)? {
            Outcome { failure: Some(Cause { class, text }), .. } => {
                let why = text.strip_prefix(&format!("{class}: ")).unwrap_or(&text).trim_end();
                Err(Exit::Failed.because(format!("the {kind} failed: {why}")))
            }
            outcome => Ok(outcome),
        }
    }

    /// Waits until the job has let go of its state directory, so that a script can start the next.
    fn end(&self) -> Result {
        self.client.wait_for("the job to end", || {
            let jobs = match list::overview(&self.client) {
                Err(Fault::Gone(_)) => Vec::new(),
                jobs => jobs?,
            };
            // A supervisor may have started it anew already.
            match jobs.iter().find(|job| job.id == self.id && job.started == self.started) {
                Some(job) if job.state == "FAILED" => {
                    Err(Exit::Failed.because("the job has failed; its log says why"))
                }
                Some(job) if Phase::of(&job.state) != Phase::Terminated => Ok(None),
                _ => Ok(Some(())),
            }
        })
    }
}
