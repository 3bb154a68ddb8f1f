//! Joining two bounded streams.

use std::sync::Arc;

use crate::{
    api::{KeyedStream, Stream, inlet::add_operator, plan::Kind},
    basics::{
        data::{Data, Key},
        error::Result,
        handle::opaque_debug,
    },
    functions::{CoGroupFunction, Collector, RuntimeContext},
    operators::{Closure, JoinRules, Partitioning, open_co_group, open_join},
    runtime::Role,
    spill::Group,
};

/// Two bounded streams whose records pair up by their keys, from [`KeyedStream::equi_join`].
///
/// The right stream is put into a table, so let it be the smaller. In an iteration, the one that does not
/// change is, and only once. If the table does not fit in memory, both are sorted on disk.
///
/// ```
/// use hurtig::prelude::*;
///
/// let env = Environment::new();
/// let orders = env.from_elements([(1, 30), (2, 5), (1, 7)]).key_by(|order| order.0);
/// let names = env.from_elements([(1, 'a')]).key_by(|user| user.0);
/// let named = orders
///     .equi_join(names)
///     .left_outer("name", |order, user| (order.1, user.map(|user| user.1)))
///     .collect();
/// env.execute("orders")?;
/// assert_eq!(named.take_sorted(), [(5, None), (7, Some('a')), (30, Some('a'))]);
/// # Ok::<(), hurtig::Error>(())
/// ```
#[doc(alias = "JoinOperatorSets")]
#[must_use = "a join does nothing without a function"]
pub struct EquiJoined<K, L, R> {
    left: KeyedStream<K, L>,
    right: KeyedStream<K, R>,
    is_broadcast: bool,
}

opaque_debug!(EquiJoined<K, L, R>);

impl<K: Key, L: Data> KeyedStream<K, L> {
    /// Pairs each record with those of `right` that have its key. Both streams must be bounded.
    #[doc(alias = "join", alias = "coGroup")]
    pub fn equi_join<R: Data>(self, right: KeyedStream<K, R>) -> EquiJoined<K, L, R> {
        EquiJoined { left: self, right, is_broadcast: false }
    }
}

impl<L: Data> Stream<L> {
    /// Pairs each record with each of `right`, which every instance gets. Both must be bounded.
    #[doc(alias = "crossWithTiny")]
    #[track_caller]
    pub fn cross<R: Data, U: Send + 'static>(
        self,
        name: &str,
        right: Stream<R>,
        cross: impl Fn(&L, &R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.key_by(|_| ()).equi_join(right.key_by(|_| ())).broadcast_right().inner(name, cross)
    }
}

const PRESENT: &str = "the join asks only for the kinds of pair that it keeps";

impl<K: Key, L: Data, R: Data> EquiJoined<K, L, R> {
    /// Gives every instance all of the right stream, and spares the left its shuffle. It suits a small
    /// right stream, and a left one with a heavy key. Only inner and left outer joins can do so.
    #[doc(alias = "joinWithTiny", alias = "BROADCAST_HASH_SECOND")]
    pub fn broadcast_right(self) -> Self {
        Self { is_broadcast: true, ..self }
    }

    /// Makes a result of each pair.
    #[track_caller]
    pub fn inner<U: Send + 'static>(
        self,
        name: &str,
        join: impl Fn(&L, &R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.join(name, [false, false], move |left, right| {
            join(left.expect(PRESENT), right.expect(PRESENT))
        })
    }

    /// Makes a result of each pair, and of each left record that has no partner.
    #[doc(alias = "leftOuterJoin")]
    #[track_caller]
    pub fn left_outer<U: Send + 'static>(
        self,
        name: &str,
        join: impl Fn(&L, Option<&R>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.join(name, [true, false], move |left, right| join(left.expect(PRESENT), right))
    }

    /// Makes a result of each pair, and of each right record that has no partner.
    #[doc(alias = "rightOuterJoin")]
    #[track_caller]
    pub fn right_outer<U: Send + 'static>(
        self,
        name: &str,
        join: impl Fn(Option<&L>, &R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.join(name, [false, true], move |left, right| join(left, right.expect(PRESENT)))
    }

    /// Makes a result of each pair, and of each record that has no partner.
    #[doc(alias = "fullOuterJoin")]
    #[track_caller]
    pub fn full_outer<U: Send + 'static>(
        self,
        name: &str,
        join: impl Fn(Option<&L>, Option<&R>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.join(name, [true, true], join)
    }

    /// Calls `co_group` with each key that either stream has, and its records in both.
    #[track_caller]
    pub fn co_group<U: Send + 'static>(
        self,
        name: &str,
        co_group: impl Fn(K, &mut Group<L>, &mut Group<R>, &mut Collector<U>) -> Result
        + Send
        + Sync
        + 'static,
    ) -> Stream<U> {
        self.process_co_group(name, Closure::opener(co_group))
    }

    /// Applies a [`CoGroupFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process_co_group<F: CoGroupFunction<K, L, R>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        self.refuse_broadcast(name, true);
        let (stays, Self { left, right, .. }) = (self.stays(), self);
        // A stream that is only partly constant is given to it whole in each superstep.
        let kind = Kind::Bounded { holds_records: true, keeps: stays };
        add_operator([left.stream.inlet, right.stream.inlet], name, kind, move |wiring| {
            open_co_group(
                wiring,
                (Arc::clone(&left.selector), Arc::clone(&right.selector), stays),
                &open,
            )
        })
    }

    /// For each side, whether the operator is in an iteration that does not change it.
    fn stays(&self) -> [bool; 2] {
        let inlets = [&self.left.stream.inlet, &self.right.stream.inlet];
        let is_in_iteration = inlets.iter().any(|own| own.changes() || own.has_changing_variable());
        inlets.map(|own| is_in_iteration && !own.changes())
    }

    #[track_caller]
    fn refuse_broadcast(&self, name: &str, needs_all_partners: bool) {
        if self.is_broadcast && needs_all_partners {
            self.left.stream.inlet.plan.borrow_mut().refuse(format!(
                "`{name}` must see all left records of a key together, so it cannot `broadcast_right`"
            ));
        }
    }

    #[track_caller]
    fn join<U: Send + 'static>(
        self,
        name: &str,
        [keeps_left, keeps_right]: [bool; 2],
        join: impl Fn(Option<&L>, Option<&R>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.refuse_broadcast(name, keeps_right);
        let (stays, Self { mut left, mut right, is_broadcast }) = (self.stays(), self);
        if is_broadcast {
            left = KeyedStream { selector: Arc::clone(&left.selector), stream: left.unkeyed() };
            right.stream = right.stream.partitioned(Partitioning::replicate());
        } else if stays == [true, false] {
            let swapped = move |right: Option<&R>, left: Option<&L>| join(left, right);
            return probe(name, (right, left), ([keeps_right, keeps_left], true, false), swapped);
        }
        probe(name, (left, right), ([keeps_left, keeps_right], stays[1], is_broadcast), join)
    }
}

#[track_caller]
fn probe<K: Key, P: Data, B: Data, U: Send + 'static>(
    name: &str,
    (probes, mut built): (KeyedStream<K, P>, KeyedStream<K, B>),
    (keeps_single, table_stays, is_broadcast): ([bool; 2], bool, bool),
    join: impl Fn(Option<&P>, Option<&B>) -> U + Send + Sync + 'static,
) -> Stream<U> {
    let (probe_key, build_key) = (probes.selector, built.selector);
    let rules =
        Arc::new(JoinRules { probe_key, build_key, keeps_single, table_stays, is_broadcast, join });
    built.stream.inlet.role = Role::Table;
    let kind = Kind::Bounded { holds_records: true, keeps: [false, table_stays] };
    add_operator([probes.stream.inlet, built.stream.inlet], name, kind, move |wiring| {
        open_join(wiring, &rules)
    })
}
