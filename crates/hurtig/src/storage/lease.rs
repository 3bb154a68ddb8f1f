//! A lock on a folder of a store, which has no locks.
//!
//! The leases of a folder are numbered objects, and the highest is in force. Only one process can
//! create the next, and it does so only when the holder has let go or has stopped renewing. That is
//! a guess, since the holder may merely hang. So safety rests on [`Lease::is_held`] alone: a store is
//! consistent, so whatever was written before that says yes is seen by every later holder.
//!
//! A lease that is let go stays, empty. If the numbers began anew, an old holder would seem in force.

use std::{
    fs::{self, TryLockError},
    io,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    thread,
    time::{Duration, Instant},
};

use super::{Location, bucket::Bucket};
use crate::basics::{ids::random, lock::lock};

const FOLDER: &str = ".lease";

/// Its time of writing tells the store's clock.
const CLOCK: &str = "clock";

/// S3 may give times in whole seconds.
const CLOCK_STEP: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(200);

/// How long letting go may hold the caller up. If it is missed, the next holder starts later.
const RELEASE_WAIT: Duration = Duration::from_millis(300);

/// Keeps other jobs out of a folder in a store, until it is released or its last clone is dropped.
///
/// It is renewed three times in each `heartbeat.timeout`, and lapses after that long without.
#[derive(Clone, Debug)]
pub struct Lease(Arc<Held>);

#[derive(Debug)]
struct Held {
    leases: Location,
    number: u64,
    renewer: Mutex<Option<Renewer>>,
}

#[derive(Debug)]
struct Renewer {
    /// Dropping it ends the renewing.
    stop: Sender<()>,
    is_over: Receiver<()>,
    witness: Arc<Witness>,
}

impl Lease {
    /// Returns `None` if another has it. It may take as long as a lease lasts to find that out.
    ///
    /// # Panics
    ///
    /// If the folder is local, where the operating system has locks.
    pub fn take(folder: &Location) -> io::Result<Option<Self>> {
        let (bucket, _) = folder.remote.as_ref().expect("the folder is in a store");
        let (leases, token) = (folder.join(FOLDER), random());
        let older = numbers_in(&leases)?;
        let latest = older.iter().max().copied().unwrap_or(0);
        if latest > 0 && is_renewed(&leases, latest, bucket)? {
            return Ok(None);
        }
        let (witness, number) = (Arc::new(Witness::of(bucket, token)?), latest + 1);
        let own = leases.join(&number.to_string());
        match own.write_new(content(token, 0).as_bytes()) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            written => written?,
        }
        let ((stop, stopped), (over, is_over)) = (channel(), channel::<()>());
        let interval = bucket.lease_time / 3;
        let renewer = Mutex::new(Some(Renewer { stop, is_over, witness: Arc::clone(&witness) }));
        thread::Builder::new().name("hurtig-lease".into()).spawn(move || {
            let is_due = |_: &u64| stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout);
            for beat in (1..).take_while(is_due) {
                own.write(content(token, beat).as_bytes()).ok();
            }
            own.write(b"").ok();
            drop((witness, over));
        })?;
        let lease = Self(Arc::new(Held { leases: leases.clone(), number, renewer }));
        older.iter().try_for_each(|number| leases.join(&number.to_string()).remove_file())?;
        // The number may have been free only because a later holder had removed it.
        Ok(lease.is_held()?.then_some(lease))
    }

    /// Whether no other has taken it since.
    pub fn is_held(&self) -> io::Result<bool> {
        Ok(numbers_in(&self.0.leases)?.into_iter().max() == Some(self.0.number))
    }

    /// An object that exists while it is held.
    pub fn location(&self) -> Location {
        self.0.leases.join(&self.0.number.to_string())
    }

    /// Lets the next job take it at once.
    pub fn release(&self) {
        self.0.release();
    }
}

impl Held {
    fn release(&self) {
        if let Some(Renewer { stop, is_over, witness }) = lock(&self.renewer).take() {
            // This machine knows at once, however slow the store is.
            witness.lock.unlock().ok();
            drop(stop);
            is_over.recv_timeout(RELEASE_WAIT).ok();
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.release();
    }
}

fn content(token: u64, beat: u64) -> String {
    format!("{token:016x} {beat}")
}

fn numbers_in(leases: &Location) -> io::Result<Vec<u64>> {
    Ok(leases.entries()?.iter().filter_map(|entry| entry.name().parse().ok()).collect())
}

/// Whether the holder of a lease is alive.
fn is_renewed(leases: &Location, number: u64, bucket: &Bucket) -> io::Result<bool> {
    let lease = leases.join(&number.to_string());
    let read = || match lease.read() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    };
    // If it has gone, another has just taken over.
    let Some(first) = read()? else { return Ok(true) };
    let token =
        first.get(..16).and_then(|own| u64::from_str_radix(str::from_utf8(own).ok()?, 16).ok());
    let Some(token) = token else { return Ok(false) };
    if let Some(is_alive) = Witness::ask(bucket, token) {
        return Ok(is_alive);
    }
    let (clock, started) = (leases.join(CLOCK), Instant::now());
    clock.write(b"")?;
    let times = clock.file()?.zip(lease.file()?);
    let age = times.and_then(|(now, then)| now.modified().duration_since(then.modified()).ok());
    let rest = bucket.lease_time.saturating_sub(age.unwrap_or_default().saturating_sub(CLOCK_STEP));
    loop {
        match read()? {
            Some(now) if now.is_empty() => return Ok(false),
            Some(now) if now == first && started.elapsed() >= rest => return Ok(false),
            Some(now) if now == first => thread::sleep(POLL),
            _ => return Ok(true),
        }
    }
}

/// A locked local file, by which a job on the holder's machine knows at once whether it is alive.
#[derive(Debug)]
struct Witness {
    path: PathBuf,
    lock: fs::File,
}

impl Witness {
    fn path(bucket: &Bucket, token: u64) -> PathBuf {
        bucket.temp_dir.join(format!(".hurtig-lease-{token:016x}"))
    }

    fn of(bucket: &Bucket, token: u64) -> io::Result<Self> {
        fs::create_dir_all(&bucket.temp_dir)?;
        let path = Self::path(bucket, token);
        let lock = fs::File::create_new(&path)?;
        lock.lock().map(|()| Self { path, lock })
    }

    fn ask(bucket: &Bucket, token: u64) -> Option<bool> {
        let path = Self::path(bucket, token);
        match fs::File::open(&path).ok()?.try_lock() {
            Ok(()) => {
                fs::remove_file(path).ok();
                Some(false)
            }
            Err(TryLockError::WouldBlock) => Some(true),
            Err(TryLockError::Error(_)) => None,
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}
