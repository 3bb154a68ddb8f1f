//! The file sink and `write_as_text`: whole output or none, and never mixed with another run's.

mod buckets;
mod recovery;

use std::{
    fs,
    os::unix::fs::symlink,
    path::Path,
    sync::mpsc::{self, Sender},
    time::Duration,
};

use hurtig::{
    Error, ErrorKind, Job,
    connectors::{FileSink, TextFileSink},
    prelude::*,
};
use serde_json::json;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Layout {
    Parts,
    TextFile,
    TextFolder,
}

const LAYOUTS: [Layout; 3] = [Layout::Parts, Layout::TextFile, Layout::TextFolder];

impl Layout {
    /// The number 666 fails the job.
    fn attach(self, numbers: Stream<u32>, path: &str, overwrite: bool) {
        let numbers = numbers.try_map(|n| if n == 666 { Err("no".into()) } else { Ok(n) });
        let (parts, text) = (FileSink::new(path), TextFileSink::new(path));
        let sink = match (self, overwrite) {
            (Self::Parts, false) => numbers.sink_to("out", parts),
            (Self::Parts, true) => numbers.sink_to("out", parts.overwrite()),
            (_, false) => numbers.sink_to("out", text),
            (_, true) => numbers.sink_to("out", text.overwrite()),
        };
        sink.set_parallelism(if let Self::TextFile = self { 1 } else { 2 });
    }

    fn write(self, numbers: &[u32], path: &str, overwrite: bool) -> Result<(), Error> {
        println!("{self:?}");
        let env = environment(2);
        self.attach(env.from_elements(numbers.to_vec()), path, overwrite);
        outcome(env).map(drop)
    }

    /// Starts a bounded job, and returns once it has written something. Dropping the sender ends it.
    fn start_writing(self, scratch: &Scratch, overwrite: bool) -> (Job, Sender<u32>) {
        let (env, (sender, receiver)) = (environment(2), mpsc::channel());
        let before = bytes_under(scratch.path(""));
        self.attach(env.from_iter(receiver.into_iter().take(99)), &scratch.path("out"), overwrite);
        let job = start(env);
        sender.send(7).unwrap();
        wait_until("it is staged", || bytes_under(scratch.path("")) > before);
        (job, sender)
    }
}

/// The published numbers, in either layout.
fn published(path: &str) -> Vec<u32> {
    let text = fs::read_to_string(path).unwrap_or_else(|_| committed_text(path));
    sorted(text.lines().map(|line| line.parse().unwrap()))
}

#[track_caller]
fn assert_only_output(scratch: &Scratch, expected: &[u32]) {
    assert_eq!(published(&scratch.path("out")), expected);
    assert_eq!(scratch.names(), ["out"]);
    assert!(!names(scratch.path("out")).iter().any(|name| name.starts_with('.')));
}

#[test]
fn write_as_text_has_flinks_layout() {
    let scratch = Scratch::new();
    let always = [("fs.output.always-create-directory", "true")];
    for (name, env) in
        [("new/one", environment(1)), ("three", environment(3)), ("always", configured(1, &always))]
    {
        env.from_elements(['a', 'b']).global().write_as_text(scratch.path(name));
        run(env);
    }
    let read = |name| fs::read_to_string(scratch.path(name)).unwrap();
    assert_eq!(names(scratch.path("three")), ["1", "2", "3"]);
    assert_eq!(["new/one", "always/1", "three/1"].map(read), ["a\nb\n"; 3]);
    assert_eq!(["three/2", "three/3"].map(read), [""; 2]);
}

#[test]
fn a_path_that_ends_in_a_slash_is_a_folder() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        for (number, overwrite) in [(1, false), (2, true)] {
            layout.write(&[number], &scratch.path("out/"), overwrite).unwrap();
            assert_only_output(&scratch, &[number]);
            assert!(Path::new(&scratch.path("out")).is_dir());
        }
    }
}

#[test]
fn a_second_run_is_refused_unless_it_overwrites() {
    for first in LAYOUTS {
        let scratch = Scratch::new();
        let path = scratch.path("out");
        first.write(&[1, 2, 3], &path, false).unwrap();
        let error = first.write(&[4], &path, false).unwrap_err();
        assert_eq!((error.kind(), error.operator()), (ErrorKind::Invalid, Some("out")));
        assert_says(
            error,
            "it already has output; choose another path, or set `fs.overwrite-files",
        );
        assert_only_output(&scratch, &[1, 2, 3]);

        first.write(&[5], &path, true).unwrap();
        assert_only_output(&scratch, &[5]);

        let env = configured(2, &[("fs.overwrite-files", "true")]);
        first.attach(env.from_elements([]), &path, false);
        run(env);
        assert_only_output(&scratch, &[]);
    }
}

#[test]
fn write_as_text_overwrites_across_a_change_of_parallelism() {
    let scratch = Scratch::new();
    for (number, layout) in (1..).zip([Layout::TextFile, Layout::TextFolder, Layout::TextFile]) {
        layout.write(&[number], &scratch.path("out"), true).unwrap();
        assert_only_output(&scratch, &[number]);
    }
}

#[test]
fn a_job_can_overwrite_its_own_input() {
    for layout in LAYOUTS {
        let (env, scratch) = (environment(2), Scratch::new());
        let path = scratch.path("out");
        layout.write(&[1, 2], &path, false).unwrap();
        let numbers = env.read_text(TextSource::file(&path)).parse(|line| Ok(line.parse::<u32>()?));
        layout.attach(numbers.map(|n| n * 10), &path, true);
        run(env);
        assert_only_output(&scratch, &[10, 20]);
    }
}

#[test]
fn a_failed_job_publishes_nothing_and_keeps_the_old_output() {
    let failing = Vec::from_iter(0..1_000);
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        layout.write(&failing, &scratch.path("out"), false).unwrap_err();
        assert!(scratch.names().is_empty());
        layout.write(&[1], &scratch.path("out"), false).unwrap();
        layout.write(&failing, &scratch.path("out"), true).unwrap_err();
        assert_only_output(&scratch, &[1]);
    }
}

#[test]
fn a_bounded_job_shows_the_old_output_until_it_ends_and_after_a_cancel() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        layout.write(&[1], &scratch.path("out"), false).unwrap();
        let (job, _sender) = layout.start_writing(&scratch, true);
        assert_eq!(published(&scratch.path("out")), [1]);
        cancel(job);
        assert_only_output(&scratch, &[1]);
    }
}

#[test]
fn overwriting_never_removes_other_things() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        let thesis = scratch.write("out/thesis.tex", "years of work");
        let error = layout.write(&[1], &scratch.path("out"), true).unwrap_err();
        assert_says(error, "it holds `thesis.tex`, which is not output of a job");
        assert_eq!(fs::read_to_string(thesis).unwrap(), "years of work");
        assert_eq!((scratch.names().len(), names(scratch.path("out")).len()), (1, 1));
    }
}

#[test]
fn what_appears_at_the_path_during_the_job_is_not_replaced() {
    for (name, overwrite) in [("out", false), ("out/thesis.tex", true)] {
        let scratch = Scratch::new();
        let (job, sender) = Layout::TextFile.start_writing(&scratch, overwrite);
        let thesis = scratch.write(name, "years of work");
        drop(sender);
        assert_says(wait(job).unwrap_err(), "choose another path");
        assert_eq!(fs::read_to_string(thesis).unwrap(), "years of work");
    }
}

#[test]
fn a_path_of_the_wrong_kind_is_refused() {
    let scratch = Scratch::new();
    let (file, pipe) = (scratch.write("file", "text"), scratch.named_pipe("pipe"));
    assert_says(Layout::Parts.write(&[1], &file, true).unwrap_err(), "is not a folder");
    assert_says(Layout::TextFile.write(&[1], &pipe, true).unwrap_err(), "neither a file nor");
    for layout in LAYOUTS {
        assert_says(layout.write(&[1], &format!("{file}/out"), true).unwrap_err(), "Not a dir");
        assert_says(layout.write(&[1], "", true).unwrap_err(), "the path is empty");
    }
    assert_eq!(scratch.names(), ["file", "pipe"]);
}

#[test]
fn a_link_to_the_output_stays_a_link() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        layout.write(&[1], &scratch.path("real"), false).unwrap();
        symlink("real", scratch.path("link")).unwrap();
        layout.write(&[2], &scratch.path("link"), true).unwrap();
        assert!(Path::new(&scratch.path("link")).is_symlink());
        assert_eq!(published(&scratch.path("real")), [2]);
    }
}

#[test]
fn a_second_job_cannot_write_where_one_is_writing() {
    for (first, second) in LAYOUTS.into_iter().flat_map(|first| LAYOUTS.map(|next| (first, next))) {
        println!("{first:?} is writing");
        let scratch = Scratch::new();
        let (job, sender) = first.start_writing(&scratch, true);
        let error = second.write(&[1], &scratch.path("out"), true).unwrap_err();
        assert_says(error, "another job or sink is writing there");
        drop(sender);
        wait(job).unwrap();
        assert_only_output(&scratch, &[7]);
    }
}

#[test]
fn what_a_killed_run_left_is_not_output_and_is_removed() {
    if let Some(argument) = child_argument() {
        let (index, path) = argument.split_once(' ').unwrap();
        let (env, (sender, receiver)) = (environment(2), mpsc::channel());
        sender.send(7).unwrap();
        let numbers = env.from_iter(receiver.into_iter().take(99));
        LAYOUTS[index.parse::<usize>().unwrap()].attach(numbers, path, false);
        run(env);
    }
    for (index, layout) in LAYOUTS.into_iter().enumerate() {
        let scratch = Scratch::new();
        let child = Process::start(&mut this_test(&format!("{index} {}", scratch.path("out"))));
        wait_until("it is staged", || bytes_under(scratch.path("")) > 0);
        child.kill();
        assert!(published(&scratch.path("out")).is_empty());
        layout.write(&[1], &scratch.path("out"), false).unwrap();
        assert_only_output(&scratch, &[1]);
    }
}

#[test]
fn a_full_disk_is_an_error_and_keeps_the_old_output() {
    if let Some(argument) = child_argument() {
        let (index, path) = argument.split_once(' ').unwrap();
        let layout = LAYOUTS[index.parse::<usize>().unwrap()];
        let error = layout.write(&[1_000; 50_000], path, true).unwrap_err();
        return eprint!("{:?} {error}", error.kind());
    }
    for (index, layout) in LAYOUTS.into_iter().enumerate() {
        let scratch = Scratch::new();
        layout.write(&[1], &scratch.path("out"), false).unwrap();
        let child = this_test(&format!("{index} {}", scratch.path("out")));
        let said = Process::start(&mut with_full_disk(&child)).finish().stderr;
        assert_says(&said, "Io operator `out` failed");
        assert_says(&said, "/out: File too large");
        assert_only_output(&scratch, &[1]);
    }
}

#[test]
fn files_roll_at_their_size_and_their_names_keep_the_order() {
    let (env, scratch) = (environment(1), Scratch::new());
    let sink = FileSink::new(scratch.path("out")).roll_at_size(1_000);
    env.from_elements(10_000..30_000).sink_to("out", sink);
    run(env);
    let expected: Vec<_> = (10_000..30_000).map(|n| n.to_string()).collect();
    assert_same(&committed_lines(scratch.path("out")), &expected);
    let files = committed_files(scratch.path("out"));
    let sizes: Vec<_> = files.iter().map(|file| file.metadata().unwrap().len()).collect();
    let (_, full) = sizes.split_last().unwrap();
    assert!(full.len() > 100 && full.iter().all(|size| (1_000..1_006).contains(size)), "{sizes:?}");
}

#[test]
fn an_endless_job_publishes_as_it_goes_and_that_outlasts_a_failure() {
    for env in environments() {
        let (scratch, (sender, receiver)) = (Scratch::new(), mpsc::channel());
        let (parts, text) = (scratch.path("parts"), scratch.path("text"));
        Layout::Parts.write(&[99], &parts, false).unwrap();
        let numbers = env.from_iter(receiver).map(|n: u32| 6 / n);
        let sink = FileSink::new(&parts).overwrite().roll_after(Duration::from_millis(10));
        numbers.clone().sink_to("parts", sink);
        numbers.write_as_text(&text).set_parallelism(1);
        let job = start(env);
        let count = |text: String| text.matches('\n').count();
        for (sent, n) in (1..).zip([6, 3]) {
            sender.send(n).unwrap();
            wait_until("the file is appended to", || {
                fs::read_to_string(&text).is_ok_and(|text| count(text) == sent)
            });
            wait_until("a file rolls", || {
                let files = committed_files(&parts);
                let texts = files.iter().map(|file| fs::read_to_string(file).unwrap_or_default());
                sorted(texts) == ["1\n", "2\n"][..sent]
            });
        }
        sender.send(0).unwrap();
        assert_says(wait(job).unwrap_err(), "divide by zero");
        assert_eq!([published(&parts), published(&text)], [[1, 2], [1, 2]]);
        assert_eq!((scratch.names().len(), names(&parts).len()), (2, 2));
    }
}

#[test]
fn a_run_that_was_killed_while_publishing_is_completed_by_the_next() {
    let scratch = Scratch::new();
    scratch.write("out/part-0000000001-0000000000-old", "1\n");
    scratch.write("out/part-0000000001-0000000000-dead", "2\n");
    scratch.write("out/.inprogress/part-0000000001-0000000001-dead", "3\n");
    let part = |number| json!({"bucket": "", "name": {"checkpoint": 1, "number": number, "job": "dead"}, "bytes": 2});
    let receipt = json!({
        "job": "dead", "checkpoint": 1, "parts": [part(0), part(1)], "replaces": true, "is_resumable": false,
    });
    scratch.write("out/.inprogress/.committed", receipt.to_string());
    let error = Layout::Parts.write(&[4], &scratch.path("out"), false).unwrap_err();
    assert_says(error, "already has output");
    assert_only_output(&scratch, &[2, 3]);
}
