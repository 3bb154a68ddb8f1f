//! Checks all that can be checked without the job's types.

use std::{
    error::Error as _,
    io,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::IgnoredAny};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Opener, Savepoint, StateKind, is_there,
    scan::{VisitRows, unreadable},
    with_newest,
};
use crate::{
    Config, Error, ErrorKind,
    basics::{
        codec::{self, Dictionary},
        key_hash::KeyHash,
    },
    checkpoint::SavedOperator,
    state::{
        inspect::{Described, Item, PageRef, Schema, Visit},
        page_key, row_of,
    },
    store::Entry,
};

/// What a check of a whole checkpoint or savepoint has found.
///
/// It covers every checksum, the order and number of each segment's entries, every value's
/// encoding, the pages of lists and maps, and all that the manifest refers to. Whether a job's
/// types fit is for [`Environment::dry_run`](crate::Environment::dry_run) to say.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The address of the manifest.
    #[serde(serialize_with = "super::summary::lossy")]
    pub manifest: PathBuf,
    /// None if it is sound. Only the first in each file or instance is here.
    pub problems: Vec<String>,
    /// How many segments are sound.
    pub segments: u64,
    /// Their size.
    pub bytes: u64,
    /// How many keys have been read, over all operators.
    pub keys: u64,
    /// How many entries [`Savepoint::for_each`] would show for what has been read.
    pub entries: u64,
}

impl Verification {
    /// Checks what [`Savepoint::open_with`] opens. An error means that there is no telling, as when
    /// a store cannot be reached.
    pub fn run(address: impl AsRef<Path>, config: &Config) -> Result<Self, Error> {
        let mut opener = Opener::new(config);
        with_newest(address.as_ref(), config, |manifest| {
            let mut found = Self { manifest: manifest.address().to_owned(), ..Self::default() };
            match opener.open(manifest) {
                Ok(savepoint) => found.check(&savepoint)?,
                Err(error) if !is_there(manifest) => return Err(error),
                Err(error) => found.note(Err(error))?,
            }
            Ok(found)
        })
    }

    /// Passes on an error that is no sign of damage.
    fn note(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        let Err(error) = outcome else { return Ok(()) };
        let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        let is = |kind| cause.is_some_and(|cause| cause.kind() == kind);
        let is_later_format = is(io::ErrorKind::Unsupported);
        if is_later_format || error.kind() == ErrorKind::Io && !is(io::ErrorKind::NotFound) {
            return Err(error);
        }
        let problem = error.to_string();
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
        Ok(())
    }

    fn check(&mut self, savepoint: &Savepoint) -> Result<(), Error> {
        let manifest = &savepoint.0.manifest;
        for segment in &manifest.segments {
            let checked = savepoint.0.segment(segment.id).map(drop);
            self.segments += u64::from(checked.is_ok());
            self.bytes += if checked.is_ok() { segment.bytes } else { 0 };
            self.note(checked)?;
        }
        for (name, saved) in &manifest.operators {
            self.check_operator(savepoint, name, saved)?;
        }
        for (name, bytes) in &manifest.accumulators {
            let failed = |cause| {
                Error::invalid(format!("cannot read accumulator `{name}`")).caused_by(cause)
            };
            self.entries += 1;
            self.note(codec::decode::<IgnoredAny>(bytes).map(drop).map_err(failed))?;
        }
        Ok(())
    }

    fn check_operator(
        &mut self,
        savepoint: &Savepoint,
        name: &str,
        saved: &SavedOperator,
    ) -> Result<(), Error> {
        let states = Schema::of(&saved.states)?.0;
        let failed = |what, cause| unreadable(what, name, cause);
        self.note(check_references(saved, &states).map_err(|cause| failed("the manifest", cause)))?;
        for instance in 0..saved.instances.len() {
            let mut tally = Tally::new(savepoint.hashes_of(name, instance));
            for state in states.iter().filter(|state| !state.kind.is_keyed()) {
                if instance == 0 || state.kind != StateKind::Broadcast {
                    self.note(savepoint.visit_unkeyed((name, instance), state, &mut tally))?;
                }
            }
            self.note(tally.check_rows(savepoint, (name, instance)))?;
            self.keys += tally.keys;
            self.entries += tally.items;
        }
        saved.transactions.iter().try_for_each(|bytes| {
            self.entries += 1;
            let read = codec::decode::<IgnoredAny>(bytes).map(drop);
            self.note(read.map_err(|cause| failed("the transactions", cause)))
        })
    }
}

fn check_references(saved: &SavedOperator, states: &[Described]) -> Result<(), Error> {
    let lists = saved.instances.iter().flat_map(|instance| instance.lists.keys());
    let mut named = (lists.map(|name| (name, StateKind::Operator)))
        .chain(saved.broadcast.keys().map(|name| (name, StateKind::Broadcast)));
    let is_listed = |name, kind| states.iter().any(|own| own.name == name && own.kind == kind);
    if let Some((name, _)) = named.find(|(name, kind)| !is_listed(name.as_str(), *kind)) {
        Err(Error::invalid(format!("it has values of `{name}`, and no such state")))
    } else if saved.layers().any(|layer| layer.first > layer.last) {
        Err(Error::invalid("a layer ends before it starts"))
    } else if saved.instances.is_empty() {
        Err(Error::invalid("it has no instance"))
    } else {
        Ok(())
    }
}

struct Tally {
    hashes: RangeInclusive<u32>,
    /// That of the current row.
    hash: KeyHash,
    keys: u64,
    items: u64,
    /// Each page adds the hash of its key, and each reference to it takes that away again.
    pages: u64,
}

impl Tally {
    fn new(hashes: RangeInclusive<u32>) -> Self {
        Self { hashes, hash: KeyHash(0), keys: 0, items: 0, pages: 0 }
    }

    fn check_rows(&mut self, savepoint: &Savepoint, place: (&str, usize)) -> Result<(), Error> {
        let mut scan = savepoint.scan(place, &(0..=u32::MAX))?;
        while let Some(entry) = scan.peek() {
            if entry.value.is_some() && row_of(entry).is_none() {
                self.pages = self.pages.wrapping_add(xxh3_64(entry.key));
            }
            scan.step(self)?;
        }
        if self.pages == 0 {
            return Ok(());
        }
        let cause = Error::invalid("a page belongs to no row, or to several");
        Err(unreadable(&format!("instance {}", place.1), place.0, cause))
    }
}

impl VisitRows for Tally {
    fn row(&mut self, entry: Entry<'_>, dictionary: &Dictionary) -> Result<bool, Error> {
        let mut key = entry.key;
        dictionary.take::<IgnoredAny>(&mut key)?;
        (self.hash, self.keys) = (KeyHash(entry.hash), self.keys + 1);
        if !key.is_empty() || entry.hash.is_multiple_of(2) {
            Err(Error::invalid("the key or its hash is malformed"))
        } else if !self.hashes.contains(&entry.hash) {
            Err(Error::invalid("it is with an instance that it does not belong to"))
        } else {
            Ok(true)
        }
    }
}

impl Visit for Tally {
    fn item(&mut self, _: &Item<'_>, _: &Dictionary) -> Result<(), Error> {
        self.items += 1;
        Ok(())
    }

    fn opens(&mut self, state: &Described, page: PageRef) -> Result<bool, Error> {
        self.pages = self.pages.wrapping_sub(xxh3_64(&page_key(page.id)));
        if page.hash == self.hash.in_group_of(page.id) {
            return Ok(true);
        }
        Err(Error::invalid(format!("a page of `{}` is not in its key's group", state.name)))
    }
}
