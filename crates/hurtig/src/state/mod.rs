//! Keyed state, timers, broadcast state and operator state.
//!
//! Keyed state is a table. Each key that has state owns a *slot*, a row number, and each declared
//! state is a *column* with a cell per slot:
//!
//! ```text
//! hash ──index──▶ slot ──▶ keys[slot]
//!                      ──▶ column "last"[slot], column "seen"[slot], …
//! ```
//!
//! An operator finds the slots of a whole batch first, so that the cache misses overlap, and a
//! state access is then one array look-up. After the batch, keys whose cells are all empty give
//! their slots back.
//!
//! Both backends are this table. [`backing`] ties it to files, for checkpoints and as a cache.

mod aggregate;
mod backing;
mod broadcast;
mod column;
mod handles;
mod index;
pub(crate) mod inspect;
mod keyed;
mod keys;
mod ledger;
mod list;
mod map;
mod operator;
mod page;
mod page_tree;
mod paged_map;
mod rows;
mod small_map;
mod stored;
mod table;
mod timer_queue;
mod timers;
mod ttl;
mod views;
mod window_state;

pub use aggregate::AggregateFunction;
pub(crate) use backing::row_of;
pub use broadcast::{BroadcastMap, BroadcastState, BroadcastStates, ReadOnlyBroadcastStates};
pub(crate) use column::Cell;
pub use handles::{
    AggregatingState, ExpiringValueState, ListState, MapState, ReducingState, StateHandles,
    ValueState,
};
pub(crate) use handles::{Kind, OwnState};
pub use keyed::{AllKeys, CurrentKey, KeyedStates};
pub(crate) use keys::{KeySlot, KeyTable};
pub(crate) use ledger::{LEAVE_BEHIND, Ledger};
pub use list::List;
pub(crate) use list::ListCell;
pub use map::Map;
pub(crate) use operator::Redistribution;
pub use operator::{OperatorState, OperatorStates};
use page::Pager;
pub(crate) use page::page_key;
pub(crate) use small_map::SmallMap;
pub(crate) use stored::{Migration, Reader, StateId, Stored, Writer};
pub(crate) use table::Table;
pub use timers::{Timer, TimerService, Timers};
pub(crate) use ttl::Expiry;
pub use ttl::Ttl;
use ttl::{NEVER, Refresh};
pub use views::{Aggregating, ExpiringValue, Reducing};
pub(crate) use window_state::WindowState;
