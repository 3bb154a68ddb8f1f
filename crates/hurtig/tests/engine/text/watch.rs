//! Folders that are watched for new files.

use std::{collections::BTreeMap, fs, io::Write, time::Duration};

use hurtig::{Job, connectors::Collected, prelude::*};
use proptest::{collection::vec, prelude::*};

use crate::support::*;

const INTERVAL: Duration = Duration::from_millis(5);

fn watched(path: &str) -> TextSource {
    TextSource::file(path).watch(INTERVAL).named("in")
}

fn watch(scratch: &Scratch, path: &str, parallelism: usize) -> (Job, Collected<String>) {
    fs::create_dir_all(scratch.path("in")).unwrap();
    let (state, interval) = (scratch.path("state"), "execution.checkpointing.interval");
    let env = configured(
        parallelism,
        &[
            ("execution.checkpointing.dir", &state),
            (interval, "5ms"),
            ("restart-strategy.type", "none"),
        ],
    );
    let lines = env.read_text(watched(&scratch.path(path))).lines().collect();
    (start(env), lines)
}

/// The file appears whole.
fn deliver(scratch: &Scratch, name: &str, text: impl AsRef<[u8]>) {
    let path = scratch.path(&format!("in/{name}"));
    fs::create_dir_all(std::path::Path::new(&path).parent().unwrap()).unwrap();
    fs::rename(scratch.write("draft", text), path).unwrap();
}

fn append(path: String, text: &str) {
    fs::File::options().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

#[derive(Clone, Debug)]
enum Step {
    Add(usize),
    Append(usize, usize),
    Touch(usize),
    Remove(usize),
    Restart(usize),
}

#[test]
fn every_line_is_read_once_whatever_comes_goes_and_restarts() {
    let step = prop_oneof![
        3 => (0..300_usize).prop_map(Step::Add),
        1 => (0..9_usize, 1..5_usize).prop_map(|(file, lines)| Step::Append(file, lines)),
        1 => (0..9_usize).prop_map(Step::Touch),
        1 => (0..9_usize).prop_map(Step::Remove),
        1 => (1..4_usize).prop_map(Step::Restart),
    ];
    for_random(12, vec(step, 1..14), |steps| {
        let (scratch, mut files, mut count) = (Scratch::new(), Vec::<String>::new(), 0);
        let (mut job, mut lines) = watch(&scratch, "in", 2);
        for (number, step) in steps.into_iter().chain([Step::Add(1)]).enumerate() {
            let before = count;
            let mut text = |lines| {
                count += lines;
                (count - lines..count).map(|line| format!("{line}\n")).collect::<String>()
            };
            let path = |file: usize| scratch.path(&format!("in/{}", files[file]));
            match step {
                Step::Add(lines) => {
                    files.push(format!("{}/{number}", number % 2));
                    deliver(&scratch, files.last().unwrap(), text(lines));
                }
                Step::Append(file, lines) if file < files.len() => append(path(file), &text(lines)),
                Step::Touch(file) if file < files.len() => {
                    let file = fs::File::open(path(file)).unwrap();
                    file.set_modified(std::time::SystemTime::now()).unwrap();
                }
                Step::Remove(file) if file < files.len() => {
                    fs::remove_file(path(file)).unwrap();
                    files.remove(file);
                }
                Step::Restart(parallelism) => {
                    cancel(job);
                    assert_eq!(lines.take(), [""; 0]);
                    (job, lines) = watch(&scratch, "in", parallelism);
                }
                _ => {}
            }
            let new = next_records(&lines, count - before)
                .into_iter()
                .map(|own| own.parse::<usize>().unwrap());
            assert_eq!(sorted(new), Vec::from_iter(before..count));
        }
        cancel(job);
        assert_eq!(lines.take(), [""; 0]);
    });
}

#[test]
fn files_that_are_hidden_unfinished_or_unmatched_are_left_alone() {
    let scratch = Scratch::new();
    let (job, lines) = watch(&scratch, "in/**/*.csv*", 2);
    let unfinished = ["a.csv.tmp", "a.csv._COPYING_", "B.CSV.TMP", "c.part/d.csv"];
    for name in unfinished.into_iter().chain([".a.csv", "a.txt", "z.CSV"]) {
        deliver(&scratch, name, name);
    }
    assert_eq!(next_records(&lines, 1), ["z.CSV"]);
    fs::rename(scratch.path("in/a.csv.tmp"), scratch.path("in/a.csv")).unwrap();
    assert_eq!(next_records(&lines, 1), ["a.csv.tmp"]);
    fs::rename(scratch.path("in/c.part"), scratch.path("in/c")).unwrap();
    assert_eq!(next_records(&lines, 1), ["c.part/d.csv"]);
    cancel(job);
    assert_eq!(lines.take(), [""; 0]);
}

#[test]
fn a_file_is_not_read_while_it_changes() {
    let (env, scratch) = (environment(2), Scratch::new());
    let growing = scratch.write("in/a", "one");
    let source = TextSource::file(scratch.path("in")).watch(Duration::from_secs(1));
    let lines = env.read_text(source).lines().collect();
    let job = start(env);
    deliver(&scratch, "b", "other");
    let mut length = "one".len();
    wait_until("the other file is read", || {
        append(growing.clone(), "+");
        length += 1;
        let read = lines.take();
        assert!(read.is_empty() || read == ["other"], "{read:?}");
        !read.is_empty()
    });
    assert_eq!(next_records(&lines, 1)[0].len(), length);
    cancel(job);
}

#[test]
fn a_file_that_was_found_empty_is_not_read_before_it_has_settled_again() {
    let (env, scratch) = (environment(1), Scratch::new());
    deliver(&scratch, "a", "start\n".to_owned() + &"backlog\n".repeat(200_000));
    deliver(&scratch, "b", "");
    deliver(&scratch, "c", "end");
    let path = scratch.path("in/b");
    let lines = env.read_text(watched(&scratch.path("in"))).lines().filter(move |line| {
        match &**line {
            "start" => append(path.clone(), "half"),
            "backlog" => return false,
            _ => {}
        }
        true
    });
    let lines = lines.collect();
    let job = start(env);
    assert_eq!(next_records(&lines, 3), ["start", "end", "half"]);
    cancel(job);
}

#[test]
fn a_rewritten_file_fails_the_job_and_a_name_that_was_gone_is_new() {
    let scratch = Scratch::new();
    let (job, lines) = watch(&scratch, "in", 2);
    deliver(&scratch, "a", "monday\n");
    assert_eq!(next_records(&lines, 1), ["monday"]);
    fs::remove_file(scratch.path("in/a")).unwrap();
    deliver(&scratch, "b", "between\n");
    assert_eq!(next_records(&lines, 1), ["between"]);
    deliver(&scratch, "a", "tuesday\n");
    assert_eq!(next_records(&lines, 1), ["tuesday"]);

    deliver(&scratch, "a", "wednesday\n");
    let expected = format!("{} has changed since it was read", scratch.path("in/a"));
    assert_says(wait(job).unwrap_err(), &expected);
    assert_says(wait(watch(&scratch, "in", 2).0).unwrap_err(), &expected);
    fs::rename(scratch.path("in/a"), scratch.path("in/c")).unwrap();
    let (job, lines) = watch(&scratch, "in", 2);
    assert_eq!(next_records(&lines, 1), ["wednesday"]);
    cancel(job);
}

#[test]
fn a_checkpoint_forgets_the_files_that_have_gone() {
    let scratch = Scratch::new();
    let (job, lines) = watch(&scratch, "in", 1);
    let size = || bytes_under(scratch.path("state"));
    (0..600).for_each(|number| deliver(&scratch, &format!("a long name for file {number}"), "x"));
    assert_eq!(next_records(&lines, 600).len(), 600);
    assert!(size() > 600 * 20);
    names(scratch.path("in"))
        .iter()
        .for_each(|own| fs::remove_file(scratch.path(&format!("in/{own}"))).unwrap());
    wait_until("the checkpoint is small", || size() < 600 * 5);
    cancel(job);
}

#[test]
fn windows_fire_as_files_come_and_none_of_a_batch_is_late() {
    let times =
        |range: std::ops::Range<i64>| range.map(|time| format!("{time}\n")).collect::<String>();
    for env in environments() {
        let scratch = Scratch::new();
        deliver(&scratch, "a", times(2_000..2_100));
        deliver(&scratch, "b", times(0..2_000));
        let strategy = WatermarkStrategy::monotonous().idleness(Duration::from_millis(20));
        let counts = env
            .read_text(watched(&scratch.path("in")))
            .parse(|line| Ok(line.parse::<i64>()?))
            .assign_timestamps_and_watermarks(strategy, |&time| time)
            .map(|time| (time / 50, 1))
            .key_by(|_| 0)
            .window(TumblingWindows::of(Duration::from_millis(50)))
            .reduce("count", |(window, a), (_, b)| (window, a + b))
            .collect();
        let job = start(env);
        let full =
            |windows: std::ops::Range<i64>| BTreeMap::from_iter(windows.map(|own| (own, 50)));
        assert_eq!(BTreeMap::from_iter(next_records(&counts, 41)), full(0..41));
        deliver(&scratch, "c", times(2_100..2_200));
        assert_eq!(BTreeMap::from_iter(next_records(&counts, 2)), full(41..43));
        cancel(job);
    }
}

#[test]
fn the_rules_that_a_folder_has_at_the_start_come_before_any_data() {
    let (env, scratch) = (environment(2), Scratch::new());
    deliver(&scratch, "a", "100");
    let source = TextSource::file(scratch.path("in")).watch(Duration::from_millis(200));
    let rules = env.read_text(source).parse(|line| Ok(line.parse::<u32>()?));
    let seen = env
        .from_elements([150_u32])
        .connect(rules.broadcast())
        .process("limit", |rt| {
            let limits = rt.broadcast_state::<u32, u32>("limits")?;
            Ok(Both(
                each(move |_: u32, ctx, out| emit(out, ctx.broadcast.get(limits).get(&0).copied())),
                each_rule(move |rule: u32, ctx, _| {
                    ctx.broadcast.get_mut(limits).insert(0, rule);
                    Ok(())
                }),
            ))
        })
        .collect();
    let job = start(env);
    assert_eq!(next_records(&seen, 1), [Some(100)]);
    cancel(job);
}

#[test]
fn a_missing_folder_and_an_interval_of_zero_are_refused() {
    let scratch = Scratch::new();
    assert_says(lines_of(watched(&scratch.path("absent"))).unwrap_err(), "No such file");
    let source = TextSource::file(scratch.path("")).watch(Duration::ZERO);
    assert_says(lines_of(source).unwrap_err(), "must not be zero");
}

#[test]
fn a_pipe_is_refused_since_no_listing_would_give_its_lines() {
    let scratch = Scratch::new();
    let (env, pipe) = (environment(1), scratch.named_pipe("rules"));
    env.read_text(watched(&pipe)).parse(fields::<(u8,)>).discard();
    let error = env.execute_async("pipe").map(cancel).unwrap_err();
    assert_says(error, &format!("cannot watch {pipe}: it is a pipe"));
}
