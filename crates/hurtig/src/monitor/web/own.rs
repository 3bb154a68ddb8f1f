//! The routes that Flink lacks: probes, Prometheus' metrics, and what the page and the command show.

use serde_json::json;

use super::{
    call::Call,
    flink::absolute,
    metrics,
    reply::{self, Refusal, Reply},
    routes::Route,
};
use crate::{basics::secret::Secret, flow::Question, monitor::JobState};

/// They need no token.
pub(super) const PROBES: &[Route] =
    &[("GET", "/health", |_| reply::json(&json!({ "status": "UP" }))), ("GET", "/ready", ready)];

pub(super) const ROUTES: &[Route] = &[
    ("GET", "/metrics", scrape),
    ("GET", "/hurtig/status", |call| reply::json(&call.subject().status())),
    ("GET", "/hurtig/history", history),
    ("GET", "/hurtig/accumulators", accumulators),
    ("GET", "/hurtig/config", config),
    ("GET", "/hurtig/operators/{id}/key", key),
    ("GET", "/hurtig/operators/{id}/broadcast", |call| ask(call, Question::BroadcastState)),
];

/// Prometheus may have been told to scrape every process.
pub(super) const OF_FOLLOWERS: &[Route] =
    &[("GET", "/metrics", |_| reply::text(metrics::CONTENT_TYPE, String::new()))];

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
