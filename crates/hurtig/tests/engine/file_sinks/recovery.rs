//! Both file sinks through restores and restarts, and when their output has been meddled with.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{self, Receiver},
    },
};

use hurtig::{
    CheckpointId, Error, ErrorKind, Sink,
    connectors::{FileSink, TextFileSink},
    prelude::*,
};

use super::{LAYOUTS, Layout, assert_only_output, published};
use crate::support::*;

/// None of these fails [`Layout::attach`].
fn numbers() -> Vec<u32> {
    (1_000..11_000).collect()
}

fn writing(layout: Layout, path: &str, overwrite: bool) -> impl Fn(Stream<u32>) + use<> {
    println!("{layout:?}");
    let path = path.to_owned();
    move |numbers| layout.attach(numbers, &path, overwrite)
}

/// Each layout, without and with a state directory.
fn setups() -> impl Iterator<Item = (Layout, bool)> {
    LAYOUTS.into_iter().flat_map(|layout| [(layout, false), (layout, true)])
}

/// A job that has been stopped with a savepoint, and the numbers that it has published.
fn stopped(
    (layout, is_checkpointed): (Layout, bool),
    path: &str,
    overwrite: bool,
) -> (Stages<u32>, Vec<u32>) {
    println!("checkpointed: {is_checkpointed}");
    let mut stages = Stages::of(|env| env.from_elements(numbers()));
    stages.is_checkpointed = is_checkpointed;
    stages.set_rest(writing(layout, path, overwrite));
    let written = stages.stop_after(30, 2);
    assert_eq!(published(path), written);
    (stages, written)
}

#[test]
fn output_is_complete_and_in_order_through_rescales() {
    for (is_endless, is_checkpointed) in [(false, false), (true, false), (false, true)] {
        for parallelisms in [[1, 3, 2, 1], [3, 1, 4, 2]] {
            let scratch = Scratch::new();
            let (parts, text) = (scratch.path("parts"), scratch.path("text"));
            let mut stages = Stages::of(move |env| match is_endless {
                true => {
                    env.generate_endless(|own, _| numbers().into_iter().filter(move |_| own == 0))
                }
                false => env.from_elements(numbers()),
            });
            stages.is_checkpointed = is_checkpointed;
            let paths = (parts.clone(), text.clone());
            stages.set_rest(move |numbers| {
                let keyed = numbers.key_by(|n| n % 5).max("latest", |n| n);
                keyed.clone().sink_to("parts", FileSink::new(&paths.0).roll_at_size(2_000));
                keyed.write_as_text(&paths.1);
            });
            stages.run_at(&parallelisms);
            assert_same(&published(&text), &numbers());
            assert_eq!(names(&text).len(), if parallelisms[0] == 1 { 0 } else { 3 });
            let in_order =
                committed_lines(&parts).iter().map(|line| line.parse().unwrap()).collect();
            assert_same(&grouped(in_order, |n: &u32| n % 5), &grouped(numbers(), |n| n % 5));
            assert_eq!(
                (scratch.names().len(), names(&parts).len()),
                (2, committed_files(&parts).len())
            );
        }
    }
}

#[test]
fn restarts_repeat_nothing() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        let (state, all) = (Scratch::new(), Vec::from_iter(1_000..200_000));
        let env = restarting(2, &state.path(""));
        let numbers = failing_once_at(env.from_elements(all.clone()), vec![1_000, 90_000, 199_999]);
        layout.attach(numbers, &scratch.path("out"), false);
        run(env);
        assert_only_output(&scratch, &all);
    }
}

#[test]
fn a_checkpointed_job_cannot_overwrite_its_own_input() {
    for layout in LAYOUTS {
        let (scratch, state) = (Scratch::new(), Scratch::new());
        let (env, path) = (restarting(2, &state.path("")), scratch.path("out"));
        layout.write(&[1, 2], &path, false).unwrap();
        let numbers = env.read_text(TextSource::file(&path)).parse(|line| Ok(line.parse()?));
        layout.attach(numbers, &path, true);
        assert_says(failure(env), "it is input of the job, and would be replaced before");
        assert_only_output(&scratch, &[1, 2]);
    }
}

#[test]
fn a_files_name_has_its_checkpoint_and_its_job() {
    let (scratch, (sender, receiver)) = (Scratch::new(), mpsc::channel());
    let (state, path) = (scratch.path("state"), scratch.path("out"));
    let settings =
        [("execution.checkpointing.dir", &*state), ("execution.checkpointing.interval", "1h")];
    let env = configured(1, &settings);
    env.from_iter(receiver).sink_to("out", FileSink::new(&path));
    let job = start(env);
    job.checkpoint().unwrap();
    sender.send(7).unwrap();
    wait_until("it is staged", || bytes_under(&path) > 0);
    assert!(published(&path).is_empty());
    let CheckpointId(number) = job.checkpoint().unwrap();
    let [file] = &committed_files(&path)[..] else { panic!("expected one file") };
    let name = file.file_name().unwrap().to_str().unwrap();
    let id = name.strip_prefix(&format!("part-{number:010}-0000000000-")).unwrap();
    assert!(id.len() == 16 && u64::from_str_radix(id, 16).is_ok(), "{name}");
}

#[test]
fn a_savepoint_that_output_has_passed_is_refused_even_when_overwriting() {
    for setup in setups() {
        let scratch = Scratch::new();
        let (stages, _) = stopped(setup, &scratch.path("out"), true);
        stages.finish(2).unwrap();
        let error = stages.finish(2).unwrap_err();
        assert_says(&error, "it holds output from after the checkpoint that is being restored");
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_only_output(&scratch, &numbers());
    }
}

#[test]
fn a_stopped_job_can_go_on_at_a_new_path_but_not_over_another_jobs_output() {
    for (setup @ (layout, _), is_old_gone) in setups().flat_map(|own| [(own, false), (own, true)]) {
        let scratch = Scratch::new();
        let (first, taken, new) =
            (scratch.path("first"), scratch.path("taken"), scratch.path("new"));
        let (mut stages, written) = stopped(setup, &first, false);
        if is_old_gone {
            fs::rename(&first, scratch.path("archive")).unwrap();
        }
        layout.write(&[1], &taken, false).unwrap();
        stages.set_rest(writing(layout, &taken, false));
        assert_says(stages.finish(2).unwrap_err(), "it already has output");
        assert_eq!(published(&taken), [1]);

        stages.set_rest(writing(layout, &new, false));
        stages.stop_after(30, 1);
        stages.finish(3).unwrap();
        assert_same(&[written, published(&new)].concat(), &numbers());
    }
}

#[test]
fn output_can_be_moved_as_a_whole_between_runs() {
    for setup @ (layout, _) in setups() {
        let scratch = Scratch::new();
        let (mut stages, _) = stopped(setup, &scratch.path("first"), false);
        fs::rename(scratch.path("first"), scratch.path("out")).unwrap();
        stages.set_rest(writing(layout, &scratch.path("out"), false));
        stages.finish(2).unwrap();
        assert_only_output(&scratch, &numbers());
    }
}

#[test]
fn a_consumer_may_take_committed_files_away() {
    let scratch = Scratch::new();
    let (path, done) = (scratch.path("out"), scratch.path("out/done"));
    let consume = || {
        for file in committed_files(&path).into_iter().filter(|file| file.is_file()) {
            fs::create_dir_all(&done).unwrap();
            fs::rename(&file, Path::new(&done).join(file.file_name().unwrap())).unwrap();
        }
    };
    let (mut stages, _) = stopped((Layout::Parts, false), &path, false);
    let first = stages.savepoint.clone();
    consume();
    stages.stop_after(30, 1);
    consume();
    let second = std::mem::replace(&mut stages.savepoint, first);
    assert_says(stages.finish(2).unwrap_err(), "it holds output from after the checkpoint");
    stages.savepoint = second;
    stages.finish(2).unwrap();
    consume();
    assert_same(&published(&done), &numbers());
}

/// Fails in its commit while it is set, and so keeps the sinks after it from theirs.
#[derive(Clone)]
struct Blocker(Arc<AtomicBool>);

impl Sink<u32> for Blocker {
    type Writer = Consume<fn(u32) -> Result>;
    type Transaction = ();

    fn open(&self, _: &mut RuntimeContext) -> Result<Self::Writer> {
        Ok(Consume(|_| Ok(())))
    }

    fn commit(&self, _: Vec<()>, _: CheckpointId) -> Result {
        if self.0.load(SeqCst) { Err("blocked".into()) } else { Ok(()) }
    }
}

/// A job that has a complete checkpoint, whose output is staged but not committed.
struct Uncommitted {
    is_text: bool,
    state: Scratch,
    blocker: Blocker,
}

impl Uncommitted {
    fn at(path: &str, is_text: bool) -> Self {
        let job = Self { is_text, state: Scratch::new(), blocker: Blocker(Arc::new(true.into())) };
        let (sender, receiver) = mpsc::channel();
        let running = start(job.reading(receiver, path));
        [1, 2].into_iter().for_each(|number| sender.send(number).unwrap());
        wait_until("it is staged", || bytes_under(Path::new(path).parent().unwrap()) == 4);
        running.checkpoint().ok();
        assert_says(wait(running).unwrap_err(), "blocked");
        job.blocker.0.store(false, SeqCst);
        job
    }

    fn reading(&self, numbers: Receiver<u32>, path: &str) -> Environment {
        let settings = [
            ("execution.checkpointing.dir", &*self.state.path("")),
            ("execution.checkpointing.interval", "1h"),
            ("restart-strategy.type", "none"),
        ];
        let env = configured(1, &settings);
        let numbers = env.from_iter(numbers);
        numbers.clone().sink_to("blocker", self.blocker.clone());
        match self.is_text {
            true => numbers.sink_to("out", TextFileSink::new(path)),
            false => numbers.sink_to("out", FileSink::new(path)),
        };
        env
    }

    fn resume(&self, path: &str) -> Result<(), Error> {
        let (_, no_numbers) = mpsc::channel();
        outcome(self.reading(no_numbers, path)).map(drop)
    }
}

#[test]
fn staged_output_is_not_left_behind_at_an_old_path() {
    for is_text in [false, true] {
        let scratch = Scratch::new();
        let job = Uncommitted::at(&scratch.path("out"), is_text);
        let error = job.resume(&scratch.path("new")).unwrap_err();
        assert_says(&error, &scratch.path("out"));
        assert_says(&error, "resume with that path first");
        job.resume(&scratch.path("out")).unwrap();
        assert_only_output(&scratch, &[1, 2]);
    }
}

#[test]
fn staged_output_that_was_deleted_or_changed_is_an_error() {
    for (is_text, staging) in [(false, "out/.inprogress"), (true, ".out.inprogress")] {
        let scratch = Scratch::new();
        let job = Uncommitted::at(&scratch.path("out"), is_text);
        let staged = committed_files(scratch.path(staging)).remove(0);
        fs::write(staged, "1\n").unwrap();
        assert_says(job.resume(&scratch.path("out")).unwrap_err(), "start afresh");
        fs::remove_dir_all(scratch.path(staging)).unwrap();
        assert_says(job.resume(&scratch.path("out")).unwrap_err(), "is neither");
        assert!(published(&scratch.path("out")).is_empty());
    }
}
