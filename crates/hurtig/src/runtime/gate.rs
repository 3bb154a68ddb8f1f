//! Input that has to wait for a broadcast variable, for rules or for a join's table.
//!
//! Usually its source is not read in the meantime, and nothing ends up here. But a source that
//! also feeds what is awaited must go on, and its records then wait in a temporary file.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::{
    Input,
    parcel::{Arrival, Notice, Parcel},
    stamp::Stamp,
};
use crate::{
    basics::{
        codec::{self, Scale},
        error::{Error, Result},
    },
    spill::{Budget, Reservation},
};

/// Less than this stays in memory.
const MEMORY_BYTES: usize = 1 << 20;

/// Parcels in the order of their arrival. The file has no name, so it never outlives the process.
pub(super) struct Gate {
    /// The first ones as they are, for as long as there is memory for that.
    in_memory: Vec<(Stamp, Arrival)>,
    memory: Option<(Reservation, Scale)>,
    file: BufWriter<SpooledTempFile>,
    held: u64,
}

/// The position at which a parcel arrived, its input and sender, and its notice, if it is one.
type Header = (Stamp, usize, usize, Option<Notice>);

impl Gate {
    /// Only a stage that `is_blocking` has a claim on the budget.
    pub(super) fn new(budget: &Budget, is_blocking: bool) -> Self {
        Self {
            in_memory: Vec::new(),
            memory: is_blocking.then(|| (budget.reserve(), Scale::new())),
            file: BufWriter::new(tempfile::spooled_tempfile_in(MEMORY_BYTES, &budget.folder)),
            held: 0,
        }
    }

    pub(super) fn hold(&mut self, inputs: &[Input], position: Stamp, arrival: Arrival) -> Result {
        if let Some((memory, scale)) = self.memory.as_mut().filter(|_| self.held == 0) {
            let bytes = match &arrival.parcel {
                Parcel::Notice(_) => 0,
                Parcel::Bytes(bytes) => bytes.capacity(),
                Parcel::Records(batch) => (inputs[arrival.input].codec().weigh)(&**batch, scale),
            };
            if memory.grow(size_of::<(Stamp, Arrival)>() + bytes) {
                self.in_memory.push((position, arrival));
                return Ok(());
            }
        }
        let Arrival { input, sender, parcel } = arrival;
        let (mut header, mut records) = (Vec::new(), Vec::new());
        let notice = match parcel {
            Parcel::Notice(notice) => Some(notice),
            Parcel::Bytes(bytes) => {
                records = bytes;
                None
            }
            Parcel::Records(batch) => {
                (inputs[input].codec().encode)(&*batch, &mut records)?;
                None
            }
        };
        codec::encode::<Header>(&(position, input, sender, notice), &mut header)?;
        for frame in [header, records] {
            self.file.write_all(&frame.len().to_le_bytes()).map_err(disk_error)?;
            self.file.write_all(&frame).map_err(disk_error)?;
        }
        self.held += 1;
        Ok(())
    }

    /// Each parcel again, with its position.
    pub(super) fn open(
        self,
        inputs: &[Input],
    ) -> Result<impl Iterator<Item = Result<(Stamp, Arrival)>>> {
        let mut file = self.file.into_inner().map_err(|error| disk_error(error.into_error()))?;
        file.rewind().map_err(disk_error)?;
        let (mut file, memory) = (BufReader::new(file), self.memory);
        let in_memory = self.in_memory.into_iter().map(move |held| {
            let _until_the_end = &memory;
            Ok(held)
        });
        Ok(in_memory.chain((0..self.held).map(move |_| {
            let (position, input, sender, notice) =
                codec::decode::<Header>(&read_frame(&mut file)?)?;
            let records = read_frame(&mut file)?;
            let parcel = match notice {
                Some(notice) => Parcel::Notice(notice),
                None => Parcel::Records((inputs[input].codec().decode)(&records)?),
            };
            Ok((position, Arrival { input, sender, parcel }))
        })))
    }
}

fn read_frame(file: &mut impl Read) -> Result<Vec<u8>, Error> {
    let mut length = [0; size_of::<usize>()];
    file.read_exact(&mut length).map_err(disk_error)?;
    let mut frame = vec![0; usize::from_le_bytes(length)];
    file.read_exact(&mut frame).map_err(disk_error)?;
    Ok(frame)
}

fn disk_error(cause: io::Error) -> Error {
    Error::io("cannot keep waiting input in a temporary file (see `io.tmp.dirs`)", cause)
}
