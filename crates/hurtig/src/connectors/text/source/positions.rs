//! How far each input has been read, as checkpoints keep it.
//!
//! An input is recognised by its size and by a checksum of the first and the last bytes that were
//! read, since a copy has another inode and time. The marks are kept as pages of JSON, and a
//! checkpoint writes anew only the pages that have changed; so a folder of many files costs it
//! little more than a copy of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io, mem,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    input::{Bytes, Content, Input},
    progress::Inputs,
};
use crate::{
    Error, ErrorKind, OperatorState, OperatorStates, Result, RuntimeContext,
    connectors::text::{lines::line_break, splitter::Position},
};

/// How much is in the checksum, at each end of what has been read.
const SAMPLE_BYTES: u64 = 4 << 10;

/// How many inputs a page holds.
const PAGE: usize = 256;

/// How many inputs may be left for a checkpoint to sample, while the job waits.
const MAX_UNSAMPLED: usize = 32;

const ANEW: &str = "to read it from its start, give the source a new name or path, with `--allow-non-restored-state`";

pub(super) struct Positions {
    inputs: Arc<[Input]>,
    marks: Vec<Mark>,
    /// The inputs that have been read since their marks were made.
    unsampled: BTreeMap<usize, Reached>,
    changed_pages: BTreeSet<usize>,
    pages: OperatorState<String>,
    is_checkpointed: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Reached {
    /// The lines of a UTF-8 file that start before this offset have been read.
    Offset(u64),
    Line(Position),
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// With the checksum of what is before it.
    position: Option<(Position, u32)>,
    has_ended: bool,
}

/// An input's key, size, `has_ended`, and its position's offset, line and checksum. There are no
/// field names, since they would double the size.
#[derive(Serialize, Deserialize)]
struct Saved<K>(K, u64, u8, Option<(u64, u64, u32)>);

impl Positions {
    /// Checks that the inputs are those of the checkpoint, if there is one.
    pub(super) fn restore(
        inputs: &Inputs,
        is_checkpointed: bool,
        rt: &mut RuntimeContext,
    ) -> Result<Self> {
        let (all, pages) = (&inputs.all, rt.operator_list_state::<String>("positions")?);
        let mut marks = vec![Mark::default(); all.len()];
        let saved = mem::take(rt.operator_state.get(pages));
        let keys = all.iter().enumerate().map(|(index, input)| (input.key.as_str(), index));
        let indices: HashMap<_, _> = keys.filter(|_| !saved.is_empty()).collect();
        for page in saved {
            for saved in serde_json::from_str::<Vec<Saved<String>>>(&page)? {
                match indices.get(saved.0.as_str()) {
                    Some(&index) => marks[index] = saved.check(inputs, index)?,
                    None if saved.has_nothing() => {}
                    None => {
                        let key = saved.0.split('\0').next().unwrap_or_default();
                        let how = format!("the file `{key}` has been removed");
                        return Err(changed(&inputs.source.name(), &how).into());
                    }
                }
            }
        }
        let unread = all.iter().zip(&marks).find(|(input, mark)| input.size > 0 && !mark.has_ended);
        if let Some((Input { name, .. }, _)) = unread.filter(|_| rt.has_finished()) {
            tracing::warn!(
                "{name} has lines that are not read, because its source had finished; {ANEW}"
            );
        }
        let mut positions = Self {
            inputs: Arc::clone(all),
            marks,
            unsampled: BTreeMap::new(),
            changed_pages: (0..all.len().div_ceil(PAGE)).collect(),
            pages,
            is_checkpointed,
        };
        if is_checkpointed {
            positions.save(&mut rt.operator_state)?;
        }
        Ok(positions)
    }

    /// Where an input that this reader has not started is to be read from.
    pub(super) fn start_of(&self, index: usize) -> Option<Position> {
        self.marks[index].position.map(|(position, _)| position)
    }

    pub(super) fn has_ended(&self, index: usize) -> bool {
        self.marks[index].has_ended
    }

    pub(super) fn advance(&mut self, index: usize, reached: Reached) {
        if self.inputs[index].is_replayable() {
            self.unsampled.insert(index, reached);
        }
    }

    pub(super) fn end(&mut self, index: usize) {
        // The next run has another stream.
        self.marks[index].has_ended = !matches!(self.inputs[index].content, Content::Stream);
        self.changed_pages.insert(index / PAGE);
    }

    /// Does a checkpoint's work ahead of it, when many files are being read.
    pub(super) fn keep_up(&mut self) -> Result<(), Error> {
        if self.is_checkpointed && self.unsampled.len() > MAX_UNSAMPLED {
            self.sample()
        } else {
            Ok(())
        }
    }

    fn sample(&mut self) -> Result<(), Error> {
        while let Some((&index, &reached)) = self.unsampled.first_key_value() {
            let input = &self.inputs[index];
            let sampled = input.open().and_then(|bytes| {
                let position = reached.position(&bytes, input.size)?;
                Ok((position, checksum(&bytes, input.sampled_up_to(position.offset, input.size)?)?))
            });
            self.marks[index].position = Some(match sampled {
                // A file that has been read may be removed. Only a restore needs it.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                    (Position { offset: input.size, line: 0 }, 0)
                }
                sampled => sampled.map_err(|cause| input.unreadable(cause))?,
            });
            self.changed_pages.insert(index / PAGE);
            self.unsampled.remove(&index);
        }
        Ok(())
    }

    pub(super) fn save(&mut self, state: &mut OperatorStates) -> Result {
        self.sample()?;
        let pages = state.get(self.pages);
        pages.resize(self.inputs.len().div_ceil(PAGE), String::new());
        for page in mem::take(&mut self.changed_pages) {
            let marks = self.inputs.iter().zip(&self.marks).skip(page * PAGE).take(PAGE);
            let saved: Vec<_> = marks.map(|(input, mark)| Saved::new(input, mark)).collect();
            pages[page] = serde_json::to_string(&saved)?;
        }
        Ok(())
    }
}

impl Reached {
    fn position(self, bytes: &Bytes, size: u64) -> io::Result<Position> {
        let mut offset = match self {
            Self::Line(position) => return Ok(position),
            Self::Offset(offset) => offset - 1,
        };
        loop {
            let ahead = bytes.range(offset..size.min(offset + SAMPLE_BYTES))?;
            let end = line_break(&ahead).map(|gap| gap.start);
            offset += end.unwrap_or(ahead.len()) as u64;
            if end.is_some() || ahead.is_empty() {
                return Ok(Position { offset, line: 0 });
            }
        }
    }
}

impl<'a> Saved<&'a str> {
    fn new(input: &'a Input, mark: &Mark) -> Self {
        let position = mark.position.map(|(Position { offset, line }, sum)| (offset, line, sum));
        Self(&input.key, input.size, mark.has_ended.into(), position)
    }
}

impl Saved<String> {
    /// Whether it was an empty file, a pipe or a stream, which need not be there any more.
    fn has_nothing(&self) -> bool {
        matches!(self, Self(_, 0, _, None))
    }

    fn check(&self, inputs: &Inputs, index: usize) -> Result<Mark, Error> {
        let (&Self(_, size, has_ended, position), input) = (self, &inputs.all[index]);
        if input.size < size {
            return Err(changed(
                &input.name,
                &format!("it had {size} bytes, and now has {}", input.size),
            ));
        }
        let position = position.map(|(offset, line, sum)| (Position { offset, line }, sum));
        let has_ended = has_ended != 0 && input.size == size;
        if let Some((position, sum)) = position {
            let actual = || checksum(&input.open()?, input.sampled_up_to(position.offset, size)?);
            if !input.is_replayable() || actual().map_err(|cause| input.unreadable(cause))? != sum {
                return Err(changed(&input.name, "the part that had been read is different"));
            }
            if !has_ended && (input.size > size || matches!(input.compression(), Ok(None))) {
                // This fails if the last line that was read goes on.
                inputs.splitter(index, Some(position))?.next().transpose()?;
            }
        }
        Ok(Mark { position, has_ended })
    }
}

fn checksum(bytes: &Bytes, offset: u64) -> io::Result<u32> {
    let head = offset.min(SAMPLE_BYTES);
    let tail = offset.saturating_sub(SAMPLE_BYTES).max(head);
    Ok(xxh3_64(&[bytes.range(0..head)?, bytes.range(tail..offset)?].concat()) as u32)
}

fn changed(name: &str, how: &str) -> Error {
    let message = format!(
        "{name} is not the input that it was at the checkpoint: {how}; put that input back, or \
         {ANEW}"
    );
    Error::new(ErrorKind::Invalid, message)
}
