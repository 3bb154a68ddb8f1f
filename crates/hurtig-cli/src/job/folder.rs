//! A savepoint's folder, as the job must be told it.
//!
//! The job writes the savepoint, and would take a relative path from its own working folder, which
//! whoever types it rarely knows. So it is taken from the command's, as by any other command. That
//! means nothing on another machine or in a container, where a savepoint could vanish with the job.

use hurtig::Secret;
use serde::Deserialize;

use super::client::Client;
use crate::{Result, failure::Exit};

/// The folders that the job has.
#[derive(Deserialize)]
pub(super) struct Folders {
    pub(super) savepoint_dir: Option<String>,
    pub(super) has_state_dir: bool,
}

#[derive(Deserialize)]
struct Status {
    processes: Vec<Process>,
}

#[derive(Deserialize)]
struct Process {
    host: String,
}

impl Folders {
    pub(super) fn of(client: &Client) -> Result<Self> {
        Ok(client.get("/hurtig/config")?)
    }

    pub(super) fn for_job(&self, client: &Client, typed: &str) -> Result<String> {
        if typed.starts_with('/') || typed.starts_with("file:/") || typed.contains("://") {
            return Ok(typed.to_owned());
        }
        let refuse = |why: &str| {
            Exit::Misuse.because(format!("cannot use `{}`: {why}", Secret::hide_in(typed)))
        };
        let path = hurtig::local_path(typed).map_err(|error| refuse(&error.to_string()))?;
        // Such a job allows no other folder, and takes a plain name to be in that one.
        if self.savepoint_dir.is_some() && is_plain(typed) {
            return Ok(typed.to_owned());
        }
        // The address cannot tell, since a forwarded port is on the loopback interface too.
        let Status { processes } = client.get("/hurtig/status")?;
        let here = gethostname::gethostname();
        if let Some(Process { host }) = processes.first().filter(|own| *own.host != *here) {
            let host = if host.is_empty() { "an unknown host".into() } else { format!("`{host}`") };
            return Err(refuse(&format!(
                "it is relative, and the job runs on {host}; give an absolute path there, or a store's address"
            )));
        }
        let path = std::path::absolute(path).map_err(|error| refuse(&error.to_string()))?;
        path.into_os_string().into_string().map_err(|_| refuse("its path is not in UTF-8"))
    }
}

fn is_plain(typed: &str) -> bool {
    !typed.contains('/') && !matches!(typed, "." | ".." | "~")
}
