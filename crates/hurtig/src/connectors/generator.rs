//! The parallel source of iterators.
//!
//! The iterators that the job first made are its splits for life: which items another number of
//! them would give is not known. After a rescale they are shared out, so an instance may have
//! several or none.

use serde::{Deserialize, Serialize};

use super::errors::{cancelled, invalid};
use crate::{
    Boundedness, CheckpointId, Collector, Data, Environment, Error, OperatorState, OperatorStates,
    ReadStatus, Result, RuntimeContext, Source, SourceContext, SourceReader, StopSignal, Stream,
};

/// How many items are skipped between two looks at whether the job has stopped.
const SKIP_STEP: u64 = 1 << 20;

impl Environment {
    /// A parallel source: each instance reads the iterator that `make` returns for its index and
    /// the number of instances. The iterators run on the workers, so they should not block.
    ///
    /// A restored job makes the same iterators again, whatever its parallelism is now, and skips
    /// the items that have been read. So `make` must give the same items every time.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let numbers = env.generate(|instance, instances| (instance..5).step_by(instances)).collect();
    /// env.execute("count")?;
    /// assert_eq!(numbers.take_sorted(), [0, 1, 2, 3, 4]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "fromSequence", alias = "DataGeneratorSource")]
    #[track_caller]
    pub fn generate<I>(
        &self,
        make: impl Fn(usize, usize) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Data, IntoIter: 'static>,
    {
        self.add_source("Generator", Generator { make, boundedness: Boundedness::Bounded })
    }

    /// Like [`Self::generate`], for iterators that may never end.
    #[track_caller]
    pub fn generate_endless<I>(
        &self,
        make: impl Fn(usize, usize) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Data, IntoIter: 'static>,
    {
        self.add_source("Generator", Generator { make, boundedness: Boundedness::Unbounded })
    }
}

struct Generator<F> {
    make: F,
    boundedness: Boundedness,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Position {
    /// What `make` is called with.
    index: u32,
    count: usize,
    read: u64,
}

struct GeneratorReader<I> {
    /// Those that have not ended.
    splits: Vec<(Position, I)>,
    saved: OperatorState<Position>,
    instances: usize,
    is_announced: bool,
    is_bounded: bool,
    /// The items of the splits that have ended.
    ended: u64,
}

impl<F, I> Source for Generator<F>
where
    F: Fn(usize, usize) -> I + Send + Sync + 'static,
    I: IntoIterator<Item: Data, IntoIter: 'static>,
{
    type Out = I::Item;
    type Reader = GeneratorReader<I::IntoIter>;

    fn boundedness(&self) -> Boundedness {
        self.boundedness
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn has_splits(&self) -> bool {
        true
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Reader> {
        let (saved, instances) = (rt.operator_list_state("positions")?, rt.parallelism());
        let positions = if rt.is_restored() {
            rt.operator_state.get(saved).clone()
        } else {
            vec![Position { index: rt.instance_index() as u32, count: instances, read: 0 }]
        };
        let resume = |position: Position| {
            let mut items = (self.make)(position.index as usize, position.count).into_iter();
            position.skip_read(&mut items, &rt.stop_signal())?;
            Ok((position, items))
        };
        let splits = positions.into_iter().map(resume).collect::<Result<_>>()?;
        let is_bounded = self.boundedness == Boundedness::Bounded;
        Ok(GeneratorReader { splits, saved, instances, is_announced: false, is_bounded, ended: 0 })
    }
}

impl Position {
    fn skip_read(self, items: &mut impl Iterator, stop: &StopSignal) -> Result<(), Error> {
        let Self { index, count, read } = self;
        for skipped in (0..read).step_by(SKIP_STEP as usize) {
            if stop.is_set() {
                return Err(cancelled());
            }
            if items.nth((read - skipped).min(SKIP_STEP) as usize - 1).is_none() {
                let message = format!(
                    "the iterator for instance {index} of {count} ends before the {read} items \
                     that had been read at the checkpoint; make the same items, or start afresh"
                );
                return Err(invalid(message));
            }
        }
        Ok(())
    }
}

impl<I: Iterator<Item: Data> + 'static> GeneratorReader<I> {
    fn report_progress(&self, ctx: &mut SourceContext<'_>) {
        let (mut done, mut total) = (self.ended, self.ended);
        for (position, items) in &self.splits {
            let (left, most) = items.size_hint();
            if most != Some(left) {
                return;
            }
            done += position.read;
            total = total.saturating_add(position.read).saturating_add(left as u64);
        }
        ctx.report_progress(done, total);
    }
}

impl<I: Iterator<Item: Data> + 'static> SourceReader for GeneratorReader<I> {
    type Out = I::Item;

    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<I::Item>,
    ) -> Result<ReadStatus> {
        if !std::mem::replace(&mut self.is_announced, true) {
            for &(Position { index, .. }, _) in &self.splits {
                ctx.open_split(index, format_args!("iterator {index}"));
            }
        }
        let mut status = ReadStatus::Pending;
        self.splits.retain_mut(|(position, items)| {
            if ctx.is_paused(position.index) {
                return true;
            }
            status = ReadStatus::More;
            // The same for all splits, so that they keep in step however they are shared out.
            let limit = (ctx.limit() * self.instances).div_ceil(position.count).min(ctx.limit());
            let mut count = 0;
            ctx.read_from_split(position.index, out);
            out.collect_all(items.by_ref().take(limit).inspect(|_| count += 1));
            position.read += count as u64;
            if count < limit {
                ctx.finish_split(position.index);
                self.ended += position.read;
            }
            count == limit
        });
        self.report_progress(ctx);
        Ok(if self.splits.is_empty() { ReadStatus::Finished } else { status })
    }

    fn has_backlog(&self) -> bool {
        self.is_bounded
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        *state.get(self.saved) = self.splits.iter().map(|(position, _)| *position).collect();
        Ok(())
    }
}
