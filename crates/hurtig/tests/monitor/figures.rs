//! The figures of a job, against what it has been fed.

use std::time::{Duration, Instant};

use hurtig::{accumulator::Histogram, prelude::*};
use serde_json::{Value, json};

use crate::{Web, items, operator, support::*, total, watched};

/// Unlike `TextInput::lines`, it is not named after the address, which differs between processes.
struct Lines;

impl ProcessFunction<&str> for Lines {
    type Out = String;

    fn process_element(
        &mut self,
        line: &str,
        _: &mut Context,
        out: &mut Collector<String>,
    ) -> Result {
        emit(out, line.to_owned())
    }
}

/// Lines `key time` go through a parser with dead letters into windows of a second. Every key but
/// `a` has one record.
fn windows(env: &Environment, server: &Server) {
    let (letters, digits) =
        (env.side_output("letters"), env.accumulator("digits", Histogram::new()));
    let parse = move |line: String, ctx: &mut Context, out: &mut Collector<_>| match fields::<(
        String,
        i64,
    )>(&line)
    {
        Ok(record) => emit(out, record),
        Err(error) => letters.reject(line, error, ctx, out),
    };
    let lines = env.read_text(TextSource::socket(&server.address()).named("lines"));
    let records = lines.process("Read lines", |_| Ok(Lines));
    let records = records.process("parse", move |_| Ok(each(parse)));
    records.side_output(letters).discard();
    records
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |own: &(String, i64)| {
            own.1
        })
        .process("count", move |rt| {
            let seen = rt.metrics().counter("seen");
            Ok(each(move |record: (String, i64), ctx, out| {
                seen.add(1);
                ctx.accumulators.add(digits, record.1 % 2);
                emit(out, record)
            }))
        })
        .key_by(|own| own.0.clone())
        .window(TumblingWindows::of(Duration::from_secs(1)))
        .reduce("latest", |_, next| next)
        .discard();
}

fn feed_and_check(web: &Web, server: &Server) -> (Value, Peer) {
    let mut peer = server.accept();
    let key = |time| if time % 10 == 0 { format!("k{time}") } else { "a".to_owned() };
    peer.send(String::from_iter((0..2_000).map(|time| format!("{} {time}\n", key(time)))));
    peer.send("no time\na 6\na 2000\n");
    let status = web.status_when(|status| {
        let windows = operator(status, "latest");
        let is_complete = total(windows, "/records_out/total") == 202;
        let has_all = |own: &Value| own["output_watermark"] == 1_999;
        is_complete && items(&windows["instances"]).all(has_all)
    });
    let is_later = |process: &Value| process["heard_at"].as_i64() > status["now"].as_i64();
    let status = web.status_when(|status| items(&status["processes"]).all(is_later));
    let (parse, windows) = (operator(&status, "parse"), operator(&status, "latest"));
    let source = &status["stages"][0];
    assert_eq!(total(&source["operators"][0], "/records_out/total"), 2_003);
    assert_eq!(total(operator(&status, "Read lines"), "/records_in/total"), 2_003);
    let all = items(&status["stages"]).flat_map(|stage| items(&stage["operators"]));
    let letters = Vec::from_iter(all.filter(|own| own["takes_dead_letters"] == true));
    assert_eq!(Vec::from_iter(letters.iter().map(|own| total(own, "/records_in/total"))), [1]);
    assert_eq!(total(windows, "/records_in/total"), 2_002);
    assert_eq!(total(windows, "/late_records"), 1);
    assert_eq!(total(windows, "/fired_timers/total"), 202);
    let heaviest = &windows["heavy_keys"][0];
    assert_eq!(heaviest["key"], "\"a\"");
    assert!((0.8..0.97).contains(&heaviest["share"].as_f64().unwrap()), "{heaviest}");
    assert_eq!(total(parse, "/dead_letters"), 1);
    let metrics =
        items(&operator(&status, "count")["instances"]).flat_map(|own| items(&own["metrics"]));
    assert_eq!(metrics.map(|own| own["value"].as_i64().unwrap()).sum::<i64>(), 2_002);
    assert_says(&status["concerns"], "`latest` has dropped late records: 1");

    let digits =
        web.get_when("/hurtig/accumulators", |all| all[0]["json"] == r#"{"0":1002,"1":1000}"#);
    assert_eq!(digits[0]["kind"], "Histogram");
    (status, peer)
}

#[test]
fn counts_watermarks_heavy_keys_and_accumulators_are_those_of_the_input() {
    let (env, server) = (watched(3, &[]), Server::new());
    windows(&env, &server);
    let job = start(env);
    let web = Web::of(&job);
    let (status, _peer) = feed_and_check(&web, &server);
    assert_eq!(status["state"], "RUNNING");
    web.status_when(|status| status["bottleneck"].is_null());
    let history = web.get_when("/hurtig/history", |all| {
        items(all).any(|point| point["read"].as_f64() > Some(0.0))
    });
    assert!(items(&history).all(|point| point["read"].as_f64() <= Some(2_003.0)), "{history}");
    cancel(job);
}

#[test]
fn a_file_is_counted_in_lines_and_is_not_back_pressured_once_it_is_read() {
    for parallelism in [1, 3] {
        let (env, scratch) = (watched(parallelism, &[]), Scratch::new());
        std::fs::write(scratch.path("lines"), "a line of the file\n".repeat(200)).unwrap();
        let pause = |_| std::thread::sleep(Duration::from_millis(2));
        env.read_text_file(scratch.path("lines")).discard();
        let paths = env.accumulator("paths", Histogram::new());
        let count = move |_: u8, ctx: &mut Context, out: &mut Collector<_>| {
            ctx.accumulators.add(paths, ("a".to_owned(), 1));
            emit(out, ())
        };
        env.from_elements([1, 2]).process("count", move |_| Ok(each(count))).discard();
        env.from_iter(0_u64..)
            .key_by(|_| 0)
            .reduce("slow", move |_, own| (pause(own), own).1)
            .discard();
        let job = start(env);
        let web = Web::of(&job);
        let source = |status: &Value| {
            let is_file = |own: &&Value| own["name"].as_str().unwrap().contains("lines");
            items(&status["stages"]).find(is_file).unwrap().clone()
        };
        let is_read = |status: &Value| {
            let source = source(status);
            total(&source["operators"][0], "/records_out/total") == 200
                && source["instances"][0]["is_finished"] == true
        };
        let before = web.status_when(is_read);
        let after = web.status_when(|status| status["processes"] != before["processes"]);
        let pressed = |status| total(&source(status), "/back_pressured/total");
        assert_eq!(pressed(&after), pressed(&before));
        web.get_when("/hurtig/accumulators", |all| all[0]["json"] == r#"[[["a",1],2]]"#);
        cancel(job);
    }
}

#[test]
fn late_records_on_a_side_output_are_counted_apart() {
    let (env, server) = (watched(1, &[]), Server::new());
    let late = env.side_output("late");
    let windows = env
        .read_text(TextSource::socket(&server.address()))
        .parse(fields::<(i64,)>)
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |(time,)| *time)
        .key_by(|_| 0)
        .window(TumblingWindows::of(Duration::from_secs(1)))
        .late_output(late)
        .reduce("latest", |_, next| next);
    windows.side_output(late).discard();
    windows.discard();
    let job = start(env);
    let mut peer = server.accept();
    peer.send("5000\n1\n2\n");
    let status = Web::of(&job)
        .status_when(|status| total(operator(status, "latest"), "/late_set_aside") == 2);
    assert_eq!(total(operator(&status, "latest"), "/late_records"), 0);
    cancel(job);
}

#[test]
fn an_open_page_sees_the_failure_that_ends_the_job() {
    let status = (0..10).find_map(|_| last_seen_by_a_page()).unwrap();
    assert_says(&status["failures"][0]["message"], "bad");
}

/// `None` if this thread was held up for so long that the job could take the page for closed.
fn last_seen_by_a_page() -> Option<Value> {
    let (env, server) = (watched(1, &[]), Server::new());
    env.read_text(TextSource::socket(&server.address())).parse(fields::<(i64,)>).discard();
    let job = start(env);
    let (web, mut peer) = (Web::of(&job), server.accept());
    let mut asked = Instant::now();
    web.get("/hurtig/status?polling");
    peer.send("bad\n");
    let sent = Instant::now();
    loop {
        assert!(sent.elapsed() < HANG, "the job has not failed");
        std::thread::sleep(Duration::from_millis(100));
        let before = std::mem::replace(&mut asked, Instant::now());
        let Ok(reply) = web.agent.get(format!("{}/hurtig/status?polling", web.url)).call() else {
            assert!(before.elapsed() > Duration::from_secs(1), "the job has not waited");
            return None;
        };
        let status: Value = serde_json::from_reader(reply.into_body().as_reader()).unwrap();
        if status["state"] == "FAILED" {
            wait(job).unwrap_err();
            return Some(status);
        }
    }
}

#[test]
fn the_id_is_that_of_the_state_directory_however_it_is_written() {
    let scratch = Scratch::new();
    let up = "../".repeat(std::env::current_dir().unwrap().components().count() - 1);
    let relative = format!("{up}{}", &scratch.path("state")[1..]);
    let absolute = std::path::absolute(&relative).unwrap().display().to_string();
    let [first, second, third] = [relative, absolute + "/", scratch.path("other")].map(|folder| {
        let (env, server) =
            (watched(1, &[("execution.checkpointing.dir", &folder)]), Server::new());
        env.read_text(TextSource::socket(&server.address()).named("lines")).lines().discard();
        let job = start(env);
        let id = Web::of(&job).get("/hurtig/status")["id"].clone();
        cancel(job);
        id
    });
    assert!(first == second && first != third);
}

#[test]
fn the_first_process_shows_all() {
    let Some(member) = Member::current() else { return Member::run(2, "", &Scratch::new()) };
    let settings = if member.index == 0 { &[("rest.port", "0")][..] } else { &[] };
    let (env, server) = (member.environment(2, settings), Server::new());
    windows(&env, &server);
    let job = start(env);
    if member.index == 0 {
        let (status, _peer) = feed_and_check(&Web::of(&job), &server);
        let last = items(&status["stages"]).last().unwrap();
        assert_eq!(
            Vec::from_iter(items(&last["instances"]).map(|own| &own["process"])),
            [0, 0, 1, 1]
        );
        assert!(total(last, "/bytes_in/total") > 0);
    }
    wait(job).unwrap();
}

#[test]
fn checkpoints_failures_and_restores_are_listed() {
    let (scratch, server) = (Scratch::new(), Server::new());
    let env = crate::recovering(&scratch);
    let lines = env.read_text(TextSource::socket(&server.address())).lines();
    let kept = lines
        .try_map(|line| if line == "bad" { Err("it is <bad>".into()) } else { Ok(line) })
        .key_by(String::clone)
        .reduce("keep", |a, _| a)
        .collect();
    let job = start(env);
    let (web, mut peer) = (Web::of(&job), server.accept());
    peer.send(String::from_iter((0..1_000).map(|key| format!("{key:010}\n"))));
    web.status_when(|status| total(operator(status, "keep"), "/keys_in_memory") == 1_000);
    let (first, savepoint) = (job.checkpoint().unwrap(), job.savepoint(scratch.path("s")).unwrap());
    assert_eq!(kept.take().len(), 1_000);

    let status = web.get("/hurtig/status");
    let checkpoints = &status["checkpoints"];
    assert_eq!(checkpoints["latest_completed"]["id"], first.0);
    assert_eq!(checkpoints["latest_completed"]["is_discarded"], true);
    assert_eq!(checkpoints["latest_savepoint"]["path"], json!(savepoint));
    let on_disk = std::fs::read_dir(savepoint.join("segments")).unwrap();
    let on_disk: u64 = on_disk.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert_eq!(operator(&status, "keep")["state_bytes"], on_disk);

    peer.send("bad\n");
    let status = web.status_when(|status| status["restarts"] == 1 && status["state"] == "RUNNING");
    assert_says(&status["failures"][0]["message"], "it is <bad>");
    assert_eq!(status["checkpoints"]["latest_restore"]["id"], first.0 + 1);
    web.status_when(|status| total(operator(status, "keep"), "/keys_in_memory") == 1_000);
    cancel(job);
}

#[test]
fn settings_are_shown_without_secrets() {
    let settings = [
        ("pipeline.name", "plain"),
        ("pipeline.global-job-parameters.database", "hunter2"),
        ("pipeline.global-job-parameters", "a:hunter2"),
        ("env.java.opts.all", "-Dp=hunter2"),
        ("s3.secret-key", "hunter2"),
        ("state.backend.type", "hashmap"),
    ];
    let (env, server) = (watched(1, &settings), Server::new());
    env.read_text(TextSource::socket(&server.address())).lines().discard();
    let job = start(env);
    let shown = Web::of(&job).get("/hurtig/config");
    assert_eq!(shown["settings"]["pipeline.name"], "plain");
    assert_eq!(shown["settings"].as_object().unwrap().len(), settings.len() + 1);
    assert!(!shown.to_string().contains("hunter2"), "{shown}");
    cancel(job);
}
