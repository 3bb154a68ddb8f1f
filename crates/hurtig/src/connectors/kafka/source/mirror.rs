//! Tells a consumer group how far the checkpoints have come.
//!
//! librdkafka may reorder commits that are under way together, so a thread makes one at a time. The
//! checkpoint is what counts, so one that fails is only logged.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        mpsc::{Sender, channel},
    },
    thread::JoinHandle,
};

use rdkafka::{
    Offset,
    consumer::{CommitMode, Consumer},
};

use super::{
    Client,
    bookmark::Bookmark,
    catalog::list,
    partition::{GROUP, metrics_of},
    position::PartitionId,
};
use crate::{CheckpointId, Error, connectors::threads::spawn, metrics::MetricGroup};

type Offsets = Vec<(PartitionId, i64)>;

pub(super) struct Mirror {
    incomplete: VecDeque<(CheckpointId, Offsets)>,
    complete: Sender<Offsets>,
    thread: JoinHandle<()>,
}

impl Mirror {
    pub(super) fn start(
        client: Arc<Client>,
        group: &str,
        metrics: &MetricGroup,
    ) -> Result<Self, Error> {
        let ((complete, receiver), group) = (channel::<Offsets>(), group.to_owned());
        let [succeeded, failed] =
            ["commitsSucceeded", "commitsFailed"].map(|own| metrics.group(GROUP).counter(own));
        let metrics = metrics.clone();
        let thread = spawn("kafka", move || {
            while let Ok(offsets) = receiver.recv() {
                let offsets = receiver.try_iter().last().unwrap_or(offsets);
                let listed = list(offsets.iter().map(|(id, offset)| (id, Offset::Offset(*offset))));
                match listed.and_then(|listed| client.commit(&listed, CommitMode::Sync)) {
                    Ok(()) => {
                        for (id, offset) in &offsets {
                            metrics_of(&metrics, id).gauge("committedOffset").set(*offset);
                        }
                        succeeded.add(1);
                    }
                    Err(error) => {
                        failed.add(1);
                        tracing::warn!("cannot commit offsets to Kafka group `{group}`: {error}");
                    }
                }
            }
        })?;
        Ok(Self { incomplete: VecDeque::new(), complete, thread })
    }

    pub(super) fn snapshot<'a>(
        &mut self,
        checkpoint: CheckpointId,
        bookmarks: impl Iterator<Item = &'a Bookmark>,
    ) {
        self.incomplete
            .push_back((checkpoint, bookmarks.map(|own| (own.id(), own.offset)).collect()));
    }

    pub(super) fn complete(&mut self, checkpoint: CheckpointId) {
        let count = self.incomplete.partition_point(|(own, _)| *own <= checkpoint);
        let latest = self.incomplete.drain(..count).next_back();
        if let Some((_, offsets)) = latest.filter(|(_, offsets)| !offsets.is_empty()) {
            self.complete.send(offsets).ok();
        }
    }

    /// The thread ends after its last commit.
    pub(super) fn stop(self) -> JoinHandle<()> {
        self.thread
    }
}
