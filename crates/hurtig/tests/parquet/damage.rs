//! Files that are damaged, or past a limit.

use std::{fs, sync::Arc};

use arrow_array::{ArrayRef, Int32Array, StringArray};
use hurtig::{ErrorKind, connectors::Format};

use crate::{Reading, read, reading, save, support::*, write};

#[test]
fn a_file_that_is_cut_off_is_named() {
    let scratch = Scratch::new();
    let whole = fs::read(write(&[reading(1)], &scratch.path("out")).unwrap()).unwrap();
    for length in [0, 3, 4, 8, 100, whole.len() - 1] {
        let error =
            read::<Reading>(scratch.write("cut", &whole[..length]), Format::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_says(error, "cut: it is damaged: it has no footer");
    }
    let headless = scratch.write("cut", &whole[50..]);
    assert_says(read::<Reading>(headless, Format::new()).unwrap_err(), "cut: it is damaged");
}

/// Without checksums, a changed value cannot be told from a right one.
#[test]
fn a_changed_byte_never_loses_rows_silently_or_stops_the_process() {
    let (scratch, rows) = (Scratch::new(), Vec::from_iter((0..40).map(reading)));
    let whole = fs::read(write(&rows, &scratch.path("out")).unwrap()).unwrap();
    for_random(300, (0..whole.len(), 1..=u8::MAX), |(at, bits)| {
        let mut bytes = whole.clone();
        bytes[at] ^= bits;
        match read::<Reading>(scratch.write("changed", bytes), Format::new()) {
            Ok(read) => assert_eq!(read.len(), rows.len()),
            Err(error) => assert_says(error, "changed"),
        }
    });
}

#[test]
fn a_schema_that_is_nested_too_deeply_is_refused() {
    // In Thrift: a version, and a list of 100,001 nodes named `a`, each but the last with one child.
    let nodes = [b"\x48\x01a\x15\x02\x00".repeat(100_000), b"\x48\x01a\x00".to_vec()].concat();
    let footer = [&b"\x15\x02\x19\xFC\xA1\x8D\x06"[..], &nodes, b"\x00"].concat();
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    let error = read::<Reading>(Scratch::new().write("deep", file), Format::new()).unwrap_err();
    assert_says(error, "its columns are nested over 64 levels deep");
}

#[test]
fn a_row_past_the_limit_is_refused_unless_its_column_is_not_read() {
    #[derive(Debug, serde::Serialize, serde::Deserialize)]
    struct Id {
        id: u8,
    }
    let (scratch, long) = (Scratch::new(), "x".repeat((64 << 20) + 1));
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["a", &long, "b"]));
    save(
        &scratch.path("in"),
        vec![("id", Arc::new(Int32Array::from(vec![1, 2, 3]))), ("text", texts)],
        9,
    );
    let error = read::<(u8, String)>(scratch.path("in"), Format::new()).unwrap_err();
    assert_says(error, "row 2 is over the limit of 67108864 bytes");
    assert_eq!(read::<Id>(scratch.path("in"), Format::new()).unwrap().len(), 3);
    assert_says(write(&[(long,)], &scratch.path("out")).unwrap_err(), "over the limit");
}

/// The library would allocate what a page's header says before it finds that untrue.
#[test]
fn a_page_past_a_limit_is_refused_before_it_is_decoded() {
    let scratch = Scratch::new();
    let whole = fs::read(write(&[(vec![7; 9],)], &scratch.path("out")).unwrap()).unwrap();
    // In Thrift: its kind, two sizes, and a struct that starts with its number of values.
    for (header, limit) in [
        (&b"\x15\x00\x15\xFE\xFF\xFF\xFF\x0F\x15\x02\x2C\x15\x02"[..], "268435456 bytes"),
        (b"\x15\x00\x15\x02\x15\x02\x2C\x15\xFE\xFF\xFF\xFF\x0F", "33554432 values"),
        (b"\x15\x04\x15\x02\x15\x02\x4C\x15\xFE\xFF\xFF\xFF\x0F", "33554432 values"),
        (b"\x15\x06\x15\x02\x15\x02\x5C\x15\xFE\xFF\xFF\xFF\x0F", "33554432 values"),
    ] {
        let file = scratch.write("in", [b"PAR1", header, &whole[4 + header.len()..]].concat());
        let error = read::<(Vec<i32>,)>(file, Format::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_says(
            error,
            &format!("a page of column `f0.list.element` is over the limit of {limit}"),
        );
    }
}
