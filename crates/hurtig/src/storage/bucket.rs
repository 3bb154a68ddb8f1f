//! One remote store, such as a bucket or an HDFS cluster, which all its locations share.

use std::{
    collections::VecDeque,
    io::{self, Read},
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use super::pending::Pending;
use crate::basics::{config::Config, error::Error, lock::lock, path::RemoteAddress};

/// How much of the start of a file is kept, and of how many files. Readers go back there to tell
/// the format, and it is the whole of a small file.
pub(super) const HEAD_BYTES: u64 = 256 << 10;
const KEPT_HEADS: usize = 64;

pub(super) struct Bucket {
    /// Such as `s3://logs`.
    pub(super) root: String,
    pub(super) store: Arc<dyn Store>,
    pub(super) temp_dir: PathBuf,
    pub(super) lease_time: Duration,
    heads: Mutex<VecDeque<(Object, Arc<Mutex<Head>>)>>,
}

/// A missing object is an error of the kind `NotFound`. What a call has written is durable, appears
/// whole, and is seen by every later call from anywhere.
pub(super) trait Store: Send + Sync {
    fn describe(&self, key: &str) -> io::Result<Object>;
    /// The objects in a folder, and the keys of the folders in it.
    fn list(&self, folder: &str) -> io::Result<(Vec<Object>, Vec<String>)>;
    fn list_all(&self, folder: &str) -> io::Result<Vec<Object>>;
    /// It fails if the object has been replaced since it was described. In HDFS, one that has become
    /// longer is taken to have grown.
    fn fetch(&self, object: &Object, range: Range<u64>) -> Pending<Vec<u8>>;
    fn get(&self, key: &str) -> io::Result<Vec<u8>>;
    fn put(&self, key: &str, content: &mut dyn Read) -> io::Result<()>;
    /// It fails with `AlreadyExists` if there is such an object.
    fn put_new(&self, key: &str, content: &[u8]) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, keys: Vec<String>) -> io::Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Object {
    pub(super) key: String,
    pub(super) size: u64,
    pub(super) modified: SystemTime,
    pub(super) version: Option<String>,
}

pub(super) fn replaced() -> io::Error {
    io::Error::other("it was replaced while it was read")
}

enum Head {
    Coming(Pending<Vec<u8>>),
    Here(Arc<[u8]>),
    /// For those who were waiting too. Later ones ask again.
    Failed(io::ErrorKind, String),
}

impl Bucket {
    #[cfg(feature = "object-store")]
    pub(super) fn open(address: &RemoteAddress<'_>, config: &Config) -> Result<Self, Error> {
        let (root, store) = (address.root(), super::objects::connect(address, config)?);
        let (temp_dir, lease_time) = (config.temp_dir(), config.heartbeat_timeout());
        Ok(Self { root, store, temp_dir, lease_time, heads: Mutex::default() })
    }

    #[cfg(not(feature = "object-store"))]
    pub(super) fn open(_: &RemoteAddress<'_>, _: &Config) -> Result<Self, Error> {
        unreachable!("an address is remote only if its scheme's feature is on")
    }

    pub(super) fn ask_for_head(&self, object: &Object) {
        self.slot(object);
    }

    pub(super) fn head(&self, object: &Object) -> io::Result<Arc<[u8]>> {
        let slot = self.slot(object);
        let mut head = lock(&slot);
        let bytes = match &*head {
            Head::Here(bytes) => return Ok(Arc::clone(bytes)),
            Head::Failed(kind, cause) => return Err(io::Error::new(*kind, cause.clone())),
            Head::Coming(pending) => pending.wait(),
        };
        let forget = |cause: &io::Error| {
            *head = Head::Failed(cause.kind(), cause.to_string());
            lock(&self.heads).retain(|(own, _)| own != object);
        };
        let bytes = Arc::<[u8]>::from(bytes.inspect_err(forget)?);
        *head = Head::Here(Arc::clone(&bytes));
        Ok(bytes)
    }

    fn slot(&self, object: &Object) -> Arc<Mutex<Head>> {
        let mut heads = lock(&self.heads);
        if let Some((_, slot)) = heads.iter().find(|(own, _)| own == object) {
            return Arc::clone(slot);
        }
        let pending = self.store.fetch(object, 0..object.size.min(HEAD_BYTES));
        let slot = Arc::new(Mutex::new(Head::Coming(pending)));
        heads.truncate(KEPT_HEADS - 1);
        heads.push_front((object.clone(), Arc::clone(&slot)));
        slot
    }
}
