//! A savepoint's state as typed streams.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use hurtig::{ErrorKind, accumulator::ListAccumulator};

use super::*;
use crate::fixture::VERSION_1;

#[test]
fn windows_and_operator_state_of_version_1_are_read() -> Result {
    let (env, saved) = (environment(3), Savepoint::open(VERSION_1)?);
    let seen = saved.operator_values::<u64>(&env, "everything", "seen")?.collect();
    let late = saved.windows::<u8, u64>(&env, "late")?.filter(|own| own.0 == 1).collect();
    let timers = saved.timers::<u64>(&env, "sessions", "(timers)")?.collect();
    run(env);
    assert_eq!(seen.take_sorted(), [0, 100, 200, 300, 400, 500]);
    let window = |n: u64| Window { start: n as i64 / 200 * 200, end: n as i64 / 200 * 200 + 200 };
    assert_same(&late.take(), &Vec::from_iter((202..600).step_by(3).map(|n| (1, window(n), n))));
    assert_eq!(timers.take_sorted(), [(0, 646), (1, 647), (2, 648)]);
    Ok(())
}

#[test]
fn wrong_names_kinds_and_types_are_explained() -> Result {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Name {
        name: String,
    }
    let (env, saved) = (environment(1), Savepoint::open(VERSION_1)?);
    let refusal = |operator, state| saved.values::<u64, u64>(&env, operator, state).unwrap_err();
    assert_says(refusal("everthing", "value"), "did you mean `everything`?");
    assert_says(refusal("everything", "reduce"), "did you mean `reduced`?");
    assert_says(refusal("everything", "list"), "is a list; read it with `list_elements`");
    assert_says(saved.windows::<u64, u64>(&env, "slices").unwrap_err(), "read it with `for_each`");

    saved.values::<Name, u64>(&env, "everything", "reduced")?.discard();
    assert_says(failure(env), "in operator `everything`: it is not a `state::reading::streams");
    let env = environment(1);
    saved.windows::<u64, String>(&env, "sessions")?.discard();
    let error = failure(env);
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_says(error, "cannot decode `alloc::string::String`: invalid type: integer");
    Ok(())
}

struct Gather(AccumulatorHandle<ListAccumulator<u64>>, Arc<AtomicBool>);

impl SinkFunction<(String, u64)> for Gather {
    fn invoke(&mut self, (_, n): (String, u64), ctx: &mut Context) -> Result {
        thread::sleep(Duration::from_millis(if self.1.load(Relaxed) { 5 } else { 0 }));
        ctx.accumulators.add(self.0, n);
        Ok(())
    }
}

#[test]
fn a_stream_goes_on_at_another_parallelism_and_only_in_the_same_savepoint() {
    let (scratch, is_slow) = (Scratch::new(), Arc::new(AtomicBool::new(true)));
    let saved = holder_with(&scratch, (0..20_000).map(|n| ((n / 2).to_string(), Change::Push(n))));
    let reader = |parallelism, settings: &[(&str, &str)], from: &Path| {
        let (env, is_slow) = (configured(parallelism, settings), Arc::clone(&is_slow));
        let read = env.accumulator("read", ListAccumulator::new());
        let elements =
            Savepoint::open(from).unwrap().list_elements(&env, "holder", "list").unwrap();
        elements.add_sink("gather", move |_| Ok(Gather(read, Arc::clone(&is_slow))));
        (env, read)
    };
    let (env, read) = reader(3, &[], &saved);
    let job = start(env);
    wait_until("some are read", || job.accumulator(read).is_some_and(|read| read.len() > 10));
    let halfway = job.stop_with_savepoint(scratch.path("halfway")).unwrap();
    assert!(!wait(job).unwrap().is_finished());
    is_slow.store(false, Relaxed);

    let resume = [("execution.state-recovery.path", halfway.to_str().unwrap())];
    let (env, read) = reader(2, &resume, &saved);
    assert_same(&sorted(run(env).accumulator(read)), &Vec::from_iter(0..20_000));
    let other = holder_with(&scratch, []);
    assert_says(failure(reader(3, &resume, &other).0), "is not what the job had begun to read");
}
