//! Accumulators: figures that each instance gathers by itself, merged into the job's result.
//!
//! ```
//! use hurtig::{accumulator::Histogram, prelude::*};
//!
//! struct Lengths(AccumulatorHandle<Histogram<usize>>);
//!
//! impl RichMapFunction<String> for Lengths {
//!     type Out = String;
//!
//!     fn map(&mut self, word: String, ctx: &mut Context) -> Result<String> {
//!         ctx.accumulators.add(self.0, word.len());
//!         Ok(word)
//!     }
//! }
//!
//! let env = Environment::new();
//! let lengths = env.accumulator("lengths", Histogram::new());
//! env.from_elements(["a", "bb", "cc"].map(String::from))
//!     .rich_map("measure", move |_| Ok(Lengths(lengths)))
//!     .discard();
//! let result = env.execute("lengths")?;
//! assert_eq!(result.accumulator(lengths), [(1, 1), (2, 2)].into());
//! # Ok::<(), hurtig::Error>(())
//! ```

mod built_in;

use std::{
    any::{Any, type_name},
    collections::BTreeMap,
};

pub use built_in::{
    Average, DoubleCounter, Histogram, IntCounter, ListAccumulator, LongCounter, Maximum, Minimum,
    SetAccumulator,
};

use serde_bytes::ByteBuf;

use crate::basics::{
    codec,
    data::Data,
    error::Error,
    handle::{Registry, Ticket, handle, opaque_debug},
    suggest::unknown_name,
};

/// Gathers values of one type into a result of another.
///
/// Each instance starts from a clone of the empty accumulator that was registered. How records are
/// spread over the instances is not defined, so the result should not depend on it.
pub trait Accumulator: Data + Clone + Sync {
    /// What is added.
    type In;
    /// What the job's result gives.
    type Out: serde::Serialize;

    /// Adds one value.
    fn add(&mut self, value: Self::In);

    /// Adds all that another instance gathered.
    fn merge(&mut self, other: Self);

    /// The result so far.
    #[doc(alias = "getLocalValue")]
    fn result(&self) -> Self::Out;
}

handle! {
    /// An accumulator of a job, made by [`Environment::accumulator`](crate::Environment::accumulator).
    /// Any of the job's functions may add to it.
    AccumulatorHandle<A>
}

/// The usual accumulator, made by [`Environment::counter`](crate::Environment::counter).
pub type Counter = AccumulatorHandle<LongCounter>;

/// One instance's accumulators: `ctx.accumulators`.
pub struct Accumulators(Registry<Box<dyn AnyAccumulator>>);

opaque_debug!(Accumulators);

pub(crate) type SavedAccumulators = BTreeMap<String, ByteBuf>;

const FOREIGN: &str = "an accumulator of another job was used";

impl Accumulators {
    /// Adds a value, to an accumulator or an [aggregator](crate::Aggregator).
    ///
    /// # Panics
    /// If the accumulator belongs to another job.
    #[inline]
    pub fn add<A: Accumulator>(
        &mut self,
        accumulator: impl Into<AccumulatorHandle<A>>,
        value: A::In,
    ) {
        let own: &mut dyn Any = &mut **self.0.get_mut(accumulator.into().0).expect(FOREIGN);
        own.downcast_mut::<A>().expect(FOREIGN).add(value);
    }

    /// The result of what this instance has added.
    ///
    /// # Panics
    /// If the accumulator belongs to another job.
    pub fn get<A: Accumulator>(&self, accumulator: impl Into<AccumulatorHandle<A>>) -> A::Out {
        let own: &dyn Any = &**self.0.get(accumulator.into().0).expect(FOREIGN);
        own.downcast_ref::<A>().expect(FOREIGN).result()
    }

    /// The handle of the job's accumulator with this name and type.
    #[doc(alias = "getAccumulator")]
    pub fn find<A: Accumulator>(&self, name: &str) -> Result<AccumulatorHandle<A>, Error> {
        let ticket = self.0.find(name);
        let ticket = ticket.ok_or_else(|| unknown_name("accumulator", name, self.0.names()))?;
        match self.0.get(ticket).map(|own| &**own) {
            Some(own) if !(own as &dyn Any).is::<A>() => Err(Error::invalid(format!(
                "accumulator `{name}` is a `{}`, not a `{}`",
                own.type_name(),
                type_name::<A>()
            ))),
            _ => Ok(AccumulatorHandle::new(ticket)),
        }
    }

    pub(crate) fn none() -> Self {
        Self(Registry::default())
    }

    /// A name that is taken gives the same accumulator again. If its type differs, the handle is
    /// a new one, so that building the plan can go on, and there is an error too.
    pub(crate) fn register<A: Accumulator>(
        &mut self,
        name: &str,
        empty: A,
    ) -> (AccumulatorHandle<A>, Option<Error>) {
        match self.0.find(name).map(|_| self.find(name)) {
            Some(Ok(same)) => (same, None),
            clash => (
                AccumulatorHandle::new(self.0.add(name, Box::new(empty))),
                clash.and_then(Result::err),
            ),
        }
    }

    pub(crate) fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (own, other) in self.0.values_mut().zip(other.0.into_values()) {
            own.merge(other);
        }
    }

    /// Gives these the values that they have in `other`.
    pub(crate) fn copy_from(&mut self, other: &Self, tickets: &[Ticket]) {
        for &ticket in tickets {
            self.0
                .get_mut(ticket)
                .zip(other.0.get(ticket))
                .into_iter()
                .for_each(|(own, new)| own.clone_from(new));
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.names()
    }

    pub(crate) fn save(&self) -> Result<SavedAccumulators, Error> {
        self.0.iter().map(|(_, name, own)| Ok((name.to_owned(), own.encode()?.into()))).collect()
    }

    /// A copy in which those that were `saved` have that value.
    pub(crate) fn restore(&self, saved: &SavedAccumulators) -> Result<Self, Error> {
        let mut restored = self.copy();
        for (name, own) in self.names().zip(restored.0.values_mut()) {
            saved.get(name).map_or(Ok(()), |bytes| own.decode(bytes)).map_err(|cause| {
                Error::invalid(format!("cannot restore accumulator `{name}`")).caused_by(cause)
            })?;
        }
        Ok(restored)
    }

    /// Each accumulator's name, the bare name of its type, and its result as JSON.
    pub(crate) fn results(&self) -> impl Iterator<Item = (&str, &str, String)> {
        self.0.iter().map(|(_, name, accumulator)| {
            let path = accumulator.type_name().split('<').next().unwrap_or_default();
            (name, path.rsplit("::").next().unwrap_or_default(), accumulator.json())
        })
    }
}

trait AnyAccumulator: Any + Send + Sync {
    fn boxed_clone(&self) -> Box<dyn AnyAccumulator>;
    fn merge(&mut self, other: Box<dyn Any>);
    fn encode(&self) -> Result<Vec<u8>, Error>;
    fn decode(&mut self, bytes: &[u8]) -> Result<(), Error>;
    fn json(&self) -> String;
    fn type_name(&self) -> &'static str;
}

impl<A: Accumulator> AnyAccumulator for A {
    fn boxed_clone(&self) -> Box<dyn AnyAccumulator> {
        Box::new(self.clone())
    }

    fn merge(&mut self, other: Box<dyn Any>) {
        Accumulator::merge(self, *other.downcast().expect("instances have the same accumulators"));
    }

    fn encode(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        codec::encode(self, &mut bytes).map(|()| bytes)
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<(), Error> {
        codec::decode(bytes).map(|saved| *self = saved)
    }

    fn json(&self) -> String {
        let result = self.result();
        let json = serde_json::to_string(&result).or_else(|_| json_with_pairs(&result));
        json.unwrap_or_else(|error| format!("<{error}>"))
    }

    fn type_name(&self) -> &'static str {
        type_name::<A>()
    }
}

/// For a map whose keys cannot be those of an object. One within the result is written as in state.
fn json_with_pairs(result: &impl serde::Serialize) -> Result<String, Error> {
    let (mut bytes, mut json) = (Vec::new(), Vec::new());
    codec::encode(result, &mut bytes)?;
    codec::write_json(&bytes, &mut json)?;
    let pairs = json.strip_prefix(br#"{"$map":"#).and_then(|rest| rest.strip_suffix(b"}"));
    Ok(String::from_utf8_lossy(pairs.unwrap_or(&json)).into_owned())
}

impl Clone for Box<dyn AnyAccumulator> {
    fn clone(&self) -> Self {
        (**self).boxed_clone()
    }
}
