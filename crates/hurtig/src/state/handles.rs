//! Typed handles to keyed state, and how each leads to its cell.

use super::{
    AggregateFunction, Aggregating, ExpiringValue, KeyedStates, List, ListCell, Map, Reducing,
    Refresh,
    column::{BoxedColumn, Cell, Cells},
    map::MapCell,
    views::Stamped,
};
use crate::basics::{
    data::{Data, Key},
    error::Error,
    handle::{Ticket, handle},
};

handle! {
    /// One value per key. [`KeyedStates::get`] gives a `&mut Option<V>`; `None` clears it.
    ValueState<V>
}

handle! {
    /// One value per key, with a time to live. [`KeyedStates::get`] gives an [`ExpiringValue`].
    ExpiringValueState<V>
}

handle! {
    /// A list per key. [`KeyedStates::get`] gives a [`List`].
    ListState<V>
}

handle! {
    /// A map per key. [`KeyedStates::get`] gives a [`Map`].
    MapState<K, V>
}

handle! {
    /// One value per key, into which others are folded. [`KeyedStates::get`] gives a [`Reducing`].
    ReducingState<V>
}

handle! {
    /// An aggregate per key. [`KeyedStates::get`] gives an [`Aggregating`].
    AggregatingState<F>
}

handle! {
    /// The state of a built-in operator, which is the cell itself.
    pub(crate) struct OwnState<C>
}

/// A handle to keyed state, or a tuple of up to six different ones.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handle to keyed state",
    note = "pass what `value_state`, `list_state`, `map_state`, `reducing_state` or `aggregating_state` returned, or a tuple of those",
    note = "broadcast state is read with `ctx.broadcast.get`"
)]
pub trait StateHandles: Copy {
    /// One key's state, to read and change.
    type View<'a>;

    #[doc(hidden)]
    fn view(self, states: &mut KeyedStates) -> Result<Self::View<'_>, Error>;

    #[doc(hidden)]
    fn is_set(self, states: &mut KeyedStates) -> Result<bool, Error>;
}

/// What sets the kinds of state apart. It cannot be named outside the crate.
#[expect(private_interfaces, reason = "the trait is sealed")]
pub trait Kind: Copy {
    type Cell: Cell;
    type Function: 'static;
    type View<'a>;
    const CAN_EXPIRE: bool;

    fn from_ticket(ticket: Ticket) -> Self;
    fn ticket(self) -> Ticket;
    fn view<'a>(
        cell: &'a mut Self::Cell,
        function: &'a Self::Function,
        refresh: Refresh,
    ) -> Self::View<'a>;
}

macro_rules! kind {
    ([$($bounds:tt)*] $handle:ty: $cell:ty, $function:ty, $can_expire:literal => $view:ty, $make:expr) => {
        #[allow(private_interfaces, reason = "the trait is sealed")]
        impl<$($bounds)*> Kind for $handle {
            type Cell = $cell;
            type Function = $function;
            type View<'a> = $view;
            const CAN_EXPIRE: bool = $can_expire;

            fn from_ticket(ticket: Ticket) -> Self {
                Self::new(ticket)
            }

            #[inline]
            fn ticket(self) -> Ticket {
                self.0
            }

            #[inline]
            fn view<'a>(cell: &'a mut $cell, function: &'a $function, refresh: Refresh) -> $view {
                ($make)(cell, function, refresh)
            }
        }

        impl<$($bounds)*> StateHandles for $handle {
            type View<'a> = $view;

            #[inline]
            fn view(self, states: &mut KeyedStates) -> Result<<Self as StateHandles>::View<'_>, Error> {
                Ok(StateHandles::view((self,), states)?.0)
            }

            fn is_set(self, states: &mut KeyedStates) -> Result<bool, Error> {
                (self,).is_set(states)
            }
        }
    };
}

kind!([V: Data] ValueState<V>: Option<V>, (), false => &'a mut Option<V>, |cell, _, _| cell);
kind!([C: Cell] OwnState<C>: C, (), false => &'a mut C, |cell, _, _| cell);
kind!([V: Data] ExpiringValueState<V>: Stamped<V>, (), true
    => ExpiringValue<'a, V>, |cell, _, refresh| ExpiringValue { cell, refresh });
kind!([V: Data] ListState<V>: ListCell<V>, (), true
    => List<'a, V>, |cell, _, refresh| List { cell, refresh });
kind!([K: Key, V: Data] MapState<K, V>: MapCell<K, V>, (), true
    => Map<'a, K, V>, |cell, _, refresh| Map { cell, refresh });
kind!([V: Data] ReducingState<V>: Stamped<V>, Box<dyn Fn(V, V) -> V>, true => Reducing<'a, V>,
    |cell, reduce, refresh| Reducing { value: ExpiringValue { cell, refresh }, reduce });
kind!([F: AggregateFunction] AggregatingState<F>: Stamped<F::Accumulator>, F, true => Aggregating<'a, F>,
    |cell, function, refresh| Aggregating { accumulator: ExpiringValue { cell, refresh }, function });

/// The column that was declared with a handle of kind `H`.
#[inline]
#[expect(unsafe_code, reason = "a checked downcast would add a virtual call to every access")]
fn cells<H: Kind>(column: &mut BoxedColumn) -> &mut Cells<H::Cell, H::Function> {
    let column = std::ptr::from_mut(&mut **column).cast::<Cells<H::Cell, H::Function>>();
    // SAFETY: the caller found the column by the handle's ticket. A ticket is unique in the
    // process, and `KeyedStates::declare` makes it together with a column of exactly this type.
    // A window's state takes that column's place only with a `blank` of it.
    unsafe { &mut *column }
}

macro_rules! tuples {
    ($(($($kind:ident $column:ident $field:tt),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($kind: Kind),*> StateHandles for ($($kind,)*) {
            type View<'a> = ($($kind::View<'a>,)*);

            #[inline]
            fn view(self, states: &mut KeyedStates) -> Result<Self::View<'_>, Error> {
                let ([$($column),*], slot) = states.columns([$(self.$field.ticket()),*])?;
                Ok(($({
                    let column = cells::<$kind>($column);
                    let refresh = if $kind::CAN_EXPIRE { column.refresh(slot)? } else { Refresh::NONE };
                    $kind::view(&mut column.cells[slot], &column.function, refresh)
                },)*))
            }

            fn is_set(self, states: &mut KeyedStates) -> Result<bool, Error> {
                let ([$($column),*], slot) = states.columns([$(self.$field.ticket()),*])?;
                Ok($(!cells::<$kind>($column).cells[slot].is_empty())||*)
            }
        }
    )*};
}

tuples! {
    (A a 0)
    (A a 0, B b 1)
    (A a 0, B b 1, C c 2)
    (A a 0, B b 1, C c 2, D d 3)
    (A a 0, B b 1, C c 2, D d 3, E e 4)
    (A a 0, B b 1, C c 2, D d 3, E e 4, F f 5)
}
