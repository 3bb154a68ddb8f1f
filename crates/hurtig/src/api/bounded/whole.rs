//! Operators on the whole of a bounded stream, or on each instance's share of it.

use std::{cmp::Ordering, sync::Arc};

use super::{HOLDING, LIGHT};
use crate::{
    api::{Stream, inlet::add_operator},
    basics::{
        data::{Data, Key},
        error::Result,
    },
    flow::Batch,
    functions::{Collector, Context, GroupFunction, RuntimeContext},
    operators::{Closure, FunctionOperator, Hooks, open_partition},
    spill::{Group, Order},
};

/// For bounded streams only. See also [`Self::grouped_all`] and [`GroupedStream`](crate::GroupedStream).
impl<T: Send + 'static> Stream<T> {
    /// One record, which is the number of this stream's.
    #[track_caller]
    pub fn count(self, name: &str) -> Stream<u64> {
        let counts = add_operator([self.inlet], &format!("{name} (share)"), LIGHT, |wiring| {
            let finish = |count: &mut u64, _: &mut _, out: &mut Collector<u64>| {
                out.collect(*count);
                Ok(())
            };
            let operator =
                FunctionOperator::<_, Context, _>::open(wiring, |_: &mut RuntimeContext| Ok(0))?
                    .batch_input(|parts, batch: &mut Batch<T>| {
                        parts.function += batch.records.len() as u64;
                        Ok(())
                    });
            Ok(operator.hooks(Hooks { finish, ..Hooks::NONE }).boxed())
        });
        counts.grouped_all().sum(name, |count: &mut u64| count)
    }

    /// Each different record once.
    #[track_caller]
    pub fn distinct(self, name: &str) -> Self
    where
        T: Key,
    {
        self.key_by_ref(|record| record).grouped().reduce(name, |first, _| first)
    }

    /// The first `count` records to arrive, which for one file or collection are its first.
    #[track_caller]
    pub fn first(self, name: &str, count: usize) -> Self
    where
        T: Data,
    {
        self.grouped_all().first(name, count)
    }

    /// All records in this order, and equal ones in their order of arrival. One instance sorts them.
    /// The order lasts as a file's does: up to the next shuffle, or a sink with one instance.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let sorted = env.from_elements([3, 1, 2]).sort_by("sort", Ord::cmp).map(|n| n * 10).collect();
    /// env.execute("numbers")?;
    /// assert_eq!(sorted.take(), [10, 20, 30]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "sortPartition")]
    #[track_caller]
    pub fn sort_by(
        self,
        name: &str,
        order: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    ) -> Self
    where
        T: Data,
    {
        let pass_on = Closure::opener(|(), records: &mut Group<T>, out: &mut Collector<T>| {
            out.collect_all(records);
            Ok(())
        });
        self.partition(name, Some(Arc::new(order)), pass_on).single_if(true)
    }

    /// Calls `map` once in each instance, with all the records that it has got.
    #[doc(alias = "mapPartition")]
    #[track_caller]
    pub fn map_partition<U: Send + 'static>(
        self,
        name: &str,
        map: impl Fn(&mut Group<T>, &mut Collector<U>) -> Result + Send + Sync + 'static,
    ) -> Stream<U>
    where
        T: Data,
    {
        let map = move |(), records: &mut Group<T>, out: &mut Collector<U>| map(records, out);
        self.process_partition(name, Closure::opener(map))
    }

    /// Like [`Self::map_partition`], with a [`GroupFunction`] that `open` builds in each instance.
    #[track_caller]
    pub fn process_partition<F: GroupFunction<(), T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out>
    where
        T: Data,
    {
        self.partition(name, None, open)
    }

    #[track_caller]
    fn partition<F: GroupFunction<(), T>>(
        self,
        name: &str,
        order: Option<Order<T>>,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out>
    where
        T: Data,
    {
        add_operator([self.serializable().inlet], name, HOLDING, move |wiring| {
            open_partition(wiring, order.clone(), &open)
        })
    }

    /// Has the operator that made this stream run as one instance.
    pub(super) fn single_if(self, is_single: bool) -> Self {
        self.inlet.plan.borrow_mut().nodes[self.inlet.taps[0].node].is_alone = is_single;
        self
    }
}
