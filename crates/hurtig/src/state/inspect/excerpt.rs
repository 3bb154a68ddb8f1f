//! The start of a state that is in memory, written as it would be stored, but without pages.
//!
//! Writing it changes nothing, and costs little however large the state is.

use std::ops::ControlFlow;

use crate::{
    basics::{codec::FixedEncoder, error::Error, time::Timestamp},
    state::{
        Writer,
        page_tree::{Content, Pages},
    },
};

/// How many elements of a state a look-up shows.
pub(in crate::state) const MAX_ELEMENTS: usize = 1_000;

/// How far it searches for those among expired ones.
const MAX_EXPIRED: usize = 200_000;
pub(super) const MAX_LOADED_PAGES: usize = 256;

#[derive(Default)]
pub(in crate::state) struct Excerpt {
    /// Values with stamps up to this have expired.
    cutoff: Option<Timestamp>,
    written: usize,
    expired: usize,
    loaded_pages: usize,
    is_full: bool,
    /// How many elements have been left out. Some of those may have expired.
    pub(in crate::state) omitted: usize,
}

/// Takes the elements of one sequence for as long as there is room.
pub(in crate::state) struct Picker<'a, 'b> {
    writer: &'a mut Writer<'b>,
    /// The stamp of each that it has taken.
    stamps: Vec<Timestamp>,
    expired: usize,
}

impl Excerpt {
    /// Leaves in `encoder` what `write` writes, or nothing if even the start is over its limit.
    /// Returns how many elements are left out.
    pub(in crate::state) fn write(
        encoder: &mut FixedEncoder,
        cutoff: Option<Timestamp>,
        write: impl FnOnce(&mut Writer<'_>) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        encoder.bytes().clear();
        let mut excerpt = Self { cutoff, ..Self::default() };
        match write(&mut Writer { encoder, pages: None, excerpt: Some(&mut excerpt) }) {
            Err(_) if encoder.take_overflow() => {
                encoder.bytes().clear();
                Ok(1)
            }
            outcome => outcome.map(|()| excerpt.omitted),
        }
    }
}

impl Writer<'_> {
    /// Writes a sequence of those of `length` elements that `offer` finds room for, and returns
    /// their stamps.
    pub(in crate::state) fn pick(
        &mut self,
        length: usize,
        offer: impl FnOnce(&mut Picker<'_, '_>) -> ControlFlow<Option<Error>>,
    ) -> Result<Vec<Timestamp>, Error> {
        let start = self.encoder.bytes().len();
        let mut picker = Picker { writer: self, stamps: Vec::new(), expired: 0 };
        if let ControlFlow::Break(Some(error)) = offer(&mut picker) {
            return Err(error);
        }
        picker.excerpt().omitted += length - picker.stamps.len() - picker.expired;
        let stamps = picker.stamps;
        let elements = self.encoder.bytes().split_off(start);
        self.sequence(stamps.len());
        self.encoder.bytes().extend(elements);
        Ok(stamps)
    }
}

/// Each method breaks when there is no more room, or with an error.
impl Picker<'_, '_> {
    pub(in crate::state) fn offer(
        &mut self,
        stamp: Timestamp,
        write: impl FnOnce(&mut Writer<'_>) -> Result<(), Error>,
    ) -> ControlFlow<Option<Error>> {
        let excerpt = self.excerpt();
        if excerpt.is_full || excerpt.written >= MAX_ELEMENTS || excerpt.expired >= MAX_EXPIRED {
            return ControlFlow::Break(None);
        } else if excerpt.cutoff.is_some_and(|cutoff| stamp <= cutoff) {
            excerpt.expired += 1;
            self.expired += 1;
            return ControlFlow::Continue(());
        }
        let (omitted, start) = (excerpt.omitted, self.writer.encoder.bytes().len());
        match write(self.writer) {
            Ok(()) => {
                self.excerpt().written += 1;
                self.stamps.push(stamp);
                ControlFlow::Continue(())
            }
            Err(_) if self.writer.encoder.take_overflow() => {
                self.writer.encoder.bytes().truncate(start);
                (self.excerpt().is_full, self.excerpt().omitted) = (true, omitted);
                ControlFlow::Break(None)
            }
            Err(error) => ControlFlow::Break(Some(error)),
        }
    }

    /// Shows `offer` each page, and then the part that is in the row.
    pub(in crate::state) fn offer_pages<C: Content>(
        &mut self,
        (pages, own): (&Pages<C>, &C),
        offer: impl Fn(&mut Self, &C) -> ControlFlow<Option<Error>>,
    ) -> ControlFlow<Option<Error>> {
        let mut loads = MAX_LOADED_PAGES - self.excerpt().loaded_pages;
        let offered = pages.peek(&mut loads, &mut |content| offer(self, content));
        self.excerpt().loaded_pages = MAX_LOADED_PAGES - loads;
        offered?;
        offer(self, own)
    }

    fn excerpt(&mut self) -> &mut Excerpt {
        self.writer.excerpt.as_mut().expect("only an excerpt picks")
    }
}
