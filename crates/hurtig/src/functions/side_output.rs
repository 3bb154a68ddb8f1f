//! Further outputs of a function, each with a type of its own.

use std::{
    any::{Any, type_name},
    rc::Rc,
    sync::Arc,
};

use super::{Collector, InstanceInfo, Now};
use crate::{
    basics::handle::{Ticket, handle, opaque_debug},
    flow::{Event, Outlet, SplitId},
};

handle! {
    /// A further output of a function, made by [`Environment::side_output`](crate::Environment::side_output)
    /// and read with [`Stream::side_output`](crate::Stream::side_output).
    #[doc(alias = "OutputTag")]
    SideOutput<T>
}

/// A side output in the job's list of them.
#[derive(Clone)]
pub(crate) struct SideOutputInfo {
    /// From any operator.
    pub(crate) is_read: bool,
    /// Only the monitor asks.
    pub(crate) has_dead_letters: bool,
    collector: fn(Outlet, &InstanceInfo, &Rc<Now>) -> Box<dyn AnyCollector>,
}

impl SideOutputInfo {
    pub(crate) fn of<T: Send + 'static>() -> Self {
        let path = |name: &'static str| name.split('<').next();
        Self {
            is_read: false,
            has_dead_letters: path(type_name::<T>()) == path(type_name::<super::DeadLetter<()>>()),
            collector: |outlet, instance, now| Box::new(Collector::<T>::new(outlet, instance, now)),
        }
    }
}

/// A function's side outputs: `ctx.side_outputs`.
pub struct SideOutputs {
    read: Vec<(Ticket, Box<dyn AnyCollector>)>,
    /// Those that nothing reads, once that has been logged.
    unread: Vec<Ticket>,
    pub(super) instance: Arc<InstanceInfo>,
    closed: bool,
}

opaque_debug!(SideOutputs);

pub(crate) trait AnyCollector: Any {
    fn set_split(&mut self, split: Option<SplitId>);
    fn mark(&mut self, event: Event);
    fn flush(&mut self);
}

impl<T: Send + 'static> AnyCollector for Collector<T> {
    fn set_split(&mut self, split: Option<SplitId>) {
        self.set_split(split);
    }

    fn mark(&mut self, event: Event) {
        self.mark(event);
    }

    fn flush(&mut self) {
        self.flush();
    }
}

impl SideOutputs {
    pub(crate) fn new(
        outlets: Vec<(Ticket, Outlet)>,
        instance: &Arc<InstanceInfo>,
        now: &Rc<Now>,
    ) -> Self {
        let collector = |(ticket, outlet)| {
            let info = instance.job.side_outputs.get(ticket).expect("the plan has checked it");
            (ticket, (info.collector)(outlet, instance, now))
        };
        let read = outlets.into_iter().map(collector).collect();
        Self { read, unread: Vec::new(), instance: Arc::clone(instance), closed: false }
    }

    /// Emits a record on a side output. If the job never reads that side output, its records are
    /// dropped and a warning is logged.
    ///
    /// # Panics
    /// If the job reads the side output, but only from other operators, or if this is `close`
    /// or a callback for checkpoints.
    #[doc(alias = "output")]
    #[inline]
    pub fn collect<T: Send + 'static>(&mut self, output: SideOutput<T>, record: T) {
        let Some((_, collector)) = self.read.iter_mut().find(|(ticket, _)| *ticket == output.0)
        else {
            return self.drop_record(output.0);
        };
        let collector: &mut dyn Any = &mut **collector;
        collector.downcast_mut::<Collector<T>>().expect("a handle has one type").collect(record);
    }

    /// Whether the job reads this side output of this operator.
    pub fn is_read<T>(&self, output: SideOutput<T>) -> bool {
        self.read.iter().any(|(ticket, _)| *ticket == output.0)
    }

    #[cold]
    fn drop_record(&mut self, ticket: Ticket) {
        assert!(
            !self.closed,
            "the callbacks for checkpoints and `close` cannot emit records; emit them in `finish`"
        );
        if self.unread.contains(&ticket) {
            return;
        }
        let declared = &self.instance.job.side_outputs;
        let name = declared.name(ticket).expect("a side output of another job was used");
        assert!(
            declared.get(ticket).is_some_and(|info| !info.is_read),
            "side output `{name}` is read from another operator, but not from this one; \
             call `side_output` on this operator's stream too"
        );
        let operator = &self.instance.operator.name;
        tracing::warn!(
            "nothing reads side output `{name}` of `{operator}`; its records are dropped"
        );
        self.unread.push(ticket);
    }

    #[inline]
    pub(crate) fn collectors(&mut self) -> impl Iterator<Item = &mut dyn AnyCollector> {
        self.read.iter_mut().map(|(_, collector)| &mut **collector)
    }

    pub(super) fn stand_in(&self) -> Self {
        Self {
            read: Vec::new(),
            unread: Vec::new(),
            instance: Arc::clone(&self.instance),
            closed: true,
        }
    }
}
