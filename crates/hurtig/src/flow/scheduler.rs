//! What an operator whose results come later, from other threads, may ask of the runtime.

use std::task::Waker;

/// The runtime's side of an asynchronous operator, which is always the head of its stage.
#[cfg_attr(not(feature = "async-io"), expect(dead_code, reason = "only async I/O asks"))]
pub(crate) trait Scheduler {
    /// Has the runtime ask [`Operator::wants_round`](super::Operator::wants_round) again.
    fn waker(&self) -> &Waker;

    /// Lets the worker's other stages run, until this one is woken or the job stops.
    fn wait(&self);

    /// Whether records may flow, which they may once all operators have opened.
    fn has_begun(&self) -> bool;

    /// While any instance is full, the sources that feed the stage are not read.
    fn set_full(&self, is_full: bool);

    /// Tells the other instances that what this one has emitted so far is all that had to come first.
    fn give_way(&self);

    /// Whether an instance has said so, and all that is emitted from now on comes after its output.
    fn has_way(&self) -> bool;
}
