//! The place of a file or folder, and what can be done there.

use std::{
    borrow::Cow,
    cmp::Ordering,
    fmt, fs,
    io::{self, ErrorKind::*},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use walkdir::WalkDir;

use super::{File, bucket::Bucket};
use crate::basics::{
    config::Config,
    error::Error,
    lock::lock,
    path::{RemoteAddress, local_path},
};

/// A local path, or an address such as `s3://bucket/key` together with the way to reach it.
///
/// ```
/// use hurtig::{Config, storage::Location};
///
/// let temporary = tempfile::tempdir()?;
/// let folder = Location::new(temporary.path(), &Config::new())?;
/// folder.join("a.txt").write(b"tea")?;
/// assert_eq!(folder.entries()?, [folder.join("a.txt")]);
/// assert_eq!(folder.join("a.txt").read()?, b"tea");
/// assert_eq!(folder.files_of(|name| name.ends_with(".txt"))?[0].size(), 3);
/// # Ok::<(), hurtig::BoxError>(())
/// ```
#[derive(Clone)]
pub struct Location {
    address: PathBuf,
    /// With the key, which has no slash at either end.
    pub(super) remote: Option<(Arc<Bucket>, String)>,
}

impl Location {
    /// What a user typed. Nothing is sent to a store yet.
    ///
    /// # Errors
    ///
    /// If the address is malformed, or its scheme needs a cargo feature that is off.
    pub fn new(address: impl AsRef<Path>, config: &Config) -> Result<Self, Error> {
        match RemoteAddress::parse(address.as_ref())? {
            Some(address) => Ok(Self::within(&Bucket::open(&address, config)?.into(), address.key)),
            None => local_path(address).map(Self::local),
        }
    }

    /// A path on this machine, whatever it looks like.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self { address: path.into(), remote: None }
    }

    pub(super) fn within(bucket: &Arc<Bucket>, key: &str) -> Self {
        let address = format!("{}/{key}", bucket.root).into();
        Self { address, remote: Some((Arc::clone(bucket), key.to_owned())) }
    }

    /// What [`Self::new`] turns into the same location. It holds no secret.
    pub fn address(&self) -> &Path {
        &self.address
    }

    /// The path, unless it is in a store.
    pub fn as_local(&self) -> Option<&Path> {
        self.remote.is_none().then_some(&self.address)
    }

    /// Whether it is in a store.
    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// The last part of the address.
    pub fn name(&self) -> Cow<'_, str> {
        self.address.file_name().unwrap_or_default().to_string_lossy()
    }

    /// Something in this folder, at any depth.
    #[must_use]
    pub fn join(&self, inner: &str) -> Self {
        match &self.remote {
            Some((bucket, key)) => Self::within(bucket, format!("{key}/{inner}").trim_matches('/')),
            None => Self::local(self.address.join(inner)),
        }
    }

    /// The folder that it is in.
    pub fn parent(&self) -> Option<Self> {
        match &self.remote {
            Some((_, key)) if key.is_empty() => None,
            Some((bucket, key)) => {
                Some(Self::within(bucket, key.rsplit_once('/').unzip().0.unwrap_or("")))
            }
            None => self.address.parent().map(Self::local),
        }
    }

    /// The file that is here, if there is one. A named pipe counts, and a folder does not.
    pub fn file(&self) -> io::Result<Option<File>> {
        Ok(match &self.remote {
            Some((_, key)) if key.is_empty() => None,
            Some((bucket, key)) => {
                if_found(bucket.store.describe(key))?.map(|object| File::remote(bucket, object))
            }
            None => if_found(self.address.metadata())?
                .filter(|metadata| !metadata.is_dir())
                .map(|metadata| File::local(self.address.clone(), &metadata)),
        })
    }

    /// Whether a file or a folder is here. A failing disk is an error, not a missing file.
    pub fn exists(&self) -> io::Result<bool> {
        if !self.is_remote() {
            return Ok(if_found(self.address.metadata())?.is_some());
        }
        // Only its parent knows of an empty folder, and a user may have no right to list that.
        let is_listed = |parent: Self| parent.entries().is_ok_and(|all| all.contains(self));
        Ok(self.file()?.is_some()
            || !self.entries()?.is_empty()
            || self.parent().is_none_or(is_listed))
    }

    /// The files and folders in this folder, in no order. In a store, a missing folder is empty.
    pub fn entries(&self) -> io::Result<Vec<Self>> {
        let Some((bucket, key)) = &self.remote else {
            return fs::read_dir(&self.address)?.map(|own| Ok(Self::local(own?.path()))).collect();
        };
        let (objects, folders) = bucket.store.list(key)?;
        let keys = objects.into_iter().map(|object| object.key).chain(folders);
        Ok(keys.filter(|own| own != key).map(|key| Self::within(bucket, &key)).collect())
    }

    /// The files under this folder, at any depth and in the order of their names.
    pub fn files(&self) -> io::Result<Vec<File>> {
        let mut files = Vec::new();
        if let Some((bucket, key)) = &self.remote {
            let objects = bucket.store.list_all(key)?.into_iter().filter(|own| own.key != *key);
            files.extend(objects.map(|object| File::remote(bucket, object)));
        } else {
            for entry in WalkDir::new(&self.address).min_depth(1) {
                files.extend(Self::local(entry?.into_path()).file()?);
            }
        }
        files.sort_by(|a, b| a.location().cmp(b.location()));
        Ok(files)
    }

    /// Like [`Self::files`], for only those entries of this folder whose names pass a test. A store
    /// is not asked what the others hold.
    pub fn files_of(&self, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<File>> {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        if let Some((bucket, key)) = &self.remote {
            let (objects, keys) = bucket.store.list(key)?;
            let objects = objects.into_iter().filter(|own| own.key != *key);
            files.extend(objects.map(|object| File::remote(bucket, object)));
            folders.extend(keys.iter().map(|key| Self::within(bucket, key)));
        } else {
            for entry in self.entries()? {
                entry.file()?.map_or_else(|| folders.push(entry), |file| files.push(file));
            }
        }
        files.retain(|file| is_wanted(&file.location().name()));
        folders.retain(|folder| is_wanted(&folder.name()));
        let files = Mutex::new(files);
        self.for_each(&folders, |folder| folder.files().map(|own| lock(&files).extend(own)))?;
        let mut files = std::mem::take(&mut *lock(&files));
        files.sort_by(|a, b| a.location().cmp(b.location()));
        Ok(files)
    }

    /// All of a file.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        match &self.remote {
            Some((bucket, key)) => bucket.store.get(key),
            None => fs::read(&self.address),
        }
    }

    /// Makes or replaces a file. In a store it appears whole, and needs no [`Self::sync`].
    pub fn write(&self, mut content: &[u8]) -> io::Result<()> {
        match &self.remote {
            Some((bucket, key)) => bucket.store.put(key, &mut content),
            None => fs::write(&self.address, content),
        }
    }

    /// Like [`Self::write`], but it fails with `AlreadyExists` if there is such a file. Of several
    /// calls with different contents, from anywhere, at most one succeeds.
    pub fn write_new(&self, content: &[u8]) -> io::Result<()> {
        let Some((bucket, key)) = &self.remote else {
            return io::Write::write_all(&mut fs::File::create_new(&self.address)?, content);
        };
        match bucket.store.put_new(key, content) {
            // The client sends a request again if the reply is lost.
            Err(cause) if cause.kind() == AlreadyExists && self.read()? == content => Ok(()),
            outcome => outcome,
        }
    }

    /// Like [`Self::write`], for content of any size.
    pub fn write_from(&self, mut content: impl io::Read) -> io::Result<()> {
        match &self.remote {
            Some((bucket, key)) => bucket.store.put(key, &mut content),
            None => io::copy(&mut content, &mut fs::File::create(&self.address)?).map(drop),
        }
    }

    /// Makes a file's content, or the names in a folder, survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.as_local().map_or(Ok(()), |path| fs::File::open(path)?.sync_all())
    }

    /// Moves a file within its file system or store, replacing what is at `to`. After a crash, an
    /// object store may have it at both places. S3 moves files of up to 5 GiB.
    pub fn rename(&self, to: &Self) -> io::Result<()> {
        match (&self.remote, &to.remote) {
            (None, None) => fs::rename(&self.address, &to.address),
            (Some((own, from)), Some((other, to))) if own.root == other.root => {
                own.store.rename(from, to)
            }
            _ => Err(CrossesDevices.into()),
        }
    }

    /// Makes this folder, and those that it is in.
    pub fn create_folder(&self) -> io::Result<()> {
        self.as_local().map_or(Ok(()), fs::create_dir_all)
    }

    /// Removes a file, if there is one.
    pub fn remove_file(&self) -> io::Result<()> {
        match &self.remote {
            Some((bucket, key)) => bucket.store.remove(vec![key.clone()]),
            None => if_found(fs::remove_file(&self.address)).map(drop),
        }
    }

    /// Removes a folder with all that is in it, if there is one.
    pub fn remove_folder(&self) -> io::Result<()> {
        let Some((bucket, key)) = &self.remote else {
            return if_found(fs::remove_dir_all(&self.address)).map(drop);
        };
        bucket.store.remove(bucket.store.list_all(key)?.into_iter().map(|own| own.key).collect())
    }

    /// Removes a folder if it is empty, and else fails. It does nothing in a store.
    pub fn remove_empty_folder(&self) -> io::Result<()> {
        self.as_local().map_or(Ok(()), fs::remove_dir)
    }
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.display().fmt(f)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Eq for Location {}

impl PartialOrd for Location {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Location {
    fn cmp(&self, other: &Self) -> Ordering {
        self.address.cmp(&other.address)
    }
}
