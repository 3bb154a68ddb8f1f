//! What the hosts must share, and the cache, which they need not.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
    process::Command,
};

use hurtig::prelude::*;

use crate::support::*;

/// Two processes with the same relative paths, each in a working folder of its own.
fn apart(scratch: &Scratch, arguments: &[&str]) -> Vec<Process> {
    Hosts::new(2).start_all(|index| {
        let (mut command, folder): (Command, _) =
            (command("keyed_sum", arguments), scratch.path(&index.to_string()));
        fs::create_dir_all(&folder).unwrap();
        command.args(["-p", "1"]).current_dir(folder);
        command
    })
}

#[track_caller]
fn assert_all_fail(processes: Vec<Process>, problem: &str) {
    finish_all(processes).into_iter().for_each(|ending| assert_says(ending.failure(), problem));
}

#[test]
fn a_state_directory_that_is_not_shared_is_found_at_the_start() {
    let scratch = Scratch::new();
    let processes = apart(&scratch, &["--state-dir", "state"]);
    assert_all_fail(processes, "the state directory state is not shared with process 0");
    assert!(names(scratch.path("0/state")).is_empty());
}

#[test]
fn output_that_is_not_shared_is_found_at_the_start() {
    let scratch = Scratch::new();
    assert_all_fail(apart(&scratch, &["--output", "out"]), "is not shared with process 0");
    assert!(names(scratch.path("0")).is_empty() && names(scratch.path("1")).is_empty());
}

#[test]
fn input_must_be_the_same_to_the_byte() {
    let (scratch, text) = (Scratch::new(), "a 1\n".repeat(50_000));
    scratch.write("0/in/first", "b 1\n");
    scratch.write("1/in/first", "b 1\n");
    scratch.write("0/in/second", &text);
    let run = || apart(&scratch, &["--input", "in"]);
    assert_all_fail(run(), "in/second is not shared with process 0");
    for other in [format!("{}a 2\n{}", &text[..100_000], &text[100_004..]), text[4..].to_owned()] {
        scratch.write("1/in/second", other);
        assert_all_fail(run(), "in/second is not shared with process 0");
    }
    scratch.write("1/in/second", &text);
    assert_eq!(all_succeed(run()).concat().len(), 50_001);
}

fn tree(root: &Path) -> Vec<(String, u64, bool)> {
    let describe = |entry: walkdir::DirEntry| {
        let bytes = fs::read(entry.path()).unwrap_or_default();
        let hash = bytes.into_iter().map(u64::from).fold(0, mix);
        let name = format!("{:?}", entry.path().strip_prefix(root).unwrap());
        (name, hash, entry.metadata().unwrap().permissions().mode() & 0o100 != 0)
    };
    let entries = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name();
    entries.into_iter().map(Result::unwrap).map(describe).collect()
}

#[test]
fn the_cache_reaches_processes_that_cannot_read_it() {
    let Some(member) = Member::current() else {
        let scratch = Scratch::new();
        scratch.write("0/model/large", Vec::from_iter((0..3_000_000).map(|n| mix(n, 0) as u8)));
        scratch.write("0/model/deep/er/empty", "");
        fs::create_dir(scratch.path("0/model/hollow")).unwrap();
        for name in [&b"..."[..], b"..\\up", b"-rf *\n", b"\xff\xfe"] {
            fs::write(Path::new(&scratch.path("0/model")).join(OsStr::from_bytes(name)), name)
                .unwrap();
        }
        let script = scratch.write("0/script", "#!/bin/sh\n");
        std::os::unix::fs::symlink(&script, scratch.path("0/model/link")).unwrap();
        Member::run(3, "", &scratch);
        for index in 0..3 {
            assert!(names(scratch.path(&format!("tmp{index}"))).is_empty());
        }
        return assert_eq!(scratch.names(), ["0", "tmp0", "tmp1", "tmp2"]);
    };
    let temp = member.path(&format!("tmp{}", member.index));
    let env = member.environment(1, &[("io.tmp.dirs", &temp)]);
    let own = |name: &str| member.path(&format!("{}/{name}", member.index));
    let model = env.register_cached_file("../../model", own("model"));
    let script = env.register_cached_executable("script", own("script"));
    let seen = env.generate(|_, _| [()]).process("look", move |rt| {
        let (model, script) = (rt.cached_file(model)?, rt.cached_file(script)?);
        assert!(model.starts_with(&temp) && script.ends_with("script"));
        let trees = (tree(model), tree(script)[0].2);
        Ok(mapping(move |()| trees.clone()))
    });
    let seen = seen.collect();
    run(env);
    assert_eq!(seen.take(), vec![(tree(member.path("0/model").as_ref()), true); 3]);
}

#[test]
fn a_savepoint_directory_that_is_not_shared_is_found_at_the_start() {
    let arguments = ["-D", "execution.checkpointing.savepoint-dir=saves"];
    assert_all_fail(apart(&Scratch::new(), &arguments), "saves is not shared with process 0");
}
