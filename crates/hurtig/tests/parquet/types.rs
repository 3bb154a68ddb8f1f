//! How stored values become fields.

use std::{collections::BTreeMap, sync::Arc};

use arrow_array::{types::Int8Type, *};
use hurtig::{
    Error,
    connectors::{Format, Moment, TextSource, parquet::ParquetSource},
    prelude::*,
};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
};
use serde::{Deserialize, Serialize};

use crate::{Reading, read, save, save_readings, support::*, write};

fn column<T: Data>(values: impl Array + 'static, format: Format) -> Result<Vec<T>, Error> {
    let scratch = Scratch::new();
    save(&scratch.path("in"), vec![("value", Arc::new(values))], 10);
    Ok(read::<(T,)>(scratch.path("in"), format)?.into_iter().map(|(own,)| own).collect())
}

fn one<T: Data>(value: impl Array + 'static) -> Result<T, Error> {
    column(value, Format::new()).map(|mut all| all.remove(0))
}

fn decimal(digits: i128, scale: i8) -> Decimal128Array {
    Decimal128Array::from(vec![digits]).with_precision_and_scale(38, scale).unwrap()
}

#[test]
fn nested_records_come_back_as_they_were() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Nested {
        id: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        time: Option<Moment>,
        grid: Option<Vec<Option<Vec<Option<i16>>>>>,
        by_number: BTreeMap<i32, Option<Inner>>,
        inner: Option<Inner>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Inner {
        pairs: Vec<(String, Option<bool>)>,
        bytes: Option<Vec<u8>>,
        weight: f32,
    }
    let inner = || {
        let fields =
            (vec((".{0,20}", any::<Option<bool>>()), 0..3), option::of(vec(any::<u8>(), 0..3)));
        option::of((fields, -9f32..9.0).prop_map(|((pairs, bytes), weight)| Inner {
            pairs,
            bytes,
            weight,
        }))
    };
    let grid = option::of(vec(option::of(vec(any::<Option<i16>>(), 0..3)), 0..3));
    let record =
        (any::<(u64, Option<i64>)>(), grid, btree_map(any::<i32>(), inner(), 0..3), inner());
    let record = record.prop_map(|((id, time), grid, by_number, inner)| Nested {
        id,
        time: time.map(Moment),
        grid,
        by_number,
        inner,
    });
    for_random(24, vec(record, 1..40), |records| {
        let scratch = Scratch::new();
        let file = write(&records, &scratch.path("out")).unwrap();
        assert_same(&read::<Nested>(&file, Format::new()).unwrap(), &records);

        // Only some of the columns under `inner` and `by_number` are read.
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Weights {
            inner: Option<Weight>,
            by_number: BTreeMap<i64, Option<Weight>>,
        }
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Weight {
            #[serde(rename = "WEIGHT")]
            weight: f64,
        }
        let weight =
            |own: &Option<Inner>| own.as_ref().map(|own| Weight { weight: own.weight.into() });
        let weights = records.iter().map(|own| Weights {
            inner: weight(&own.inner),
            by_number: own
                .by_number
                .iter()
                .map(|(key, own)| ((*key).into(), weight(own)))
                .collect(),
        });
        assert_same(&read::<Weights>(&file, Format::new()).unwrap(), &Vec::from_iter(weights));
    });
}

#[test]
fn a_number_changes_its_type_only_if_it_keeps_its_value() {
    assert_eq!(one::<i64>(UInt8Array::from(vec![200])).unwrap(), 200);
    assert_eq!(one::<u8>(Float64Array::from(vec![12.0])).unwrap(), 12);
    assert_eq!(one::<f64>(Int64Array::from(vec![1 << 60])).unwrap(), (1_i64 << 60) as f64);
    assert_eq!(one::<f32>(Float64Array::from(vec![21.1])).unwrap(), 21.1);
    assert_eq!(one::<f64>(decimal(-1_999, 2)).unwrap(), -19.99);
    assert_eq!(one::<f64>(decimal(21 * 10_i128.pow(17), 18)).unwrap(), 2.1);
    assert_eq!(one::<i32>(decimal(1_200, 2)).unwrap(), 12);
    assert_eq!(one::<String>(decimal(-5, 3)).unwrap(), "-0.005");
    assert_eq!(one::<String>(Int32Array::from(vec![7])).unwrap(), "7");
    assert_eq!(one::<rust_decimal::Decimal>(decimal(1_050, 2)).unwrap().to_string(), "10.50");
    for (error, problem) in [
        (one::<u8>(Int32Array::from(vec![256])).err(), "integer `256`, expected u8"),
        (one::<i64>(UInt64Array::from(vec![u64::MAX])).err(), "expected i64"),
        (one::<i64>(Float64Array::from(vec![1.5])).err(), "`1.5` is not a whole number"),
        (one::<i64>(Float64Array::from(vec![f64::NAN])).err(), "`NaN` is not a whole number"),
        (one::<i64>(decimal(150, 2)).err(), "`1.50` is not a whole number"),
        (one::<f64>(Int64Array::from(vec![(1 << 53) + 1])).err(), "would be rounded in an `f64`"),
        (one::<f32>(Int32Array::from(vec![(1 << 24) + 1])).err(), "would be rounded in an `f32`"),
        (one::<f32>(Float64Array::from(vec![1e300])).err(), "would be rounded"),
        (one::<f64>(decimal(10_i128.pow(20) + 1, 2)).err(), "would be rounded"),
        (one::<f64>(StringArray::from(vec!["1.234"])).err(), "is text, not a number"),
        (
            one::<String>(StringArray::from(vec![None::<&str>])).err(),
            "null; make the field an `Option`",
        ),
    ] {
        let error = error.unwrap();
        assert_says(&error, "in:1: column `value`: ");
        assert_says(error, problem);
    }
}

#[test]
fn a_timestamp_of_any_unit_is_a_moment() {
    let utc = |count| TimestampMicrosecondArray::from(vec![count]).with_timezone("Asia/Tokyo");
    assert_eq!(one::<Moment>(utc(-1)).unwrap(), Moment(-1));
    assert_eq!(one::<String>(utc(1_500_001)).unwrap(), "1970-01-01T00:00:01.500001Z");
    assert_says(one::<i64>(utc(1)).unwrap_err(), "make the field a `Moment`");
    let seconds = || TimestampSecondArray::from(vec![2]).with_timezone("UTC");
    assert_eq!(one::<Moment>(seconds()).unwrap(), Moment(2_000));
    let by_seconds = || Format::new().time_format("%s");
    assert_eq!(column::<Moment>(seconds(), by_seconds()).unwrap(), [Moment(2_000)]);
    assert_eq!(column::<Moment>(Int32Array::from(vec![2]), by_seconds()).unwrap(), [Moment(2_000)]);
    assert_eq!(
        one::<Moment>(StringArray::from(vec!["1970-01-01 01:00:02+01:00"])).unwrap().0,
        2_000
    );

    let (local, east) =
        (|| TimestampNanosecondArray::from(vec![1_999_999]), || Format::new().time_zone("+01:00"));
    assert_says(one::<Moment>(local()).unwrap_err(), "give its zone with `Format::time_zone`");
    assert_eq!(column::<Moment>(local(), east()).unwrap(), [Moment(1 - 3_600_000)]);
    assert_eq!(column::<Moment>(Date32Array::from(vec![1]), east()).unwrap(), [Moment(82_800_000)]);
    assert_eq!(one::<String>(Date32Array::from(vec![-1])).unwrap(), "1969-12-31");
}

#[test]
fn columns_match_fields_as_a_header_does() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Status {
        InTransit,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Parcel {
        parcel_id: u32,
        status: Status,
        note: Option<String>,
    }
    let scratch = Scratch::new();
    let (path, id) = (scratch.path("in"), || Arc::new(Int64Array::from(vec![4])) as ArrayRef);
    let status = || Arc::new(DictionaryArray::<Int8Type>::from_iter(["IN_TRANSIT"])) as ArrayRef;
    save(&path, vec![("STATUS", status()), ("extra", id()), (" Parcel ID ", id())], 10);
    let parcel = Parcel { parcel_id: 4, status: Status::InTransit, note: None };
    assert_eq!(read::<Parcel>(&path, Format::new()).unwrap(), [parcel]);
    let all = read::<serde_json::Value>(&path, Format::new()).unwrap();
    assert_eq!(all, [serde_json::json!({"STATUS": "IN_TRANSIT", "extra": 4, " Parcel ID ": 4})]);
    assert_says(read::<(u8, u8)>(&path, Format::new()).unwrap_err(), "the tuple has 2 fields");

    for (columns, problem) in [
        (
            vec![("status", status()), ("id", id())],
            "it has no column `parcel_id`, only `status`, `id`",
        ),
        (
            vec![("parcelId", id()), ("Parcel ID", id())],
            "`parcelId` and `Parcel ID` both mean `parcel_id`",
        ),
        (vec![("x", id())], "none of its columns is a field"),
    ] {
        save(&path, columns, 10);
        let env = environment(2);
        let letters = env.side_output("bad");
        let format = Format::new().dead_letters_to(letters);
        env.read_parquet::<Parcel>(ParquetSource::file(&path), format)
            .side_output(letters)
            .discard();
        assert_says(failure(env), problem);
    }
}

#[test]
fn a_bad_row_is_a_dead_letter_with_its_place() {
    let (scratch, env) = (Scratch::new(), environment(3));
    let path = scratch.path("in");
    let numbers =
        Int32Array::from_iter_values((1..=5_000).map(|n| if n == 4_321 { -1 } else { n }));
    let names = StringArray::from_iter_values(vec!["a\"b"; 5_000]);
    save(&path, vec![("n", Arc::new(numbers)), ("name", Arc::new(names))], 700);
    let letters = env.side_output("bad");
    let format = Format::new().dead_letters_to(letters);
    let rows = env.read_parquet::<(u32, String)>(ParquetSource::file(&path), format);
    let (bad, good) =
        (rows.side_output(letters).map(|own| own.to_string()).collect(), rows.collect());
    run(env);
    assert_eq!(good.take().len(), 4_999);
    let problem = "column `n`: invalid value: integer `-1`, expected u32";
    assert_eq!(bad.take(), [format!("{path}:4321\t{problem}\t{}", r#"{"n":-1,"name":"a\"b"}"#)]);
}

#[test]
fn the_readers_of_text_and_of_parquet_name_each_other() {
    let scratch = Scratch::new();
    save_readings(&scratch.path("in"), 0..100, 10);
    for format in [Format::new(), Format::json_lines(), Format::csv().without_header()] {
        let env = environment(2);
        env.read_records::<Reading>(TextSource::file(scratch.path("in")), format).discard();
        assert_says(failure(env), "it is a Parquet file; read it with `read_parquet`");
    }
    let error = read::<Reading>(scratch.write("text", "sensor,time\n"), Format::new()).unwrap_err();
    assert_says(error, "it is not a Parquet file; read CSV and JSON Lines with `read_records`");
}
