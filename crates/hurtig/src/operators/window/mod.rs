//! Window operators.
//!
//! The [`general`] one follows Flink step by step. The one on [`slices`] gives the same results
//! faster, and is chosen only where it can be shown to.

mod fold;
mod general;
mod slice_queue;
mod slices;

use std::sync::Arc;

pub(crate) use fold::{Aggregate, Buffer, Fold, Reduce};
use general::General;
use slices::Slices;

use super::{FunctionOperator, KeySelector, Late, Wiring, forward_hooks, hooks, late::sample};
use crate::{
    basics::{
        data::{Data, Key},
        error::{BoxError, Error, ErrorKind, Result},
        time::{NO_TIMESTAMP, TimeDomain, Timestamp},
    },
    flow::Operator,
    functions::{
        Collector, KeyedContext, RuntimeContext, SideOutput, lifecycle, scope,
        window::{CurrentWindow, Evictor, Trigger, Window, WindowAssigner, WindowBuffer},
    },
    state::{Stored, Timer, WindowState},
};

/// All that a job says about its windows, except the function.
pub(crate) struct WindowRules<K, T, Tr> {
    pub(crate) selector: Arc<dyn KeySelector<K, T>>,
    pub(crate) assigner: Arc<dyn WindowAssigner<T>>,
    pub(crate) trigger: Arc<Tr>,
    pub(crate) has_default_trigger: bool,
    pub(crate) evictor: Option<Arc<dyn Evictor<T>>>,
    pub(crate) lateness: i64,
    pub(crate) late_output: Option<SideOutput<T>>,
}

impl<K, T, Tr> WindowRules<K, T, Tr> {
    /// Whether each window fires once, at its end.
    fn is_plain(&self) -> bool {
        self.has_default_trigger && self.lateness == 0
    }
}

/// Turns what a window has gathered into results.
pub(crate) trait Emit<K, Acc>: 'static {
    type Out: Send + 'static;

    fn emit(
        &mut self,
        contents: &mut Acc,
        window: &mut CurrentWindow,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<Self::Out>,
    ) -> Result;

    lifecycle!(Self::Out);
}

pub(crate) fn open_window<
    K: Key,
    T: Data + Clone,
    Tr: Trigger<T>,
    F: Fold<T>,
    E: Emit<K, F::Acc>,
>(
    wiring: Wiring,
    rules: &WindowRules<K, T, Tr>,
    fold: &Arc<F>,
    open: impl FnOnce(&mut RuntimeContext<scope::Window>) -> Result<E>,
) -> Result<Box<dyn Operator>> {
    let fold = Arc::clone(fold);
    if let Some(evictor) = rules.evictor.clone() {
        let open = |rt: &mut _| Ok(Evicting { evictor, fold, inner: open(rt)? });
        return assemble(wiring, rules, open, |rt, firing| {
            General::open(rt, firing, rules, Arc::new(Buffer))
        });
    }
    // A tumbling window is one slice, which is folded in the order of arrival like any window.
    let sliceable = rules.assigner.as_sliding().filter(|windows| {
        rules.is_plain()
            && (windows.size() == windows.slide()
                || (windows.size() > windows.slide() && fold.is_commutative()))
    });
    match sliceable {
        Some(windows) => assemble(wiring, rules, open, |rt, _| Slices::open(rt, windows, fold)),
        None => assemble(wiring, rules, open, |rt, firing| General::open(rt, firing, rules, fold)),
    }
}

/// What the two operators do differently.
trait Windowing<K, T>: 'static {
    type Acc;

    /// Returns the record if it is late.
    fn add<E: Emit<K, Self::Acc>>(
        &mut self,
        record: T,
        firing: &mut Firing<E>,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result<Option<T>>;

    fn on_timer<E: Emit<K, Self::Acc>>(
        &mut self,
        timer: Timer,
        firing: &mut Firing<E>,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result;
}

/// The window's function, and what it is shown.
struct Firing<E> {
    function: E,
    window: CurrentWindow,
}

impl<E> Firing<E> {
    #[inline]
    fn fire<K, Acc: Stored>(
        &mut self,
        (bounds, state): (Window, &mut WindowState),
        contents: &mut Acc,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result
    where
        E: Emit<K, Acc>,
    {
        contents.gather()?;
        self.window.bounds = bounds;
        state.swap_with(&mut self.window.state);
        let outer = ctx.time.0.timestamp.replace(bounds.max_timestamp());
        self.function.emit(contents, &mut self.window, ctx, out)?;
        ctx.time.0.timestamp.set(outer);
        state.swap_with(&mut self.window.state);
        Ok(())
    }
}

fn assemble<K: Key, T: Data, Tr, W: Windowing<K, T>, E: Emit<K, W::Acc>>(
    wiring: Wiring,
    rules: &WindowRules<K, T, Tr>,
    open_function: impl FnOnce(&mut RuntimeContext<scope::Window>) -> Result<E>,
    open_windows: impl FnOnce(&mut RuntimeContext<scope::Window>, &Firing<E>) -> Result<W>,
) -> Result<Box<dyn Operator>> {
    let open = |rt: &mut RuntimeContext<_>| {
        let function = open_function(rt)?;
        let window = CurrentWindow { state: rt.take_window_states()?, bounds: Window::GLOBAL };
        let firing = Firing { function, window };
        rt.own_timers()?;
        Ok((open_windows(rt, &firing)?, firing, Late::new(rules.late_output, &rt.instance)))
    };
    // No record enters such a window after its end, and nothing but its end fires it.
    let is_final = rules.has_default_trigger && rules.assigner.as_sliding().is_some();
    let operator = FunctionOperator::open(wiring, open)?
        .fires_early(is_final.then_some(|_| Timestamp::MAX))
        .keyed_input(Arc::clone(&rules.selector), |(windows, firing, late), record, ctx, out| {
            if let Some(record) = windows.add(record, firing, ctx, out)? {
                late.take(record, ctx);
            }
            Ok(())
        })
        .on_timer(|(windows, firing, _), timer, ctx, out| windows.on_timer(timer, firing, ctx, out))
        .each_round(|(_, _, late), _| {
            late.report();
            Ok(None)
        })
        .hooks(hooks!(|(_, firing, _)| firing.function));
    Ok(operator.boxed())
}

/// The time of the current record on a clock.
#[inline(always)]
pub(super) fn time_of<K>(
    record: &impl Data,
    domain: TimeDomain,
    ctx: &KeyedContext<K>,
) -> Result<Timestamp> {
    match (domain, ctx.time.0.timestamp.get()) {
        (TimeDomain::ProcessingTime, _) => Ok(ctx.time.processing_time()),
        (TimeDomain::EventTime, NO_TIMESTAMP) => Err(bad_record(
            record,
            "it has no timestamp, as happens to what `finish` or a processing-time timer emits; \
             assign timestamps again"
                .into(),
        )),
        (TimeDomain::EventTime, time) => Ok(time),
    }
}

#[cold]
fn bad_record(record: &impl Data, cause: BoxError) -> BoxError {
    Error::new(ErrorKind::Function, format!("cannot place record {}", sample(record)))
        .caused_by(cause)
        .into()
}

/// Keeps all records for the evictor, and folds those that are left each time.
struct Evicting<T, F, E> {
    evictor: Arc<dyn Evictor<T>>,
    fold: Arc<F>,
    inner: E,
}

impl<K, T: Data + Clone, F: Fold<T>, E: Emit<K, F::Acc>> Emit<K, WindowBuffer<T>>
    for Evicting<T, F, E>
{
    type Out = E::Out;

    fn emit(
        &mut self,
        buffer: &mut WindowBuffer<T>,
        window: &mut CurrentWindow,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result {
        self.evictor.evict_before(buffer, window.bounds);
        self.fold.refold(buffer, |contents| self.inner.emit(contents, window, ctx, out))?;
        self.evictor.evict_after(buffer, window.bounds);
        Ok(())
    }

    forward_hooks!(inner);
}
