//! A job's inputs, outputs and accumulators, on the test driver.

use hurtig::{
    Config, Environment, JobResult, Result, Stream, Timestamp,
    testing::{TestDriver, TestInput, TestJob, TestOutput},
};
use serde_json::{Map, Value};

use crate::event::{Event, Row};

/// A row, with the name of its stream.
type Labelled = (String, Row);

/// The stream, the key, the timestamp and the value.
pub(crate) type Output = (String, Option<String>, Option<Timestamp>, Value);

/// A job that is being built.
pub(crate) struct Wiring {
    driver: TestDriver,
    outputs: Vec<Stream<Labelled>>,
    ends: Ends,
}

/// A job that has been started.
pub(crate) struct Run {
    job: TestJob,
    output: TestOutput<Labelled>,
    ends: Ends,
}

#[derive(Default)]
struct Ends {
    inputs: Vec<TestInput<Event>>,
    accumulators: Vec<(&'static str, ReadAccumulator)>,
}

type ReadAccumulator = Box<dyn Fn(&JobResult) -> Value>;

impl Wiring {
    pub(crate) fn new(config: Config, parallelism: usize) -> Self {
        let driver = TestDriver::with_config(config);
        driver.env().set_parallelism(parallelism);
        Self { driver, outputs: Vec::new(), ends: Ends::default() }
    }

    pub(crate) fn env(&self) -> &Environment {
        self.driver.env()
    }

    /// Input 1 on the first call, and input 2 on the second.
    pub(crate) fn next_input(&mut self) -> Stream<Event> {
        let name = format!("input {}", self.ends.inputs.len() + 1);
        let (input, stream) = self.driver.timed_input(&name);
        self.ends.inputs.push(input);
        stream
    }

    /// What a job with one input reads: input 1, or the `union` of both.
    pub(crate) fn only_input(&mut self, union: bool) -> Stream<Event> {
        let first = self.next_input();
        if union { first.union(self.next_input()) } else { first }
    }

    pub(crate) fn record_main(&mut self, stream: Stream<Row>) {
        self.record("main", stream);
    }

    pub(crate) fn record(&mut self, name: &'static str, stream: Stream<Row>) {
        self.outputs.push(stream.map(move |row| (name.to_owned(), row)));
    }

    pub(crate) fn record_accumulator(
        &mut self,
        name: &'static str,
        read: impl Fn(&JobResult) -> Value + 'static,
    ) {
        self.ends.accumulators.push((name, Box::new(read)));
    }

    pub(crate) fn start(self) -> Result<Run> {
        // Each read of an output waits for the job to settle, so one for all streams is quickest.
        let all = self.outputs.into_iter().reduce(Stream::union).ok_or("the job has no output")?;
        let output = self.driver.output(all);
        Ok(Run { job: self.driver.start()?, output, ends: self.ends })
    }
}

impl Run {
    /// The input with this number, from 1.
    pub(crate) fn input(&self, number: usize) -> Result<&TestInput<Event>> {
        let input = number.checked_sub(1).and_then(|index| self.ends.inputs.get(index));
        input.ok_or_else(|| format!("the job has no input {number}").into())
    }

    /// Waits until the job has settled, and takes what it has emitted since the last call.
    pub(crate) fn settled_outputs(&mut self) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for ((name, row), timestamp) in self.job.take_timestamped(&self.output)? {
            outputs.push((name, row.key, timestamp, serde_json::from_str(&row.json)?));
        }
        Ok(outputs)
    }

    /// What a restore emits is an error, since it must not fire a timer.
    pub(crate) fn rescale(&mut self, parallelism: usize) -> Result {
        self.job.rescale(parallelism)?;
        match &self.settled_outputs()?[..] {
            [] => Ok(()),
            stray => Err(format!("a restore emitted {stray:?}").into()),
        }
    }

    /// Finishes the inputs in their order, and returns the accumulators.
    pub(crate) fn finish(&mut self) -> Result<Map<String, Value>> {
        let result = self.job.finish()?;
        let accumulators = self.ends.accumulators.iter();
        Ok(accumulators.map(|&(name, ref read)| (name.to_owned(), read(result))).collect())
    }
}
