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
    connectors::{lock, text::block::Block},
};

/// What a reader has left of inputs that can be read only once. A thread that waits for such an
/// input cannot be stopped, and would take the next lines from the reader that follows a restart.
pub(super) type Parked = Arc<Mutex<HashMap<u32, Progress>>>;

/// Each input is a split, with its index for a number.
pub(super) struct Cutter {
    inputs: Inputs,
    positions: Positions,
    unstarted: VecDeque<u32>,
    current: Option<(u32, Progress)>,
    /// Files that wait for others to catch up in event time.
    suspended: HashMap<u32, Progress>,
    parked: Parked,
    has_splits: bool,
    is_announced: bool,
    has_backlog: bool,
    /// How many bytes of each input have been read, and of all.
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
        let indices = 0..inputs.all.len();
        let done_of = |index| match positions.start_of(index) {
            _ if positions.has_ended(index) => inputs.all[index].size,
            start => start.map_or(0, |position| position.offset),
        };
        let done: Vec<_> = indices.clone().map(done_of).collect();
        let unstarted = indices.filter(|&index| !positions.has_ended(index));
        Self {
            unstarted: unstarted.map(|index| index as u32).collect(),
            inputs,
            positions,
            current: None,
            suspended: HashMap::new(),
            parked,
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
        let (index, parked) = (split as usize, lock(&self.parked).remove(&split));
        let start = || self.inputs.start(index, self.positions.start_of(index), has_watermarks);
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
                assert!(self.suspended.is_empty(), "a bounded split never goes idle");
                return Ok(ReadStatus::Finished);
            };
            let is_paused = ctx.is_paused(split);
            if is_paused && ctx.slowest_split() != Some(split) {
                self.suspended.insert(split, progress.paused());
                continue;
            }
            let is_probe = ctx.splits_have_watermarks() && !self.unstarted.is_empty();
            let share = if is_probe { share.min(PROBE_BYTES) } else { share };
            let (index, (_, progress)) = (split as usize, self.current.insert((split, progress)));
            if self.has_splits {
                ctx.read_from_split(split, out);
            }
            if is_paused {
                return Ok(ReadStatus::Pending);
            }
            let cut = self.inputs.step((index, progress), share, budget, ctx, out);
            // An input that has failed must not be parked, where it would seem to have ended.
            match cut.inspect_err(|_| self.current = None)? {
                Cut::Blocks(size, reached) => {
                    budget = budget.saturating_sub(size);
                    self.positions.advance(index, reached);
                    self.count_done(
                        index,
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
                    self.positions.end(index);
                    self.count_done(index, u64::MAX);
                    ctx.finish_split(split);
                }
            }
        }
        Ok(ReadStatus::More)
    }

    fn count_done(&mut self, index: usize, bytes: u64) {
        let bytes = bytes.min(self.inputs.all[index].size);
        self.total_done = self.total_done + bytes - mem::replace(&mut self.done[index], bytes);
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
                ctx.open_split(split, &self.inputs.all[split as usize].name);
            }
        }
        let status = self.cut(ctx.limit() as u64 * BYTES_PER_RECORD, ctx, out)?;
        self.positions.keep_up()?;
        ctx.report_progress(self.total_done, self.inputs.total_bytes);
        Ok(status)
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        self.positions.save(state)
    }
}

impl Drop for Cutter {
    fn drop(&mut self) {
        let started = self.suspended.drain().chain(self.current.take());
        let once_only =
            started.filter(|(split, _)| !self.inputs.all[*split as usize].is_replayable());
        lock(&self.parked).extend(once_only);
    }
}
