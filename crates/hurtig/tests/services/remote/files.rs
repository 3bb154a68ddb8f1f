//! Reading and writing files.

use std::{
    fs,
    io::{self, Read, Write},
    sync::Once,
    time::Duration,
};

use hurtig::{
    Error, ErrorKind,
    connectors::{
        FileSink, Format, TextFileSink,
        parquet::{Parquet, ParquetSource},
    },
    prelude::*,
    storage::Location,
};
use xtask::S3;

use super::store::Store;
use crate::support::*;

super::on_both_stores! {
    folders_and_patterns_are_read_and_cached_as_local_ones_are
    output_is_published_whole_and_never_mixed_with_older_output
    write_as_text_works_for_a_bounded_job
    write_as_text_publishes_at_savepoints
    parquet_is_written_and_read
    a_watched_folder_gives_each_new_file_once
    a_file_that_is_replaced_while_it_is_read_is_an_error
    a_restart_reads_on_in_a_file_that_was_replaced_past_its_place
}

fn lines_at(store: &Store, name: &str) -> Result<Vec<String>, Error> {
    let env = store.environment(2, &[]);
    let lines = env.read_text_file(store.address(name)).collect();
    outcome(env).map(|_| lines.take())
}

fn folders_and_patterns_are_read_and_cached_as_local_ones_are(store: Store) {
    let scratch = Scratch::new();
    let long: Vec<_> =
        (0..60_000).map(|line| format!("{line} {}", "x".repeat(line % 200))).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"zipped\n").unwrap();
    scratch.write("in/text/a", long.join("\r\n"));
    scratch.write("in/text/b/1.GZ", gzip.finish().unwrap());
    scratch.write("in/text/b.txt", utf16("blå", u16::to_le_bytes));
    scratch.write("in/text/c 50%+ #1.txt", "odd name");
    for name in ["empty", "_SUCCESS", ".hidden/x"] {
        scratch.write(&format!("in/text/{name}"), if name == "empty" { "" } else { "hidden" });
    }
    scratch.write("in/rows.csv", "Sales\n\nB;A\n1,5;\"x\ny\"\n");
    store.upload(&scratch.path("in"), "in");

    let expected = [long, ["zipped", "blå", "odd name"].map(Into::into).into()].concat();
    assert_same(&lines_at(&store, "in/text").unwrap(), &expected);
    assert_eq!(lines_at(&store, "in/text/b.txt").unwrap(), ["blå"]);
    assert_eq!(lines_at(&store, "in/**/*.TXT").unwrap(), ["blå", "odd name"]);
    assert_eq!(lines_at(&store, "in/t*/[b]").unwrap(), ["zipped"]);
    assert_eq!(lines_at(&store, "in/text/[B]*").unwrap(), ["zipped", "blå"]);
    assert_eq!(lines_at(&store, "in/text/.h*/*").unwrap(), ["hidden"]);
    let missing = format!("cannot read {}: nothing", store.address("in/tex"));
    assert_says(lines_at(&store, "in/tex").unwrap_err(), &missing);
    assert_says(lines_at(&store, "in/*.json").unwrap_err(), "nothing matches it");

    #[derive(serde::Serialize, serde::Deserialize, Debug, PartialEq)]
    struct Row {
        a: String,
        b: f64,
    }
    let env = store.environment(2, &[]);
    let rows =
        env.read_records::<Row>(TextSource::file(store.address("in/rows.csv")), Format::new());
    let rows = rows.collect();
    let file = env.register_cached_file("file", store.address("in/rows.csv"));
    let folder = env.register_cached_file("folder", store.address("in"));
    let local = scratch.path("in");
    let same =
        env.from_elements(["text/a", "text/empty", "text/b/1.GZ", "rows.csv"].map(String::from));
    let same = same.process("compare", move |rt| {
        let (file, folder) = (rt.cached_file(file)?.to_owned(), rt.cached_file(folder)?.to_owned());
        let local = local.clone();
        Ok(each(move |name: String, _, out| {
            let cached = if name == "rows.csv" { file.clone() } else { folder.join(&name) };
            emit(out, fs::read(cached)? == fs::read(format!("{local}/{name}"))?)
        }))
    });
    let same = same.collect();
    run(env);
    assert_eq!(rows.take(), [Row { a: "x\ny".into(), b: 1.5 }]);
    assert_eq!(same.take(), [true; 4]);

    let env = store.environment(1, &[]);
    env.register_cached_file("rules", store.address("absent"));
    env.from_elements([1]).discard();
    assert_says(failure(env), &format!("cannot cache {} as `rules`", store.address("absent")));
}

fn output_is_published_whole_and_never_mixed_with_older_output(store: Store) {
    // One bucket is large enough to be sent in parts.
    let line = |n: u32| format!("{n} {}", "x".repeat(if n.is_multiple_of(3) { 9_000 } else { 1 }));
    let write = |count: u32, overwrite: &str, fails: bool| {
        let env = store.environment(2, &[("fs.overwrite-files", overwrite)]);
        let bucket = |line: &String| if line.len() > 100 { "long" } else { "a/b: %" };
        let sink = FileSink::new(store.address("out")).bucket_by_key(bucket).roll_at_size(9 << 20);
        let check = move |n| if fails && n == count - 1 { Err("no".into()) } else { Ok(line(n)) };
        env.from_elements(0..count).try_map(check).sink_to("out", sink).set_parallelism(1);
        outcome(env)
    };
    let check = |count: u32| {
        let copy = store.download("out");
        let lines =
            ["long", "a%2Fb%3A %25"].map(|own| committed_lines(copy.path(&format!("all/{own}"))));
        assert_same(&sorted(lines.concat()), &sorted((0..count).map(line)));
        assert_eq!(names(copy.path("all/.inprogress")), [""; 0]);
    };
    write(4_000, "false", false).unwrap();
    let first = store.visible("out");
    assert_says(write(9, "false", false).unwrap_err(), "it already has output");
    write(4_000, "true", true).unwrap_err();
    assert_eq!(store.visible("out"), first);
    check(4_000);
    write(9, "true", false).unwrap();
    check(9);

    store.location("out/notes.txt").write(b"mine").unwrap();
    assert_says(write(9, "true", false).unwrap_err(), "it holds `notes.txt`");
}

fn write_as_text_works_for_a_bounded_job(store: Store) {
    let write = |parallelism, settings: &[_]| {
        let env = store.environment(parallelism, settings);
        env.from_elements(1..=4).write_as_text(store.address("out"));
        outcome(env).map(|_| sorted(lines_at(&store, "out").unwrap()))
    };
    assert_eq!(write(1, &[]).unwrap(), ["1", "2", "3", "4"]);
    assert_says(write(1, &[]).unwrap_err(), "it already has output");
    // With five, a file is empty.
    for parallelism in [3, 5, 1] {
        assert_eq!(
            write(parallelism, &[("fs.overwrite-files", "true")]).unwrap(),
            ["1", "2", "3", "4"]
        );
    }
    let state = store.address("state");
    assert_says(
        write(1, &[("execution.checkpointing.dir", &state)]).unwrap_err(),
        "use `FileSink`",
    );
}

fn write_as_text_publishes_at_savepoints(store: Store) {
    store.location("out").write(b"old").unwrap();
    let (env, scratch, log) = (store.environment(2, &[]), Scratch::new(), Log::default());
    let seen = log.clone();
    let slowly = move |n| {
        seen.add("record");
        std::thread::sleep(Duration::from_millis(1));
        n
    };
    let numbers = env.generate(|index, count| (index as u64..1 << 40).step_by(count)).map(slowly);
    numbers.sink_to("out", TextFileSink::new(store.address("out")).overwrite());
    let job = start(env);
    wait_until("a record is written", || log.count("record") > 0);
    job.savepoint(scratch.path("")).unwrap();
    assert_eq!(store.visible("out"), ["1", "2"]);
    job.stop_with_savepoint(scratch.path("")).unwrap();
    wait(job).unwrap();
    assert_eq!(lines_at(&store, "out").unwrap().len(), log.count("record"));
}

fn parquet_is_written_and_read(store: Store) {
    #[derive(serde::Serialize, serde::Deserialize, Clone, Debug, PartialEq)]
    struct Row {
        id: u64,
        noise: String,
    }
    // The first file is too large to come with one request.
    let rows = Vec::from_iter((0..30_000).map(|id| Row { id, noise: format!("{:x}", mix(id, 0)) }));
    let env = store.environment(1, &[]);
    let sink = FileSink::new(store.address("out")).encoded_as(Parquet::new());
    env.from_elements(rows.clone()).sink_to("out", sink);
    run(env);
    assert!(store.location("out").files().unwrap().iter().any(|file| file.size() > 300_000));

    const SUM: &str = "
import sys, pyarrow.parquet as pq
print(sum(pq.read_table(sys.argv[1])['id'].to_pylist()))";
    let copy = store.download("out");
    let sum = xtask::run(xtask::python().args(["-c", SUM, &copy.path("all")]));
    assert_eq!(sum.trim(), rows.iter().map(|row| row.id).sum::<u64>().to_string());

    let env = store.environment(3, &[]);
    let source = ParquetSource::file(store.address("out/*.parquet"));
    let read = env.read_parquet::<Row>(source, Format::new()).collect();
    run(env);
    assert_same(&read.take(), &rows);
}

fn a_watched_folder_gives_each_new_file_once(store: Store) {
    let state = store.address("state");
    let watch = || {
        let interval = ("execution.checkpointing.interval", "20ms");
        let env = store.environment(2, &[("execution.checkpointing.dir", &state), interval]);
        let source = TextSource::file(store.address("in")).watch(Duration::from_millis(20));
        let lines = env.read_text(source).lines().collect();
        (start(env), lines)
    };
    let env = store.environment(1, &[("execution.checkpointing.dir", &state)]);
    let all = TextSource::file(store.address("*")).watch(Duration::from_millis(20));
    env.read_text(all).lines().discard();
    assert_says(failure(env), "is inside the input");
    for round in 0..2 {
        let (job, lines) = watch();
        for name in [format!("b{round}"), format!("a{round}")] {
            store.location(&format!("in/{name}")).write(name.as_bytes()).unwrap();
            assert_eq!(next_records(&lines, 1), [name]);
        }
        store.location(&format!("in/b{round}")).remove_file().unwrap();
        cancel(job);
        assert_eq!(lines.take(), [""; 0]);
    }
}

fn a_file_that_is_replaced_while_it_is_read_is_an_error(store: Store) {
    let location = store.location("in");
    for size in [1 << 19, 1 << 20, 1 << 21] {
        location.write(&vec![b'a'; 1 << 20]).unwrap();
        let mut reader = location.file().unwrap().unwrap().read_from(0).unwrap();
        location.write(&vec![b'b'; size]).unwrap();
        let mut read = Vec::new();
        assert_says(reader.read_to_end(&mut read).unwrap_err(), "replaced");
        assert!(!read.contains(&b'b') && io::copy(&mut reader, &mut io::sink()).is_err());
    }

    // Readers of a file's start share one request, and its error.
    let file = location.file().unwrap().unwrap();
    location.remove_file().unwrap();
    let moved = location.rename(&store.location("moved"));
    assert_eq!(moved.unwrap_err().kind(), io::ErrorKind::NotFound);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            let kind = || file.read_from(0).err().map(|error| error.kind());
            scope.spawn(move || assert_eq!(kind(), Some(io::ErrorKind::NotFound)));
        }
    });
}

#[test]
fn a_file_in_hdfs_may_grow_while_it_is_read() {
    let location = Store::hdfs("growing").location("in");
    let bytes = Vec::from_iter((0..1 << 21).map(|at| mix(at, 0) as u8));
    location.write(&bytes[..1 << 20]).unwrap();
    let file = location.file().unwrap().unwrap();
    let readers = [0, 262_100, 500_000].map(|at| (at, file.read_from(at as u64).unwrap()));
    location.write(&bytes).unwrap();
    for (at, mut reader) in readers {
        let mut read = Vec::new();
        reader.read_to_end(&mut read).unwrap();
        assert!(read == bytes[at..1 << 20]);
    }
}

fn a_restart_reads_on_in_a_file_that_was_replaced_past_its_place(store: Store) {
    let (scratch, replaced) = (Scratch::new(), Once::new());
    let (first, last) = (store.location("in/a"), store.location("in/z"));
    first.write(b"first\n").unwrap();
    last.write(b"wrong\n").unwrap();
    let env = store.environment(
        1,
        &[
            ("execution.checkpointing.dir", &scratch.path("state")),
            ("restart-strategy.type", "fixed-delay"),
            ("restart-strategy.fixed-delay.attempts", "2"),
            ("restart-strategy.fixed-delay.delay", "1ms"),
        ],
    );
    // Operators open after the files have been listed, and before any is read.
    let lines = env.read_text_file(store.address("in")).process("replace", move |_| {
        replaced.call_once(|| last.write(b"right\n").unwrap());
        Ok(each(|line: String, _, out| emit(out, line)))
    });
    let lines = lines.collect();
    run(env);
    assert_eq!(lines.take(), ["first", "right"]);
}

#[test]
fn input_is_not_overwritten_under_another_scheme() {
    let (store, scratch) = (Store::s3("schemes"), Scratch::new());
    store.location("data/part-1").write(b"a\n").unwrap();
    let env = store.environment(1, &[("execution.checkpointing.dir", &scratch.path("state"))]);
    let sink = FileSink::new(store.address("data").replace("s3:", "s3a:")).overwrite();
    env.read_text_file(store.address("data")).sink_to("out", sink);
    assert_says(failure(env), "it is input of the job");
}

#[test]
fn mistakes_in_an_hdfs_address_are_told_briefly() {
    let store = Store::hdfs("mistakes");
    let error = store.location("a:b").write(b"").unwrap_err().to_string();
    assert!(error.contains("Invalid path") && !error.contains(".java"), "{error}");
    let error = Location::new("hdfs://unnamed/x", &store.config(&[])).unwrap_err();
    assert_says(error, "`hdfs://host:port`");
}

#[test]
fn a_wrong_key_or_bucket_is_named_and_no_secret_is_shown() {
    let store = Store::s3("secrets");
    let read = |address: &str, settings: &[_]| {
        let env = store.environment(1, settings);
        let source = TextSource::file(address);
        let sinks = (FileSink::<u8>::new(address), TextFileSink::new(address));
        let mut shown = format!("{source:?} {sinks:?} {:?}", store.config(settings));
        env.read_text(source).lines().discard();
        shown += &env.execution_plan().unwrap();
        let error = failure(env);
        for secret in ["hunter2", S3::SECRET_KEY] {
            assert!(!format!("{shown} {error}").contains(secret), "{shown} {error}");
        }
        error
    };
    let error = read(&store.address("in"), &[("s3.secret-key", "hunter2")]);
    assert_says(&error, "SignatureDoesNotMatch");
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_says(read("s3://other-bucket/in", &[]), "NoSuchBucket");
    assert_says(
        read("s3://tester:hunter2@bucket/in", &[]),
        "keys, users and endpoints are settings",
    );
}
