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
}

pub(super) const KEYS: &[(&str, Meaning)] = &[
    ("rest.port", store!(web.port = |v| Some(v.number(0..=u16::MAX.into())? as u16))),
    ("rest.bind-port", store!(web.bind_ports = |v| Some(ports(v)?))),
    ("rest.bind-address", store!(web.bind_address = |v| Some(v.text()?.trim().to_owned()))),
];

impl Config {
    /// `rest.bind-address`, and `rest.bind-port` or else `rest.port`. Either port turns the monitor on.
    pub(crate) fn web_address(&self) -> Option<(&str, RangeInclusive<u16>)> {
        let WebSettings { port, bind_ports, bind_address } = &self.web;
        let ports = bind_ports.clone().or(port.map(|port| port..=port))?;
        Some((bind_address.as_deref().unwrap_or("127.0.0.1"), ports))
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
