//! What travels on timely's channels.

use serde::{Deserialize, Serialize};
use timely::{
    communication::Push,
    dataflow::channels::{Message, Stamp, pushers::exchange::Distributor},
};

use crate::flow::AnyBatch;

#[derive(Serialize, Deserialize)]
pub(super) enum Parcel {
    Notice(Notice),
    /// Records that have been through their [`Codec`](crate::flow::Codec).
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Moves between threads as it is.
    #[serde(skip)]
    Records(Box<dyn AnyBatch>),
}

/// Every sender gives every receiver each notice once, in this order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Notice {
    /// All that the sources held at the start has been sent.
    CaughtUp,
    /// All has been sent. This is a message, and not an empty frontier, so that a stage can end
    /// and emit its last results while other sources go on.
    End,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    /// Where the sender was. Timely's stamp on the message may be earlier.
    pub(super) position: super::stamp::Stamp,
    pub(super) sender: usize,
    pub(super) worker: usize,
    pub(super) parcel: Parcel,
}

/// Timely's container. All in one are for the same worker.
pub(super) type Post = Vec<Envelope>;

/// A parcel, with the index of the input and of the instance that it came from.
pub(super) struct Arrival {
    pub(super) input: usize,
    pub(super) sender: usize,
    pub(super) parcel: Parcel,
}

/// Hands each container to the worker that its parcels are for.
pub(super) struct ByAddress;

impl Distributor<Post> for ByAddress {
    fn partition<T: Clone, P: Push<Message<T, Post>>>(
        &mut self,
        post: &mut Post,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        if let Some(&Envelope { worker, .. }) = post.first() {
            Message::push_at(post, stamp.clone(), &mut pushers[worker]);
        }
    }

    fn flush<T: Clone, P: Push<Message<T, Post>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}
