//! Records that a function rejected.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Collector, Context, SideOutput};
use crate::basics::{
    error::{BoxError, Error, Result},
    place::Place,
};

/// A record that a function rejected, and why.
///
/// It displays as place, error and record, separated by tabs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetter<T> {
    /// The record as it arrived.
    pub record: T,
    /// The error, with its causes.
    pub error: String,
    /// Where the record came from, if that is known.
    pub place: Option<Place>,
}

impl<T: Send + 'static> SideOutput<DeadLetter<T>> {
    /// Sends the current record here if the job reads this output, and else returns the error.
    #[cold]
    pub fn reject<Out: Send + 'static>(
        self,
        record: T,
        error: BoxError,
        ctx: &mut Context,
        out: &Collector<Out>,
    ) -> Result {
        if !ctx.side_outputs.is_read(self) {
            return Err(error);
        }
        ctx.side_outputs.instance.meter.dead_letters.add(1);
        let error = Error::from(error).to_string();
        ctx.side_outputs.collect(self, DeadLetter { record, error, place: out.place() });
        Ok(())
    }
}

impl<T: fmt::Display> fmt::Display for DeadLetter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place.as_ref().map_or_else(|| "-".to_owned(), Place::to_string);
        write!(f, "{place}\t{}\t{}", self.error.replace(['\t', '\n', '\r'], " "), self.record)
    }
}
