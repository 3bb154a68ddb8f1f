//! The example `keyed_sum`, on input where each key's sum must rise by exactly one.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::*;

/// Enough that their state does not fit in the disk backend's memory.
const KEYS: u64 = 10_000;

pub(crate) struct Sums {
    pub(crate) scratch: Scratch,
    /// Whether committed files are moved from `out` to `taken` before they are checked.
    pub(crate) has_consumer: bool,
    lines: usize,
    /// Every committed file that has been seen, and each key's sum after them.
    seen: BTreeMap<PathBuf, String>,
    sums: HashMap<String, u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Backend {
    Memory,
    Disk,
}

pub(crate) fn input(lines: u64) -> String {
    (0..lines).map(|line| format!("key{} 1\n", mix(line, 0) % KEYS)).collect()
}

/// Runs a test that must catch a job midway. How far the job has come by then depends on the machine,
/// so a test that is too late gives `None`, and is repeated with twice the lines.
#[track_caller]
pub(crate) fn with_enough_lines<T>(least: u64, test: impl FnMut(u64) -> Option<T>) -> T {
    (0..6)
        .map(|doublings| least << doublings)
        .find_map(test)
        .expect("the job always ended too soon")
}

impl Sums {
    pub(crate) fn new(input: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("in", input);
        let lines = input.lines().count();
        Self { scratch, has_consumer: false, lines, seen: BTreeMap::new(), sums: HashMap::new() }
    }

    pub(crate) fn command(&self, parallelism: u64, backend: Backend) -> Command {
        let mut command = command("keyed_sum", &["-p", &parallelism.to_string()]);
        for (flag, name) in [("--input", "in"), ("--output", "out"), ("--state-dir", "state")] {
            command.args([flag, &self.scratch.path(name)]);
        }
        command.args(["-D", "execution.checkpointing.interval=20ms"]);
        if let Backend::Disk = backend {
            command.args(["-D", "state.backend.type=disk"]);
            command.args(["-D", "taskmanager.memory.managed.size=256kb"]);
            let working = format!("state.backend.rocksdb.localdir={}", self.scratch.path("work"));
            command.args(["-D", &working]);
        }
        command
    }

    pub(crate) fn start(&self) -> Process {
        Process::start(&mut self.command(2, Backend::Memory))
    }

    /// Returns once the run has committed something.
    pub(crate) fn start_and_commit(&self) -> Process {
        let files = || committed_files(self.scratch.path("out")).len();
        let (before, process) = (files(), self.start());
        wait_until("a file is committed", || files() > before);
        process
    }

    /// `None` if all output is committed.
    pub(crate) fn midway(&self) -> Option<()> {
        (committed_text(self.scratch.path("out")).lines().count() < self.lines).then_some(())
    }

    fn committed(&self) -> Vec<PathBuf> {
        let (files, taken) =
            (committed_files(self.scratch.path("out")), self.scratch.path("taken"));
        if !self.has_consumer {
            return files;
        }
        fs::create_dir_all(&taken).unwrap();
        for file in files {
            let new = Path::new(&taken).join(file.file_name().unwrap());
            assert!(!new.exists(), "{} was published twice", file.display());
            fs::rename(file, new).unwrap();
        }
        committed_files(taken)
    }

    /// Checks that no committed file has changed or gone, and that the new ones sort after them and
    /// go on with every sum. Returns how many lines are committed.
    #[track_caller]
    pub(crate) fn check(&mut self) -> u64 {
        let files = self.committed();
        assert!(files.iter().take(self.seen.len()).eq(self.seen.keys()), "{files:?}");
        for file in files {
            let text = fs::read_to_string(&file).unwrap();
            if let Some(seen) = self.seen.get(&file) {
                assert!(text == *seen, "{} has changed", file.display());
                continue;
            }
            assert!(text.ends_with('\n'), "{} is partial", file.display());
            for (key, sum) in text.lines().map(|line| line.split_once(' ').unwrap()) {
                let expected = self.sums.entry(key.to_owned()).or_default();
                *expected += 1;
                assert_eq!(sum.parse(), Ok(*expected), "`{key}` in {}", file.display());
            }
            self.seen.insert(file, text);
        }
        self.sums.values().sum()
    }

    /// Checks that the output is what the input makes, and that there is nothing else.
    #[track_caller]
    pub(crate) fn check_complete(&mut self) {
        self.check();
        let mut expected = HashMap::new();
        for line in fs::read_to_string(self.scratch.path("in")).unwrap().lines() {
            *expected.entry(line.split_once(' ').unwrap().0.to_owned()).or_default() += 1;
        }
        assert!(self.sums == expected, "some sums are short");
        let out = self.scratch.path("out");
        assert_eq!(names(&out).len(), committed_files(&out).len(), "hidden files are left");
    }
}
