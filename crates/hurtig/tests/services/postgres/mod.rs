//! The PostgreSQL sink, read back with psql.

mod connections;
mod rows;

use std::sync::LazyLock;

use hurtig::connectors::postgres::PostgresSink;
use xtask::{Hdfs, Postgres, Server};

use crate::{
    kafka_sink::{
        job::{KEYS, Run, serve_as_child},
        trials::{self, Target},
    },
    support::*,
};

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

/// The table `counts`, in a schema of its own.
struct Counts<'a> {
    postgres: &'a Postgres,
    schema: &'a str,
}

impl<'a> Counts<'a> {
    fn on(postgres: &'a Postgres, schema: &'a str) -> Self {
        postgres.query(&format!(
            "CREATE SCHEMA {schema};
             CREATE TABLE {schema}.counts (arrival bigserial, key int, count int, padding text)"
        ));
        Self { postgres, schema }
    }

    fn shared(schema: &'a str) -> Self {
        serve_as_child();
        Self::on(&POSTGRES, schema)
    }

    fn query(&self, sql: &str) -> String {
        self.postgres.query(&format!("SET search_path = {}; {sql}", self.schema))
    }
}

impl Target for Counts<'_> {
    fn address(&self) -> String {
        format!("{}?table={1}.counts&application_name={1}", self.postgres.url(), self.schema)
    }

    fn password(&self) -> &str {
        Postgres::PASSWORD
    }

    fn server(&self) -> &Server {
        self.postgres
    }

    fn rows(&self) -> Vec<(u64, u64)> {
        let row = |line: &str| {
            let (key, count) = line.split_once('|').unwrap();
            (key.parse().unwrap(), count.parse().unwrap())
        };
        self.query("SELECT key, count FROM counts ORDER BY arrival").lines().map(row).collect()
    }

    fn has_open_transaction(&self) -> bool {
        let own = format!("application_name = '{}' AND backend_xid IS NOT NULL", self.schema);
        !self.query(&format!("SELECT 1 FROM pg_stat_activity WHERE {own}")).is_empty()
    }

    fn await_transactions(&self) {
        wait_until("the server ends the transaction", || !self.has_open_transaction());
    }

    fn remove_markers(&self) {
        self.query("DELETE FROM hurtig_progress");
    }
}

#[test]
fn kills_and_rescales_lose_and_repeat_nothing() {
    trials::kills_and_rescales(&Counts::shared("kills"));
}

#[test]
fn a_delivery_goes_on_where_it_was_killed() {
    trials::a_kill_in_mid_delivery(&Counts::shared("midway"));
}

#[test]
fn lost_markers_and_older_savepoints_are_refused() {
    trials::doubts_are_refused(&Counts::shared("doubts"));
}

#[test]
fn a_process_that_hangs_is_fenced() {
    trials::a_process_that_hangs_is_fenced(&Counts::shared("zombie"));
}

#[test]
fn a_cluster_with_its_state_in_hdfs_loses_and_repeats_nothing() {
    let (counts, hdfs) = (Counts::shared("cluster"), Hdfs::start());
    trials::a_cluster_with_its_state_in_a_store(&counts, &hdfs.url(), &[]);
}

#[test]
fn a_server_that_is_down_is_waited_for_with_flat_memory() {
    serve_as_child();
    let postgres = Postgres::start();
    trials::an_outage(&Counts::on(&postgres, "logged"), &Counts::on(&postgres, "direct"));
    postgres.query("CREATE TABLE paused (n int)");
    let sink = PostgresSink::new(&postgres.url(), "paused").unwrap();
    trials::cancel_answers_while_paused(&postgres, sink);
}

#[test]
fn a_job_that_gives_up_on_a_server_delivers_in_its_next_run() {
    serve_as_child();
    let postgres = Postgres::start();
    let targets = ["signalled", "impatient"].map(|schema| Counts::on(&postgres, schema));
    let runs = targets.each_ref().map(|counts| Run::new(counts.address(), 60_000));
    let flags = "--state-dir @state -D execution.checkpointing.interval=50ms -p 2";
    let mut signalled = runs[0].start(&format!("{flags} --pace 1"));
    let mut impatient =
        runs[1].start(&format!("{flags} --pace 1 &retry_for=1s -D restart-strategy.type=none"));
    targets[0].await_more(&mut signalled);
    targets[1].await_more(&mut impatient);
    postgres.kill();
    signalled.wait_for_log("trying again");
    signalled.signal("TERM");
    assert_says(signalled.finish().failure(), "has stopped before table `signalled.counts`");
    assert_says(impatient.finish().failure(), "cannot connect to PostgreSQL");
    postgres.restart();
    for (run, counts) in runs.iter().zip(&targets) {
        all_succeed(vec![run.start(flags)]);
        assert_eq!(counts.check(), run.records);
    }
}

#[test]
fn a_wait_for_a_lock_is_logged() {
    let counts = Counts::shared("locked");
    let mut holder = Process::start(&mut POSTGRES.psql());
    holder.send("BEGIN; LOCK locked.counts IN SHARE MODE; SELECT 1;\n");
    holder.line();
    let run = Run::new(counts.address(), 10);
    let mut job = run.start("");
    job.wait_for_log("may be waiting for a lock");
    holder.finish();
    all_succeed(vec![job]);
    assert_eq!(counts.check(), 10);
}

#[test]
fn an_upsert_ends_with_the_last_record_of_each_key_however_the_job_runs() {
    let counts = Counts::shared("upserts");
    counts.query("ALTER TABLE counts ADD PRIMARY KEY (key)");
    let run = Run::new(counts.address() + "&key=key", 40_000);
    let expected = Vec::from_iter((0..KEYS).map(|key| (key, run.records / KEYS)));
    let resumable = "--state-dir @state -D execution.checkpointing.interval=20ms -p 3";
    assert_eq!(run.start(&format!("{resumable} --pace 1 --die-at 3")).finish().code, None);
    for flags in [resumable, "-p 3", "-p 3 --endless"] {
        let ending = run.start(flags).finish();
        assert_eq!(ending.code, Some(0), "{}", ending.stderr);
        assert_eq!(sorted(counts.rows()), expected, "{flags}");
        counts.query("DELETE FROM counts");
    }
    let markers = counts.query("SELECT count(*) FROM hurtig_progress");
    assert_eq!(markers, "1\n", "only a job that can resume leaves its marker");
}

#[test]
fn a_cluster_without_a_state_directory_writes_each_record_once() {
    let counts = Counts::shared("stateless");
    let run = Run::new(counts.address(), 20_000);
    for mode in ["", "--endless"] {
        let hosts = Hosts::new(2).0.join(",");
        let start =
            |index| run.start(&format!("-p 2 --hosts {hosts} --process-index {index} {mode}"));
        all_succeed(vec![start(0), start(1)]);
        let all = (0..run.records).map(|number| (number % KEYS, number / KEYS + 1));
        assert_same(&sorted(counts.rows()), &sorted(all));
        counts.query("DELETE FROM counts");
    }
}
