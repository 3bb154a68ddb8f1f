//! State that belongs to one window of a key, and not to the key.

use std::mem;

use super::{KeyedStates, Reader, StateId, Stored, Writer, column::BoxedColumn};
use crate::basics::error::Error;

/// Once the window has fired, a column with one cell for each state that was declared per window.
#[derive(Default)]
#[expect(clippy::box_collection, reason = "every window has this, and few have state")]
pub(crate) struct WindowState(Option<Box<Vec<BoxedColumn>>>);

impl WindowState {
    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        self.0.is_none()
    }

    /// Puts the cells where the window's function finds them. A second call takes them back.
    #[inline]
    pub(crate) fn swap_with(&mut self, shown: &mut KeyedStates) {
        if shown.has_columns() {
            let own = self.0.get_or_insert_with(|| Box::new(shown.blank_columns()));
            own.iter_mut().zip(shown.columns.values_mut()).for_each(|(a, b)| mem::swap(a, b));
        }
    }
}

impl Stored for WindowState {
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let columns = self.0.iter_mut().flat_map(|columns| columns.iter_mut());
        let used: Vec<_> = columns.filter(|column| !column.is_empty(0)).collect();
        writer.each(used.into_iter(), |writer, column| {
            writer.sequence(2);
            writer.put(&column.id().0)?;
            column.write(0, writer)
        })
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let mut state = Self::default();
        for _ in 0..reader.sequence()? {
            reader.sequence()?;
            let id = StateId(reader.take()?);
            let blanks =
                || Box::new(reader.window_columns.iter().map(|column| column.blank()).collect());
            let column =
                state.0.get_or_insert_with(blanks).iter_mut().find(|column| column.id() == id);
            reader.state(id, |reader| {
                column.map_or(Ok(false), |column| column.read(0, reader).map(|()| true))
            })?;
        }
        Ok(state)
    }
}
