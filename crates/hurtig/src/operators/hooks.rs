//! The methods that every kind of function has besides those for its records and timers.

use crate::{
    basics::{error::Result, ids::CheckpointId},
    functions::{Collector, Context},
};

pub(crate) struct Hooks<F, Out> {
    pub(crate) snapshot_state: fn(&mut F, CheckpointId, &mut Context) -> Result,
    pub(crate) checkpoint_complete: fn(&mut F, CheckpointId, &mut Context) -> Result,
    pub(crate) finish: fn(&mut F, &mut Context, &mut Collector<Out>) -> Result,
    pub(crate) close: fn(&mut F, &mut Context) -> Result,
}

impl<F, Out> Hooks<F, Out> {
    pub(crate) const NONE: Self = Self {
        snapshot_state: |_, _, _| Ok(()),
        checkpoint_complete: |_, _, _| Ok(()),
        finish: |_, _, _| Ok(()),
        close: |_, _| Ok(()),
    };
}

impl<F, Out> Clone for Hooks<F, Out> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F, Out> Copy for Hooks<F, Out> {}

/// The [`Hooks`] of a user's function, or of the one that a closure finds in a larger value.
macro_rules! hooks {
    ($function:ty) => {
        $crate::operators::hooks!(|function| function, $function)
    };
    (|$own:pat_param| $function:expr $(, $type:ty)?) => {
        $crate::operators::Hooks $(::<$type, _>)? {
            snapshot_state: |$own, checkpoint, ctx| $function.snapshot_state(checkpoint, ctx),
            checkpoint_complete: |$own, checkpoint, ctx| $function.checkpoint_complete(checkpoint, ctx),
            finish: |$own, ctx, out| $function.finish(ctx, out),
            close: |$own, ctx| $function.close(ctx),
        }
    };
}

/// Implements those methods by passing them on to a field.
macro_rules! forward_hooks {
    ($field:ident) => {
        fn snapshot_state(
            &mut self,
            checkpoint: $crate::CheckpointId,
            ctx: &mut $crate::Context,
        ) -> $crate::Result {
            self.$field.snapshot_state(checkpoint, ctx)
        }

        fn checkpoint_complete(
            &mut self,
            checkpoint: $crate::CheckpointId,
            ctx: &mut $crate::Context,
        ) -> $crate::Result {
            self.$field.checkpoint_complete(checkpoint, ctx)
        }

        fn finish(
            &mut self,
            ctx: &mut $crate::Context,
            out: &mut $crate::Collector<Self::Out>,
        ) -> $crate::Result {
            self.$field.finish(ctx, out)
        }

        fn close(&mut self, ctx: &mut $crate::Context) -> $crate::Result {
            self.$field.close(ctx)
        }
    };
}

pub(crate) use {forward_hooks, hooks};
