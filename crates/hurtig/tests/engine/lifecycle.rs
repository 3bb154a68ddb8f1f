//! The life of a function, and how errors and panics end it.

use std::{error::Error as _, io, num::ParseIntError};

use hurtig::{ErrorKind, prelude::*};
use serde::{Deserialize, Serialize, Serializer, ser::Error as _};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    Error(&'static str),
    Panic(&'static str),
}

/// Logs every call as `<step> <operator>`, and goes wrong in one of them.
struct Probe {
    name: String,
    log: Log,
    fault: Fault,
}

impl Probe {
    fn opener<S>(
        log: &Log,
        fault: Fault,
    ) -> impl Fn(&mut RuntimeContext<S>) -> Result<Self> + use<S> {
        let log = log.clone();
        move |rt| {
            let name = rt.operator_name().to_owned();
            log.add(format!("open {name}"));
            fault.strike("open")?;
            Ok(Self { name, log: log.clone(), fault })
        }
    }

    fn step(&self, step: &str) -> Result {
        self.log.add(format!("{step} {}", self.name));
        self.fault.strike(step)
    }
}

impl Fault {
    fn strike(self, step: &str) -> Result {
        match self {
            Self::Error(at) if at == step => Err(format!("trouble in {step}").into()),
            Self::Panic(at) if at == step => panic!("trouble in {step}"),
            _ => Ok(()),
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.step("drop").unwrap();
    }
}

/// Implements one of the traits of functions, whose `finish` emits a 0.
macro_rules! probe {
    ([$($param:ident)?] $trait:ty { $($items:tt)* }) => {
        impl<$($param)?> $trait for Probe {
            $($items)*

            fn finish(&mut self, _: &mut Context, out: &mut Collector<u8>) -> Result {
                out.collect(0);
                self.step("finish")
            }

            fn close(&mut self, _: &mut Context) -> Result {
                self.step("close")
            }
        }
    };
    ([$($param:ident)?] $trait:ty: $($method:ident($context:ty)),*) => {
        probe!([$($param)?] $trait {
            type Out = u8;

            $(fn $method(&mut self, n: u8, _: &mut $context, out: &mut Collector<u8>) -> Result {
                self.step("record").map(|()| out.collect(n))
            })*
        });
    };
}

probe!([C] RichMapFunction<u8, C> {
    type Out = u8;

    fn map(&mut self, n: u8, _: &mut C) -> Result<u8> {
        self.step("record").map(|()| n)
    }
});
probe!([C] RichFilterFunction<u8, C> {
    fn filter(&mut self, _: &u8, _: &mut C) -> Result<bool> {
        self.step("record").map(|()| true)
    }
});
probe!([C] RichFlatMapFunction<u8, C>: flat_map(C));
probe!([] ProcessFunction<u8>: process_element(Context));
probe!([] KeyedProcessFunction<u8, u8>: process_element(KeyedContext<u8>));
probe!([] CoProcessFunction<u8, u8>: process_element1(Context), process_element2(Context));
probe!([] KeyedCoProcessFunction<u8, u8, u8>:
    process_element1(KeyedContext<u8>), process_element2(KeyedContext<u8>));
probe!([] BroadcastProcessFunction<u8, u8>:
    process_element(Context), process_broadcast_element(BroadcastContext));
probe!([] KeyedBroadcastProcessFunction<u8, u8, u8>:
    process_element(KeyedContext<u8>), process_broadcast_element(KeyedBroadcastContext<u8>));

impl SinkFunction<u8> for Probe {
    fn invoke(&mut self, _: u8, _: &mut Context) -> Result {
        self.step("record")
    }

    fn finish(&mut self, _: &mut Context) -> Result {
        self.step("finish")
    }

    fn close(&mut self, _: &mut Context) -> Result {
        self.step("close")
    }
}

/// Adds a probe named `p` to one or both of the streams.
type Attach = fn(Stream<u8>, Stream<u8>, &Log, Fault) -> Stream<u8>;

fn keyed(stream: Stream<u8>) -> KeyedStream<u8, u8> {
    stream.key_by(|&n| n)
}

const KINDS: [Attach; 12] = [
    |a, b, log, fault| a.union(b).rich_map("p", Probe::opener(log, fault)),
    |a, b, log, fault| a.union(b).rich_filter("p", Probe::opener(log, fault)),
    |a, b, log, fault| a.union(b).rich_flat_map("p", Probe::opener(log, fault)),
    |a, b, log, fault| a.union(b).process("p", Probe::opener(log, fault)),
    |a, b, log, fault| keyed(a.union(b)).rich_map("p", Probe::opener(log, fault)),
    |a, b, log, fault| keyed(a.union(b)).rich_filter("p", Probe::opener(log, fault)),
    |a, b, log, fault| keyed(a.union(b)).rich_flat_map("p", Probe::opener(log, fault)),
    |a, b, log, fault| keyed(a.union(b)).process("p", Probe::opener(log, fault)),
    |a, b, log, fault| a.connect(b).process("p", Probe::opener(log, fault)),
    |a, b, log, fault| keyed(a).connect(keyed(b)).process("p", Probe::opener(log, fault)),
    |a, b, log, fault| a.connect(b.broadcast()).process("p", Probe::opener(log, fault)),
    |a, b, log, fault| keyed(a).connect(b.broadcast()).process("p", Probe::opener(log, fault)),
];

#[test]
fn every_kind_of_function_opens_finishes_and_closes() {
    for attach in KINDS {
        let (env, log) = (environment(1), Log::default());
        let (a, b) = (env.from_elements([1]), env.from_elements([2]));
        let output = attach(a, b, &log, Fault::None).collect();
        run(env);
        let expected = ["open p", "record p", "record p", "finish p", "close p", "drop p"];
        assert_eq!(log.events(), expected);
        assert_eq!(output.take_sorted(), [0, 1, 2]);
    }
}

#[test]
fn every_kind_of_function_closes_after_its_own_error_or_panic() {
    for attach in KINDS {
        for fault in [Fault::Error("record"), Fault::Panic("record")] {
            let (env, log) = (environment(1), Log::default());
            attach(env.from_elements([1]), env.from_elements([2]), &log, fault).discard();
            assert_eq!(failure(env).operator(), Some("p"));
            assert_eq!(log.events(), ["open p", "record p", "close p", "drop p"]);
        }
    }
}

/// A job of `first`, `second` and, behind a shuffle, `third` and `sink`.
fn probed(env: &Environment, log: &Log, faulty: &str, fault: Fault) {
    let fault = |name| if name == faulty { fault } else { Fault::None };
    let numbers = env.from_elements(1..=20).rich_map("first", Probe::opener(log, fault("first")));
    let numbers = numbers.rich_map("second", Probe::opener(log, fault("second")));
    let numbers = keyed(numbers).process("third", Probe::opener(log, fault("third")));
    numbers.add_sink("sink", Probe::opener(log, fault("sink")));
}

#[test]
fn all_open_before_the_first_record_and_finish_from_the_source_on() {
    for env in environments() {
        let (log, instances) = (Log::default(), env.parallelism());
        probed(&env, &log, "", Fault::None);
        run(env);
        let events = log.events();
        let first = |start| events.iter().position(|event| event.starts_with(start)).unwrap();
        let last = |start| events.iter().rposition(|event| event.starts_with(start)).unwrap();
        assert!(last("open") < first("record"), "{events:?}");
        assert!(last("finish second") < first("finish third"), "{events:?}");
        assert_eq!(log.count("record sink"), 20 + 3 * instances, "what `finish` emits is output");
        for step in ["open", "finish", "close", "drop"] {
            assert_eq!(log.count(step), 4 * instances, "{step}");
        }
    }
}

#[test]
fn a_fault_at_any_step_names_the_operator_and_closes_all_that_opened() {
    let steps = ["open", "record", "finish", "close"];
    let faults = steps.map(Fault::Error).into_iter().chain(steps.map(Fault::Panic));
    for fault in faults.chain([Fault::Panic("drop")]) {
        for (faulty, parallelism) in [("first", 3), ("second", 1), ("third", 2), ("sink", 3)] {
            println!("{fault:?} in {faulty}");
            let (env, log) = (environment(parallelism), Log::default());
            probed(&env, &log, faulty, fault);
            let error = failure(env);
            assert_eq!((error.kind(), error.operator()), (ErrorKind::Function, Some(faulty)));
            let (Fault::Error(step) | Fault::Panic(step)) = fault else { unreachable!() };
            assert!(error.to_string().ends_with(&format!("trouble in {step}")), "{error}");

            let unopened = if step == "open" { log.count(&format!("open {faulty}")) } else { 0 };
            assert_eq!(log.count("close"), log.count("open") - unopened);
            assert_eq!(log.count("drop"), log.count("close"));
            match step {
                "open" => assert_eq!(log.count("record") + log.count("finish"), 0),
                "record" if faulty != "sink" && faulty != "third" => {
                    assert_eq!(log.count("finish sink"), 0);
                }
                _ => {}
            }
        }
    }
}

#[test]
fn a_failing_close_does_not_hide_the_first_error() {
    let (env, log) = (environment(2), Log::default());
    env.from_elements([1])
        .rich_map("cause", Probe::opener(&log, Fault::Error("record")))
        .add_sink("effect", Probe::opener(&log, Fault::Panic("close")));
    assert_eq!(failure(env).operator(), Some("cause"));
}

#[test]
fn cancelling_closes_without_finishing() {
    for env in environments() {
        let (log, instances) = (Log::default(), env.parallelism());
        let (sender, receiver) = std::sync::mpsc::channel();
        let numbers = env.from_iter(receiver).rich_map("map", Probe::opener(&log, Fault::None));
        keyed(numbers).into_stream().add_sink("sink", Probe::opener(&log, Fault::None));
        let job = start(env);
        sender.send(1).unwrap();
        wait_until("the record arrives", || log.count("record sink") == 1);
        assert_eq!(cancel(job).kind(), ErrorKind::Cancelled);
        wait_until("all have closed", || log.count("close") == 2 * instances);
        assert_eq!(log.count("finish"), 0);
    }
}

#[test]
fn a_failure_ends_a_job_whose_other_source_is_idle_or_endless() {
    for env in environments() {
        let (_sender, idle) = std::sync::mpsc::channel::<u8>();
        env.from_iter(idle).discard();
        env.generate_endless(|_, _| std::iter::repeat(0)).discard();
        env.from_elements([1]).try_map(|_| Err::<u8, _>("no".into())).discard();
        assert_says(failure(env), "operator `Map` failed at collection:1: no");
    }
}

#[test]
fn a_panic_in_any_other_code_of_the_user_is_an_error() {
    #[derive(Serialize, Deserialize)]
    struct Fragile(bool, u8);

    impl Clone for Fragile {
        fn clone(&self) -> Self {
            assert!(self.1 > 0, "boom");
            Self(self.0, self.1)
        }
    }

    impl Drop for Fragile {
        fn drop(&mut self) {
            assert!(!self.0 || std::thread::panicking(), "boom");
        }
    }

    fn boom<T, U>(_: T) -> U {
        panic!("boom")
    }

    let jobs: [fn(&Environment, Stream<u8>); 10] = [
        |_, numbers| _ = numbers.key_by(|_| boom::<_, u8>(())).sum("sum", |n| n).discard(),
        |_, numbers| _ = numbers.partition_custom(|_, count| boom(count)).discard(),
        |_, numbers| _ = keyed(numbers).reduce("reduce", |held, _| boom(held)).discard(),
        |_, numbers| _ = numbers.flat_map(|_| (0..9).map(boom::<_, u8>)).discard(),
        |_, numbers| _ = numbers.map(|_| Fragile(true, 1)).discard(),
        |_, numbers| _ = numbers.map(|_| Fragile(false, 0)).broadcast().into_stream().discard(),
        |_, numbers| {
            let keep = |state: &mut Option<Fragile>, _| _ = state.get_or_insert(Fragile(false, 1));
            let arm = move |state: &mut Option<Fragile>, n| {
                keep(state, n);
                state.as_mut().unwrap().0 = true;
            };
            keyed(numbers).map_with_state("keep", arm).discard();
        },
        |_, numbers| {
            let variable = numbers.clone().into_broadcast_variable_with::<u8>("variable", boom);
            numbers.with_broadcast_variable(variable).discard();
        },
        |env, _| _ = env.from_iter((0..9).map(boom::<_, u8>)).discard(),
        |env, _| _ = env.generate(|_, _| (0..9).map(boom::<_, u8>)).discard(),
    ];
    for (index, job) in jobs.into_iter().enumerate() {
        println!("job {index}");
        let env = environment(2);
        job(&env, env.from_elements([1, 1]));
        let error = failure(env);
        assert_says(&error, "panicked: boom");
        assert!(error.operator().is_some(), "{error}");
    }
}

#[test]
fn a_key_that_cannot_be_serialised_is_an_error() {
    #[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
    struct Secret;

    impl Serialize for Secret {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(S::Error::custom("it is secret"))
        }
    }

    let env = environment(2);
    env.from_elements([1]).key_by(|_| Secret).sum("sum", |n| n).discard();
    assert_says(failure(env), "it is secret");
}

#[test]
fn the_users_error_keeps_its_type() {
    let env = environment(1);
    env.from_elements([1]).try_map(|_| Ok("x".parse::<u8>()?)).discard();
    assert!(failure(env).source().unwrap().is::<ParseIntError>());

    let env = environment(1);
    env.from_elements([1]).try_map(|_| Err::<u8, _>(io::Error::other("down").into())).discard();
    assert_eq!(failure(env).kind(), ErrorKind::Io);
}

#[test]
fn an_opener_knows_its_job_and_its_instance() {
    let parameters = ("pipeline.global-job-parameters", "limit:10,unit:C");
    for (name, settings) in
        [("test", vec![parameters]), ("set", vec![parameters, ("pipeline.name", "set")])]
    {
        let (env, log) = (configured(2, &settings), Log::default());
        let opened = log.clone();
        env.from_elements([1]).add_sink("alerts", move |rt| {
            let (job, task, attempt) = (rt.job_name(), rt.operator_name(), rt.attempt());
            let (index, count) = (rt.instance_index(), rt.parallelism());
            opened.add(format!("{job} {task} {index}/{count} {attempt}"));
            assert_eq!(rt.job_parameter("limit")?, "10");
            assert_eq!(Vec::from_iter(rt.job_parameters()), [("limit", "10"), ("unit", "C")]);
            assert_says(rt.job_parameter("limt").unwrap_err(), "did you mean `limit`?");
            Ok(Consume(|_| Ok(())))
        });
        assert_eq!(env.execute("test").unwrap().job_name(), name);
        assert_eq!(sorted(log.events()), [0, 1].map(|own| format!("{name} alerts {own}/2 0")));
    }
}
