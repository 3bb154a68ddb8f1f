//! `hurtig state list`.

use hurtig::{
    TimeDomain,
    savepoint::{StateSummary, Summary},
};

use crate::{
    Output, Result,
    job::units::{bytes, local_time, span},
};

const TIME: &str = "%F %T";

pub(super) fn print(summary: &Summary, out: &mut Output) -> Result {
    if out.is_json() {
        return out.json(summary);
    }
    let Summary { job, checkpoint, .. } = summary;
    let kind = if summary.is_savepoint { "savepoint" } else { "checkpoint" };
    let (time, size) = (local_time(summary.time, TIME), bytes(summary.bytes));
    let ending = if summary.is_finished { ", which had finished" } else { "" };
    out.line(format_args!("{kind} {checkpoint} of job {job}{ending}, taken {time}, {size}"))?;
    out.line("")?;

    let heads = ["OPERATOR", "INSTANCES", "SIZE", "WATERMARK", "STATE", "KIND"];
    let mut rows = vec![heads.map(String::from)];
    for operator in &summary.operators {
        let watermark = match operator.watermark {
            None => "-".to_owned(),
            Some(i64::MAX) => "end of time".to_owned(),
            Some(time) => local_time(time, TIME),
        };
        let mut own = [
            operator.name.clone(),
            operator.parallelism.to_string(),
            bytes(operator.bytes),
            watermark,
        ];
        let states = operator.states.iter().map(|state| (state.name.clone(), describe(state)));
        let pending = operator.has_transactions.then(|| ("-".into(), "transactions".into()));
        for (state, kind) in states.chain(pending) {
            let [name, instances, size, watermark] = std::mem::take(&mut own);
            rows.push([name, instances, size, watermark, state, kind]);
        }
    }
    out.table(rows)?;
    if !summary.accumulators.is_empty() {
        out.line("")?;
        out.line(format_args!("accumulators: {}", summary.accumulators.join(", ")))?;
    }
    Ok(())
}

fn describe(state: &StateSummary) -> String {
    let mut text = state.description.clone();
    if let Some(domain) = state.ttl {
        let life = state.ttl_millis.map(|millis| format!(" after {}", span(millis)));
        let clock = if domain == TimeDomain::EventTime { "event" } else { "processing" };
        text += &format!(", expires{} in {clock} time", life.unwrap_or_default());
    }
    if state.version > 0 {
        text += &format!(", version {}", state.version);
    }
    text
}
