//! The routes that give metrics by their ids, such as `0.numRecordsIn` or `0.count.numRecordsIn`.

use std::{collections::BTreeMap, ops::RangeInclusive, str::FromStr};

use serde_json::{Value as Json, json};

use super::{job, subtask, vertex};
use crate::monitor::{
    status::{Stage, Status},
    web::{
        call::Call,
        metrics::{self, Reading, Value},
        reply::{self, Refusal, Reply},
    },
};

/// Values by id.
type Table = BTreeMap<String, String>;

pub(super) fn of_job_manager(call: &Call) -> Reply {
    select(call, &table(metrics::of_job_manager(&call.subject().status())))
}

pub(super) fn of_job(call: &Call) -> Reply {
    select(call, &table(metrics::of_job(&job(call)?)))
}

pub(super) fn of_vertex(call: &Call) -> Reply {
    let job = job(call)?;
    let stage = &job.stages[vertex(call, &job)?];
    let numbered = |index| {
        let table = subtask_table(&job, stage, index).into_iter();
        table.map(move |(id, value)| (format!("{index}.{id}"), value))
    };
    select(call, &(0..stage.instances.len()).flat_map(numbered).collect())
}

pub(super) fn of_subtask(call: &Call) -> Reply {
    let job = job(call)?;
    let stage = &job.stages[vertex(call, &job)?];
    select(call, &subtask_table(&job, stage, subtask(call, stage)?))
}

pub(super) fn watermarks(call: &Call) -> Reply {
    const NAME: &str = "currentInputWatermark";
    let job = job(call)?;
    let stage = &job.stages[vertex(call, &job)?];
    let watermark = |index| {
        let value = table(metrics::of_task(stage, index)).remove(NAME)?;
        Some(json!({ "id": format!("{index}.{NAME}"), "value": value }))
    };
    reply::json(&Vec::from_iter((0..stage.instances.len()).filter_map(watermark)))
}

pub(super) fn over_jobs(call: &Call) -> Reply {
    let (job, wanted) = (call.subject().status(), call.list::<String>("jobs")?);
    let is_wanted = wanted.is_empty() || wanted.contains(&job.id);
    aggregate(call, is_wanted.then(|| table(metrics::of_job(&job))).as_slice())
}

pub(super) fn over_subtasks(call: &Call) -> Reply {
    let job = job(call)?;
    let (stage, wanted) = (&job.stages[vertex(call, &job)?], call.list::<Span>("subtasks")?);
    let is_wanted = |index: &_| wanted.is_empty() || wanted.iter().any(|own| own.0.contains(index));
    let indices = (0..stage.instances.len()).filter(is_wanted);
    aggregate(call, &Vec::from_iter(indices.map(|index| subtask_table(&job, stage, index))))
}

/// Such as `3` or `0-2`.
struct Span(RangeInclusive<usize>);

impl FromStr for Span {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Ok(Self(first.parse()?..=last.parse()?))
    }
}

/// Without `get`, it lists the ids.
fn select(call: &Call, table: &Table) -> Reply {
    let wanted = call.list::<String>("get")?;
    if wanted.is_empty() {
        return list(table);
    }
    let entry = |id: &String| Some(json!({ "id": id, "value": table.get(id)? }));
    reply::json(&Vec::from_iter(wanted.iter().filter_map(entry)))
}

fn list(table: &Table) -> Reply {
    reply::json(&Vec::from_iter(table.keys().map(|id| json!({ "id": id }))))
}

fn aggregate(call: &Call, tables: &[Table]) -> Reply {
    const ALL: [&str; 5] = ["min", "max", "avg", "sum", "skew"];
    let kinds = Vec::from_iter(call.list::<String>("agg")?.iter().map(|own| own.to_lowercase()));
    if let Some(other) = kinds.iter().find(|kind| !ALL.contains(&kind.as_str())) {
        return Err(Refusal::bad(format!("`agg` takes {}, and not `{other}`", ALL.join(", "))));
    }
    let wanted = call.list::<String>("get")?;
    if wanted.is_empty() {
        return list(&tables.iter().flat_map(Table::clone).collect());
    }
    let entry = |id: &String| {
        let values = Vec::from_iter(tables.iter().filter_map(|own| own.get(id)?.parse().ok()));
        let all = || values.iter().copied();
        let (min, max) = (all().reduce(f64::min)?, all().reduce(f64::max)?);
        let (sum, count) = (all().sum::<f64>(), values.len() as f64);
        let mean = sum / count;
        // The mean deviation, in percent of the mean.
        let deviation = all().map(|value| (value - mean).abs()).sum::<f64>() / count;
        let skew = if mean == 0.0 { 0.0 } else { (deviation / mean * 100.0).min(100.0) };
        let fields = ALL.into_iter().zip([min, max, mean, sum, skew]);
        let fields =
            fields.filter(|(kind, _)| kinds.is_empty() || kinds.iter().any(|own| own == kind));
        let mut entry = Json::from_iter(fields);
        entry["id"] = id.as_str().into();
        Some(entry)
    };
    reply::json(&Vec::from_iter(wanted.iter().filter_map(entry)))
}

fn subtask_table(job: &Status, stage: &Stage, index: usize) -> Table {
    let mut all = table(metrics::of_task(stage, index));
    for (position, operator) in stage.operators.iter().enumerate() {
        let scope = plain(&operator.metric_name()) + ".";
        file(&mut all, &scope, metrics::of_operator(job, stage, position, index));
    }
    all
}

fn table(readings: Vec<Reading>) -> Table {
    let mut table = Table::new();
    file(&mut table, "", readings);
    table
}

/// Of two with one id, the first counts.
fn file(table: &mut Table, scope: &str, readings: Vec<Reading>) {
    for Reading { name, groups, labels, value } in readings {
        let parts = groups.iter().flat_map(|group| [Some(group), labels.get(group)]).flatten();
        let id = parts.fold(scope.to_owned(), |id, part| id + &plain(part) + ".") + &plain(name);
        let mut put = |suffix: &str, text| _ = table.entry(id.clone() + suffix).or_insert(text);
        match value {
            Value::Whole(number) => put("", number.to_string()),
            Value::Real(number) => put("", format!("{number:?}")),
            Value::Flag(flag) => put("", flag.to_string()),
            Value::Text(text) => put("", text),
            Value::Histogram(_, None) => {}
            Value::Histogram(_, Some(recent)) => {
                put("_min", recent.least().to_string());
                put("_max", recent.greatest().to_string());
                put("_mean", format!("{:?}", recent.mean()));
                put("_stddev", format!("{:?}", recent.standard_deviation()));
                let suffixes = ["_median", "_p75", "_p90", "_p95", "_p98", "_p99", "_p999"];
                for (suffix, (_, value)) in suffixes.into_iter().zip(recent.quantiles()) {
                    put(suffix, format!("{value:?}"));
                }
            }
        }
    }
}

fn plain(name: &str) -> String {
    name.replace([' ', '.', ':', ','], "_")
}
