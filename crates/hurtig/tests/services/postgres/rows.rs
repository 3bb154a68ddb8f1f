//! How records become rows, and which are refused.

use std::collections::{BTreeMap, HashMap};

use hurtig::{
    Data, Error,
    connectors::{Moment, postgres::PostgresSink},
};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::POSTGRES;
use crate::support::*;

fn sink<T>(table: &str) -> PostgresSink<T> {
    PostgresSink::new(&POSTGRES.url(), table).unwrap()
}

fn write<T: Data + Clone + Sync>(
    sink: PostgresSink<T>,
    records: impl Into<Vec<T>>,
) -> Result<(), Error> {
    let env = environment(2);
    env.from_elements(records.into()).sink_to("out", sink);
    outcome(env).map(drop)
}

fn read(table: &str) -> Vec<Value> {
    let rows = POSTGRES.query(&format!("SELECT to_json(t) FROM {table} t"));
    rows.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[derive(Clone, Serialize, Deserialize)]
enum Mood {
    Calm,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Everything {
    #[serde(alias = "former")]
    shop_id: u64,
    time: Moment,
    local: String,
    day: String,
    price: Decimal,
    ratio: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    mood: Mood,
    tags: Vec<Option<String>>,
    blob: Vec<u8>,
    extra: BTreeMap<String, (bool, String)>,
    id: String,
}

#[test]
fn fields_go_to_the_columns_of_their_names() {
    POSTGRES.query(
        "CREATE TYPE mood AS ENUM ('Calm');
         CREATE TABLE everything (
             serial serial, id uuid, extra jsonb, blob bytea, tags text[], mood mood,
             note text DEFAULT 'unused', ratio float8, price numeric(28, 10), day date,
             local timestamp, time timestamptz, shopid numeric,
             twice int GENERATED ALWAYS AS (serial * 2) STORED)",
    );
    let (id, tags) =
        ("123e4567-e89b-12d3-a456-426614174000", [Some("a\"\\,{}"), None, Some("NULL")]);
    let record = Everything {
        shop_id: u64::MAX,
        time: Moment(-1),
        local: "2026-03-01T13:00:00.123456+01:00".into(),
        day: "2026-03-01".into(),
        price: "123456789012345678.0123456789".parse().unwrap(),
        ratio: 0.1 + 0.2,
        note: None,
        mood: Mood::Calm,
        tags: tags.map(|tag| tag.map(str::to_owned)).into(),
        blob: vec![0, 92, 255],
        extra: [("k".to_owned(), (true, "\\u0000\n".to_owned()))].into(),
        id: id.into(),
    };
    write(sink("everything"), [record]).unwrap();
    let mut row = read("everything").remove(0);
    row.as_object_mut().unwrap().remove("price");
    let expected = json!({
        "serial": 1, "id": id, "extra": {"k": [true, "\\u0000\n"]}, "blob": "\\x005cff", "tags": tags,
        "mood": "Calm", "note": null, "ratio": 0.1 + 0.2, "day": "2026-03-01", "twice": 2,
        "local": "2026-03-01T12:00:00.123456", "time": "1969-12-31T23:59:59.999+00:00",
        "shopid": u64::MAX,
    });
    assert_eq!(row, expected);
    assert_eq!(POSTGRES.query("SELECT price FROM everything"), "123456789012345678.0123456789\n");
}

#[test]
fn tuples_scalars_and_maps_find_their_columns() {
    POSTGRES.query("CREATE TABLE shapes (id serial, a int, b text DEFAULT 'b')");
    write(sink("shapes"), [(7, 1, "x".to_owned())]).unwrap();
    write(sink("shapes"), [Some(2), None]).unwrap();
    write(sink("shapes"), [json!({"b": "y", "a": 3}), json!({"a": 4})]).unwrap();
    write(sink("shapes"), [HashMap::from([("b".to_owned(), 6), ("a".to_owned(), 5)])]).unwrap();
    assert_eq!(POSTGRES.query("TABLE shapes"), "7|1|x\n1|2|b\n2||b\n3|3|y\n4|4|b\n5|5|6\n");
}

#[test]
fn hostile_names_and_values_stay_text() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Odd {
        #[serde(rename = "k\"); DROP TABLE bystander; --")]
        key: String,
        #[serde(rename = "select, $1")]
        value: String,
    }
    let table = r#""a.'b"."t""; DROP TABLE bystander; --""#;
    let (key, value) = ("k\"); DROP TABLE bystander; --", "select, $1");
    POSTGRES.query(&format!(
        r#"CREATE TABLE bystander (); CREATE SCHEMA "a.'b";
           CREATE TABLE {table} ("k""); DROP TABLE bystander; --" text PRIMARY KEY, "{value}" text)"#
    ));
    let texts =
        ["'); DROP TABLE bystander; --", "\\.", "\n\\.\n", "\\N", "", "a\tb\r\n\\", "😀\u{1}"];
    let records = texts.map(|text| Odd { key: text.into(), value: text.into() });
    write(sink(table), records.clone()).unwrap();
    write(sink(table).upsert([key]), records).unwrap();
    let expected = texts.map(|text| json!({key: text, value: text}).to_string());
    assert_eq!(sorted(read(table).iter().map(Value::to_string)), sorted(expected));
    assert_eq!(POSTGRES.query("TABLE bystander"), "");
}

#[test]
fn a_value_that_does_not_fit_is_refused_and_nothing_is_left() {
    POSTGRES.query(
        "CREATE SCHEMA narrow;
         CREATE TABLE narrow.t (small int2, code varchar(2), price numeric(4, 2), single float4,
             at timestamptz, day date, id uuid, doc jsonb, needed int NOT NULL DEFAULT 0)",
    );
    for (record, problem) in [
        (json!({"small": 32_768}), "column `small` of type smallint cannot hold `32768`"),
        (json!({"small": 1.5}), "cannot hold `1.5`"),
        (json!({"small": [1]}), "takes no nested value"),
        (json!({"code": "ab "}), "cannot hold `ab `"),
        (json!({"code": "\0"}), "NUL"),
        (json!({"doc": ["\0"]}), "NUL"),
        (json!({"price": "1.005"}), "too few decimals"),
        (json!({"price": 100}), "cannot hold"),
        (json!({"single": 1e39}), "cannot hold"),
        (json!({"at": "2026-03-01 12:00"}), "needs an offset"),
        (json!({"at": "now"}), "takes RFC 3339"),
        (json!({"at": i64::MAX}), "the years 1 to 9999"),
        (json!({"day": 1}), "would lose the time of day"),
        (json!({"id": "x"}), "cannot hold"),
        (json!({"needed": null}), "takes no null"),
        (json!({"other": 1}), "field `other` is not a column"),
    ] {
        let good = json!({"small": -32_768, "code": "øø", "price": "99.990"});
        assert_says(write(sink("narrow.t"), [good, record]).unwrap_err(), problem);
    }
    let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'narrow'";
    assert_eq!((read("narrow.t").len(), POSTGRES.query(tables)), (0, "t\n".to_owned()));
}

#[test]
fn a_table_that_does_not_fit_is_refused_before_any_record() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Pair {
        a: u8,
        b: Moment,
    }
    POSTGRES.query(
        "CREATE TABLE lacking (a int); CREATE TABLE wider (a int, b int8, c int NOT NULL);
         CREATE TABLE keyless (a int, b int8)",
    );
    for (sink, problem) in [
        (sink::<Pair>("absent"), "there is no table `absent`"),
        (sink("lacking"), "field `b` is not a column of table `public.lacking`"),
        (sink("wider"), "no field for column `c`"),
        (sink("keyless").upsert(["a"]), "no unique or exclusion constraint"),
        (sink("keyless").upsert(["z"]), "key `z` is not a column"),
    ] {
        assert_says(write(sink, []).unwrap_err(), problem);
    }
    assert_says(write(sink::<(u8, u8, u8)>("keyless"), []).unwrap_err(), "has 3 values");
}

#[test]
fn a_row_that_only_the_server_rejects_waits_until_it_is_dealt_with() {
    POSTGRES.query("CREATE TABLE checked (n int CHECK (n % 400 <> 0))");
    let (scratch, count) = (Scratch::new(), || POSTGRES.query("SELECT count(*) FROM checked"));
    assert_says(write(sink("checked"), Vec::from_iter(1..1_000)).unwrap_err(), "(400)");
    let job = |sink| {
        let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        env.from_elements(1..1_000).sink_to("out", sink);
        outcome(env)
    };
    assert_says(job(sink("checked")).unwrap_err(), "`skip_rejected`");
    assert_eq!(count(), "0\n");
    job(sink("checked").skip_rejected()).unwrap();
    assert_eq!(count(), "997\n");
}

#[test]
fn a_branch_that_has_ended_still_fails_an_endless_job() {
    POSTGRES.query("CREATE TABLE positive (n int CHECK (n > 0))");
    let (env, (_sender, nothing)) = (environment(2), std::sync::mpsc::channel::<u32>());
    env.from_iter(nothing).discard();
    env.from_elements([1, 2, 0]).sink_to("out", sink("positive"));
    assert_says(failure(env), "violates check constraint");
}
