//! What becomes of a record that is too late for its window or join.

use std::{mem, sync::Arc};

use serde::Serialize;

use crate::functions::{InstanceInfo, KeyedContext, Oddity, SideOutput};

/// How much of a record a log line or an error shows.
const SAMPLE_CHARS: usize = 200;

/// Sends late records to their side output if that is read, and else counts them.
pub(crate) struct Late<T> {
    output: Option<SideOutput<T>>,
    dropped: u64,
    sample: String,
    instance: Arc<InstanceInfo>,
}

impl<T: Serialize + Send + 'static> Late<T> {
    pub(crate) fn new(output: Option<SideOutput<T>>, instance: &Arc<InstanceInfo>) -> Self {
        Self { output, dropped: 0, sample: String::new(), instance: Arc::clone(instance) }
    }

    #[cold]
    pub(super) fn take<K>(&mut self, record: T, ctx: &mut KeyedContext<K>) {
        if let Some(output) = self.output.filter(|&output| ctx.side_outputs.is_read(output)) {
            self.instance.meter.late_set_aside.add(1);
            return ctx.side_outputs.collect(output, record);
        }
        if self.dropped == 0 {
            let (time, watermark) = (ctx.time.0.timestamp.get(), ctx.time.watermark());
            self.sample =
                format!("{} at {time}, with the watermark at {watermark}", sample(&record));
        }
        self.dropped += 1;
    }

    /// Adds what has been dropped to the job's count.
    pub(super) fn report(&mut self) {
        if self.dropped > 0 {
            self.instance
                .count(Oddity::Late, mem::take(&mut self.dropped), || mem::take(&mut self.sample));
        }
    }
}

/// The start of a record, as JSON.
pub(super) fn sample(record: &impl Serialize) -> String {
    let json = serde_json::to_string(record).unwrap_or_else(|_| "a record".to_owned());
    json.chars().take(SAMPLE_CHARS).collect()
}
