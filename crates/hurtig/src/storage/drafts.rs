//! Files that are written piece by piece, also where nothing can be appended.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Seek, Write},
    sync::{Arc, Mutex},
};

use tempfile::SpooledTempFile;

use super::Location;
use crate::basics::{lock::lock, open_files::allow_many_open_files};

/// A larger draft is on the local disk.
const MEMORY_BYTES: usize = 64 << 10;

/// Files that grow, and that need to be at their location only once they are synced.
///
/// A local file is written in its place. One for a store is gathered in a temporary file without a
/// name, so a killed process leaves nothing of it.
#[derive(Debug, Default)]
pub struct Drafts(Mutex<BTreeMap<Location, Arc<Mutex<SpooledTempFile>>>>);

impl Drafts {
    /// Adds to a file, which is created if nothing has been `written` to it. A local one is not
    /// kept open, so there may be any number.
    pub fn append(&self, file: &Location, written: u64, bytes: &[u8]) -> io::Result<()> {
        let Some((bucket, _)) = &file.remote else {
            let mut options = fs::File::options();
            let options = options.append(true).create_new(written == 0);
            return options.open(file.address())?.write_all(bytes);
        };
        if written == 0 {
            allow_many_open_files();
            let draft = SpooledTempFile::new_in(MEMORY_BYTES, &bucket.temp_dir);
            lock(&self.0).insert(file.clone(), Arc::new(Mutex::new(draft)));
        }
        let draft = lock(&self.0).get(file).cloned().ok_or(io::ErrorKind::NotFound)?;
        lock(&draft).write_all(bytes)
    }

    /// Sends a file that is complete to its store, unless it is local or has been sent.
    pub fn send(&self, file: &Location) -> io::Result<()> {
        let Some(draft) = lock(&self.0).get(file).cloned() else { return Ok(()) };
        let mut draft = lock(&draft);
        draft.rewind()?;
        file.write_from(&mut *draft)?;
        lock(&self.0).remove(file);
        Ok(())
    }

    /// Makes the content of a file that is complete survive a power cut, at its location.
    pub fn sync(&self, file: &Location) -> io::Result<()> {
        self.send(file).and_then(|()| file.sync())
    }

    /// Forgets the files that have not been sent, except for these.
    pub fn retain(&self, is_wanted: impl Fn(&Location) -> bool) {
        lock(&self.0).retain(|file, _| is_wanted(file));
    }
}
