//! A job in a process of its own, for both sinks. It numbers each key's records, and has no shuffle,
//! so the order in the output is the sink's own doing.

use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
    time::Duration,
};

use clap::Parser;
use hurtig::{
    Sink,
    connectors::{
        kafka::{Header, KafkaSink, Text},
        postgres::PostgresSink,
    },
    prelude::*,
};
use serde::{Deserialize, Serialize};

use crate::support::*;

pub(crate) const KEYS: u64 = 50;

#[derive(Serialize, Deserialize)]
struct Count {
    key: u64,
    count: u64,
    padding: String,
}

#[derive(Parser)]
struct Args {
    folder: String,
    address: String,
    /// Sleeps for a millisecond after this many records.
    #[arg(long)]
    pace: Option<u64>,
    #[arg(long, default_value_t = 0)]
    padding: usize,
    /// Is killed after this many complete checkpoints, before the sink hears of the last.
    #[arg(long)]
    die_at: Option<u64>,
    /// Has a source that never ends, besides the file.
    #[arg(long)]
    endless: bool,
    #[command(flatten)]
    job: JobArgs,
}

static RECORDS: AtomicU64 = AtomicU64::new(0);

/// Runs the job and exits, if this process is one that [`Run`] has started.
pub(crate) fn serve_as_child() {
    let Some(argument) = child_argument() else { return };
    let Args { folder, address, pace, padding, die_at, endless, job } =
        Args::parse_from(["job"].into_iter().chain(argument.lines()));
    let env = Environment::from_args(&job).unwrap();
    env.from_elements([0]).sink_to("tripwire", Tripwire(die_at.map(AtomicU64::new)));
    if endless {
        env.read_stdin().discard();
    }
    let numbers = env.read_text(TextSource::file(format!("{folder}in"))).parse(fields::<(u64,)>);
    let counts = numbers.map(move |(number,)| {
        RECORDS.fetch_add(1, SeqCst);
        if pace.is_some_and(|pace| number % pace == 0) {
            thread::sleep(Duration::from_millis(1));
        }
        Count { key: number % KEYS, count: number / KEYS + 1, padding: "x".repeat(padding) }
    });
    if address.starts_with("kafka") {
        let sink = KafkaSink::from_address(&address).unwrap().key_by(Text, |own: &Count| own.key);
        // Records with headers take another way into the client, and must not overtake the others.
        let header = |own: &Count| own.count.is_multiple_of(7).then(|| Header::new("n", "7"));
        counts.sink_to("out", sink.headers_by(move |own| Vec::from_iter(header(own))));
    } else {
        counts.sink_to("out", PostgresSink::from_address(&address).unwrap());
    }
    thread::spawn(move || report(&folder));
    let outcome = env.execute("counts").inspect_err(|error| eprintln!("{error}"));
    std::process::exit(outcome.is_err().into());
}

fn report(folder: &str) {
    loop {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        let draft = format!("{folder}status-{}", std::process::id());
        fs::write(&draft, format!("{} {peak}", RECORDS.load(SeqCst))).ok();
        fs::rename(draft, format!("{folder}status")).ok();
        thread::sleep(Duration::from_millis(50));
    }
}

/// Sinks commit in the order in which they were added.
struct Tripwire(Option<AtomicU64>);

struct Idle;

impl SinkFunction<u8> for Idle {
    fn invoke(&mut self, _: u8, _: &mut Context) -> Result {
        Ok(())
    }
}

impl Sink<u8> for Tripwire {
    type Writer = Idle;
    type Transaction = ();

    fn open(&self, _: &mut RuntimeContext) -> Result<Idle> {
        Ok(Idle)
    }

    fn commit(&self, _: Vec<()>, _: CheckpointId) -> Result {
        let has_output = RECORDS.load(SeqCst) > 0;
        if self.0.as_ref().is_some_and(|left| has_output && left.fetch_sub(1, SeqCst) == 1) {
            Command::new("sh").args(["-c", &format!("kill -9 {}", std::process::id())]).status()?;
        }
        Ok(())
    }
}

/// The input, and a way to start the job on it.
pub(crate) struct Run {
    pub(crate) scratch: Scratch,
    pub(crate) address: String,
    pub(crate) records: u64,
}

impl Run {
    pub(crate) fn new(address: String, records: u64) -> Self {
        let scratch = Scratch::new();
        scratch.write("in", (0..records).map(|number| format!("{number}\n")).collect::<String>());
        Self { scratch, address, records }
    }

    /// In `flags`, `@` stands for the scratch folder, and a word that starts with `&` adds to the address.
    pub(crate) fn command(&self, flags: &str) -> Command {
        let (folder, mut address) = (self.scratch.path(""), self.address.clone());
        let (options, flags): (Vec<_>, _) =
            flags.split_whitespace().partition(|word| word.starts_with('&'));
        address.extend(options);
        let flags = flags.join("\n").replace('@', &folder);
        let mut command = this_test(&format!("{folder}\n{address}\n{flags}"));
        command.env(SECRET_VARIABLE, "a secret that only these tests use");
        command
    }

    pub(crate) fn start(&self, flags: &str) -> Process {
        Process::start(&mut self.command(flags))
    }

    /// How many records the job has read, and the most memory that it has had, in MiB.
    pub(crate) fn status(&self) -> (u64, u64) {
        let status = fs::read_to_string(self.scratch.path("status")).unwrap_or("0 0".to_owned());
        let (records, kilobytes) = status.split_once(' ').unwrap();
        (records.parse().unwrap(), kilobytes.parse::<u64>().unwrap() >> 10)
    }
}
