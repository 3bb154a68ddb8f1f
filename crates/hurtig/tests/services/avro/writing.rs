use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};

use super::*;

pub(super) fn the_schema_is_made_from_the_type_and_registered(rig: &Rig<'_>) {
    rig.kafka.create_topic("made", 1);
    let looking_up = || rig.avro().without_registering();
    let error = rig.write("made", looking_up(), &[order(0)]).unwrap_err();
    assert_says(error, "cannot find the schema of subject `made-value`");
    let error = rig.write("made", rig.avro().subject("frozen-value"), &[order(0)]).unwrap_err();
    assert_says(error, "409 Schema being registered is incompatible; make the type compatible");
    assert_says(rig.write("made", rig.avro(), &[(u64::MAX,)]).unwrap_err(), "is not a `long`");
    assert_says(
        rig.write("made", rig.avro(), &[Ok::<u8, u8>(1)]).unwrap_err(),
        "give one with `Avro::schema`",
    );

    let (env, sink) = (environment(1), KafkaSink::new(&*rig.kafka.address(), "made"));
    let sink = sink.key_by(rig.avro(), |own: &Order| own.order_id).encoded_as(rig.avro());
    env.from_elements([full_order(1), order(-2)]).sink_to("out", sink);
    run(env);
    let shown = rig.python(
        r#"
print(*consume("made"), sep="\n")
print(json.loads(call("/subjects/made-value/versions/latest")["schema"])["fields"][4])
print(call("/subjects/made-key/versions/latest")["schema"], *consume("made", "%K %k"))"#,
    );
    let time = "datetime.datetime(1970, 1, 1, 0, 0, 1, 500000, tzinfo=datetime.timezone.utc)";
    let same = format!("'time': {time}, 'total': 2.5, 'status': 'Paid'");
    assert_eq!(
        shown,
        [
            &format!(
                r"{{'order_id': 1, {same}, 'note': 'ø', 'items': [{{'name': 'tea', 'price': '-3.50'}}], 'tags': {{'a': b'\x00\xff'}}}}"
            ),
            &format!("{{'order_id': -2, {same}, 'note': None, 'items': [], 'tags': {{}}}}"),
            "{'default': None, 'name': 'note', 'type': ['null', 'string']}",
            r#""long" 1 -2"#,
        ]
    );
    rig.write("made", looking_up(), &[order(3)]).unwrap();
    assert_eq!(
        rig.read::<Order>("made", rig.avro()).unwrap().0,
        [full_order(1), order(-2), order(3)]
    );
}

pub(super) fn a_record_is_fitted_to_the_latest_schema(rig: &Rig<'_>) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Payment {
        paid_at: Moment,
        day: String,
        amount: rust_decimal::Decimal,
        status: Status,
        means: Means,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Means {
        Cash { till: u8 },
        Card(Item),
    }
    rig.kafka.create_topic("fitted", 1);
    rig.python(
        r#"
money = logical("bytes", "decimal", precision=5, scale=2)
register("fitted-value", record("Payment",
    paidAt=["null", logical("long", "timestamp-micros")], shop={"type": "string", "default": "oslo"},
    means=[record("Card", name="string", price=money), record("Cash", till="int")],
    status={"type": "enum", "name": "Status", "symbols": ["OPEN", "PAID"]},
    amount=money, day=logical("int", "date"),
    fee={"type": money, "default": "\u00ff"}, due={"type": logical("int", "date"), "default": 1}))"#,
    );
    let payment = |amount: &str, means| {
        let (day, amount) = ("1969-12-31".into(), amount.parse().unwrap());
        Payment { paid_at: Moment(-1), day, amount, status: Status::Paid, means }
    };
    let cash = || Means::Cash { till: 200 };
    let payments =
        [payment("1.28", cash()), payment("-1.29", Means::Card(full_order(0).items.remove(0)))];
    let latest = || rig.avro().latest_schema();
    rig.write("fitted", latest(), &payments).unwrap();
    for amount in ["0.001", "1000"] {
        let error = rig.write("fitted", latest(), &[payment(amount, cash())]).unwrap_err();
        assert_says(error, &format!("field `amount`: `{amount}` is not a `decimal`"));
    }
    assert_says(
        rig.write("fitted", latest(), &[order(1)]).unwrap_err(),
        "`order_id`: the schema has no such field",
    );

    let shown = rig.python(r#"for own in consume("fitted"): print(*own.values())"#);
    assert_eq!(
        shown,
        [
            "1969-12-31 23:59:59.999000+00:00 oslo {'till': 200} PAID 1.28 1969-12-31 -0.01 1970-01-02",
            "1969-12-31 23:59:59.999000+00:00 oslo {'name': 'tea', 'price': Decimal('-3.50')} PAID -1.29 1969-12-31 -0.01 1970-01-02",
        ]
    );
    assert_eq!(rig.read::<Payment>("fitted", rig.avro()).unwrap().0, payments);
}

pub(super) fn a_given_schema_takes_flattened_structs_and_bare_bytes(rig: &Rig<'_>) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Change {
        from: Status,
        to: Status,
        #[serde(flatten)]
        item: Item,
    }
    let schema = r#"{"type": "record", "name": "Change", "namespace": "shop", "fields": [
        {"name": "name", "type": {"type": "string", "avro.java.string": "String"}},
        {"name": "to", "type": {"type": "enum", "name": "Status", "symbols": ["Other", "Paid"]}},
        {"name": "from", "type": "Status"},
        {"name": "price", "type": "string"}]}"#;
    let changes =
        [Change { from: Status::Other, to: Status::Paid, item: full_order(0).items.remove(0) }];
    ["given", "bare"].into_iter().for_each(|topic| rig.kafka.create_topic(topic, 1));
    assert_says(
        rig.write("given", rig.avro().schema("{"), &changes).unwrap_err(),
        "schema is not valid",
    );
    rig.write("given", rig.avro().schema(schema), &changes).unwrap();
    let shown = rig.python(r#"for own in consume("given"): print(*own.values())"#);
    assert_eq!(shown, ["tea Paid Other -3.50"]);
    assert_eq!(rig.read::<Change>("given", rig.avro()).unwrap().0, changes);

    let bytes = [vec![b'x'; 200]];
    rig.write("bare", rig.avro(), &bytes).unwrap();
    assert_eq!(xtask::run(rig.kafka.kcat().args(["-C", "-e", "-t", "bare", "-f", "%S"])), "205");
    assert_eq!(rig.read::<Vec<u8>>("bare", rig.avro()).unwrap().0, bytes);
}

pub(super) fn random_records_come_back(rig: &Rig<'_>) {
    type Pair = (Option<i8>, char);
    type Record = (i64, u32, Option<bool>, Vec<Vec<Pair>>, BTreeMap<String, Pair>, Vec<u8>, (f32,));
    let records =
        vec(any::<Record>(), 30).new_tree(&mut TestRunner::deterministic()).unwrap().current();
    rig.kafka.create_topic("random", 1);
    rig.write("random", rig.avro(), &records).unwrap();
    assert_same(&rig.read::<Record>("random", rig.avro()).unwrap().0, &records);
    let sums = records.iter().map(|own| format!("{} {}", own.0, own.3.iter().flatten().count()));
    let shown =
        rig.python(r#"for own in consume("random"): print(own["f0"], sum(map(len, own["f3"])))"#);
    assert_eq!(shown, Vec::from_iter(sums));
}
