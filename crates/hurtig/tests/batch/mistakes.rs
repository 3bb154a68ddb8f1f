//! What is refused, and how.

use hurtig::prelude::*;

use crate::support::*;

#[track_caller]
fn assert_refused(build: impl Fn(&Environment, Stream<u64>) -> Stream<u64>, message: &str) {
    let env = environment(2);
    build(&env, env.from_iter(0..9)).discard();
    let error = env.execution_plan().expect_err("the plan should be refused");
    assert_says(&error, message);
    assert_says(&error, "mistakes.rs, line");
}

#[test]
fn an_endless_stream_is_refused_by_every_bounded_operator() {
    type Operator<'a> = dyn Fn(Stream<u64>, Stream<u64>) -> Stream<u64> + 'a;
    let by = |stream: Stream<u64>| stream.key_by(|n| *n);
    let operators: [&Operator<'_>; 10] = [
        &|endless, _| endless.count("it"),
        &|endless, _| endless.distinct("it"),
        &|endless, _| endless.first("it", 1),
        &|endless, _| endless.sort_by("it", Ord::cmp),
        &|endless, _| endless.map_partition("it", |_, _| Ok(())),
        &|endless, _| by(endless).grouped().reduce_group("it", |_, _, _| Ok(())),
        &|endless, bounded| by(endless).equi_join(by(bounded)).inner("it", |a, _| *a),
        &|endless, bounded| bounded.cross("it", endless, |a, _| *a),
        &|endless, _| endless.iterate("it", 2, |own| own),
        &|endless, bounded| {
            bounded.iterate("loop", 2, |own| own.union(endless.clone()).map(|n| n).name("it"))
        },
    ];
    for operator in operators {
        assert_refused(
            |env, bounded| operator(env.from_iter(0..).name("ticks"), bounded),
            "but `ticks` may never end",
        );
    }
}

#[test]
fn what_cannot_be_in_an_iteration_is_named() {
    assert_refused(|_, own| own.iterate("a", 0, |own| own), "`a` must have 1 to");
    assert_refused(
        |_, own| own.iterate("a", 2, |own| own.iterate("b", 2, |own| own)),
        "cannot be nested",
    );
    assert_refused(
        |_, own| own.iterate("a", 2, |own| (own.clone().print(), own).1),
        "does not lead to the step's result",
    );
    assert_refused(|env, own| own.iterate("a", 2, |_| env.from_elements([1])), "the iteration `a`");
    assert_refused(
        |_, own| own.iterate("a", 2, |own| own).set_parallelism(5),
        "has the job's parallelism",
    );
    let timed = |own: Stream<u64>| {
        own.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |_| 0)
    };
    assert_refused(|_, own| own.iterate("a", 2, timed), "a superstep has no time");
    let outer = |_: &Environment, own: Stream<u64>| {
        let keyed = own.key_by(|n| *n);
        keyed.clone().equi_join(keyed).broadcast_right().full_outer("a", |_, _| 0)
    };
    assert_refused(outer, "cannot `broadcast_right`");
}

#[test]
fn a_function_outside_an_iteration_has_no_superstep() {
    let env = environment(1);
    env.from_elements([1])
        .process("lost", |rt| rt.superstep().map(|_| mapping(|n: u8| n)).map_err(Into::into))
        .discard();
    assert_says(failure(env), "operator `lost` failed: it is in no iteration");
}

#[test]
fn a_reduce_that_changes_the_key_fails() {
    let env = environment(1);
    env.from_elements([(1, 1), (1, 2)])
        .key_by(|own| own.0)
        .grouped()
        .reduce("sum", |a, b| (0, a.1 + b.1))
        .discard();
    assert_says(failure(env), "a record with another key");
}

#[test]
fn spilling_leaves_no_file_and_names_a_folder_that_will_not_do() {
    let scratch = Scratch::new();
    let spilling = |folder: &str| {
        let settings = [("taskmanager.memory.managed.size", "16kb"), ("io.tmp.dirs", folder)];
        let env = configured(2, &settings);
        let numbers = env.from_iter(0..20_000_u64).distinct("distinct");
        let all = numbers
            .clone()
            .key_by(|n| *n)
            .iterate_delta("keep", numbers, 2, |_, work| (work.clone(), work));
        all.try_map(|_| Err::<(), _>("the end".into())).discard();
        failure(env)
    };
    assert_says(spilling(&scratch.path("")), "the end");
    assert_eq!(names(scratch.path("")), [""; 0]);
    assert_says(spilling("/dev/null/spill"), "/dev/null/spill");
}
