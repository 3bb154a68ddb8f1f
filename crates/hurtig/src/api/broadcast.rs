//! Data that every instance needs: rules that change, and variables that do not.

use std::sync::Arc;

use super::{Connect, KeyedStream, Stream, inlet::add_operator, plan::Kind};
use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
        handle::opaque_debug,
    },
    flow::Cloner,
    functions::{
        BroadcastProcessFunction, BroadcastVariable, KeyedBroadcastProcessFunction, RuntimeContext,
        scope::{Broadcast, KeyedBroadcast},
    },
    operators::{FunctionOperator, Partitioning, hooks, open_gatherer},
    runtime::Role,
};

/// A stream that every instance of the next operator receives whole, and all in the same order.
#[must_use = "a broadcast stream does nothing until it is connected"]
pub struct BroadcastStream<T>(Stream<T>);

/// Data that is not keyed, and its rules, from [`Stream::connect`].
#[must_use = "connected streams do nothing without an operator"]
pub struct BroadcastConnectedStreams<T, Rule>(Stream<T>, Stream<Rule>);

/// Keyed data and its rules, from [`KeyedStream::connect`].
#[must_use = "connected streams do nothing without an operator"]
pub struct KeyedBroadcastConnectedStreams<K, T, Rule>(KeyedStream<K, T>, Stream<Rule>);

opaque_debug!(
    BroadcastStream<T>,
    BroadcastConnectedStreams<T, Rule>,
    KeyedBroadcastConnectedStreams<K, T, Rule>,
);

impl<T: Data> Stream<T> {
    /// Sends every record to every instance of the next operator.
    pub fn broadcast(self) -> BroadcastStream<T>
    where
        T: Clone,
    {
        BroadcastStream(self.partitioned(Partitioning::broadcast(Cloner::of::<T>())))
    }

    /// Gathers this stream, which must be bounded, into a broadcast variable.
    ///
    /// The stream may be computed from the very input of the operator that uses the variable. That
    /// input then waits in a temporary file.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use hurtig::prelude::*;
    ///
    /// struct Share(Arc<i64>);
    ///
    /// impl RichMapFunction<i64> for Share {
    ///     type Out = i64;
    ///
    ///     fn map(&mut self, n: i64, _: &mut Context) -> Result<i64> {
    ///         Ok(100 * n / *self.0)
    ///     }
    /// }
    ///
    /// let env = Environment::new();
    /// let numbers = env.from_elements([1_i64, 3]);
    /// let total = numbers.clone().into_broadcast_variable_with("total", |all| Ok(all.iter().sum()));
    /// let percentages = numbers
    ///     .with_broadcast_variable(total)
    ///     .rich_map("share", move |rt| Ok(Share(rt.broadcast_variable(total)?)))
    ///     .collect();
    /// env.execute("shares")?;
    /// assert_eq!(percentages.take(), [25, 75]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[track_caller]
    pub fn into_broadcast_variable(self, name: &str) -> BroadcastVariable<Vec<T>>
    where
        T: Sync,
    {
        self.into_broadcast_variable_with(name, Ok)
    }

    /// Like [`Self::into_broadcast_variable`], and `initialize` turns the records into the value,
    /// such as a map. It runs once per process.
    #[doc(alias = "getBroadcastVariableWithInitializer")]
    #[track_caller]
    pub fn into_broadcast_variable_with<V: Send + Sync + 'static>(
        self,
        name: &str,
        initialize: impl Fn(Vec<T>) -> Result<V> + Send + Sync + 'static,
    ) -> BroadcastVariable<V> {
        let ticket = self.inlet.plan.borrow_mut().variables.add(name, ());
        let initialize = Arc::new(initialize);
        let _: Stream<()> = add_operator(
            [self.serializable().inlet],
            name,
            Kind::Variable(ticket),
            move |wiring| open_gatherer(wiring, ticket, Arc::clone(&initialize)),
        );
        BroadcastVariable::new(ticket)
    }

    /// Gives a broadcast variable to the next operator, which opens once the variable is complete.
    #[doc(alias = "withBroadcastSet")]
    pub fn with_broadcast_variable<V>(mut self, variable: BroadcastVariable<V>) -> Self {
        self.inlet.variables.push(variable.0);
        self.serializable()
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// See [`Stream::with_broadcast_variable`].
    pub fn with_broadcast_variable<V>(self, variable: BroadcastVariable<V>) -> Self {
        Self { stream: self.stream.with_broadcast_variable(variable), ..self }
    }
}

impl<T: Clone + Send + 'static> Clone for BroadcastStream<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> BroadcastStream<T> {
    /// The same stream, for an operator that needs no broadcast state.
    pub fn into_stream(self) -> Stream<T> {
        self.0
    }

    fn into_rules(mut self) -> Stream<T> {
        self.0.inlet.role = Role::Rules;
        self.0
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data, Rule> Connect<BroadcastStream<Rule>> for Stream<T> {
    type Connected = BroadcastConnectedStreams<T, Rule>;

    fn pair(self, rules: BroadcastStream<Rule>) -> Self::Connected {
        BroadcastConnectedStreams(self.serializable(), rules.into_rules())
    }
}

#[diagnostic::do_not_recommend]
impl<K, T, Rule> Connect<BroadcastStream<Rule>> for KeyedStream<K, T> {
    type Connected = KeyedBroadcastConnectedStreams<K, T, Rule>;

    fn pair(self, rules: BroadcastStream<Rule>) -> Self::Connected {
        KeyedBroadcastConnectedStreams(self, rules.into_rules())
    }
}

impl<T: Data, Rule: Data> BroadcastConnectedStreams<T, Rule> {
    /// Applies a [`BroadcastProcessFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process<F: BroadcastProcessFunction<T, Rule>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<Broadcast>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        add_operator([self.0.inlet, self.1.inlet], name, Kind::Stateful, move |wiring| {
            let operator = FunctionOperator::open(wiring, &open)?
                .hooks(hooks!(F))
                .input(F::process_element)
                .broadcast_input(F::process_broadcast_element);
            Ok(operator.boxed())
        })
    }
}

impl<K: Key, T: Data, Rule: Data> KeyedBroadcastConnectedStreams<K, T, Rule> {
    /// Applies a [`KeyedBroadcastProcessFunction`], which `open` builds in each instance.
    #[track_caller]
    pub fn process<F: KeyedBroadcastProcessFunction<K, T, Rule>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<KeyedBroadcast>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        let Self(data, rules) = self;
        add_operator([data.stream.inlet, rules.inlet], name, Kind::Stateful, move |wiring| {
            let operator = FunctionOperator::open(wiring, &open)?
                .hooks(hooks!(F))
                .on_timer(F::on_timer)
                .keyed_input(Arc::clone(&data.selector), F::process_element)
                .broadcast_input(F::process_broadcast_element);
            Ok(operator.boxed())
        })
    }
}
