//! The routes that Flink lacks: probes, Prometheus' metrics, and what the page and the command show.

use serde_json::json;

use super::{
    call::{Call, Routes, get},
    flink::absolute,
    metrics,
    reply::{self, Refusal, Reply},
};
use crate::{Secret, flow::Question, monitor::status::JobState};

/// They need no token.
pub(super) const PROBES: [&str; 2] = ["/health", "/ready"];

pub(super) fn probes() -> Routes {
    let [health, readiness] = PROBES;
    Routes::new()
        .route(health, get(|_| reply::json(&json!({ "status": "UP" }))))
        .route(readiness, get(ready))
}

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/metrics", get(scrape))
        .route("/hurtig/status", get(|call| reply::json(&call.subject().status())))
        .route("/hurtig/history", get(history))
        .route("/hurtig/accumulators", get(accumulators))
        .route("/hurtig/config", get(config))
        .route("/hurtig/operators/{id}/key", get(key))
        .route("/hurtig/operators/{id}/broadcast", get(|call| ask(call, Question::BroadcastState)))
}

fn ready(call: &Call) -> Reply {
    match call.subject().status().state {
        JobState::Running => reply::json(&json!({ "status": JobState::Running })),
        other => Err(Refusal::unavailable(format!("the job is {other:?}").to_lowercase())),
    }
}

fn scrape(call: &Call) -> Reply {
    reply::text(metrics::CONTENT_TYPE, metrics::exposition(&call.subject().status()))
}

fn history(call: &Call) -> Reply {
    let after = call.parameter("after")?;
    let mut points = call.subject().history();
    points.retain(|point| Some(point.at) > after);
    reply::json(&points)
}

fn accumulators(call: &Call) -> Reply {
    reply::json(&call.ask(|job| job.accumulators(None))?)
}

fn config(call: &Call) -> Reply {
    let config = call.subject().config();
    let folder = config.savepoint_dir().map(absolute).transpose()?;
    reply::json(&json!({
        "settings": config.shown(),
        "savepoint_dir": folder.map(|own| Secret::hide_in(&own.to_string_lossy()).into_owned()),
        "has_state_dir": config.state_dir().is_some(),
    }))
}

fn key(call: &Call) -> Reply {
    let key = call.parameter("key")?;
    ask(call, Question::Key(key.ok_or_else(|| Refusal::bad("give the key as `?key=TEXT`"))?))
}

fn ask(call: &Call, question: Question) -> Reply {
    let operator: String = call.part("id")?;
    reply::json_text(call.ask(|job| job.ask(&operator, question))??)
}
