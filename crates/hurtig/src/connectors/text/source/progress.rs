//! Cuts one input into blocks, a step at a time.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    sync::Arc,
    task::Poll,
};

use super::{TextSource, input::Input, positions::Reached};
use crate::{
    Collector, Error, Origin, Result, SourceContext,
    connectors::{
        feed::Feed,
        text::{
            block::{Block, TextFile},
            lines::Lines,
            rows::{Rows, Start},
            splitter::{Position, SplitLines, Splitter},
        },
    },
};

/// Turns a round's limit from records into bytes. Lines are seldom shorter.
pub(super) const BYTES_PER_RECORD: u64 = 16;

/// A block from this size on is stretched if its file has long lines, by at most this factor. Its
/// round would otherwise have too few records to outweigh what each round costs.
const STRETCHED_BYTES: u64 = 64 << 10;
const MAX_STRETCH: u64 = 4;
const SAMPLED_BYTES: u64 = 8 << 10;

/// How much of a file is read to learn where in event time it starts.
pub(super) const PROBE_BYTES: u64 = 2 << 10;

/// How many reads a thread may be ahead of the job.
const CHUNKS_AHEAD: usize = 8;

/// The inputs of one reader, and how to read them.
pub(super) struct Inputs {
    /// By the numbers of their splits.
    pub(super) all: BTreeMap<u32, Arc<Input>>,
    /// Whether all workers can open its local files.
    pub(super) is_shared: bool,
    pub(super) source: TextSource,
    pub(super) readers: usize,
    /// The bytes of standard input or a socket, until it is started.
    pub(super) stream: Option<Box<dyn Read + Send>>,
    pub(super) total_bytes: u64,
}

pub(super) enum Progress {
    Ranges {
        file: Arc<TextFile>,
        offset: u64,
        stretch: Option<u64>,
    },
    Chunks {
        input: Arc<str>,
        feed: Feed<Result<SplitLines, Error>>,
        lines: SplitLines,
        taken: usize,
        /// Only the first lines are wanted for now.
        is_probe: bool,
        /// Where it can be opened again, if that is cheap.
        reached: Option<Position>,
        is_seekable: bool,
    },
    /// Some lines have been read. The file keeps no thread until its turn comes.
    Closed(Position),
}

/// What one step on an input gave.
pub(super) enum Cut {
    /// Blocks that count as this many bytes.
    Blocks(u64, Reached),
    /// Nothing yet, but the next step may give some.
    Again,
    Pending,
    Ended,
}

impl Inputs {
    pub(super) fn new(all: &[Arc<Input>], source: &TextSource, readers: usize) -> Self {
        let total_bytes = all.iter().map(|input| input.size).sum();
        let (all, source) = ((0..).zip(all.iter().cloned()).collect(), source.clone());
        Self { all, is_shared: true, source, readers, stream: None, total_bytes }
    }

    pub(super) fn start(
        &mut self,
        split: u32,
        after: Option<Position>,
        has_watermarks: bool,
    ) -> Result<Progress> {
        let input = &self.all[&split];
        if self.source.delimiter.is_none()
            && self.is_shared
            && let Some((path, start)) = input
                .as_utf8_file(self.source.sniffer.as_ref())
                .map_err(|cause| input.unreadable(cause))?
        {
            let file = Arc::new(TextFile { origin: Origin::new(path), text: start..input.size });
            // The next line starts somewhere after the first byte of the line break.
            let offset = after.map_or(start, |position| position.offset + 1);
            return Ok(Progress::Ranges { file, offset, stretch: None });
        }
        let is_probe = has_watermarks && input.size > PROBE_BYTES && input.size < self.total_bytes;
        self.feed(split, after, is_probe)
    }

    fn feed(&mut self, split: u32, after: Option<Position>, is_probe: bool) -> Result<Progress> {
        let splitter = match self.stream.take() {
            Some(stream) => self.split(split, stream),
            None => self.splitter(split, after)?,
        };
        let feed = match self.source.sniffer.clone() {
            Some(sniffer) => {
                let beginning = after.map(|_| self.splitter(split, None)).transpose()?;
                let start =
                    Start { sniffer, beginning, is_live: !self.all[&split].is_replayable() };
                Feed::start(Rows::new(splitter, start), CHUNKS_AHEAD)?
            }
            None => Feed::start(splitter, CHUNKS_AHEAD)?,
        };
        let input = &self.all[&split];
        let is_seekable = input.is_replayable() && matches!(input.compression(), Ok(None));
        let input = input.name.as_str().into();
        Ok(Progress::Chunks {
            input,
            feed,
            lines: SplitLines::default(),
            taken: 0,
            is_probe,
            reached: after,
            is_seekable,
        })
    }

    pub(super) fn splitter(&self, split: u32, after: Option<Position>) -> Result<Splitter, Error> {
        let (input, offset) = (&self.all[&split], after.map_or(0, |position| position.offset));
        let text = LazyText { input: Arc::clone(input), text: None, offset };
        let splitter = self.split(split, Box::new(text));
        let Some(position) = after else { return Ok(splitter) };
        Ok(splitter.resume(&input.start().map_err(|cause| input.unreadable(cause))?, position))
    }

    fn split(&self, split: u32, bytes: Box<dyn Read + Send>) -> Splitter {
        let delimiter = self.source.delimiter.clone().map(String::into_bytes);
        Splitter::new(bytes, &self.all[&split].name, delimiter, self.source.max_line_bytes)
    }

    fn stretch_at(&self, split: u32, offset: u64) -> Result<u64, Error> {
        let input = &self.all[&split];
        let sample = input.open().and_then(|bytes| bytes.range(offset..offset + SAMPLED_BYTES));
        let lines = Lines::new(&sample.map_err(|cause| input.unreadable(cause))?).count() as u64;
        Ok((SAMPLED_BYTES / BYTES_PER_RECORD / lines.max(1)).clamp(1, MAX_STRETCH))
    }

    /// Emits a block of about `share` bytes, or blocks of about `budget` bytes in all.
    pub(super) fn step(
        &mut self,
        (split, progress): (u32, &mut Progress),
        share: u64,
        budget: u64,
        ctx: &SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<Cut> {
        Ok(match progress {
            Progress::Ranges { file, offset, stretch } if *offset < file.text.end => {
                let stretch = match *stretch {
                    _ if share < STRETCHED_BYTES || file.text.end - *offset <= share => 1,
                    Some(known) => known,
                    None => *stretch.insert(self.stretch_at(split, *offset)?),
                };
                let bytes = *offset..file.text.end.min(*offset + stretch * share);
                let size = (bytes.end - bytes.start).div_ceil(stretch);
                *offset = bytes.end;
                out.collect(Block::Range { file: Arc::clone(file), bytes });
                Cut::Blocks(size, Reached::Offset(*offset))
            }
            Progress::Ranges { .. } => Cut::Ended,
            Progress::Closed(position) => {
                *progress = self.feed(split, Some(*position), false)?;
                Cut::Again
            }
            Progress::Chunks { input, lines, taken, is_probe, reached, .. }
                if *taken < lines.chunk.lines() =>
            {
                let budget = if *is_probe { budget.min(PROBE_BYTES) } else { budget };
                let end =
                    lines.chunk.lines().min(*taken + budget.div_ceil(BYTES_PER_RECORD) as usize);
                let end = lines.whole(end);
                let step = (end - *taken).div_ceil(self.readers);
                let mut size = 0;
                for start in (*taken..end).step_by(step) {
                    let chunk = lines.chunk.slice(start..end.min(start + step));
                    size += (chunk.size() as u64).max(chunk.lines() as u64 * BYTES_PER_RECORD);
                    out.collect(Block::Chunk { input: Arc::clone(input), chunk });
                }
                let position = lines.position(end);
                (*taken, *reached) = (end, Some(position));
                if *is_probe {
                    *progress = Progress::Closed(position);
                }
                Cut::Blocks(size, Reached::Line(position))
            }
            Progress::Chunks { feed, lines, taken, .. } => match feed.poll(ctx.waker()) {
                Poll::Pending => Cut::Pending,
                Poll::Ready(None) => Cut::Ended,
                Poll::Ready(Some(next)) => {
                    (*lines, *taken) = (next?, 0);
                    Cut::Again
                }
            },
        })
    }
}

impl Progress {
    /// For a file that waits for others, of which there may be thousands.
    pub(super) fn paused(self) -> Self {
        match self {
            Self::Chunks { reached: Some(position), is_seekable: true, .. } => {
                Self::Closed(position)
            }
            other => other,
        }
    }

    /// Whether enough of a file has been read for it to wait while others are behind in event time.
    pub(super) fn is_probed(&self) -> bool {
        match self {
            Self::Ranges { file, offset, .. } => (PROBE_BYTES..file.text.end).contains(offset),
            Self::Chunks { .. } => false,
            Self::Closed(_) => true,
        }
    }
}

/// An input that is opened by the thread that reads it, since opening a named pipe waits.
struct LazyText {
    input: Arc<Input>,
    text: Option<Box<dyn Read + Send>>,
    offset: u64,
}

impl Read for LazyText {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let text = self.text.take().map_or_else(|| self.input.text_from(self.offset), Ok)?;
        self.text.insert(text).read(buffer)
    }
}
