//! Real servers for tests and benchmarks, and clients that are independent of hurtig.
//!
//! Each is installed on first use, into a folder that all checkouts share (see [`cache`]). A server
//! starts with fresh data and listens on loopback alone. It ends when it is dropped or when this
//! process ends, in whatever way, so it may be held in a static. Each can be killed, restarted and
//! paused, as a [`Server`].
//!
//! These are fixtures: what goes wrong is a panic, with the end of the server's log. They need
//! Linux, `micromamba`, `mvn`, `python3` and a JDK of version 17 or later.
//!
//! ```no_run
//! let kafka = xtask::Kafka::start();
//! kafka.create_topic("orders", 3);
//! xtask::run_with_input(kafka.kcat().args(["-P", "-t", "orders"]), "one\n");
//! kafka.restart();
//! assert_eq!(xtask::run(kafka.kcat().args(["-C", "-e", "-t", "orders"])), "one\n");
//! ```

mod certificates;
mod clients;
mod flink;
mod hdfs;
mod install;
mod java;
mod kafka;
mod port;
mod postgres;
mod prometheus;
mod s3;
mod server;

pub use certificates::{Certificates, certificates};
pub use clients::{kcat, psql, python, run, run_with_input};
pub use flink::FlinkClient;
pub use hdfs::Hdfs;
pub use install::{cache, install_all};
pub use kafka::{Kafka, KafkaOptions};
pub use postgres::Postgres;
pub use prometheus::Prometheus;
pub use s3::S3;
pub use server::Server;

/// Turns a fixture's failure into a panic that says what was being done.
trait OrPanic<T> {
    fn or_panic(self, doing: impl std::fmt::Display) -> T;
}

impl<T, E: std::fmt::Display> OrPanic<T> for Result<T, E> {
    #[track_caller]
    fn or_panic(self, doing: impl std::fmt::Display) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("cannot {doing}: {error}"),
        }
    }
}

#[track_caller]
fn write(path: &std::path::Path, contents: impl AsRef<[u8]>) {
    std::fs::write(path, contents).or_panic(format_args!("write {}", path.display()));
}
