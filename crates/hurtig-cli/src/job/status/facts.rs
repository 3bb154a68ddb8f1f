//! The labelled lines above and below the table of operators.

use super::{
    Room, cut, left_out,
    operators::watermark,
    reply::{Accumulator, Checkpoint, Instance, Operator, Status},
};
use crate::job::units;

/// A key with a smaller share of an operator's records is no trouble to it.
const HEAVY_SHARE: f64 = 0.05;
/// Among fewer records, every key is heavy.
const LEAST_RECORDS: u64 = 100;

struct Facts {
    rows: Vec<Vec<String>>,
    room: Room,
}

impl Facts {
    fn add(&mut self, label: &str, lines: impl IntoIterator<Item = String>) {
        let mut lines = lines.into_iter();
        let mut shown = Vec::from_iter(lines.by_ref().take(self.room.rows));
        shown.extend(Some(lines.count()).filter(|&rest| rest > 0).map(left_out));
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        let row =
            |(label, line): (&str, String)| vec![label.to_owned(), cut(&line, self.room.text)];
        self.rows.extend(labels.zip(shown).map(row));
    }
}

/// Why the job is stuck or slow.
pub(super) fn concerns(status: &Status, room: Room) -> Vec<Vec<String>> {
    let mut facts = Facts { rows: Vec::new(), room };
    for (label, is_blocking) in [("STUCK", true), ("Concern", false)] {
        let concerns = status.concerns.iter().filter(|own| own.is_blocking == is_blocking);
        facts.add(label, concerns.map(|own| own.text.clone()));
    }
    facts.rows
}

pub(super) fn details(
    status: &Status,
    accumulators: &[Accumulator],
    room: Room,
) -> Vec<Vec<String>> {
    let (mut facts, now) = (Facts { rows: Vec::new(), room }, status.now);
    let holders = status.watermark_holders.iter().map(|own| {
        format!("held by `{}` of `{}`: {}", own.split, own.source, watermark(own.watermark, now))
    });
    facts.add("Watermark", holders);
    facts.add("Heavy keys", status.operators().filter_map(|own| heavy_keys(own, room)));
    facts.add("Late records", counts(status, |own| own.late_records));
    facts.add("Future records", counts(status, |own| own.future_records));
    facts.add("Dead letters", counts(status, |own| own.dead_letters));
    facts.add("Checkpoints", checkpoints(status));

    let at = |path: &str, time| format!("{path}, {}", ago(time, now));
    let savepoint = status.checkpoints.latest_savepoint.as_ref();
    facts.add("Savepoint", savepoint.and_then(|own| Some(at(own.path.as_ref()?, end(own)))));
    let restore = status.checkpoints.latest_restore.as_ref();
    facts.add("Restored from", restore.map(|own| at(&own.path, own.at)));
    let failure = status.failures.first().map(|own| {
        let (time, count) = (units::moment(own.at, now), status.failure_count);
        [format!("at {time}, {}; {count} in all", ago(own.at, now)), own.message.clone()]
    });
    facts.add("Last failure", failure.into_iter().flatten());
    let value = |own: &Accumulator| format!("{} = {}", own.name, cut(&own.json, room.text / 4));
    facts.add("Accumulators", accumulators.iter().map(value));
    facts.rows
}

fn heavy_keys(operator: &Operator, room: Room) -> Option<String> {
    let keys = operator.heavy_keys.iter().filter(|own| own.share >= HEAVY_SHARE).take(room.rows);
    let keys =
        keys.map(|own| format!("{} {}", cut(&own.key, room.name), units::percent(own.share)));
    let keys = Vec::from_iter(keys);
    let is_telling = operator.count(|own| own.records_in.total) >= LEAST_RECORDS;
    (is_telling && !keys.is_empty()).then(|| format!("in `{}`: {}", operator.name, keys.join(", ")))
}

fn counts(status: &Status, of: fn(&Instance) -> u64) -> impl Iterator<Item = String> {
    let counts = status.operators().map(move |own| (own.count(of), &own.name));
    counts.filter(|&(count, _)| count > 0).map(|(count, name)| format!("{count} in `{name}`"))
}

fn checkpoints(status: &Status) -> Vec<String> {
    let (all, now) = (&status.checkpoints, status.now);
    let mut lines = vec![format!("{} completed, {} failed", all.completed, all.failed)];
    let running = all.history.first().filter(|own| !["completed", "failed"].contains(&&*own.step));
    lines.extend(running.map(|own| {
        format!("{} is {}, and began {} ago", own.id, own.step, units::span(own.duration))
    }));
    lines.extend(all.latest_completed.as_ref().map(|own| {
        format!(
            "{} was completed {}, took {}, and wrote {} of {}",
            own.id,
            ago(end(own), now),
            units::span(own.duration),
            units::bytes(own.written_bytes),
            units::bytes(own.state_bytes)
        )
    }));
    lines.extend(all.latest_failed.as_ref().map(|own| {
        let why = own.failure.as_deref().unwrap_or("for no known reason");
        format!("{} failed {}: {why}", own.id, ago(end(own), now))
    }));
    lines
}

fn end(checkpoint: &Checkpoint) -> i64 {
    checkpoint.started.saturating_add(checkpoint.duration)
}

fn ago(time: i64, now: i64) -> String {
    format!("{} ago", units::span(now.saturating_sub(time)))
}
