//! A sink that tallies within each instance, and hands in its figures as accumulators.

use hurtig::{JobResult, accumulator::LongCounter, prelude::*};
use yardstick::tally::{Row, Tally};

/// The workloads that count their outputs themselves do so under this name.
pub(crate) const COUNTED: &str = "counted";

#[derive(Clone, Copy)]
pub(crate) struct Total {
    outputs: Counter,
    checksum: Counter,
}

struct TallySink {
    tally: Tally,
    total: Total,
}

impl SinkFunction<Row> for TallySink {
    fn invoke(&mut self, row: Row, _: &mut Context) -> Result {
        self.tally.add(row);
        Ok(())
    }

    fn flush(&mut self, ctx: &mut Context) -> Result {
        let Tally { outputs, checksum } = std::mem::take(&mut self.tally);
        ctx.accumulators.add(self.total.outputs, outputs.cast_signed());
        ctx.accumulators.add(self.total.checksum, checksum.cast_signed());
        Ok(())
    }
}

pub(crate) fn sink(env: &Environment, rows: Stream<Row>) -> Total {
    let total = Total { outputs: env.counter("outputs"), checksum: env.counter("checksum") };
    rows.add_sink("tally", move |_| Ok(TallySink { tally: Tally::default(), total }));
    total
}

pub(crate) fn read(result: &JobResult, total: Total) -> Result<Tally> {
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
