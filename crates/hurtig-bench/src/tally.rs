//! A sink that tallies within each instance, and hands in its figures as accumulators.

use hurtig::{JobResult, accumulator::LongCounter, prelude::*};
use yardstick::tally::{Row, Tally};

/// The workloads that count their outputs themselves do so under this name.
pub const COUNTED: &str = "counted";

/// What a workload gives to the sink.
pub trait Output: Send + 'static {
    /// Adds its rows.
    fn add_to(self, tally: &mut Tally);
}

impl Output for Row {
    #[inline]
    fn add_to(self, tally: &mut Tally) {
        tally.add(self);
    }
}

/// Where a job's result has the figures of its sink.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    outputs: Counter,
    checksum: Counter,
}

struct TallySink {
    tally: Tally,
    total: Total,
}

impl<T: Output> SinkFunction<T> for TallySink {
    fn invoke(&mut self, output: T, _: &mut Context) -> Result {
        output.add_to(&mut self.tally);
        Ok(())
    }

    fn flush(&mut self, ctx: &mut Context) -> Result {
        let Tally { outputs, checksum } = std::mem::take(&mut self.tally);
        ctx.accumulators.add(self.total.outputs, outputs.cast_signed());
        ctx.accumulators.add(self.total.checksum, checksum.cast_signed());
        Ok(())
    }
}

/// Adds the sink.
pub fn sink<T: Output>(env: &Environment, outputs: Stream<T>) -> Total {
    let total = Total { outputs: env.counter("outputs"), checksum: env.counter("checksum") };
    outputs.add_sink("tally", move |_| Ok(TallySink { tally: Tally::default(), total }));
    total
}

/// The figures of all its instances.
pub fn read(result: &JobResult, total: Total) -> Result<Tally> {
    let outputs = result.accumulator(total.outputs);
    if let Ok(counted) = result.accumulator_named::<LongCounter>(COUNTED)
        && counted != outputs
    {
        return Err(format!("the accumulator counted {counted} of {outputs} outputs").into());
    }
    Ok(Tally {
        outputs: outputs.cast_unsigned(),
        checksum: result.accumulator(total.checksum).cast_unsigned(),
    })
}
