//! Cuts one input after another into blocks, about one for each worker in each round.

use std::{
    any::Any,
    collections::{HashMap, VecDeque},
    mem,
    sync::{Arc, Mutex},
};

use super::{
    positions::{Positions, Reached},
    progress::{BYTES_PER_RECORD, Cut, Inputs, PROBE_BYTES, Progress},
};
use crate::{
    CheckpointId, Collector, OperatorStates, ReadStatus, Result, SourceContext, SourceReader,
    connectors::{
        listing::Arrivals,
        lock,
        text::block::{Block, Chunk},
    },
};

/// What a reader has left of inputs that can be read only once. A thread that waits for such an
/// input cannot be stopped, and would take the next lines from the reader that follows a restart.
pub(super) type Parked = Arc<Mutex<HashMap<u32, Progress>>>;

/// How many of the next files a store is asked for ahead.
const FILES_AHEAD: usize = 16;

/// Each input is a split.
pub(super) struct Cutter {
    inputs: Inputs,
    positions: Positions,
    unstarted: VecDeque<u32>,
    current: Option<(u32, Progress)>,
    /// Files that wait for others to catch up in event time.
    suspended: HashMap<u32, Progress>,
    parked: Parked,
    pub(super) arrivals: Option<Arrivals>,
    has_splits: bool,
    is_announced: bool,
    has_backlog: bool,
    /// How many bytes of each input have been read, and of all, unless more inputs may come.
    done: Vec<u64>,
    total_done: u64,
    /// Lets go of the input when it is dropped.
    _guard: Box<dyn Any>,
}

impl Cutter {
    pub(super) fn new(
        inputs: Inputs,
        positions: Positions,
        parked: Parked,
        has_splits: bool,
        has_backlog: bool,
        guard: Box<dyn Any>,
    ) -> Self {
        let splits = inputs.all.keys().copied();
        let done_of = |split| match positions.start_of(split) {
            _ if positions.has_ended(split) => inputs.all[&split].size,
            start => start.map_or(0, |position| position.offset),
        };
        let done: Vec<_> =
            splits.clone().filter(|_| !inputs.source.is_watched()).map(done_of).collect();
        Self {
            unstarted: splits.filter(|&split| !positions.has_ended(split)).collect(),
            inputs,
            positions,
            current: None,
            suspended: HashMap::new(),
            parked,
            arrivals: None,
            has_splits,
            is_announced: false,
            has_backlog,
            total_done: done.iter().sum(),
            done,
            _guard: guard,
        }
    }

    /// The input to read next. That is simply the next, unless files have watermarks. Then the
    /// start of each is read first, to learn its time, and after that always the one furthest
    /// behind. An input that needs a thread is then read until it ends or is paused.
    fn choose(&mut self, ctx: &SourceContext<'_>) -> Result<Option<(u32, Progress)>> {
        let has_watermarks = ctx.splits_have_watermarks();
        self.suspended
            .extend(self.current.take_if(|(_, current)| has_watermarks && current.is_probed()));
        if self.current.is_some() {
            return Ok(self.current.take());
        }
        let Some(split) = self.unstarted.pop_front() else {
            return Ok(ctx.slowest_split().and_then(|split| self.suspended.remove_entry(&split)));
        };
        for next in self.unstarted.iter().take(FILES_AHEAD) {
            self.inputs.all[next].regular_file().inspect(|file| file.prefetch());
        }
        let parked = lock(&self.parked).remove(&split);
        let start = || self.inputs.start(split, self.positions.start_of(split), has_watermarks);
        Ok(Some((split, parked.map_or_else(start, Ok)?)))
    }

    /// Emits blocks of about `budget` bytes in all.
    fn cut(
        &mut self,
        mut budget: u64,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<ReadStatus> {
        let share = budget.div_ceil(self.inputs.readers as u64);
        while budget > 0 {
            let Some((split, progress)) = self.choose(ctx)? else {
                assert!(self.suspended.is_empty(), "a split with unread lines never goes idle");
                return Ok(ReadStatus::Finished);
            };
            let is_paused = ctx.is_paused(split);
            if is_paused && ctx.slowest_split() != Some(split) {
                self.suspended.insert(split, progress.paused());
                continue;
            }
            let is_probe = ctx.splits_have_watermarks() && !self.unstarted.is_empty();
            let share = if is_probe { share.min(PROBE_BYTES) } else { share };
            let (_, progress) = self.current.insert((split, progress));
            if self.has_splits {
                ctx.read_from_split(split, out);
            }
            if is_paused {
                return Ok(ReadStatus::Pending);
            }
            let cut = self.inputs.step((split, progress), share, budget, ctx, out);
            // An input that has failed must not be parked, where it would seem to have ended.
            match cut.inspect_err(|_| self.current = None)? {
                Cut::Blocks(size, reached) => {
                    budget = budget.saturating_sub(size);
                    self.positions.advance(&self.inputs, split, reached);
                    self.count_done(
                        split,
                        match reached {
                            Reached::Offset(offset) => offset,
                            Reached::Line(position) => position.offset,
                        },
                    );
                }
                Cut::Again => {}
                Cut::Pending => return Ok(ReadStatus::Pending),
                Cut::Ended => {
                    budget = budget.saturating_sub(BYTES_PER_RECORD);
                    self.current = None;
                    self.positions.end(&self.inputs, split);
                    self.count_done(split, u64::MAX);
                    let is_last = self.unstarted.is_empty() && self.suspended.is_empty();
                    if let Some(arrivals) = &mut self.arrivals {
                        // Later, another file may have taken its name.
                        self.positions.sample(&self.inputs)?;
                        if is_last {
                            arrivals.rest_on(split);
                            return Ok(ReadStatus::Finished);
                        }
                    }
                    ctx.finish_split(split);
                }
            }
        }
        Ok(ReadStatus::More)
    }

    fn count_done(&mut self, split: u32, bytes: u64) {
        if let Some(done) = self.done.get_mut(split as usize) {
            let bytes = bytes.min(self.inputs.all[&split].size);
            self.total_done = self.total_done + bytes - mem::replace(done, bytes);
        }
    }

    fn has_unread(&self) -> bool {
        self.current.is_some() || !self.unstarted.is_empty() || !self.suspended.is_empty()
    }

    /// Takes in what is new in a watched folder, once all that came before has been read.
    fn read_watched(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<ReadStatus> {
        let has_unread = self.has_unread();
        let arrivals = self.arrivals.as_mut().expect("the folder is watched");
        if !has_unread {
            match arrivals
                .take(ctx, |old, new| Ok(self.positions.replace(&mut self.inputs, old, new)?))?
            {
                Some(splits) => self.unstarted = splits,
                None => return Ok(ReadStatus::Pending),
            }
        }
        if !self.has_unread() {
            // A job that emits nothing takes no checkpoint, and would remember files that have gone.
            out.collect(Block::Chunk { input: Arc::default(), chunk: Chunk::default() });
            return Ok(ReadStatus::More);
        }
        let status = self.cut(ctx.limit() as u64 * BYTES_PER_RECORD, ctx, out)?;
        if status == ReadStatus::Pending && ctx.splits_have_watermarks() {
            let started = self.suspended.keys().chain(self.current.iter().map(|(split, _)| split));
            started.chain(&self.unstarted).for_each(|&split| ctx.split_is_behind(split));
        }
        Ok(if status == ReadStatus::Finished { ReadStatus::More } else { status })
    }
}

impl SourceReader for Cutter {
    type Out = Block;

    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<Block>,
    ) -> Result<ReadStatus> {
        if self.has_splits && !mem::replace(&mut self.is_announced, true) {
            for &split in &self.unstarted {
                ctx.open_split(split, &self.inputs.all[&split].name);
            }
        }
        if self.arrivals.is_some() {
            return self.read_watched(ctx, out);
        }
        let status = self.cut(ctx.limit() as u64 * BYTES_PER_RECORD, ctx, out)?;
        self.positions.keep_up(&self.inputs)?;
        ctx.report_progress(self.total_done, self.inputs.total_bytes);
        Ok(status)
    }

    fn has_backlog(&self) -> bool {
        self.arrivals.as_ref().map_or(self.has_backlog, Arrivals::has_backlog)
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        self.positions.save(&self.inputs, state)
    }
}

impl Drop for Cutter {
    fn drop(&mut self) {
        let started = self.suspended.drain().chain(self.current.take());
        let once_only = started.filter(|(split, _)| !self.inputs.all[split].is_replayable());
        lock(&self.parked).extend(once_only);
    }
}
