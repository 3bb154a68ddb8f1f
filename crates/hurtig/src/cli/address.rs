//! The value of a flag that says where to read or write.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use clap::builder::{MapValueParser, PathBufValueParser, TypedValueParser, ValueParserFactory};

use crate::{Error, Secret};

/// A path or a URL, as the user typed it. Unlike a `PathBuf`, it never shows a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Address(PathBuf);

/// The servers that an address may be of, besides those of files and sockets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Kafka,
    Postgres,
}

impl Address {
    /// With the address as text.
    pub(super) fn service(&self) -> Option<(Service, &str)> {
        let text = self.0.to_str()?;
        match &*text.split_once("://")?.0.to_ascii_lowercase() {
            "kafka" => Some((Service::Kafka, text)),
            "postgres" | "postgresql" => Some((Service::Postgres, text)),
            _ => None,
        }
    }

    #[cfg(not(feature = "parquet"))]
    pub(super) fn has_extension(&self, extension: &str) -> bool {
        self.0.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    pub(super) fn lacks_feature(&self, feature: &str) -> Error {
        Error::invalid(format!(
            "{self} needs hurtig's cargo feature `{feature}`; build with `--features {feature}`"
        ))
    }
}

impl<T: Into<PathBuf>> From<T> for Address {
    fn from(address: T) -> Self {
        Self(address.into())
    }
}

impl AsRef<Path> for Address {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl ValueParserFactory for Address {
    type Parser = MapValueParser<PathBufValueParser, fn(PathBuf) -> Self>;

    fn value_parser() -> Self::Parser {
        PathBufValueParser::new().map(Self)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Secret::hide_in(&self.0.to_string_lossy()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}
