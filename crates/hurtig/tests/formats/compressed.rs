//! Compressed text, made and read by the real `gzip`.

use std::{fs, process::Command};

use hurtig::connectors::{Compression, FileSink, TextSource};

use crate::support::*;

fn gzip(arguments: &[&str]) -> Vec<u8> {
    let done = Command::new("gzip").args(arguments).output().unwrap();
    assert!(done.status.success());
    done.stdout
}

#[test]
fn every_member_of_a_gzip_file_is_read() {
    let scratch = Scratch::new();
    let both = gzip(&["-c", &scratch.write("a", "\u{FEFF}one\ntw"), &scratch.write("b", "o\n")]);
    assert_eq!(lines_of(TextSource::file(scratch.write("both", both))).unwrap(), ["one", "two"]);
}

#[test]
fn gzip_reads_what_the_sink_writes() {
    let (scratch, env) = (Scratch::new(), environment(1));
    let sink = FileSink::new(scratch.path("out")).compressed(Compression::Gzip);
    env.from_elements(0..100_000).sink_to("files", sink);
    run(env);
    let text = gzip(&["-dc", committed_files(scratch.path("out"))[0].to_str().unwrap()]);
    assert!(text == String::from_iter((0..100_000).map(|n| format!("{n}\n"))).into_bytes());
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    let scratch = Scratch::new();
    let plain = scratch.write("plain", String::from_iter((0..50_000).map(|n| format!("{n}\n"))));
    let text = fs::read(&plain).unwrap();
    for whole in [gzip(&["-c", &plain]), zstd::encode_all(&text[..], 1).unwrap()] {
        for length in [6, whole.len() / 2, whole.len() - 1] {
            let path = scratch.write("short", &whole[..length]);
            assert_says(
                lines_of(TextSource::file(&path)).unwrap_err(),
                &format!("cannot read {path}"),
            );
        }
    }
}

#[test]
fn the_limit_on_a_line_holds_after_decompression() {
    let scratch = Scratch::new();
    let piece = zstd::encode_all(&vec![b'a'; 1 << 24][..], 1).unwrap();
    let source =
        TextSource::file(scratch.write("huge", piece.repeat(10_000))).max_line_bytes(1 << 20);
    assert_says(lines_of(source).unwrap_err(), "huge:1: the line is longer than the limit");
}

#[test]
fn a_restore_notices_another_end_and_accepts_another_member() {
    let scratch = Scratch::new();
    let text = String::from_iter((0..20_000).map(|n| format!("{}\n", mix(n, 0))));
    let run = |members: &[&str]| {
        let bytes = members.iter().flat_map(|own| gzip(&["-cn", &scratch.write("plain", own)]));
        let env = configured(1, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        env.read_text_file(scratch.write("in", Vec::from_iter(bytes))).discard();
        outcome(env)
    };
    run(&[&text]).unwrap();
    assert_says(run(&[&format!("{text}more\n")]).unwrap_err(), "is not the input that it was");
    run(&[&text, "more\n"]).unwrap();
}
