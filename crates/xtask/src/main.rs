//! `cargo xtask`: the chores that need real servers.

use std::process::{Command, ExitCode};
use std::{env, io, panic, thread};

use clap::{Parser, ValueEnum};
use xtask::{Hdfs, Kafka, KafkaOptions, Postgres, Prometheus, S3};

/// The tests that `cargo test --workspace` leaves out, since they need features or servers.
const TESTS: &str = "--lib --test async_io --test parquet --test servers --test services";
const DOC_TESTS: &str = "--doc";

/// Installs and runs the real servers that the connectors are tested on.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs the tests that need features or servers, and installs what they need
    Services {
        /// Runs only the tests whose names contain this
        filter: Option<String>,
    },
    /// Starts a server on loopback and prints its address. Ctrl-C or the end of standard input stops
    /// it and deletes its data
    Serve {
        server: Kind,
        /// Creates a Kafka topic, as NAME or NAME:PARTITIONS
        #[arg(long = "topic", value_parser = topic)]
        topics: Vec<(String, u32)>,
    },
    /// Prints where a client is installed
    Which { client: Client },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Kafka,
    Postgres,
    S3,
    Hdfs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Client {
    Kcat,
    Prometheus,
    Psql,
    Python,
}

fn main() -> ExitCode {
    // The library reports a missing program or a failed start by panicking.
    panic::set_hook(Box::new(|panic| {
        eprintln!("error: {}", panic.payload_as_str().unwrap_or("unknown"));
    }));
    match Task::parse() {
        Task::Services { filter } => return services(filter),
        Task::Serve { server, topics } => serve(server, &topics),
        Task::Which { client } => {
            let command = match client {
                Client::Kcat => xtask::kcat(),
                Client::Prometheus => Prometheus::command(),
                Client::Psql => xtask::psql(),
                Client::Python => xtask::python(),
            };
            println!("{}", command.get_program().display());
        }
    }
    ExitCode::SUCCESS
}

fn services(filter: Option<String>) -> ExitCode {
    let test = |targets: &str, extra: Option<&str>| {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        // Build scripts watch some of what `cargo run` has set, and would run again.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        cargo.args(["test", "--workspace", "--all-features", "--no-fail-fast"]);
        cargo.args(targets.split(' ')).args(extra);
        cargo.status().expect("cannot run cargo").success()
    };
    let installing = thread::spawn(xtask::install_all);
    let built = test(TESTS, Some("--no-run"));
    let installed = installing.join().is_ok();
    let passes = |targets| test(targets, filter.as_deref());
    if built && installed && (passes(TESTS) & passes(DOC_TESTS)) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn serve(kind: Kind, topics: &[(String, u32)]) {
    assert!(topics.is_empty() || kind == Kind::Kafka, "only Kafka has topics");
    let announce = |address: String| {
        println!("{address}");
        _ = io::copy(&mut io::stdin(), &mut io::sink());
    };
    match kind {
        Kind::Kafka => {
            let settings = &[("auto.create.topics.enable", "true"), ("num.network.threads", "2")];
            let kafka = Kafka::start_with_options(&KafkaOptions { settings, long_lived: true });
            topics.iter().for_each(|(name, partitions)| kafka.create_topic(name, *partitions));
            announce(kafka.address());
        }
        Kind::Postgres => announce(Postgres::start().url()),
        Kind::Hdfs => announce(Hdfs::start().url()),
        Kind::S3 => {
            let s3 = S3::start();
            let exports: String =
                s3.variables().iter().map(|(name, value)| format!(" {name}={value}")).collect();
            announce(format!("s3://{}\nexport{exports}", S3::BUCKET));
        }
    }
}

fn topic(text: &str) -> Result<(String, u32), std::num::ParseIntError> {
    let (name, partitions) = text.split_once(':').unwrap_or((text, "1"));
    Ok((name.to_owned(), partitions.parse()?))
}
