//! Paths as users write them: plain, as `file:` addresses, or as the addresses of stores.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use percent_encoding::percent_decode;

use super::{error::Error, secret::Secret};

/// Each kind of store, its schemes, its cargo feature, and whether that is on.
const SERVICES: [(Service, &[&str], &str, bool); 4] = [
    (Service::S3, &["s3", "s3a", "s3p"], "s3", cfg!(feature = "s3")),
    (Service::Hdfs, &["hdfs", "viewfs"], "hdfs", cfg!(feature = "hdfs")),
    (Service::Gcs, &["gs"], "gcs", cfg!(feature = "gcs")),
    (Service::Azure, &["az", "abfs", "abfss"], "azure", cfg!(feature = "azure")),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Hdfs,
    Gcs,
    Azure,
}

/// An address such as `s3://bucket/key`. Every character of the key stands for itself.
pub(crate) struct RemoteAddress<'a> {
    pub(crate) service: Service,
    pub(crate) authority: &'a str,
    /// It has no slash at either end.
    pub(crate) key: &'a str,
    scheme: &'static str,
}

impl<'a> RemoteAddress<'a> {
    /// Gives `None` for what is no store's address.
    pub(crate) fn parse(address: &'a Path) -> Result<Option<Self>, Error> {
        let Some((typed, rest)) = address.to_str().and_then(|text| text.split_once("://")) else {
            return Ok(None);
        };
        let found = SERVICES.iter().find_map(|&(service, schemes, feature, is_on)| {
            let scheme = schemes.iter().find(|own| own.eq_ignore_ascii_case(typed))?;
            // One object must have one address, or a sink would not know a job's input.
            Some((service, if service == Service::S3 { "s3" } else { *scheme }, feature, is_on))
        });
        let Some((service, scheme, feature, is_on)) = found else { return Ok(None) };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let own = Self { service, authority, key: key.trim_matches('/'), scheme };
        match own.problem() {
            _ if !is_on => Err(refusal(
                address,
                &format!("the job was built without hurtig's cargo feature `{feature}`"),
            )),
            Some(problem) => Err(refusal(address, problem)),
            None => Ok(Some(own)),
        }
    }

    fn problem(&self) -> Option<&'static str> {
        let marks = match self.service {
            Service::Hdfs => ":[]",
            Service::Azure => "@",
            Service::S3 | Service::Gcs => "",
        };
        let is_plain =
            |c: char| c.is_ascii_alphanumeric() || "-._".contains(c) || marks.contains(c);
        let is_odd =
            |part: &str| ["", ".", ".."].contains(&part) || part.contains(char::is_control);
        let port = self.authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        if !self.authority.chars().all(is_plain)
            || port.is_some_and(|own| own.1.parse::<u16>().is_err())
        {
            Some(
                "only a bucket or a name node comes after `//`; keys, users and endpoints are settings",
            )
        } else if self.authority.is_empty() && self.service != Service::Hdfs {
            Some("the bucket is missing")
        } else {
            (!self.key.is_empty() && self.key.split('/').any(is_odd))
                .then_some("a part of its path is empty, `.` or `..`, or has a control character")
        }
    }

    /// The address without its key.
    pub(crate) fn root(&self) -> String {
        format!("{}://{}", self.scheme, self.authority)
    }
}

/// Checks a path that may be in a store, and gives it in its plain form.
pub(crate) fn address(typed: &Path) -> Result<PathBuf, Error> {
    match RemoteAddress::parse(typed)? {
        Some(remote) => Ok(format!("{}/{}", remote.root(), remote.key).into()),
        None => resolve(typed),
    }
}

fn refusal(address: &Path, why: &str) -> Error {
    Error::invalid(format!("cannot use `{}`: {why}", Secret::hide_in(&address.to_string_lossy())))
}

/// The local path that a plain path or a `file:` address stands for.
///
/// A plain path is returned as it is, except that `~` at its start is the home folder.
/// `file:///a/b`, `file:/a/b` and `file://localhost/a/b` all
/// give `/a/b`. In an address, `%20` and the like are decoded and every other character stands for
/// itself, even `#` and `?`. So a name that really contains `%20` needs `%2520`, or a plain path.
///
/// # Errors
///
/// If the path is empty, or the address names another machine or has another scheme.
pub fn local_path(address: impl AsRef<Path>) -> Result<PathBuf, Error> {
    resolve(address.as_ref())
}

fn resolve(address: &Path) -> Result<PathBuf, Error> {
    let refuse = |why: &str| refusal(address, why);
    let bytes = address.as_os_str().as_encoded_bytes();
    if bytes.is_empty() {
        return Err(Error::invalid("the path is empty"));
    }
    // No shell does this for a setting's value.
    if let Some((home, rest)) = std::env::home_dir().zip(address.strip_prefix("~").ok()) {
        return Ok(home.join(rest));
    }
    let Some((scheme, rest)) = split_scheme(bytes) else { return Ok(address.to_owned()) };
    let path = match (scheme.eq_ignore_ascii_case("file"), rest.strip_prefix(b"//")) {
        (true, Some(rest)) => without_localhost(rest),
        (true, None) if rest.starts_with(b"/") => rest,
        (false, Some(_)) => {
            return Err(refuse(&format!(
                "the scheme `{scheme}` is not supported here; give a local path or a `file://` address"
            )));
        }
        // A colon is an ordinary character in a file name.
        (_, None) => return Ok(address.to_owned()),
    };
    match path {
        [] => Err(refuse("the path is empty")),
        [b'/', ..] => Ok(OsString::from_vec(percent_decode(path).collect()).into()),
        _ => Err(refuse(&format!(
            "write `file:///{0}` for an absolute path, or `{0}` for a relative one",
            String::from_utf8_lossy(path)
        ))),
    }
}

/// A scheme has at least two characters, so that a drive letter is not taken for one.
fn split_scheme(address: &[u8]) -> Option<(&str, &[u8])> {
    let colon = memchr::memchr(b':', address)?;
    let scheme = str::from_utf8(&address[..colon]).ok()?;
    let valid = scheme.len() > 1
        && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    valid.then(|| (scheme, &address[colon + 1..]))
}

fn without_localhost(rest: &[u8]) -> &[u8] {
    let (host, path) = rest.split_at(memchr::memchr(b'/', rest).unwrap_or(rest.len()));
    if host.eq_ignore_ascii_case(b"localhost") { path } else { rest }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_paths_are_unchanged() {
        for path in ["a", "/a/b", "my%20file", "12:30.log", "file:a", "C://a", "dir/s3://a", "-"] {
            assert_eq!(local_path(path).unwrap().as_os_str(), path);
        }
    }

    #[test]
    fn file_addresses_give_their_path() {
        for (address, path) in [
            ("file:///a/b", "/a/b"),
            ("file:/a/b", "/a/b"),
            ("FILE://LocalHost/a/b", "/a/b"),
            ("file:///my%20file%2520", "/my file%20"),
            ("file:///bl%C3%A5b%C3%A6r", "/blåbær"),
            ("file:///blå bær #1?/100%", "/blå bær #1?/100%"),
        ] {
            assert_eq!(local_path(address).unwrap().as_os_str(), path);
        }
    }

    #[test]
    fn names_need_not_be_unicode() {
        assert_eq!(local_path("file:///%E5").unwrap().as_os_str().as_encoded_bytes(), b"/\xE5");
    }

    #[test]
    #[cfg(all(feature = "s3", feature = "hdfs"))]
    fn the_addresses_of_stores_are_checked() {
        for (typed, expected) in [
            ("S3://logs/a b/%20#?/", "s3://logs/a b/%20#?"),
            ("hdfs://[::1]:8020//x", "hdfs://[::1]:8020/x"),
            ("s3a://logs/x", "s3://logs/x"),
            ("hdfs:///x", "hdfs:///x"),
            ("s3:///x", "the bucket is missing"),
            ("s3://logs/a/../b", "a part of its path is"),
            ("s3://id:se/cret@logs/x", "cannot use `s3://id:******@logs/x`: only a bucket"),
            ("hdfs://ada:se/cret@node/x", "cannot use `hdfs://ada:******@node/x`: only a bucket"),
        ] {
            let given = address(typed.as_ref()).map(|path| path.display().to_string());
            assert!(given.unwrap_or_else(|own| own.to_string()).contains(expected), "{typed}");
        }
    }

    #[test]
    fn other_addresses_are_refused_with_a_remedy() {
        for (address, expected) in [
            ("", "the path is empty"),
            ("file://", "the path is empty"),
            ("file://data/x", "write `file:///data/x` for an absolute path, or `data/x` for"),
            ("hdfs://node/x", "the scheme `hdfs` is not supported"),
        ] {
            let message = local_path(address).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
