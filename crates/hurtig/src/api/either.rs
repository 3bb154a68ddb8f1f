//! Records of two kinds in one stream.

use serde::{Deserialize, Serialize};

use super::Stream;
use crate::functions::{SideOutput, SideOutputInfo};

/// A record of one of two streams: for [`Stream::separate`], and as the assigner, trigger, evictor
/// and late output of [`CoWindowedStreams`](super::CoWindowedStreams) see it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Either<L, R> {
    /// Of the first stream.
    Left(L),
    /// Of the second stream.
    Right(R),
}

impl<T: Send + 'static> Stream<T> {
    /// Sends each record to one of two streams, or to neither, without a copy. For more than two,
    /// use [side outputs](SideOutput).
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let (evens, odds) = env.from_elements(0..5).separate(|n| match n {
    ///     0 => None,
    ///     n if n % 2 == 0 => Some(Either::Left(n)),
    ///     n => Some(Either::Right(n.to_string())),
    /// });
    /// let (evens, odds) = (evens.collect(), odds.collect());
    /// env.execute("numbers")?;
    /// assert_eq!(evens.take(), [2, 4]);
    /// assert_eq!(odds.take(), ["1", "3"]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "split", alias = "partition_map")]
    #[track_caller]
    pub fn separate<L: Send + 'static, R: Send + 'static>(
        self,
        choose: impl Fn(T) -> Option<Either<L, R>> + Send + Sync + 'static,
    ) -> (Stream<L>, Stream<R>) {
        let info = SideOutputInfo::of::<R>();
        let side = SideOutput::new(self.inlet.plan.borrow_mut().side_outputs.add("right", info));
        let lefts = self.each("Separate", move |record, ctx, out| {
            match choose(record) {
                Some(Either::Left(left)) => out.collect(left),
                Some(Either::Right(right)) => ctx.side_outputs.collect(side, right),
                None => {}
            }
            Ok(())
        });
        let rights = lefts.side_output(side);
        (lefts, rights)
    }
}
