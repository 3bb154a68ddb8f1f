//! Pairs each request with one reply that has its id and is close to it in time.
//!
//! Requests and replies are lines `id time text`, with times in epoch milliseconds, and a pair is
//! written as `id request_text reply_text`. Every other line is printed with a label: `unanswered`
//! or `unasked` once its time is up, or `late request` or `late reply` if it is too far out of order.

use std::time::Duration;

use clap::Parser;
use hurtig::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "a 1000 ping\nb 2000 hello\nc 3000 anyone";
const SAMPLE_REPLIES: &str = "a 1500 pong\nd 4000 surprise\nb 30000 sorry";

/// Pairs requests with replies, both lines `id epoch_millis text`, and prints those left over.
#[derive(Parser)]
struct Args {
    /// Replies, at any address that --input takes [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    replies: Option<Address>,
    /// How far apart a request and its reply may be
    #[arg(long, value_name = "MILLIS", default_value_t = 10_000)]
    timeout: u64,
    /// How far a line may be behind the latest before it
    #[arg(long, value_name = "MILLIS", default_value_t = 5_000)]
    out_of_order: u64,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

/// An id, a time and a text.
type Message = (String, Timestamp, String);

/// The two inputs are treated alike, because either may be read first.
#[derive(Clone, Copy)]
struct Side {
    waiting: ListState<Message>,
    unmatched: SideOutput<Message>,
    late: SideOutput<Message>,
}

struct TimeoutJoin {
    requests: Side,
    replies: Side,
    timeout: u64,
    deadlines: Timers,
}

impl TimeoutJoin {
    /// Returns the text of the message and that of its partner, if one is waiting.
    fn pair(
        &self,
        message: Message,
        (own, other): (Side, Side),
        ctx: &mut KeyedContext<String>,
    ) -> Result<Option<(String, String)>> {
        let time = message.1;
        if time <= ctx.time.watermark() {
            ctx.side_outputs.collect(own.late, message);
            return Ok(None);
        }
        let (mut waiting, mut partners) = ctx.state.get((own.waiting, other.waiting))?;
        let mut rest = partners.take()?;
        let partner = rest.extract_if(.., |other| other.1.abs_diff(time) <= self.timeout).next();
        partners.update(rest);
        if let Some(partner) = partner {
            return Ok(Some((message.2, partner.2)));
        }
        ctx.timers.register(self.deadlines, time.saturating_add_unsigned(self.timeout));
        waiting.push(message);
        Ok(None)
    }
}

impl KeyedCoProcessFunction<String, Message, Message> for TimeoutJoin {
    type Out = String;

    fn process_element1(
        &mut self,
        request: Message,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<String>,
    ) -> Result {
        let pair = self.pair(request, (self.requests, self.replies), ctx)?;
        out.collect_all(pair.map(|(request, reply)| format!("{} {request} {reply}", ctx.key)));
        Ok(())
    }

    fn process_element2(
        &mut self,
        reply: Message,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<String>,
    ) -> Result {
        let pair = self.pair(reply, (self.replies, self.requests), ctx)?;
        out.collect_all(pair.map(|(reply, request)| format!("{} {request} {reply}", ctx.key)));
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<String>,
        _: &mut Collector<String>,
    ) -> Result {
        for side in [self.requests, self.replies] {
            let mut waiting = ctx.state.get(side.waiting)?;
            for message in waiting.take()? {
                if message.1.saturating_add_unsigned(self.timeout) <= timer.time {
                    ctx.side_outputs.collect(side.unmatched, message);
                } else {
                    waiting.push(message);
                }
            }
        }
        Ok(())
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let labels = ["unanswered", "unasked", "late request", "late reply"];
    let outputs = labels.map(|label| env.side_output::<Message>(label));

    let strategy =
        WatermarkStrategy::bounded_out_of_orderness(Duration::from_millis(args.out_of_order));
    let by_id = |messages: Stream<Message>| {
        messages
            .assign_timestamps_and_watermarks(strategy.clone(), |&(_, time, _)| time)
            .key_by_ref(|(id, ..)| id)
    };
    let requests = args.io.read(&env, SAMPLE, fields);
    let replies =
        args.io.other_input(&args.replies, SAMPLE_REPLIES).named("Replies").read(&env, fields);
    let pairs = by_id(requests).connect(by_id(replies)).process("join", move |rt| {
        let [unanswered, unasked, late_request, late_reply] = outputs;
        let (requests, replies) = (rt.list_state("requests")?, rt.list_state("replies")?);
        Ok(TimeoutJoin {
            requests: Side { waiting: requests, unmatched: unanswered, late: late_request },
            replies: Side { waiting: replies, unmatched: unasked, late: late_reply },
            timeout: args.timeout,
            deadlines: rt.event_time_timers("deadlines")?,
        })
    });
    for (output, label) in outputs.into_iter().zip(labels) {
        let lines = pairs.side_output(output).map(|(id, time, text)| format!("{id} {time} {text}"));
        lines.print_labeled(label);
    }
    args.io.write(pairs);

    env.execute("timeout_join")?;
    Ok(())
}
