//! Decodes a file from some row on, into batches of a few megabytes. All of this blocks.

use std::{
    iter,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc::sync_channel},
};

use arrow_array::{Array, RecordBatch, cast::AsArray};
use arrow_schema::{ArrowError, DataType, Schema};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder},
    },
    file::metadata::RowGroupMetaData,
};

use super::{
    MAX_ROW_BYTES,
    block::About,
    footer::{Tail, damaged},
    pages::Pages,
    projection,
};
use crate::{
    Error,
    connectors::{errors::cannot_read, formats::binary::Shape, threads::spawn},
    storage::File,
};

const BATCH_ROWS: u64 = 8_192;
const BATCH_BYTES: u64 = 4 << 20;

/// How many rows are read to learn where in event time a file starts.
const PROBE_ROWS: u64 = 128;

const MAX_THREADS: usize = 8;

/// What to decode.
pub(super) struct Task {
    pub(super) file: File,
    pub(super) shape: Arc<Shape>,
    pub(super) skipped_rows: u64,
    pub(super) threads: usize,
    /// Whether only the first rows are wanted for now.
    pub(super) is_probe: bool,
    /// Whether a file without a footer may yet get one.
    pub(super) may_grow: bool,
}

/// Rows come after `Opened`. Nothing comes after `Unfinished`, or after an error.
pub(super) enum Piece {
    Opened {
        about: Arc<About>,
        checksum: u64,
        rows: u64,
    },
    Unfinished,
    /// With the mean size of a row.
    Rows(RecordBatch, usize),
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

impl Task {
    /// It does nothing until its first item is asked for.
    pub(super) fn pieces(self) -> impl Iterator<Item = Result<Piece, Error>> + Send {
        let (name, mut decoder, mut has_ended) = (self.file.location().to_string(), None, false);
        let mut next = move || match &mut decoder {
            None => Decoder::open(&self).map(|(opened, piece)| {
                decoder = Some(opened);
                Some(piece)
            }),
            Some(decoder) => decoder.as_mut().map_or(Ok(None), |own| own.next(&self)),
        };
        iter::from_fn(move || {
            // The library panics at some damage.
            let caught = (!has_ended).then(|| catch_unwind(AssertUnwindSafe(&mut next)))?;
            let piece = caught.unwrap_or_else(|_| Err(damaged(&name, "it cannot be decoded")));
            has_ended = piece.is_err();
            piece.transpose()
        })
    }
}

struct Decoder {
    tail: Arc<Tail>,
    metadata: ArrowReaderMetadata,
    /// The leaves of each top-level column that is read.
    columns: Vec<Vec<usize>>,
    next_group: usize,
    /// The next row, and the first after the current row group, counted through the file.
    rows: Range<u64>,
    /// Of the current row group, each with some of its columns.
    current: Option<(Pages, Vec<Batches>)>,
}

impl Decoder {
    fn open(task: &Task) -> Result<(Option<Self>, Piece), Error> {
        let tail = Tail::read(&task.file)?;
        if task.may_grow && tail.is_unfinished()? {
            return Ok((None, Piece::Unfinished));
        }
        let metadata = tail.metadata()?;
        let add =
            |all: u64, own: &RowGroupMetaData| all.checked_add(own.num_rows().try_into().ok()?);
        let rows = metadata.metadata().row_groups().iter().try_fold(0, add);
        let rows = rows.filter(|&own| own == metadata.metadata().file_metadata().num_rows() as u64);
        let rows = rows.ok_or_else(|| tail.damaged("its counts of rows disagree"))?;
        let fields = metadata.schema().fields();
        // Some programs write no columns if they have no rows.
        let columns =
            if rows == 0 { Ok(Vec::new()) } else { projection::needed(&task.shape, fields) };
        let columns = columns.map_err(|fault| cannot_read(&tail.name, fault.explain("column")))?;
        let names = fields.iter().map(|field| field.name().clone()).collect();
        let about = Arc::new(About { name: tail.name.clone(), columns: names });
        let opened = Piece::Opened { about, checksum: tail.checksum(), rows };
        let (tail, rows) = (Arc::new(tail), task.skipped_rows..0);
        Ok((Some(Self { tail, metadata, columns, next_group: 0, rows, current: None }), opened))
    }

    fn next(&mut self, task: &Task) -> Result<Option<Piece>, Error> {
        if task.is_probe && self.rows.start > task.skipped_rows {
            return Ok(None);
        }
        while self.rows.is_empty() {
            let Some(group) = self.metadata.metadata().row_groups().get(self.next_group) else {
                return Ok(None);
            };
            let skipped = self.rows.start - self.rows.end;
            self.rows.end += group.num_rows() as u64;
            if !self.rows.is_empty() {
                self.current = Some(self.start(group, skipped, task)?);
            }
            self.next_group += 1;
        }
        let (pages, parts) = self.current.as_mut().expect("a row group has been started");
        let first = self.rows.start + 1;
        let rows = match join(parts) {
            Ok(rows) if rows.num_rows() as u64 <= self.rows.end - self.rows.start => rows,
            Ok(_) => return Err(self.tail.damaged("a row group has more rows than it says")),
            Err(cause) => {
                let damaged = || self.tail.damaged(format!("at or after row {first}: {cause}"));
                return Err(pages.take_failure().unwrap_or_else(damaged));
            }
        };
        self.rows.start += rows.num_rows() as u64;
        let size = |range: Range<usize>| {
            rows.columns().iter().map(|own| size(own, range.clone())).sum::<usize>()
        };
        let (all, count) = (size(0..rows.num_rows()), rows.num_rows());
        let mut suspects = 0..if all > MAX_ROW_BYTES { count } else { 0 };
        match suspects.find(|&row| size(row..row + 1) > MAX_ROW_BYTES) {
            Some(row) => Err(self.too_large(&format!("row {} is", first + row as u64))),
            None => Ok(Some(Piece::Rows(rows, all / count))),
        }
    }

    fn too_large(&self, what: &str) -> Error {
        cannot_read(
            &self.tail.name,
            format!("{what} over the limit of {MAX_ROW_BYTES} bytes for a row"),
        )
    }

    fn start(
        &self,
        group: &RowGroupMetaData,
        skipped: u64,
        task: &Task,
    ) -> Result<(Pages, Vec<Batches>), Error> {
        let (mut places, mut sizes) = (Vec::new(), Vec::new());
        for leaves in &self.columns {
            let mut size = 0_u128;
            for column in leaves.iter().map(|&leaf| group.column(leaf)) {
                let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
                let place =
                    u64::try_from(start).ok().zip(u64::try_from(column.compressed_size()).ok());
                let (start, length) =
                    place.ok_or_else(|| self.tail.damaged("a column has no place"))?;
                places.push((start..start + length, column.column_descr_ptr()));
                size += column.uncompressed_size().max(column.num_values().saturating_mul(8)).max(1)
                    as u128;
            }
            sizes.push(size);
        }
        let total: u128 = sizes.iter().sum();
        let row_bytes = total.div_ceil(group.num_rows() as u128);
        if row_bytes > MAX_ROW_BYTES as u128 {
            return Err(self.too_large(&format!("the rows from {} on are", self.rows.start + 1)));
        }
        let batch_rows = (BATCH_BYTES / row_bytes as u64)
            .clamp(1, if task.is_probe { PROBE_ROWS } else { BATCH_ROWS });
        let is_long = self.rows.end - self.rows.start > batch_rows;
        let threads = match (task.file.location().is_remote(), is_long && !task.is_probe) {
            // These mostly wait.
            (true, _) => MAX_THREADS,
            (false, true) => task.threads.min(MAX_THREADS),
            (false, false) => 1,
        };

        // Each thread gets neighbouring columns, of about the same size in all.
        let (mut shares, mut before) = (vec![Vec::<usize>::new(); threads], 0);
        for (leaves, size) in self.columns.iter().zip(sizes) {
            shares[((before + size / 2) * threads as u128 / total) as usize].extend(leaves);
            before += size;
        }
        let (pages, mut parts) = (Pages::new(&self.tail, places), Vec::<Batches>::new());
        for leaves in shares.into_iter().filter(|own| !own.is_empty()) {
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                pages.clone(),
                self.metadata.clone(),
            )
            .with_projection(ProjectionMask::leaves(self.metadata.parquet_schema(), leaves))
            .with_row_groups(vec![self.next_group])
            .with_batch_size(batch_rows as usize);
            if skipped > 0 {
                builder = builder.with_offset(skipped as usize);
            }
            let batches = Box::new(builder.build().map_err(|cause| self.tail.damaged(cause))?);
            parts.push(if parts.is_empty() { batches } else { ahead(batches, task.is_probe)? });
        }
        Ok((pages, parts))
    }
}

/// The same batches, decoded by a thread of their own. It ends at its next batch when they are dropped.
fn ahead(batches: Batches, is_probe: bool) -> Result<Batches, Error> {
    let (sender, receiver) = sync_channel(1);
    let count = if is_probe { 1 } else { usize::MAX };
    spawn("parquet", move || _ = batches.take(count).try_for_each(|batch| sender.send(batch)))?;
    Ok(Box::new(receiver.into_iter()))
}

/// The next batch of each, side by side.
fn join(parts: &mut [Batches]) -> Result<RecordBatch, ArrowError> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for part in parts {
        let batch = part.next().ok_or(ArrowError::ParquetError("a column ends early".into()))??;
        fields.extend(batch.schema_ref().fields().iter().cloned());
        columns.extend_from_slice(batch.columns());
    }
    RecordBatch::try_new(Schema::new(fields).into(), columns)
}

/// About how many bytes some of an array's values take once they are records.
fn size(array: &dyn Array, rows: Range<usize>) -> usize {
    let items = |starts: &[i32]| starts[rows.start] as usize..starts[rows.end] as usize;
    // The low bits of a view are its length.
    let lengths = |views: &[u128]| {
        views[rows.clone()].iter().map(|view| *view as u32 as usize).sum::<usize>()
    };
    match array.data_type() {
        DataType::Utf8View => rows.len() + lengths(array.as_string_view().views()),
        DataType::BinaryView => rows.len() + lengths(array.as_binary_view().views()),
        DataType::FixedSizeBinary(width) => rows.len() * *width as usize,
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|own| size(own, rows.clone())).sum()
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            size(list.values(), items(list.value_offsets()))
        }
        DataType::Map(..) => size(array.as_map().entries(), items(array.as_map().value_offsets())),
        other => rows.len() * other.primitive_width().unwrap_or(1),
    }
}
