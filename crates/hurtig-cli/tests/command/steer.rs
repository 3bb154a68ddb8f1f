//! `list`, `checkpoint`, `savepoint`, `stop` and `cancel`.

use std::{fs, path::PathBuf};

use jiff::{Timestamp, tz};
use tempfile::TempDir;

use crate::{
    running::{NAME, Running, SHOWN_NAME},
    support::{Ending, Run, wait_until},
};

const OTHER_ID: &str = "0123456789abcdef0123456789abcdef";

#[track_caller]
fn savepoint(ending: Ending) -> PathBuf {
    let last = ending.success().pop().unwrap();
    let path = last.strip_prefix("Savepoint completed. Path: ").unwrap();
    let path = hurtig::local_path(path).unwrap();
    assert!(path.exists(), "{path:?}");
    path
}

fn feed(job: &mut Running, line: &str) {
    job.process.send(line);
    let seen = || job.run(&["status", "--json"]).json()["accumulators"][0]["json"] == "1";
    wait_until("the record is in", seen);
}

#[test]
fn flinks_scripts_list_save_and_stop_a_job() {
    let mut job = Running::start("--state-dir state");
    feed(&mut job, "ada 5\n");
    let id = job.id.as_str();

    let entry = job.run(&["--json", "list"]).json();
    assert_eq!(entry["name"], NAME);
    let started = Timestamp::from_millisecond(entry["started"].as_i64().unwrap()).unwrap();
    let started = tz::offset(9).to_datetime(started).strftime("%d.%m.%Y %H:%M:%S");
    let mut list = job.command(&["list", "-r", "-t", "remote", "--jobmanager", &job.address]);
    assert_eq!(
        list.env("TZ", "JST-9").env("HURTIG_WEB_ADDRESS", "").run().success(),
        [
            "Waiting for response...",
            "------------------ Running/Restarting Jobs -------------------",
            &format!("{started} : {id} : {SHOWN_NAME} (RUNNING)"),
            "--------------------------------------------------------------",
        ]
    );
    assert_eq!(job.run(&["list", "-s"]).success()[1..], ["No scheduled jobs."]);

    let number = job.run(&["checkpoint", "--json"]).json()["checkpoint"].as_u64().unwrap();
    let last = job.run(&["checkpoint", "-full", &id.to_uppercase()]).success().pop().unwrap();
    let next = last.strip_prefix("Checkpoint(FULL) ").unwrap();
    let next = next.strip_suffix(&format!(" for job {id} completed.")).unwrap();
    assert!(next.parse::<u64>().unwrap() > number);

    // A relative folder is the command's, and not the job's.
    let own = TempDir::new().unwrap();
    let here = |arguments: &[&str]| job.command(arguments).current_dir(&own).run();
    let saves = own.path().canonicalize().unwrap().join("100% saves");
    assert!(
        savepoint(here(&["savepoint", "-type", "native", id, "100% saves"])).starts_with(&saves)
    );
    assert!(savepoint(here(&["savepoint", "./100% saves"])).starts_with(&saves));
    let detached = here(&["savepoint", "-detached", "later"]).success().pop().unwrap();
    assert!(detached.starts_with("Successfully trigger manual savepoint, triggerId: "));
    wait_until("it is taken", || own.path().join("later").exists());

    // None of these touches the job.
    here(&["savepoint"]).fails(2, "so name a folder");
    here(&["savepoint", &id[1..]]).fails(2, "is no job id");
    here(&["cancel", ""]).fails(2, "is no job id");
    here(&["stop", OTHER_ID]).fails(3, &format!("is not {OTHER_ID}, but `{SHOWN_NAME}`"));
    here(&["cancel", "-Dkubernetes.cluster-id=x"]).fails(2, "`-D kubernetes.cluster-id`");
    fs::write(own.path().join("file"), "").unwrap();
    here(&["savepoint", "file"]).fails(1, "error: the savepoint failed: cannot ");

    let stopped = here(&["stop", "--savepointPath", "100% saves", id]);
    assert_eq!(stopped.stdout[0], format!("Suspending job \"{id}\" with a CANONICAL savepoint."));
    let path = savepoint(stopped);
    assert!(path.starts_with(&saves));
    let first = job.process.finish();
    assert!(first.code == Some(0) && first.stdout.is_empty(), "{first:?}");

    // The window is in the savepoint, and a drain fires it.
    let link = own.path().join("link");
    std::os::unix::fs::symlink(path, &link).unwrap();
    let mut job = Running::start(&format!("--state-dir state -s {}", link.display()));
    let drained = job.run(&["stop", "-d"]);
    assert_eq!(drained.stdout[0], format!("Draining job \"{}\" with a checkpoint.", job.id));
    assert_eq!(savepoint(drained), job.path("state"));
    assert!(job.process.line().ends_with("counted ada 1"));
    assert_eq!(job.process.finish().code, Some(0));
}

#[test]
fn savepoints_stay_in_the_jobs_folder_for_them() {
    let job = Running::start("-D execution.checkpointing.savepoint-dir=saves");
    let first = savepoint(job.run(&["savepoint"]));
    assert_eq!(first.parent().unwrap(), job.path("saves"));
    let named = savepoint(job.run(&["savepoint", "upgrade"]));
    assert_eq!(named.parent().unwrap(), job.path("saves/upgrade"));
    let here = |arguments: &[&str]| job.command(arguments).current_dir(job.path("")).run();
    here(&["savepoint", "./elsewhere"]).fails(1, "is outside the job's savepoint folder");
    // Such paths are what a shell completes.
    assert_eq!(
        savepoint(here(&["savepoint", "saves/later"])).parent().unwrap(),
        job.path("saves/later")
    );
    here(&["savepoint", "-d", named.strip_prefix(job.path("")).unwrap().to_str().unwrap()])
        .success();
    assert!(!named.exists());
    job.run(&["checkpoint"]).fails(1, "the checkpoint failed: ");

    let disposed = job.run(&["savepoint", "-d", first.to_str().unwrap()]).success();
    assert_eq!(disposed[2], format!("Savepoint '{}' disposed.", first.display()));
    assert!(!first.exists());

    let last = job.run(&["cancel", "-s", &job.id]).success().pop().unwrap();
    assert!(last.starts_with(&format!("Cancelled job {}. Savepoint stored in file:/", job.id)));
    assert_eq!(job.process.finish().code, Some(0));
}

#[test]
fn a_cancel_is_carried_out_though_nobody_reads_of_it() {
    let mut job = Running::start("");
    job.run(&["stop"]).fails(2, "so name a folder with `-p`");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread = job.command(&["cancel"]).stdout(writer).output().unwrap();
    assert!(unread.status.success() && unread.stderr.is_empty(), "{unread:?}");
    wait_until("the job ends", || job.process.has_ended());

    let job = Running::start("");
    let lines = job.run(&["cancel", &job.id]).success();
    assert_eq!(lines, ["Cancelling", "Cancelled"].map(|verb| format!("{verb} job {}.", job.id)));
    assert!(job.process.finish().stderr.contains("cancelled"));
}
