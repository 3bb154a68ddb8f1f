//! Checkpoints, savepoints, stops and cancels over HTTP.

use std::{fs, os::unix::fs::symlink, path::Path};

use hurtig::{ErrorKind, Job, prelude::*};
use serde_json::{Value, json};

use crate::{Web, support::*, watched};

const SAVEPOINT_DIR: &str = "execution.checkpointing.savepoint-dir";

/// A running job that keeps its lines as state.
pub(crate) struct Running {
    pub(crate) job: Job,
    pub(crate) web: Web,
    /// `/jobs/ID`.
    pub(crate) path: String,
    _input: Peer,
}

impl Running {
    pub(crate) fn start(settings: &[(&str, &str)]) -> Self {
        let (env, server) = (watched(2, settings), Server::new());
        let lines = env.read_text(TextSource::socket(&server.address())).lines();
        lines.key_by(String::clone).reduce("keep", |a, _| a).discard();
        let job = start(env);
        let (web, mut input) = (Web::of(&job), server.accept());
        input.send("a\nb\n");
        wait_until("the job is ready", || web.try_get("/ready").0 == 200);
        let jobs: Value = serde_json::from_str(&web.try_get("/jobs").1).unwrap();
        let path = format!("/jobs/{}", jobs["jobs"][0]["id"].as_str().unwrap_or_default());
        Self { job, web, path, _input: input }
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let request = self.web.agent.post(format!("{}{path}", self.web.url));
        let mut reply = request.send(body.to_string()).unwrap();
        (reply.status().as_u16(), serde_json::from_reader(reply.body_mut().as_reader()).unwrap())
    }

    /// Gives the path at which the result will be.
    #[track_caller]
    fn trigger(&self, path: &str, body: Value) -> String {
        let (code, reply) = self.post(path, body);
        assert_eq!(code, if path == "/savepoint-disposal" { 200 } else { 202 }, "{reply}");
        format!(
            "{}/{}",
            path.replace("/stop", "/savepoints"),
            reply["request-id"].as_str().unwrap()
        )
    }

    fn result(&self, path: &str) -> Value {
        let mut reply = Value::Null;
        wait_until("the operation is complete", || {
            reply = self.web.get(path);
            reply["status"]["id"] == "COMPLETED"
        });
        reply["operation"].take()
    }

    #[track_caller]
    fn operate(&self, route: &str, body: Value) -> Value {
        self.result(&self.trigger(&format!("{}/{route}", self.path), body))
    }

    #[track_caller]
    fn save(&self, target: &str) -> String {
        let operation = self.operate("savepoints", json!({ "target-directory": target }));
        let path = hurtig::local_path(operation["location"].as_str().unwrap()).unwrap();
        path.into_os_string().into_string().unwrap()
    }

    fn dispose(&self, path: &str) -> Value {
        self.result(&self.trigger("/savepoint-disposal", json!({ "savepoint-path": path })))
    }
}

#[test]
fn a_repeated_trigger_acts_once_and_a_stopped_job_waits_for_its_result_to_be_fetched() {
    let scratch = Scratch::new();
    let (state, saves) = (scratch.path("state"), scratch.path("50%20"));
    let running = Running::start(&[("execution.checkpointing.dir", &state)]);
    assert!(running.operate("checkpoints", json!({}))["checkpointId"].is_u64());
    let body =
        json!({ "target-directory": saves, "triggerId": "0123456789abcdefABCDEF0000000000" });
    let first = running.operate("savepoints", body.clone());
    assert_eq!(running.operate("savepoints", body), first);
    assert_eq!(names(&saves).len(), 1);
    assert!(hurtig::local_path(first["location"].as_str().unwrap()).unwrap().is_dir(), "{first}");

    let file = scratch.write("file", "");
    let failed = running.operate("stop", json!({ "targetDirectory": file }));
    assert_says(&failed["failure-cause"]["stack-trace"], &file);
    assert_eq!(running.post(&format!("{}/savepoints", running.path), json!({})).0, 400);
    assert_eq!(running.post("/savepoint-disposal", json!({ "savepoint-path": saves })).0, 403);

    let stop = running.trigger(&format!("{}/stop", running.path), json!({}));
    running.web.status_when(|status| status["state"] == "FINISHED");
    assert_eq!(running.web.try_get("/ready").0, 503);
    assert_eq!(running.result(&stop)["location"], format!("file:{state}"));
    wait(running.job).unwrap();
}

#[test]
fn savepoints_are_made_and_removed_only_in_their_folder() {
    let scratch = Scratch::new();
    let [saves, link, outside] = ["saves", "link", "saves-other"].map(|name| scratch.path(name));
    [&saves, &outside].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    symlink(&saves, &link).unwrap();
    symlink(&outside, format!("{saves}/out")).unwrap();
    symlink(scratch.path("missing"), format!("{saves}/dangling")).unwrap();
    let running = Running::start(&[(SAVEPOINT_DIR, &link)]);

    for target in [
        &outside,
        "../saves-other",
        "out",
        "out/new",
        "new/../out",
        "out/../x",
        "dangling/x",
        "a\0b/../..",
        &format!("{saves}/.."),
        &format!("file://{saves}/%2E%2E/x"),
        "ftp://127.0.0.1/x",
    ] {
        for route in ["savepoints", "stop"] {
            let body = json!({ "targetDirectory": target });
            let (code, reply) = running.post(&format!("{}/{route}", running.path), body);
            assert!([400, 403].contains(&code), "{target}: {reply}");
        }
    }
    assert_eq!((scratch.names().len(), names(&outside).len()), (3, 0));

    let [first, second, latest] = ["new/deep", &saves, ""].map(|target| running.save(target));
    assert_says(&first, "/saves/new/deep/savepoint-");
    let foreign = running.job.savepoint(&outside).unwrap();
    let through_link = format!("out/{}", foreign.file_name().unwrap().display());
    assert_eq!(
        running.post("/savepoint-disposal", json!({ "savepoint-path": through_link })).0,
        403
    );
    assert_eq!(running.dispose(&latest), json!({}));
    let latest = running.save("");
    fs::write(format!("{second}/notes"), "").unwrap();
    for (path, why) in [
        (&*saves, "not the folder of a savepoint"),
        (&second, "more than a savepoint"),
        (&latest, "would start from it"),
        ("none", "does not exist"),
    ] {
        assert_says(&running.dispose(path)["failure-cause"]["stack-trace"], why);
    }
    assert_eq!(running.dispose(&file_address(&first)), json!({}));
    assert_eq!([first, second, latest].map(|path| Path::new(&path).exists()), [false, true, true]);

    let cancel = running.web.agent.patch(format!("{}{}", running.web.url, running.path));
    assert_eq!(cancel.query("mode", "cancel").send_empty().unwrap().status(), 202);
    assert_eq!(wait(running.job).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_signal_does_not_wait_behind_a_request_that_waits_for_an_iteration() {
    let state = Scratch::new();
    let endless = ["--tolerance=0", "--supersteps=4000000000", "--web=0"];
    let mut job = launch("page_rank", &[&endless[..], &["--state-dir", &state.path("")]].concat());
    let web = Web::at(job.wait_for_log("the monitor is at").split_once("http://").unwrap().1);
    let status = web.status_when(|status| status["state"] == "RUNNING");
    let (path, id) =
        (format!("/jobs/{}/checkpoints", status["id"].as_str().unwrap()), "a".repeat(32));
    let asked =
        web.agent.post(format!("{}{path}", web.url)).send(json!({"triggerId": id}).to_string());
    assert_eq!(asked.unwrap().status(), 202);
    job.signal("TERM");
    wait_until("it is turned down", || {
        web.try_get(&format!("{path}/{id}")).1.contains("bounded stream")
    });
    assert_eq!(job.finish().code, Some(0));
}
