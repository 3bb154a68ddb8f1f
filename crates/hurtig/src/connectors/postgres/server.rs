//! Transactions that load rows with `COPY`, and keep their marker in the table `hurtig_progress`.
//!
//! Each takes an advisory lock for its marker, ending the session that has it. That fences a process
//! that hangs in the middle of a transaction, and an earlier connection that is only half dead.

use std::{io::Write, mem, pin::Pin, sync::Arc};

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::{CopyInSink, types::Type};
use xxhash_rust::xxh3::xxh3_64;

use super::{Database, Session, Table, invalid, table::quote};
use crate::{
    Error,
    connectors::outbox::{Fault, Halt, Marker, Records, Server, random},
};

const MESSAGE_BYTES: usize = 64 << 10;

/// A commit that the server could still lose would not match the logs that are then removed.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = 0;
    SELECT pg_catalog.set_config('synchronous_commit', 'on', true)
    WHERE pg_catalog.current_setting('synchronous_commit') = 'off'";

const TRY_LOCK: &str =
    "SELECT pg_catalog.pg_try_advisory_xact_lock($1), pg_catalog.to_regclass($2) IS NOT NULL";

const END_HOLDER: &str = "
    SELECT pg_catalog.pg_terminate_backend(pid)
    FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
        AND (classid::int8 << 32 | objid::int8) = $1
        AND datname = pg_catalog.current_database() AND usename = session_user";

/// The column that tells which of an upsert's rows came last.
const ORDER: &str = "\"hurtig order\"";

pub(super) struct Loader {
    database: Arc<Database>,
    table: Arc<Table>,
    name: String,
    halt: Halt,
    /// After any error there is none, so no call meets a connection in an unknown state.
    session: Option<Session>,
    load: Option<Load>,
    /// Whether there has been a commit.
    has_marker: bool,
}

/// A `COPY` that is under way, of rows with the same columns.
struct Load {
    head: Vec<u8>,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    unsent: Vec<u8>,
    rows: u64,
    /// For an upsert, what takes the rows from their temporary table.
    merge: Option<String>,
}

impl Loader {
    pub(super) fn new(
        (database, table): (&Arc<Database>, &Arc<Table>),
        name: &str,
        halt: Halt,
    ) -> Self {
        let (database, table, name) = (Arc::clone(database), Arc::clone(table), name.to_owned());
        Self { database, table, name, halt, session: None, load: None, has_marker: false }
    }

    /// Loads no rows and rolls back. That finds a missing right or unique index before any record.
    pub(super) fn rehearse(
        place: (&Arc<Database>, &Arc<Table>),
        session: Session,
        head: &[u8],
    ) -> Result<(), Error> {
        let mut own = Self::new(place, &format!("{:016x}", random()), session.halt.clone());
        own.session = Some(session);
        own.begin()?;
        own.with_session(|own, session| {
            own.start_load(session, head)?.finish(session, &own.table)?;
            own.store(session, Marker::default())
        })?;
        own.abort();
        Ok(())
    }

    fn with_session<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &Session) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let session = self.session.take();
        let session = session.map_or_else(|| Session::open(&self.database, &self.halt), Ok)?;
        let outcome = work(self, &session).inspect_err(|_| self.load = None)?;
        self.session = Some(session);
        Ok(outcome)
    }

    fn progress(&self) -> String {
        format!("{}.hurtig_progress", quote(&self.table.schema))
    }

    fn lock_and_read(&self, session: &Session) -> Result<Option<String>, Fault> {
        let (client, progress) = (&session.client, self.progress());
        let lock = xxh3_64(self.name.as_bytes()).cast_signed();
        session.run(format_args!("keep the sink's progress in {progress}"), async {
            client.batch_execute(BEGIN).await?;
            let values = [(&lock as _, Type::INT8), (&progress as _, Type::TEXT)];
            let found = client.query_typed_one(TRY_LOCK, &values).await?;
            if !found.get::<_, bool>(0) {
                client.query_typed(END_HOLDER, &values[..1]).await?;
                let wait = "SELECT pg_catalog.pg_advisory_xact_lock($1)";
                client.query_typed(wait, &values[..1]).await?;
            }
            if !found.get::<_, bool>(1) {
                // Of two that create a table at once, one would fail.
                let turn = xxh3_64(progress.as_bytes()).cast_signed();
                let create = format!(
                    "SELECT pg_catalog.pg_advisory_xact_lock({turn});
                     CREATE TABLE IF NOT EXISTS {progress} (
                         sink text PRIMARY KEY, marker text NOT NULL, committed timestamptz NOT NULL)"
                );
                client.batch_execute(&create).await?;
            }
            let read = format!("SELECT marker FROM {progress} WHERE sink = $1");
            let row = client.query_typed_opt(&read, &[(&self.name, Type::TEXT)]).await?;
            row.map(|row| row.try_get(0)).transpose()
        })
    }

    fn store(&self, session: &Session, marker: Marker) -> Result<(), Fault> {
        let (progress, marker) = (self.progress(), marker.to_string());
        let store = format!(
            "INSERT INTO {progress} (sink, marker, committed) VALUES ($1, $2, pg_catalog.now())
             ON CONFLICT (sink) DO UPDATE SET marker = $2, committed = pg_catalog.now()"
        );
        let values = [(&self.name as _, Type::TEXT), (&marker as _, Type::TEXT)];
        let what = format_args!("keep the sink's progress in {progress}");
        session.run(what, session.client.query_typed(&store, &values)).map(drop)
    }

    fn start_load(&self, session: &Session, head: &[u8]) -> Result<Load, Fault> {
        let names = serde_json::from_slice::<Vec<String>>(head);
        let names = names.map_err(|_| Fault::Fatal(invalid("the staged output is not rows")))?;
        let names = Vec::from_iter(names.iter().map(|name| quote(name)));
        let (table, columns) = (self.table.quoted(), names.join(", "));
        let (mut copy, mut create, mut merge) = (format!("{table} ({columns})"), None, None);
        if !self.table.key.is_empty() {
            // A pooler may hand this session to other sinks.
            let id = xxh3_64(copy.as_bytes());
            copy = format!("pg_temp.hurtig_{id:016x}");
            create = Some(format!(
                "CREATE TEMPORARY TABLE IF NOT EXISTS {copy} AS
                 SELECT {columns}, 0::int8 AS {ORDER} FROM {table} WITH NO DATA"
            ));
            merge = Some(self.merge(&copy, &names));
        }
        let sink = session.run(format_args!("write to {}", self.table), async {
            if let Some(create) = &create {
                session.client.batch_execute(create).await?;
            }
            session.client.copy_in(&format!("COPY {copy} FROM STDIN")).await
        })?;
        Ok(Load { head: head.to_owned(), sink: Box::pin(sink), unsent: Vec::new(), rows: 0, merge })
    }

    /// One statement cannot change a row twice, so it takes only the last for each key.
    fn merge(&self, staged: &str, names: &[String]) -> String {
        let key = self.table.key.iter().map(|&index| quote(&self.table.columns[index].name));
        let key = Vec::from_iter(key);
        let others = names.iter().filter(|name| !key.contains(name));
        let changes = Vec::from_iter(others.map(|name| format!("{name} = EXCLUDED.{name}")));
        let action = match &*changes {
            [] => "NOTHING".to_owned(),
            _ => format!("UPDATE SET {}", changes.join(", ")),
        };
        let (table, columns, key) = (self.table.quoted(), names.join(", "), key.join(", "));
        format!(
            "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE
             SELECT DISTINCT ON ({key}) {columns} FROM {staged} ORDER BY {key}, {ORDER} DESC
             ON CONFLICT ({key}) DO {action};
             TRUNCATE {staged}"
        )
    }

    fn finish_load(&mut self, session: &Session) -> Result<(), Fault> {
        self.load.take().map_or(Ok(()), |load| load.finish(session, &self.table))
    }
}

impl Load {
    fn send(&mut self, session: &Session, table: &Table) -> Result<(), Fault> {
        let bytes = mem::replace(&mut self.unsent, Vec::with_capacity(MESSAGE_BYTES + 4_096));
        session.run(format_args!("write to {table}"), self.sink.send(bytes.into()))
    }

    fn finish(mut self, session: &Session, table: &Table) -> Result<(), Fault> {
        self.send(session, table)?;
        session.run(format_args!("write to {table}"), async {
            self.sink.as_mut().finish().await?;
            session.client.batch_execute(self.merge.as_deref().unwrap_or_default()).await
        })
    }
}

impl Server for Loader {
    fn begin(&mut self) -> Result<Option<Marker>, Fault> {
        let text = self.with_session(|own, session| own.lock_and_read(session))?;
        text.map(|text| text.parse().map_err(Fault::Fatal)).transpose()
    }

    fn send(&mut self, records: Records<'_>) -> Result<(), Fault> {
        self.with_session(|own, session| {
            if own.load.as_ref().is_none_or(|load| load.head != records.head) {
                own.finish_load(session)?;
                own.load = Some(own.start_load(session, records.head)?);
            }
            let load = own.load.as_mut().expect("one has been started");
            for row in records {
                load.unsent.extend_from_slice(row);
                if load.merge.is_some() {
                    load.rows += 1;
                    write!(load.unsent, "\t{}", load.rows).expect("memory takes all");
                }
                load.unsent.push(b'\n');
                if load.unsent.len() >= MESSAGE_BYTES {
                    load.send(session, &own.table)?;
                }
            }
            Ok(())
        })
    }

    fn commit(&mut self, marker: Marker) -> Result<(), Fault> {
        self.with_session(|own, session| {
            own.finish_load(session)?;
            own.store(session, marker)?;
            own.has_marker = true;
            let what = format_args!("commit to {}", own.table);
            session.run(what, session.client.batch_execute("COMMIT"))
        })
    }

    fn abort(&mut self) {
        let is_idle = self.load.take().is_none();
        let is_sound =
            |own: &Session| own.run("roll back", own.client.batch_execute("ROLLBACK")).is_ok();
        self.session = self.session.take().filter(|own| is_idle && is_sound(own));
    }

    fn forget(&mut self) {
        let delete = format!("DELETE FROM {} WHERE sink = $1", self.progress());
        if let Some(mut session) = self.session.take().filter(|_| self.has_marker) {
            // The sink has been closed, which would otherwise end the call.
            session.halt = Halt::default();
            let name = [(&self.name as _, Type::TEXT)];
            session.run("remove a marker", session.client.query_typed(&delete, &name)).ok();
        }
    }
}
