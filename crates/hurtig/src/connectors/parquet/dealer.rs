//! Deals one file after another out as blocks, about one for each worker in each round.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    sync::Arc,
    task::Poll,
};

use arrow_array::RecordBatch;

use super::{
    block::{About, Block},
    decoding::{Piece, Task},
    marks::{Input, Mark},
};
use crate::{
    CheckpointId, Collector, Error, OperatorState, OperatorStates, ReadStatus, Result,
    SourceContext, SourceReader,
    connectors::{
        feed::Feed,
        formats::binary::Shape,
        listing::{Arrivals, Listed},
    },
};

/// Turns a round's limit from records into bytes, so that longer rows make it no larger in memory.
const BYTES_PER_RECORD: usize = 64;

/// How many batches may be decoded ahead of the job, at the most.
const BATCHES_AHEAD: usize = 16;

/// How many of the next files a store is asked for ahead, if they are as small as this.
const FILES_AHEAD: usize = 16;
const SMALL_FILE_BYTES: u64 = 256 << 10;

/// Each file is a split.
pub(super) struct Dealer {
    inputs: BTreeMap<u32, Input>,
    state: OperatorState<Mark>,
    shape: Arc<Shape>,
    readers: usize,
    unstarted: VecDeque<u32>,
    current: Option<Open>,
    /// Files that wait for others to catch up in event time. They keep no thread and no memory.
    suspended: BTreeSet<u32>,
    arrivals: Option<Arrivals>,
    is_announced: bool,
    /// The bytes of the files that have ended, and of all.
    progress: (u64, u64),
}

struct Open {
    split: u32,
    feed: Feed<Result<Piece, Error>>,
    /// With its checksum and its number of rows.
    file: Option<(Arc<About>, u64, u64)>,
    /// What is left of the latest batch, and the size of a row.
    batch: Option<(RecordBatch, usize)>,
}

/// What one step on a file gave.
enum Step {
    /// A block that counts as this many bytes.
    Dealt(usize),
    Pending,
    /// Its first rows have been read, and it has more.
    Probed,
    Ended,
    Unfinished,
}

impl Dealer {
    pub(super) fn new(
        inputs: Vec<Input>,
        state: OperatorState<Mark>,
        arrivals: Option<Arrivals>,
        shape: &Arc<Shape>,
        readers: usize,
    ) -> Self {
        let size = |input: &Input| input.file.size();
        let done = inputs.iter().filter(|input| input.mark.has_ended).map(size).sum();
        Self {
            progress: (done, inputs.iter().map(size).sum()),
            unstarted: (0..)
                .zip(&inputs)
                .filter(|(_, own)| !own.mark.has_ended)
                .map(|(split, _)| split)
                .collect(),
            inputs: (0..).zip(inputs).collect(),
            state,
            shape: Arc::clone(shape),
            readers,
            current: None,
            suspended: BTreeSet::new(),
            arrivals,
            is_announced: false,
        }
    }

    fn unread(&self) -> impl Iterator<Item = u32> {
        let current = self.current.iter().map(|open| &open.split);
        current.chain(&self.unstarted).chain(&self.suspended).copied()
    }

    /// Opens the file to read next. That is simply the next, unless files have watermarks. Then the
    /// start of each is read first, to learn its time, and after that always the one furthest
    /// behind, until it ends or is paused.
    fn open_next(&mut self, ctx: &SourceContext<'_>) -> Result<Option<Open>> {
        let is_probe = ctx.splits_have_watermarks()
            && !self.unstarted.is_empty()
            && self.unread().nth(1).is_some();
        let slowest = || ctx.slowest_split().and_then(|split| self.suspended.take(&split));
        let split = self.unstarted.pop_front().or_else(slowest);
        let Some(split) = split.or_else(|| self.suspended.pop_first()) else { return Ok(None) };
        let next = self.unstarted.iter().take(FILES_AHEAD).map(|next| &self.inputs[next].file);
        next.filter(|file| file.size() <= SMALL_FILE_BYTES).for_each(|file| file.prefetch());
        let Input { file, mark } = &self.inputs[&split];
        let task = Task {
            file: file.clone(),
            shape: Arc::clone(&self.shape),
            skipped_rows: mark.rows,
            threads: self.readers,
            is_probe,
            may_grow: self.arrivals.is_some() && mark.contents.is_none(),
        };
        let feed = Feed::start(task.pieces(), BATCHES_AHEAD.min(2 * self.readers + 2))?;
        Ok(Some(Open { split, feed, file: None, batch: None }))
    }

    /// Emits a round's blocks, unless there is nothing left.
    fn deal(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<ReadStatus> {
        let mut budget = ctx.limit() * BYTES_PER_RECORD;
        let share = budget.div_ceil(self.readers);
        while budget > 0 {
            let open =
                self.current.take().map_or_else(|| self.open_next(ctx), |own| Ok(Some(own)))?;
            let Some(mut open) = open else { return Ok(ReadStatus::Finished) };
            let (split, is_paused) = (open.split, ctx.is_paused(open.split));
            let has_slower =
                || ctx.slowest_split().is_some_and(|own| self.suspended.contains(&own));
            if is_paused && (!self.unstarted.is_empty() || has_slower()) {
                self.suspended.insert(split);
                continue;
            }
            ctx.read_from_split(split, out);
            let input = self.inputs.get_mut(&split).expect("a split has its input");
            let step = match is_paused {
                true => Step::Pending,
                false => open.step(input, share.min(budget), self.arrivals.is_some(), ctx, out)?,
            };
            match step {
                Step::Dealt(bytes) => {
                    budget = budget.saturating_sub(bytes);
                    self.current = Some(open);
                }
                Step::Pending => {
                    self.current = Some(open);
                    return Ok(ReadStatus::Pending);
                }
                Step::Probed => drop(self.suspended.insert(split)),
                Step::Ended | Step::Unfinished => {
                    self.progress.0 += input.file.size();
                    if matches!(step, Step::Unfinished) {
                        tracing::warn!(
                            "{} has no footer, and is read once it has one",
                            input.name()
                        );
                        self.inputs.remove(&split);
                    }
                    let is_last = self.unread().next().is_none();
                    match self.arrivals.as_mut().filter(|_| is_last) {
                        Some(arrivals) => arrivals.rest_on(split),
                        None => ctx.finish_split(split),
                    }
                }
            }
        }
        Ok(ReadStatus::More)
    }

    /// Takes in what is new in a watched folder, once all that came before has been read.
    fn read_watched(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<ReadStatus> {
        if self.unread().next().is_none() {
            let arrivals = self.arrivals.as_mut().expect("the folder is watched");
            let replace = |old: Option<u32>, new: Option<(u32, Listed)>| {
                let known = old.and_then(|split| self.inputs.remove(&split));
                let Some((split, listed)) = new else { return Ok(false) };
                let is_new = known.is_none();
                let input = match known {
                    Some(known) => Input { file: listed.file, ..known },
                    None => Input::new(listed),
                };
                if !is_new {
                    input.check(true)?;
                }
                self.inputs.insert(split, input);
                Ok(is_new)
            };
            let Some(splits) = arrivals.take(ctx, replace)? else {
                return Ok(ReadStatus::Pending);
            };
            if splits.is_empty() {
                // A job that emits nothing takes no checkpoint, and would remember files that have gone.
                out.collect(Block::Empty);
            }
            self.unstarted = splits;
        }
        let status = self.deal(ctx, out)?;
        if status == ReadStatus::Pending && ctx.splits_have_watermarks() {
            self.unread().for_each(|split| ctx.split_is_behind(split));
        }
        Ok(if status == ReadStatus::Finished { ReadStatus::More } else { status })
    }
}

impl Open {
    /// Emits a block of about `share` bytes.
    fn step(
        &mut self,
        input: &mut Input,
        share: usize,
        is_watched: bool,
        ctx: &SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<Step, Error> {
        loop {
            let mark = &mut input.mark;
            if let (Some((file, checksum, _)), Some((batch, size))) =
                (&self.file, self.batch.take())
            {
                let size = size.max(BYTES_PER_RECORD);
                let count = share.div_ceil(size).min(batch.num_rows());
                let (file, rows) = (Arc::clone(file), batch.slice(0, count));
                out.collect(Block::Rows { file, before: mark.rows, rows });
                mark.rows += count as u64;
                mark.contents = Some((input.file.size(), *checksum));
                let left = batch.num_rows() - count;
                self.batch = (left > 0).then(|| (batch.slice(count, left), size));
                return Ok(Step::Dealt(count * size));
            }
            let Poll::Ready(piece) = self.feed.poll(ctx.waker()) else { return Ok(Step::Pending) };
            match (piece.transpose()?, &self.file) {
                (Some(Piece::Opened { about, checksum, rows }), _) => {
                    input.compare(checksum, is_watched)?;
                    self.file = Some((about, checksum, rows));
                }
                (Some(Piece::Rows(batch, size)), _) => self.batch = Some((batch, size)),
                (Some(Piece::Unfinished), _) | (None, None) => return Ok(Step::Unfinished),
                (None, Some((.., rows))) if mark.rows < *rows => return Ok(Step::Probed),
                (None, Some((_, checksum, _))) => {
                    (mark.has_ended, mark.contents) = (true, Some((input.file.size(), *checksum)));
                    return Ok(Step::Ended);
                }
            }
        }
    }
}

impl SourceReader for Dealer {
    type Out = Block;

    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<ReadStatus> {
        if !mem::replace(&mut self.is_announced, true) {
            self.unread().for_each(|split| ctx.open_split(split, self.inputs[&split].name()));
        }
        if self.arrivals.is_some() {
            return self.read_watched(ctx, out);
        }
        let status = self.deal(ctx, out)?;
        let begun = self.current.as_ref().and_then(|open| {
            let (Input { file, mark }, (.., rows)) =
                (&self.inputs[&open.split], open.file.as_ref()?);
            (u128::from(file.size()) * u128::from(mark.rows)).checked_div((*rows).into())
        });
        ctx.report_progress(self.progress.0 + begun.unwrap_or(0) as u64, self.progress.1);
        Ok(status)
    }

    fn has_backlog(&self) -> bool {
        self.arrivals.as_ref().is_none_or(Arrivals::has_backlog)
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        *state.get(self.state) = self.inputs.values().map(|input| input.mark.clone()).collect();
        Ok(())
    }
}
