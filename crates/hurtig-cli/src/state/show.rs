//! `hurtig state show`: entries under their key, for a person.

use std::ops::ControlFlow;

use hurtig::savepoint::{Entry, Savepoint, Selection};

use super::print_each;
use crate::{Output, Result};

/// A longer value is cut short.
const MAX_BYTES: usize = 2_000;

pub(super) fn print(
    savepoint: &Savepoint,
    selection: &Selection,
    limit: u64,
    out: &mut Output,
) -> Result {
    let (mut shown, mut has_more, mut heading) = (0, false, String::new());
    print_each(savepoint, selection, out, |entry, out| {
        has_more = limit > 0 && shown == limit;
        if has_more {
            return Ok(ControlFlow::Break(()));
        }
        shown += 1;
        if out.is_json() {
            return out.json_text(entry.json()).map(ControlFlow::Continue);
        }
        let own = heading_of(entry);
        if own != heading {
            out.line(&own)?;
            heading = own;
        }
        out.line(line_of(entry)).map(ControlFlow::Continue)
    })?;
    out.flush()?;
    if has_more {
        out.note(format_args!("there are more than {limit}; `--limit 0` shows all"));
    }
    Ok(())
}

fn heading_of(entry: Entry<'_>) -> String {
    match (entry.get("key"), entry.get("instance")) {
        (Some(key), _) => format!("key {key}"),
        (_, Some(instance)) => format!("instance {instance}"),
        _ => "all instances".to_owned(),
    }
}

/// Such as `  seen["a"]: 3  (refreshed 1000)`.
fn line_of(entry: Entry<'_>) -> String {
    let name = entry.get("state").or(entry.get("kind")).unwrap_or_default();
    let name: String = serde_json::from_str(name).unwrap_or_default();
    let (mut place, mut value, mut details) = (String::new(), String::new(), Vec::new());
    for (field, json) in entry.fields() {
        match field {
            "operator" | "key" | "instance" | "state" | "kind" => {}
            "map_key" => place += &format!("[{}]", cut(json)),
            "value" => value = cut(json),
            "trigger" => value = format!("trigger {}", cut(json)),
            "time" => value = format!("timer at {json}"),
            "domain" => details.push(format!("{} time", json.trim_matches('"'))),
            _ => details.push(format!("{} {json}", field.replace('_', " "))),
        }
    }
    let details = (!details.is_empty()).then(|| format!("  ({})", details.join(", ")));
    format!("  {name}{place}: {value}{}", details.unwrap_or_default())
}

fn cut(json: &str) -> String {
    match json.split_at(json.floor_char_boundary(MAX_BYTES)) {
        (all, "") => all.to_owned(),
        (start, rest) => format!("{start}… and {} more bytes", rest.len()),
    }
}
