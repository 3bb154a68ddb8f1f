//! Flink's own command line and Java client, against hurtig's jobs.

use std::process::Command;

use hurtig::{accumulator::Average, prelude::*};
use xtask::FlinkClient;

use crate::support::*;

const TOKEN: &str = "a token: 7f3a";

/// The example `keyed_sum`, with a token and a socket for its input.
struct Sums {
    process: Process,
    input: Peer,
    flink: FlinkClient,
}

impl Sums {
    fn start(arguments: &[&str]) -> Self {
        let (server, mut job) = (Server::new(), command("keyed_sum", arguments));
        job.args(["-p1", "--web", "127.0.0.1:0", "--input", &server.url()]);
        let mut process = Process::start(job.env("HURTIG_WEB_TOKEN", TOKEN));
        let line = process.wait_for_log("the monitor is at");
        let flink = FlinkClient::new(line.split_once("http://").unwrap().1);
        Self { process, input: server.accept(), flink }
    }

    fn add(&mut self, number: u32) -> String {
        self.input.send(format!("ada {number}\n"));
        self.process.line()
    }

    fn cli(&self, action: &str, arguments: &[&str]) -> Command {
        let mut command = self.flink.cli(action);
        let header = format!("Authorization:Bearer {TOKEN}");
        command.args(arguments).env("FLINK_REST_CLIENT_HEADERS", header);
        command
    }
}

fn savepoint_in(printed: &str) -> &str {
    printed.split_once("Savepoint completed. Path: ").unwrap().1.trim()
}

#[test]
fn the_command_line_lists_saves_stops_and_cancels() {
    let scratch = Scratch::new();
    let (state, saves) = (scratch.path("state"), scratch.path("saves"));
    let setting = format!("-Dexecution.checkpointing.savepoint-dir={saves}");
    let mut job = Sums::start(&["--state-dir", &state, &setting]);
    assert_eq!(job.add(5), "ada 5");

    let list = xtask::run(&mut job.cli("list", &[]));
    let id = list.split_once(" : keyed_sum (RUNNING)").unwrap().0.rsplit(' ').next().unwrap();
    assert_says(xtask::run(&mut job.cli("checkpoint", &[id])), &format!("for job {id} completed"));
    let printed = xtask::run(&mut job.cli("savepoint", &[id, &format!("{saves}/by hand")]));
    assert_says(savepoint_in(&printed), &format!("file:{saves}/by hand/savepoint-"));

    let blocked = scratch.write("saves/blå 🫐", "");
    let failure = Process::start(&mut job.cli("savepoint", &[id, &blocked])).finish().failure();
    assert_says(failure.split_once("Caused by: hurtig.").expect(&failure).1, &blocked);

    assert_eq!(job.add(2), "ada 7");
    let printed = xtask::run(&mut job.cli("stop", &[id]));
    assert_eq!(job.process.finish().code, Some(0));

    let mut job = Sums::start(&["--state-dir", &state, "--from-savepoint", savepoint_in(&printed)]);
    assert_eq!(job.add(3), "ada 10");
    assert_says(xtask::run(&mut job.cli("cancel", &[id])), &format!("Cancelled job {id}."));
    let ending = job.process.finish();
    assert_eq!(ending.code, Some(1), "{ending:?}");
    assert_says(ending.stderr, "cancelled");
}

#[test]
fn the_java_client_reads_every_description() {
    let (scratch, server) = (Scratch::new(), Server::new());
    let env = configured(
        2,
        &[
            ("rest.port", "0"),
            ("execution.checkpointing.dir", &scratch.path("state")),
            ("restart-strategy.type", "fixed-delay"),
            ("restart-strategy.fixed-delay.delay", "1ms"),
        ],
    );
    let (count, mean) = (env.counter("count"), env.accumulator("mean", Average::default()));
    let digits = env.accumulator("digits", hurtig::accumulator::Histogram::new());
    let lines = env.read_text(TextSource::socket(&server.address())).lines();
    let numbers = failing_once_at(lines, vec!["bad".to_owned()])
        .key_by(String::clone)
        .process("note", move |_| {
            Ok(each_keyed(move |line: String, ctx, out| {
                let number: u32 = line.parse()?;
                ctx.accumulators.add(count, 1);
                ctx.accumulators.add(mean, number.into());
                ctx.accumulators.add(digits, number);
                emit(out, number)
            }))
        })
        .collect();
    let job = start(env);
    server.accept().send("bad\n");
    let mut peer = server.accept();
    peer.send("2\n10\n2\n1\n");
    wait_until("all have arrived", || job.accumulator(count) == Some(4));
    job.savepoint(scratch.path("saves")).unwrap();
    assert_eq!(numbers.take().len(), 4);

    let address = job.web_address().unwrap().to_string();
    let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
    let jobs = agent.get(format!("http://{address}/jobs")).call().unwrap().into_body();
    let jobs: serde_json::Value = serde_json::from_reader(jobs.into_reader()).unwrap();
    let id = jobs["jobs"][0]["id"].as_str().unwrap();
    let printed = xtask::run(&mut FlinkClient::new(&address).describe(id));
    assert_says(&printed, "test RUNNING\nSource: ");
    assert_says(&printed, "count: Long 4\ndigits: String {1=1, 2=2, 10=1}\nmean: Double 3.75\n");
    cancel(job);
}
