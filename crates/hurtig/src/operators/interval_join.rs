//! Joins the records of two keyed streams that are close in event time.
//!
//! Each side of a key is ordered by time, so a record costs a search and its matches, however much
//! is buffered. Expired records are dropped when their key next has a record, which is when that
//! matters. A key's one timer only frees it if it has fallen silent.

use std::{mem, ops::RangeInclusive, sync::Arc};

use super::{FunctionOperator, KeySelector, Late, Wiring, hooks, window::time_of};
use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
        time::{TimeDomain::EventTime, Timestamp},
    },
    flow::Operator,
    functions::{
        Collector, Joined, KeyedContext, ProcessJoinFunction, RuntimeContext, SideOutput,
        scope::Keyed,
    },
    state::{OwnState, SmallMap},
};

/// All that a job says about an interval join, except the function.
pub(crate) struct IntervalJoin<K, L, R> {
    pub(crate) left_key: Arc<dyn KeySelector<K, L>>,
    pub(crate) right_key: Arc<dyn KeySelector<K, R>>,
    /// Of the right timestamp minus the left.
    pub(crate) bounds: RangeInclusive<i128>,
    pub(crate) late_outputs: (Option<SideOutput<L>>, Option<SideOutput<R>>),
}

/// By timestamp, and then by arrival. Most keys have only a few records at a time.
type Buffer<T> = SmallMap<(Timestamp, u64), T, 3>;

/// The records that came with the watermark at their own timestamp are numbered from here on.
const AT_WATERMARK: u64 = 1 << 63;

/// The most by which a silent key outlives its records. Sweeping seldom costs less.
const SWEEP_INTERVAL: i128 = 4_096;

struct Side<T> {
    buffer: OwnState<Buffer<T>>,
    /// Of a partner's timestamp minus one of this side.
    partners: RangeInclusive<i128>,
    /// How long a record can find partners.
    lifetime: i64,
    late: Late<T>,
}

impl<K: Key, L: Data, R: Data> IntervalJoin<K, L, R> {
    pub(crate) fn open<F: ProcessJoinFunction<K, L, R>>(
        &self,
        wiring: Wiring,
        opener: impl FnOnce(&mut RuntimeContext<Keyed>) -> Result<F>,
    ) -> Result<Box<dyn Operator>> {
        let open = |rt: &mut RuntimeContext<Keyed>| {
            let (lower, upper) = self.bounds.clone().into_inner();
            let left = Side::open(rt, "left", lower..=upper, self.late_outputs.0)?;
            let right = Side::open(rt, "right", -upper..=-lower, self.late_outputs.1)?;
            rt.own_timers()?;
            Ok((left, right, opener(rt)?))
        };
        let operator = FunctionOperator::open(wiring, open)?
            .keyed_input(Arc::clone(&self.left_key), |(own, other, function), record, ctx, out| {
                own.join(
                    record,
                    other,
                    ctx,
                    |(left, left_timestamp), (right, right_timestamp), ctx| {
                        emit(
                            function,
                            Joined { left, right, left_timestamp, right_timestamp },
                            ctx,
                            out,
                        )
                    },
                )
            })
            .keyed_input(Arc::clone(&self.right_key), |(other, own, function), record, ctx, out| {
                own.join(
                    record,
                    other,
                    ctx,
                    |(right, right_timestamp), (left, left_timestamp), ctx| {
                        emit(
                            function,
                            Joined { left, right, left_timestamp, right_timestamp },
                            ctx,
                            out,
                        )
                    },
                )
            })
            .on_timer(|(left, right, _), _, ctx, _| {
                let last = left.sweep(ctx)?.max(right.sweep(ctx)?);
                last.into_iter().for_each(|expiry| left.schedule_sweep(expiry, ctx));
                Ok(())
            })
            .fires_early(Some(|passed| passed))
            .each_round(|(left, right, ..), _| {
                left.late.report();
                right.late.report();
                Ok(None)
            })
            .hooks(hooks!(|(.., function)| function));
        Ok(operator.boxed())
    }
}

#[inline(always)]
fn emit<K, L, R, F: ProcessJoinFunction<K, L, R>>(
    function: &mut F,
    pair: Joined<'_, L, R>,
    ctx: &mut KeyedContext<K>,
    out: &mut Collector<F::Out>,
) -> Result {
    ctx.time.0.timestamp.set(pair.left_timestamp.max(pair.right_timestamp));
    if out.is_stopping() { Ok(()) } else { function.process_element(pair, ctx, out) }
}

impl<T: Data> Side<T> {
    fn open(
        rt: &mut RuntimeContext<Keyed>,
        name: &str,
        partners: RangeInclusive<i128>,
        late: Option<SideOutput<T>>,
    ) -> Result<Self> {
        let lifetime = clamp(*partners.end()).max(0);
        Ok(Self {
            buffer: rt.own_state(name, "the records of a join")?,
            partners,
            lifetime,
            late: Late::new(late, &rt.instance),
        })
    }

    #[inline]
    fn join<K, U: Data>(
        &mut self,
        record: T,
        other: &Side<U>,
        ctx: &mut KeyedContext<K>,
        mut matched: impl FnMut((&T, Timestamp), (&U, Timestamp), &mut KeyedContext<K>) -> Result,
    ) -> Result {
        let time = time_of(&record, EventTime, ctx)?;
        let watermark = ctx.time.watermark();
        if time < watermark {
            self.late.take(record, ctx);
            return Ok(());
        }
        let (own, partners) = ctx.state.get((self.buffer, other.buffer))?;
        let is_new = own.is_empty() && partners.is_empty();
        self.drop_expired(own, watermark);
        other.drop_expired(partners, watermark);

        let (from, to) =
            (i128::from(time) + self.partners.start(), i128::from(time) + self.partners.end());
        if from <= Timestamp::MAX.into()
            && partners.first_key().is_some_and(|(first, _)| to >= first.into())
        {
            // The buffer leaves the state for a moment, so that the function can have the whole context.
            let mut partners = mem::take(partners);
            let (first, last) = ((clamp(from), 0), (clamp(to), u64::MAX));
            partners.visit(first, last, |&(at, _), partner| {
                matched((&record, time), (partner, at), ctx)
            })?;
            *ctx.state.get(other.buffer)? = partners;
        }
        let own = ctx.state.get(self.buffer)?;
        let before = own.last_key_up_to((time, u64::MAX)).filter(|(at, _)| *at == time);
        let least = if time == watermark { AT_WATERMARK } else { 0 };
        let arrival = before.map_or(0, |(_, arrival)| arrival + 1).max(least);
        own.get_or_insert_with((time, arrival), || record);
        if is_new {
            self.schedule_sweep(time.saturating_add(self.lifetime), ctx);
        }
        Ok(())
    }

    /// As in Flink, a record goes when the watermark *rises* to its expiry. One that arrives with
    /// the watermark already there stays until the next rise.
    #[inline]
    fn drop_expired(&self, buffer: &mut Buffer<T>, watermark: Timestamp) {
        let rise = (watermark, if self.lifetime == 0 { AT_WATERMARK - 1 } else { u64::MAX });
        buffer.drop_while(|(time, arrival)| (time.saturating_add(self.lifetime), arrival) <= rise);
    }

    /// Drops what has expired, and returns when the rest will have.
    fn sweep<K>(&self, ctx: &mut KeyedContext<K>) -> Result<Option<Timestamp>> {
        let buffer = ctx.state.get(self.buffer)?;
        self.drop_expired(buffer, ctx.time.watermark());
        Ok(buffer
            .last_key_up_to((Timestamp::MAX, u64::MAX))
            .map(|(time, _)| time.saturating_add(self.lifetime)))
    }

    fn schedule_sweep<K>(&self, expiry: Timestamp, ctx: &mut KeyedContext<K>) {
        let interval =
            (2 * (self.partners.end() - self.partners.start())).clamp(1, SWEEP_INTERVAL) as i64;
        let next = expiry.max(ctx.time.watermark().saturating_add(1));
        ctx.timers
            .wake_by(EventTime, next.saturating_add(interval - 1 - next.rem_euclid(interval)));
    }
}

#[inline]
fn clamp(time: i128) -> Timestamp {
    time.clamp(Timestamp::MIN.into(), Timestamp::MAX.into()) as Timestamp
}
