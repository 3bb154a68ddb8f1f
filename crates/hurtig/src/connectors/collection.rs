//! The source of elements that the program holds.

use std::sync::Arc;

use super::errors::invalid;
use crate::{
    Boundedness, CheckpointId, Collector, Data, Environment, OperatorState, OperatorStates, Origin,
    ReadStatus, Result, RuntimeContext, Source, SourceContext, SourceReader, Stream,
};

impl Environment {
    /// The elements of an array or any other collection, in their order. Records own their data,
    /// so for text write `["a", "b"].map(String::from)`.
    #[doc(
        alias = "fromData",
        alias = "fromElements",
        alias = "fromCollection",
        alias = "from_collection"
    )]
    #[track_caller]
    pub fn from_elements<T>(&self, elements: impl IntoIterator<Item = T>) -> Stream<T>
    where
        T: Data + Clone + Sync,
    {
        self.add_source("Collection", Collection(Arc::new(elements.into_iter().collect())))
    }
}

struct Collection<T>(Arc<Vec<T>>);

struct CollectionReader<T> {
    elements: Arc<Vec<T>>,
    read: usize,
    saved: OperatorState<usize>,
}

impl<T: Data + Clone + Sync> Source for Collection<T> {
    type Out = T;
    type Reader = CollectionReader<T>;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Bounded
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Reader> {
        let saved = rt.operator_list_state("position")?;
        let read = rt.operator_state.get(saved).first().copied().unwrap_or(0);
        if read > self.0.len() {
            let message = format!(
                "{read} elements had been read at the checkpoint, but there are only {}; give the \
                 job the same elements, or start afresh",
                self.0.len()
            );
            return Err(invalid(message).into());
        }
        Ok(CollectionReader { elements: Arc::clone(&self.0), read, saved })
    }
}

impl<T: Data + Clone> SourceReader for CollectionReader<T> {
    type Out = T;

    fn read(&mut self, ctx: &mut SourceContext<'_>, out: &mut Collector<T>) -> Result<ReadStatus> {
        out.set_origin(Some(Origin::new("collection")));
        for element in self.elements[self.read..].iter().take(ctx.limit()) {
            self.read += 1;
            out.set_line(self.read as u64);
            out.collect(element.clone());
        }
        ctx.report_progress(self.read as u64, self.elements.len() as u64);
        Ok(if self.read < self.elements.len() { ReadStatus::More } else { ReadStatus::Finished })
    }

    fn has_backlog(&self) -> bool {
        true
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        *state.get(self.saved) = vec![self.read];
        Ok(())
    }
}
