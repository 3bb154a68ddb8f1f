//! Where logs are kept: in the state directory, or in files without a name if there is none.
//!
//! ```text
//! outbox/<sink>/<id>.log    until it is delivered
//! outbox/<sink>/receipt     the marker after the last complete delivery
//! ```

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read, Seek, Write},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use super::{Marker, failed};
use crate::{
    Error, Fence,
    connectors::lock,
    storage::{Drafts, Location},
};

const LOG_SUFFIX: &str = ".log";
const RECEIPT: &str = "receipt";

#[derive(Clone)]
pub(super) enum Store {
    Durable(Location, Arc<Drafts>),
    Temporary(PathBuf, Arc<Mutex<BTreeMap<u64, Arc<File>>>>),
}

impl Store {
    pub(super) fn under(state_dir: &Location, sink: u64) -> Result<Self, Error> {
        let outboxes = state_dir.join("outbox");
        let folder = outboxes.join(&format!("{sink:016x}"));
        let made = folder.create_folder().and_then(|()| outboxes.sync());
        made.and_then(|()| state_dir.sync()).map_err(failed("create", folder.address()))?;
        Ok(Self::Durable(folder, Arc::default()))
    }

    pub(super) fn temporary(folder: PathBuf) -> Self {
        Self::Temporary(folder, Arc::default())
    }

    /// Adds to a log, which is created if nothing has been `written` to it.
    pub(super) fn append(&self, id: u64, written: u64, bytes: &[u8]) -> Result<(), Error> {
        let append = || match self {
            Self::Durable(folder, drafts) => drafts.append(&log(folder, id), written, bytes),
            Self::Temporary(folder, files) => {
                if written == 0 {
                    lock(files).insert(id, Arc::new(tempfile::tempfile_in(folder)?));
                }
                let file = lock(files).get(&id).cloned();
                file.ok_or(io::ErrorKind::NotFound)?.write_all(bytes)
            }
        };
        append().map_err(self.failed("write to", id))
    }

    pub(super) fn sync(&self, mut ids: impl Iterator<Item = u64>) -> Result<(), Error> {
        let Self::Durable(folder, drafts) = self else { return Ok(()) };
        ids.try_for_each(|id| drafts.sync(&log(folder, id)).map_err(self.failed("sync", id)))?;
        folder.sync().map_err(failed("sync", folder.address()))
    }

    /// A log has one reader at a time.
    pub(super) fn open(&self, id: u64) -> Result<Option<impl Read + use<>>, Error> {
        let file = match self {
            Self::Durable(folder, _) => {
                log(folder, id).file().and_then(|file| file.map(|own| own.read_from(0)).transpose())
            }
            Self::Temporary(_, files) => {
                let rewound = |mut file: Arc<File>| file.rewind().map(|()| Box::new(file) as _);
                lock(files).get(&id).cloned().map(rewound).transpose()
            }
        };
        Ok(file.map_err(self.failed("read", id))?.map(BufReader::new))
    }

    pub(super) fn remove(&self, id: u64) -> Result<(), Error> {
        match self {
            Self::Durable(folder, _) => {
                return log(folder, id).remove_file().map_err(self.failed("remove", id));
            }
            Self::Temporary(_, files) => lock(files).remove(&id),
        };
        Ok(())
    }

    /// Drops the logs that only this process can see.
    pub(super) fn forget_unshared(&self) {
        match self {
            Self::Durable(_, drafts) => drafts.retain(|_| false),
            Self::Temporary(_, files) => lock(files).clear(),
        }
    }

    /// Removes all logs.
    pub(super) fn clear(&self, fence: &Fence) -> Result<(), Error> {
        self.forget_unshared();
        let Self::Durable(folder, _) = self else { return Ok(()) };
        let files = folder.entries().map_err(failed("list", folder.address()))?;
        fence.check()?;
        let mut logs = files.iter().filter(|file| file.name().ends_with(LOG_SUFFIX));
        logs.try_for_each(|file| file.remove_file().map_err(failed("remove", file.address())))
    }

    /// It is not synced. One that is lost or damaged can only lead to a refusal.
    pub(super) fn write_receipt(&self, marker: Marker) -> Result<(), Error> {
        let Self::Durable(folder, _) = self else { return Ok(()) };
        let file = folder.join(RECEIPT);
        file.write(marker.to_string().as_bytes()).map_err(failed("write to", file.address()))
    }

    pub(super) fn receipt(&self) -> Result<Option<Marker>, Error> {
        let Self::Durable(folder, _) = self else { return Ok(None) };
        let file = folder.join(RECEIPT);
        match file.read() {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).parse().ok()),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(failed("read", file.address())(cause)),
        }
    }

    pub(super) fn name(&self, id: u64) -> String {
        match self {
            Self::Durable(folder, _) => log(folder, id).to_string(),
            Self::Temporary(folder, _) => format!("a temporary file in {}", folder.display()),
        }
    }

    pub(super) fn failed(&self, verb: &str, id: u64) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::io(format!("cannot {verb} {}", self.name(id)), cause)
    }
}

fn log(folder: &Location, id: u64) -> Location {
    folder.join(&format!("{id:016x}{LOG_SUFFIX}"))
}
