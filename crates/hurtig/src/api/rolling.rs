//! Sums, extremes and counts, rolling over a keyed stream or for each window.

use std::{cmp::Ordering, marker::PhantomData, mem, sync::Arc};

use super::{GroupedStream, KeyedStream, Stream, WindowedStream, inlet::add_operator, plan::Kind};
use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
    },
    functions::window::{Trigger, Window},
    operators::{Reducer, open_rolling},
    state::AggregateFunction,
};

/// A number that [`KeyedStream::sum`] can add up. For other types, use [`KeyedStream::reduce`].
pub trait Summable: Sized {
    /// The sum, or `None` if the type cannot hold it.
    fn checked_sum(&self, other: &Self) -> Option<Self>;
}

macro_rules! summable {
    (|$a:ident, $b:ident| $sum:expr => $($type:ty)*) => {$(
        impl Summable for $type {
            #[inline]
            fn checked_sum(&self, other: &Self) -> Option<Self> {
                let ($a, $b) = (*self, *other);
                $sum
            }
        }
    )*};
}

summable!(|a, b| a.checked_add(b) => i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
summable!(|a, b| Some(a + b) => f32 f64);

/// The methods for a type that has `roll`.
macro_rules! aggregates {
    () => {
        /// Sums a field. An integer that overflows fails the job; in Flink it wraps around.
        #[track_caller]
        pub fn sum<N: Summable>(
            self,
            name: &str,
            field: impl Fn(&mut T) -> &mut N + Send + Sync + 'static,
        ) -> Stream<T> {
            self.roll(name, move |mut held, mut new| {
                let total = field(&mut held);
                *total = total.checked_sum(field(&mut new)).ok_or("the sum overflows its type")?;
                Ok(held)
            })
        }

        aggregates!(field min is_lt "Keeps the least value of a field.");
        aggregates!(field max is_gt "Keeps the greatest value of a field.");
        aggregates!(record min_by is_lt "Keeps the record with the least `score`; of equals, the first.");
        aggregates!(record max_by is_gt "Keeps the record with the greatest `score`; of equals, the first.");
        aggregates!(record last_min_by is_le "Keeps the record with the least `score`; of equals, the last.");
        aggregates!(record last_max_by is_ge "Keeps the record with the greatest `score`; of equals, the last.");
    };
    (field $method:ident $wins:ident $doc:literal) => {
        #[doc = $doc]
        #[track_caller]
        pub fn $method<N: PartialOrd>(
            self,
            name: &str,
            field: impl Fn(&mut T) -> &mut N + Send + Sync + 'static,
        ) -> Stream<T> {
            self.reduce(name, move |mut held, mut new| {
                let (best, rival) = (field(&mut held), field(&mut new));
                if compare(rival, best).$wins() {
                    mem::swap(best, rival);
                }
                held
            })
        }
    };
    (record $method:ident $wins:ident $doc:literal) => {
        #[doc = $doc]
        #[track_caller]
        pub fn $method<N: PartialOrd>(
            self,
            name: &str,
            score: impl Fn(&T) -> N + Send + Sync + 'static,
        ) -> Stream<T> {
            self.reduce(name, move |held, new| {
                if compare(&score(&new), &score(&held)).$wins() { new } else { held }
            })
        }
    };
}

/// Rolling aggregates: every record emits its key's aggregate so far. In
/// batch mode, only each key's last is emitted.
///
/// A key's first record is its own aggregate. `sum`, `min` and `max` change one field of it, and
/// the others stay those of the first record; `min_by` and `max_by` keep a whole record. As in
/// Flink, NaN is greater than every number.
///
/// ```
/// use hurtig::prelude::*;
///
/// let env = Environment::new();
/// let totals = env
///     .from_elements([('a', 1), ('b', 5), ('a', 2)])
///     .key_by(|sale| sale.0)
///     .sum("total", |sale| &mut sale.1)
///     .collect();
/// env.execute("sales")?;
/// assert_eq!(totals.take_sorted(), [('a', 1), ('a', 3), ('b', 5)]);
/// # Ok::<(), hurtig::Error>(())
/// ```
impl<K: Key, T: Data + Clone> KeyedStream<K, T> {
    /// Combines the aggregate so far with each new record, in that order.
    #[track_caller]
    pub fn reduce(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<T> {
        self.roll(name, move |held, new| Ok(reduce(held, new)))
    }

    aggregates!();

    #[track_caller]
    fn roll(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        let reducer = Arc::new(Reducer(reduce));
        add_operator([self.stream.inlet], name, Kind::Stateful, move |wiring| {
            open_rolling(wiring, &self.selector, &reducer)
        })
    }
}

/// The [rolling aggregates](KeyedStream::sum), for each window. They keep fields of the first
/// record, so they depend on the order of arrival.
impl<K: Key, T: Data + Clone, Tr: Trigger<T>> WindowedStream<K, T, Tr> {
    aggregates!();
}

impl<K: Key, T: Data + Clone, Tr: Trigger<T>> WindowedStream<K, T, Tr> {
    /// Each window's key, bounds and number of records. Sliding windows cost one update per record.
    ///
    /// ```
    /// use std::time::Duration;
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let counts = env
    ///     .from_elements([('a', 1), ('a', 2), ('a', 12)])
    ///     .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |click| click.1)
    ///     .key_by(|click| click.0)
    ///     .window(SlidingWindows::of(Duration::from_millis(20), Duration::from_millis(10)))
    ///     .count("clicks")
    ///     .map(|(user, window, count)| (user, window.start, count))
    ///     .collect();
    /// env.execute("clicks")?;
    /// assert_eq!(counts.take(), [('a', -10, 2), ('a', 0, 3), ('a', 10, 1)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[track_caller]
    pub fn count(self, name: &str) -> Stream<(K, Window, u64)> {
        self.aggregate_map(name, Count(PhantomData), |key, window, n| (key.clone(), window, n))
    }
}

struct Count<T>(PhantomData<fn(T)>);

impl<T: 'static> AggregateFunction for Count<T> {
    type In = T;
    type Accumulator = u64;
    type Out = u64;

    fn create_accumulator(&self) -> u64 {
        0
    }

    #[inline]
    fn add(&self, count: &mut u64, _: &T) {
        *count += 1;
    }

    #[inline]
    fn merge(&self, count: &mut u64, other: &u64) {
        *count += other;
    }

    fn is_commutative(&self) -> bool {
        true
    }

    fn result(&self, count: &u64) -> u64 {
        *count
    }
}

/// The [rolling aggregates](KeyedStream::sum), for each group. Parts of a group are aggregated before the
/// shuffle, so unless it is [sorted](Self::sorted_by), any of its records may count as the first or the last.
impl<K: Key, T: Data> GroupedStream<K, T> {
    aggregates!();
}

fn compare<N: PartialOrd>(a: &N, b: &N) -> Ordering {
    let is_nan = |n: &N| n.partial_cmp(n).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}
