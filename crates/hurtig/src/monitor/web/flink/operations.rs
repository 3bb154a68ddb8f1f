//! The routes that act: checkpoint, savepoint, stop, cancel, and the disposal of a savepoint.

use std::{path::PathBuf, sync::Arc, thread};

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Id,
    folders::{self, uri},
    job,
    triggers::{Kind, Ticket},
};
use crate::{
    basics::ids::random,
    monitor::{
        Answer, JobState, Request, Then,
        web::{
            call::Call,
            reply::{self, Refusal, Reply},
        },
    },
};

/// Flink spells the folder in one way for a savepoint and in another for a stop, and ignores the wrong
/// one. Here both count for both.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavepointBody {
    #[serde(alias = "target-directory")]
    target_directory: Option<String>,
    #[serde(rename = "cancel-job")]
    cancel_job: Option<bool>,
    drain: Option<bool>,
    #[serde(rename = "formatType")]
    _format: Option<Format>,
    trigger_id: Option<Id>,
}

/// hurtig has one format.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Format {
    Canonical,
    Native,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckpointBody {
    #[serde(rename = "checkpointType")]
    _type: Option<CheckpointType>,
    trigger_id: Option<Id>,
}

/// Each checkpoint writes only what is new, and is whole in its folder.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum CheckpointType {
    Configured,
    Full,
    Incremental,
}

#[derive(Deserialize)]
struct DisposalBody {
    #[serde(rename = "savepoint-path")]
    path: String,
}

pub(super) fn checkpoint(call: &Call) -> Reply {
    job(call)?;
    let CheckpointBody { trigger_id, .. } = call.body()?;
    reply::accepted(&trigger(call, Kind::Checkpoint, trigger_id, |ticket| {
        let reply = |answer: Answer| {
            ticket.complete(answer.map(|(id, _)| json!({ "checkpointId": id })));
        };
        call.subject().save(Request { savepoint: None, then: Then::GoOn }, Box::new(reply));
    })?)
}

pub(super) fn savepoint(call: &Call) -> Reply {
    job(call)?;
    let body: SavepointBody = call.body()?;
    let folder = folders::target(body.target_directory.as_deref(), call.subject().config())?;
    let then = if body.cancel_job == Some(true) { Then::Stop } else { Then::GoOn };
    let savepoint = Some(folder.ok_or_else(|| no_folder("target-directory"))?);
    save(call, body.trigger_id, Request { savepoint, then })
}

/// With no folder for a savepoint, a job that has a state directory stops with a checkpoint.
pub(super) fn stop(call: &Call) -> Reply {
    job(call)?;
    let (body, config) = (call.body::<SavepointBody>()?, call.subject().config());
    let savepoint = folders::target(body.target_directory.as_deref(), config)?;
    if savepoint.is_none() && config.state_dir().is_none() {
        return Err(no_folder("targetDirectory"));
    }
    let then = if body.drain == Some(true) { Then::Finish } else { Then::Stop };
    save(call, body.trigger_id, Request { savepoint, then })
}

fn no_folder(field: &str) -> Refusal {
    let key = "execution.checkpointing.savepoint-dir";
    Refusal::bad(format!("the job has no `{key}`, so name a folder in `{field}`"))
}

fn save(call: &Call, id: Option<Id>, request: Request) -> Reply {
    let state_dir = call.subject().config().state_dir().map(folders::absolute).transpose()?;
    reply::accepted(&trigger(call, Kind::Savepoint, id, |mut ticket| {
        ticket.ends_job = request.then != Then::GoOn;
        let located = |(_, savepoint): (_, Option<PathBuf>)| {
            let location = savepoint.or(state_dir).map(|path| uri(&path.to_string_lossy()));
            json!({ "location": location })
        };
        call.subject().save(request, Box::new(|answer| ticket.complete(answer.map(located))));
    })?)
}

pub(super) fn dispose(call: &Call) -> Reply {
    let DisposalBody { path } = call.body()?;
    let savepoint = folders::disposable(&path, call.subject().config())?;
    let subject = Arc::clone(&call.shared.subject);
    reply::json(&trigger(call, Kind::Disposal, None, |ticket| {
        let remove = move || folders::dispose(&savepoint, subject.config(), &subject.status());
        thread::spawn(move || ticket.complete(remove().map(|()| json!({}))));
    })?)
}

fn trigger(
    call: &Call,
    kind: Kind,
    id: Option<Id>,
    start: impl FnOnce(Ticket),
) -> Result<Value, Refusal> {
    let id = id.unwrap_or_else(|| Id(u128::from(random()) << 64 | u128::from(random())));
    if let Some(ticket) = call.shared.triggers.begin((kind, id))? {
        start(ticket);
    }
    Ok(json!({ "request-id": id.to_string() }))
}

pub(super) fn checkpoint_result(call: &Call) -> Reply {
    result(call, Kind::Checkpoint, job(call)?.state.is_final())
}

pub(super) fn savepoint_result(call: &Call) -> Reply {
    result(call, Kind::Savepoint, job(call)?.state.is_final())
}

pub(super) fn disposal_result(call: &Call) -> Reply {
    result(call, Kind::Disposal, false)
}

fn result(call: &Call, kind: Kind, has_job_ended: bool) -> Reply {
    reply::json(&call.shared.triggers.fetch((kind, call.part("triggerid")?), has_job_ended)?)
}

pub(super) fn cancel(call: &Call) -> Reply {
    let state = job(call)?.state;
    if call.parameter::<String>("mode")?.is_some_and(|mode| !mode.eq_ignore_ascii_case("cancel")) {
        return Err(Refusal::bad(
            "the only `mode` is `cancel`; to stop, post to the job's `/stop`",
        ));
    }
    if matches!(state, JobState::Finished | JobState::Failed) {
        return Err(Refusal::new(StatusCode::CONFLICT, "the job has ended already"));
    }
    call.subject().cancel();
    reply::accepted(&json!({}))
}
