//! All the records of each key.

use std::{cmp::Ordering, sync::Arc};

use super::{HOLDING, LIGHT};
use crate::{
    api::{KeyedStream, Stream, inlet::add_operator},
    basics::{
        data::{Data, Key},
        error::Result,
        handle::opaque_debug,
    },
    functions::{Collector, GroupFunction, RuntimeContext},
    operators::{
        Closure, Combine, First, Reducer, Summary, Top, open_aggregate, open_combiner, open_groups,
    },
    spill::{Group, Order},
};

/// The records of each key of a bounded stream, from [`KeyedStream::grouped`]. Its operators emit when
/// that has ended, the keys in no stated order. What does not fit in memory goes to disk.
///
/// ```
/// use hurtig::prelude::*;
///
/// let env = Environment::new();
/// let sales = env.from_elements([('a', 1), ('b', 5), ('a', 2)]).key_by(|sale| sale.0);
/// let totals = sales.clone().grouped().sum("total", |sale| &mut sale.1).collect();
/// let ranks = sales
///     .grouped()
///     .sorted_by(|a, b| b.1.cmp(&a.1))
///     .reduce_group("rank", |_, sales, out| {
///         out.collect_all(sales.zip(1..));
///         Ok(())
///     })
///     .collect();
/// env.execute("sales")?;
/// assert_eq!(totals.take_sorted(), [('a', 3), ('b', 5)]);
/// assert_eq!(ranks.take_sorted(), [(('a', 1), 2), (('a', 2), 1), (('b', 5), 1)]);
/// # Ok::<(), hurtig::Error>(())
/// ```
#[doc(alias = "UnsortedGrouping", alias = "SortedGrouping")]
#[must_use = "a grouped stream does nothing without an operator"]
pub struct GroupedStream<K, T> {
    keyed: KeyedStream<K, T>,
    order: Option<Order<T>>,
    /// Whether all records have one key, and so one instance is enough.
    is_single: bool,
}

opaque_debug!(GroupedStream<K, T>);

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Takes each key's records together. The stream must be bounded.
    #[doc(alias = "groupBy", alias = "fullWindowPartition")]
    pub fn grouped(self) -> GroupedStream<K, T> {
        GroupedStream { keyed: self, order: None, is_single: false }
    }
}

impl<T: Data> Stream<T> {
    /// Takes all records as one group, for [`reduce`](GroupedStream::reduce) and the like. An empty
    /// stream has no group, and so no result.
    pub fn grouped_all(self) -> GroupedStream<(), T> {
        GroupedStream { is_single: true, ..self.key_by(|_| ()).grouped() }
    }
}

impl<K: Key, T: Data> GroupedStream<K, T> {
    /// Has the next operator see each group in this order. Equal records, and without this all, are in
    /// their order of arrival, which for one file or collection is their original one.
    #[doc(alias = "sortGroup")]
    pub fn sorted_by(self, order: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Self {
        Self { order: Some(Arc::new(order)), ..self }
    }

    /// Has `combine` replace some records of a key by fewer with that key, before the shuffle. It may
    /// get any of them any number of times, its own results included, or none.
    #[doc(alias = "combineGroup", alias = "GroupCombineFunction")]
    #[track_caller]
    pub fn combine<I: IntoIterator<Item = T> + 'static>(
        self,
        name: &str,
        combine: impl Fn(Vec<T>) -> I + Send + Sync + 'static,
    ) -> Self {
        self.combined(name, &Arc::new(Combine(combine)))
    }

    /// Makes one record of each group, which must keep its key.
    ///
    /// Parts of a group are reduced before the shuffle, so `reduce` must be associative and
    /// commutative. After [`Self::sorted_by`] it need not be, and gets the records in that order.
    #[track_caller]
    pub fn reduce(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<T> {
        self.roll(name, move |held, new| Ok(reduce(held, new)))
    }

    /// Each key, and how many records it has.
    #[track_caller]
    pub fn count(self, name: &str) -> Stream<(K, u64)> {
        let selector = Arc::clone(&self.keyed.selector);
        let ones = self.keyed.unkeyed().map(move |record| (selector.key(&record), 1));
        let keyed = ones.key_by_ref(|(key, _)| key);
        GroupedStream { is_single: self.is_single, ..keyed.grouped() }.sum(name, |(_, count)| count)
    }

    /// The first `count` records of each group. With [`Self::sorted_by`] that is a top-n, which keeps
    /// only those in memory, and chooses freely among equal ones.
    #[doc(alias = "top", alias = "topN")]
    #[track_caller]
    pub fn first(self, name: &str, count: usize) -> Stream<T> {
        match self.order.clone() {
            Some(order) => {
                let top = Arc::new(Top(count, order));
                self.combined(name, &top).summarized(name, top)
            }
            None => self.summarized(name, Arc::new(First(count))),
        }
    }

    /// The first record of each key to arrive.
    #[track_caller]
    pub fn distinct(self, name: &str) -> Stream<T> {
        if self.order.is_some() {
            return self.first(name, 1);
        }
        self.summarized(name, Arc::new(Reducer(|first, _| Ok(first))))
    }

    /// Calls `reduce` with each key and its records. An error fails the job.
    #[doc(alias = "reduceGroup")]
    #[track_caller]
    pub fn reduce_group<U: Send + 'static>(
        self,
        name: &str,
        reduce: impl Fn(K, &mut Group<T>, &mut Collector<U>) -> Result + Send + Sync + 'static,
    ) -> Stream<U> {
        self.process(name, Closure::opener(reduce))
    }

    /// Applies a [`GroupFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process<F: GroupFunction<K, T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        let Self { keyed: KeyedStream { stream, selector }, order, is_single } = self;
        let results = add_operator([stream.inlet], name, HOLDING, move |wiring| {
            open_groups(wiring, (Arc::clone(&selector), order.clone()), &open)
        });
        results.single_if(is_single)
    }

    #[track_caller]
    pub(in crate::api) fn roll(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        let reducer = Arc::new(Reducer(reduce));
        if self.order.is_none() {
            return self.combined(name, &reducer).summarized(name, reducer);
        }
        self.reduce_group(name, move |_, records, out| {
            let mut kept = None;
            records.try_for_each(|record| reducer.add(&mut kept, record))?;
            out.collect_all(kept);
            Ok(())
        })
    }

    #[track_caller]
    fn combined(self, name: &str, summary: &Arc<impl Summary<T>>) -> Self {
        let (selector, summary) = (Arc::clone(&self.keyed.selector), Arc::clone(summary));
        let (own, mut inlet) = (Arc::clone(&selector), self.keyed.unkeyed().inlet);
        let variables = std::mem::take(&mut inlet.variables);
        let mut fewer =
            add_operator([inlet], &format!("{name} (combiner)"), LIGHT, move |wiring| {
                open_combiner(wiring, (&own, &summary))
            });
        fewer.inlet.variables = variables;
        Self { keyed: KeyedStream::new(fewer, selector), ..self }
    }

    #[track_caller]
    fn summarized(self, name: &str, summary: Arc<impl Summary<T>>) -> Stream<T> {
        let KeyedStream { stream, selector } = self.keyed;
        let results = add_operator([stream.inlet], name, HOLDING, move |wiring| {
            open_aggregate(wiring, (&selector, &summary))
        });
        results.single_if(self.is_single)
    }
}
