//! Reading text from files, folders and pipes.

mod replay;
mod watch;

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
    thread,
    time::Duration,
};

use hurtig::{
    Config, ErrorKind,
    connectors::{FileSink, MAX_LINE_BYTES, for_each_line},
    prelude::*,
};

use crate::support::*;

#[test]
fn a_folder_is_read_in_the_order_of_names_without_hidden_files() {
    let scratch = Scratch::new();
    for name in ["c", "a", "b/2", "b/1", ".hidden", "_SUCCESS", "_temporary/0", "b/.swp"] {
        scratch.write(&format!("_in/{name}"), name);
    }
    scratch.write("_in/empty", "");
    symlink(scratch.write("elsewhere", "linked"), scratch.path("_in/d")).unwrap();
    let lines = lines_of(TextSource::file(scratch.path("_in"))).unwrap();
    assert_eq!(lines, ["a", "b/1", "b/2", "c", "linked"]);
}

#[test]
fn a_broken_link_in_a_folder_matters_only_if_it_is_not_hidden() {
    let scratch = Scratch::new();
    scratch.write("in/a", "a");
    // This is how Emacs locks a file that is being edited.
    symlink("ada@host.123", scratch.path("in/.#a")).unwrap();
    symlink(".", scratch.path("in/_self")).unwrap();
    assert_eq!(lines_of(TextSource::file(scratch.path("in"))).unwrap(), ["a"]);
    symlink("nowhere", scratch.path("in/b")).unwrap();
    let error = lines_of(TextSource::file(scratch.path("in"))).unwrap_err();
    assert_says(error, &format!("cannot read {}: No such file", scratch.path("in/b")));
}

#[test]
fn several_paths_are_read_in_the_order_given() {
    let scratch = Scratch::new();
    let (a, b) = (scratch.write("a", "1\n2"), scratch.write("b", "3"));
    assert_eq!(lines_of(TextSource::files([&b, &a, &b])).unwrap(), ["3", "1", "2", "3"]);
}

#[test]
fn files_with_no_text_have_no_lines() {
    let scratch = Scratch::new();
    for contents in [&b""[..], b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF"] {
        assert!(lines_of(TextSource::file(scratch.write("in", contents))).unwrap().is_empty());
    }
    fs::create_dir(scratch.path("folder")).unwrap();
    assert!(lines_of(TextSource::file(scratch.path("folder"))).unwrap().is_empty());
}

#[test]
fn a_missing_file_fails_before_any_output_is_made() {
    let (env, scratch) = (environment(2), Scratch::new());
    let path = scratch.path("absent");
    env.from_elements([1]).sink_to("out", FileSink::new(scratch.path("out")));
    env.read_text_file(&path).discard();
    let error = failure(env);
    assert_eq!((error.kind(), error.operator()), (ErrorKind::Io, Some(path.as_str())));
    assert_says(error, &format!("cannot read {path}: No such file"));
    assert!(scratch.names().is_empty());
}

#[test]
fn other_encodings_are_refused_and_not_misread() {
    let scratch = Scratch::new();
    let utf32: Vec<_> = "\u{FEFF}ab\n".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    let unmarked = |to_bytes| utf16("ab\n", to_bytes)[2..].to_vec();
    let latin1 = b"ok\nbl\xE5\n".to_vec();
    for contents in [utf32, unmarked(u16::to_le_bytes), unmarked(u16::to_be_bytes), latin1] {
        let error = lines_of(TextSource::file(scratch.write("in", contents))).unwrap_err();
        assert_says(&error, &scratch.path("in"));
        assert_says(&error, "must be UTF-8, or UTF-16 with a byte-order mark");
    }
}

#[test]
fn a_file_that_ends_within_a_character_is_refused() {
    let scratch = Scratch::new();
    for mut contents in ["a\nå".as_bytes().to_vec(), utf16("a\nå", u16::to_le_bytes)] {
        contents.pop();
        let error = lines_of(TextSource::file(scratch.write("in", contents))).unwrap_err();
        assert_says(error, "in:2: invalid text at byte 1 of the line");
    }
}

#[test]
fn the_first_bad_line_is_reported_even_if_a_later_one_fails_sooner() {
    let scratch = Scratch::new();
    let file = scratch.write("in", (1..=50_000).map(|n| format!("{n}\n")).collect::<String>());
    for env in environments() {
        let check = |line: &str| match line.parse()? {
            ..30_000 => Ok(()),
            n @ 30_000.. => {
                thread::sleep(Duration::from_millis(if n == 30_000 { 30 } else { 0 }));
                Err("bad".into())
            }
        };
        env.read_text(TextSource::file(&file)).parse(check).discard();
        let expected = format!("operator `Read {file}` failed at {file}:30000: bad");
        assert_eq!(failure(env).to_string(), expected);
    }
}

#[test]
fn a_later_operator_knows_the_line_of_its_record() {
    let scratch = Scratch::new();
    let file = scratch.write("in", (1..=9_000).map(|n| format!("{n}\r\n")).collect::<String>());
    for env in environments() {
        let lines = env.read_text_file(&file).filter(|line| !line.ends_with('1'));
        let twice = lines.flat_map(|line| [line.clone(), line]).set_parallelism(2);
        twice.map(|line| assert_ne!(line, "7777")).discard();
        assert_eq!(failure(env).place().unwrap().to_string(), format!("{file}:7777"));
    }
}

#[test]
fn a_large_file_of_long_lines_gives_each_once_in_order_and_with_its_number() {
    let scratch = Scratch::new();
    let line = |n: u64| {
        let length = if n.is_multiple_of(9_000) { 300_000 } else { mix(n, 0) % 400 };
        format!("{n} {}", "x".repeat(length as usize))
    };
    let lines = Vec::from_iter((1..=40_000).map(line));
    let file = scratch.write("in", lines.join("\r\n"));
    let env = environment(2);
    let read = env.read_text_file(&file).global().collect();
    run(env);
    assert!(read.take() == lines);

    let env = environment(2);
    let late = env.read_text_file(&file).filter(|line| !line.starts_with('1'));
    late.filter(|line| !line.starts_with("39001 ") || panic!("bad")).discard();
    assert_eq!(failure(env).place().unwrap().to_string(), format!("{file}:39001"));
}

#[test]
fn the_default_limit_refuses_a_file_without_line_breaks() {
    let scratch = Scratch::new();
    let path = scratch.write("in", "a\nlong");
    File::options().write(true).open(&path).unwrap().set_len(MAX_LINE_BYTES as u64 + 3).unwrap();
    let env = environment(2);
    let letters = env.side_output("letters");
    let lines = env.read_text(TextSource::file(&path)).dead_letters_to(letters).lines();
    lines.side_output(letters).discard();
    assert_says(failure(env), "in:2: the line is longer than the limit of 67108864 bytes");
}

#[test]
fn a_file_can_have_a_delimiter_of_its_own() {
    let scratch = Scratch::new();
    let file = || TextSource::file(scratch.write("in", "a\nb--c----d"));
    assert_eq!(lines_of(file().delimiter("--")).unwrap(), ["a\nb", "c", "", "d"]);
    assert_says(lines_of(file().delimiter("")).unwrap_err(), "the delimiter must not be empty");
}

#[test]
fn a_limit_of_no_connections_is_refused() {
    let source = TextSource::from_string("in", "").max_connections(Some(0));
    assert_says(lines_of(source).unwrap_err(), "`max_connections` must be at least 1");
}

#[test]
fn a_file_that_shrinks_is_an_error() {
    let (env, scratch) = (environment(1), Scratch::new());
    let path = scratch.write("in", "line\n".repeat(1_000_000));
    env.read_text_file(&path).map(move |_| fs::write(&path, "").unwrap()).discard();
    assert_says(failure(env), "shrank while it was read");
}

#[test]
fn a_named_pipe_is_read_as_it_is_written() {
    let (env, scratch) = (environment(2), Scratch::new());
    let path = scratch.named_pipe("pipe");
    let lines = env.read_text_file(&path).collect();
    let job = start(env);
    let mut pipe = File::options().write(true).open(path).unwrap();
    pipe.write_all(b"\xEF\xBB\xBFa\r").unwrap();
    assert_eq!(next_records(&lines, 1), ["a"]);
    pipe.write_all(b"\nb").unwrap();
    drop(pipe);
    wait(job).unwrap();
    assert_eq!(lines.take(), ["b"]);
}

#[test]
fn a_job_that_waits_for_a_named_pipe_can_be_cancelled() {
    let (env, scratch) = (environment(2), Scratch::new());
    let files = [scratch.write("first", "a"), scratch.named_pipe("pipe")];
    let lines = env.read_text(TextSource::files(files)).lines().collect();
    let job = start(env);
    assert_eq!(next_records(&lines, 1), ["a"]);
    assert_eq!(cancel(job).to_string(), "the job was cancelled");
}

#[test]
fn a_file_address_works_wherever_a_path_does() {
    let scratch = Scratch::new();
    let address = |name| file_address(&scratch.path(name));
    scratch.write("my config.yaml", "parallelism.default: 1");
    scratch.write("my input", "a\n");
    let env = Environment::with_config(Config::from_file(address("my config.yaml")).unwrap());
    let lines = env.read_text_file(address("my input"));
    lines.clone().write_as_text(address("my text"));
    lines.sink_to("files", FileSink::new(address("my files")));
    run(env);
    assert_eq!(lines_of(TextSource::from_address(address("my files"))).unwrap(), ["a"]);
    let mut visited = String::new();
    let visit = |line: &str| {
        visited += line;
        Ok(())
    };
    for_each_line(address("my text"), visit).unwrap();
    assert_eq!(visited, "a");
}

#[test]
fn fields_says_which_field_is_wrong() {
    let message = |line| fields::<(String, u8)>(line).unwrap_err().to_string();
    assert_eq!(fields::<(String, u8)>("\tå\u{A0} 7 ").unwrap(), ("å".to_owned(), 7));
    assert_eq!(message("a"), "expected 2 fields separated by white space, but found 1");
    assert_eq!(message("a b 1"), "expected 2 fields separated by white space, but found 3");
    assert_eq!(message("a 256"), "field 2, `256`: number too large to fit in target type");
    assert_says(message(&format!("a {}", "å".repeat(99))), &format!("`{}…`", "å".repeat(60)));
}

#[test]
fn a_function_of_lines_takes_part_in_checkpoints() {
    struct Note(Log);

    impl ProcessFunction<&str> for Note {
        type Out = ();

        fn process_element(&mut self, _: &str, _: &mut Context, _: &mut Collector<()>) -> Result {
            Ok(())
        }

        fn snapshot_state(&mut self, _: CheckpointId, _: &mut Context) -> Result {
            self.0.add("snapshot");
            Ok(())
        }

        fn checkpoint_complete(&mut self, _: CheckpointId, _: &mut Context) -> Result {
            self.0.add("complete");
            Ok(())
        }
    }

    let (scratch, server, log) = (Scratch::new(), Server::new(), Log::default());
    let env = configured(1, &[("execution.checkpointing.dir", &scratch.path("state"))]);
    let (text, own) = (env.read_text(TextSource::socket(&server.address())), log.clone());
    text.process("note", move |_| Ok(Note(own.clone()))).discard();
    let job = start(env);
    job.checkpoint().unwrap();
    assert!(log.count("snapshot") > 0);
    wait_until("the function hears of the checkpoint", || log.count("complete") > 0);
    cancel(job);
}
