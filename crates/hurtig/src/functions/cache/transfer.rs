//! The cache of process 0, on its way to another process.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

use super::{Cache, CacheEntry, is_executable, permissions};
use crate::basics::{error::Error, handle::Registry};

const PIECE_BYTES: u64 = 1 << 20;

/// Paths are relative to the cache's folder.
#[derive(Serialize, Deserialize)]
pub(crate) enum CachePiece {
    Folder(OsString),
    File {
        path: OsString,
        is_executable: bool,
    },
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    Checksum(u128),
    /// Where each entry is.
    Entries(Vec<OsString>),
}

pub(crate) struct CacheReceiver {
    cache: Cache,
    file: Option<(File, Xxh3)>,
    /// The first. The rest is then ignored.
    error: Option<Error>,
}

impl Cache {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.names().next().is_none()
    }

    pub(crate) fn send(&self, mut send: impl FnMut(CachePiece)) -> Result<(), Error> {
        let root = self.folder.path()?;
        let inner = |path: &Path| path.strip_prefix(&root).unwrap_or(path).as_os_str().to_owned();
        let send_entry = |entry: walkdir::Result<walkdir::DirEntry>| {
            let entry = entry?;
            let path = inner(entry.path());
            if entry.file_type().is_dir() {
                send(CachePiece::Folder(path));
                return Ok(());
            }
            send(CachePiece::File { path, is_executable: is_executable(&entry.metadata()?) });
            let (file, mut sum) = (File::open(entry.path())?, Xxh3::new());
            loop {
                let mut bytes = Vec::new();
                if (&file).take(PIECE_BYTES).read_to_end(&mut bytes)? == 0 {
                    send(CachePiece::Checksum(sum.digest128()));
                    return Ok(());
                }
                sum.update(&bytes);
                send(CachePiece::Bytes(bytes));
            }
        };
        let sent = WalkDir::new(&root).min_depth(1).into_iter().try_for_each(send_entry);
        sent.map_err(|cause| Error::io("cannot read the distributed cache", cause))?;
        send(CachePiece::Entries(self.entries.iter().map(|(.., own)| inner(&own.copy)).collect()));
        Ok(())
    }
}

impl CacheReceiver {
    pub(crate) fn new(id: u64, entries: &Registry<CacheEntry>, temp_dir: &Path) -> Self {
        let entries = entries.map(|own| CacheEntry::new(&own.original, own.executable));
        Self { cache: Cache { entries, id, ..Cache::empty(temp_dir) }, file: None, error: None }
    }

    pub(crate) fn add(&mut self, piece: CachePiece) {
        if self.error.is_none() {
            let failed = |cause| Error::io("cannot receive the distributed cache", cause);
            let root = self.cache.folder.path();
            self.error = root.and_then(|root| self.write(&root, piece).map_err(failed)).err();
        }
    }

    pub(crate) fn finish(self) -> Result<Cache, Error> {
        self.error.map_or(Ok(self.cache), Err)
    }

    fn write(&mut self, root: &Path, piece: CachePiece) -> io::Result<()> {
        match (piece, &mut self.file) {
            (CachePiece::Folder(path), None) => fs::create_dir(inside(root, path)?)?,
            (CachePiece::File { path, is_executable }, None) => {
                let file = File::create_new(inside(root, path)?)?;
                file.set_permissions(permissions(is_executable))?;
                self.file = Some((file, Xxh3::new()));
            }
            (CachePiece::Bytes(bytes), Some((file, sum))) => {
                sum.update(&bytes);
                file.write_all(&bytes)?;
            }
            (CachePiece::Checksum(sent), Some((_, sum))) if sent == sum.digest128() => {
                self.file = None;
            }
            (CachePiece::Entries(paths), None) => {
                for (entry, path) in self.cache.entries.values_mut().zip(paths) {
                    entry.copy = inside(root, path)?;
                }
            }
            _ => return Err(io::Error::other("a file has arrived damaged")),
        }
        Ok(())
    }
}

/// The folder holds no links, so plain names cannot lead out of it.
fn inside(root: &Path, path: OsString) -> io::Result<PathBuf> {
    let is_plain = Path::new(&path).components().all(|part| matches!(part, Component::Normal(_)));
    let outside = || io::Error::other(format!("{} would be outside of it", path.display()));
    is_plain.then(|| root.join(&path)).ok_or_else(outside)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(pieces: impl IntoIterator<Item = CachePiece>) -> String {
        let parent = tempfile::tempdir().unwrap();
        let mut receiver = CacheReceiver::new(1, &Registry::default(), &parent.path().join("tmp"));
        pieces.into_iter().for_each(|piece| receiver.add(piece));
        let error = receiver.finish().err().unwrap().to_string();
        assert_eq!(WalkDir::new(parent.path()).into_iter().count(), 2, "something is left");
        error
    }

    #[test]
    fn no_name_leads_out_of_the_folder() {
        for path in ["../a", "a/../../../b", "/"] {
            let file = CachePiece::File { path: path.into(), is_executable: false };
            assert!(receive([file]).ends_with("would be outside of it"), "{path}");
            assert!(
                receive([CachePiece::Folder(path.into())]).ends_with("outside of it"),
                "{path}"
            );
        }
    }

    #[test]
    fn a_wrong_checksum_is_an_error() {
        let file = CachePiece::File { path: "a".into(), is_executable: false };
        let pieces = [file, CachePiece::Bytes(vec![1]), CachePiece::Checksum(0)];
        assert!(receive(pieces).ends_with("has arrived damaged"));
    }
}
