//! What a callback knows about time.

use std::rc::Rc;

use crate::basics::{
    handle::opaque_debug,
    time::{NO_TIMESTAMP, Now, Timestamp},
};

/// The times of the current record or timer: `ctx.time`.
pub struct Time(pub(crate) Rc<Now>);

opaque_debug!(Time);

impl Time {
    /// The event time of the current record or event-time timer. What the callback emits has it too.
    #[inline]
    pub fn timestamp(&self) -> Option<Timestamp> {
        Some(self.0.timestamp.get()).filter(|&time| time != NO_TIMESTAMP)
    }

    /// No record at or before this time is expected any more. It starts at `i64::MIN`, and is
    /// `i64::MAX` once the input has ended.
    #[doc(alias = "currentWatermark")]
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.0.watermark.get()
    }

    /// The machine's time, which never falls.
    #[doc(alias = "currentProcessingTime")]
    pub fn processing_time(&self) -> Timestamp {
        self.0.clock.now()
    }
}
