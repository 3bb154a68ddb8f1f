//! Windowed streams.

use std::{marker::PhantomData, slice, sync::Arc, time::Duration};

use super::{KeyedStream, Stream, inlet::add_operator, plan::Kind};
use crate::{
    basics::{
        data::{Data, Key},
        error::Result,
        handle::opaque_debug,
        time::{TimeDomain, millis},
    },
    functions::{
        Collector, KeyedContext, RuntimeContext, SideOutput, scope,
        window::{
            CountEvictor, CountTrigger, CurrentWindow, Evictor, GlobalWindows,
            ProcessWindowFunction, PurgingTrigger, TimeTrigger, Trigger, Window, WindowAssigner,
            WindowBuffer,
        },
    },
    operators::{Aggregate, Buffer, Emit, Fold, Reduce, WindowRules, forward_hooks, open_window},
    state::AggregateFunction,
};

/// A keyed stream cut into windows. A function makes it a stream again.
///
/// Each result has its window's [`max_timestamp`](Window::max_timestamp). A record that comes when
/// all its windows have expired is *late*. It goes to the [`late_output`](Self::late_output) if the
/// job reads one, and is otherwise counted, logged and shown in the job's result.
#[doc(alias = "AllWindowedStream")]
#[must_use = "windows do nothing without a function"]
pub struct WindowedStream<K, T, Tr = TimeTrigger> {
    stream: Stream<T>,
    rules: WindowRules<K, T, Tr>,
    is_single: bool,
}

opaque_debug!(WindowedStream<K, T, Tr>);

impl<K: Key, T: Data + Clone> KeyedStream<K, T> {
    /// Cuts each key's records into windows.
    ///
    /// ```
    /// use std::time::Duration;
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let visits = env
    ///     .from_elements([('a', 1_000), ('b', 2_000), ('a', 4_000), ('a', 20_000)])
    ///     .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |click| click.1)
    ///     .key_by(|click| click.0)
    ///     .window(SessionWindows::with_gap(Duration::from_secs(5)))
    ///     .apply("visits", |&user, window, clicks| Some((user, window.start, clicks.len())))
    ///     .collect();
    /// env.execute("clicks")?;
    /// assert_eq!(visits.take_sorted(), [('a', 1_000, 2), ('a', 20_000, 1), ('b', 2_000, 1)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    pub fn window(self, assigner: impl WindowAssigner<T>) -> WindowedStream<K, T> {
        let rules = WindowRules {
            selector: self.selector,
            trigger: Arc::new(TimeTrigger(assigner.time_domain())),
            has_default_trigger: true,
            assigner: Arc::new(assigner),
            evictor: None,
            lateness: 0,
            late_output: None,
        };
        WindowedStream { stream: self.stream, rules, is_single: false }
    }

    /// Cuts each key's records into groups of `size`. As in Flink, a last group that is not full
    /// never fires.
    #[doc(alias = "countWindow")]
    pub fn count_window(self, size: u64) -> WindowedStream<K, T, PurgingTrigger<CountTrigger>> {
        self.window(GlobalWindows).trigger(PurgingTrigger::of(CountTrigger::of(size)))
    }

    /// Fires after every `slide` records of a key, with its last `size`.
    pub fn sliding_count_window(self, size: u64, slide: u64) -> WindowedStream<K, T, CountTrigger> {
        self.window(GlobalWindows).trigger(CountTrigger::of(slide)).evictor(CountEvictor::of(size))
    }
}

impl<T: Data + Clone> Stream<T> {
    /// Cuts the whole stream into windows, in one instance. Their key is `()`.
    #[doc(alias = "windowAll")]
    pub fn window_all(self, assigner: impl WindowAssigner<T>) -> WindowedStream<(), T> {
        self.key_by(|_| ()).window(assigner).single()
    }

    /// [`KeyedStream::count_window`] for the whole stream.
    #[doc(alias = "countWindowAll")]
    pub fn count_window_all(
        self,
        size: u64,
    ) -> WindowedStream<(), T, PurgingTrigger<CountTrigger>> {
        self.key_by(|_| ()).count_window(size).single()
    }

    /// [`KeyedStream::sliding_count_window`] for the whole stream.
    pub fn sliding_count_window_all(
        self,
        size: u64,
        slide: u64,
    ) -> WindowedStream<(), T, CountTrigger> {
        self.key_by(|_| ()).sliding_count_window(size, slide).single()
    }
}

impl<K: Key, T: Data + Clone, Tr: Trigger<T>> WindowedStream<K, T, Tr> {
    fn single(self) -> Self {
        Self { is_single: true, ..self }
    }

    /// Replaces the trigger. The windows then no longer fire at their end, unless this one says so.
    pub fn trigger<New: Trigger<T>>(self, trigger: New) -> WindowedStream<K, T, New> {
        let WindowRules { selector, assigner, evictor, lateness, late_output, .. } = self.rules;
        let (trigger, has_default_trigger) = (Arc::new(trigger), false);
        let rules = WindowRules {
            selector,
            assigner,
            trigger,
            has_default_trigger,
            evictor,
            lateness,
            late_output,
        };
        WindowedStream { stream: self.stream, rules, is_single: self.is_single }
    }

    /// Removes records from a window each time that it fires.
    pub fn evictor(mut self, evictor: impl Evictor<T>) -> Self {
        self.rules.evictor = Some(Arc::new(evictor));
        self
    }

    /// Keeps each event-time window for this long after its end. With the default trigger, each
    /// record that it gets in that time makes it fire again.
    #[doc(alias = "allowedLateness")]
    pub fn allowed_lateness(mut self, lateness: Duration) -> Self {
        if self.rules.assigner.time_domain() == Some(TimeDomain::EventTime) {
            self.rules.lateness = millis(lateness);
        }
        self
    }

    /// Sends late records to a side output of the resulting stream.
    #[doc(alias = "sideOutputLateData")]
    pub fn late_output(mut self, output: SideOutput<T>) -> Self {
        self.rules.late_output = Some(output);
        self
    }

    /// Combines each window's records as they arrive, in that order, and emits the result.
    #[track_caller]
    pub fn reduce(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<T> {
        self.reduced(name, move |held, new| Ok(reduce(held, new)), false)
    }

    /// Like [`Self::reduce`], for a function whose result is the same however the records are
    /// ordered and grouped. Sliding windows then cost one call per record, and not one for each
    /// window that it is in.
    #[track_caller]
    pub fn reduce_commutative(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<T> {
        self.reduced(name, move |held, new| Ok(reduce(held, new)), true)
    }

    /// Like [`Self::reduce`], and `map` sees the key and the window of each result.
    ///
    /// ```
    /// use std::time::Duration;
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let latest = env
    ///     .from_elements([3, 7, 12])
    ///     .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&time| time)
    ///     .window_all(TumblingWindows::of(Duration::from_millis(10)))
    ///     .reduce_map("latest", i64::max, |(), window, time| (window.start, time))
    ///     .collect();
    /// env.execute("times")?;
    /// assert_eq!(latest.take(), [(0, 7), (10, 12)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_map<U: Send + 'static>(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
        map: impl Fn(&K, Window, T) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        let fold = Reduce { reduce: move |held, new| Ok(reduce(held, new)), is_commutative: false };
        self.with_closure(name, fold, move |_, result: &T, key, window, out| {
            out.collect(map(key, window, result.clone()));
        })
    }

    #[track_caller]
    pub(super) fn roll(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        self.reduced(name, reduce, false)
    }

    #[track_caller]
    fn reduced(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> Result<T> + Send + Sync + 'static,
        is_commutative: bool,
    ) -> Stream<T> {
        self.with_closure(name, Reduce { reduce, is_commutative }, |_, result, _, _, out| {
            out.collect(result.clone())
        })
    }

    /// Aggregates each window's records as they arrive, and emits the result.
    #[track_caller]
    pub fn aggregate<A>(self, name: &str, function: A) -> Stream<A::Out>
    where
        A: AggregateFunction<In = T, Out: Send> + Send + Sync,
    {
        self.aggregate_map(name, function, |_, _, result| result)
    }

    /// Like [`Self::aggregate`], and `map` sees the key and the window of each result.
    #[track_caller]
    pub fn aggregate_map<A, U: Send + 'static>(
        self,
        name: &str,
        function: A,
        map: impl Fn(&K, Window, A::Out) -> U + Send + Sync + 'static,
    ) -> Stream<U>
    where
        A: AggregateFunction<In = T> + Send + Sync,
    {
        self.with_closure(name, Aggregate(function), move |fold, accumulator, key, window, out| {
            out.collect(map(key, window, fold.0.result(accumulator)));
        })
    }

    /// Keeps each window's records, and emits what `apply` makes of the key, the window and them.
    #[track_caller]
    pub fn apply<I: IntoIterator<Item: Send + 'static>>(
        self,
        name: &str,
        apply: impl Fn(&K, Window, &[T]) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.with_records(name, move |key, window, records, out| {
            out.collect_all(apply(key, window, records))
        })
    }

    #[track_caller]
    pub(super) fn with_records<U: Send + 'static>(
        self,
        name: &str,
        emit: impl Fn(&K, Window, &[T], &mut Collector<U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        self.with_closure(name, Buffer, move |_, buffer, key, window, out| {
            emit(key, window, buffer.records(), out)
        })
    }

    /// Keeps each window's records for a [`ProcessWindowFunction`], which `open` builds in each
    /// instance.
    #[track_caller]
    pub fn process<F: ProcessWindowFunction<K, T>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext<scope::Window>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        self.with_function(
            name,
            Buffer,
            |_, buffer: &WindowBuffer<T>, show| show(buffer.records()),
            open,
        )
    }

    /// Reduces each window's records as they arrive, and gives a [`ProcessWindowFunction`] the
    /// result.
    #[track_caller]
    pub fn reduce_process<F: ProcessWindowFunction<K, T>>(
        self,
        name: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
        open: impl Fn(&mut RuntimeContext<scope::Window>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out> {
        let fold = Reduce { reduce: move |held, new| Ok(reduce(held, new)), is_commutative: false };
        self.with_function(name, fold, |_, result, show| show(slice::from_ref(result)), open)
    }

    /// Aggregates each window's records as they arrive, and gives a [`ProcessWindowFunction`] the
    /// result.
    #[track_caller]
    pub fn aggregate_process<A, F: ProcessWindowFunction<K, A::Out>>(
        self,
        name: &str,
        function: A,
        open: impl Fn(&mut RuntimeContext<scope::Window>) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<F::Out>
    where
        A: AggregateFunction<In = T> + Send + Sync,
    {
        self.with_function(
            name,
            Aggregate(function),
            |fold, acc, show| show(&[fold.0.result(acc)]),
            open,
        )
    }

    #[track_caller]
    fn with_closure<F: Fold<T>, U: Send + 'static>(
        self,
        name: &str,
        fold: F,
        emit: impl Fn(&F, &F::Acc, &K, Window, &mut Collector<U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        let emit = Arc::new(emit);
        self.add(name, fold, move |_, fold| {
            Ok(Closure { fold, emit: Arc::clone(&emit), out: PhantomData })
        })
    }

    #[track_caller]
    fn with_function<F: Fold<T>, In: 'static, P: ProcessWindowFunction<K, In>>(
        self,
        name: &str,
        fold: F,
        view: View<F, F::Acc, In>,
        open: impl Fn(&mut RuntimeContext<scope::Window>) -> Result<P> + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        self.add(name, fold, move |rt, fold| Ok(Function { fold, view, function: open(rt)? }))
    }

    #[track_caller]
    fn add<F: Fold<T>, E: Emit<K, F::Acc>>(
        self,
        name: &str,
        fold: F,
        open: impl Fn(&mut RuntimeContext<scope::Window>, Arc<F>) -> Result<E> + Send + Sync + 'static,
    ) -> Stream<E::Out> {
        let Self { stream, rules, is_single } = self;
        if let Err(problem) = check(&rules) {
            stream.inlet.plan.borrow_mut().refuse(format!("windows `{name}`: {problem}"));
        }
        let needs_event_time = rules.assigner.time_domain() == Some(TimeDomain::EventTime)
            || rules.trigger.uses_event_time()
            || rules.evictor.as_ref().is_some_and(|evictor| evictor.uses_event_time());
        let fold = Arc::new(fold);
        add_operator(
            [stream.inlet],
            name,
            Kind::Timed { needs_event_time, is_single },
            move |wiring| open_window(wiring, &rules, &fold, |rt| open(rt, Arc::clone(&fold))),
        )
    }
}

fn check<K, T: 'static, Tr: Trigger<T>>(rules: &WindowRules<K, T, Tr>) -> Result {
    rules.assigner.check()?;
    rules.trigger.check()?;
    rules.evictor.iter().try_for_each(|evictor| evictor.check())?;
    if rules.assigner.merges() && !rules.trigger.can_merge() {
        return Err("these windows merge, and their trigger cannot".into());
    }
    Ok(())
}

struct Closure<F, G, U> {
    fold: Arc<F>,
    emit: Arc<G>,
    out: PhantomData<U>,
}

impl<K, Acc, F: 'static, G, U: Send + 'static> Emit<K, Acc> for Closure<F, G, U>
where
    G: Fn(&F, &Acc, &K, Window, &mut Collector<U>) + 'static,
{
    type Out = U;

    #[inline]
    fn emit(
        &mut self,
        contents: &mut Acc,
        window: &mut CurrentWindow,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<U>,
    ) -> Result {
        (self.emit)(&self.fold, contents, &ctx.key, window.bounds, out);
        Ok(())
    }
}

/// Shows a window's contents as the records that its function takes.
type View<F, Acc, In> = fn(&F, &Acc, &mut dyn FnMut(&[In]) -> Result) -> Result;

struct Function<F, Acc, In, P> {
    fold: Arc<F>,
    view: View<F, Acc, In>,
    function: P,
}

impl<K, F: 'static, Acc: 'static, In: 'static, P: ProcessWindowFunction<K, In>> Emit<K, Acc>
    for Function<F, Acc, In, P>
{
    type Out = P::Out;

    fn emit(
        &mut self,
        contents: &mut Acc,
        window: &mut CurrentWindow,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<P::Out>,
    ) -> Result {
        (self.view)(&self.fold, contents, &mut |records| {
            self.function.process(records, window, ctx, out)
        })
    }

    forward_hooks!(function);
}
