//! Subfolders by key and by time.

use std::{collections::BTreeMap, fs, path::Path};

use hurtig::{ErrorKind, connectors::FileSink, prelude::*, testing::TestDriver};
use walkdir::WalkDir;

use crate::support::*;

/// The text in each folder under `root` that holds files, hidden or not.
fn buckets(root: &str) -> BTreeMap<String, String> {
    let mut buckets = BTreeMap::<_, String>::new();
    for entry in WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap) {
        if let Ok(text) = fs::read_to_string(entry.path()) {
            let bucket = entry.path().parent().unwrap().strip_prefix(root).unwrap();
            *buckets.entry(bucket.to_str().unwrap().to_owned()).or_default() += &text;
        }
    }
    buckets
}

fn write_keys(keys: &[&str], path: &str) -> Result<(), hurtig::Error> {
    let env = environment(1);
    let sink = FileSink::new(path).overwrite().bucket_by_key(String::clone);
    env.from_elements(keys.iter().map(|&key| key.to_owned())).sink_to("out", sink);
    outcome(env).map(drop)
}

#[test]
fn any_key_has_a_visible_folder_of_its_own_inside_the_output() {
    let (scratch, long) = (Scratch::new(), "å".repeat(200));
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let named = [
        ("país=NO", "país=NO"),
        ("", "%"),
        ("%", "%25"),
        (".", "%2E"),
        ("%2E", "%252E"),
        ("..", "%2E."),
        ("../up", "%2E.%2Fup"),
        (".inprogress", "%2Einprogress"),
        ("_a_", "%5Fa_"),
        ("a\0\tb", "a%00%09b"),
    ];
    let keys = [&named.map(|(key, _)| key)[..], &[&long_a, &long_b]].concat();
    write_keys(&keys, &scratch.path("out")).unwrap();
    let mut buckets = buckets(&scratch.path("out"));
    for (key, name) in named {
        assert_eq!(buckets.remove(name), Some(format!("{key}\n")));
    }
    assert!(buckets.keys().all(|name| name.starts_with("ååå") && name.len() <= 255));
    assert_eq!(sorted(buckets.into_values()), [long_a + "\n", long_b + "\n"]);
    assert_eq!(scratch.names(), ["out"]);
}

#[test]
fn event_time_and_keys_nest() {
    let (env, scratch) = (environment(1), Scratch::new());
    let sink = FileSink::new(scratch.path("out")).bucket_by_event_time("%Y-%m-%d/at %H.%M.%S");
    env.from_elements([-1, 951_782_399_998, 951_782_399_999, 951_782_400_000])
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&time| time)
        .sink_to("out", sink.bucket_by_key(|time: &i64| time % 2));
    run(env);
    let expected = [
        ("1969-12-31/at 23.59.59/-1", "-1\n"),
        ("2000-02-28/at 23.59.59/0", "951782399998\n"),
        ("2000-02-28/at 23.59.59/1", "951782399999\n"),
        ("2000-02-29/at 00.00.00/0", "951782400000\n"),
    ];
    assert_eq!(buckets(&scratch.path("out")), expected.map(|(a, b)| (a.into(), b.into())).into());
}

#[test]
fn processing_time_is_the_jobs_clock() {
    let (driver, scratch) = (TestDriver::new(), Scratch::new());
    let (input, numbers) = driver.input("numbers");
    numbers.sink_to("out", FileSink::new(scratch.path("out")).bucket_by_processing_time("%H"));
    let mut job = driver.start().unwrap();
    for hour in [1, 2] {
        job.set_clock(hour * 3_600_000).unwrap();
        input.push(hour);
    }
    job.finish().unwrap();
    let expected = [("01", "1\n"), ("02", "2\n")];
    assert_eq!(buckets(&scratch.path("out")), expected.map(|(a, b)| (a.into(), b.into())).into());
}

#[test]
fn a_time_that_cannot_be_written_is_refused() {
    for (format, expected) in [("%Y/%q", "cannot bucket by `%q`"), ("%Y", "it has no timestamp")] {
        let (env, scratch) = (environment(1), Scratch::new());
        let sink = FileSink::new(scratch.path("out")).bucket_by_event_time(format);
        env.from_elements([1]).sink_to("out", sink);
        let error = failure(env);
        assert_eq!((error.kind(), scratch.names().len()), (ErrorKind::Invalid, 0));
        assert_says(error, expected);
    }
}

#[test]
fn overwriting_removes_old_buckets_and_nothing_else() {
    let scratch = Scratch::new();
    let path = scratch.path("out");
    write_keys(&["a", "b"], &path).unwrap();
    write_keys(&["b", "c"], &path).unwrap();
    assert_eq!(names(&path), ["b", "c"]);
    assert_eq!(Vec::from_iter(buckets(&path).into_values()), ["b\n", "c\n"]);

    let photo = scratch.write("out/2020/1", "a photo");
    assert_says(write_keys(&["d"], &path).unwrap_err(), "it holds `2020/1`, which is not output");
    assert!(Path::new(&photo).exists());
}

#[test]
fn more_buckets_than_a_process_may_open_get_one_file_each() {
    if let Some(path) = child_argument() {
        let env = environment(1);
        let sink = FileSink::new(path).bucket_by_key(|n: &u32| n % 100);
        env.from_elements(0..10_000).sink_to("out", sink);
        run(env);
        return;
    }
    let scratch = Scratch::new();
    let child = this_test(&scratch.path("out"));
    let ending = Process::start(&mut with_limit("ulimit -n 32", &child)).finish();
    assert_eq!(ending.code, Some(0), "{}", ending.stderr);
    for bucket in 0..100 {
        let folder = scratch.path(&format!("out/{bucket}"));
        assert_eq!((names(&folder).len(), committed_lines(&folder).len()), (1, 100));
    }
}
