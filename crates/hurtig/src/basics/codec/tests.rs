//! Round trips of awkward types, changes of type, and damaged bytes.

use std::{collections::BTreeMap, ffi::CString, fmt::Debug, net::IpAddr, time::Duration};

use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    test_runner::RngSeed,
};
use rust_decimal::Decimal;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};

use super::*;

fn bytes_of(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).unwrap();
    bytes
}

/// Compares `Debug` forms, in which NaN equals itself and the zeros differ.
#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned + Debug>(value: &T) {
    assert_eq!(format!("{:?}", decode::<T>(&bytes_of(value)).unwrap()), format!("{value:?}"));
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Tree {
    Unit,
    Numbers(u8, i16, u32, i64, u64, f32, f64),
    Text(String, char, bool),
    Options(Option<Option<()>>),
    Address(IpAddr),
    List(Vec<Tree>),
    Map(BTreeMap<(i8, bool), Tree>),
    Sparse(Box<Sparse>),
    Flat {
        id: u8,
        #[serde(flatten)]
        rest: Box<Sparse>,
    },
    Internal(Box<Internal>),
    Adjacent(Box<Adjacent>),
    Untagged(Box<Untagged>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sparse {
    #[serde(skip_serializing_if = "Option::is_none")]
    first: Option<u8>,
    tree: Tree,
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<Option<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Internal {
    Unit,
    Fields { tree: Tree },
    Newtype(Sparse),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", content = "content")]
enum Adjacent {
    Unit,
    Fields { tree: Tree },
    Tuple(u8, Tree),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Unit,
    Number(u8),
    Fields { tree: Tree },
    Optional(Option<u8>),
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaves = prop_oneof![
        Just(Tree::Unit),
        any::<(u8, i16, u32, i64, u64, f32, f64, u8)>().prop_map(|(a, b, c, d, e, f, g, by)| {
            Tree::Numbers(a, b, c, d >> (by % 64), e >> (by % 64), f, g)
        }),
        any::<(String, char, bool)>().prop_map(|(a, b, c)| Tree::Text(a, b, c)),
        any::<Option<Option<()>>>().prop_map(Tree::Options),
        any::<IpAddr>().prop_map(Tree::Address),
        Just(Tree::Internal(Internal::Unit.into())),
        Just(Tree::Adjacent(Adjacent::Unit.into())),
        Just(Tree::Untagged(Untagged::Unit.into())),
        any::<u8>().prop_map(|n| Tree::Untagged(Untagged::Number(n).into())),
        any::<u8>().prop_map(|n| Tree::Untagged(Untagged::Optional(Some(n)).into())),
    ];
    leaves.prop_recursive(5, 60, 3, |tree| {
        let sparse = (any::<Option<u8>>(), tree.clone(), option::of(any::<Option<u8>>()))
            .prop_map(|(first, tree, last)| Sparse { first, tree, last });
        prop_oneof![
            vec(tree.clone(), 0..4).prop_map(Tree::List),
            btree_map(any::<(i8, bool)>(), tree.clone(), 0..4).prop_map(Tree::Map),
            sparse.clone().prop_map(|sparse| Tree::Sparse(sparse.into())),
            sparse.clone().prop_map(|rest| Tree::Flat { id: 1, rest: rest.into() }),
            sparse.prop_map(|sparse| Tree::Internal(Internal::Newtype(sparse).into())),
            tree.clone().prop_map(|tree| Tree::Internal(Internal::Fields { tree }.into())),
            tree.clone().prop_map(|tree| Tree::Adjacent(Adjacent::Fields { tree }.into())),
            tree.clone().prop_map(|tree| Tree::Adjacent(Adjacent::Tuple(1, tree).into())),
            tree.prop_map(|tree| Tree::Untagged(Untagged::Fields { tree }.into())),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_mix_of_attributes_round_trips(batch in vec(trees(), 0..30)) {
        round_trip(&batch);
    }

    #[test]
    fn missing_and_extra_bytes_are_errors(tree in trees(), cut: prop::sample::Index, extra: u8) {
        let mut bytes = bytes_of(&tree);
        assert!(decode::<Tree>(&bytes[..cut.index(bytes.len())]).is_err());
        bytes.push(extra);
        assert!(decode::<Tree>(&bytes).is_err());
    }

    #[test]
    fn changed_bytes_give_an_error_or_a_well_formed_value(tree in trees(), flip in 1..=u8::MAX) {
        let mut bytes = bytes_of(&tree);
        for at in 0..bytes.len().min(300) {
            bytes[at] ^= flip;
            let well_formed = decode::<IgnoredAny>(&bytes).is_ok();
            assert!(decode::<Tree>(&bytes).is_err() || well_formed);
            bytes[at] ^= flip;
        }
    }
}

#[test]
fn edge_values_round_trip() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Empty {}

    round_trip(&(u64::MAX, i64::MIN, i64::MAX, u128::MAX, i128::MIN, 23, 24u8, 256u16));
    round_trip(&(f64::NAN, -0.0f64, f32::NEG_INFINITY, Some(()), Some(None::<u8>), Empty {}));
    round_trip(&(Decimal::new(150, 2), Duration::MAX, CString::from(c"bytes"), vec![(); 300]));
    round_trip(&Some(json!({"a": [null, -1, 1.5, u64::MAX, "b", {}]})));
    round_trip(&(Some(Value::Null), RawValue::from_string("[1,  2]".into()).unwrap()));
    let nan = f64::from_bits(0xfff8_0000_0000_1234);
    assert_eq!(decode::<f64>(&bytes_of(&nan)).unwrap().to_bits(), nan.to_bits());
}

#[derive(Debug, Serialize, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    rest: BTreeMap<String, T>,
}

#[test]
fn flattened_maps_of_any_length_round_trip() {
    for length in [0, 23, 24, 300] {
        let entry = |n| (format!("key {n}"), (Decimal::new(n, 2), json!([n])));
        round_trip(&(Flat { rest: (0..length).map(entry).collect() }, 7));
    }
}

#[test]
fn what_serde_cannot_buffer_is_an_error() {
    let bytes = bytes_of(&Flat { rest: [("wide".to_owned(), u128::MAX)].into() });
    assert!(decode::<Flat<u128>>(&bytes).unwrap_err().to_string().contains("u128"));
}

#[derive(Debug, Serialize, Deserialize)]
struct Order {
    id: u32,
    user: String,
    size: Size,
}

#[derive(Debug, Serialize, Deserialize)]
enum Size {
    Small,
    Exact(i8),
}

fn orders() -> [Order; 2] {
    [
        Order { id: 1, user: "a".into(), size: Size::Small },
        Order { id: 300, user: "b".into(), size: Size::Exact(-2) },
    ]
}

#[test]
fn the_bytes_are_as_documented() {
    let expected: [&[u8]; 6] = [
        b"\xeb\x01\x45Small",
        b"\xeb\x03\x42id\x44user\x44size",
        b"\xeb\x01\x45Exact",
        b"\x62",
        b"\xa1\x01\x41a\xc0",
        b"\xa1\x19\x2c\x01\x41b\xc5\x23",
    ];
    assert_eq!(bytes_of(&orders()), expected.concat());
}

#[test]
fn bytes_can_be_read_without_their_type() {
    let shown: Value = decode(&bytes_of(&orders())).unwrap();
    assert_eq!(shown, serde_json::to_value(orders()).unwrap());
}

#[test]
fn fields_and_variants_are_matched_by_name() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Later {
        size: LaterSize,
        #[serde(default)]
        added: u8,
        id: Option<i64>,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum LaterSize {
        Large,
        Exact(i64),
        Small,
    }

    let expected = [
        Later { size: LaterSize::Small, added: 0, id: Some(1) },
        Later { size: LaterSize::Exact(-2), added: 0, id: Some(300) },
    ];
    assert_eq!(decode::<Vec<Later>>(&bytes_of(&orders())).unwrap(), expected);
}

#[test]
fn a_type_that_would_lose_data_is_an_error() {
    let message = decode::<u8>(&bytes_of(&300u32)).unwrap_err().to_string();
    assert_eq!(message, "cannot decode `u8`: invalid value: integer `300`, expected u8");
    assert!(decode::<((u8,), u8)>(&bytes_of(&((1, 2),))).is_err());
}

#[test]
fn both_sides_have_the_same_depth_limit() {
    #[derive(Debug, Serialize, Deserialize)]
    enum Chain {
        End,
        One(Box<Chain>),
        Two { next: Box<Chain> },
    }

    let deepest = (0..MAX_DEPTH / 2).fold(Chain::End, |next, _| Chain::Two { next: next.into() });
    round_trip(&deepest);
    let mut out = vec![7];
    assert!(encode(&Chain::One(deepest.into()), &mut out).is_err());
    assert_eq!(out, [7]);

    let options = |depth| [vec![tag::SOME; depth], vec![tag::UNIT]].concat();
    assert!(decode::<Value>(&options(MAX_DEPTH)).is_ok());
    assert!(decode::<Value>(&options(MAX_DEPTH + 1)).is_err());
}

#[test]
fn a_value_that_fails_adds_nothing() {
    let borrowed = std::cell::RefCell::new(0);
    let (_guard, mut out) = (borrowed.borrow_mut(), vec![7]);
    assert!(encode(&(orders(), &borrowed), &mut out).is_err());
    encode(&orders(), &mut out).unwrap();
    assert_eq!(out, [vec![7], bytes_of(&orders())].concat());
}

#[test]
fn structs_maps_and_tuples_stand_in_for_each_other() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Point {
        y: u8,
        x: u8,
    }

    let (point, map) = (Point { y: 2, x: 1 }, BTreeMap::from([("x".into(), 1), ("y".into(), 2)]));
    assert_eq!(decode::<BTreeMap<String, u8>>(&bytes_of(&point)).unwrap(), map);
    assert_eq!(decode::<Point>(&bytes_of(&map)).unwrap(), point);
    assert_eq!(decode::<Point>(&bytes_of(&(2, 1))).unwrap(), point);
}

#[test]
fn a_value_of_another_kind_is_named_in_the_error() {
    fn refusal<T: DeserializeOwned + Debug>(value: impl Serialize) -> String {
        decode::<T>(&bytes_of(&value)).unwrap_err().to_string()
    }

    for (message, expected) in [
        (refusal::<Vec<u8>>("a"), "string \"a\", expected a sequence"),
        (refusal::<(u32, String, Size)>(&orders()[0]), "map, expected a tuple of size 3"),
        (refusal::<BTreeMap<u8, u8>>(Size::Small), "string \"Small\", expected a map"),
        (refusal::<Order>(true), "boolean `true`, expected struct Order"),
        (refusal::<Size>(0), "integer `0`, expected enum Size"),
    ] {
        assert!(message.ends_with(expected), "{message}");
    }
}

#[test]
fn a_false_length_is_not_believed() {
    let bytes = [&[tag::SEQUENCE | 31][..], &[0xff; 8]].concat();
    assert!(decode::<Vec<u64>>(&bytes).unwrap_err().to_string().contains("damaged"));
}
