//! What a callback may use besides its record.
//!
//! Each kind of callback has a context with only its rights. They are separate fields, so that one
//! can be used while another is borrowed. The contexts own their parts, which keeps lifetimes out
//! of users' signatures; an operator with several kinds of callback moves the parts across.

use std::{mem, rc::Rc};

use super::{SideOutputs, Time, accumulator::Accumulators};
use crate::{
    basics::{data::Key, handle::opaque_debug},
    state::{
        AllKeys, BroadcastStates, CurrentKey, KeyedStates, OperatorStates, ReadOnlyBroadcastStates,
        Table, TimerService,
    },
};

/// Declares a context, with its own fields and those that all have.
macro_rules! context {
    ($(#[$doc:meta])* $name:ident$(<$key:ident>)? { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[non_exhaustive]
        pub struct $name$(<$key>)? {
            $($(#[$field_doc])* pub $field: $type,)*
            /// The timestamp, the watermark and the clock.
            pub time: Time,
            /// This instance's accumulators.
            pub accumulators: Accumulators,
            /// The side outputs.
            pub side_outputs: SideOutputs,
            /// This instance's operator state.
            pub operator_state: OperatorStates,
        }

        opaque_debug!($name$(<$key>)?);

        impl$(<$key>)? $name$(<$key>)? {
            pub(super) fn assemble(Common { time, accumulators, side_outputs, operator_state }: Common, $($field: $type),*) -> Self {
                Self { $($field,)* time, accumulators, side_outputs, operator_state }
            }

            /// Leaves stand-ins behind.
            fn take_common(&mut self) -> Common {
                let (time, side_outputs) = (Time(Rc::clone(&self.time.0)), self.side_outputs.stand_in());
                Common {
                    time,
                    accumulators: mem::replace(&mut self.accumulators, Accumulators::none()),
                    side_outputs: mem::replace(&mut self.side_outputs, side_outputs),
                    operator_state: mem::take(&mut self.operator_state),
                }
            }
        }
    };
}

pub(super) struct Common {
    pub(super) time: Time,
    pub(super) accumulators: Accumulators,
    pub(super) side_outputs: SideOutputs,
    pub(super) operator_state: OperatorStates,
}

context! {
    /// The context of a function on a stream that is not keyed, and of `finish` and `close`.
    Context {
        /// The broadcast state, if the function has any.
        broadcast: ReadOnlyBroadcastStates,
    }
}

context! {
    /// The context of a function on a keyed stream.
    KeyedContext<K> {
        /// The current key.
        #[doc(alias = "getCurrentKey")]
        key: CurrentKey<K>,
        /// The current key's state.
        state: KeyedStates,
        /// The current key's timers.
        #[doc(alias = "timerService")]
        timers: TimerService,
        /// The broadcast state, if the function has any.
        broadcast: ReadOnlyBroadcastStates,
    }
}

context! {
    /// The context of the broadcast side of a [`BroadcastProcessFunction`](super::BroadcastProcessFunction).
    BroadcastContext {
        /// The broadcast state, to change.
        broadcast: BroadcastStates,
    }
}

context! {
    /// The context of the broadcast side of a
    /// [`KeyedBroadcastProcessFunction`](super::KeyedBroadcastProcessFunction).
    KeyedBroadcastContext<K> {
        /// The state of every key that this instance holds.
        keys: AllKeys<K>,
        /// The broadcast state, to change.
        broadcast: BroadcastStates,
    }
}

/// The context that an operator keeps, and from which it makes the others.
pub(crate) trait OwnContext: 'static {
    type Key: Key;
    /// The context of the broadcast side.
    type Broadcast;

    fn new(plain: Context, states: KeyedStates, timers: TimerService) -> Self;

    fn side_outputs(&mut self) -> &mut SideOutputs;

    fn accumulators(&mut self) -> &mut Accumulators;

    /// The keyed state, if there is any.
    fn table(&mut self) -> Option<Table<'_, Self::Key>>;

    fn with_plain<R>(&mut self, body: impl FnOnce(&mut Context) -> R) -> R;

    /// For the callbacks that run outside any round. Emitting is then a mistake, not a silent loss.
    fn with_mute<R>(&mut self, body: impl FnOnce(&mut Context) -> R) -> R {
        self.with_plain(|ctx| {
            let stand_in = ctx.side_outputs.stand_in();
            let own = mem::replace(&mut ctx.side_outputs, stand_in);
            let result = body(ctx);
            ctx.side_outputs = own;
            result
        })
    }

    fn with_broadcast<R>(&mut self, body: impl FnOnce(&mut Self::Broadcast) -> R) -> R;
}

impl OwnContext for Context {
    type Key = ();
    type Broadcast = BroadcastContext;

    fn new(plain: Context, _: KeyedStates, _: TimerService) -> Self {
        plain
    }

    #[inline]
    fn side_outputs(&mut self) -> &mut SideOutputs {
        &mut self.side_outputs
    }

    fn accumulators(&mut self) -> &mut Accumulators {
        &mut self.accumulators
    }

    #[inline]
    fn table(&mut self) -> Option<Table<'_, ()>> {
        None
    }

    fn with_plain<R>(&mut self, body: impl FnOnce(&mut Context) -> R) -> R {
        body(self)
    }

    fn with_broadcast<R>(&mut self, body: impl FnOnce(&mut BroadcastContext) -> R) -> R {
        let lent = BroadcastContext::assemble(self.take_common(), self.broadcast.take());
        lend(lent, body, |mut lent| {
            *self = Self::assemble(lent.take_common(), ReadOnlyBroadcastStates(lent.broadcast));
        })
    }
}

impl<K> KeyedContext<K> {
    #[inline]
    pub(crate) fn keyed_table(&mut self) -> Table<'_, K> {
        Table(&mut self.key, &mut self.state, &mut self.timers)
    }

    fn from_parts(
        common: Common,
        AllKeys { key, states, timers }: AllKeys<K>,
        broadcast: BroadcastStates,
    ) -> Self {
        Self::assemble(common, key, states, timers, ReadOnlyBroadcastStates(broadcast))
    }
}

impl<K: Key> OwnContext for KeyedContext<K> {
    type Key = K;
    type Broadcast = KeyedBroadcastContext<K>;

    fn new(mut plain: Context, states: KeyedStates, timers: TimerService) -> Self {
        Self::assemble(plain.take_common(), CurrentKey::new(), states, timers, plain.broadcast)
    }

    #[inline]
    fn side_outputs(&mut self) -> &mut SideOutputs {
        &mut self.side_outputs
    }

    fn accumulators(&mut self) -> &mut Accumulators {
        &mut self.accumulators
    }

    #[inline]
    fn table(&mut self) -> Option<Table<'_, K>> {
        Some(self.keyed_table())
    }

    fn with_plain<R>(&mut self, body: impl FnOnce(&mut Context) -> R) -> R {
        let lent =
            Context::assemble(self.take_common(), ReadOnlyBroadcastStates(self.broadcast.take()));
        lend(lent, body, |mut lent| {
            *self =
                Self::from_parts(lent.take_common(), self.keyed_table().take(), lent.broadcast.0);
        })
    }

    fn with_broadcast<R>(&mut self, body: impl FnOnce(&mut Self::Broadcast) -> R) -> R {
        let (common, broadcast) = (self.take_common(), self.broadcast.take());
        let lent = KeyedBroadcastContext::assemble(common, self.keyed_table().take(), broadcast);
        lend(lent, body, |mut lent| {
            *self = Self::from_parts(lent.take_common(), lent.keys, lent.broadcast)
        })
    }
}

/// Hands the parts back even if `body` panics, because `close` will still need them.
fn lend<C, R>(parts: C, body: impl FnOnce(&mut C) -> R, give_back: impl FnOnce(C)) -> R {
    body(&mut scopeguard::guard(parts, give_back))
}

impl Context {
    /// For the function right after a source that emits blocks: says how many records the present
    /// block holds. The monitor and the metrics then count those in place of the blocks.
    pub fn count_unpacked(&self, records: u64) {
        let meter = &self.side_outputs.instance.meter;
        meter.unpacked.add(records);
        meter.unpacks.set(true);
    }
}
