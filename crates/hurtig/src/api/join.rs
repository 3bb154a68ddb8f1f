//! Joining two keyed streams by time: in an interval, or in windows.

use std::{
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    slice,
    sync::Arc,
    time::Duration,
};

use super::{Either, KeyedStream, Stream, WindowedStream, inlet::add_operator, plan::Kind};
use crate::{
    basics::{
        codec::FixedEncoder,
        data::{Data, Key},
        error::{Error, Result},
        handle::opaque_debug,
        key_hash::KeyHash,
    },
    functions::{
        Collector, Joined, KeyedContext, ProcessJoinFunction, RuntimeContext, SideOutput,
        scope::Keyed,
        window::{Evictor, TimeTrigger, Trigger, Window, WindowAssigner},
    },
    operators::{IntervalJoin, KeySelector},
    state::{KeySlot, KeyTable},
};

/// Two keyed streams whose records pair up when they are close in event time.
///
/// A record behind the watermark is late, and is treated as a [window's](WindowedStream) is.
#[must_use = "a join does nothing without a function"]
pub struct IntervalJoined<K, L, R> {
    streams: (Stream<L>, Stream<R>),
    join: IntervalJoin<K, L, R>,
}

/// Two keyed streams in common windows, to be joined or co-grouped.
#[doc(alias = "JoinedStreams", alias = "CoGroupedStreams")]
#[must_use = "windows do nothing without a function"]
pub struct CoWindowedStreams<K, L, R, Tr = TimeTrigger>(WindowedStream<K, Either<L, R>, Tr>);

opaque_debug!(IntervalJoined<K, L, R>, CoWindowedStreams<K, L, R, Tr>);

impl<K: Key, L: Data> KeyedStream<K, L> {
    /// Pairs each record with those of `right` that have its key, and whose timestamp minus its own
    /// is within `millis`.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let events = |events: Vec<(char, i64)>| {
    ///     env.from_elements(events)
    ///         .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |event| event.1)
    ///         .key_by(|event| event.0)
    /// };
    /// let (orders, payments) = (events(vec![('a', 0), ('b', 10)]), events(vec![('a', 400), ('b', 2_000)]));
    /// let waits = orders
    ///     .interval_join(payments, 0..=1_000)
    ///     .map("paid", |order, payment| (order.0, payment.1 - order.1))
    ///     .collect();
    /// env.execute("orders")?;
    /// assert_eq!(waits.take(), [('a', 400)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "intervalJoin", alias = "between")]
    #[track_caller]
    pub fn interval_join<R: Data>(
        self,
        right: KeyedStream<K, R>,
        millis: impl RangeBounds<i64>,
    ) -> IntervalJoined<K, L, R> {
        let edge = |bound: Bound<&i64>, inward: i128| match bound {
            Bound::Included(&millis) => Some((millis, i128::from(millis))),
            Bound::Excluded(&millis) => Some((millis, i128::from(millis) + inward)),
            Bound::Unbounded => None,
        };
        let mut plan = self.stream.inlet.plan.borrow_mut();
        let mut bounds = 0..=0;
        match (edge(millis.start_bound(), 1), edge(millis.end_bound(), -1)) {
            (Some((_, lower)), Some((_, upper))) if lower <= upper => bounds = lower..=upper,
            (Some((lower, _)), Some((upper, _))) => {
                plan.refuse(format!("no time lies between the join's bounds, {lower} and {upper}"));
            }
            _ => plan.refuse("an interval join needs both a lower and an upper bound"),
        }
        drop(plan);
        let join = IntervalJoin {
            left_key: self.selector,
            right_key: right.selector,
            bounds,
            late_outputs: (None, None),
        };
        IntervalJoined { streams: (self.stream, right.stream), join }
    }

    /// Puts the records of this stream and of `right` into common windows, by their keys.
    ///
    /// ```
    /// use std::time::Duration;
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let events = |times: Vec<i64>| {
    ///     env.from_elements(times)
    ///         .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&time| time)
    ///         .key_by(|_| 'a')
    /// };
    /// let pairs = events(vec![1, 2, 11])
    ///     .window_with(events(vec![5, 25]), TumblingWindows::of(Duration::from_millis(10)))
    ///     .join("pairs", |&left, &right| (left, right))
    ///     .collect();
    /// env.execute("pairs")?;
    /// assert_eq!(pairs.take(), [(1, 5), (2, 5)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "join", alias = "coGroup")]
    #[track_caller]
    pub fn window_with<R>(
        self,
        right: KeyedStream<K, R>,
        assigner: impl WindowAssigner<Either<L, R>>,
    ) -> CoWindowedStreams<K, L, R>
    where
        L: Clone,
        R: Data + Clone,
    {
        let selector = Arc::new(EitherKey(Arc::clone(&self.selector), Arc::clone(&right.selector)));
        let both = self.unkeyed().map(Either::Left).union(right.unkeyed().map(Either::Right));
        CoWindowedStreams(KeyedStream::new(both, selector).window(assigner))
    }
}

impl<K: Key, L: Data, R: Data> IntervalJoined<K, L, R> {
    /// Sends the late records of the first stream to a side output of the resulting stream.
    #[doc(alias = "sideOutputLeftLateData")]
    pub fn left_late_output(mut self, output: SideOutput<L>) -> Self {
        self.join.late_outputs.0 = Some(output);
        self
    }

    /// Sends the late records of the second stream to a side output of the resulting stream.
    #[doc(alias = "sideOutputRightLateData")]
    pub fn right_late_output(mut self, output: SideOutput<R>) -> Self {
        self.join.late_outputs.1 = Some(output);
        self
    }

    /// Turns each pair into a record, which has the later of their timestamps.
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        name: &str,
        map: impl Fn(&L, &R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        let map = Arc::new(map);
        self.process(name, move |_| Ok(MapPair(Arc::clone(&map), PhantomData)))
    }

    /// Applies a [`ProcessJoinFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process<F: ProcessJoinFunction<K, L, R>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<Keyed>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        let Self { streams: (left, right), join } = self;
        let kind = Kind::Timed { needs_event_time: true, is_single: false };
        add_operator([left.inlet, right.inlet], name, kind, move |wiring| join.open(wiring, &open))
    }
}

struct MapPair<F, U>(Arc<F>, PhantomData<U>);

impl<K, L, R, F: Fn(&L, &R) -> U + 'static, U: Send + 'static> ProcessJoinFunction<K, L, R>
    for MapPair<F, U>
{
    type Out = U;

    #[inline]
    fn process_element(
        &mut self,
        pair: Joined<'_, L, R>,
        _: &mut KeyedContext<K>,
        out: &mut Collector<U>,
    ) -> Result {
        out.collect(self.0(pair.left, pair.right));
        Ok(())
    }
}

impl<K: Key, L: Data + Clone, R: Data + Clone, Tr: Trigger<Either<L, R>>>
    CoWindowedStreams<K, L, R, Tr>
{
    /// See [`WindowedStream::trigger`].
    pub fn trigger<New: Trigger<Either<L, R>>>(
        self,
        trigger: New,
    ) -> CoWindowedStreams<K, L, R, New> {
        CoWindowedStreams(self.0.trigger(trigger))
    }

    /// See [`WindowedStream::evictor`].
    pub fn evictor(self, evictor: impl Evictor<Either<L, R>>) -> Self {
        Self(self.0.evictor(evictor))
    }

    /// See [`WindowedStream::allowed_lateness`].
    pub fn allowed_lateness(self, lateness: Duration) -> Self {
        Self(self.0.allowed_lateness(lateness))
    }

    /// See [`WindowedStream::late_output`].
    pub fn late_output(self, output: SideOutput<Either<L, R>>) -> Self {
        Self(self.0.late_output(output))
    }

    /// Turns each pair of a left and a right record in one window into a record.
    #[track_caller]
    pub fn join<U: Send + 'static>(
        self,
        name: &str,
        map: impl Fn(&L, &R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.0.with_records(name, move |_, _, records, out| {
            let (lefts, rights) = sides(records);
            out.collect_all(
                lefts.iter().flat_map(|left| rights.iter().map(|right| map(left, right))),
            );
        })
    }

    /// Emits what `apply` makes of a window's key, bounds, left records and right records. One side
    /// may have none, so this gives outer joins too.
    #[track_caller]
    pub fn co_group<I: IntoIterator<Item: Send + 'static>>(
        self,
        name: &str,
        apply: impl Fn(&K, Window, &[&L], &[&R]) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.0.apply(name, move |key, window, records| {
            let (lefts, rights) = sides(records);
            apply(key, window, &lefts, &rights)
        })
    }
}

fn sides<L, R>(records: &[Either<L, R>]) -> (Vec<&L>, Vec<&R>) {
    let (mut lefts, mut rights) = (Vec::new(), Vec::new());
    for record in records {
        match record {
            Either::Left(left) => lefts.push(left),
            Either::Right(right) => rights.push(right),
        }
    }
    (lefts, rights)
}

/// Asks the selector of whichever stream a record is from.
struct EitherKey<K, L, R>(Arc<dyn KeySelector<K, L>>, Arc<dyn KeySelector<K, R>>);

impl<K: Key, L, R> KeySelector<K, Either<L, R>> for EitherKey<K, L, R> {
    fn hash(&self, records: &[Either<L, R>], hashes: &mut [KeyHash]) -> Result {
        records.iter().zip(hashes.chunks_mut(1)).try_for_each(|(record, hash)| match record {
            Either::Left(left) => self.0.hash(slice::from_ref(left), hash),
            Either::Right(right) => self.1.hash(slice::from_ref(right), hash),
        })
    }

    fn resolve(
        &self,
        records: &[Either<L, R>],
        hashes: &[KeyHash],
        table: &mut KeyTable<K>,
        slots: &mut Vec<KeySlot>,
    ) {
        for (record, hash) in records.iter().zip(hashes.chunks(1)) {
            match record {
                Either::Left(left) => self.0.resolve(slice::from_ref(left), hash, table, slots),
                Either::Right(right) => self.1.resolve(slice::from_ref(right), hash, table, slots),
            }
        }
    }

    fn find(
        &self,
        records: &[Either<L, R>],
        hashes: &[KeyHash],
        (table, guesses): (&KeyTable<K>, &[KeySlot]),
        slots: &mut Vec<Option<KeySlot>>,
    ) {
        let all = records.iter().zip(hashes).zip(guesses);
        slots
            .extend(all.map(|((record, &hash), &guess)| table.get(hash, &self.key(record), guess)));
    }

    fn key(&self, record: &Either<L, R>) -> K {
        match record {
            Either::Left(left) => self.0.key(left),
            Either::Right(right) => self.1.key(right),
        }
    }

    fn encode(&self, record: &Either<L, R>, encoder: &mut FixedEncoder) -> Result<(), Error> {
        match record {
            Either::Left(left) => self.0.encode(left, encoder),
            Either::Right(right) => self.1.encode(right, encoder),
        }
    }
}
