//! Where a caller may have a savepoint written or removed.
//!
//! Paths are compared, and then used, with their symbolic links resolved.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use crate::{
    basics::{
        config::Config,
        error::Error,
        path::{RemoteAddress, address},
    },
    checkpoint::{Folder, Manifest},
    monitor::{status::Status, web::reply::Refusal},
    storage::Location,
};

/// The folder for a savepoint, if the caller or the settings name one.
pub(super) fn target(typed: Option<&str>, config: &Config) -> Result<Option<PathBuf>, Refusal> {
    Ok(match (typed.filter(|text| !text.is_empty()), config.savepoint_dir()) {
        (Some(typed), Some(folder)) => Some(confine(typed, folder)?),
        (Some(typed), None) => Some(absolute(typed.as_ref())?),
        (None, folder) => folder.map(absolute).transpose()?,
    })
}

/// A relative path starts in the folder.
fn confine(typed: &str, folder: &Path) -> Result<PathBuf, Refusal> {
    let (path, folder) = (address(typed.as_ref())?, absolute(folder)?);
    let path = real(&if is_remote(&path) { path } else { folder.join(path) })?;
    if !is_within(&path, &real(&folder)?) {
        return Err(Refusal::forbidden(format!(
            "`{typed}` is outside the job's savepoint folder, {}",
            folder.display()
        )));
    }
    Ok(path)
}

fn is_within(path: &Path, folder: &Path) -> bool {
    if !is_remote(folder) {
        return path.starts_with(folder);
    }
    // As paths, `hdfs://a/b` would be in `hdfs:///a`.
    let [path, folder] = [path, folder].map(Path::to_string_lossy);
    let folder = folder.strip_suffix('/').unwrap_or(&folder);
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn is_remote(path: &Path) -> bool {
    matches!(RemoteAddress::parse(path), Ok(Some(_)))
}

/// What a path or an address stands for, whatever the working directory is.
pub(in crate::monitor::web) fn absolute(typed: &Path) -> Result<PathBuf, Error> {
    let path = address(typed)?;
    if is_remote(&path) { Ok(path) } else { std::path::absolute(&path).map_err(unusable(&path)) }
}

/// Resolves the links and the `..` of an absolute path, whose end need not exist.
fn real(path: &Path) -> Result<PathBuf, Error> {
    if is_remote(path) {
        return address(path);
    }
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        if real.is_symlink() {
            real = real.canonicalize().map_err(unusable(path))?;
        }
    }
    Ok(real)
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::invalid(format!("cannot use {}", path.display())).caused_by(cause)
}

/// A path as Flink gives it, and as `--from-savepoint` takes it.
pub(in crate::monitor::web) fn uri(path: &str) -> String {
    match absolute(path.as_ref()) {
        Ok(local) if !is_remote(&local) => {
            format!("file:{}", local.to_string_lossy().replace('%', "%25"))
        }
        _ => path.to_owned(),
    }
}

pub(super) fn disposable(typed: &str, config: &Config) -> Result<PathBuf, Refusal> {
    let folder = config.savepoint_dir().ok_or_else(|| {
        Refusal::forbidden(
            "savepoints are removed only under `execution.checkpointing.savepoint-dir`, which the \
             job does not have; remove the savepoint's folder yourself",
        )
    })?;
    confine(typed, folder)
}

/// Removes a folder that holds one savepoint and nothing else, unless the job may yet read it.
pub(super) fn dispose(path: &Path, config: &Config, job: &Status) -> Result<(), Error> {
    let cannot = format!("cannot remove {}", path.display());
    let refuse = |why| Err(Error::invalid(format!("{cannot}: {why}")));
    let failed = |cause| Error::io(&cannot, cause);

    let folder = Location::new(path, config)?;
    if !folder.exists().map_err(failed)? {
        return refuse("it does not exist");
    }
    let manifest = Folder::find_manifest(&folder)?.filter(|manifest| *manifest != folder);
    let manifest = match manifest {
        Some(manifest) if Manifest::read(&manifest)?.is_savepoint => manifest,
        _ => return refuse("it is not the folder of a savepoint"),
    };
    let is_own = |file: &Location| *file == manifest || Folder::is_segment(&folder, file);
    if !folder.files().map_err(failed)?.iter().all(|file| is_own(file.location())) {
        return refuse("it holds more than a savepoint");
    }

    let checkpoints = &job.checkpoints;
    let latest = checkpoints.latest_savepoint.as_ref().filter(|_| config.state_dir().is_none());
    let latest = latest.and_then(|savepoint| Some(Path::new(savepoint.path.as_ref()?)));
    for needed in config.restore_path().into_iter().chain(latest) {
        if is_within(&real(&absolute(needed)?)?, path) {
            return refuse("the job would start from it after a failure");
        }
    }
    // Without its manifest, what is left of it cannot be taken for a savepoint.
    manifest.remove_file().and_then(|()| folder.remove_folder()).map_err(failed)
}

#[cfg(all(test, feature = "s3", feature = "hdfs"))]
mod tests {
    use super::*;

    #[test]
    fn targets_stay_under_a_folder_in_a_store() {
        for (folder, typed, expected) in [
            ("s3://b/saves", "s3a://b/saves/x/", Some("s3://b/saves/x")),
            ("s3://b/saves", "s3://b/saves", Some("s3://b/saves")),
            ("s3://b/saves", "x/y", Some("s3://b/saves/x/y")),
            ("s3://b", "x", Some("s3://b/x")),
            ("s3://b", "s3://bb/x", None),
            ("s3://b/saves", "s3://b/saves-old", None),
            ("s3://b/saves", "s3://b/saves/../x", None),
            ("s3://b/saves", "../x", None),
            ("s3://b/saves", "/saves", None),
            ("hdfs:///saves", "hdfs://saves/x", None),
            ("/saves", "s3://saves/x", None),
        ] {
            let given = confine(typed, folder.as_ref()).ok();
            assert_eq!(given.as_deref().and_then(Path::to_str), expected, "{typed} in {folder}");
        }
    }
}
