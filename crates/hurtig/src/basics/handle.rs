//! Typed handles, and the registries of named things that they refer to.

use std::sync::atomic::{AtomicU64, Ordering};

/// Unique within the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(u64);

impl Id {
    pub(crate) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// An entry of a list: its index, and the id that proves that it is the entry meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) id: Id,
    pub(crate) index: usize,
}

/// Named things that handles refer to, in the order in which they were declared.
#[derive(Clone, Debug)]
pub(crate) struct Registry<T> {
    entries: Vec<Entry<T>>,
}

#[derive(Clone, Debug)]
struct Entry<T> {
    id: Id,
    name: String,
    value: T,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { entries: Vec::new() }
    }
}

impl<T> Registry<T> {
    pub(crate) fn add(&mut self, name: &str, value: T) -> Ticket {
        let id = Id::fresh();
        self.entries.push(Entry { id, name: name.to_owned(), value });
        Ticket { id, index: self.entries.len() - 1 }
    }

    /// `None` if the ticket is from another registry.
    #[inline]
    pub(crate) fn get(&self, ticket: Ticket) -> Option<&T> {
        self.entries.get(ticket.index).filter(|entry| entry.id == ticket.id).map(|e| &e.value)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut T> {
        let entry = self.entries.get_mut(ticket.index).filter(|entry| entry.id == ticket.id);
        entry.map(|entry| &mut entry.value)
    }

    /// Several different entries at once.
    #[inline]
    pub(crate) fn get_many<const N: usize>(&mut self, tickets: [Ticket; N]) -> Option<[&mut T; N]> {
        let entries = self.entries.get_disjoint_mut(tickets.map(|ticket| ticket.index)).ok()?;
        let own = entries.iter().zip(tickets).all(|(entry, ticket)| entry.id == ticket.id);
        own.then(|| entries.map(|entry| &mut entry.value))
    }

    pub(crate) fn name(&self, ticket: Ticket) -> Option<&str> {
        self.get(ticket).map(|_| self.entries[ticket.index].name.as_str())
    }

    pub(crate) fn find(&self, name: &str) -> Option<Ticket> {
        self.iter().find(|(_, own, _)| *own == name).map(|(ticket, ..)| ticket)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Ticket, &str, &T)> {
        let entries = self.entries.iter().enumerate();
        entries.map(|(index, e)| (Ticket { id: e.id, index }, e.name.as_str(), &e.value))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().map(|entry| &mut entry.value)
    }

    /// The same names and tickets, for other values.
    pub(crate) fn map<U>(&self, mut map: impl FnMut(&T) -> U) -> Registry<U> {
        let entry = |e: &Entry<T>| Entry { id: e.id, name: e.name.clone(), value: map(&e.value) };
        Registry { entries: self.entries.iter().map(entry).collect() }
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.entries.into_iter().map(|entry| entry.value)
    }
}

/// Declares a handle: a [`Ticket`] with type parameters, which is `Copy` whatever they are.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident<$($param:ident),*>) => {
        $crate::basics::handle::handle!($(#[$doc])* pub struct $name<$($param),*>);
    };
    ($(#[$doc:meta])* $visibility:vis struct $name:ident<$($param:ident),*>) => {
        $(#[$doc])*
        $visibility struct $name<$($param),*>(
            pub(crate) $crate::basics::handle::Ticket,
            std::marker::PhantomData<fn(($($param,)*)) -> ($($param,)*)>,
        );

        impl<$($param),*> $name<$($param),*> {
            pub(crate) fn new(ticket: $crate::basics::handle::Ticket) -> Self {
                Self(ticket, std::marker::PhantomData)
            }
        }

        impl<$($param),*> Clone for $name<$($param),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($param),*> Copy for $name<$($param),*> {}

        $crate::basics::handle::opaque_debug!($name<$($param),*>);
    };
}

/// Implements `Debug` with the type's name alone, for types that hold closures or users' data.
macro_rules! opaque_debug {
    ($($name:ident $(<$($life:lifetime $(,)?)? $($param:ident),*>)?),* $(,)?) => {$(
        impl$(<$($life,)? $($param),*>)? std::fmt::Debug for $name$(<$($life,)? $($param),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

pub(crate) use {handle, opaque_debug};
