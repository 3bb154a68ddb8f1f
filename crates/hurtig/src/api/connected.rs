//! Two streams of different types, into one operator.

use std::sync::Arc;

use super::{KeyedStream, Stream, inlet::add_operator, plan::Kind};
use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
        handle::opaque_debug,
    },
    functions::{
        CoProcessFunction, Context, KeyedCoProcessFunction, RuntimeContext, scope::KeyedProcess,
    },
    operators::{FunctionOperator, hooks},
};

/// The pairs of streams that can be connected, and what each pair becomes.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be connected to a `{Other}`",
    note = "key both streams, by the same type, or neither; or `broadcast` the second",
    note = "the records of both must implement `Serialize` and `Deserialize`"
)]
pub trait Connect<Other> {
    /// The connected streams.
    type Connected;

    /// What [`Stream::connect`] and [`KeyedStream::connect`] do.
    fn pair(self, other: Other) -> Self::Connected;
}

/// Two streams that are not keyed, from [`Stream::connect`].
#[must_use = "connected streams do nothing without an operator"]
pub struct ConnectedStreams<A, B>(Stream<A>, Stream<B>);

/// Two streams with the same type of key, from [`KeyedStream::connect`].
#[must_use = "connected streams do nothing without an operator"]
pub struct KeyedConnectedStreams<K, A, B>(KeyedStream<K, A>, KeyedStream<K, B>);

opaque_debug!(ConnectedStreams<A, B>, KeyedConnectedStreams<K, A, B>);

impl<T> Stream<T> {
    /// Pairs this stream with another [`Stream`], or with a [`BroadcastStream`](super::BroadcastStream)
    /// of rules.
    pub fn connect<Other>(self, other: Other) -> <Self as Connect<Other>>::Connected
    where
        Self: Connect<Other>,
    {
        self.pair(other)
    }
}

impl<K, T> KeyedStream<K, T> {
    /// Pairs this stream with another [`KeyedStream`], or with a
    /// [`BroadcastStream`](super::BroadcastStream) of rules.
    pub fn connect<Other>(self, other: Other) -> <Self as Connect<Other>>::Connected
    where
        Self: Connect<Other>,
    {
        self.pair(other)
    }
}

#[diagnostic::do_not_recommend]
impl<A: Data, B: Data> Connect<Stream<B>> for Stream<A> {
    type Connected = ConnectedStreams<A, B>;

    fn pair(self, other: Stream<B>) -> Self::Connected {
        ConnectedStreams(self.serializable(), other.serializable())
    }
}

#[diagnostic::do_not_recommend]
impl<K, A, B> Connect<KeyedStream<K, B>> for KeyedStream<K, A> {
    type Connected = KeyedConnectedStreams<K, A, B>;

    fn pair(self, other: KeyedStream<K, B>) -> Self::Connected {
        KeyedConnectedStreams(self, other)
    }
}

impl<A: Data, B: Data> ConnectedStreams<A, B> {
    /// Maps the records of each stream to one common type.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let cents = env
    ///     .from_elements([2_u32])
    ///     .connect(env.from_elements([0.5]))
    ///     .co_map(|euros| euros * 100, |euros| (euros * 100.0) as u32)
    ///     .collect();
    /// env.execute("prices")?;
    /// assert_eq!(cents.take_sorted(), [50, 200]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[track_caller]
    pub fn co_map<U: Send + 'static>(
        self,
        first: impl Fn(A) -> U + Send + Sync + 'static,
        second: impl Fn(B) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.co_flat_map(move |record| [first(record)], move |record| [second(record)])
            .name("Co-Map")
    }

    /// Turns the records of each stream into any number of one common type.
    #[track_caller]
    pub fn co_flat_map<U: Send + 'static, I: IntoIterator<Item = U>, J: IntoIterator<Item = U>>(
        self,
        first: impl Fn(A) -> I + Send + Sync + 'static,
        second: impl Fn(B) -> J + Send + Sync + 'static,
    ) -> Stream<U> {
        let both = Arc::new((first, second));
        add_operator([self.0.inlet, self.1.inlet], "Co-Flat Map", Kind::Stateless, move |wiring| {
            let operator =
                FunctionOperator::<_, Context, _>::open(wiring, |_: &mut RuntimeContext| {
                    Ok(Arc::clone(&both))
                })?
                .input(|both, record, _, out| {
                    out.collect_all(both.0(record));
                    Ok(())
                })
                .input(|both, record, _, out| {
                    out.collect_all(both.1(record));
                    Ok(())
                });
            Ok(operator.boxed())
        })
    }

    /// Applies a [`CoProcessFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process<F: CoProcessFunction<A, B>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        add_operator([self.0.inlet, self.1.inlet], name, Kind::Stateless, move |wiring| {
            let operator = FunctionOperator::open(wiring, &open)?.hooks(hooks!(F));
            Ok(operator.input(F::process_element1).input(F::process_element2).boxed())
        })
    }

    /// Keys both streams.
    pub fn key_by<K: Key>(
        self,
        first: impl Fn(&A) -> K + Send + Sync + 'static,
        second: impl Fn(&B) -> K + Send + Sync + 'static,
    ) -> KeyedConnectedStreams<K, A, B> {
        KeyedConnectedStreams(self.0.key_by(first), self.1.key_by(second))
    }
}

impl<K: Key, A: Data, B: Data> KeyedConnectedStreams<K, A, B> {
    /// Applies a [`KeyedCoProcessFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process<F: KeyedCoProcessFunction<K, A, B>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<KeyedProcess>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        let Self(first, second) = self;
        add_operator(
            [first.stream.inlet, second.stream.inlet],
            name,
            Kind::Stateful,
            move |wiring| {
                let operator = FunctionOperator::open(wiring, &open)?
                    .hooks(hooks!(F))
                    .on_timer(F::on_timer)
                    .keyed_input(Arc::clone(&first.selector), F::process_element1)
                    .keyed_input(Arc::clone(&second.selector), F::process_element2);
                Ok(operator.boxed())
            },
        )
    }
}
