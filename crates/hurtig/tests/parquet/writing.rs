//! What the sink writes, as the Parquet library sees it.

use std::{collections::BTreeMap, fs::File, path::Path};

use hurtig::{
    ErrorKind,
    connectors::{Compression, FileSink, Moment, parquet::Parquet},
};
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    schema::printer::print_schema,
};
use serde::{Deserialize, Serialize};

use crate::{Reading, reading, support::*, write};

fn open(file: &Path) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(file).unwrap()).unwrap()
}

fn rows(file: &Path) -> Vec<String> {
    open(file).into_iter().map(|row| row.unwrap().to_string()).collect()
}

#[test]
fn the_schema_is_that_of_the_type() {
    #[derive(Clone, Serialize, Deserialize)]
    enum Status {
        Paid,
    }
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Order {
        #[serde(alias = "a", alias = "z")]
        order_id: u64,
        time: Option<Moment>,
        price: rust_decimal::Decimal,
        host: std::net::IpAddr,
        status: Status,
        blob: Vec<u8>,
        items: Vec<(i8, Option<f32>)>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        tags: BTreeMap<String, bool>,
    }
    let order = Order {
        order_id: u64::MAX,
        time: None,
        price: "1.50".parse().unwrap(),
        host: [127, 0, 0, 1].into(),
        status: Status::Paid,
        blob: vec![0, 255],
        items: vec![(-1, None), (2, Some(0.5))],
        tags: BTreeMap::new(),
    };
    let scratch = Scratch::new();
    let file = write(&[order], &scratch.path("out")).unwrap();
    assert_eq!(file.extension().unwrap(), "parquet");
    let mut schema = Vec::new();
    print_schema(&mut schema, open(&file).metadata().file_metadata().schema());
    let schema = Vec::from_iter(str::from_utf8(&schema).unwrap().split_whitespace()).join(" ");
    assert_eq!(
        schema,
        "message schema { REQUIRED INT64 orderId (INTEGER(64,false)); \
         OPTIONAL INT64 time (TIMESTAMP(MILLIS,true)); REQUIRED BYTE_ARRAY price (STRING); \
         REQUIRED BYTE_ARRAY host (STRING); REQUIRED BYTE_ARRAY status (STRING); \
         REQUIRED BYTE_ARRAY blob; REQUIRED group items (LIST) { REPEATED group list { \
         REQUIRED group element { REQUIRED INT32 f0 (INTEGER(8,true)); OPTIONAL FLOAT f1; } } } \
         REQUIRED group tags (MAP) { REPEATED group key_value { \
         REQUIRED BYTE_ARRAY key (STRING); REQUIRED BOOLEAN value; } } }"
    );
    assert_eq!(
        rows(&file),
        [concat!(
            r#"{orderId: 18446744073709551615, time: null, price: "1.50", host: "127.0.0.1", "#,
            r#"status: "Paid", blob: [0, 255], items: [{f0: -1, f1: null}, {f0: 2, f1: 0.5}], tags: {}}"#
        )]
    );
}

#[test]
fn what_makes_no_table_is_refused() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Tree {
        children: Vec<Tree>,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Derived {
        id: u8,
        #[serde(skip_deserializing)]
        total: u8,
    }
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let error = write(&[Tree { children: Vec::new() }], &out).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_says(error, "field `children`: Parquet has no type for a type that holds itself");
    assert_says(write(&[1], &out).unwrap_err(), "must be a tuple, or a struct");
    assert_says(write(&[(1, Ok::<u8, u8>(1))], &out).unwrap_err(), "`f1`: Parquet has no type");
    assert_says(write(&[(serde_json::json!(1),)], &out).unwrap_err(), "no fixed type");
    let error = write(&[Derived { id: 1, total: 2 }], &out).unwrap_err();
    assert_says(error, "field `total`: it is written but not read");
    assert_eq!(committed_files(&out).len(), 0);
}

#[test]
fn files_roll_in_their_buckets_with_the_chosen_codec() {
    let (scratch, env) = (Scratch::new(), environment(2));
    let sink = FileSink::new(scratch.path("out"))
        .encoded_as(Parquet::new())
        .compressed(Compression::Zstd)
        .roll_at_size(4_000)
        .bucket_by_key(|own: &Reading| own.sensor.clone());
    env.from_elements((0..7_000).map(reading).collect::<Vec<_>>()).sink_to("out", sink);
    run(env);
    for sensor in (0..7).map(|number| format!("s{number}")) {
        let files = committed_files(scratch.path(&format!("out/{sensor}")));
        assert!(files.len() > 4, "{files:?}");
        let codec = open(&files[0]).metadata().row_group(0).column(0).compression();
        assert_says(codec, "ZSTD");
        let rows: Vec<_> = files.iter().flat_map(|file| rows(file)).collect();
        assert_eq!(rows.iter().filter(|row| row.contains(&format!("\"{sensor}\""))).count(), 1_000);
        assert_eq!(rows.len(), 1_000);
    }
}
