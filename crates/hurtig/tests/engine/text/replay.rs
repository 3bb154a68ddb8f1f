//! A restored job reads on from the right line, and only in the same input.

use std::{
    fs::{self, File},
    io::Write,
};

use hurtig::{ErrorKind, prelude::*};

use crate::support::*;

const LINES: usize = 10_000;

type Encode = fn(&str) -> Vec<u8>;

/// Each way through the source: a line end, the delimiter that it needs, and an encoding.
const FORMATS: [(&str, Option<&str>, Encode); 6] = [
    ("\n", None, |text| text.into()),
    ("\r\n", None, |text| format!("\u{FEFF}{text}").into()),
    ("\r\n", None, |text| utf16(text, u16::to_le_bytes)),
    ("\r", None, |text| utf16(text, u16::to_be_bytes)),
    ("\r\n", Some("\n"), |text| text.into()),
    ("<>", Some("<>"), |text| utf16(text, u16::to_le_bytes)),
];

/// Some are empty, and the others have characters of every length.
fn lines(count: usize) -> Vec<String> {
    (0..count).map(|n| if n % 3 == 1 { String::new() } else { format!("{n}å€😀") }).collect()
}

fn source(path: &str, delimiter: Option<&str>) -> TextSource {
    delimiter.into_iter().fold(TextSource::file(path), TextSource::delimiter)
}

fn stages(source: TextSource) -> Stages<String> {
    Stages::of(move |env| env.read_text(source.clone()).lines())
}

#[test]
fn every_kind_of_text_is_read_on_from_the_next_line() {
    let (scratch, lines) = (Scratch::new(), lines(LINES));
    for (end, delimiter, encode) in FORMATS {
        println!("{end:?} {delimiter:?}");
        let path = scratch.write("in", encode(&lines.join(end)));
        assert_same(&stages(source(&path, delimiter)).run_at(&[2, 1, 3, 1, 2]), &lines);
    }
    let string = TextSource::from_string("text", &lines.join("\r\n"));
    assert_same(&stages(string).run_at(&[2, 1, 3]), &lines);
}

#[test]
fn a_bad_line_keeps_its_number_after_a_restore() {
    let scratch = Scratch::new();
    for (end, delimiter, encode) in FORMATS {
        let path = scratch.write("in", encode(&lines(LINES).join(end)));
        let source = source(&path, delimiter);
        let check = |line: &str| if line.starts_with("9000") { Err("bad".into()) } else { Ok(()) };
        let mut stages = Stages::of(move |env| env.read_text(source.clone()).parse(check));
        stages.stop_after(30, 2);
        assert_says(stages.finish(1).unwrap_err(), "in:9001: bad");
    }
}

#[test]
fn files_that_wait_for_their_time_are_read_on_and_nothing_is_late() {
    for (end, delimiter, encode) in FORMATS {
        let scratch = Scratch::new();
        for file in 0..4 {
            let times: Vec<_> =
                (0..3_000).map(|n| (n * 4 + 3 - file + file / 3 * 20_000).to_string()).collect();
            scratch.write(&format!("in/{file}"), encode(&times.join(end)));
        }
        let source = source(&scratch.path("in"), delimiter);
        let mut stages = Stages::of(move |env| {
            let times = env.read_text(source.clone()).parse(|line| Ok(line.parse()?));
            with_lateness(times)
        });
        let records = stages.run_at(&[2, 3, 1, 2, 1, 3]);
        let times =
            (0..4).flat_map(|file| (0..3_000).map(move |n| n * 4 + 3 - file + file / 3 * 20_000));
        assert_same(&sorted(records), &sorted(times.map(|time| (time, false))));
    }
}

/// A job that has read all of `in/a` and some of `in/b`, and what it has read.
fn stopped_in_b(
    scratch: &Scratch,
    a: &[u8],
    delimiter: Option<&str>,
) -> (Stages<String>, Vec<String>) {
    scratch.write("in/a", a);
    let end = delimiter.unwrap_or("\n");
    scratch.write("in/b", (0..LINES).map(|n| format!("b{n}{end}")).collect::<String>());
    scratch.write("in/c", "c");
    let mut stages = stages(source(&scratch.path("in"), delimiter));
    let read = stages.stop_after(30, 2);
    (stages, read)
}

#[test]
fn files_that_have_grown_or_are_new_are_read() {
    for (end, delimiter, encode) in FORMATS {
        // The line end may come before the savepoint, after it, or half and half.
        for before in [end, "", &end[..usize::from(end == "\r\n" && delimiter.is_none())]] {
            let scratch = Scratch::new();
            let (stages, mut read) =
                stopped_in_b(&scratch, &encode(&format!("a1{before}")), delimiter);
            scratch.write("in/a", encode(&format!("a1{end}a2{end}")));
            scratch.write("in/0", encode("new"));
            File::options()
                .append(true)
                .open(scratch.path("in/b"))
                .unwrap()
                .write_all(b"more")
                .unwrap();
            read.extend(stages.finish(3).unwrap());
            assert_eq!(read.len(), LINES + 5);
            read.retain(|line| !line.starts_with('b'));
            assert_eq!(read, ["a1", "new", "a2", "more", "c"], "{before:?} of {end:?}");
        }
    }
}

#[test]
fn a_last_line_that_was_read_and_then_continued_is_refused() {
    for (end, delimiter, encode) in FORMATS {
        let scratch = Scratch::new();
        let (stages, _) = stopped_in_b(&scratch, &encode(&format!("1{end}2")), delimiter);
        let path = scratch.write("in/a", encode(&format!("1{end}25{end}")));
        let error = stages.finish(2).unwrap_err();
        assert_says(&error, &format!("cannot read on in {path}: the last line that was read"));
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
}

#[test]
fn an_input_that_was_replaced_cut_or_removed_is_refused() {
    let scratch = Scratch::new();
    let long_line = "x".repeat(20_000);
    let (stages, read) = stopped_in_b(&scratch, format!("1{long_line}2\n").as_bytes(), None);
    let b = fs::read_to_string(scratch.path("in/b")).unwrap();
    for (name, changed, expected) in [
        ("a", Some(format!("7{long_line}2\n")), "the part that had been read is different"),
        ("a", Some(format!("1{long_line}7\n")), "the part that had been read is different"),
        ("b", Some(b.replace("b2\n", "B2\n")), "the part that had been read is different"),
        ("b", Some(b[..b.len() - 1].to_owned()), "it had 58890 bytes, and now has 58889"),
        ("a", None, "the file `a` has been removed"),
        ("c", None, "the file `c` has been removed"),
    ] {
        let path = scratch.path(&format!("in/{name}"));
        let original = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        changed.into_iter().for_each(|text| fs::write(&path, text).unwrap());
        let error = stages.finish(2).unwrap_err();
        assert_says(&error, expected);
        assert_says(&error, &scratch.path("in"));
        assert_eq!(error.kind(), ErrorKind::Invalid);
        fs::write(&path, original).unwrap();
    }
    // A line that has not been read may be corrected.
    scratch.write("in/b", b.replace("b9999", "fixed"));
    let rest = stages.finish(2).unwrap();
    assert_eq!((read.len() + rest.len(), &*rest[rest.len() - 2]), (LINES + 2, "fixed"));
}

#[test]
fn a_named_folder_can_move_and_a_file_can_be_listed_twice() {
    let (scratch, lines) = (Scratch::new(), lines(LINES));
    let path = scratch.write("here/in", lines.join("\n"));
    let twice = stages(TextSource::files([&path, &path])).run_at(&[1, 2]);
    assert_same(&twice, &[lines.clone(), lines.clone()].concat());

    let mut stages = stages(TextSource::file(scratch.path("here")).named("in"));
    let mut read = stages.stop_after(30, 2);
    let there = scratch.path("there");
    fs::rename(scratch.path("here"), &there).unwrap();
    stages.set_source(move |env| env.read_text(TextSource::file(&there).named("in")).lines());
    read.extend(stages.finish(2).unwrap());
    assert_same(&read, &lines);
}

#[test]
fn a_folder_of_many_files_is_read_once_through_restarts() {
    let scratch = Scratch::new();
    let names: Vec<_> = (0..2_000).map(|n| format!("{n:04}")).collect();
    names.iter().for_each(|name| drop(scratch.write(&format!("in/{name}"), name)));
    let env = restarting(2, &scratch.path("state"));
    let bad = ["0300", "1100", "1999"].map(String::from).into();
    let lines = failing_once_at(env.read_text_file(scratch.path("in")), bad).collect();
    run(env);
    assert_same(&lines.take(), &names);
}

#[test]
fn a_named_pipe_stays_open_through_a_restart() {
    let scratch = Scratch::new();
    let (env, path) = (restarting(2, &scratch.path("state")), scratch.named_pipe("pipe"));
    let log = Log::default();
    let lines = failing_once_at(env.read_text_file(&path), vec!["bad".to_owned()]);
    let lines = logging_opens(lines, &log).collect();
    let job = start(env);
    let mut pipe = File::options().write(true).open(path).unwrap();
    pipe.write_all(b"bad\nsec").unwrap();
    wait_until("the job restarts", || log.count("open 1") > 0);
    pipe.write_all(b"ond\nthird\n").unwrap();
    drop(pipe);
    wait(job).unwrap();
    assert_eq!(lines.take(), ["second", "third"]);
}
