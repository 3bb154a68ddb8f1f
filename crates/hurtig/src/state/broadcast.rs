//! Broadcast state: maps of which every instance holds an equal copy.

use std::{any::Any, collections::HashMap, sync::Arc};

use super::{
    Ledger, StateId, Writer,
    inspect::{Excerpt, Report, Schema, Walk},
};
use crate::{
    basics::{
        codec::{Dictionary, FixedEncoder},
        data::{Data, Key},
        error::Error,
        handle::{Registry, handle, opaque_debug},
    },
    checkpoint::Snapshot,
    store::{Changes, Entry, Layer, Merge, Scratch},
};

handle! {
    /// A map that the broadcast side of a function changes and its data side reads.
    BroadcastState<K, V>
}

/// The contents of a [`BroadcastState`]. Equal updates give every instance the same order of
/// iteration.
pub type BroadcastMap<K, V> = HashMap<K, V, foldhash::fast::FixedState>;

/// Broadcast state, to read: `ctx.broadcast` on the data side.
pub struct ReadOnlyBroadcastStates(pub(crate) BroadcastStates);

/// Broadcast state, to change: `ctx.broadcast` on the broadcast side.
///
/// Every instance sees the same elements in the same order. They stay equal as long as a change
/// depends on nothing else.
pub struct BroadcastStates {
    maps: Registry<Shared>,
}

struct Shared {
    map: Box<dyn Any>,
    write: fn(&dyn Any, &mut Writer<'_>) -> Result<(), Error>,
    /// The last checkpoint's copy, for as long as the next can use it too.
    saved: Option<Layer>,
}

opaque_debug!(ReadOnlyBroadcastStates, BroadcastStates);

#[diagnostic::on_unimplemented(
    message = "broadcast state can be changed only in `process_broadcast_element`",
    label = "each instance sees other data, so their copies would drift apart",
    note = "read it with `ctx.broadcast.get`, and keep what depends on data in keyed state"
)]
pub trait OnBroadcastSide {}

const FOREIGN: &str =
    "a broadcast state handle was used outside the operator instance whose opener declared it";

impl ReadOnlyBroadcastStates {
    /// The map.
    ///
    /// # Panics
    /// If another operator declared the handle.
    #[inline]
    pub fn get<K: 'static, V: 'static>(&self, state: BroadcastState<K, V>) -> &BroadcastMap<K, V> {
        self.0.get(state)
    }

    /// Exists only so that the compiler can say why it must not be called.
    #[doc(hidden)]
    pub fn get_mut<K: OnBroadcastSide, V>(
        &mut self,
        _: BroadcastState<K, V>,
    ) -> &mut BroadcastMap<K, V> {
        unreachable!("no type implements the trait")
    }

    pub(crate) fn take(&mut self) -> BroadcastStates {
        std::mem::replace(&mut self.0, BroadcastStates::new())
    }
}

impl BroadcastStates {
    pub(crate) fn new() -> Self {
        Self { maps: Registry::default() }
    }

    pub(crate) fn declare<K: Key, V: Data>(
        &mut self,
        (name, id): (&str, StateId),
        ledger: &Ledger,
    ) -> Result<BroadcastState<K, V>, Error> {
        let mut map = BroadcastMap::<K, V>::default();
        if let Some(restored) = &ledger.restored
            && let Some(layer) = restored.operator().broadcast.get(name)
            && let Some(entry) = Merge::of(restored.checkpoint.layer(layer)?.as_slice())?.peek()
        {
            ledger.read(id, entry.value.unwrap_or_default(), |reader| {
                map = reader.each(|reader| {
                    reader.sequence()?;
                    Ok((reader.take()?, reader.value()?))
                })?;
                Ok(())
            })?;
        }
        let write = |map: &dyn Any, writer: &mut Writer<'_>| {
            let map: &BroadcastMap<K, V> = map.downcast_ref().expect("it was made with this type");
            writer.elements(map.iter(), |writer, entry| writer.put(&entry))
        };
        Ok(BroadcastState::new(
            self.maps.add(name, Shared { map: Box::new(map), write, saved: None }),
        ))
    }

    /// One instance does this for all.
    pub(crate) fn save(
        &mut self,
        scratch: &Arc<Scratch>,
        encoder: &mut FixedEncoder,
        snapshot: &mut Snapshot,
    ) -> Result<(), Error> {
        let names: Vec<_> = self.maps.names().map(str::to_owned).collect();
        for (name, Shared { map, write, saved }) in names.into_iter().zip(self.maps.values_mut()) {
            if saved.is_none() {
                write(&**map, &mut Writer::new(encoder))?;
                let mut changes = Changes::default();
                changes.put(Entry {
                    hash: 0,
                    key: &[],
                    value: Some(&std::mem::take(encoder.bytes())),
                });
                *saved = Some(Layer::new(scratch, changes));
            }
            snapshot.broadcast.extend(saved.as_ref().map(|layer| (name, layer.reference())));
            snapshot.layers.extend(saved.clone());
        }
        Ok(())
    }

    /// The first entries of each map.
    pub(crate) fn to_json(&self) -> Result<String, Error> {
        let schema = &Schema::of_broadcast(self.maps.names());
        let (mut report, mut encoder) =
            (Report::new(schema), FixedEncoder::new(Dictionary::default()));
        encoder.limit_to(report.bytes_per_state);
        for (state, (.., Shared { map, write, .. })) in schema.0.iter().zip(self.maps.iter()) {
            let omitted = Excerpt::write(&mut encoder, None, |writer| write(&**map, writer))?;
            let (bytes, dictionary) = (std::mem::take(encoder.bytes()), &**encoder.dictionary());
            Walk { schema, dictionary, pages: None, visitor: &mut report }
                .unkeyed(state, &bytes)?;
            report.omit(state, omitted);
        }
        Ok(report.into_broadcast(schema))
    }

    /// The map.
    ///
    /// # Panics
    /// If another operator declared the handle.
    #[inline]
    pub fn get<K: 'static, V: 'static>(&self, state: BroadcastState<K, V>) -> &BroadcastMap<K, V> {
        self.maps.get(state.0).and_then(|shared| shared.map.downcast_ref()).expect(FOREIGN)
    }

    /// The map, to change.
    ///
    /// # Panics
    /// If another operator declared the handle.
    pub fn get_mut<K: 'static, V: 'static>(
        &mut self,
        state: BroadcastState<K, V>,
    ) -> &mut BroadcastMap<K, V> {
        let shared = self.maps.get_mut(state.0).expect(FOREIGN);
        shared.saved = None;
        shared.map.downcast_mut().expect(FOREIGN)
    }
}
