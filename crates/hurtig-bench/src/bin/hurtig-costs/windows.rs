//! Windows and joins in time. They are a fixed share of the input, and so grow with it.
//!
//! No function here looks at more than one of a window's records. Whatever grows with the size of
//! a window is the engine's cost.

use std::iter::repeat_n;

use hurtig::{
    prelude::*,
    window::{
        ContinuousTrigger, CountEvictor, CountTrigger, DeltaTrigger, PurgingTrigger, TimeEvictor,
        Trigger,
    },
};
use yardstick::spec::RECORDS_PER_MS;

use crate::{
    case::{Case, GROWING, HELD, KEYED, MOVED, SAVED, case},
    input::{
        EVERY, Input, Job, Keyed, Record, add, dense, key, millis, per_pair, per_record, per_run,
        sparse,
    },
};

/// The tumbling windows in the input.
const WINDOWS: u64 = 4;
/// The sliding windows that a record is in.
const OVERLAP: u64 = 4;
/// The gap of the sessions whose records come in blocks, the newest first.
const SHORT_GAP: u64 = 64;
const BLOCK: u64 = 4 * SHORT_GAP;

pub(crate) fn cases() -> Vec<Case> {
    vec![
        case("tumbling-reduce", KEYED, per_tumbling, |job| tumbling(job).reduce("sum", add)),
        case("tumbling-aggregate", KEYED, per_tumbling, |job| count(tumbling(job))),
        case("tumbling-whole", GROWING, per_tumbling, |job| whole(tumbling(job))),
        case("tumbling-process", GROWING, per_tumbling, |job| {
            tumbling(job).process("fired", |rt| Ok(Fired(rt.per_window(|rt| rt.value_state("n"))?)))
        }),
        case("tumbling-processing-time", KEYED, per_record, |job| {
            unpack(count(job.keyed().window(TumblingWindows::of(millis(20)).processing_time())))
        }),
        case("sliding-commutative", KEYED, per_sliding, |job| {
            sliding(job).aggregate("count", Count { is_commutative: true })
        }),
        case("sliding-aggregate", KEYED.slow(), per_sliding, |job| count(sliding(job))),
        case("sliding-whole", GROWING.slow(), per_sliding, |job| whole(sliding(job))),
        case("session-aggregate", KEYED, per_session, |job| count(sessions(job))),
        case("session-whole", GROWING, per_session, |job| whole(sessions(job))),
        case("session-dynamic-gap", KEYED, per_session, |job| {
            let gap = millis(gap(job.input));
            count(job.timed().window(SessionWindows::with_dynamic_gap(move |_: &Record| gap)))
        }),
        case("session-processing-time", KEYED, per_record, |job| {
            let sessions = SessionWindows::with_gap(millis(20)).processing_time();
            unpack(count(job.keyed().window(sessions)))
        }),
        case(
            "session-many-open",
            GROWING,
            |input| sessions_of(input, 1, 1),
            |job| {
                let records = sparse(job.records(), size(job.input)).key_by(key);
                count(records.window(SessionWindows::with_gap(millis(1))))
            },
        ),
        case(
            "session-newest-first",
            GROWING,
            |input| sessions_of(input, 1, SHORT_GAP),
            |job| {
                let (input, all) = (job.input, job.input.records);
                let records = job.generate(all, move |i| input.record((all - 1 - i) ^ (BLOCK - 1)));
                let sessions = SessionWindows::with_gap(millis(SHORT_GAP));
                whole(sparse(records, all).key_by(key).window(sessions))
            },
        ),
        case("count-window", KEYED, per_run, |job| count(job.keyed().count_window(EVERY))),
        case("count-window-whole", KEYED, per_run, |job| whole(job.keyed().count_window(EVERY))),
        case("count-window-sliding", GROWING.slow(), per_run, |job| {
            whole(job.keyed().sliding_count_window(size(job.input) / 4, EVERY))
        }),
        case("trigger-count", GROWING.slow(), per_run, |job| whole(global(job.keyed()))),
        case("trigger-continuous", KEYED, per_record, |job| {
            let early = ContinuousTrigger::event_time(millis(span(job.input) / OVERLAP));
            unpack(count(tumbling(job).trigger(PurgingTrigger::of(early))))
        }),
        case(
            "trigger-delta",
            KEYED,
            |input| input.count_nth(|n| n > 1),
            |job| {
                let moved = DeltaTrigger::of(0.0, |a: &Record, b| a.value.abs_diff(b.value) as f64);
                count(job.keyed().window(GlobalWindows).trigger(moved))
            },
        ),
        case("evictor-count", GROWING, per_tumbling, |job| {
            count(tumbling(job).evictor(CountEvictor::of(EVERY)))
        }),
        case("evictor-time", GROWING.slow(), per_run, |job| {
            whole(global(job.timed()).evictor(TimeEvictor::of(millis(span(job.input) / 4))))
        }),
        case("allowed-lateness", GROWING, per_window_and_straggler, |job| {
            whole(with_stragglers(job).allowed_lateness(millis(2 * size(job.input))))
        }),
        case("late-output", KEYED, per_window_and_straggler, |job| {
            let late = job.env.side_output("late");
            let counts = count(with_stragglers(job).late_output(late));
            counts.side_output(late).union(counts)
        }),
        case("window-all", MOVED, |_| WINDOWS, |job| count(window_all(job))),
        case("window-all-whole", SAVED, |_| WINDOWS, |job| whole(window_all(job))),
        case("window-join", GROWING, |input| input.records - WINDOWS * input.keys, window_join),
        case(
            "window-co-group",
            GROWING,
            |input| per_tumbling(input.half()),
            |job| {
                let side = || dense(job.half()).key_by(key);
                let windows = TumblingWindows::of(millis(span(job.input.half())));
                side().window_with(side(), windows).co_group("count", |&key, _, left, right| {
                    [Record { key, value: (left.len() + right.len()) as i64 }]
                })
            },
        ),
        case("interval-join", GROWING, per_pair, interval_join),
        case("batch-tumbling", HELD, per_tumbling, |job| count(tumbling(job))),
        case("batch-session-whole", HELD, per_session, |job| whole(sessions(job))),
        case("batch-interval-join", HELD, per_pair, interval_join),
    ]
}

/// The records in a tumbling window.
fn size(input: Input) -> u64 {
    input.records / WINDOWS
}

/// Their milliseconds.
fn span(input: Input) -> u64 {
    size(input) / RECORDS_PER_MS
}

fn gap(input: Input) -> u64 {
    span(input) / 2
}

fn tumbling(job: &Job) -> WindowedStream<u64, Record> {
    job.timed().window(TumblingWindows::of(millis(span(job.input))))
}

fn per_tumbling(input: Input) -> u64 {
    input.count(|last, i| (Option::replace(last, i / size(input)) != Some(i / size(input))).into())
}

fn sliding(job: &Job) -> WindowedStream<u64, Record> {
    let span = span(job.input);
    job.timed().window(SlidingWindows::of(millis(span), millis(span / OVERLAP)))
}

fn per_sliding(input: Input) -> u64 {
    input.count(|last: &mut Option<u64>, i| {
        let slide = i / (size(input) / OVERLAP);
        last.replace(slide).map_or(OVERLAP, |last| OVERLAP.min(slide - last))
    })
}

fn sessions(job: &Job) -> WindowedStream<u64, Record> {
    job.timed().window(SessionWindows::with_gap(millis(gap(job.input))))
}

fn per_session(input: Input) -> u64 {
    sessions_of(input, RECORDS_PER_MS, gap(input))
}

fn sessions_of(input: Input, records_per_ms: u64, gap: u64) -> u64 {
    input.count(|last: &mut Option<u64>, i| {
        let time = i / records_per_ms;
        last.replace(time).is_none_or(|last| time > last + gap).into()
    })
}

fn global(records: Keyed) -> WindowedStream<u64, Record, CountTrigger> {
    records.window(GlobalWindows).trigger(CountTrigger::of(EVERY))
}

fn window_all(job: &Job) -> WindowedStream<(), Record> {
    dense(job.records()).window_all(TumblingWindows::of(millis(span(job.input))))
}

/// These records belong in the window before theirs.
fn is_straggler(input: Input, i: u64) -> bool {
    i >= size(input) && i % 64 == 7
}

/// One instance reads them, so that which are late does not depend on timing.
fn with_stragglers(job: &Job) -> WindowedStream<u64, Record> {
    let input = job.input;
    let records = job.generate(input.records, move |i| {
        let time = if is_straggler(input, i) { i - size(input) } else { i };
        Record { value: time as i64, ..input.record(i) }
    });
    let records = sparse(records.set_parallelism(1), 0).key_by(key);
    records.window(TumblingWindows::of(millis(size(input))))
}

fn per_window_and_straggler(input: Input) -> u64 {
    input.count(|last: &mut Option<u64>, i| {
        let window = i / size(input);
        (is_straggler(input, i) || last.replace(window) != Some(window)).into()
    })
}

/// The right side has one record for each key and window, so no record has more than one pair.
fn window_join(job: &Job) -> Stream<Record> {
    let (input, keys) = (job.input, job.input.keys);
    let left = job.generate(input.records - WINDOWS * keys, move |i| input.record(i));
    let right = job.generate(WINDOWS * keys, move |i| Record {
        key: i % keys,
        value: (i * size(input) / keys) as i64,
    });
    let windows = TumblingWindows::of(millis(span(input)));
    let both = dense(left).key_by(key).window_with(dense(right).key_by(key), windows);
    both.join("join", |&left, &right| add(left, right))
}

/// Each record has one partner, which comes a quarter of the input later.
fn interval_join(job: &Job) -> Stream<Record> {
    let wait = size(job.input.half()) as i64;
    let later = job.half().map(move |record| Record { value: record.value + wait, ..record });
    (sparse(job.half(), 0).key_by(key))
        .interval_join(sparse(later, 0).key_by(key), wait..=wait)
        .map("join", |&left, &right| add(left, right))
}

fn count<K: Key, Tr: Trigger<Record>>(windows: WindowedStream<K, Record, Tr>) -> Stream<Record> {
    windows.aggregate("count", Count::IN_ORDER)
}

fn whole<K: Key, Tr: Trigger<Record>>(windows: WindowedStream<K, Record, Tr>) -> Stream<Record> {
    windows.apply("count", |_, _, records| [Record { value: records.len() as i64, ..records[0] }])
}

/// One output for each record that was counted, where the number of windows depends on timing.
fn unpack(counts: Stream<Record>) -> Stream<Record> {
    counts.flat_map(|count| repeat_n(count, count.value as usize))
}

pub(crate) struct Count {
    is_commutative: bool,
}

impl Count {
    pub(crate) const IN_ORDER: Self = Self { is_commutative: false };
}

impl AggregateFunction for Count {
    type In = Record;
    type Accumulator = i64;
    type Out = Record;

    fn create_accumulator(&self) -> i64 {
        0
    }

    fn add(&self, count: &mut i64, _: &Record) {
        *count += 1;
    }

    fn merge(&self, count: &mut i64, other: &i64) {
        *count += other;
    }

    fn is_commutative(&self) -> bool {
        self.is_commutative
    }

    fn result(&self, &value: &i64) -> Record {
        Record { key: 0, value }
    }
}

/// Keeps the number of a window's records in its state.
struct Fired(ValueState<usize>);

impl ProcessWindowFunction<u64, Record> for Fired {
    type Out = Record;

    fn process(
        &mut self,
        records: &[Record],
        window: &mut CurrentWindow,
        _: &mut KeyedContext<u64>,
        out: &mut Collector<Record>,
    ) -> Result {
        *window.state.get(self.0)? = Some(records.len());
        out.collect(records[0]);
        Ok(())
    }
}
