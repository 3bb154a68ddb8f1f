//! What a checkpoint holds of each partition, and where an instance therefore begins.
//!
//! Which instance has a partition follows from its name and the parallelism alone. So instances
//! agree without a word, also on partitions that each finds at a different time. Every instance is
//! given all bookmarks at a restore, and keeps its own.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Settings, Topics,
    catalog::{Extent, Survey},
    position::PartitionId,
};
use crate::{Error, connectors::kafka::invalid};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bookmark {
    pub(super) topic: Arc<str>,
    pub(super) partition: i32,
    pub(super) topic_id: [i64; 2],
    /// That of the next record.
    pub(super) offset: i64,
    /// The first that is not to be read.
    pub(super) end: Option<i64>,
}

/// One of a source's instances.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub(super) index: usize,
    pub(super) parallelism: usize,
}

impl Share {
    /// A topic's partitions go round the instances, from a place of the topic's own.
    pub(super) fn has(self, (topic, partition): &PartitionId) -> bool {
        let first = xxhash_rust::xxh3::xxh3_64(topic.as_bytes()) >> 1;
        (first + *partition as u64) % self.parallelism as u64 == self.index as u64
    }
}

impl Bookmark {
    pub(super) fn id(&self) -> PartitionId {
        (Arc::clone(&self.topic), self.partition)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.end.is_some_and(|end| self.offset >= end)
    }

    pub(super) fn is_of_another_topic_than(&self, topic_id: [i64; 2]) -> bool {
        self.topic_id != topic_id && ![self.topic_id, topic_id].contains(&[0, 0])
    }

    /// The error for records that are gone.
    pub(super) fn lost(&self, why: impl fmt::Display) -> Error {
        invalid(format!(
            "cannot read {self} from offset {}: {why}; to go on with what is there, start the job \
             once with `skip_lost_records`, or with `skip_lost_records=true` in the address",
            self.offset
        ))
    }

    /// Moves it to where there are records, if those that it marks are gone, and says why.
    fn mend(&mut self, found: &Extent, is_current: bool) -> Option<String> {
        let (offset, why) = if self.is_of_another_topic_than(found.topic_id) {
            (self.topic_id, self.end) = (found.topic_id, found.end);
            (found.low, RECREATED.to_owned())
        } else if self.offset < found.low {
            (found.low, format!("records before offset {} have been removed", found.low))
        } else if self.offset > found.high && is_current {
            (found.high, format!("the partition ends at offset {}", found.high))
        } else {
            return None;
        };
        self.offset = offset;
        Some(why)
    }
}

pub(super) const RECREATED: &str = "the topic has been deleted and made anew";
pub(super) const DELETED: &str = "the topic or the partition no longer exists";

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {} partition {}", self.topic, self.partition)
    }
}

/// An instance's bookmarks, also those of topics that the source no longer lists. The survey
/// `is_current` if it was made after the bookmarks were `saved`, which is not so after a restart.
pub(super) fn begin(
    settings: &Settings,
    share: Share,
    saved: Vec<Bookmark>,
    (survey, is_current): (&Survey, bool),
) -> Result<Vec<Bookmark>, Error> {
    let is_restored = !saved.is_empty();
    let is_fixed = settings.end.is_some() && saved.iter().any(|own| own.end.is_some());
    if let (Topics::List(names), true) = (&settings.topics, is_fixed)
        && let Some(name) = names.iter().find(|name| saved.iter().all(|own| *own.topic != **name))
    {
        return Err(invalid(format!(
            "topic `{name}` cannot be added, since what the source reads was fixed at its first start"
        )));
    }
    let mut all: BTreeMap<_, _> = saved.into_iter().map(|own| (own.id(), own)).collect();
    for (id, &Extent { topic_id, start: offset, end, .. }) in survey.iter().filter(|_| !is_fixed) {
        let (topic, partition) = id.clone();
        all.entry(id.clone()).or_insert(Bookmark { topic, partition, topic_id, offset, end });
    }

    let mut bookmarks = Vec::new();
    for (id, mut own) in all.into_iter().filter(|(id, _)| share.has(id)) {
        let found = survey.get(&id);
        let present_end = found.map_or(Some(own.offset), |found| found.end);
        own.end = own.end.or(present_end).filter(|_| settings.end.is_some());
        let before = own.clone();
        let starts_past_the_last =
            !is_restored && found.is_some_and(|found| own.offset > found.high);
        if !settings.topics.has(&own.topic) {
            tracing::warn!("{own} is no longer read; its offset is kept, should it be again");
        } else if own.is_finished() && !starts_past_the_last {
            // Nothing that it has left to read can be lost.
        } else if let Some(why) = found.and_then(|found| own.mend(found, is_current)) {
            if !settings.skips_lost_records {
                return Err(before.lost(why));
            }
            tracing::warn!("{own} goes on at offset {}, not {}: {why}", own.offset, before.offset);
        } else if found.is_none() && is_current {
            // Topics come and go under a pattern.
            let is_expected = matches!(settings.topics, Topics::Pattern(_)) && own.end.is_none();
            if !is_expected && !settings.skips_lost_records {
                return Err(own.lost(DELETED));
            }
            tracing::warn!("{own} was read up to offset {}: {DELETED}", own.offset);
            continue;
        }
        bookmarks.push(own);
    }
    Ok(bookmarks)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::connectors::kafka::KafkaSource;

    fn survey(partitions: i32, start: i64) -> Survey {
        let extent = Extent { topic_id: [1, 1], low: 0, high: 1_000, start, end: None };
        let ids = ["a", "b"].into_iter().flat_map(|name| (0..partitions).map(move |n| (name, n)));
        ids.map(|(name, number)| ((name.into(), number), extent)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            failure_persistence: None,
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        /// Each run has a parallelism and some new partitions, and reads one record of each.
        #[test]
        fn each_partition_has_one_reader_that_goes_on_where_the_last_stopped(
            runs in prop::collection::vec((1..9usize, 0..4i32), 1..6),
        ) {
            let settings = KafkaSource::new("a:1", ["a", "b"]).settings;
            let (mut saved, mut model, mut partitions) = (Vec::new(), BTreeMap::new(), 1);
            for (run, (parallelism, added)) in runs.into_iter().enumerate() {
                partitions += added;
                let survey = survey(partitions, if run == 0 { 100 } else { 0 });
                let of = |index| {
                    begin(&settings, Share { index, parallelism }, saved.clone(), (&survey, true))
                };
                saved = (0..parallelism).flat_map(|index| of(index).unwrap()).collect();
                saved.iter_mut().for_each(|own| own.offset += 1);
                for (id, extent) in survey {
                    *model.entry(id).or_insert(extent.start) += 1;
                }
                let mut offsets: Vec<_> = saved.iter().map(|own| (own.id(), own.offset)).collect();
                offsets.sort();
                prop_assert_eq!(offsets, Vec::from_iter(model.clone()));
            }
        }
    }
}
