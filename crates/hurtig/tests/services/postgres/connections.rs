//! Logging in, and libpq's modes of TLS.

use hurtig::{Error, connectors::postgres::PostgresSink};
use xtask::{Postgres, certificates};

use super::{Counts, POSTGRES};
use crate::{
    kafka_sink::{job::Run, trials::Target},
    support::*,
};

fn write(address: &str) -> Result<(), Error> {
    let env = environment(1);
    env.from_elements([1]).sink_to("out", PostgresSink::from_address(address)?);
    outcome(env).map(drop)
}

#[test]
fn each_sslmode_checks_what_it_does_in_libpq() {
    POSTGRES.query(
        "CREATE FUNCTION is_secure() RETURNS bool
             RETURN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid());
         CREATE TABLE modes (n int, is_secure bool DEFAULT is_secure())",
    );
    let (right, wrong) = (POSTGRES.ca_file(), certificates().other_ca);
    let [right, wrong] = [right, wrong].map(|file| format!("sslrootcert={}", file.display()));
    let (own, port) = (format!("{}?table=modes", POSTGRES.url()), POSTGRES.port());
    // The name is only checked against the certificate. The connection goes to `hostaddr`.
    let login = format!("postgres://{}:{}", Postgres::USER, Postgres::PASSWORD);
    let misnamed = format!("{login}@db.invalid:{port}/postgres?table=modes&hostaddr=127.0.0.1");
    for (address, expected) in [
        (own.clone(), Ok("t")),
        (format!("{own}&sslmode=disable"), Ok("f")),
        (format!("{own}&sslmode=require"), Ok("t")),
        (format!("{own}&sslmode=require&{wrong}"), Err("UnknownIssuer")),
        (format!("{own}&sslmode=verify-ca"), Err("needs an `sslrootcert`")),
        (format!("{own}&sslmode=verify-full"), Err("UnknownIssuer")),
        (format!("{own}&sslmode=verify-full&{right}"), Ok("t")),
        (format!("{own}&sslmode=verify"), Err("`sslmode` must be")),
        (format!("{misnamed}&sslmode=verify-ca&{right}"), Ok("t")),
        (format!("{misnamed}&{right}"), Err("not valid for name")),
        (misnamed.clone(), Err("must by default prove its name")),
    ] {
        match (write(&address), expected) {
            (Ok(()), Ok(is_secure)) => {
                assert_eq!(
                    POSTGRES.query("DELETE FROM modes RETURNING is_secure").trim(),
                    is_secure
                );
            }
            (Err(error), Err(problem)) => assert_says(error, problem),
            (outcome, _) => panic!("{address}: {outcome:?}"),
        }
    }
}

#[test]
fn a_password_may_come_from_the_environment_and_is_never_shown() {
    let counts = Counts::shared("login");
    let run = Run::new(counts.address().replace(&format!(":{}", Postgres::PASSWORD), ""), 10);
    let start = |password| Process::start(run.command("").env("PGPASSWORD", password)).finish();
    let error = start("hunter2").failure();
    assert!(error.contains("authentication failed") && !error.contains("hunter2"), "{error}");
    assert_eq!((start(Postgres::PASSWORD).code, counts.check()), (Some(0), 10));
    let sink = PostgresSink::<u8>::from_address(&counts.address()).unwrap();
    assert!(!format!("{sink:?}").contains(Postgres::PASSWORD));
}

#[test]
fn a_role_needs_only_to_insert_once_the_progress_table_exists() {
    POSTGRES.query(
        "CREATE SCHEMA guarded; CREATE TABLE guarded.t (n int); CREATE ROLE clerk LOGIN PASSWORD 'c';
         GRANT USAGE ON SCHEMA guarded TO clerk; GRANT INSERT ON guarded.t TO clerk",
    );
    let address = format!("postgres://clerk:c@{}/postgres?table=guarded.t", POSTGRES.address());
    assert_says(write(&address).unwrap_err(), "progress in \"guarded\".hurtig_progress");
    POSTGRES.query(
        "CREATE TABLE guarded.hurtig_progress
             (sink text PRIMARY KEY, marker text NOT NULL, committed timestamptz NOT NULL);
         GRANT SELECT, INSERT, UPDATE, DELETE ON guarded.hurtig_progress TO clerk",
    );
    write(&address).unwrap();
    assert_eq!(POSTGRES.query("TABLE guarded.t"), "1\n");
}
