//! The flags that every job has.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{Address, own_flags::own_flags};
use crate::{Config, Environment, Error, ErrorKind, MAX_PARALLELISM, Secret, api::Console};

/// `-p`, `-D`, `--config`, `--plan`, `--web`, and the flags for state and for clusters.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Job", about = None, long_about = None)]
#[non_exhaustive]
pub struct JobArgs {
    /// Workers in this process [default: the number of cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_PARALLELISM as i64))]
    pub parallelism: Option<u16>,

    /// Set one of Flink's keys; it wins over --config
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    pub settings: Vec<String>,

    /// Read Flink's keys from a config.yaml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Print the execution plan as JSON, and exit
    #[arg(long)]
    pub plan: bool,

    /// Keep checkpoints in this folder, and resume from the latest one there
    #[arg(long, value_name = "PATH")]
    pub state_dir: Option<PathBuf>,

    /// Start from this savepoint
    #[arg(short = 's', long, value_name = "PATH")]
    pub from_savepoint: Option<PathBuf>,

    /// Let a restore leave behind state that the job no longer has
    #[arg(short = 'n', long)]
    pub allow_non_restored_state: bool,

    /// Say what a restore would keep, start empty and leave behind, and exit
    #[arg(long)]
    pub dry_run: bool,

    /// Serve the monitor, Flink's REST API and metrics at PORT or HOST:PORT. Any host but
    /// loopback needs a token in HURTIG_WEB_TOKEN
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "127.0.0.1:8081")]
    pub web: Option<String>,

    /// Run as one of these processes, with their secret in HURTIG_CLUSTER_SECRET
    #[arg(long, value_name = "HOST:PORT,...")]
    pub hosts: Option<String>,

    /// Which of the hosts this is, from 0
    #[arg(long, value_name = "I")]
    pub process_index: Option<u16>,

    /// Try a cluster of this many processes on this machine
    #[arg(long, value_name = "N")]
    pub processes: Option<u16>,
}

impl JobArgs {
    /// The settings of `--config`, then `-D`, then the flags that stand for a key.
    pub fn to_config(&self) -> Result<Config, Error> {
        let mut config =
            self.config.as_ref().map_or_else(|| Ok(Config::new()), Config::from_file)?;
        for setting in &self.settings {
            let (key, value) = setting.split_once('=').ok_or_else(|| {
                Error::new(
                    ErrorKind::Invalid,
                    format!("`-D {}` has no value; write `-D key=value`", Secret::hide_in(setting)),
                )
            })?;
            config.set(key.trim(), value)?;
        }
        for (key, number) in [
            ("parallelism.default", self.parallelism),
            ("cluster.process-index", self.process_index),
            ("cluster.local-processes", self.processes),
        ] {
            number.map_or(Ok(()), |number| config.set(key, &number.to_string()))?;
        }
        if let Some(address) = &self.web {
            let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
            let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
            config.set("rest.bind-port", port).map_err(|_| {
                let address = Secret::hide_in(address);
                Error::invalid(format!(
                    "`--web {address}` has no port; write `8081` or `HOST:8081`"
                ))
            })?;
            config.set("rest.bind-address", host)?;
        }
        if let Some(hosts) = &self.hosts {
            config.set("cluster.hosts", hosts)?;
        }
        if let Some(path) = &self.state_dir {
            config.set("execution.checkpointing.dir", as_text("--state-dir", path)?)?;
        }
        if let Some(path) = &self.from_savepoint {
            config.set("execution.state-recovery.path", as_text("--from-savepoint", path)?)?;
        }
        if self.allow_non_restored_state {
            config.set("execution.state-recovery.ignore-unclaimed-state", "true")?;
        }
        Ok(config)
    }
}

/// Settings and addresses may hold secrets.
impl fmt::Debug for JobArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.settings.iter().filter_map(|own| Some(own.split_once('=')?.0));
        let hidden = |path: &Option<PathBuf>| path.as_ref().map(Address::from);
        f.debug_struct("JobArgs")
            .field("parallelism", &self.parallelism)
            .field("settings", &Vec::from_iter(keys))
            .field("config", &hidden(&self.config))
            .field("plan", &self.plan)
            .field("state_dir", &hidden(&self.state_dir))
            .field("from_savepoint", &hidden(&self.from_savepoint))
            .field("allow_non_restored_state", &self.allow_non_restored_state)
            .field("dry_run", &self.dry_run)
            .field("web", &self.web)
            .field("hosts", &self.hosts)
            .field("process_index", &self.process_index)
            .field("processes", &self.processes)
            .finish()
    }
}

fn as_text<'a>(flag: &str, path: &'a Path) -> Result<&'a str, Error> {
    path.to_str().ok_or_else(|| {
        Error::invalid(format_args!("`{flag} {}` is not in UTF-8; rename it", Address::from(path)))
    })
}

impl Environment {
    /// An empty job that is a command of its own.
    ///
    /// - Logs go to standard error, unless the program has set up `tracing` itself. `RUST_LOG`
    ///   sets the level, which is `warn` by default.
    /// - Bounded input gets a progress bar on a terminal.
    /// - With a state or savepoint directory, SIGTERM and Ctrl-C stop the job with a checkpoint.
    /// - `execute` ends the process with status 0 after `--plan` or `--dry-run`, and when the job
    ///   only prints and its reader, such as `head`, has gone away.
    pub fn from_args(args: &JobArgs) -> Result<Self, Error> {
        log_to_stderr()?;
        let console = match args {
            JobArgs { plan: true, .. } => Console::Plan,
            JobArgs { dry_run: true, .. } => Console::DryRun,
            _ => Console::Run,
        };
        let config = args.to_config()?;
        let flags = config.compares_flags().then(|| own_flags(std::env::args_os().skip(1)));
        Ok(Self::with_config(config).with_console(console, flags.unwrap_or_default()))
    }
}

fn log_to_stderr() -> Result<(), Error> {
    let levels = std::env::var("RUST_LOG").ok().filter(|levels| !levels.is_empty());
    let filter: Targets = levels.as_deref().unwrap_or("warn").parse().map_err(|cause| {
        Error::new(ErrorKind::Invalid, "cannot understand `RUST_LOG`").caused_by(cause)
    })?;
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // This fails if the program has a subscriber already, which then gets the logs.
    tracing_subscriber::registry().with(layer).with(filter).try_init().ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        job: JobArgs,
    }

    #[test]
    fn the_flags_for_state_win_over_their_keys() {
        let line = "job --state-dir a -s b -n -D execution.checkpointing.dir=c";
        let config = Command::parse_from(line.split(' ')).job.to_config().unwrap();
        assert_eq!(config.state_dir(), Some(Path::new("a")));
        assert_eq!(config.restore_path(), Some(Path::new("b")));
        assert!(config.ignores_unclaimed_state());
    }
}
