//! Batches that wait in their order: as they are while they fit, and then in a file.

use std::mem;

use super::{
    Budget, Reservation,
    run::{Cursor, Disk, RunWriter},
};
use crate::{
    basics::{
        codec::Scale,
        error::{Error, Result},
    },
    flow::{AnyBatch, Cloner, Codec},
};

/// A batch in the file has about this many records, if they come in smaller ones.
const SPILLED_RECORDS: usize = 4_096;

pub(crate) struct Spool {
    codec: Codec,
    in_memory: Vec<Box<dyn AnyBatch>>,
    on_disk: Vec<Cursor>,
    /// Follows those on the disk.
    unwritten: Option<Box<dyn AnyBatch>>,
    unwritten_bytes: usize,
    memory: Reservation,
    is_full: bool,
    budget: Budget,
    scale: Scale,
    disk: Disk,
}

impl Spool {
    pub(crate) fn new(codec: Codec, budget: &Budget) -> Self {
        Self {
            codec,
            in_memory: Vec::new(),
            on_disk: Vec::new(),
            unwritten: None,
            unwritten_bytes: 0,
            memory: budget.reserve(),
            is_full: false,
            budget: budget.clone(),
            scale: Scale::new(),
            disk: Disk::new(budget.folder.clone()),
        }
    }

    /// Takes the records, with their hashes and no other labels.
    pub(crate) fn push(&mut self, batch: &mut dyn AnyBatch) -> Result<(), Error> {
        batch.labels().keep_only_hashes();
        if batch.len() == 0 {
            return Ok(());
        }
        let mut batch = batch.split_off(0);
        let bytes = (self.codec.weigh)(&*batch, &mut self.scale);
        self.is_full = self.is_full || !self.memory.grow(bytes);
        if !self.is_full {
            self.in_memory.push(batch);
            return Ok(());
        }
        if !self.unwritten.as_mut().is_some_and(|own| own.absorb(&mut *batch)) {
            self.unwritten = Some(batch);
        }
        self.unwritten_bytes += bytes;
        let is_large = self.unwritten_bytes > self.budget.share / 16;
        if let Some(full) = self.unwritten.take_if(|own| is_large || own.len() >= SPILLED_RECORDS) {
            let (mut run, mut bytes) = (RunWriter::on(&mut self.disk), Vec::new());
            (self.codec.encode)(&*full, &mut bytes)?;
            run.frame(&[&bytes])?;
            self.on_disk.push(run.finish(0)?);
            self.unwritten_bytes = 0;
        }
        Ok(())
    }

    /// Leaves it as new.
    pub(crate) fn take(
        &mut self,
    ) -> impl Iterator<Item = Result<Box<dyn AnyBatch>, Error>> + use<> {
        let Self { codec, in_memory, on_disk, unwritten, mut memory, .. } =
            mem::replace(self, Self::new(self.codec, &self.budget));
        let on_disk = on_disk.into_iter().map(move |run| read(codec, run));
        let each = memory.bytes() / in_memory.len().max(1);
        let in_memory =
            in_memory.into_iter().inspect(move |_| _ = memory.resize(memory.bytes() - each));
        in_memory.map(Ok).chain(on_disk).chain(unwritten.map(Ok))
    }

    /// Without a `cloner`, they are made by way of bytes.
    pub(crate) fn copies(
        &self,
        cloner: Option<Cloner>,
    ) -> impl Iterator<Item = Result<Box<dyn AnyBatch>, Error>> {
        let copy = move |batch: &dyn AnyBatch| match cloner {
            Some(cloner) => Ok(cloner.copy(batch)),
            None => {
                let mut bytes = Vec::new();
                (self.codec.encode)(batch, &mut bytes).and_then(|()| (self.codec.decode)(&bytes))
            }
        };
        let on_disk = self.on_disk.iter().map(|run| read(self.codec, run.clone()));
        let in_memory = self.in_memory.iter().map(move |batch| copy(&**batch));
        in_memory.chain(on_disk).chain(self.unwritten.as_deref().into_iter().map(copy))
    }
}

fn read(codec: Codec, mut run: Cursor) -> Result<Box<dyn AnyBatch>, Error> {
    (codec.decode)(run.frame()?)
}
