//! The settings that spread a job over processes.

use std::{fmt, time::Duration};

use super::{
    Config, MAX_PARALLELISM,
    keys::{
        Meaning::{self, Only, Setting},
        store,
    },
    value::Value,
};

/// Each has three threads for every other.
const MAX_LOCAL_PROCESSES: usize = 64;

pub(super) const KEYS: &[(&str, Meaning)] = &[
    ("cluster.hosts", store!(cluster.hosts = |v| hosts(v)?)),
    (
        "cluster.process-index",
        store!(cluster.process_index = |v| Some(v.number(0..=MAX_PARALLELISM - 1)?)),
    ),
    (
        "cluster.local-processes",
        store!(cluster.local_processes = |v| Some(v.number(1..=MAX_LOCAL_PROCESSES)?)),
    ),
    ("cluster.compare-flags", store!(cluster.ignores_flags = |v| !v.boolean()?)),
    ("cluster.serialize-shuffles", store!(cluster.serializes = |v| v.boolean()?)),
    ("taskmanager.bind-host", store!(cluster.bind_host = |v| Some(v.text()?.trim().to_owned()))),
    ("heartbeat.timeout", store!(cluster.timeout = |v| Some(v.positive_duration()?))),
    ("security.ssl.internal.enabled", Only("true")),
];

#[derive(Clone, Debug, Default)]
pub(super) struct ClusterSettings {
    hosts: Vec<Host>,
    process_index: Option<usize>,
    local_processes: Option<usize>,
    ignores_flags: bool,
    serializes: bool,
    bind_host: Option<String>,
    timeout: Option<Duration>,
}

/// Where a process listens. With port 0, the system chooses one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) port: u16,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

impl Config {
    /// How many processes run the job: those of `cluster.hosts`, or `cluster.local-processes`.
    pub fn processes(&self) -> usize {
        self.cluster.local_processes.unwrap_or(self.cluster.hosts.len()).max(1)
    }

    /// `cluster.process-index`: which of them this is, from 0.
    pub fn process_index(&self) -> usize {
        self.cluster.process_index.unwrap_or(0)
    }

    /// `heartbeat.timeout`: how long a process may be silent before it counts as lost. By default,
    /// five seconds.
    pub fn heartbeat_timeout(&self) -> Duration {
        self.cluster.timeout.unwrap_or(Duration::from_secs(5))
    }

    /// `cluster.serialize-shuffles`: whether records are turned into bytes between the workers of
    /// one process too, as a test of their types. Off by default.
    pub(crate) fn serializes_shuffles(&self) -> bool {
        self.cluster.serializes
    }

    /// `cluster.compare-flags`: whether the job's own flags must be the same in all its processes.
    /// On by default.
    pub(crate) fn compares_flags(&self) -> bool {
        self.processes() > 1 && !self.cluster.ignores_flags
    }

    pub(crate) fn hosts(&self) -> &[Host] {
        &self.cluster.hosts
    }

    pub(crate) fn bind_host(&self) -> Option<&str> {
        self.cluster.bind_host.as_deref()
    }

    /// Whether process 0 starts the others itself.
    pub(crate) fn is_local_cluster(&self) -> bool {
        self.cluster.local_processes.is_some()
    }

    /// What is wrong with these keys together.
    pub(crate) fn check_cluster(&self) -> Result<(), String> {
        let ClusterSettings { hosts, process_index, local_processes, .. } = &self.cluster;
        Err(match (hosts.len(), process_index, local_processes) {
            (1.., _, Some(_)) | (_, Some(_), Some(_)) => {
                "`--processes` goes with neither `--hosts` nor `--process-index`".into()
            }
            (0, Some(_), _) => "`--process-index` needs `--hosts`".into(),
            (2.., None, _) => "`--hosts` needs `--process-index`, which counts from 0".into(),
            (count, Some(index), _) if *index >= count => format!(
                "there is no process {index} among {count} hosts; `--process-index` counts from 0"
            ),
            _ => return Ok(()),
        })
    }
}

/// A list, or text with commas.
fn hosts(value: &Value) -> Result<Vec<Host>, String> {
    let items = match value {
        // Not as a list, since an IPv6 address starts with a bracket too.
        Value::Text(text) if !text.trim_end().ends_with(']') => vec![value.clone()],
        _ => value.list()?,
    };
    let mut hosts = Vec::new();
    for item in &items {
        for text in item.text()?.split([',', ';']).map(str::trim).filter(|text| !text.is_empty()) {
            let host = host(text).ok_or_else(|| format!("`{text}` is not a `host:port`"))?;
            if hosts.contains(&host) {
                return Err(format!("`{text}` is listed twice"));
            }
            hosts.push(host);
        }
    }
    match hosts.len() {
        1..=MAX_PARALLELISM => Ok(hosts),
        count => Err(format!("expected 1 to {MAX_PARALLELISM} hosts, not {count}")),
    }
}

fn host(text: &str) -> Option<Host> {
    let (name, port) = text.rsplit_once(':')?;
    let ipv6 = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    let is_plain = !name.is_empty() && !name.contains([':', '/', ' ']);
    let name = ipv6.or(is_plain.then_some(name))?.to_owned();
    Some(Host { name, port: port.parse().ok().filter(|&port| port != 0)? })
}
