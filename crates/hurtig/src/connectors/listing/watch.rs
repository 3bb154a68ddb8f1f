//! Lists a source's files again and again, and tells what has changed.
//!
//! A file may be half written when it is first seen. So it is told of only once two listings in a
//! row have shown the same size and time. Those that were there at the start come together, so that
//! none is late for having been written last.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        mpsc::{RecvTimeoutError, Sender, channel},
    },
    task::{Poll, Waker},
    time::{Duration, SystemTime},
};

use super::{Listed, Listing};
use crate::{Error, Result, connectors::feed::Feed, storage::File};

pub(super) struct Watch {
    changes: Feed<Result<Vec<Change>, Error>>,
    /// Dropping it ends the thread.
    _running: Sender<()>,
}

pub(super) enum Change {
    /// It is new, or its size or time is not what it was.
    Found(Listed),
    /// The key of a file that had been found.
    Gone(String),
}

type Version = (u64, SystemTime);

fn version(file: &File) -> Version {
    (file.size(), file.modified())
}

#[derive(Default)]
struct Seen {
    told: HashMap<String, Version>,
    unsettled: HashMap<String, Version>,
}

impl Watch {
    /// `known` are the files that the reader has already. One whose size is not the given one counts
    /// as changed.
    pub(super) fn start<'a>(
        listing: &Arc<Listing>,
        interval: Duration,
        known: impl Iterator<Item = (&'a str, &'a File, u64)>,
    ) -> Result<Self> {
        let told = known.map(|(key, file, size)| (key.to_owned(), (size, file.modified())));
        let mut seen = Seen { told: told.collect(), ..Seen::default() };
        let (listing, (running, stopped)) = (Arc::clone(listing), channel());
        let wait = move || stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout);
        let mut is_first = true;
        let mut next = move || {
            if std::mem::take(&mut is_first) {
                let files = listing.files()?;
                let is_old =
                    |own: &Listed| own.file.modified().elapsed().is_ok_and(|age| age > interval);
                seen.unsettled =
                    files.iter().map(|own| (own.key.clone(), version(&own.file))).collect();
                let is_settled = files.iter().all(is_old) || !wait();
                return Ok(Some(seen.update(if is_settled { files } else { listing.files()? })));
            }
            while wait() {
                let changes = seen.update(listing.files()?);
                if !changes.is_empty() {
                    return Ok(Some(changes));
                }
            }
            Ok(None)
        };
        let changes = Feed::start(std::iter::from_fn(move || next().transpose()), 1)?;
        Ok(Self { changes, _running: running })
    }

    /// The first answer that is not `None` has the files that were there at the start, if any.
    pub(super) fn poll(&mut self, waker: &Waker) -> Result<Option<Vec<Change>>, Error> {
        match self.changes.poll(waker) {
            Poll::Ready(changes) => changes.transpose(),
            Poll::Pending => Ok(None),
        }
    }
}

impl Seen {
    fn update(&mut self, files: Vec<Listed>) -> Vec<Change> {
        let present: HashSet<_> = files.iter().map(|own| own.key.as_str()).collect();
        let gone = self.told.extract_if(|key, _| !present.contains(key.as_str()));
        let mut changes: Vec<_> = gone.map(|(key, _)| Change::Gone(key)).collect();
        let before = std::mem::take(&mut self.unsettled);
        for listed in files {
            let now = version(&listed.file);
            if self.told.get(&listed.key) == Some(&now) {
                continue;
            } else if before.get(&listed.key) == Some(&now) {
                self.told.insert(listed.key.clone(), now);
                changes.push(Change::Found(listed));
            } else {
                self.unsettled.insert(listed.key, now);
            }
        }
        changes
    }
}
