//! Streams that are partitioned by a key, and the operators that keep state for each key.

use std::{borrow::Borrow, marker::PhantomData, sync::Arc};

use serde::Serialize;

use super::{
    Stream,
    inlet::add_operator,
    plan::Kind,
    stream::{call_filter, call_map},
};
use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
        handle::opaque_debug,
    },
    functions::{
        Collector, KeyedContext, KeyedProcessFunction, RichFilterFunction, RichFlatMapFunction,
        RichMapFunction, RuntimeContext,
        scope::{Keyed, KeyedProcess},
    },
    operators::{BorrowedKey, FunctionOperator, Hooks, KeySelector, OwnedKey, Partitioning, hooks},
};

/// A stream whose records with equal keys all go to the same instance of the next operator, which
/// can keep state for each key.
///
/// The records of one file, collection or socket arrive there in their original order, whatever
/// the parallelism.
///
/// A stateful operator has a name, which must be unique in the job.
#[must_use = "a keyed stream does nothing without an operator"]
pub struct KeyedStream<K, T> {
    pub(super) stream: Stream<T>,
    pub(super) selector: Arc<dyn KeySelector<K, T>>,
}

opaque_debug!(KeyedStream<K, T>);

impl<K, T: Clone + Send + 'static> Clone for KeyedStream<K, T> {
    fn clone(&self) -> Self {
        Self { stream: self.stream.clone(), selector: Arc::clone(&self.selector) }
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Partitions the stream by a key that is computed from each record.
    ///
    /// `key` runs on both sides of the shuffle, so it must depend on the record alone.
    #[doc(alias = "keyBy")]
    pub fn key_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T>
    where
        T: Data,
    {
        KeyedStream::new(self, Arc::new(OwnedKey(key)))
    }

    /// Partitions the stream by a part of each record, which is copied only when the key is new.
    pub fn key_by_ref<Q>(
        self,
        key: impl Fn(&T) -> &Q + Send + Sync + 'static,
    ) -> KeyedStream<Q::Owned, T>
    where
        T: Data,
        Q: ToOwned<Owned: Key + Borrow<Q>> + Eq + Serialize + ?Sized + 'static,
    {
        KeyedStream::new(self, Arc::new(BorrowedKey(key, PhantomData)))
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    pub(super) fn new(stream: Stream<T>, selector: Arc<dyn KeySelector<K, T>>) -> Self {
        Self { stream: stream.partitioned(Partitioning::hash(Arc::clone(&selector))), selector }
    }

    /// The stream as it was before `key_by`.
    pub(super) fn unkeyed(mut self) -> Stream<T> {
        self.stream.inlet.taps.iter_mut().for_each(|tap| tap.partitioning = None);
        self.stream
    }

    /// The same records, partitioned by key, for an operator or a sink that needs no state.
    pub fn into_stream(self) -> Stream<T> {
        self.stream
    }

    /// Maps each record with its key's state, which is `None` at first. Setting it to `None`
    /// forgets the key.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let numbered = env
    ///     .from_elements(['a', 'b', 'a'])
    ///     .key_by(|&letter| letter)
    ///     .map_with_state("number", |seen: &mut Option<u32>, letter| {
    ///         (letter, *seen.insert(seen.unwrap_or(0) + 1))
    ///     })
    ///     .collect();
    /// env.execute("letters")?;
    /// assert_eq!(numbered.take_sorted(), [('a', 1), ('a', 2), ('b', 1)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "mapWithState")]
    #[track_caller]
    pub fn map_with_state<S: Data, U: Send + 'static>(
        self,
        name: &str,
        map: impl Fn(&mut Option<S>, T) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.each_with_state(name, move |state, record, out| {
            out.collect(map(state, record));
            Ok(())
        })
    }

    /// Like [`Self::map_with_state`], to keep some records.
    #[doc(alias = "filterWithState")]
    #[track_caller]
    pub fn filter_with_state<S: Data>(
        self,
        name: &str,
        keep: impl Fn(&mut Option<S>, &T) -> bool + Send + Sync + 'static,
    ) -> Stream<T> {
        self.each_with_state(name, move |state, record, out| {
            out.collect_if(keep(state, &record), record);
            Ok(())
        })
    }

    /// Like [`Self::map_with_state`], with any number of results, such as an `Option`.
    #[doc(alias = "flatMapWithState")]
    #[track_caller]
    pub fn flat_map_with_state<S: Data, I: IntoIterator<Item: Send + 'static>>(
        self,
        name: &str,
        expand: impl Fn(&mut Option<S>, T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.each_with_state(name, move |state, record, out| {
            out.collect_all(expand(state, record));
            Ok(())
        })
    }

    /// Adds an operator that is only a closure and one value of state.
    #[track_caller]
    fn each_with_state<S: Data, U: Send + 'static>(
        self,
        name: &str,
        callback: impl Fn(&mut Option<S>, T, &mut Collector<U>) -> Result + Send + Sync + 'static,
    ) -> Stream<U> {
        let callback = Arc::new(callback);
        self.apply(
            name,
            move |rt| Ok((rt.value_state::<S>("state")?, Arc::clone(&callback))),
            |(state, callback), record, ctx, out| callback(ctx.state.get(*state)?, record, out),
            Hooks::NONE,
        )
    }

    /// Applies a [`RichMapFunction`] with a [`KeyedContext`], which `open` builds in each instance.
    #[track_caller]
    pub fn rich_map<F: RichMapFunction<T, KeyedContext<K>>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<Keyed>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        self.apply(name, open, call_map, hooks!(F))
    }

    /// Applies a [`RichFilterFunction`] with a [`KeyedContext`], which `open` builds in each
    /// instance.
    #[track_caller]
    pub fn rich_filter<F: RichFilterFunction<T, KeyedContext<K>>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<Keyed>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<T> {
        self.apply(name, open, call_filter, hooks!(F))
    }

    /// Applies a [`RichFlatMapFunction`] with a [`KeyedContext`], which `open` builds in each
    /// instance.
    #[track_caller]
    pub fn rich_flat_map<F: RichFlatMapFunction<T, KeyedContext<K>>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<Keyed>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        self.apply(name, open, F::flat_map, hooks!(F))
    }

    /// Applies a [`KeyedProcessFunction`], which `open` builds in each instance.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// /// Emits a user's basket when they pay.
    /// struct Checkout {
    ///     basket: ListState<String>,
    /// }
    ///
    /// impl KeyedProcessFunction<u32, (u32, String)> for Checkout {
    ///     type Out = (u32, Vec<String>);
    ///
    ///     fn process_element(
    ///         &mut self,
    ///         (_, action): (u32, String),
    ///         ctx: &mut KeyedContext<u32>,
    ///         out: &mut Collector<Self::Out>,
    ///     ) -> Result {
    ///         let mut basket = ctx.state.get(self.basket)?;
    ///         match action.as_str() {
    ///             "pay" => out.collect((*ctx.key, basket.take()?)),
    ///             _ => basket.push(action),
    ///         }
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let env = Environment::new();
    /// let paid = env
    ///     .from_elements([(1, "tea"), (2, "jam"), (1, "pay")].map(|(user, action)| (user, action.to_owned())))
    ///     .key_by(|&(user, _)| user)
    ///     .process("checkout", |rt| Ok(Checkout { basket: rt.list_state("basket")? }))
    ///     .collect();
    /// env.execute("shop")?;
    /// assert_eq!(paid.take(), [(1, vec!["tea".to_owned()])]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[track_caller]
    pub fn process<F: KeyedProcessFunction<K, T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<KeyedProcess>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        add_operator([self.stream.inlet], name, Kind::Stateful, move |wiring| {
            let operator =
                FunctionOperator::open(wiring, &open)?.hooks(hooks!(F)).on_timer(F::on_timer);
            Ok(operator.keyed_input(Arc::clone(&self.selector), F::process_element).boxed())
        })
    }

    #[track_caller]
    fn apply<F: 'static, U: Send + 'static>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<Keyed>) -> Result<F> + Send + Sync + 'static,
        callback: impl Fn(&mut F, T, &mut KeyedContext<K>, &mut Collector<U>) -> Result
        + Copy
        + Send
        + Sync
        + 'static,
        hooks: Hooks<F, U>,
    ) -> Stream<U> {
        add_operator([self.stream.inlet], name, Kind::Stateful, move |wiring| {
            let operator = FunctionOperator::open(wiring, &open)?.hooks(hooks);
            Ok(operator.keyed_input(Arc::clone(&self.selector), callback).boxed())
        })
    }
}
