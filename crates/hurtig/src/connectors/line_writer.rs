//! Records as lines of text, for every sink that writes them.

use std::fmt::{self, Display, Write};

use crate::{CheckpointId, Context, OperatorStates, Result, SinkFunction};

/// Lines are written out once there are this many bytes of them.
pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// Where the lines go.
pub(super) trait Destination {
    /// Takes whole lines.
    fn write(&mut self, lines: &[u8]) -> Result;

    fn snapshot_state(&mut self, _checkpoint: CheckpointId, _state: &mut OperatorStates) {}

    fn finish(&mut self) -> Result {
        Ok(())
    }
}

/// An instance of a text sink with one destination.
#[derive(Debug)]
pub struct LineWriter<D> {
    prefix: String,
    buffer: String,
    pub(super) destination: D,
}

impl<D> LineWriter<D> {
    pub(super) fn new(prefix: String, destination: D) -> Self {
        Self { prefix, buffer: String::new(), destination }
    }
}

/// Adds the record's `Display` form and a line feed.
#[inline]
pub(super) fn push_line(buffer: &mut String, record: &impl Display) -> fmt::Result {
    write!(buffer, "{record}")?;
    buffer.push('\n');
    Ok(())
}

impl<T: Display, D: Destination + 'static> SinkFunction<T> for LineWriter<D> {
    fn invoke(&mut self, record: T, ctx: &mut Context) -> Result {
        self.buffer.push_str(&self.prefix);
        push_line(&mut self.buffer, &record)?;
        if self.buffer.len() >= BUFFER_BYTES { SinkFunction::<T>::flush(self, ctx) } else { Ok(()) }
    }

    fn flush(&mut self, _: &mut Context) -> Result {
        if !self.buffer.is_empty() {
            self.destination.write(self.buffer.as_bytes())?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn snapshot_state(&mut self, checkpoint: CheckpointId, ctx: &mut Context) -> Result {
        self.destination.snapshot_state(checkpoint, &mut ctx.operator_state);
        Ok(())
    }

    fn finish(&mut self, _: &mut Context) -> Result {
        self.destination.finish()
    }
}
