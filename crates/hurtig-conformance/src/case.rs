//! A case, and how its steps are played in lockstep.

use hurtig::{Config, Result, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Args, Backend,
    event::Event,
    jobs::{Action, Job, parse_actions},
    wiring::{Output, Run, Wiring},
};

#[derive(Deserialize)]
pub(crate) struct Case {
    job: Job,
    #[serde(default)]
    steps: Vec<Step>,
    #[serde(default)]
    parallelism_one: bool,
    #[serde(default)]
    batch: bool,
}

#[derive(Deserialize)]
struct Step {
    input: usize,
    #[serde(rename = "type")]
    kind: StepKind,
    #[serde(default)]
    ts: Timestamp,
    #[serde(default)]
    key: String,
    #[serde(default)]
    value: i64,
    #[serde(default)]
    text: String,
    #[serde(default, deserialize_with = "parse_actions")]
    actions: Vec<Action>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StepKind {
    Element,
    Watermark,
    Idle,
    Active,
}

pub(crate) struct Outcome {
    /// One list per step, and a last one for the finishing of the inputs. A batch case has only
    /// the last.
    pub(crate) outputs: Vec<Vec<Output>>,
    pub(crate) accumulators: Map<String, Value>,
}

impl Case {
    pub(crate) fn run(self, args: &Args) -> Result<Outcome> {
        let first = args.parallelism.get();
        // Each differs from the one before it.
        let mut parallelisms = [first, first + 2, first + 1]
            .map(|parallelism| if self.parallelism_one { 1 } else { parallelism })
            .into_iter()
            .cycle();
        let mut config = Config::new();
        config.set("cluster.serialize-shuffles", &args.serialize.to_string())?;
        config.set("execution.runtime-mode", if self.batch { "batch" } else { "streaming" })?;
        if args.backend == Backend::Disk {
            config.set("state.backend.type", "disk")?;
            config.set("taskmanager.memory.managed.size", "1kb")?;
        }
        let mut wiring = Wiring::new(config, parallelisms.next().unwrap_or(1));
        self.job.build(&mut wiring);
        let mut run = wiring.start()?;
        let mut outputs = Vec::new();
        for step in self.steps {
            step.push(&run)?;
            if self.batch {
                continue;
            }
            outputs.push(run.settled_outputs()?);
            if let Some(parallelism) = parallelisms.next().filter(|_| args.restore_each_step) {
                run.rescale(parallelism)?;
            }
        }
        let accumulators = run.finish()?;
        outputs.push(run.settled_outputs()?);
        Ok(Outcome { outputs, accumulators })
    }
}

impl Step {
    fn push(self, run: &Run) -> Result {
        let Self { input, kind, ts, key, value, text, actions } = self;
        let input = run.input(input)?;
        match kind {
            StepKind::Element => input.push_at(Event { key, value, text, actions }, ts),
            StepKind::Watermark => input.watermark(ts),
            StepKind::Idle => input.set_idle(true),
            StepKind::Active => input.set_idle(false),
        }
        Ok(())
    }
}
