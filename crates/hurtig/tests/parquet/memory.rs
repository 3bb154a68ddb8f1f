//! Memory stays flat. Each job runs in a process of its own, and would need 400 MB if it did not.

use std::{fs, sync::Arc};

use arrow_array::{DictionaryArray, FixedSizeBinaryArray, Int8Array, StringArray};
use hurtig::connectors::{
    FileSink, Format,
    parquet::{Parquet, ParquetSource},
};
use serde_bytes::ByteBuf;

use crate::{save, support::*};

const FLAT_BYTES: usize = 250 << 20;

fn assert_flat() {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
    let peak = peak.parse::<usize>().unwrap() << 10;
    assert!(peak < FLAT_BYTES, "the process took {} MiB", peak >> 20);
}

fn in_child(argument: &str) {
    let ending = Process::start(&mut this_test(argument)).finish();
    assert_eq!(ending.code, Some(0), "{}", ending.stderr);
}

#[test]
fn with_many_buckets() {
    let Some(folder) = child_argument() else {
        let scratch = Scratch::new();
        in_child(&scratch.path("out"));
        assert_eq!(names(scratch.path("out")).len(), 5_000);
        let rows = crate::read::<(u32, String)>(scratch.path("out/77"), Format::new()).unwrap();
        return assert_eq!(
            Vec::from_iter(rows.iter().map(|row| row.0)),
            Vec::from_iter((77..40_000).step_by(5_000))
        );
    };
    let env = environment(1);
    let sink = FileSink::new(folder).encoded_as(Parquet::new());
    env.generate(|_, _| 0..40_000_u32)
        .map(|number| (number, "x".repeat(10_000)))
        .sink_to("out", sink.bucket_by_key(|row: &(u32, String)| row.0 % 5_000));
    run(env);
    assert_flat();
}

#[test]
fn with_a_large_row_group_or_a_long_value_in_a_dictionary() {
    let Some(folder) = child_argument() else {
        let scratch = Scratch::new();
        let distinct = (0..100_000_u32).map(|number| number.to_le_bytes().repeat(1_000));
        let distinct = FixedSizeBinaryArray::try_from_iter(distinct).unwrap();
        save(&scratch.path("in/a"), vec![("value", Arc::new(distinct))], 1 << 20);
        let long = Arc::new(StringArray::from(vec!["x".repeat(100_000)]));
        let same = DictionaryArray::new(Int8Array::from(vec![0; 4_000]), long);
        save(&scratch.path("in/b"), vec![("value", Arc::new(same))], 1 << 20);
        return in_child(&scratch.path("in"));
    };
    let env = environment(2);
    let rows = env.read_parquet::<(ByteBuf,)>(ParquetSource::file(folder), Format::new());
    let lengths = rows.key_by(|_| 0).into_stream().map(|(own,)| own.len()).collect();
    run(env);
    assert_eq!(lengths.take().iter().sum::<usize>(), 800_000_000);
    assert_flat();
}
