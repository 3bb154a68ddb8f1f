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
    Error, OperatorState, OperatorStates, Result, RuntimeContext,
    connectors::{
        listing::{ANEW, Listed, changed, rewritten},
        text::{lines::line_break, splitter::Position},
    },
};

/// How much is in the checksum, at each end of what has been read.
const SAMPLE_BYTES: u64 = 4 << 10;

/// How many inputs a page holds.
const PAGE: u32 = 256;

/// How many inputs may be left for a checkpoint to sample, while the job waits.
const MAX_UNSAMPLED: usize = 32;

pub(super) struct Positions {
    /// By the numbers of their splits.
    marks: BTreeMap<u32, Mark>,
    /// The inputs that have been read since their marks were made.
    unsampled: BTreeMap<u32, Reached>,
    changed_pages: BTreeSet<u32>,
    pages: OperatorState<String>,
    /// The number of each of those, in order.
    page_numbers: Vec<u32>,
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
    /// Checks that the inputs are those of the checkpoint, if there is one. Of a watched folder's, it
    /// keeps only those, and each at its size then: the rest may not be complete.
    pub(super) fn restore(
        inputs: &mut Inputs,
        is_checkpointed: bool,
        rt: &mut RuntimeContext,
    ) -> Result<Self> {
        let (pages, is_watched) =
            (rt.operator_list_state::<String>("positions")?, inputs.source.is_watched());
        let (saved, mut marks) = (mem::take(rt.operator_state.get(pages)), BTreeMap::new());
        let keys = inputs.all.iter().map(|(&split, input)| (input.key.clone(), split));
        let splits: HashMap<_, _> = keys.take_while(|_| !saved.is_empty()).collect();
        for page in saved {
            for saved in serde_json::from_str::<Vec<Saved<String>>>(&page)? {
                match splits.get(&saved.0) {
                    Some(&split) => {
                        if let Some(input) = inputs.all.get_mut(&split).filter(|_| is_watched) {
                            let input =
                                Arc::get_mut(input).expect("a watched folder is listed anew");
                            input.size = input.size.min(saved.1);
                        }
                        marks.insert(split, saved.check(inputs, split)?);
                    }
                    None if saved.has_nothing() || is_watched && saved.2 != 0 => {}
                    None => {
                        let key = saved.0.split('\0').next().unwrap_or_default();
                        let how = format!("the file `{key}` has been removed");
                        return Err(changed(&inputs.source.name(), &how).into());
                    }
                }
            }
        }
        inputs.all.retain(|split, _| !is_watched || marks.contains_key(split));
        let (unsampled, changed_pages, page_numbers) = Default::default();
        let mut own =
            Self { marks, unsampled, changed_pages, pages, page_numbers, is_checkpointed };
        for &split in inputs.all.keys() {
            own.add(split, own.marks.get(&split).copied().unwrap_or_default());
        }
        let unread =
            inputs.all.iter().find(|&(&split, input)| input.size > 0 && !own.has_ended(split));
        if let Some((_, input)) = unread.filter(|_| rt.has_finished()) {
            tracing::warn!(
                "{} has lines that are not read, because its source had finished; {ANEW}",
                input.name
            );
        }
        if is_checkpointed {
            own.save(inputs, &mut rt.operator_state)?;
        }
        Ok(own)
    }

    fn add(&mut self, split: u32, mark: Mark) {
        self.marks.insert(split, mark);
        self.changed_pages.insert(split / PAGE);
    }

    /// Takes a change in a watched folder, and says whether there is something to read. A file that
    /// had an `old` split goes on from where that has ended, if it starts as it did then.
    pub(super) fn replace(
        &mut self,
        inputs: &mut Inputs,
        old: Option<u32>,
        new: Option<(u32, Listed)>,
    ) -> Result<bool, Error> {
        let old = old.and_then(|split| {
            self.changed_pages.insert(split / PAGE);
            inputs.all.remove(&split).zip(self.marks.remove(&split))
        });
        let Some((split, listed)) = new else { return Ok(false) };
        let size = listed.file.size();
        inputs.all.insert(split, Arc::new(Input::of(listed)));
        inputs.total_bytes += size;
        let carried = old.map(|(input, mark)| Saved::new(&input, &mark).check(inputs, split));
        let mut mark = carried.transpose()?.unwrap_or_default();
        // Reading an empty one would give whatever has been written since, however little.
        mark.has_ended |= size == 0;
        self.add(split, mark);
        Ok(!mark.has_ended)
    }

    /// Where an input that this reader has not started is to be read from.
    pub(super) fn start_of(&self, split: u32) -> Option<Position> {
        self.marks[&split].position.map(|(position, _)| position)
    }

    pub(super) fn has_ended(&self, split: u32) -> bool {
        self.marks[&split].has_ended
    }

    pub(super) fn advance(&mut self, inputs: &Inputs, split: u32, reached: Reached) {
        if inputs.all[&split].is_replayable() {
            self.unsampled.insert(split, reached);
        }
    }

    pub(super) fn end(&mut self, inputs: &Inputs, split: u32) {
        // The next run has another stream.
        let has_ended = !matches!(inputs.all[&split].content, Content::Stream);
        self.add(split, Mark { has_ended, ..self.marks[&split] });
    }

    /// Does a checkpoint's work ahead of it, when many files are being read.
    pub(super) fn keep_up(&mut self, inputs: &Inputs) -> Result<(), Error> {
        if self.is_checkpointed && self.unsampled.len() > MAX_UNSAMPLED {
            self.sample(inputs)
        } else {
            Ok(())
        }
    }

    pub(super) fn sample(&mut self, inputs: &Inputs) -> Result<(), Error> {
        while let Some((&split, &reached)) = self.unsampled.first_key_value() {
            let input = &inputs.all[&split];
            let sampled = input.open().and_then(|bytes| {
                let position = reached.position(&bytes, input.size)?;
                Ok((position, checksum(&bytes, input.sampled_up_to(position.offset, input.size)?)?))
            });
            let position = Some(match sampled {
                // A file that has been read may be removed. Only a restore needs it.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                    (Position { offset: input.size, line: 0 }, 0)
                }
                sampled => sampled.map_err(|cause| input.unreadable(cause))?,
            });
            self.add(split, Mark { position, ..self.marks[&split] });
            self.unsampled.remove(&split);
        }
        Ok(())
    }

    pub(super) fn save(&mut self, inputs: &Inputs, state: &mut OperatorStates) -> Result {
        self.sample(inputs)?;
        let pages = state.get(self.pages);
        for page in mem::take(&mut self.changed_pages) {
            let marks = self.marks.range(page * PAGE..=page * PAGE + (PAGE - 1));
            let saved: Vec<_> =
                marks.map(|(split, mark)| Saved::new(&inputs.all[split], mark)).collect();
            let at = self.page_numbers.binary_search(&page).unwrap_or_else(|at| {
                self.page_numbers.insert(at, page);
                pages.insert(at, String::new());
                at
            });
            if saved.is_empty() {
                self.page_numbers.remove(at);
                pages.remove(at);
            } else {
                pages[at] = serde_json::to_string(&saved)?;
            }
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

impl<K> Saved<K> {
    /// Whether it was an empty file, a pipe or a stream, which need not be there any more.
    fn has_nothing(&self) -> bool {
        matches!(self, Self(_, 0, _, None))
    }

    fn check(&self, inputs: &Inputs, split: u32) -> Result<Mark, Error> {
        let (&Self(_, size, has_ended, position), input) = (self, &inputs.all[&split]);
        let changed = |how: &str| match inputs.source.is_watched() {
            true => rewritten(&input.name, how),
            false => changed(&input.name, how),
        };
        if input.size < size {
            return Err(changed(&format!("it had {size} bytes, and now has {}", input.size)));
        }
        let position = position.map(|(offset, line, sum)| (Position { offset, line }, sum));
        let has_ended = has_ended != 0 && input.size == size;
        if let Some((position, sum)) = position {
            let actual = || checksum(&input.open()?, input.sampled_up_to(position.offset, size)?);
            if !input.is_replayable() || actual().map_err(|cause| input.unreadable(cause))? != sum {
                return Err(changed("the part that had been read is different"));
            }
            if !has_ended && (input.size > size || matches!(input.compression(), Ok(None))) {
                // This fails if the last line that was read goes on.
                inputs.splitter(split, Some(position))?.next().transpose()?;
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
