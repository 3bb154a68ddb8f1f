//! The sources of the program's own records, through restores and restarts.

use std::sync::mpsc;

use crate::support::*;

#[test]
fn elements_are_read_on_unless_there_are_too_few() {
    let mut stages = Stages::of(|env| env.from_elements(0..10_000));
    assert_same(&stages.run_at(&[2, 3, 1]), &Vec::from_iter(0..10_000));
    stages.set_source(|env| env.from_elements(0..10));
    assert_says(stages.finish(1).unwrap_err(), "but there are only 10; give the job the same");
}

#[test]
fn a_generator_gives_the_items_of_its_first_parallelism_at_any_other() {
    for parallelisms in [[3, 2, 1, 5, 2], [1, 4, 4, 2, 3]] {
        let items = |own: usize, count| (0..[5_000, 10, 3_000][own]).map(move |n| (own, count, n));
        let mut stages = Stages::of(move |env| env.generate(items));
        let first = parallelisms[0];
        let expected: Vec<_> = (0..first).flat_map(|own| items(own, first)).collect();
        assert_same(&grouped(stages.run_at(&parallelisms), |item| item.0), &expected);

        stages.set_source(move |env| env.generate(move |own, count| items(own, count).take(1)));
        assert_says(stages.finish(2).unwrap_err(), "items that had been read at the checkpoint");
    }
}

#[test]
fn generators_that_share_an_instance_make_nothing_late() {
    let times = |own: usize, _| (0..4_000).map(move |n| n * [1, 100, 10_000][own] * 3 + own as i64);
    let mut stages = Stages::of(move |env| with_lateness(env.generate(times)));
    let expected = (0..3).flat_map(|own| times(own, 3)).map(|time| (time, false));
    assert_same(&sorted(stages.run_at(&[3, 1, 5, 2, 1])), &sorted(expected));
}

#[test]
fn an_endless_generator_goes_on_with_more_instances_than_iterators() {
    let mut stages = Stages::of(|env| env.generate_endless(|_, _| 0_u64..));
    let numbers = [1, 3, 2].map(|parallelism| stages.stop_after(30, parallelism)).concat();
    assert_same(&numbers, &Vec::from_iter(0..numbers.len() as u64));
}

#[test]
fn collect_has_each_record_once_through_restarts() {
    let scratch = Scratch::new();
    let env = restarting(3, &scratch.path("state"));
    let numbers = env.generate(|own, count| (own..200_000).step_by(count));
    let numbers = failing_once_at(numbers, vec![5, 70_000, 199_999]).collect();
    run(env);
    assert_same(&numbers.take_sorted(), &Vec::from_iter(0..200_000));
}

#[test]
fn an_iterator_goes_on_after_a_restart() {
    let (scratch, log, (sender, receiver)) = (Scratch::new(), Log::default(), mpsc::channel());
    let env = restarting(2, &scratch.path("state"));
    let numbers = logging_opens(failing_once_at(env.from_iter(receiver), vec![2]), &log).collect();
    let job = start(env);
    sender.send(1).unwrap();
    assert_eq!(next_records(&numbers, 1), [1]);
    sender.send(2).unwrap();
    wait_until("the job restarts", || log.count("open 1") > 0);
    sender.send(3).unwrap();
    assert_eq!(next_records(&numbers, 1), [3]);
    drop(sender);
    wait(job).unwrap();
}

#[test]
fn an_iterator_that_has_panicked_does_not_seem_to_have_ended() {
    let scratch = Scratch::new();
    let env = restarting(1, &scratch.path("state"));
    env.from_iter((0..9).inspect(|&n| assert_ne!(n, 5))).discard();
    assert_says(failure(env), "the iterator was lost in an earlier failure");
}
