//! Pending requests in checkpoints.

use std::path::PathBuf;

use hurtig::prelude::*;

use crate::{
    service::{NEVER, Service},
    support::*,
    time::lateness,
};

/// Runs of one job, each from the savepoint of the last.
struct Runs<T> {
    build: fn(&Environment, &Service) -> Stream<T>,
    savepoint: Option<PathBuf>,
    scratch: Scratch,
    output: Vec<T>,
}

impl<T: Data> Runs<T> {
    fn of(build: fn(&Environment, &Service) -> Stream<T>) -> Self {
        Self { build, savepoint: None, scratch: Scratch::new(), output: Vec::new() }
    }

    fn environment(&self, parallelism: usize) -> Environment {
        let path = self.savepoint.iter().map(|path| path.to_str().unwrap());
        let settings = Vec::from_iter(path.map(|path| ("execution.state-recovery.path", path)));
        configured(parallelism, &settings)
    }

    /// Stops while the service holds at least so many requests.
    fn stop(&mut self, parallelism: usize, service: &Service, held: usize) {
        let env = self.environment(parallelism);
        let output = (self.build)(&env, service).collect();
        let job = start(env);
        wait_until("requests are held", || service.open() >= held);
        self.savepoint = Some(job.stop_with_savepoint(self.scratch.path("")).unwrap());
        wait(job).unwrap();
        self.output.extend(output.take());
    }

    /// The service holds its requests until the job has taken a few savepoints, and so rounds.
    fn finish(mut self, parallelism: usize, service: &Service) -> Vec<T> {
        let env = self.environment(parallelism);
        let output = (self.build)(&env, service).collect();
        let job = start(env);
        wait_until("a request is held", || service.open() > 0);
        (0..3).for_each(|_| _ = job.savepoint(self.scratch.path("")).unwrap());
        service.release();
        wait(job).unwrap();
        self.output.extend(output.take());
        self.output
    }
}

#[test]
fn only_requests_without_emitted_results_are_sent_again_under_their_old_watermarks() {
    let mut runs = Runs::of(|env, service| {
        let times = env.from_elements([10, 20, 30, 25, 40]);
        let times = times.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&n| n);
        lateness(times.async_ordered(NEVER).apply("find", service.opener()))
    });
    runs.stop(2, &Service::holding(|n| n == 20 || n == 40), 2);
    assert_eq!(runs.output, [(10, false)]);
    let service = Service::holding(|_| true);
    let expected = [(10, false), (20, false), (25, true), (30, false), (40, false)];
    assert_eq!(sorted(runs.finish(3, &service)), expected);
    assert_eq!(service.requests(), [20, 30, 25, 40]);
}

/// The rescales leave a key's earlier records on one instance and its later ones on another, and the
/// service answers the later ones first.
#[test]
fn each_key_keeps_its_order_and_its_time_through_rescales_with_requests_pending() {
    let mut runs = Runs::of(|env, service| {
        let times = env.from_elements(0..3_000_i64);
        let times = times.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&n| n);
        let keyed = times.key_by(|n| n % 7).async_ordered(NEVER).capacity(8);
        let first = keyed.apply("first", Service::holding(|_| false).opener());
        // In the last run it is never full, which would hold the later records back too.
        let capacity = if env.parallelism() == 5 { 3_000 } else { 4 };
        lateness(first.async_ordered(NEVER).capacity(capacity).apply("second", service.opener()))
    });
    runs.stop(3, &Service::holding(|n| (100..200).contains(&n)), 4);
    runs.stop(2, &Service::holding(|n| n == 103), 1);
    runs.stop(2, &Service::holding(|n| n == 103), 1);
    let output = runs.finish(5, &Service::holding(|n| n == 103));
    let by_key = |times| grouped(times, |&(n, _): &(i64, bool)| n % 7);
    assert_same(&by_key(output), &by_key((0..3_000).map(|n| (n, false)).collect()));
}

#[test]
fn unordered_requests_are_shared_out_by_a_rescale() {
    let mut runs = Runs::of(|env, service| {
        let numbers = env.generate(|index, count| (index as i64..1_000).step_by(count));
        numbers.async_unordered(NEVER).apply("find", service.opener())
    });
    runs.stop(3, &Service::holding(|n| n % 10 == 0), 100);
    runs.stop(2, &Service::holding(|n| n % 20 == 0), 50);
    assert_same(&sorted(runs.finish(4, &Service::holding(|_| true))), &Vec::from_iter(0..1_000));
}

#[test]
fn pending_records_are_not_dropped_with_their_operator_nor_sent_by_a_dry_run() {
    let mut runs = Runs::of(|env, service| {
        env.from_elements([1, 2]).async_ordered(NEVER).apply("find", service.opener())
    });
    runs.stop(1, &Service::holding(|_| true), 2);

    let env = runs.environment(1);
    env.from_elements([1_i64, 2]).collect();
    assert_says(failure(env), "`find`");

    let (env, service) = (runs.environment(1), Service::holding(|_| false));
    (runs.build)(&env, &service).collect();
    env.dry_run().unwrap();
    assert_eq!(service.requests(), [0; 0]);

    let env = runs.environment(1);
    env.migrate_state("find", "requests", 0, |n: i64| Ok(format!("#{n}")));
    let texts = env.from_elements([1_i64, 2]).map(|n| format!("#{n}")).async_ordered::<()>(NEVER);
    texts.map("find", |text| async move { Err(text.into()) }).collect();
    assert_says(failure(env), "`find` failed at collection:1: #1");
}
