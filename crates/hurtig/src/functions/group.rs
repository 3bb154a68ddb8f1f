//! Functions that get all the records of a key at once, when a bounded stream has ended.

use super::{Collector, Context, lifecycle};
use crate::{basics::error::Result, spill::Group};

/// Gets each key's records. It is applied by
/// [`GroupedStream::process`](crate::GroupedStream::process), and with the key `()` by
/// [`Stream::process_partition`](crate::Stream::process_partition).
#[doc(alias = "RichGroupReduceFunction", alias = "RichMapPartitionFunction")]
pub trait GroupFunction<K, T>: 'static {
    /// What it emits.
    type Out: Send + 'static;

    /// Handles one key. It need not read all the records.
    fn process_group(
        &mut self,
        key: K,
        records: &mut Group<T>,
        ctx: &mut Context,
        out: &mut Collector<Self::Out>,
    ) -> Result;

    lifecycle!(Self::Out);
}

/// Gets each key's records from two streams. It is applied by
/// [`EquiJoined::process_co_group`](crate::EquiJoined::process_co_group).
#[doc(alias = "RichCoGroupFunction")]
pub trait CoGroupFunction<K, L, R>: 'static {
    /// What it emits.
    type Out: Send + 'static;

    /// Handles one key, which at least one of the streams has.
    fn co_group(
        &mut self,
        key: K,
        left: &mut Group<L>,
        right: &mut Group<R>,
        ctx: &mut Context,
        out: &mut Collector<Self::Out>,
    ) -> Result;

    lifecycle!(Self::Out);
}
