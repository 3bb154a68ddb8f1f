//! Rolling aggregates, keyed state and timers.

use hurtig::{prelude::*, scope::KeyedProcess};
use yardstick::spec::RECORDS_PER_MS;

use crate::{
    case::{Case, GROWING, HELD, KEYED, case},
    input::{
        EVERY, Job, Keyed, Record, add, key, millis, per_key, per_pair, per_record, per_run, sparse,
    },
    windows::Count,
};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        case("rolling-sum", KEYED, per_record, |job| sum(job.keyed())),
        case("rolling-max-by", KEYED, per_record, |job| job.keyed().max_by("max", |one| one.value)),
        case("with-state", KEYED, per_run, |job| {
            job.keyed().filter_with_state("count", |seen, _| is_nth(seen.get_or_insert(0)))
        }),
        case("value-state", KEYED, per_run, |job| {
            process(job.keyed(), |rt| {
                let seen = rt.value_state("seen")?;
                step(move |_, ctx| Ok(is_nth(ctx.state.get(seen)?.get_or_insert(0))))
            })
        }),
        case("reducing-state", KEYED, per_run, |job| {
            process(job.keyed(), |rt| {
                let seen = rt.reducing_state("seen", add)?;
                step(move |record, ctx| {
                    let seen = ctx.state.get(seen)?.add(Record { value: 1, ..record }).value;
                    Ok(ends_run(seen as usize))
                })
            })
        }),
        case("aggregating-state", KEYED, per_run, |job| {
            process(job.keyed(), |rt| {
                let seen = rt.aggregating_state("seen", Count::IN_ORDER)?;
                step(move |record, ctx| {
                    let mut seen = ctx.state.get(seen)?;
                    seen.add(&record);
                    Ok(seen.get().is_some_and(|seen| ends_run(seen.value as usize)))
                })
            })
        }),
        case("list-state", GROWING, per_run, |job| list(job.keyed())),
        case("map-state", GROWING, per_run, |job| {
            process(job.keyed(), |rt| {
                let map = rt.map_state("map")?;
                step(move |record, ctx| {
                    let mut map = ctx.state.get(map)?;
                    map.insert(record.value, record)?;
                    Ok(ends_run(map.len()))
                })
            })
        }),
        case("map-state-remove", GROWING, per_pair, |job| {
            // Each entry comes in the first half of the input, and goes in the second.
            let half = job.input.half();
            let twice = job.generate(job.input.records, move |i| half.record(i % half.records));
            process(twice.key_by(key), |rt| {
                let map = rt.map_state("map")?;
                step(move |record, ctx| {
                    let mut map = ctx.state.get(map)?;
                    let known = map.remove(&record.value)?;
                    Ok(known.is_some() || map.insert(record.value, record)?.is_some())
                })
            })
        }),
        case("value-ttl", KEYED, per_record, |job| value_with_ttl(job.timed(), ttl(job))),
        case("value-ttl-processing-time", KEYED, per_record, |job| {
            value_with_ttl(job.keyed(), Ttl::processing_time(millis(20)))
        }),
        case("list-ttl", GROWING, per_record, |job| {
            let ttl = ttl(job);
            process(job.timed(), move |rt| {
                let list = rt.list_state_with_ttl("list", ttl)?;
                step(move |record, ctx| {
                    let mut list = ctx.state.get(list)?;
                    list.push(record);
                    Ok(!list.is_empty())
                })
            })
        }),
        case("map-ttl", GROWING, per_record, |job| {
            let ttl = ttl(job);
            process(job.timed(), move |rt| {
                let map = rt.map_state_with_ttl("map", ttl)?;
                step(move |record, ctx| {
                    Ok(ctx.state.get(map)?.insert(record.value, record)?.is_none())
                })
            })
        }),
        case("timers-event-time", GROWING, per_record, event_timers),
        case("timers-moved", KEYED, per_key, |job| {
            let end = job.input.records as i64;
            process(job.timed(), move |rt| {
                let (due, timers) = (rt.value_state("due")?, rt.event_time_timers("timers")?);
                step(move |record, ctx| {
                    if let Some(old) = ctx.state.get(due)?.replace(end + record.value) {
                        ctx.timers.delete(timers, old);
                    }
                    ctx.timers.register(timers, end + record.value);
                    Ok(false)
                })
            })
        }),
        case("timers-processing-due", KEYED, per_record, |job| processing_timers(job, 0)),
        case("timers-processing-pending", GROWING, per_record, |job| {
            processing_timers(job, 1 << 50)
        }),
        case("keyed-co-process", KEYED, per_pair, |job| {
            let both = job.half().key_by(key).connect(job.half().key_by(key));
            both.process("pair", |rt| Ok(Pair(rt.value_state("waiting")?)))
        }),
        case("keyed-broadcast", KEYED, per_run, |job| {
            let rule = job.env.from_elements([Record { key: 0, value: 0 }]);
            job.keyed().connect(rule.broadcast()).process("rules", |rt| {
                Ok(Rules { rules: rt.broadcast_state("rules")?, seen: rt.value_state("seen")? })
            })
        }),
        case("batch-rolling-sum", HELD, per_key, |job| sum(job.keyed())),
        case("batch-list-state", HELD, per_run, |job| list(job.keyed())),
        case("batch-timers", HELD, per_record, event_timers),
    ]
}

fn ends_run(seen: usize) -> bool {
    seen.is_multiple_of(EVERY as usize)
}

/// Counts a record, and says whether it ends a run.
fn is_nth(seen: &mut usize) -> bool {
    *seen += 1;
    ends_run(*seen)
}

fn sum(records: Keyed) -> Stream<Record> {
    records.sum("sum", |record| &mut record.value)
}

fn list(records: Keyed) -> Stream<Record> {
    process(records, |rt| {
        let list = rt.list_state("list")?;
        step(move |record, ctx| {
            let mut list = ctx.state.get(list)?;
            list.push(record);
            Ok(ends_run(list.len()))
        })
    })
}

/// A quarter of the input is alive at a time.
fn ttl(job: &Job) -> Ttl {
    Ttl::event_time(millis(job.input.records / 4 / RECORDS_PER_MS))
}

fn value_with_ttl(records: Keyed, ttl: Ttl) -> Stream<Record> {
    process(records, move |rt| {
        let last = rt.value_state_with_ttl("last", ttl)?;
        step(move |record, ctx| Ok(ctx.state.get(last)?.set(record.value) != Some(record.value)))
    })
}

/// Each record has a timer of its own, and a quarter of them are pending at a time.
fn event_timers(job: &Job) -> Stream<Record> {
    let delay = job.input.records as i64 / 4;
    process(sparse(job.records(), 0).key_by(key), move |rt| {
        timer_each(rt.event_time_timers("timers")?, delay)
    })
}

fn processing_timers(job: &Job, first: Timestamp) -> Stream<Record> {
    process(job.keyed(), move |rt| timer_each(rt.processing_time_timers("timers")?, first))
}

fn timer_each(timers: Timers, first: Timestamp) -> Result<Step> {
    step(move |record, ctx| {
        ctx.timers.register(timers, first + record.value);
        Ok(false)
    })
}

type Out = Collector<Record>;
type Ctx = KeyedContext<u64>;
type Test = dyn Fn(Record, &mut Ctx) -> Result<bool>;

/// Emits the records that pass a test, and one for each timer. The test is boxed so that the
/// operator is compiled once, at the price of a call for each record.
struct Step(Box<Test>);

fn step(test: impl Fn(Record, &mut Ctx) -> Result<bool> + 'static) -> Result<Step> {
    Ok(Step(Box::new(test)))
}

fn process(
    records: Keyed,
    open: impl Fn(&mut RuntimeContext<KeyedProcess>) -> Result<Step> + Send + Sync + 'static,
) -> Stream<Record> {
    let open: Box<dyn Fn(&mut _) -> _ + Send + Sync> = Box::new(open);
    records.process("step", open)
}

impl KeyedProcessFunction<u64, Record> for Step {
    type Out = Record;

    fn process_element(&mut self, record: Record, ctx: &mut Ctx, out: &mut Out) -> Result {
        if self.0(record, ctx)? {
            out.collect(record);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Ctx, out: &mut Out) -> Result {
        out.collect(Record { key: *ctx.key, value: timer.time });
        Ok(())
    }
}

/// Adds up each two records of a key, from either input.
struct Pair(ValueState<Record>);

impl KeyedCoProcessFunction<u64, Record, Record> for Pair {
    type Out = Record;

    fn process_element1(&mut self, record: Record, ctx: &mut Ctx, out: &mut Out) -> Result {
        let waiting = ctx.state.get(self.0)?;
        match waiting.take() {
            Some(first) => out.collect(add(first, record)),
            None => *waiting = Some(record),
        }
        Ok(())
    }

    fn process_element2(&mut self, record: Record, ctx: &mut Ctx, out: &mut Out) -> Result {
        self.process_element1(record, ctx, out)
    }
}

struct Rules {
    rules: BroadcastState<u64, i64>,
    seen: ValueState<usize>,
}

impl KeyedBroadcastProcessFunction<u64, Record, Record> for Rules {
    type Out = Record;

    fn process_element(&mut self, record: Record, ctx: &mut Ctx, out: &mut Out) -> Result {
        if is_nth(ctx.state.get(self.seen)?.get_or_insert(0)) {
            out.collect_all(ctx.broadcast.get(self.rules).get(&0).map(|_| record));
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        rule: Record,
        ctx: &mut KeyedBroadcastContext<u64>,
        _: &mut Out,
    ) -> Result {
        ctx.broadcast.get_mut(self.rules).insert(rule.key, rule.value);
        Ok(())
    }
}
