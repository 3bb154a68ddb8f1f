//! Accumulators, written as Java would write them.

use serde_json::{Deserializer, Map, Value, json};

use super::{java, job, vertex};
use crate::monitor::{
    status::Accumulator,
    web::{
        call::Call,
        reply::{self, Reply},
    },
};

pub(super) fn of_job(call: &Call) -> Reply {
    job(call)?;
    // As Java reads it. Python writes `True`.
    let flag = call.parameter::<String>("includeSerializedValue")?;
    let wants_objects = flag.is_some_and(|own| own.eq_ignore_ascii_case("true"));
    let all = call.ask(|job| job.accumulators(None))?;
    let object =
        |own: &Accumulator| (own.name.clone(), java::accumulator(&own.json, &text(own)).into());
    let objects = Map::from_iter(all.iter().filter(|_| wants_objects).map(object));
    reply::json(&json!({
        "job-accumulators": [],
        "user-task-accumulators": Vec::from_iter(all.iter().map(describe)),
        "serialized-user-task-accumulators": objects,
    }))
}

pub(super) fn of_vertex(call: &Call) -> Reply {
    let job = job(call)?;
    let stage = vertex(call, &job)?;
    let all = call.ask(|job| job.accumulators(Some(stage)))?;
    let all = Vec::from_iter(all.iter().map(describe));
    reply::json(&json!({ "id": job.stages[stage].id, "user-accumulators": all }))
}

fn describe(accumulator: &Accumulator) -> Value {
    json!({ "name": accumulator.name, "type": accumulator.kind, "value": text(accumulator) })
}

/// Such as `{1=2, 10=3}` or `[a, b]`. The JSON is not parsed, which would lose the order of its keys
/// and fail on one that is cut off.
fn text(accumulator: &Accumulator) -> String {
    let (mut text, mut rest) = (String::new(), accumulator.json.as_str());
    while let Some(at) = rest.find(['"', ':', ',']) {
        text += &rest[..at];
        let mut strings = Deserializer::from_str(&rest[at..]).into_iter::<String>();
        let (word, length) = match rest.as_bytes()[at] {
            b':' => ("=".into(), 1),
            b',' => (", ".into(), 1),
            _ => match strings.next() {
                Some(Ok(string)) => (string, strings.byte_offset()),
                _ => (String::new(), rest.len() - at),
            },
        };
        text += &word;
        rest = &rest[at + length..];
    }
    text + rest + if accumulator.is_truncated { "…" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_written_as_in_java() {
        for (json, is_truncated, expected) in [
            ("-7", false, "-7"),
            (r#"{"2":1,"10":3}"#, false, "{2=1, 10=3}"),
            (r#"["a:\",b","blå"]"#, false, r#"[a:",b, blå]"#),
            (r#"["a","b,"#, true, "[a, …"),
        ] {
            let (name, kind) = Default::default();
            assert_eq!(
                text(&Accumulator { name, kind, json: json.into(), is_truncated }),
                expected
            );
        }
    }
}
