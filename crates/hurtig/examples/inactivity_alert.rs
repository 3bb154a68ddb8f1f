//! Reports each time that a device has been silent for too long.
//!
//! It reads lines `device time` and writes lines `device last_time`, with times in epoch
//! milliseconds. When the input ends, every device falls silent. A line that is too far out of order
//! is printed as `late> device time`.

use std::time::Duration;

use clap::Parser;
use hurtig::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "pump 0\nfan 10000\npump 50000\nfan 90000\npump 100000\nfan 20000";

/// Reports each long silence of a device, from lines `device epoch_millis`.
#[derive(Parser)]
struct Args {
    /// The shortest silence to report
    #[arg(long, value_name = "MILLIS", default_value_t = 60_000, value_parser = clap::value_parser!(i64).range(1..))]
    timeout: i64,
    /// How far a line may be behind the latest before it
    #[arg(long, value_name = "MILLIS", default_value_t = 5_000)]
    out_of_order: u64,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

/// A device and a time.
type Heartbeat = (String, Timestamp);

/// A heartbeat arrives before the watermark that says what came before it. If it moved the deadline
/// at once, it would hide the silence that it ends. So it waits in a timer of its own, and since
/// timers fire in order of time, that also sorts the heartbeats.
struct Inactivity {
    timeout: i64,
    heartbeats: Timers,
    deadlines: Timers,
    deadline: ValueState<Timestamp>,
    late: SideOutput<String>,
}

impl KeyedProcessFunction<String, Heartbeat> for Inactivity {
    type Out = String;

    fn process_element(
        &mut self,
        (device, time): Heartbeat,
        ctx: &mut KeyedContext<String>,
        _: &mut Collector<String>,
    ) -> Result {
        if time <= ctx.time.watermark() {
            ctx.side_outputs.collect(self.late, format!("{device} {time}"));
        } else {
            ctx.timers.register(self.heartbeats, time);
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<String>,
    ) -> Result {
        let deadline = ctx.state.get(self.deadline)?;
        if timer.is_from(self.deadlines) {
            deadline.take_if(|deadline| *deadline == timer.time);
            out.collect(format!("{} {}", ctx.key, timer.time - self.timeout));
            return Ok(());
        }
        let too_large = || format!("the time {} of `{}` is too large", timer.time, ctx.key);
        let next = timer.time.checked_add(self.timeout).ok_or_else(too_large)?;
        if let Some(met) = deadline.replace(next).filter(|&deadline| timer.time < deadline) {
            ctx.timers.delete(self.deadlines, met);
        }
        ctx.timers.register(self.deadlines, next);
        Ok(())
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let (timeout, late) = (args.timeout, env.side_output("late"));

    let disorder = Duration::from_millis(args.out_of_order);
    let alerts = args
        .io
        .read(&env, SAMPLE, fields::<Heartbeat>)
        .assign_timestamps_and_watermarks(
            WatermarkStrategy::bounded_out_of_orderness(disorder),
            |&(_, time)| time,
        )
        .key_by_ref(|(device, _)| device)
        .process("inactivity", move |rt| {
            Ok(Inactivity {
                timeout,
                heartbeats: rt.event_time_timers("heartbeats")?,
                deadlines: rt.event_time_timers("deadlines")?,
                deadline: rt.value_state("deadline")?,
                late,
            })
        });
    alerts.side_output(late).print_labeled("late");
    args.io.write(alerts);

    env.execute("inactivity_alert")?;
    Ok(())
}
