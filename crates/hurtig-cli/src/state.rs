//! `hurtig state`: reads a checkpoint or savepoint without the job's code.

mod list;
mod show;

use std::{ops::ControlFlow, path::PathBuf};

use clap::{Args, Subcommand};
use hurtig::{
    Config,
    cli::JobArgs,
    savepoint::{Entry, Savepoint, Selection, Summary, Verification},
};

use crate::{
    Output, Result,
    failure::Exit,
    job::units::{bytes, counted},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the operators and their states
    List(Place),
    /// Show an operator's state, key by key
    Show {
        #[command(flatten)]
        place: Place,
        /// The operator's name, as `list` prints it
        operator: String,
        #[command(flatten)]
        filter: Filter,
        /// The most entries to show, or 0 for all
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: u64,
    },
    /// Print all state as JSON Lines, one for each value, element or timer
    Export {
        #[command(flatten)]
        place: Place,
        /// Only this operator
        operator: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Check every file and value; exit with 4 if any is damaged
    Verify(Place),
}

#[derive(Args)]
pub(crate) struct Place {
    /// A savepoint, a state directory or a manifest, on a disk or in a store
    path: PathBuf,
    /// Set one of Flink's keys, such as s3.endpoint; it wins over --config
    #[arg(short = 'D', value_name = "KEY=VALUE", display_order = 50)]
    settings: Vec<String>,
    /// Read Flink's keys from a config.yaml
    #[arg(long, value_name = "FILE", display_order = 50)]
    config: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Filter {
    /// Only this state
    #[arg(long, value_name = "NAME")]
    state: Option<String>,
    /// Only this key: JSON, or plain text for a string
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
}

pub(crate) fn run(command: Command, out: &mut Output) -> Result {
    match command {
        Command::List(place) => list::print(&Summary::read(&place.path, &place.config()?)?, out),
        Command::Show { place, operator, filter, limit } => {
            show::print(&place.open()?, &filter.of(Some(operator)), limit, out)
        }
        Command::Export { place, operator, filter } => {
            print_each(&place.open()?, &filter.of(operator), out, |entry, out| {
                out.json_text(entry.json()).map(ControlFlow::Continue)
            })
        }
        Command::Verify(place) => report(&Verification::run(&place.path, &place.config()?)?, out),
    }
}

impl Place {
    fn config(&self) -> Result<Config> {
        let mut args = JobArgs::default();
        (args.settings, args.config) = (self.settings.clone(), self.config.clone());
        args.to_config().map_err(|error| Exit::Misuse.because(error))
    }

    fn open(&self) -> Result<Savepoint> {
        Ok(Savepoint::open_with(&self.path, &self.config()?)?)
    }
}

impl Filter {
    fn of(self, operator: Option<String>) -> Selection {
        Selection { operator, state: self.state, key: self.key }
    }
}

/// Goes on until `print` breaks or the reader has gone away, and says so if there is nothing.
fn print_each(
    savepoint: &Savepoint,
    selection: &Selection,
    out: &mut Output,
    mut print: impl FnMut(Entry<'_>, &mut Output) -> Result<ControlFlow<()>>,
) -> Result {
    let mut is_empty = true;
    let ended = savepoint.for_each(selection, |entry| {
        is_empty = false;
        match print(entry, out) {
            Ok(ControlFlow::Continue(())) if !out.is_closed() => ControlFlow::Continue(()),
            last => ControlFlow::Break(last.map(drop)),
        }
    })?;
    match &selection.key {
        Some(key) if is_empty => out.note(format_args!("there is no state for key {key}")),
        None if is_empty => out.note("the state is empty"),
        _ => {}
    }
    ended.unwrap_or(Ok(()))
}

fn report(found: &Verification, out: &mut Output) -> Result {
    let manifest = found.manifest.display();
    if found.problems.is_empty() {
        let counts = [
            counted(found.segments, "segment", "segments"),
            bytes(found.bytes),
            counted(found.keys, "key", "keys"),
            counted(found.entries, "entry", "entries"),
        ];
        return out.result(format_args!("{manifest} is sound: {}", counts.join(", ")), found);
    } else if out.is_json() {
        out.json(found)?;
    } else {
        found.problems.iter().try_for_each(|problem| out.line(problem))?;
    }
    let problems = counted(found.problems.len(), "problem", "problems");
    Err(Exit::Unhealthy.because(format_args!("{manifest} has {problems}")))
}
