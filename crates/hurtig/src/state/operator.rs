//! Operator state: lists that belong to an instance, and not to a key.

use std::any::Any;

use super::{Ledger, Reader, StateId};
use crate::{
    basics::{
        codec::FixedEncoder,
        data::Data,
        error::Error,
        handle::{Registry, handle, opaque_debug},
    },
    checkpoint::Snapshot,
};

handle! {
    /// A list that one instance keeps, such as a source's positions or a sink's buffer.
    OperatorState<V>
}

/// An instance's operator state: `ctx.operator_state`.
///
/// It is in memory with either backend, and each checkpoint writes all of it.
#[doc(alias = "OperatorStateStore")]
#[derive(Default)]
pub struct OperatorStates(Registry<Box<dyn AnyList>>);

opaque_debug!(OperatorStates);

/// Which instance gets which values back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Redistribution {
    Split,
    Union,
}

trait AnyList: Any {
    fn write(&self, encoder: &mut FixedEncoder) -> Result<(), Error>;
}

impl<V: Data> AnyList for Vec<V> {
    fn write(&self, encoder: &mut FixedEncoder) -> Result<(), Error> {
        encoder.put(self)
    }
}

impl OperatorStates {
    /// The list. Right after it is declared, it has the restored values.
    ///
    /// # Panics
    /// If another operator declared the handle.
    #[inline]
    pub fn get<V: 'static>(&mut self, state: OperatorState<V>) -> &mut Vec<V> {
        let list =
            self.0.get_mut(state.0).and_then(|list| (&mut **list as &mut dyn Any).downcast_mut());
        list.expect(
            "an operator state handle was used outside the instance whose opener declared it",
        )
    }

    pub(crate) fn declare<V: Data>(
        &mut self,
        (name, id): (&str, StateId),
        redistribution: Redistribution,
        ledger: &Ledger,
    ) -> Result<OperatorState<V>, Error> {
        let mut values = Vec::<V>::new();
        if let Some(restored) = &ledger.restored {
            let instances = match redistribution {
                Redistribution::Split => restored.predecessors(),
                Redistribution::Union => &restored.operator().instances,
            };
            for bytes in instances.iter().filter_map(|instance| instance.lists.get(name)) {
                ledger.read(id, bytes, |reader| {
                    values.extend(reader.each::<V, Vec<_>>(Reader::value)?);
                    Ok(())
                })?;
            }
            if redistribution == Redistribution::Split && restored.is_rescaled() {
                values =
                    values.into_iter().skip(restored.index).step_by(restored.parallelism).collect();
            }
        }
        Ok(OperatorState::new(self.0.add(name, Box::new(values))))
    }

    pub(crate) fn save(
        &self,
        encoder: &mut FixedEncoder,
        snapshot: &mut Snapshot,
    ) -> Result<(), Error> {
        for (_, name, list) in self.0.iter() {
            list.write(encoder)?;
            snapshot.instance.lists.insert(name.to_owned(), std::mem::take(encoder.bytes()).into());
        }
        Ok(())
    }
}
