//! The subcommands for a running job, with the arguments of Flink's client.

mod client;
mod folder;
mod list;
mod status;
mod steer;
mod target;
pub(crate) mod units;

use std::ffi::OsString;

use clap::{Subcommand, ValueEnum, ValueHint};

use crate::{Output, Result, failure::Exit};
use client::Client;
use steer::{Steering, Then};
use target::Target;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the job's id, name and state
    List {
        #[command(flatten)]
        filter: list::Filter,
        #[command(flatten)]
        target: Target,
    },
    /// Show what the job is doing, and why it is stuck
    Status {
        /// Leave out no rows, and cut no text short
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        job: Job,
    },
    /// Take a checkpoint now, and wait until its output is committed
    Checkpoint {
        /// Flink's flag. Every checkpoint can be restored by itself
        #[arg(long, hide = true)]
        full: bool,
        #[command(flatten)]
        job: Job,
    },
    /// Take a savepoint, and let the job go on
    Savepoint {
        /// The job's id, which must match if it is given
        #[arg(value_name = "JOB_ID")]
        first: Option<String>,
        /// Where to make it [default: the job's execution.checkpointing.savepoint-dir]
        #[arg(value_name = "FOLDER", value_hint = ValueHint::DirPath)]
        second: Option<String>,
        /// Instead, remove this savepoint from the job's savepoint-dir
        #[arg(short, long, value_name = "SAVEPOINT", value_hint = ValueHint::DirPath)]
        #[arg(conflicts_with_all = ["second", "detached"])]
        dispose: Option<String>,
        #[command(flatten)]
        manner: Manner,
        #[command(flatten)]
        target: Target,
    },
    /// Take a savepoint, and stop the job exactly there
    Stop {
        /// Where to make it [default: the job's execution.checkpointing.savepoint-dir]
        #[arg(short = 'p', long = "savepoint-path", alias = "savepointPath")]
        #[arg(value_name = "FOLDER", value_hint = ValueHint::DirPath)]
        folder: Option<Option<String>>,
        /// End the job for good: fire all windows and timers first
        #[arg(short, long)]
        drain: bool,
        #[command(flatten)]
        manner: Manner,
        #[command(flatten)]
        job: Job,
    },
    /// Stop the job at once, without a checkpoint
    Cancel {
        /// Take a savepoint in this folder first, as `stop` does
        #[arg(short = 's', long = "with-savepoint", alias = "withSavepoint")]
        #[arg(value_name = "FOLDER", value_hint = ValueHint::DirPath)]
        folder: Option<Option<String>>,
        #[command(flatten)]
        job: Job,
    },
}

#[derive(clap::Args)]
pub(crate) struct Job {
    /// The job's id, which must match if it is given
    #[arg(value_name = "JOB_ID")]
    id: Option<String>,
    #[command(flatten)]
    target: Target,
}

/// How a savepoint is taken.
#[derive(clap::Args, Default)]
pub(crate) struct Manner {
    /// Print the request's id, and do not wait for the savepoint
    #[arg(long)]
    detached: bool,
    /// Flink's flag. There is only one format
    #[arg(long = "type", value_enum, ignore_case = true, default_value_t, hide = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Canonical,
    Native,
}

/// Flink's client takes long flags with one dash too, and its manual writes some that way.
pub(crate) fn respell(word: OsString) -> OsString {
    const LONG: [&str; 7] =
        ["-detached", "-dispose", "-drain", "-full", "-savepointPath", "-type", "-withSavepoint"];
    let is_long = |text: &&str| text.split('=').next().is_some_and(|flag| LONG.contains(&flag));
    word.to_str().filter(is_long).map(|text| format!("-{text}").into()).unwrap_or(word)
}

pub(crate) fn run(command: Command, out: &mut Output) -> Result {
    match command {
        Command::List { filter, target } => list::run(&Client::new(&target)?, &filter, out),
        Command::Status { all, job } => status::run(&job.find()?.0, all, out),
        Command::Checkpoint { full, job } => job.steer(out)?.checkpoint(full),
        Command::Savepoint { dispose: Some(path), first: id, target, .. } => {
            Job { id, target }.steer(out)?.dispose(&path)
        }
        Command::Savepoint { first, second, manner, target, dispose: None } => {
            let (id, folder) = id_and_folder(first, second);
            let folder = folder.or_else(|| target.savepoint_dir());
            Job { id, target }.steer(out)?.save(Then::GoOn, folder, &manner)
        }
        Command::Stop { folder, drain, manner, job } => {
            let (job, folder) = job.with_folder(folder.flatten());
            job.steer(out)?.save(if drain { Then::Drain } else { Then::Stop }, folder, &manner)
        }
        Command::Cancel { folder: Some(folder), job } => {
            let (job, folder) = job.with_folder(folder);
            job.steer(out)?.save(Then::Cancel, folder, &Manner::default())
        }
        Command::Cancel { folder: None, job } => job.steer(out)?.cancel(),
    }
}

/// Either may be left out. A word that is nearly an id counts as one, so that a mistyped id is
/// refused and does not become a folder.
fn id_and_folder(
    first: Option<String>,
    second: Option<String>,
) -> (Option<String>, Option<String>) {
    let is_hex = |word: &str| word.bytes().all(|byte| byte.is_ascii_hexdigit());
    match (first, second) {
        (Some(word), None) if !is_hex(&word) || (1..24).contains(&word.len()) => (None, Some(word)),
        both => both,
    }
}

impl Job {
    /// In `-p JOB_ID`, the flag is without its value.
    fn with_folder(mut self, mut folder: Option<String>) -> (Self, Option<String>) {
        if self.id.is_none() {
            (self.id, folder) = id_and_folder(folder, None);
        }
        let folder = folder.or_else(|| self.target.savepoint_dir());
        (self, folder)
    }

    /// A client, and the job that it has reached.
    fn find(&self) -> Result<(Client, list::Entry)> {
        if let Some(id) = self.id.as_deref().filter(|id| !list::is_id(id)) {
            return Err(Exit::Misuse.because(format!(
                "`{}` is no job id, which has 32 hex digits; `hurtig list` shows it, and it may be left out",
                hurtig::Secret::hide_in(id)
            )));
        }
        let client = Client::new(&self.target)?;
        list::find(&client, self.id.as_deref()).map(|job| (client, job))
    }

    fn steer<'a>(&self, out: &'a mut Output) -> Result<Steering<'a>> {
        let (client, list::Entry { id, started, .. }) = self.find()?;
        Ok(Steering { client, id, started, out })
    }
}
