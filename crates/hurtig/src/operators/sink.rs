//! Runs a sink function.

use super::{FunctionOperator, Hooks, Wiring};
use crate::{
    basics::{error::Result, ids::CheckpointId},
    flow::Operator,
    functions::{Collector, RuntimeContext, SinkFunction},
};

pub(crate) fn open_sink<T: 'static, F: SinkFunction<T>>(
    wiring: Wiring,
    opener: impl FnOnce(&mut RuntimeContext) -> Result<F>,
    pre_commit: impl Fn(&mut F, CheckpointId) -> Result + 'static,
) -> Result<Box<dyn Operator>> {
    let operator = FunctionOperator::open(wiring, opener)?
        .input(|sink: &mut F, record, ctx, _: &mut Collector<()>| sink.invoke(record, ctx))
        .each_round(|sink, ctx| {
            sink.flush(ctx)?;
            Ok(sink.flush_deadline())
        })
        .each_barrier(pre_commit)
        .hooks(Hooks {
            snapshot_state: F::snapshot_state,
            checkpoint_complete: F::checkpoint_complete,
            finish: |sink, ctx, _| {
                sink.flush(ctx)?;
                sink.finish(ctx)
            },
            close: F::close,
        });
    Ok(operator.boxed())
}
