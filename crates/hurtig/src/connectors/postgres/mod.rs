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
mod writer;

use std::{fmt, marker::PhantomData, sync::Arc};

use address::Address;
use row::Rows;
use serde::{Serialize, de::DeserializeOwned};
use server::Loader;
use session::{Database, Session};
use table::Table;
use writer::PostgresWriter;

use super::{
    address_options::AddressOptions,
    errors::invalid,
    outbox::{Halt, Options, Outbox, delivery_options, two_phase_commit},
    timing::Timing,
};
use crate::{Error, JobContext, Result, RuntimeContext, Secret, Sink};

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
    target: Target,
    prepared: Option<(Arc<Table>, Outbox)>,
    record: PhantomData<fn(T)>,
}

struct Target {
    address: Address,
    table: String,
    key: Vec<String>,
    options: Options,
}

impl Target {
    fn new(mut address: Address, table: String) -> Result<Self, Error> {
        let key = address.take("key").map(|key| key.split(',').map(str::to_owned).collect());
        let options = Options::take_from(&mut address)?;
        if address.take("table").is_some() {
            return Err(invalid("the table is given twice; use `from_address`"));
        }
        Ok(Self { address, table, key: key.unwrap_or_default(), options })
    }

    fn prepare(
        &self,
        head_of: fn(&Arc<Table>) -> Result<Vec<u8>, Error>,
        job: &JobContext<'_>,
    ) -> Result<(Arc<Table>, Outbox), Error> {
        let (database, halt) = (Arc::new(Database::of(&self.address)?), Halt::of(job));
        let session = Session::open(&database, &halt)?;
        let table = Arc::new(Table::describe(&session, &self.table, &self.key)?);
        let head = head_of(&table)?;
        if job.instances().contains(&0) {
            Loader::rehearse((&database, &table), session, &head)?;
        }
        let own = Arc::clone(&table);
        let dial =
            move |name: &str, halt| Box::new(Loader::new((&database, &own), name, halt)) as _;
        let target = (table.to_string(), Timing::of(job), self.options);
        Ok((table, Outbox::prepare(job, target, Box::new(dial))?))
    }
}

impl<T> PostgresSink<T> {
    /// A sink into `table` or `schema.table`, in the database at an address such as
    /// `postgres://user@host:5432/db?sslmode=verify-full`.
    ///
    /// # Errors
    ///
    /// If the address is malformed.
    pub fn new(database: &str, table: &str) -> Result<Self, Error> {
        Target::new(Address::parse(database)?, table.to_owned()).map(Self::to)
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
        Target::new(address, table).map(Self::to)
    }

    fn to(target: Target) -> Self {
        Self { target, prepared: None, record: PhantomData }
    }

    /// Has each record replace the row with the same values in these columns, if there is one. They
    /// must be the table's primary key, or have a unique index.
    pub fn upsert(mut self, key: impl IntoIterator<Item: Into<String>>) -> Self {
        self.target.key = key.into_iter().map(Into::into).collect();
        self
    }

    /// Logs in with this password, and not with that of the address or of `PGPASSWORD`.
    pub fn password(mut self, password: impl Into<Secret>) -> Self {
        self.target.address.config.password(password.into().expose());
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
        let head_of = |table: &_| Rows::new(table).head_for(sample::of::<T>());
        self.prepared = Some(self.target.prepare(head_of, job)?);
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<PostgresWriter> {
        let (table, outbox) = self.prepared();
        Ok(PostgresWriter { rows: Rows::new(table), outbox: outbox.open(rt)? })
    }

    two_phase_commit!();
}

impl<T> fmt::Debug for PostgresSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSink").field("table", &self.target.table).finish_non_exhaustive()
    }
}
