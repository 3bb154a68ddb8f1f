//! The job that the faults strike, and what its output must be.
//!
//! It counts by key into both file sinks, over the output of an earlier job.

use std::{collections::BTreeMap, path::Path, process, task::Waker};

use hurtig::{
    Boundedness, CheckpointId, JobContext, OperatorState, OperatorStates, ReadStatus, Source,
    SourceContext, SourceReader, connectors::FileSink, prelude::*,
};

use super::disk::Tree;
use crate::support::*;

const STEPS: u32 = 3;
const KEYS: u32 = 3;

const OLD_FILES: [&str; 3] =
    ["parts/0/part-0000000001-0000000000-old", "parts/9/part-0000000001-0000000001-old", "text/1"];
const OLD_TEXT: &str = "old\n";

/// Emits every key once between two checkpoints, so that each run makes about the same calls.
#[derive(Default)]
struct Steps {
    waits: bool,
}

struct StepReader {
    done: u32,
    saved: OperatorState<u32>,
    waits: bool,
    waiting: Option<Waker>,
}

impl Source for Steps {
    type Out = u32;
    type Reader = StepReader;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Bounded
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        self.waits = job.is_checkpointed();
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<StepReader> {
        let saved = rt.operator_list_state("done")?;
        let done = rt.operator_state.get(saved).pop().unwrap_or(0);
        Ok(StepReader { done, saved, waits: self.waits, waiting: None })
    }
}

impl SourceReader for StepReader {
    type Out = u32;

    fn read(&mut self, ctx: &mut SourceContext, out: &mut Collector<u32>) -> Result<ReadStatus> {
        if self.waiting.is_some() {
            return Ok(ReadStatus::Pending);
        }
        if self.done < STEPS {
            out.collect_all(0..KEYS);
            self.done += 1;
        }
        self.waiting = self.waits.then(|| ctx.waker().clone());
        Ok(if self.done < STEPS { ReadStatus::More } else { ReadStatus::Finished })
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        *state.get(self.saved) = vec![self.done];
        self.waiting.take().into_iter().for_each(Waker::wake);
        Ok(())
    }
}

/// Runs the job and exits. `argument` is its folder, its parallelism and any settings.
pub(super) fn run_and_exit(argument: &str) -> ! {
    let words: Vec<_> = argument.split(' ').collect();
    let mut settings: Vec<_> = words[2..].iter().filter_map(|word| word.split_once('=')).collect();
    settings.push(("fs.overwrite-files", "true"));
    let env = configured(words[1].parse().unwrap(), &settings);
    let counts = env.add_source("steps", Steps::default()).map(|key| (key, 1));
    let counts = counts.key_by(|&(key, _)| key).sum("count", |(_, count)| count);
    let lines = counts.map(|(key, count)| format!("{key} {count}"));
    let sink = FileSink::new(format!("{}/parts", words[0]));
    lines
        .clone()
        .sink_to("parts", sink.bucket_by_key(|line: &String| u8::from(line.as_str() > "2")));
    lines.write_as_text(format!("{}/text/", words[0]));
    match env.execute("faults") {
        Ok(_) => process::exit(0),
        Err(error) => {
            eprintln!("{error}");
            process::exit(1)
        }
    }
}

pub(super) fn old_output() -> Tree {
    let mut tree = Tree::new();
    for file in OLD_FILES.map(Path::new) {
        let folders = file.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
        tree.extend(folders.map(|folder| (folder.to_owned(), None)));
        tree.insert(file.to_owned(), Some(OLD_TEXT.into()));
    }
    tree
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The visible files of a sink: those with new output, and the number with old.
fn output<'a>(tree: &'a Tree, sink: &str) -> (BTreeMap<&'a Path, &'a str>, usize) {
    let files = tree.iter().filter(|(path, _)| path.starts_with(sink) && !is_hidden(path));
    let texts =
        files.filter_map(|(path, bytes)| Some((&**path, str::from_utf8(bytes.as_ref()?).unwrap())));
    let (old, new): (BTreeMap<_, _>, _) = texts.partition(|(_, text)| *text == OLD_TEXT);
    (new, old.len())
}

fn has_all_lines(files: &BTreeMap<&Path, &str>) -> bool {
    let expected =
        (0..KEYS).flat_map(|key| (1..=STEPS).map(move |count| format!("{key} {count}\n")));
    sorted(files.values().flat_map(|text| text.split_inclusive('\n'))) == sorted(expected)
}

/// Checks that the output is an undisturbed run's.
pub(super) fn check_complete(tree: &Tree) -> Result<(), String> {
    let is_complete = |sink| matches!(output(tree, sink), (new, 0) if has_all_lines(&new));
    require(is_complete("parts") && is_complete("text"), "the output is wrong", tree)
}

pub(super) fn check_tidy(tree: &Tree) -> Result<(), String> {
    let is_tidy = tree.keys().all(|path| !is_hidden(path) || path.starts_with("state"));
    require(is_tidy, "temporary files are left", tree)
}

/// Checks that the old output is whole unless there is new output.
pub(super) fn check_old_is_kept(tree: &Tree) -> Result<(), String> {
    let is_kept =
        |sink, files| matches!(output(tree, sink), (new, old) if old == files || !new.is_empty());
    // A folder cannot be renamed over another, so the old one is set aside for a moment.
    let is_aside = tree.contains_key(Path::new(".text.inprogress/old/1"));
    require(is_kept("parts", 2) && (is_kept("text", 1) || is_aside), "the old output is gone", tree)
}

pub(super) fn check_all_or_nothing(tree: &Tree) -> Result<(), String> {
    let is_whole =
        |sink| matches!(output(tree, sink), (new, _) if new.is_empty() || has_all_lines(&new));
    require(is_whole("parts") && is_whole("text"), "part of the output is published", tree)
}

/// Checks that what had been published is still there: whole files, and the starts of text files.
pub(super) fn check_nothing_retracted(before: &Tree, after: &Tree) -> Result<(), String> {
    let is_kept = |sink, is_same: fn(&str, &str) -> bool| {
        let later = output(after, sink).0;
        output(before, sink)
            .0
            .iter()
            .all(|(path, text)| later.get(path).is_some_and(|now| is_same(text, now)))
    };
    let is_kept =
        is_kept("parts", |old, now| old == now) && is_kept("text", |old, now| now.starts_with(old));
    require(is_kept, &format!("output has been taken back from\n{}", listing(before)), after)
}

fn require(holds: bool, problem: &str, tree: &Tree) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{problem}:\n{}", listing(tree))) }
}

fn listing(tree: &Tree) -> String {
    let line = |(path, bytes): (&std::path::PathBuf, &Option<Vec<u8>>)| match bytes {
        Some(bytes) if path.starts_with("state") => format!("  {path:?}: {} bytes\n", bytes.len()),
        Some(bytes) => format!("  {path:?}: \"{}\"\n", bytes.escape_ascii()),
        None => format!("  {path:?}\n"),
    };
    tree.iter().map(line).collect()
}
