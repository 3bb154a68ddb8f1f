//! Where the job is, and how long to wait for it.

use std::{env, net::IpAddr, time::Duration};

use clap::ValueHint;
use ureq::http::Uri;

use crate::{Result, failure::Exit};

const ADDRESS_VARIABLE: &str = "HURTIG_WEB_ADDRESS";
const DEFAULT_HOST: &str = "127.0.0.1";
const DEFAULT_PORT: &str = "8081";
/// As long as a job gives a checkpoint by default.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

const HOST: &str = "rest.address";
const PORT: &str = "rest.port";
const TIMEOUT: &str = "client.timeout";
const SAVEPOINT_DIR: &str = "execution.checkpointing.savepoint-dir";

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Target {
    /// The job's monitor, as HOST:PORT or a URL. Its token is taken from HURTIG_WEB_TOKEN [default: HURTIG_WEB_ADDRESS, or 127.0.0.1:8081]
    #[arg(short = 'm', long, alias = "jobmanager", value_hint = ValueHint::Hostname)]
    address: Option<String>,
    /// How long to wait for the result, such as 30s [default: 10min]
    #[arg(long, value_name = "TIME", value_parser = time)]
    timeout: Option<Duration>,
    /// Flink's rest.address, rest.port, client.timeout or execution.checkpointing.savepoint-dir
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    settings: Vec<String>,
    #[arg(short = 't', long = "target", value_parser = ["remote"], hide = true)]
    _kind: Option<String>,
}

/// The URL of a monitor.
pub(super) struct Address {
    /// It has no secret, and no slash at its end.
    pub(super) url: String,
    pub(super) is_loopback: bool,
}

impl Target {
    pub(super) fn address(&self) -> Result<Address> {
        self.check_settings()?;
        let from_settings = match (self.setting(HOST), self.setting(PORT)) {
            (None, None) => None,
            (host, port) => {
                let (host, port) = (host.unwrap_or(DEFAULT_HOST), port.unwrap_or(DEFAULT_PORT));
                let is_v6 = matches!(host.parse(), Ok(IpAddr::V6(_)));
                Some(if is_v6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
            }
        };
        let from_variable = || Some(env::var_os(ADDRESS_VARIABLE)?.to_string_lossy().into_owned());
        let typed = self.address.clone().or(from_settings).or_else(from_variable);
        // It is not shown, since a token in it cannot be told from the rest.
        Address::parse(typed.as_deref().unwrap_or(DEFAULT_HOST)).ok_or_else(|| {
            Exit::Misuse.because(format!(
                "the address in `-m`, `-D` or {ADDRESS_VARIABLE} must be like `host:8081` or \
                 `https://host/path`, with no login, `?` or `#`; a token goes in HURTIG_WEB_TOKEN"
            ))
        })
    }

    pub(super) fn timeout(&self) -> Result<Duration> {
        let from_setting = self.setting(TIMEOUT).map(time).transpose();
        let from_setting =
            from_setting.map_err(|why| Exit::Misuse.because(format!("`{TIMEOUT}`: {why}")))?;
        Ok(self.timeout.or(from_setting).unwrap_or(DEFAULT_TIMEOUT))
    }

    pub(super) fn savepoint_dir(&self) -> Option<String> {
        self.setting(SAVEPOINT_DIR).or_else(|| self.setting("state.savepoints.dir")).map(Into::into)
    }

    fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().rev().find_map(|own| own.strip_prefix(key)?.strip_prefix('='))
    }

    /// Another key might name another job, so it cannot be ignored.
    fn check_settings(&self) -> Result {
        for setting in &self.settings {
            match setting.split_once('=') {
                Some((HOST | PORT | TIMEOUT | SAVEPOINT_DIR | "state.savepoints.dir", _))
                | Some(("execution.target", "remote")) => {}
                _ => {
                    return Err(Exit::Misuse.because(format!(
                        "cannot use `-D {}`; write KEY=VALUE with `{HOST}`, `{PORT}`, `{TIMEOUT}` or `{SAVEPOINT_DIR}`",
                        hurtig::Secret::hide_in(setting.split('=').next().unwrap_or_default())
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Address {
    fn parse(typed: &str) -> Option<Self> {
        if typed.contains(['@', '?', '#']) {
            return None;
        }
        let has_scheme = typed.contains("://");
        let uri: Uri = match typed.strip_prefix(':').unwrap_or(typed).parse::<u64>() {
            Ok(port) => format!("http://{DEFAULT_HOST}:{port}").parse(),
            Err(_) if has_scheme => typed.parse(),
            Err(_) => format!("http://{typed}").parse(),
        }
        .ok()?;
        let scheme = uri.scheme_str().filter(|own| matches!(*own, "http" | "https"))?;
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = match uri.port_u16() {
            Some(port) => format!(":{port}"),
            // Its port is not a valid one.
            None if uri.authority()? != host => return None,
            None if has_scheme => String::new(),
            None => format!(":{DEFAULT_PORT}"),
        };
        let ip = host.trim_matches(['[', ']']).parse().map(|ip: IpAddr| ip.to_canonical());
        let is_loopback = ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
            || host.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"));
        let url = format!("{scheme}://{host}{port}{}", uri.path().trim_end_matches('/'));
        Some(Self { url, is_loopback })
    }
}

/// A bare number is milliseconds, as in a job's settings.
fn time(text: &str) -> std::result::Result<Duration, &'static str> {
    let span = text.parse().map(jiff::SignedDuration::from_millis).or_else(|_| text.parse());
    let span = span.ok().filter(jiff::SignedDuration::is_positive);
    span.map(|span| span.unsigned_abs())
        .ok_or("expected a time above zero, such as `30s` or `5min`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_completed_or_refused() {
        for (typed, url, is_loopback) in [
            (DEFAULT_HOST, "http://127.0.0.1:8081", true),
            ("9000", "http://127.0.0.1:9000", true),
            (":9000", "http://127.0.0.1:9000", true),
            ("LocalHost:1", "http://LocalHost:1", true),
            ("https://[::1]:2/", "https://[::1]:2", true),
            ("jobs.example", "http://jobs.example:8081", false),
            ("https://localhost.example/a/b/", "https://localhost.example/a/b", false),
        ] {
            let address = Address::parse(typed).unwrap();
            assert_eq!((address.url.as_str(), address.is_loopback), (url, is_loopback));
        }
        for typed in [
            "", "70000", "a:70000", "a:b", "a:", "a b", "ftp://a", "u:p@a", "a/?t=1", "a/#t", "::1",
        ] {
            assert!(Address::parse(typed).is_none(), "{typed}");
        }
    }
}
