//! The states that an operator instance declares, set against those that a checkpoint has for it.

use std::{collections::BTreeMap, rc::Rc};

use foldhash::HashMap;

use super::{Migration, NEVER, Reader, StateId, stored::Upgrade, ttl::Expiry};
use crate::{
    basics::{
        codec::Dictionary,
        error::{Error, ErrorKind},
        suggest::unknown_name,
    },
    checkpoint::{Restored, StateInfo},
};

pub(crate) struct Ledger {
    pub(crate) states: BTreeMap<String, StateInfo>,
    pub(crate) restored: Option<Restored>,
    /// The restored shapes.
    pub(super) dictionary: Rc<Dictionary>,
    migrations: Vec<Migration>,
    names: HashMap<StateId, String>,
    upgrades: HashMap<StateId, Upgrade>,
}

pub(crate) const LEAVE_BEHIND: &str = "or leave it behind with `--allow-non-restored-state`";

impl Ledger {
    pub(crate) fn new(
        restored: Option<Restored>,
        migrations: Vec<Migration>,
    ) -> Result<Self, Error> {
        let dictionary = restored.as_ref().map(Restored::dictionary).transpose()?;
        let (states, names, upgrades) = Default::default();
        Ok(Self {
            states,
            restored,
            dictionary: Rc::new(dictionary.unwrap_or_default()),
            migrations,
            names,
            upgrades,
        })
    }

    pub(crate) fn declare(
        &mut self,
        name: &str,
        kind: &str,
        expiry: Option<&Expiry>,
    ) -> Result<StateId, Error> {
        let id = StateId::of(name);
        let saved_states = self.restored.as_ref().map(|restored| &restored.operator().states);
        let is_twin = |other: &&String| *other != name && StateId::of(other) == id;
        if self.states.contains_key(name) {
            return Err(Error::invalid(format!(
                "state `{name}` is declared twice; copy the first handle, or rename one"
            )));
        } else if let Some(twin) = self
            .states
            .keys()
            .chain(saved_states.into_iter().flat_map(BTreeMap::keys))
            .find(is_twin)
        {
            return Err(Error::invalid(format!(
                "the names `{twin}` and `{name}` have the same hash; rename `{name}`"
            )));
        }

        let migrations = || self.migrations.iter().filter(|migration| migration.state == name);
        let version = migrations().map(|migration| migration.from_version.saturating_add(1)).max();
        let ttl = expiry.map(|expiry| expiry.ttl.domain);
        let (ttl_millis, version) = (expiry.map(|expiry| expiry.ttl.millis), version.unwrap_or(0));
        let mut info = StateInfo { kind: kind.to_owned(), ttl, ttl_millis, version };
        if let Some(saved) = saved_states.and_then(|states| states.get(name)) {
            if saved.kind != kind {
                return Err(Error::invalid(format!(
                    "cannot restore state `{name}`: it was saved as {}, and is declared as {kind}; \
                     undo that, or rename the state or its operator",
                    saved.kind
                )));
            }
            let migration = migrations().find(|own| own.from_version == saved.version).cloned();
            if migration.is_none() && saved.version < info.version {
                return Err(Error::invalid(format!(
                    "cannot restore state `{name}`: there is no migration from its version {}",
                    saved.version
                )));
            }
            info.version = info.version.max(saved.version);
            let restamp = (saved.ttl != ttl).then(|| expiry.map_or(Some(NEVER), Expiry::start));
            if migration.is_some() || restamp.is_some() {
                self.upgrades.insert(id, Upgrade { migration, restamp });
            }
        }
        self.states.insert(name.to_owned(), info);
        self.names.insert(id, name.to_owned());
        Ok(id)
    }

    /// Once all is declared: the saved states that are not.
    pub(crate) fn unclaimed(&self) -> Result<Vec<String>, Error> {
        if let Some(stray) =
            self.migrations.iter().find(|own| !self.states.contains_key(&own.state))
        {
            let names = self.states.keys().map(String::as_str);
            return Err(unknown_name("state to migrate", &stray.state, names));
        }
        let saved = self.restored.iter().flat_map(|restored| restored.operator().states.keys());
        Ok(saved.filter(|name| !self.states.contains_key(*name)).cloned().collect())
    }

    #[inline]
    pub(super) fn upgrade(&self, id: StateId) -> Option<&Upgrade> {
        if self.has_upgrades() { self.upgrades.get(&id) } else { None }
    }

    #[inline]
    pub(super) fn has_upgrades(&self) -> bool {
        !self.upgrades.is_empty()
    }

    /// Has `read` read the bytes of a state that is not keyed.
    pub(super) fn read(
        &self,
        id: StateId,
        bytes: &[u8],
        read: impl FnOnce(&mut Reader<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut reader = Reader { ledger: Some(self), ..Reader::new(bytes, &self.dictionary) };
        reader.state(id, |reader| read(reader).map(|()| true))
    }

    #[cold]
    pub(super) fn unreadable(&self, id: StateId, cause: Error) -> Error {
        let name = self.names.get(&id).map_or("", String::as_str);
        let is_type_error = cause.kind() == ErrorKind::Function;
        let kind = if is_type_error { ErrorKind::Invalid } else { cause.kind() };
        let remedy = if cause.to_string().contains("missing field") {
            "give a new field `#[serde(default)]`, or give a migration with `migrate_state`"
        } else {
            "change its type back, or give a migration with `migrate_state`"
        };
        let error = Error::new(kind, format!("cannot restore state `{name}`")).caused_by(cause);
        if is_type_error { error.with_note(remedy.to_owned()) } else { error }
    }
}
