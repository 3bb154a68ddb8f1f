//! One worker thread: it builds the timely dataflow and steps it until the job ends.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Wake, Waker},
    time::{Duration, Instant},
};

use timely::{
    WorkerConfig,
    communication::Allocator,
    dataflow::{
        Scope, Stream, channels::pact::DistributorPact,
        operators::generic::builder_rc::OperatorBuilder,
    },
    scheduling::SyncActivator,
    worker::Worker,
};

use super::{
    Execution, Metered,
    fiber::{Fiber, Suspender},
    link::{Link, Ports},
    outflow::Outflow,
    parcel::{ByAddress, Post},
    rounds::Rounds,
    stage,
    stamp::{Round, Stamp},
};
use crate::{
    basics::error::{Error, Result},
    flow::Task,
};

/// How long a worker with a core of its own looks for work before it sleeps. Any longer, and it
/// keeps the threads that read input from their cores, which shows in the worst latencies.
const SPIN: Duration = Duration::from_micros(10);

type SharedFiber = Rc<RefCell<Fiber>>;

pub(super) fn run(execution: &Arc<Execution>, allocator: Allocator, has_core: bool) -> Result {
    let config = WorkerConfig::default().idle_spin(if has_core { SPIN } else { Duration::ZERO });
    let mut worker = Worker::new(config, allocator, Some(Instant::now()));
    let mut fibers = Vec::new();
    let rounds = Rounds::new(execution.graph().stages.len());
    worker.dataflow(|scope| build(scope, execution, &rounds, &mut fibers))?;
    let is_first = worker.index() == execution.graph().placement.workers().start;
    let mut tick = None;
    while !execution.is_stopped() {
        if is_first && execution.take_tick_request() {
            tick = Some(rounds.want_another());
        }
        if is_first && let Some(round) = execution.take_wanted_round() {
            rounds.want(round);
        }
        // Nobody needs anything more then, so no other process is waited for.
        let has_left = execution.is_dismissed() && fibers.iter().all(|own| own.borrow().is_done());
        if has_left || !worker.step_or_park(None) {
            break;
        }
        // If the whole job is complete, its end is the answer.
        if tick.take_if(|round| (*round + 1..Round::MAX).contains(&rounds.completed())).is_some() {
            execution.end_tick();
        }
    }
    // After a stop every wait gives up, so each fiber runs on to close its operators.
    for fiber in fibers {
        while !fiber.borrow().is_done() {
            fiber.borrow_mut().resume();
        }
    }
    Ok(())
}

fn build(
    scope: Scope<'_, Stamp>,
    execution: &Arc<Execution>,
    rounds: &Rc<Rounds>,
    fibers: &mut Vec<SharedFiber>,
) -> Result {
    let stages = &execution.graph().stages;
    let (spares, shelf) = (Rc::default(), Rc::default());
    let mut streams: Vec<Vec<Option<Stream<'_, Stamp, Post>>>> = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        let mut builder = OperatorBuilder::new(stage.operators[0].name.to_string(), scope);
        let mut inputs = Vec::new();
        for input in &stage.inputs {
            let stream =
                streams[input.stage][input.sender].take().expect("one receiver per sender");
            inputs.push(builder.new_input(stream, DistributorPact(|_| ByAddress)));
        }
        // A stage without senders has an output too, which only shows its progress.
        let new_output = |_| builder.new_output::<Post>();
        let (outputs, own): (Vec<_>, Vec<_>) =
            (0..stage.senders.len().max(1)).map(new_output).unzip();
        streams.push(own.into_iter().map(Some).collect());
        let instance = scope.index() / stage.stride;
        if instance >= stage.parallelism || !scope.index().is_multiple_of(stage.stride) {
            builder.build(|_| |_| {});
            continue;
        }

        let address = builder.operator_info().address;
        let activator = scope.worker().sync_activator_for(address.to_vec());
        let wake_up = Arc::new(WakeUp { activator, pending: AtomicBool::new(false) });
        let Metered { status, meter, .. } = execution.meters().get(index, instance);
        let mut started = Ok(());
        builder.build(|capabilities| {
            let suspender = Suspender::default();
            let link = Rc::new(Link::new(
                (index, instance),
                Rc::new(Task::new(Arc::clone(status), Arc::clone(meter))),
                (Rc::clone(rounds), Rc::clone(&spares), Rc::clone(&shelf)),
                Outflow::new(scope.peers()),
                scope.worker().activator_for(address),
                suspender.clone(),
                Ports::new(outputs.into_iter().zip(capabilities).collect()),
            ));
            let body = {
                let (execution, link) = (Arc::clone(execution), Rc::clone(&link));
                let waker = Waker::from(Arc::clone(&wake_up));
                move || stage::run(&execution, &link, &waker)
            };
            let fiber = Fiber::new(suspender, body).map(|fiber| Rc::new(RefCell::new(fiber)));
            let fiber = fiber.map_err(|cause| started = Err(cause)).ok();
            fibers.extend(fiber.clone());
            move |frontiers| {
                wake_up.pending.swap(false, Ordering::AcqRel);
                for (input, handle) in inputs.iter_mut().enumerate() {
                    handle.for_each(|capability, post| link.receive(input, &capability, post));
                }
                link.set_frontier(
                    frontiers.iter().filter_map(|f| f.frontier().first().cloned()).min(),
                );
                fiber.iter().for_each(|fiber| fiber.borrow_mut().resume());
            }
        });
        started.map_err(|cause| Error::io("cannot allocate a stack", cause))?;
    }
    rounds.track(scope, execution, streams.into_iter().flatten().flatten().collect());
    Ok(())
}

/// Schedules a stage from another thread, once however often it is asked.
struct WakeUp {
    activator: SyncActivator,
    pending: AtomicBool,
}

impl Wake for WakeUp {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.pending.swap(true, Ordering::AcqRel) {
            // This fails only if the worker has ended.
            self.activator.activate().ok();
        }
    }
}
