//! One instance of the PostgreSQL sink.

use std::fmt;

use serde::Serialize;

use super::Rows;
use crate::{
    Context, Result, SinkFunction,
    connectors::outbox::{self, flushing},
};

/// An instance of a [`PostgresSink`](super::PostgresSink).
pub struct PostgresWriter {
    pub(super) rows: Rows,
    pub(super) outbox: outbox::Writer,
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

impl fmt::Debug for PostgresWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresWriter").finish_non_exhaustive()
    }
}
