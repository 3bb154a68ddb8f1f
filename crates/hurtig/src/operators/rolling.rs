//! Rolling aggregates: each key's so far with every record, or in batch mode only its last.

use std::sync::Arc;

use super::{FunctionOperator, KeySelector, Reducer, Summary, Wiring, open_aggregate};
use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
        time::{TimeDomain::EventTime, Timestamp},
    },
    flow::Operator,
    functions::{Collector, KeyedContext, RuntimeContext, scope::Keyed},
    state::ValueState,
};

pub(crate) fn open_rolling<K: Key, T: Data + Clone, F>(
    wiring: Wiring,
    selector: &Arc<dyn KeySelector<K, T>>,
    reducer: &Arc<Reducer<F>>,
) -> Result<Box<dyn Operator>>
where
    F: Fn(T, T) -> Result<T> + Send + Sync + 'static,
{
    let info = Arc::clone(&wiring.instance.operator);
    if info.goes_by_key && !info.has_event_time {
        // The order of arrival is the only one, so nothing needs sorting.
        return open_aggregate(wiring, (selector, reducer));
    }
    let open =
        |rt: &mut RuntimeContext<Keyed>| Ok((rt.value_state::<T>("state")?, Arc::clone(reducer)));
    let operator = FunctionOperator::<_, KeyedContext<K>, T>::open(wiring, open)?;
    let operator = if info.goes_by_key {
        operator.on_timer(|(state, _), _, ctx, out| emit_last(*state, ctx, out)).keyed_input(
            Arc::clone(selector),
            |(state, reducer), record, ctx, _| {
                let aggregate = ctx.state.get(*state)?;
                if aggregate.is_none() {
                    ctx.timers.wake_by(EventTime, Timestamp::MAX);
                }
                reducer.add(aggregate, record)
            },
        )
    } else {
        operator.keyed_input(Arc::clone(selector), |(state, reducer), record, ctx, out| {
            let aggregate = ctx.state.get(*state)?;
            let reduced = match aggregate.take() {
                Some(held) => reducer.0(held, record)?,
                None => record,
            };
            out.collect(aggregate.insert(reduced).clone());
            Ok(())
        })
    };
    Ok(operator.boxed())
}

fn emit_last<K, T: Data>(
    state: ValueState<T>,
    ctx: &mut KeyedContext<K>,
    out: &mut Collector<T>,
) -> Result {
    out.collect_all(ctx.state.get(state)?.take());
    Ok(())
}
