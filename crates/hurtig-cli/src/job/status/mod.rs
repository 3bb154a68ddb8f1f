//! `hurtig status`: one screen for whoever is on call, with the verdict first and in the exit code.

mod facts;
mod operators;
mod reply;

use serde::Deserialize;
use serde_json::Value;

use super::{client::Client, units};
use crate::{Output, Result, failure::Exit};
use reply::{Accumulator, Status};

/// How much of each list and text is shown.
#[derive(Clone, Copy)]
struct Room {
    operators: usize,
    rows: usize,
    name: usize,
    text: usize,
}

const SCREEN: Room = Room { operators: 16, rows: 4, name: 32, text: 300 };
const UNLIMITED: Room =
    Room { operators: usize::MAX, rows: usize::MAX, name: usize::MAX, text: usize::MAX };

pub(super) fn run(client: &Client, shows_all: bool, out: &mut Output) -> Result {
    let mut reply: Value = client.get("/hurtig/status")?;
    let status = Status::deserialize(&reply).map_err(|_| client.strange())?;
    // The rest is worth showing without them.
    let accumulators = client.get("/hurtig/accumulators").unwrap_or_else(|fault| {
        out.note(format_args!("warning: no accumulators: {}", crate::Failure::from(fault).message));
        Value::Array(Vec::new())
    });
    let problem = problem(&status);
    if out.is_json() {
        let fields = reply.as_object_mut().ok_or_else(|| client.strange())?;
        fields.insert("is_healthy".into(), problem.is_none().into());
        fields.insert("accumulators".into(), accumulators);
        out.json(&reply)?;
    } else {
        let accumulators = Vec::deserialize(&accumulators).map_err(|_| client.strange())?;
        show(&status, &accumulators, if shows_all { UNLIMITED } else { SCREEN }, out)?;
    }
    problem.map_or(Ok(()), |why| Err(Exit::Unhealthy.because(format!("`{}` {why}", status.name))))
}

/// A job that is only slow is healthy.
fn problem(status: &Status) -> Option<String> {
    match status.state.as_str() {
        "FINISHED" => None,
        "RUNNING" => status.concerns.iter().any(|own| own.is_blocking).then(|| "is stuck".into()),
        other => Some(format!("is {other}")),
    }
}

fn show(status: &Status, accumulators: &[Accumulator], room: Room, out: &mut Output) -> Result {
    out.line(headline(status))?;
    let workers = status.processes.iter().map(|own| own.workers).fold(0, usize::saturating_add);
    out.line(format_args!(
        "Job {}, {} in {}",
        status.id,
        units::counted(workers, "worker", "workers"),
        units::counted(status.processes.len(), "process", "processes")
    ))?;
    for table in [
        facts::concerns(status, room),
        operators::table(status, room),
        facts::details(status, accumulators, room),
    ] {
        if !table.is_empty() {
            out.line("")?;
            out.table(table)?;
        }
    }
    Ok(())
}

fn headline(status: &Status) -> String {
    let mut line = format!("{} is {}", status.name, status.state);
    if let Some(&since) = status.entered.get(&status.state) {
        let (time, span) = (units::moment(since, status.now), status.now.saturating_sub(since));
        line += &format!(" since {time} ({})", units::span(span));
    }
    if status.restarts > 0 {
        line += &format!(", after {}", units::counted(status.restarts, "restart", "restarts"));
    }
    if let Some(progress) = status.progress {
        line += &format!(", and has read {} of its input", units::percent(progress));
    }
    line
}

/// The middle goes, since a name ends with its line in the source, and a message with its cause.
fn cut(text: &str, length: usize) -> String {
    let count = text.chars().count();
    if count <= length {
        return text.to_owned();
    }
    let (start, end) = (length / 3, count - (length - length / 3 - 1));
    text.chars().take(start).chain(['…']).chain(text.chars().skip(end)).collect()
}

fn left_out(count: usize) -> String {
    format!("and {count} more, which --all shows")
}
