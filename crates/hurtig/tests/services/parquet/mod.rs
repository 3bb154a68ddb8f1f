//! Parquet that pyarrow writes is read, and pyarrow reads ours.

use std::{collections::BTreeMap, fs, path::Path, sync::LazyLock};

use hurtig::{
    Error,
    connectors::{
        Compression, FileSink, Format, Moment,
        parquet::{Parquet, ParquetSource},
    },
    prelude::*,
};
use serde::{Deserialize, Serialize};
use xtask::{S3, python};

use crate::support::*;

const NOON: Moment = Moment(1_772_366_400_000);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    sensor_id: String,
    time: Moment,
    celsius: f64,
    note: Option<String>,
}

static READINGS: LazyLock<Vec<Reading>> = LazyLock::new(|| {
    let reading = |number| Reading {
        sensor_id: format!("s{}", number % 7),
        time: Moment(number),
        celsius: number as f64 / 4.0,
        note: (number % 3 == 0).then(|| format!("note {number}")),
    };
    (0..30_000).map(reading).collect()
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    items: Vec<Item>,
    counts: Option<BTreeMap<String, Option<u32>>>,
    point: (f32, f32),
    total: f64,
    digest: Vec<u8>,
    nothing: Option<Moment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    name: String,
    price: rust_decimal::Decimal,
}

fn orders() -> [Order; 2] {
    let first = Order {
        items: vec![Item { name: "tea".into(), price: "3.50".parse().unwrap() }],
        counts: Some([("a".into(), Some(1)), ("b".into(), None)].into()),
        point: (1.0, 2.0),
        total: -12.5,
        digest: vec![0, 255],
        nothing: None,
    };
    let (point, digest) = ((3.0, 4.0), b"ab".into());
    [first, Order { items: Vec::new(), counts: None, point, total: 7.0, digest, nothing: None }]
}

fn from_pyarrow() -> Scratch {
    let scratch = Scratch::new();
    xtask::run(python().args(["-c", include_str!("write.py"), &scratch.path("")]));
    scratch
}

fn read<T: Data>(
    env: Environment,
    path: impl AsRef<Path>,
    format: Format,
) -> Result<Vec<T>, Error> {
    let records = env.read_parquet(ParquetSource::file(path), format).collect();
    outcome(env).map(|_| records.take())
}

fn local<T: Data>(path: impl AsRef<Path>) -> Result<Vec<T>, Error> {
    read(environment(3), path, Format::new())
}

#[test]
fn files_of_pyarrow_are_read() {
    let scratch = from_pyarrow();
    let files = committed_files(scratch.path("readings"));
    assert_eq!(files.len(), 11);
    for file in files {
        println!("{}", file.display());
        assert_same(&local::<Reading>(file).unwrap(), &READINGS);
    }
    assert_same(
        &local::<Order>(scratch.path("nested")).unwrap(),
        &[orders(), orders(), orders()].concat(),
    );

    let deep = local::<serde_json::Value>(scratch.path("deep")).unwrap();
    assert_eq!(deep[0].pointer(&"/a".repeat(64)).unwrap(), 1);

    type Times = (Moment, Moment, Moment, Moment, Moment, Moment, String);
    assert_says(local::<Times>(scratch.path("times")).unwrap_err(), "times:1: column `local`");
    let times =
        read::<Times>(environment(1), scratch.path("times"), Format::new().time_zone("+01:00"));
    let midnight = Moment(NOON.0 - 13 * 3_600_000);
    assert_eq!(times.unwrap(), [(NOON, NOON, NOON, NOON, NOON, midnight, "12:30:00".into())]);
    let far = local::<(Moment,)>(scratch.path("far")).unwrap();
    assert_eq!(far, [(Moment(-62_135_596_800_000),), (Moment(253_402_214_400_000),)]);

    let mut bytes = fs::read(scratch.path("readings/checked")).unwrap();
    let at = bytes.windows(10).position(|own| own == b"note 15000").unwrap();
    bytes[at] = b'v';
    let error = local::<Reading>(scratch.write("changed", bytes)).unwrap_err();
    assert_says(&error, "changed: it is damaged");
    assert_says(error, "checksum");
}

#[test]
fn pyarrow_reads_our_files() {
    const SHOW: &str = "
import sys, pyarrow.parquet as pq
table = pq.read_table(sys.argv[1])
print(table.num_rows, *(f'{own.name}:{own.type}:{own.nullable}' for own in table.schema))
print(*table.slice(table.num_rows - 2).to_pylist(), sep='\\n')";
    let scratch = Scratch::new();
    let show = |name| xtask::run(python().args(["-c", SHOW, &scratch.path(name)]));
    let sink = |name| scratch.path(name);
    let env = environment(1);
    let zstd =
        FileSink::new(sink("readings")).encoded_as(Parquet::new()).compressed(Compression::Zstd);
    env.from_elements(READINGS.clone()).sink_to("readings", zstd.roll_at_size(100_000));
    env.from_elements(orders())
        .sink_to("orders", FileSink::new(sink("orders")).encoded_as(Parquet::new()));
    run(env);

    let shown = show("readings");
    assert_says(
        &shown,
        "30000 sensor_id:string:False time:timestamp[ms, tz=UTC]:False celsius:double:False note:string:True",
    );
    assert_says(
        &shown,
        "{'sensor_id': 's4', 'time': datetime.datetime(1970, 1, 1, 0, 0, 29, 999000, tzinfo=",
    );
    assert_says(&shown, "'celsius': 7499.75, 'note': None}");
    assert_eq!(
        Vec::from_iter(show("orders").lines().skip(1)),
        [
            "{'items': [{'name': 'tea', 'price': '3.50'}], 'counts': [('a', 1), ('b', None)], \
             'point': {'f0': 1.0, 'f1': 2.0}, 'total': -12.5, 'digest': b'\\x00\\xff', 'nothing': None}",
            "{'items': [], 'counts': None, 'point': {'f0': 3.0, 'f1': 4.0}, 'total': 7.0, \
             'digest': b'ab', 'nothing': None}",
        ]
    );
}

#[test]
fn files_in_a_store_are_read_by_a_pattern() {
    const UPLOAD: &str = "
import sys, boto3
s3 = boto3.client('s3')
s3.create_bucket(Bucket='tables')
for name in ['none', 'v1']:
    s3.upload_file(f'{sys.argv[1]}/{name}', 'tables', f'readings/{name}.parquet')
s3.put_object(Bucket='tables', Key='readings/notes.txt', Body=b'not a table')";
    let (s3, scratch) = (S3::start(), from_pyarrow());
    xtask::run(s3.python().args(["-c", UPLOAD, &scratch.path("readings")]));
    let endpoint = s3.endpoint();
    let settings = [
        ("s3.endpoint", &*endpoint),
        ("s3.region", S3::REGION),
        ("s3.access-key", S3::ACCESS_KEY),
        ("s3.secret-key", S3::SECRET_KEY),
    ];
    let rows =
        read::<Reading>(configured(2, &settings), "s3://tables/readings/*.parquet", Format::new());
    assert_same(&rows.unwrap(), &[&READINGS[..], &READINGS].concat());
}
