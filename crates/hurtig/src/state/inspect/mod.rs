//! Reading stored state without its types.
//!
//! A [`Walk`] takes a row apart into [`Item`]s, which an [`Object`] spells as JSON. A checkpoint's
//! rows are there already. For a key in a running job's memory, an [`Excerpt`] is written first.

mod excerpt;
mod layout;
mod look_up;
mod object;
mod report;
mod walk;

pub(super) use excerpt::{Excerpt, MAX_ELEMENTS};
pub use layout::StateKind;
pub(crate) use layout::{Described, Schema};
pub(crate) use object::Object;
pub(super) use report::Report;
pub(crate) use walk::{Item, PageRef, Part, Visit, Walk};
