//! Setting jobs up, and running them under a guard against hangs.

use hurtig::{Config, Environment, Error, Job, JobResult};

use super::wait_until;

pub(crate) const PARALLELISMS: [usize; 4] = [1, 2, 3, 16];

pub(crate) fn environment(parallelism: usize) -> Environment {
    configured(parallelism, &[])
}

pub(crate) fn configured(parallelism: usize, settings: &[(&str, &str)]) -> Environment {
    let mut config = Config::new();
    settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
    let env = Environment::with_config(config);
    env.set_parallelism(parallelism);
    env
}

pub(crate) fn chained(parallelism: usize, chaining: bool) -> Environment {
    configured(parallelism, &[("pipeline.operator-chaining.enabled", &chaining.to_string())])
}

/// An empty job at each parallelism, and one without chaining. A failed test's output says which.
pub(crate) fn environments() -> impl Iterator<Item = Environment> {
    let layouts = PARALLELISMS.map(|parallelism| (parallelism, true));
    layouts.into_iter().chain([(3, false)]).map(|(parallelism, chaining)| {
        println!("parallelism {parallelism}, chaining {chaining}");
        chained(parallelism, chaining)
    })
}

#[track_caller]
pub(crate) fn start(env: Environment) -> Job {
    env.execute_async("test").unwrap()
}

#[track_caller]
pub(crate) fn wait(job: Job) -> Result<JobResult, Error> {
    wait_until("the job ends", || job.is_finished());
    job.wait()
}

#[track_caller]
pub(crate) fn outcome(env: Environment) -> Result<JobResult, Error> {
    wait(env.execute_async("test")?)
}

pub(crate) fn lines_of(source: hurtig::connectors::TextSource) -> Result<Vec<String>, Error> {
    let env = environment(2);
    let lines = env.read_text(source).lines().collect();
    outcome(env).map(|_| lines.take())
}

#[track_caller]
pub(crate) fn run(env: Environment) -> JobResult {
    outcome(env).unwrap()
}

#[track_caller]
pub(crate) fn failure(env: Environment) -> Error {
    outcome(env).expect_err("the job should fail")
}

#[track_caller]
pub(crate) fn cancel(job: Job) -> Error {
    job.cancel();
    wait(job).expect_err("the job should still be running")
}
