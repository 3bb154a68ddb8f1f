//! One connection, with calls that block but can be given up, and what its errors mean.

use std::{
    error::Error as _,
    io,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    runtime::{Builder, Runtime},
    time::timeout,
};
use tokio_postgres::{Client, Config, error::DbError};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Address, invalid, tls};
use crate::{
    Error, ErrorKind,
    connectors::{
        outbox::{Fault, Halt},
        threads::POLL,
    },
};

/// A call has no time limit, since a large one may rightly take long. So the log says what is waited for.
const FIRST_NOTICE: Duration = Duration::from_secs(5);

/// How to connect.
pub(super) struct Database {
    /// `PostgreSQL at host:port`.
    pub(super) name: String,
    config: Config,
    tls: MakeRustlsConnect,
    /// Whether TLS is required though the user has not asked for it.
    is_strict_unasked: bool,
}

impl Database {
    pub(super) fn of(address: &Address) -> Result<Self, Error> {
        let (mut config, (mode, tls)) = (address.config.clone(), tls::configure(address)?);
        config.ssl_mode(mode);
        let is_strict_unasked = address.get("sslmode").is_none() && !address.is_local();
        Ok(Self { name: address.describe(), config, tls, is_strict_unasked })
    }
}

/// Dropping it closes the connection, which rolls its transaction back.
pub(super) struct Session {
    pub(super) client: Client,
    runtime: Runtime,
    pub(super) halt: Halt,
    database: Arc<Database>,
}

impl Session {
    pub(super) fn open(database: &Arc<Database>, halt: &Halt) -> Result<Self, Fault> {
        let Database { name, config, tls, is_strict_unasked } = &**database;
        let doing = format!("cannot connect to {name}");
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Fault::Down(Error::io(&doing, cause)))?;
        // The library's own limit leaves out the handshake and the login.
        let hosts = config.get_hosts().len().max(1) as u32;
        let until = config.get_connect_timeout().map(|&limit| Instant::now() + limit * hosts);
        let check = || match until {
            Some(until) if until < Instant::now() => {
                Err(Fault::Down(Error::io(&doing, io::ErrorKind::TimedOut.into())))
            }
            _ => halt.check(),
        };
        let (client, connection) = match wait(&runtime, config.connect(tls.clone()), check)? {
            Ok(both) => both,
            Err(error) if *is_strict_unasked && error.to_string().contains("TLS") => {
                let remedy = "give its `sslrootcert`, or choose a weaker `sslmode`";
                let doing = format!("{doing}, which must by default prove its name ({remedy})");
                return Err(fault(&doing, error));
            }
            Err(error) => return Err(fault(&doing, error)),
        };
        runtime.spawn(connection);
        Ok(Self { client, runtime, halt: halt.clone(), database: Arc::clone(database) })
    }

    /// An error says that it cannot do `what`, such as `read the catalog`.
    pub(super) fn run<T>(
        &self,
        what: impl std::fmt::Display,
        calls: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        let (name, started, mut notice) = (&self.database.name, Instant::now(), FIRST_NOTICE);
        let check = || {
            if started.elapsed() > notice {
                tracing::warn!(
                    "{name} has had {notice:?} to {what}, and may be waiting for a lock or be down"
                );
                notice *= 3;
            }
            self.halt.check()
        };
        let outcome = wait(&self.runtime, calls, check)?;
        outcome.map_err(|error| fault(&format!("cannot {what} in {name}"), error))
    }
}

fn wait<T>(
    runtime: &Runtime,
    future: impl Future<Output = T>,
    mut check: impl FnMut() -> Result<(), Fault>,
) -> Result<T, Fault> {
    runtime.block_on(async {
        let mut future = pin!(future);
        loop {
            match timeout(POLL, &mut future).await {
                Ok(outcome) => return Ok(outcome),
                Err(_) => check()?,
            }
        }
    })
}

fn fault(doing: &str, error: tokio_postgres::Error) -> Fault {
    let down = Error::new(ErrorKind::Io, doing);
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().and_then(|own| own.downcast_ref::<io::Error>());
        let is_tls = |own: &io::Error| own.get_ref().is_some_and(|own| own.is::<rustls::Error>());
        return if error.is_closed() || cause.is_some_and(|own| !is_tls(own)) {
            Fault::Down(down.caused_by(error))
        } else {
            Fault::Fatal(invalid(doing).caused_by(error))
        };
    };
    let (code, text) = (refusal.code().code(), explain(refusal));
    match (&code[..2], code) {
        // Connection, rollback, resources, shutdown and system; a lock; a standby; idle for too long.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "55P03" | "25006" | "25P03" | "25P04") => {
            Fault::Down(down.caused_by(text))
        }
        // Data, constraints, a view's check, limits, and what a trigger raises.
        ("21" | "22" | "23" | "44" | "54" | "P0", _) => {
            Fault::Rejected(invalid(doing).caused_by(text))
        }
        _ => Fault::Fatal(invalid(doing).caused_by(text)),
    }
}

/// On one line.
fn explain(error: &DbError) -> String {
    let more = [error.detail(), error.hint(), error.where_()].into_iter().flatten();
    more.fold(error.message().to_owned(), |text, more| format!("{text} ({more})"))
        .replace('\n', " ")
}
