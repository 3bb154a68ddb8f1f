//! The traits that users implement, and what their callbacks are given.
//!
//! Nothing here knows how functions are run.

pub mod accumulator;
mod alignment;
mod cache;
mod collector;
mod context;
mod dead_letter;
mod declare;
mod group;
mod iteration;
mod job;
mod job_context;
mod keeper;
pub mod metrics;
mod process;
mod reports;
mod rich;
mod runtime_context;
pub mod scope;
mod side_output;
mod sink;
mod source;
mod splits;
mod time;
mod watermark;
pub mod window;

pub(crate) use crate::basics::time::Now;
pub use alignment::SplitStatus;
pub(crate) use alignment::{Alignment, Bulletin};
pub use cache::CachedFile;
pub(crate) use cache::{Cache, CacheEntry, CachePiece, CacheReceiver};
pub use collector::Collector;
pub(crate) use context::OwnContext;
pub use context::{BroadcastContext, Context, KeyedBroadcastContext, KeyedContext};
pub use dead_letter::DeadLetter;
pub(crate) use declare::NEEDS_EVENT_TIME;
pub use group::{CoGroupFunction, GroupFunction};
pub(crate) use iteration::Iteration;
pub use iteration::{Aggregator, Superstep};
pub use job::BroadcastVariable;
pub(crate) use job::{InstanceInfo, JobInfo, OperatorInfo};
pub use job_context::JobContext;
pub(crate) use job_context::SharedPaths;
pub(crate) use keeper::Keeper;
pub use process::{
    BroadcastProcessFunction, CoProcessFunction, Joined, KeyedBroadcastProcessFunction,
    KeyedCoProcessFunction, KeyedProcessFunction, ProcessFunction, ProcessJoinFunction,
};
pub(crate) use reports::{Figures, Oddities, Oddity, Snapshots};
pub use rich::{RichFilterFunction, RichFlatMapFunction, RichMapFunction};
pub use runtime_context::{RuntimeContext, StopSignal};
pub(crate) use side_output::SideOutputInfo;
pub use side_output::{SideOutput, SideOutputs};
pub use sink::{Sink, SinkFunction};
pub use source::{Boundedness, ReadStatus, Source, SourceContext, SourceReader};
pub(crate) use splits::{SplitRules, Splits, WHOLE};
pub use time::Time;
pub(crate) use watermark::WatermarkRules;
pub use watermark::{BoundedOutOfOrderness, WatermarkGenerator, WatermarkStrategy};

/// The methods of every function for checkpoints, and for the end of its life.
macro_rules! lifecycle {
    ($out:ty) => {
        /// Runs once when all input has ended, and may emit. It does not run after a failure.
        fn finish(
            &mut self,
            _ctx: &mut $crate::Context,
            _out: &mut $crate::Collector<$out>,
        ) -> $crate::Result {
            Ok(())
        }

        $crate::functions::lifecycle!();
    };
    () => {
        /// Runs at each checkpoint, just before the state is saved. This is the place to put what
        /// the function holds in its own fields into `ctx.operator_state`.
        #[doc(alias = "snapshotState")]
        fn snapshot_state(
            &mut self,
            _checkpoint: $crate::CheckpointId,
            _ctx: &mut $crate::Context,
        ) -> $crate::Result {
            Ok(())
        }

        /// Runs when this checkpoint and all before it are complete. A crash may skip it.
        #[doc(alias = "notifyCheckpointComplete")]
        fn checkpoint_complete(
            &mut self,
            _checkpoint: $crate::CheckpointId,
            _ctx: &mut $crate::Context,
        ) -> $crate::Result {
            Ok(())
        }

        /// Runs last, also after a failure or a cancellation.
        fn close(&mut self, _ctx: &mut $crate::Context) -> $crate::Result {
            Ok(())
        }
    };
}

pub(crate) use lifecycle;
