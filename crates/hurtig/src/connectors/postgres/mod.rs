//! PostgreSQL as a sink. It needs the cargo feature `postgres`.

mod address;
mod cell;
mod kind;
mod row;
mod sample;
mod server;
mod session;
mod table;
mod tls;

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use address::Address;
use row::Rows;
use serde::{Serialize, de::DeserializeOwned};
use server::Loader;
use session::{Database, Session};
use table::Table;

use super::outbox::{
    self, Halt, Options, Outbox, Timing, delivery_options, flushing, invalid, two_phase_commit,
};
use crate::{Context, Error, JobContext, Result, RuntimeContext, Secret, Sink, SinkFunction};

/// Appends records to a table, or upserts them, exactly once.
///
/// A struct's fields go to the columns of the same names, and a tuple's by position. A job with a
/// state directory commits at each checkpoint. Without one, a job with bounded input commits all
/// at its successful end, and an endless job commits as records come.
///
/// ```no_run
/// use hurtig::{connectors::postgres::PostgresSink, prelude::*};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Stock {
///     item: String,
///     count: u32,
/// }
///
/// let env = Environment::new();
/// let sink = PostgresSink::new("postgres://ada@localhost/shop", "stock")?.upsert(["item"]);
/// env.from_elements([Stock { item: "tea".into(), count: 3 }]).sink_to("stock", sink);
/// env.execute("count")?;
/// # Ok::<(), hurtig::Error>(())
/// ```
#[doc(alias = "JdbcSink")]
#[must_use]
pub struct PostgresSink<T> {
    address: Address,
    table: String,
    key: Vec<String>,
    options: Options,
    prepared: Option<(Arc<Table>, Outbox)>,
    record: PhantomData<fn(T)>,
}

impl<T> PostgresSink<T> {
    /// A sink into `table` or `schema.table`, in the database at an address such as
    /// `postgres://user@host:5432/db?sslmode=verify-full`.
    ///
    /// # Errors
    ///
    /// If the address is malformed.
    pub fn new(database: &str, table: &str) -> Result<Self, Error> {
        Self::of(Address::parse(database)?, table.to_owned())
    }

    /// Like [`Self::new`], with all in one address: `postgres://user@host/db?table=alerts&key=a,b`.
    ///
    /// # Errors
    ///
    /// If the address is malformed, or has no table.
    pub fn from_address(address: &str) -> Result<Self, Error> {
        let mut address = Address::parse(address)?;
        let missing = || invalid("a PostgreSQL address needs a table, as in `/db?table=alerts`");
        let table = address.take("table").ok_or_else(missing)?;
        Self::of(address, table)
    }

    fn of(mut address: Address, table: String) -> Result<Self, Error> {
        let key = address.take("key").map(|key| key.split(',').map(str::to_owned).collect());
        let options = Options {
            forces_resume: address.take_parsed("force_resume")?.unwrap_or_default(),
            skips_rejected: address.take_parsed("skip_rejected")?.unwrap_or_default(),
            patience: address.take_parsed("retry_seconds")?.map(Duration::from_secs),
        };
        if address.take("table").is_some() {
            return Err(invalid("the table is given twice; use `from_address`"));
        }
        let key = key.unwrap_or_default();
        Ok(Self { address, table, key, options, prepared: None, record: PhantomData })
    }

    /// Has each record replace the row with the same values in these columns, if there is one. They
    /// must be the table's primary key, or have a unique index.
    pub fn upsert(self, key: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { key: key.into_iter().map(Into::into).collect(), ..self }
    }

    /// Logs in with this password, and not with that of the address or of `PGPASSWORD`.
    pub fn password(mut self, password: impl Into<Secret>) -> Self {
        self.address.config.password(password.into().expose());
        self
    }

    delivery_options!();

    fn prepared(&self) -> &(Arc<Table>, Outbox) {
        self.prepared.as_ref().expect("a sink is prepared first")
    }

    fn outbox(&self) -> &Outbox {
        &self.prepared().1
    }
}

/// Records are never deserialised. The bound lets the sink learn their fields before the first comes.
impl<T: Serialize + DeserializeOwned + 'static> Sink<T> for PostgresSink<T> {
    type Writer = PostgresWriter;

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        let (database, halt) = (Arc::new(Database::of(&self.address)?), Halt::of(job));
        let session = Session::open(&database, &halt).map_err(Error::from)?;
        let table = Arc::new(Table::describe(&session, &self.table, &self.key)?);
        let head = Rows::new(&table).head_for(sample::of::<T>())?;
        if job.instances().contains(&0) {
            Loader::rehearse((&database, &table), session, &head)?;
        }
        let timing = match (job.is_checkpointed(), job.is_bounded()) {
            (true, _) => Timing::AtCheckpoints,
            (false, true) => Timing::AtEnd,
            (false, false) => Timing::AsWritten,
        };
        let own = Arc::clone(&table);
        let dial =
            move |name: &str, halt| Box::new(Loader::new((&database, &own), name, halt)) as _;
        let outbox =
            Outbox::prepare(job, (table.to_string(), timing, self.options), Box::new(dial))?;
        self.prepared = Some((table, outbox));
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<PostgresWriter> {
        let (table, outbox) = self.prepared();
        Ok(PostgresWriter { rows: Rows::new(table), outbox: outbox.open(rt)? })
    }

    two_phase_commit!();
}

/// An instance of a [`PostgresSink`].
pub struct PostgresWriter {
    rows: Rows,
    outbox: outbox::Writer,
}

impl<T: Serialize> SinkFunction<T> for PostgresWriter {
    fn invoke(&mut self, record: T, _: &mut Context) -> Result {
        if let Some(head) = self.rows.encode(&record)? {
            self.outbox.set_head(head)?;
        }
        self.outbox.push(|out| {
            out.extend_from_slice(self.rows.last());
            Ok(())
        })
    }

    flushing!();
}

impl<T> fmt::Debug for PostgresSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSink").field("table", &self.table).finish_non_exhaustive()
    }
}

impl fmt::Debug for PostgresWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresWriter").finish_non_exhaustive()
    }
}
