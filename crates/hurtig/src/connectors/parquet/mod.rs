//! Apache Parquet files, as records of a type that serde knows. It needs the cargo feature `parquet`.
//!
//! Reading has three steps. Threads of the one source instance fetch and decode a file's columns,
//! a few columns each, so that no worker waits for a store and no page is decoded twice. The source
//! deals the rows out in order, as blocks. Every worker turns its own blocks into records.
//!
//! Row groups are not the unit of work: the rows of a later one could not be passed on before those
//! of an earlier one, and would all have to wait in memory.

mod block;
mod cells;
mod dealer;
mod decoding;
mod footer;
mod marks;
mod pages;
mod projection;
mod schema;
mod shred;
mod source;
mod thrift;
mod write;

use std::marker::PhantomData;

use block::Block;
use cells::Column;
use serde::de::DeserializeOwned;
pub use source::ParquetSource;
pub use write::Parquet;

use super::{
    Format,
    errors::{cannot_read, invalid},
    formats::{TimeRules, binary::Shape},
};
use crate::{
    Collector, Context, DeadLetter, Environment, Origin, ProcessFunction, Result, SideOutput,
    Stream,
};

/// The most that a row may take in memory, as for a line of text.
const MAX_ROW_BYTES: usize = super::MAX_LINE_BYTES;

impl Environment {
    /// The rows of Parquet files, in their order. Only the columns that `T` has fields for are read.
    ///
    /// Of `format`, the options for times and for dead letters apply.
    #[doc(alias = "ParquetColumnarRowInputFormat", alias = "AvroParquetReaders")]
    #[track_caller]
    pub fn read_parquet<T>(&self, source: ParquetSource, format: Format) -> Stream<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let (identity, name) = (source.identity(), format!("Read {}", source.name()));
        self.add_source(&identity, source.into_source(Shape::of::<T>())).process(&name, move |_| {
            let times = TimeRules::of(&format).map_err(invalid)?;
            Ok(RowReader { times, letters: format.letters, record: PhantomData })
        })
    }
}

struct RowReader<T> {
    times: TimeRules,
    letters: Option<SideOutput<DeadLetter<String>>>,
    record: PhantomData<T>,
}

impl<T: DeserializeOwned + Send + 'static> ProcessFunction<Block> for RowReader<T> {
    type Out = T;

    fn process_element(
        &mut self,
        block: Block,
        ctx: &mut Context,
        out: &mut Collector<T>,
    ) -> Result {
        let Block::Rows { file, before, rows } = block else {
            ctx.count_unpacked(0);
            return Ok(());
        };
        ctx.count_unpacked(rows.num_rows() as u64);
        out.set_origin(Some(Origin::new(&file.name)));
        let table = Column::table(&rows);
        for row in 0..rows.num_rows() {
            if out.is_stopping() {
                break;
            }
            out.set_line(before + row as u64 + 1);
            match self.times.apply(|| T::deserialize(table.datum(row))) {
                Ok(record) => out.collect(record),
                Err(fault) => match (fault.missing(), self.letters) {
                    (Some(field), _) => return Err(file.lacks(field).into()),
                    (None, None) => return Err(fault.explain("column").into()),
                    (None, Some(letters)) => {
                        letters.reject(
                            table.json(row),
                            fault.explain("column").into(),
                            ctx,
                            out,
                        )?;
                    }
                },
            }
        }
        Ok(())
    }
}
