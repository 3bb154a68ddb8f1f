//! The table of operators.

use super::{
    Room, cut, left_out,
    reply::{Operator, Stage, Status},
};
use crate::job::units;

const HEADINGS: [&str; 9] =
    ["Operator", "Inst", "In/s", "Out/s", "Records", "Busy", "Backpr", "State", "Watermark"];

/// In the job's order. If not all fit, those with a concern and the busiest are kept.
pub(super) fn table(status: &Status, room: Room) -> Vec<Vec<String>> {
    let stages = status.stages.iter();
    let all = stages.flat_map(|stage| stage.operators.iter().map(move |own| (stage, own)));
    let mut shown = Vec::from_iter(all.enumerate());
    if shown.is_empty() {
        return Vec::new();
    }
    let omitted = shown.len().saturating_sub(room.operators);
    let weight = |operator: &Operator| {
        let named = status.concerns.iter().map(|own| &own.operator).chain([&status.bottleneck]);
        let is_named = named.flatten().any(|id| *id == operator.id);
        operator.busy_share() + f64::from(u8::from(is_named)) * 2.0
    };
    shown.sort_by(|(_, (_, a)), (_, (_, b))| weight(b).total_cmp(&weight(a)));
    shown.truncate(room.operators);
    shown.sort_by_key(|&(position, _)| position);

    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    rows.extend(shown.into_iter().map(|(_, (stage, own))| row(status, stage, own, room)));
    rows.extend((omitted > 0).then(|| vec![left_out(omitted)]));
    rows
}

fn row(status: &Status, stage: &Stage, operator: &Operator, room: Room) -> Vec<String> {
    let (is_source, is_sink) = (operator.kind == "source", operator.kind == "sink");
    let unless = |is_blank: bool, cell: String| if is_blank { "-".to_owned() } else { cell };
    let records = match is_source {
        true => operator.count(|own| own.records_out.total),
        false => operator.count(|own| own.records_in.total),
    };
    let mark = if status.bottleneck.as_ref() == Some(&operator.id) { " (bottleneck)" } else { "" };
    vec![
        cut(&operator.name, room.name) + mark,
        operator.instances.len().to_string(),
        unless(is_source, units::amount(operator.rate(|own| own.records_in))),
        unless(is_sink, units::amount(operator.rate(|own| own.records_out))),
        units::amount(records as f64),
        units::percent(operator.busy_share()),
        units::percent(stage.back_pressured_share()),
        operator.state_bytes.map_or("-".to_owned(), units::bytes),
        unless(!operator.has_event_time, watermark(operator.watermark(), status.now)),
    ]
}

pub(super) fn watermark(time: Option<i64>, now: i64) -> String {
    match time {
        None | Some(i64::MIN) => "none yet".to_owned(),
        Some(i64::MAX) => "ended".to_owned(),
        Some(time) => format!(
            "{} ({} {})",
            units::moment(time, now),
            units::span(now.saturating_sub(time)),
            if time > now { "ahead" } else { "behind" }
        ),
    }
}
