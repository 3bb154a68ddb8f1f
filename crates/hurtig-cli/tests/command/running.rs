//! A real job, in a process and a working folder of its own.

use std::{path::PathBuf, process::Command, thread, time::Duration};

use clap::Parser;
use hurtig::prelude::*;
use tempfile::TempDir;

use crate::support::{Ending, Process, Run, child_argument, hurtig, this_test, wait_until};

pub(crate) const TOKEN: &str = "the-token-of-this-test";
pub(crate) const NAME: &str = "tally\x1b[2J\u{202e}";
pub(crate) const SHOWN_NAME: &str = r"tally\u{1b}[2J\u{202e}";

pub(crate) struct Running {
    pub(crate) process: Process,
    pub(crate) address: String,
    pub(crate) id: String,
    folder: TempDir,
}

impl Running {
    /// It must come first in its test, since the job's process runs the test up to here.
    pub(crate) fn start(flags: &str) -> Self {
        if let Some(flags) = child_argument() {
            let result = tally(&flags).inspect_err(|error| eprintln!("{error}"));
            std::process::exit(result.is_err().into());
        }
        let folder = TempDir::new().unwrap();
        let mut job = this_test(flags);
        let mut process = Process::start(job.current_dir(&folder).env("HURTIG_WEB_TOKEN", TOKEN));
        let mut lines = std::iter::repeat_with(|| process.line());
        let address = lines.find_map(|line| Some(line.split_once("address ")?.1.to_owned()));
        let address = address.unwrap();
        let mut own = Self { process, address, id: String::new(), folder };
        wait_until("the job runs", || own.run(&["status"]).code == Some(0));
        own.id = own.run(&["list", "--json"]).json()["id"].as_str().unwrap().to_owned();
        own
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = hurtig(arguments);
        command.env("HURTIG_WEB_ADDRESS", &self.address).env("HURTIG_WEB_TOKEN", TOKEN);
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ending {
        self.command(arguments).run()
    }

    /// A path in the job's working folder.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }
}

#[derive(Parser)]
struct Args {
    /// How many operators more to have.
    #[arg(long, default_value_t = 0)]
    padding: usize,
    #[command(flatten)]
    job: JobArgs,
}

/// Hangs or fails on a key that says so.
struct Gate(Counter);

impl RichMapFunction<(String, Timestamp)> for Gate {
    type Out = (String, Timestamp);

    fn map(&mut self, record: Self::Out, ctx: &mut Context) -> Result<Self::Out> {
        ctx.accumulators.add(self.0, 1);
        match record.0.as_str() {
            "hang" => thread::sleep(Duration::from_secs(600)),
            "fail" => return Err("bad\x1b]0;title\x07\nrecord".into()),
            _ => {}
        }
        Ok(record)
    }
}

/// Reads lines `key time`, and prints each key's count for each hour.
fn tally(flags: &str) -> Result {
    let args = Args::parse_from(format!("job -p 2 --web 127.0.0.1:0 {flags}").split_whitespace());
    let env = Environment::from_args(&args.job)?;
    let seen = env.counter("seen");
    let mut records = env.read_text(TextSource::stdin()).parse(fields::<(String, Timestamp)>);
    for _ in 0..args.padding {
        records = records.map(|record| record);
    }
    let in_order = WatermarkStrategy::bounded_out_of_orderness(Duration::ZERO);
    records
        .rich_map("gate", move |_| Ok(Gate(seen)))
        .assign_timestamps_and_watermarks(in_order, |&(_, time)| time)
        .key_by_ref(|(key, _)| key)
        .window(TumblingWindows::of(Duration::from_secs(3600)))
        .apply("hourly", |key, _, records| Some(format!("counted {key} {}", records.len())))
        .print();
    let job = env.execute_async(NAME)?;
    println!("address {}", job.web_address().ok_or("there is no monitor")?);
    job.wait()?;
    Ok(())
}
