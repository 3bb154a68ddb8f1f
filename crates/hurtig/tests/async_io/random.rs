//! Random jobs that crash, restart and rescale, against a loop.

use std::collections::BTreeMap;

use hurtig::{connectors::FileSink, prelude::*};
use proptest::{collection::vec, prelude::*};

use crate::{
    service::{NEVER, dawdle},
    support::*,
};

const KEYS: u64 = 5;

#[derive(Clone, Copy, Debug)]
struct Case {
    seed: u64,
    records: u64,
    is_ordered: bool,
    is_keyed: bool,
    capacity: usize,
}

impl Case {
    fn results(self, n: u64) -> Vec<u64> {
        vec![n; (mix(self.seed, n) % 3) as usize]
    }

    /// Tells the order of a key's results, if that is promised.
    fn fold(self, digest: u64, n: u64) -> u64 {
        if self.is_ordered { mix(digest, n) } else { digest.wrapping_add(mix(0, n)) }
    }

    /// The digest of each key in each window of 50 records.
    fn model(self) -> Vec<String> {
        let mut digests = BTreeMap::new();
        for n in (0..self.records).flat_map(|n| self.results(n)) {
            let digest = digests.entry((n % KEYS, n / 50)).or_insert(0);
            *digest = self.fold(*digest, n);
        }
        sorted(digests.iter().map(|((key, window), digest)| format!("{key} {window} {digest}")))
    }

    fn build(self, env: &Environment, crashes: Vec<u64>) -> Stream<String> {
        let numbers = env.from_elements(0..self.records);
        let mut numbers = numbers
            .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&n| n as i64 / 10);
        if self.is_keyed {
            numbers = numbers.key_by(|n| n % KEYS).into_stream();
        }
        let requests = match self.is_ordered {
            true => numbers.async_ordered(NEVER),
            false => numbers.async_unordered(NEVER),
        };
        let results = requests.capacity(self.capacity).flat_map("find", move |n| async move {
            dawdle(mix(n, self.seed)).await;
            Ok(self.results(n))
        });
        let windows = failing_once_at(results, crashes)
            .map(move |n| (n % KEYS, n / 50, n, self.fold(0, n)))
            .key_by(|result| result.0)
            .window(TumblingWindows::of(std::time::Duration::from_millis(5)));
        let digests = windows.reduce("digest", move |a, b| (a.0, a.1, b.2, self.fold(a.3, b.2)));
        digests.map(|(key, window, _, digest)| format!("{key} {window} {digest}"))
    }
}

#[test]
fn committed_output_is_that_of_a_loop() {
    let case = (any::<u64>(), 0..1_500_u64, any::<[bool; 2]>(), 1..40_usize).prop_map(
        |(seed, records, [is_ordered, is_keyed], capacity)| Case {
            seed,
            records,
            is_ordered,
            is_keyed,
            capacity,
        },
    );
    let runs = vec((1..5_usize, vec(0..1_500_u64, 0..3)), 1..4);
    for_random(24, (case, runs), |(case, runs)| {
        let scratch = Scratch::new();
        for (index, (parallelism, crashes)) in runs.iter().enumerate() {
            let env = restarting(*parallelism, &scratch.path("state"));
            let lines = case.build(&env, crashes.clone());
            let seen = lines.clone().collect();
            lines.sink_to("out", FileSink::new(scratch.path("out")));
            let job = start(env);
            if index + 1 < runs.len() {
                let mut count = 0;
                wait_until("some windows have fired", || {
                    count += seen.take().len();
                    count > 25 || job.is_finished()
                });
                job.cancel();
                drop(wait(job));
            } else {
                wait(job).unwrap();
            }
        }
        assert_same(&sorted(committed_lines(scratch.path("out"))), &case.model());
    });
}

#[test]
fn a_cluster_gives_that_output_too() {
    let case = Case { seed: 1, records: 3_000, is_ordered: true, is_keyed: true, capacity: 5 };
    if let Some(member) = Member::current() {
        let state = member.path("state");
        let settings = [
            ("execution.checkpointing.dir", &*state),
            ("execution.checkpointing.interval", "10ms"),
        ];
        let env = member.environment(2, &settings);
        let lines = case.build(&env, vec![700, 1_400, 2_100]);
        lines.sink_to("out", FileSink::new(member.path("out")));
        run(env);
        return;
    }
    let scratch = Scratch::new();
    Member::run(2, "", &scratch);
    assert_same(&sorted(committed_lines(scratch.path("out"))), &case.model());
}
