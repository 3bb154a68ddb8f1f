//! How values and each kind of state are spelt as JSON.

use std::collections::BTreeMap;

use serde_bytes::ByteBuf;
use serde_json::json;

use super::*;
use crate::fixture::VERSION_1;

#[derive(Clone, Serialize, Deserialize)]
enum Shape {
    Dot,
    Line(f32),
    Box { wide: char },
}

#[test]
fn nothing_in_a_value_is_lost_or_confused() {
    let value = (
        [None, Some(None), Some(Some(1_u8))],
        (Some(()), Some(Some(None::<u8>))),
        (u128::MAX, i128::MIN, u64::MAX),
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.1],
        ByteBuf::from([0, 171]),
        BTreeMap::from([((1_u8, true), 2_u8)]),
        BTreeMap::from([
            ("$map".to_owned(), BTreeMap::from([(1_i8, ())])),
            ("a\n".into(), BTreeMap::new()),
        ]),
        [Shape::Dot, Shape::Line(0.1), Shape::Box { wide: '名' }],
    );
    let (env, scratch) = (environment(1), Scratch::new());
    env.from_elements([value]).key_by(|_| ()).reduce("odd", |_, last| last).seed();
    let saved = SavepointWriter::new().write(env, scratch.path("saved")).unwrap();
    let expected = [
        r#"{"operator":"odd","key":null,"state":"state","kind":"value","value":["#,
        r#"[null,{"$some":null},1],[{"$some":null},{"$some":{"$some":null}}],"#,
        &format!("[{},{},{}],", u128::MAX, i128::MIN, u64::MAX),
        r#"[{"$float":"NaN"},{"$float":"Infinity"},{"$float":"-Infinity"},-0.0,0.1],"#,
        r#"{"$bytes":"00ab"},{"$map":[[[1,true],2]]},{"$$map":{"$map":[[1,null]]},"a\n":{}},"#,
        r#"["Dot",{"Line":0.1},{"Box":{"wide":"名"}}]]}"#,
    ];
    assert_eq!(lines(saved, "odd"), [expected.concat()]);
}

/// The job in `fixture` had the numbers up to 600, and then a watermark of 480, 5 and 390.
#[test]
fn every_kind_of_state_in_version_1_is_exported() {
    let of = |operator: &str, state: &str, key: Value| {
        let mut entries = exported(VERSION_1, operator);
        entries.retain(|entry| entry["state"] == state && entry["key"] == key);
        for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
            entry
                .retain(|field, _| !["operator", "state", "key", "kind"].contains(&field.as_str()));
        }
        Value::from(entries)
    };
    let ones = || (1..600_u64).step_by(3);
    let sum = |from: u64, to: u64| {
        let own: Vec<_> = ones().filter(|n| (from..to).contains(n)).collect();
        json!([own.len(), own.iter().sum::<u64>()])
    };
    let keyed = |state| of("everything", state, json!({"region": {"Other": 1}, "name": "Åsa 1"}));
    let awkward = json!({"skipped": 1, "kind": "Amount", "cents": -598, "untagged": 1, "json": {"n": [598, null, 0.5]}});
    assert_eq!(keyed("value"), json!([{"value": awkward}]));
    assert_eq!(keyed("expiring"), json!([{"refreshed": 5_000, "value": 598}]));
    assert_eq!(keyed("list"), Value::from_iter(ones().map(|n| json!({"value": n}))));
    assert_eq!(
        keyed("map"),
        Value::from_iter(ones().map(|n| json!({"map_key": n, "value": n * n})))
    );
    assert_eq!(keyed("aggregate"), json!([{"value": sum(0, 600)}]));
    assert_eq!(
        keyed("event"),
        json!([{"domain": "event", "time": 550}, {"domain": "event", "time": 650}])
    );
    assert_eq!(of("everything", "rules", Value::Null), json!([{"map_key": "limit", "value": 100}]));
    assert_eq!(of("everything", "seen", Value::Null).as_array().unwrap().len(), 6);
    assert_eq!(of("offsets", "(records)", Value::Null)[0]["value"], json!([7, 8]));

    assert_eq!(
        of("slices", "(windows)", json!(1)),
        json!([
            {"slice": 400, "value": sum(400, 500)},
            {"slice": 500, "value": sum(500, 600)},
            {"slices_from": 200, "value": sum(200, 300)},
            {"slice": 300, "value": sum(300, 400)},
        ])
    );
    assert_eq!(
        of("sessions", "(windows)", json!(1)),
        json!([{"window": [1, 648], "value": sum(0, 600)[1]}])
    );
    assert_eq!(
        of("late", "firings (per window)", json!(1)),
        json!([{"window": [200, 400], "value": 1}])
    );
    assert_eq!(
        of("late", "(windows)", json!(1))[0],
        json!({"window": [200, 400], "timestamp": 202, "value": 202})
    );
    assert_eq!(of("join", "(right)", json!(1)), json!([{"timestamp": 550, "value": 550}]));

    let selection = Selection { state: Some("sizes".into()), ..Selection::default() };
    let first = Savepoint::open(VERSION_1)
        .unwrap()
        .for_each(&selection, |entry| ControlFlow::Break(entry.json().to_owned()));
    let sizes =
        r#"{"state":"sizes","kind":"accumulator","value":{"$map":[[0,201],[1,201],[2,200]]}}"#;
    assert_eq!(first.unwrap().unwrap(), sizes);
}
