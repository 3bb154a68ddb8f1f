use super::*;

pub(super) fn each_version_of_a_schema_is_read_into_one_type(rig: &Rig<'_>) {
    rig.kafka.create_topic("versions", 1);
    rig.python(
        r#"
from decimal import Decimal
status = {"type": "enum", "name": "Status", "symbols": ["LOST", "PAID"]}
first = register("versions-value", record("Order",
    status="string", total="float", time="long", number="int"))
money = logical("fixed", "decimal", name="shop.Money", size=20, precision=9, scale=2)
item = record("shop.Item", price="shop.Money", Name="string")
register("money", money)
fastavro.parse_schema(money, named)
register("shop/item #1", item, references=[{"name": "shop.Money", "subject": "money", "version": 1}])
second = register("versions-value", record("Order",
    skipped={"type": "array", "items": {"type": "map", "values": ["null", "double"]}},
    orderId="long", time=logical("long", "timestamp-micros"), status=status,
    total=logical("bytes", "decimal", precision=9, scale=3), note=["string", "null"],
    items={"type": "array", "items": "shop.Item"}, tags={"type": "map", "values": "bytes"},
    last="boolean"), references=[{"name": "shop.Item", "subject": "shop/item #1", "version": 1}])
local = register("versions-value", record("Order",
    order_id="long", time=logical("long", "local-timestamp-millis"), total="int", status=status))
old = first({"status": "Paid", "total": 2.5, "time": 1500, "number": 1})
produce("versions", [
    old,
    second({"skipped": [{"a": None, "b": 1.0}], "orderId": -2**63, "time": 1500999, "status": "PAID",
        "total": Decimal("2.5"), "note": "ø", "items": [{"price": Decimal("-3.50"), "Name": "tea"}],
        "tags": {"a": b"\0\xff"}, "last": True}),
    old,
    local({"order_id": 3, "time": 3601500, "total": 4, "status": "LOST"}),
])"#,
    );
    let local = Order { total: 4.0, status: Status::Other, ..order(3) };
    let east = Format::new().time_zone("+01:00");
    let (orders, bad) = rig.read_times::<Order>("versions", rig.avro(), east).unwrap();
    assert_eq!((orders, bad), (vec![order(1), full_order(i64::MIN), order(1), local], Vec::new()));
    let (_, bad) = rig.read::<Order>("versions", rig.avro()).unwrap();
    assert_says(
        &bad[0],
        "field `time`: `1970-01-01T01:00:01.5`: it has no offset; give its zone with `Format::time_zone`",
    );
}

pub(super) fn damaged_and_hostile_bytes_are_dead_letters(rig: &Rig<'_>) {
    rig.kafka.create_topic("hostile", 1);
    rig.python(
        r#"
text = register("a", record("Text", text="string"))
chain = register("b", record("Link", next=["null", "Link"]))
nulls = register("c", record("Nulls", all={"type": "array", "items": "null"}))
endless = register("d", record("Endless", own="Endless"))
other = register("e", "string", schemaType="PROTOBUF")
huge = b"\xfe" + b"\xff" * 8 + b"\x01"
produce("hostile", [
    b'{"text": "json"}', b"\0\0", b"\0\0\0\0\x63", b"\0\xff\xff\xff\xff", other("x"),
    text(huge), text(b"\x01"), text(b"\xff" * 11), text(b"\x02\xff"), text(b"\x02ab"),
    chain(b"\x02" * 100000 + b"\0"), chain(b"\x04"), endless(b""), nulls(huge),
    nulls(b"\x03\x00\x02\x00"), text({"text": "fine"}),
])"#,
    );
    let (good, bad) = rig.read::<serde_json::Value>("hostile", rig.avro()).unwrap();
    assert_eq!(
        good,
        [serde_json::json!({"all": [null, null, null]}), serde_json::json!({"text": "fine"})]
    );
    let problems = [
        "not Avro in Confluent's wire format",
        "not Avro in Confluent's wire format",
        "has no schema 99",
        "has no schema 4294967295",
        "is PROTOBUF, not Avro",
        "they end too early",
        "is negative",
        "over 64 bits",
        "not UTF-8",
        "1 bytes follow the value",
        "nested over 64 levels",
        "no such index",
        "nested over 64 levels",
        "values for each of its bytes",
    ];
    assert_eq!(bad.len(), problems.len(), "{bad:#?}");
    bad.iter().zip(problems).for_each(|(error, problem)| assert_says(error, problem));
}

/// Java checks neither defaults nor, before Avro 1.12, namespaces. So registries hold these.
pub(super) fn a_schema_that_only_java_accepts_is_read(rig: &Rig<'_>) {
    rig.kafka.create_topic("lax", 1);
    rig.python(
        r#"
row = {**record("Row", n={"type": "long", "default": None}), "aliases": ["old-db.Row"]}
schema = record("Change", before={"type": ["null", row], "default": "null"}, after="my-db.2026.Row")
body = {"schema": json.dumps({**schema, "namespace": "my-db.2026"})}
produce("lax", [b"\0" + call("/subjects/lax/versions", body)["id"].to_bytes(4) + b"\x02\x02\x04"])"#,
    );
    let (good, _) = rig.read::<serde_json::Value>("lax", rig.avro()).unwrap();
    assert_eq!(good, [serde_json::json!({"before": {"n": 1}, "after": {"n": 2}})]);
}
