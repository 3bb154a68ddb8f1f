//! Sources and sinks of the user's own, and the built-in ones that need no file or socket.

mod replay;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    task::Waker,
    time::{Duration, Instant},
};

use hurtig::{
    Boundedness, JobContext, ReadStatus, Sink, Source, SourceContext, SourceReader,
    connectors::PrintSink, prelude::*,
};

use crate::support::*;

#[test]
fn an_iterator_is_read_in_order_and_a_generator_once_per_instance() {
    for env in environments() {
        let instances = env.parallelism();
        let iterated = env.from_iter(0..20_000).map(|n| n).collect();
        let generated = env.generate(|own, count| (0..1_000).map(move |n| (own, count, n)));
        let generated = generated.collect();
        run(env);
        assert_same(&iterated.take(), &Vec::from_iter(0..20_000));
        let expected = (0..instances).flat_map(|own| (0..1_000).map(move |n| (own, instances, n)));
        assert_same(&grouped(generated.take(), |record| record.0), &Vec::from_iter(expected));
    }
}

#[test]
fn a_record_of_a_live_source_passes_two_shuffles_without_waiting_for_another() {
    for env in environments() {
        let (sender, receiver) = mpsc::channel();
        let sums = env.from_iter(receiver).key_by(|_| ()).sum("first", |n| n);
        let sums = sums.key_by(|&n| n).max("second", |n| n).collect();
        let job = start(env);
        for sum in 1..=20 {
            sender.send(1).unwrap();
            assert_eq!(next_records(&sums, 1), [sum]);
        }
        drop(sender);
        wait(job).unwrap();
    }
}

/// A source and a sink that log their calls, and fail in one.
#[derive(Clone)]
struct Logged {
    name: &'static str,
    log: Log,
    fails_in: &'static str,
}

impl Logged {
    fn call(&self, step: &str) -> Result {
        let event = format!("{step} {}", self.name);
        self.log.add(&event);
        if event == self.fails_in { Err("no".into()) } else { Ok(()) }
    }
}

impl Source for Logged {
    type Out = u8;
    type Reader = Self;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Bounded
    }

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        assert_eq!((job.job_name(), job.parallelism(), job.job_parallelism()), ("test", 1, 2));
        self.call("prepare")
    }

    fn open(&self, _: &mut RuntimeContext) -> Result<Self> {
        self.call("open").map(|()| self.clone())
    }
}

impl SourceReader for Logged {
    type Out = u8;

    fn read(&mut self, _: &mut SourceContext<'_>, out: &mut Collector<u8>) -> Result<ReadStatus> {
        out.collect(1);
        self.call("read").map(|()| ReadStatus::Finished)
    }

    fn close(&mut self) -> Result {
        self.call("close")
    }
}

impl Sink<u8> for Logged {
    type Writer = Self;
    type Transaction = ();

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        assert_eq!((job.parallelism(), job.is_bounded()), (2, true));
        self.call("prepare")
    }

    fn open(&self, _: &mut RuntimeContext) -> Result<Self> {
        self.call("open").map(|()| self.clone())
    }

    fn commit(&self, _: Vec<()>, _: CheckpointId) -> Result {
        self.call("commit")
    }

    fn abort(&self) -> Result {
        self.call("abort")
    }

    fn finish(&self) -> Result {
        self.call("finish")
    }

    fn close(&self) {
        self.call("release").unwrap();
    }
}

impl SinkFunction<u8> for Logged {
    fn invoke(&mut self, _: u8, _: &mut Context) -> Result {
        self.call("invoke")
    }

    fn close(&mut self, _: &mut Context) -> Result {
        self.call("close")
    }
}

/// Runs the source `in` into the sinks `a` and `b`.
fn logged_job(fails_in: &'static str) -> (Result<(), hurtig::Error>, Log) {
    let (env, log) = (environment(2), Log::default());
    let logged = |name| Logged { name, log: log.clone(), fails_in };
    let numbers = env.add_source("in", logged("in"));
    numbers.clone().sink_to("a", logged("a"));
    numbers.sink_to("b", logged("b"));
    (outcome(env).map(drop), log)
}

#[test]
fn sinks_are_prepared_after_sources_and_commit_after_every_close() {
    let (outcome, log) = logged_job("");
    outcome.unwrap();
    let events = log.events();
    assert_eq!(events[..5], ["prepare in", "prepare a", "prepare b", "abort a", "abort b"]);
    let ending = ["commit", "abort", "finish", "release"].map(|step| format!("{step} a, {step} b"));
    assert_eq!(events[events.len() - 8..].join(", "), ending.join(", "));
    assert_eq!(["open", "invoke", "close"].map(|step| log.count(step)), [5, 2, 5]);
}

#[test]
fn after_a_failure_sinks_are_aborted_and_every_prepared_one_is_closed() {
    let aborted = "abort a, abort b, abort a, abort b, release a, release b";
    let commit_failed =
        |commits| format!("abort a, abort b, {commits}, abort a, abort b, release a, release b");
    for (fails_in, expected) in [
        ("prepare in", ""),
        // What is staged may belong to a checkpoint that has yet to be committed.
        ("prepare b", "release a"),
        ("open in", aborted),
        ("open b", aborted),
        ("read in", aborted),
        ("invoke a", aborted),
        ("close in", aborted),
        ("close b", aborted),
        ("commit a", &commit_failed("commit a")),
        ("commit b", &commit_failed("commit a, commit b")),
    ] {
        let (outcome, log) = logged_job(fails_in);
        assert_eq!(outcome.unwrap_err().operator(), fails_in.split(' ').nth(1));
        let mut endings = log.events();
        let steps = ["commit", "abort", "finish", "release"];
        endings.retain(|event| steps.iter().any(|step| event.starts_with(step)));
        assert_eq!(endings.join(", "), expected, "{fails_in}");
        if fails_in == "read in" {
            assert_eq!(log.count("close in"), 1);
        }
    }
}

/// A parallel source whose instances each emit their index once the door is open.
#[derive(Clone, Default)]
struct Door {
    instance: usize,
    is_open: Arc<AtomicBool>,
    waiting: Arc<Mutex<Vec<Waker>>>,
}

impl Source for Door {
    type Out = usize;
    type Reader = Self;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Unbounded
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self> {
        Ok(Self { instance: rt.instance_index(), ..self.clone() })
    }
}

impl SourceReader for Door {
    type Out = usize;

    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<usize>,
    ) -> Result<ReadStatus> {
        let mut waiting = self.waiting.lock().unwrap();
        if self.is_open.load(SeqCst) {
            out.collect(self.instance);
            return Ok(ReadStatus::Finished);
        }
        if !waiting.iter().any(|waker| waker.will_wake(ctx.waker())) {
            waiting.push(ctx.waker().clone());
        }
        Ok(ReadStatus::Pending)
    }
}

#[test]
fn a_pending_source_goes_on_when_it_is_woken() {
    for env in environments() {
        let (door, instances) = (Door::default(), env.parallelism());
        let indices = env.add_source("door", door.clone()).collect();
        let job = start(env);
        wait_until("all wait", || door.waiting.lock().unwrap().len() >= instances);
        door.is_open.store(true, SeqCst);
        door.waiting.lock().unwrap().drain(..).for_each(Waker::wake);
        wait(job).unwrap();
        assert_eq!(indices.take_sorted(), Vec::from_iter(0..instances));
    }
}

#[test]
fn a_sink_is_flushed_at_its_deadline_without_new_records() {
    struct Delayed(Log, Option<Instant>);

    impl SinkFunction<u8> for Delayed {
        fn invoke(&mut self, _: u8, _: &mut Context) -> Result {
            self.1 = Some(Instant::now() + Duration::from_millis(20));
            Ok(())
        }

        fn flush(&mut self, _: &mut Context) -> Result {
            self.1.take_if(|due| *due <= Instant::now()).inspect(|_| self.0.add("due"));
            Ok(())
        }

        fn flush_deadline(&self) -> Option<Instant> {
            self.1
        }
    }

    for env in environments() {
        let (log, (sender, receiver)) = (Log::default(), mpsc::channel());
        let flushed = log.clone();
        env.from_iter(receiver).add_sink("delayed", move |_| Ok(Delayed(flushed.clone(), None)));
        let _job = start(env);
        for count in 1..=2 {
            sender.send(0).unwrap();
            wait_until("the deadline is kept", || log.count("due") == count);
        }
    }
}

#[test]
fn printing_has_flinks_prefixes() {
    if child_argument().is_some() {
        for parallelism in [1, 2] {
            let env = environment(parallelism);
            let last = || env.from_elements([parallelism]).partition_custom(|_, count| count - 1);
            last().print_to_err();
            last().sink_to("labelled", PrintSink::stderr().label("label"));
            run(env);
        }
        return;
    }
    let printed = Process::start(&mut this_test("")).finish().stderr;
    assert_eq!(sorted(printed.lines()), ["1", "2> 2", "label:2> 2", "label> 1"]);
}
