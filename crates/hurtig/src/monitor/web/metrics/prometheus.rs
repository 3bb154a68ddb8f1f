//! The metrics in Prometheus' text format, named and labelled as by Flink's reporter.
//!
//! Cleaning can make two of users' names or labels equal, and Prometheus would then drop a series or
//! the whole scrape. So the later of two labels gets a `_`, the later of two series a label
//! `duplicate`, and a histogram whose name is taken the suffix `_histogram`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Write,
};

use super::{Reading, Value, of_job, of_job_manager, of_operator, of_task};
use crate::monitor::{status::Status, web::flink::task_manager_id};

pub(in crate::monitor::web) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const QUANTILES: [f64; 6] = [0.5, 0.75, 0.95, 0.98, 0.99, 0.999];

/// The labels that users' own cannot have.
const RESERVED: [&str; 13] = [
    "host",
    "tm_id",
    "job_id",
    "job_name",
    "task_id",
    "task_name",
    "task_attempt_id",
    "task_attempt_num",
    "subtask_index",
    "operator_id",
    "operator_name",
    "quantile",
    "duplicate",
];

pub(in crate::monitor::web) fn exposition(job: &Status) -> String {
    let mut page = Page::default();
    let of_the_job = labels(&[("job_id", &job.id), ("job_name", &job.name)]);
    let first_host = labels(&[("host", job.host(0))]);
    page.add("jobmanager", &first_host, of_job_manager(job));
    page.add("jobmanager_job", &(first_host + &of_the_job), of_job(job));
    for stage in &job.stages {
        for (index, instance) in stage.instances.iter().enumerate() {
            let of_the_task = labels(&[
                ("host", job.host(instance.process)),
                ("tm_id", &task_manager_id(instance.process)),
                ("task_id", &stage.id),
                ("task_name", &stage.name),
                ("task_attempt_id", &format!("{}_{}_{index}_{}", job.id, stage.id, job.restarts)),
                ("task_attempt_num", &job.restarts.to_string()),
                ("subtask_index", &index.to_string()),
            ]) + &of_the_job;
            page.add("taskmanager_job_task", &of_the_task, of_task(stage, index));
            for (position, operator) in stage.operators.iter().enumerate() {
                let name = operator.metric_name();
                let own = labels(&[("operator_id", &operator.id), ("operator_name", &name)]);
                let readings = of_operator(job, stage, position, index);
                page.add("taskmanager_job_task_operator", &(own + &of_the_task), readings);
            }
        }
    }
    page.finish()
}

/// Each is followed by a comma. To Prometheus, an empty label is none.
fn labels(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    pairs.map(|(name, value)| format!("{name}=\"{}\",", String::from_iter(clean(value)))).collect()
}

fn clean(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| if c.is_ascii_alphanumeric() || c == ':' { c } else { '_' })
}

fn users_labels(typed: &BTreeMap<String, String>) -> String {
    let mut cleaned = BTreeMap::new();
    for (name, value) in typed {
        let mut name = String::from_iter(clean(name)).replace(':', "_");
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert_str(0, "label_");
        }
        while RESERVED.contains(&name.as_str()) || cleaned.contains_key(&name) {
            name.push('_');
        }
        cleaned.insert(name, value);
    }
    cleaned.iter().map(|(name, value)| labels(&[(name, value)])).collect()
}

/// The lines of one name must be together.
#[derive(Default)]
struct Page {
    gauges: BTreeMap<String, String>,
    /// Each line lacks the name that it starts with, which is chosen last.
    summaries: BTreeMap<String, String>,
}

impl Page {
    /// No other call has the same `labels`.
    fn add(&mut self, scope: &str, labels: &str, readings: Vec<Reading>) {
        let mut seen = HashMap::with_capacity(readings.len());
        for Reading { name, groups, labels: own, value } in readings {
            let mut full = format!("flink_{scope}");
            for part in groups.iter().map(String::as_str).chain([name]) {
                full.push('_');
                full.extend(clean(part));
            }
            let mut own = users_labels(own);
            let key = (full.clone(), own.clone(), matches!(value, Value::Histogram(..)));
            if let earlier @ 1.. = *seen.entry(key).and_modify(|n| *n += 1).or_insert(0) {
                own += &format!("duplicate=\"{earlier}\",");
            }
            let number = match value {
                Value::Whole(number) => number as f64,
                Value::Real(number) => number,
                Value::Flag(flag) => flag.into(),
                // Flink gives 0 for what is no number.
                Value::Text(_) => 0.0,
                Value::Histogram(count, recent) => {
                    let lines = self.summaries.entry(full).or_default();
                    line(lines, "_count", [labels, &own], count as f64);
                    for share in QUANTILES {
                        let value = recent.and_then(|own| own.quantile(share)).unwrap_or(f64::NAN);
                        line(lines, "", [labels, &format!("{own}quantile=\"{share}\"")], value);
                    }
                    continue;
                }
            };
            let lines = self.gauges.entry(full.clone()).or_insert_with(|| head(&full, "gauge"));
            line(lines, &full, [labels, &own], number);
        }
    }

    fn finish(self) -> String {
        let mut text = self.gauges.values().map(String::as_str).collect::<Vec<_>>().concat();
        let mut taken = BTreeSet::from_iter(self.gauges.into_keys());
        let names = |name: &str| ["", "_count", "_sum"].map(|suffix| format!("{name}{suffix}"));
        for (mut name, lines) in self.summaries {
            while names(&name).iter().any(|own| taken.contains(own)) {
                name += "_histogram";
            }
            taken.extend(names(&name));
            text += &head(&name, "summary");
            text.extend(lines.split_inclusive('\n').flat_map(|line| [&name, line]));
        }
        text
    }
}

fn head(name: &str, kind: &str) -> String {
    format!("# TYPE {name} {kind}\n")
}

fn line(lines: &mut String, name: &str, labels: [&str; 2], value: f64) {
    lines.extend([name, "{", labels[0], labels[1]]);
    if lines.ends_with(',') {
        lines.pop();
    }
    _ = match value {
        f64::INFINITY => writeln!(lines, "}} +Inf"),
        f64::NEG_INFINITY => writeln!(lines, "}} -Inf"),
        _ => writeln!(lines, "}} {value}"),
    };
}

#[cfg(test)]
mod tests {
    use proptest::{collection::*, prelude::*, test_runner::RngSeed};

    use super::*;

    fn word() -> impl Strategy<Value = String> {
        let parts =
            ["a", "_", ".", ":", "1", "\"\n", "å", "_count", "_histogram", "host", "quantile"];
        vec(proptest::sample::select(parts.to_vec()), 0..3).prop_map(|parts| parts.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(100)
        })]

        #[test]
        fn any_names_give_distinct_series_with_valid_labels(
            metrics in vec((word(), btree_map(word(), word(), 0..3), any::<bool>()), 0..40),
        ) {
            let mut page = Page::default();
            let readings = metrics.iter().map(|(name, labels, is_histogram)| {
                let value = if *is_histogram { Value::Histogram(0, None) } else { Value::Whole(1) };
                Reading { name, groups: &[], labels, value }
            });
            page.add("scope", "host=\"h\",", readings.collect());

            let (mut families, mut series, mut family) = (BTreeSet::new(), BTreeSet::new(), "");
            let text = page.finish();
            for line in text.lines() {
                if let Some(head) = line.strip_prefix("# TYPE ") {
                    let (name, kind) = head.split_once(' ').unwrap();
                    prop_assert!(families.insert(name.to_owned()), "{line}");
                    prop_assert!(kind == "gauge" || families.insert(name.to_owned() + "_count"));
                    family = name;
                    continue;
                }
                let (name, rest) = line.split_once('{').unwrap();
                prop_assert!(matches!(name.strip_prefix(family), Some("" | "_count")), "{line}");
                let mut labels = BTreeMap::new();
                for pair in rest.split_once('}').unwrap().0.split(',') {
                    let (label, value) = pair.split_once('=').unwrap();
                    let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                    prop_assert!(is_plain && label.starts_with(char::is_alphabetic), "{line}");
                    prop_assert!(value.len() > 2 && labels.insert(label, value).is_none(), "{line}");
                }
                prop_assert!(series.insert((name, labels)), "{line}");
            }
            let lines = metrics.iter().map(|own| if own.2 { 1 + QUANTILES.len() } else { 1 });
            prop_assert_eq!(series.len(), lines.sum::<usize>());
        }
    }
}
