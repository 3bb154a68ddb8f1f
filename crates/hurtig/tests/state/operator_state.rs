//! Operator state, and the callbacks for checkpoints.

use hurtig::prelude::*;

use crate::{MEMORY, counting::Numbers, driver, support::*};

/// Keeps its records in a field, and in state only at checkpoints.
struct Buffering {
    records: Vec<u64>,
    state: OperatorState<u64>,
    log: Log,
}

impl Buffering {
    fn open(rt: &mut RuntimeContext, state: OperatorState<u64>, log: &Log) -> Self {
        let records = rt.operator_state.get(state).clone();
        log.add(format!(
            "open {} {} {:?}",
            rt.instance_index(),
            rt.is_restored(),
            sorted(records.clone())
        ));
        Self { records, state, log: log.clone() }
    }
}

impl SinkFunction<u64> for Buffering {
    fn invoke(&mut self, record: u64, _: &mut Context) -> Result {
        self.records.push(record);
        Ok(())
    }

    fn snapshot_state(&mut self, checkpoint: CheckpointId, ctx: &mut Context) -> Result {
        self.log.add(format!("snapshot {checkpoint}"));
        ctx.operator_state.get(self.state).clone_from(&self.records);
        Ok(())
    }

    fn checkpoint_complete(&mut self, checkpoint: CheckpointId, _: &mut Context) -> Result {
        self.log.add(format!("complete {checkpoint}"));
        Ok(())
    }

    fn finish(&mut self, _: &mut Context) -> Result {
        self.log.add("finish");
        Ok(())
    }

    fn close(&mut self, _: &mut Context) -> Result {
        self.log.add("close");
        Ok(())
    }
}

/// What the instances open with after a rescale, when the first of two had 0 to 4 and the other 5.
fn after_rescale(is_union: bool, parallelism: usize) -> Vec<String> {
    let (driver, log) = (driver(2, MEMORY), Log::default());
    let (input, numbers) = driver.input("in");
    let own = log.clone();
    numbers.partition_custom(|&n: &u64, _| n as usize / 5).add_sink("buffer", move |rt| {
        let state = if is_union {
            rt.operator_union_state("records")?
        } else {
            rt.operator_list_state("records")?
        };
        Ok(Buffering::open(rt, state, &own))
    });
    let mut job = driver.start().unwrap();
    (0..6).for_each(|n| input.push(n));
    job.rescale(parallelism).unwrap();
    sorted(log.events().into_iter().filter(|event| event.contains("true")))
}

#[test]
fn a_list_goes_back_to_its_instance_or_is_split_evenly() {
    assert_eq!(after_rescale(false, 2), ["open 0 true [0, 1, 2, 3, 4]", "open 1 true [5]"]);
    assert_eq!(
        after_rescale(false, 3),
        ["open 0 true [0, 3]", "open 1 true [1, 4]", "open 2 true [2, 5]"]
    );
    assert_eq!(after_rescale(false, 1), ["open 0 true [0, 1, 2, 3, 4, 5]"]);
}

#[test]
fn a_union_list_goes_to_every_instance() {
    for parallelism in [2, 3] {
        let expected: Vec<_> =
            (0..parallelism).map(|index| format!("open {index} true [0, 1, 2, 3, 4, 5]")).collect();
        assert_eq!(after_rescale(true, parallelism), expected);
    }
}

#[test]
fn a_function_hears_of_the_last_checkpoint_and_finishes_once() {
    let scratch = Scratch::new();
    let events = || {
        let settings = [
            ("execution.checkpointing.dir", &*scratch.path("state")),
            ("execution.checkpointing.interval", "1h"),
        ];
        let (env, log) = (configured(1, &settings), Log::default());
        let own = log.clone();
        Numbers::up_to(2).stream(&env).add_sink("buffer", move |rt| {
            let state = rt.operator_list_state("records")?;
            Ok(Buffering::open(rt, state, &own))
        });
        assert!(run(env).is_finished());
        log.events()
    };
    assert_eq!(events(), ["open 0 false []", "finish", "snapshot 1", "complete 1", "close"]);
    assert_eq!(events(), ["open 0 true [0, 1]", "snapshot 2", "complete 2", "close"]);
}

#[test]
fn a_function_with_operator_state_needs_a_name_of_its_own() {
    let env = environment(2);
    let keep = |numbers: Stream<u64>| {
        numbers.process("keep", |rt| {
            rt.operator_list_state::<u8>("list").map(|_| mapping(|n: u64| n)).map_err(Into::into)
        })
    };
    keep(keep(env.from_elements([1]))).discard();
    assert_says(failure(env), "another operator has this one's name");
}
