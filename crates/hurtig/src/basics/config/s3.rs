//! The settings for `s3://`, under Flink's keys and Hadoop's.

use super::{
    keys::{Meaning, Meaning::*, store},
    value::Value,
};
use crate::basics::secret::Secret;

pub(super) const KEYS: &[(&str, Meaning)] = &[
    ("s3.endpoint fs.s3a.endpoint", store!(s3.endpoint = |v| Some(endpoint(v)?))),
    (
        "s3.region s3.endpoint.region fs.s3a.endpoint.region",
        store!(s3.region = |v| Some(v.text()?.trim().to_owned())),
    ),
    (
        "s3.access-key s3.access.key fs.s3a.access.key",
        store!(s3.access_key = |v| Some(v.as_typed()?.into())),
    ),
    (
        "s3.secret-key s3.secret.key fs.s3a.secret.key",
        store!(s3.secret_key = |v| Some(v.as_typed()?.into())),
    ),
    (
        "s3.path.style.access s3.path-style-access fs.s3a.path.style.access",
        store!(s3.is_path_style = |v| Some(v.boolean()?)),
    ),
];

/// What is not set comes from the `AWS_` variables of the environment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct S3Settings {
    pub(crate) endpoint: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) access_key: Option<Secret>,
    pub(crate) secret_key: Option<Secret>,
    pub(crate) is_path_style: Option<bool>,
}

fn endpoint(value: &Value) -> Result<String, String> {
    let text = value.text()?.trim();
    let is_plain = |c: char| c.is_ascii_graphic() && !"@?#<>\"\\".contains(c);
    let (scheme, host) = text.split_once("://").unwrap_or(("https", text));
    let is_valid =
        ["http", "https"].contains(&scheme) && !host.is_empty() && host.chars().all(is_plain);
    is_valid.then(|| text.into()).ok_or("expected an address such as `https://host:9000`".into())
}

#[cfg(feature = "object-store")]
impl super::Config {
    pub(crate) fn s3(&self) -> &S3Settings {
        &self.s3
    }
}
