//! An operator instance's keyed state, as its function sees it.

use std::{fmt, ops::Deref, rc::Rc};

use super::{
    Expiry, KeySlot, KeyTable, StateHandles, StateId, Table, TimerService,
    backing::Backing,
    column::{BoxedColumn, Cells},
    handles::Kind,
};
use crate::basics::{
    data::Key,
    error::{Error, Result},
    handle::{Registry, Ticket, opaque_debug},
};

/// The states of the current key: `ctx.state` in a keyed function.
pub struct KeyedStates {
    pub(super) columns: Registry<BoxedColumn>,
    pub(super) current: KeySlot,
    /// Whether any state has a time to live.
    pub(super) can_expire: bool,
    /// Patterns for the state of each window.
    pub(super) window_columns: Vec<BoxedColumn>,
}

/// The key of the current record or timer: `ctx.key` in a keyed function. It dereferences to the
/// key.
pub struct CurrentKey<K> {
    pub(super) table: KeyTable<K>,
    pub(super) current: KeySlot,
    /// See [`Rows`](super::rows::Rows).
    pub(super) touched: Vec<KeySlot>,
    pub(super) pinned: usize,
    pub(super) backing: Option<Box<Backing>>,
}

/// The state of every key of this instance: `ctx.keys` on the broadcast side of a keyed function.
pub struct AllKeys<K> {
    pub(crate) key: CurrentKey<K>,
    pub(crate) states: KeyedStates,
    pub(crate) timers: TimerService,
}

opaque_debug!(KeyedStates, AllKeys<K>);

impl KeyedStates {
    pub(crate) fn new() -> Self {
        Self {
            columns: Registry::default(),
            current: 0,
            can_expire: false,
            window_columns: Vec::new(),
        }
    }

    /// The current key's state for a handle, or for each of a tuple of handles.
    ///
    /// It is an error to pass a handle that another operator declared, or one handle twice.
    #[inline]
    pub fn get<H: StateHandles>(&mut self, handles: H) -> Result<H::View<'_>, Error> {
        handles.view(self)
    }

    pub(crate) fn declare<H: Kind>(
        &mut self,
        (name, id): (&str, StateId),
        function: H::Function,
        expiry: Option<Expiry>,
    ) -> H {
        self.can_expire |= expiry.is_some();
        let column =
            Cells::<H::Cell, _> { id, cells: Vec::new(), function: Rc::new(function), expiry };
        H::from_ticket(self.columns.add(name, Box::new(column)))
    }

    /// Lets the windows among these states be read back with their own, which are like `per_window`.
    pub(crate) fn expect_windows(&mut self, per_window: &Self) -> Result<(), Error> {
        self.window_columns = per_window.blank_columns();
        if per_window.can_expire {
            return Err(Error::invalid(
                "state of a window goes with it, and cannot have a time to live",
            ));
        }
        Ok(())
    }

    pub(super) fn blank_columns(&self) -> Vec<BoxedColumn> {
        self.columns.iter().map(|(.., column)| column.blank()).collect()
    }

    #[inline]
    pub(crate) fn has_columns(&self) -> bool {
        self.columns.names().next().is_some()
    }

    #[inline]
    pub(super) fn columns<const N: usize>(
        &mut self,
        tickets: [Ticket; N],
    ) -> Result<([&mut BoxedColumn; N], usize), Error> {
        #[cold]
        fn misuse() -> Error {
            Error::invalid(
                "a state handle was used twice in one `get`, or outside the operator instance \
                 whose opener declared it, or for a key's state where it is a window's",
            )
        }
        Ok((self.columns.get_many(tickets).ok_or_else(misuse)?, self.current as usize))
    }
}

impl<K> CurrentKey<K> {
    pub(crate) fn new() -> Self {
        Self { table: KeyTable::new(), current: 0, touched: Vec::new(), pinned: 0, backing: None }
    }
}

impl<K> Deref for CurrentKey<K> {
    type Target = K;

    #[inline]
    fn deref(&self) -> &K {
        self.table.key(self.current).expect("a key keeps its slot during a callback")
    }
}

impl<K: fmt::Debug> fmt::Debug for CurrentKey<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<K: fmt::Display> fmt::Display for CurrentKey<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<K: Key> AllKeys<K> {
    /// Calls `visit` for each key that has something in the state, or in one of a tuple of states.
    /// The order is unspecified.
    #[doc(alias = "applyToKeyedState")]
    pub fn for_each<H: StateHandles>(
        &mut self,
        handles: H,
        visit: impl FnMut(&K, H::View<'_>) -> Result,
    ) -> Result {
        Table(&mut self.key, &mut self.states, &mut self.timers).for_each(handles, visit)
    }
}
