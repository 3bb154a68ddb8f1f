//! Addresses: libpq's `postgres://user:password@host:port/db?name=value&…`, with options of our own.
//!
//! A password may have been typed without escapes, and so have spilled into the parts that follow
//! it. No error here repeats such a part.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::Host};

use super::invalid;
use crate::{Error, connectors::address_options::AddressOptions};

/// The options that the client library does not know, or not as libpq does, and their variables.
const OWN: [(&str, Option<&str>); 9] = [
    ("table", None),
    ("key", None),
    ("force_resume", None),
    ("skip_rejected", None),
    ("retry_for", None),
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
];

const SHAPE: &str =
    "write `postgres://user@host:port/db?option=value`, and escape a password as in a URL";

pub(super) struct Address {
    pub(super) config: Config,
    own: BTreeMap<&'static str, String>,
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_in(text, |variable| std::env::var(variable).ok().filter(|own| !own.is_empty()))
    }

    fn parse_in(text: &str, env: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let wrong = |problem: &str| invalid(format!("a PostgreSQL address {problem}; {SHAPE}"));
        let is_ours = |own: &str| ["postgres", "postgresql"].contains(&&*own.to_ascii_lowercase());
        let rest = text.split_once("://").filter(|(scheme, _)| is_ours(scheme));
        let (_, rest) = rest.ok_or_else(|| wrong("has another scheme"))?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = place.split_once('/').unwrap_or((place, ""));
        let is_spilled = query.contains('@') && !authority.contains('@') && authority.contains(':');
        if authority.matches('@').count() > 1 || database.contains('@') || is_spilled {
            return Err(wrong("has an `@` that should be `%40`, or a `/` or `?` in its password"));
        }

        let (mut own, mut others, mut follows_password) = (BTreeMap::new(), Vec::new(), false);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let named = pair.split_once('=').filter(|(name, _)| !name.contains('@'));
            let (name, value) = named.ok_or_else(|| wrong("has an option without a value"))?;
            if let Some(&(name, _)) = OWN.iter().find(|(known, _)| *known == name) {
                let value = percent_decode_str(value).decode_utf8();
                let value = value.map_err(|_| wrong("has an escape that is not UTF-8"))?;
                if own.insert(name, value.into_owned()).is_some() {
                    return Err(wrong(&format!("has `{name}` twice")));
                }
                continue;
            }
            // The library takes the first `@` anywhere for the end of the login.
            let pair = pair.replace('@', "%40");
            if Config::from_str(&format!("postgres://?{pair}")).is_err() {
                let shown = if follows_password { "after its password" } else { name };
                let known = OWN.map(|(name, _)| name).join("`, `");
                return Err(invalid(format!(
                    "the option `{shown}` of a PostgreSQL address is unknown, or its value is not \
                     valid; besides those for the connection there are `{known}`"
                )));
            }
            follows_password |= name == "password";
            others.push(pair);
        }
        let config = Config::from_str(&format!("postgres://{place}?{}", others.join("&")));
        let mut config = config.map_err(|_| wrong("has a host that is not `host:port`"))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(wrong("has no host"));
        }
        for (name, variable) in OWN {
            own.extend(
                variable.filter(|_| !own.contains_key(name)).and_then(&env).map(|v| (name, v)),
            );
        }
        fill_in(&mut config, env);
        Ok(Self { config, own })
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.own.get(name).map(String::as_str)
    }

    /// Whether nothing that is sent to it leaves this machine.
    pub(super) fn is_local(&self) -> bool {
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name.parse().is_ok_and(|own: std::net::IpAddr| own.is_loopback())
            }
            Host::Unix(_) => true,
        };
        self.config.get_hosts().iter().all(is_local)
            && self.config.get_hostaddrs().iter().all(|own| own.is_loopback())
    }

    /// `PostgreSQL at host:port`.
    pub(super) fn describe(&self) -> String {
        let host = match (self.config.get_hosts().first(), self.config.get_hostaddrs()) {
            (Some(Host::Tcp(name)), _) => name.clone(),
            (Some(Host::Unix(path)), _) => path.display().to_string(),
            (None, addresses) => addresses[0].to_string(),
        };
        format!("PostgreSQL at {host}:{}", self.config.get_ports().first().unwrap_or(&5432))
    }
}

impl AddressOptions for Address {
    const SERVER: &str = "PostgreSQL";

    fn take(&mut self, name: &'static str) -> Option<String> {
        self.own.remove(name)
    }
}

/// Sets what the address has left open.
fn fill_in(config: &mut Config, env: impl Fn(&str) -> Option<String>) {
    if let Some(user) = env("PGUSER").filter(|_| config.get_user().is_none()) {
        config.user(user);
    }
    if let Some(password) = env("PGPASSWORD").filter(|_| config.get_password().is_none()) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("hurtig");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    // A server that has vanished is noticed within a minute or so, and not after hours.
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(Duration::from_secs(20));
    }
    if config.get_keepalives_interval().is_none() {
        config.keepalives_interval(Duration::from_secs(10));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(60));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address, Error> {
        Address::parse_in(text, |variable| (variable == "PGPASSWORD").then(|| "hunter2".to_owned()))
    }

    #[test]
    fn an_address_has_a_connection_and_options() {
        let address = parse("POSTGRES://ada@db:1/shop?table=a%20b@c&application_name=x@y").unwrap();
        assert_eq!((address.get("table"), address.is_local()), (Some("a b@c"), false));
        assert_eq!(address.describe(), "PostgreSQL at db:1");
        assert_eq!(address.config.get_password(), Some(&b"hunter2"[..]));
        assert_eq!(address.config.get_application_name(), Some("x@y"));
        let address = parse("postgresql://ada:a%40b@[::1],localhost/shop").unwrap();
        assert_eq!((address.config.get_password(), address.is_local()), (Some(&b"a@b"[..]), true));
    }

    #[test]
    fn mistakes_are_named_and_show_no_secret() {
        for (text, problem) in [
            ("mysql://ada:hunter2@db", "another scheme"),
            ("postgres:///shop", "no host"),
            ("postgres://db:x/shop", "not `host:port`"),
            ("postgres://db/shop?tabel=t", "`tabel`"),
            ("postgres://db/shop?key=a&key=b", "`key` twice"),
            ("postgres://ada:x@hunter2@db/shop", "`%40`"),
            ("postgres://ada:1/hunter2@db/shop", "`%40`"),
            ("postgres://ada:1?hunter2=x@db/shop", "`%40`"),
            ("postgres://db/shop?password=a&hunter2", "without a value"),
            ("postgres://db/shop?password=a&hunter2=b", "after its password"),
        ] {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.contains(problem) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
