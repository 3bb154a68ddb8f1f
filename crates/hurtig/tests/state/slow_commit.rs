//! A sink whose server is down must not let the job stage output without end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use hurtig::{Sink, prelude::*};

use crate::support::*;

/// While it is down, one of its phases waits.
struct Waiter {
    phase: &'static str,
    is_down: Arc<AtomicBool>,
}

impl Waiter {
    fn pass(&self, phase: &str) -> Result {
        wait_until("the server is back", || phase != self.phase || !self.is_down.load(SeqCst));
        Ok(())
    }
}

impl Sink<u8> for Waiter {
    type Writer = Consume<fn(u8) -> Result>;
    type Transaction = ();

    fn open(&self, _: &mut RuntimeContext) -> Result<Self::Writer> {
        Ok(Consume(|_| Ok(())))
    }

    fn sync(&self, _: &[()]) -> Result {
        self.pass("sync")
    }

    fn commit(&self, _: Vec<()>, _: CheckpointId) -> Result {
        self.pass("commit")
    }
}

#[test]
fn the_job_stands_still_while_a_sink_waits_even_if_its_input_has_ended() {
    for phase in ["sync", "commit"] {
        let (scratch, is_down) = (Scratch::new(), Arc::new(AtomicBool::new(true)));
        let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        env.from_elements([1]).sink_to("out", Waiter { phase, is_down: Arc::clone(&is_down) });
        let read = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&read);
        let count =
            move |_| (thread::sleep(Duration::from_millis(1)), counter.fetch_add(1, SeqCst));
        env.generate_endless(|_, _| 0_u64..).map(count).discard();
        let job = start(env);

        let (mut last, mut since) = (0, Instant::now());
        wait_until("the job stands still", || {
            if std::mem::replace(&mut last, read.load(SeqCst)) != last {
                since = Instant::now();
            }
            last > 0 && since.elapsed() > Duration::from_millis(500)
        });
        is_down.store(false, SeqCst);
        wait_until("it goes on", || read.load(SeqCst) > last);
        cancel(job);
    }
}
