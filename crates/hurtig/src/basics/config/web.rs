//! The settings of the web monitor.

use std::ops::RangeInclusive;

use super::{
    Config,
    keys::{
        Meaning::{self, Setting},
        store,
    },
    value::Value,
};

#[derive(Clone, Debug, Default)]
pub(super) struct WebSettings {
    port: Option<u16>,
    bind_ports: Option<RangeInclusive<u16>>,
    bind_address: Option<String>,
    address: Option<String>,
    allowed_hosts: Vec<String>,
}

pub(super) const KEYS: &[(&str, Meaning)] = &[
    ("rest.port", store!(web.port = |v| Some(v.number(0..=u16::MAX.into())? as u16))),
    ("rest.bind-port", store!(web.bind_ports = |v| Some(ports(v)?))),
    ("rest.bind-address", store!(web.bind_address = |v| Some(v.text()?.trim().to_owned()))),
    ("rest.address", store!(web.address = |v| Some(v.text()?.trim().to_owned()))),
    ("rest.allowed-hosts", store!(web.allowed_hosts = |v| host_names(v)?)),
];

impl Config {
    /// `rest.bind-address`, and `rest.bind-port` or else `rest.port`. Either port turns the monitor on.
    pub(crate) fn web_address(&self) -> Option<(&str, RangeInclusive<u16>)> {
        let WebSettings { port, bind_ports, bind_address, .. } = &self.web;
        let ports = bind_ports.clone().or(port.map(|port| port..=port))?;
        Some((bind_address.as_deref().unwrap_or("127.0.0.1"), ports))
    }

    /// The names that the settings give the monitor: `rest.allowed-hosts`, `rest.address`,
    /// `rest.bind-address`, and this process's among the cluster's hosts.
    #[cfg(feature = "web")]
    pub(crate) fn web_names(&self) -> impl Iterator<Item = &String> {
        let WebSettings { bind_address, address, allowed_hosts, .. } = &self.web;
        let in_cluster = self.hosts().get(self.process_index()).map(|host| &host.name);
        allowed_hosts.iter().chain(address).chain(bind_address).chain(in_cluster)
    }
}

/// One port, or a range such as `8081-8090`.
fn ports(value: &Value) -> Result<RangeInclusive<u16>, String> {
    let text = value.as_typed()?;
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(format!("`{text}` is neither a port nor a range such as `8081-8090`")),
    }
}

/// A list, in which commas separate too. `*` stands for any name, or for the start of one.
fn host_names(value: &Value) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for item in value.list()? {
        for name in item.text()?.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
            if name != "*" && !name.strip_prefix("*.").unwrap_or(name).chars().all(is_plain) {
                return Err(format!(
                    "`{name}` is no host name; write `jobs.example.com` or `*.example.com`, \
                     without a scheme or a port"
                ));
            }
            names.push(name.to_owned());
        }
    }
    Ok(names)
}
