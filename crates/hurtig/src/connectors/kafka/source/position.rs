//! Where in its partitions a source starts or ends.

use std::{collections::BTreeMap, sync::Arc};

use crate::Timestamp;

/// A topic, and the number of one of its partitions.
pub(super) type PartitionId = (Arc<str>, i32);

/// A place in each partition. It is looked up when the job first starts, and kept in its checkpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "OffsetsInitializer")]
#[non_exhaustive]
pub enum Position {
    /// At the oldest record that is still there.
    Earliest,
    /// After the newest record, or before the first of a transaction that is still open.
    Latest,
    /// At the offsets of the [group](super::KafkaSource::group). Where it has none, a start is
    /// [`Earliest`](Self::Earliest) and an end is [`Latest`](Self::Latest).
    Committed,
    /// At the first record with this timestamp or a greater one, or else [`Latest`](Self::Latest).
    Timestamp(Timestamp),
    /// See [`Self::offsets`].
    Offsets(BTreeMap<(Arc<str>, i32), i64>),
}

impl Position {
    /// At these offsets, each after its topic and partition. In other partitions, a start is
    /// [`Earliest`](Self::Earliest) and an end is [`Latest`](Self::Latest).
    pub fn offsets<'a>(offsets: impl IntoIterator<Item = (&'a str, i32, i64)>) -> Self {
        let entry = |(topic, partition, offset): (&str, _, _)| ((topic.into(), partition), offset);
        Self::Offsets(offsets.into_iter().map(entry).collect())
    }

    pub(super) const SPELLINGS: &str = "`earliest`, `latest`, `committed`, a time as in RFC 3339 or \
        as `@` and epoch milliseconds, or offsets such as `topic:0:17,topic:1:42`";

    /// A bare number is refused, since it could be an offset or a time.
    pub(super) fn parse(text: &str, topics: &[String]) -> Option<Self> {
        let offset = |entry| {
            let (rest, offset) = str::rsplit_once(entry, ':')?;
            let (topic, partition) = match (rest.split_once(':'), topics) {
                (None, [only]) => (only.as_str(), rest),
                (both, _) => both?,
            };
            Some((topic, partition.parse().ok()?, offset.parse().ok()?))
        };
        Some(match (text, text.strip_prefix('@'), text.parse::<jiff::Timestamp>()) {
            ("earliest", ..) => Self::Earliest,
            ("latest", ..) => Self::Latest,
            ("committed", ..) => Self::Committed,
            (_, Some(millis), _) => Self::Timestamp(millis.parse().ok()?),
            (.., Ok(time)) => Self::Timestamp(time.as_millisecond()),
            // It is a time without a zone, and no list of offsets.
            _ if text.parse::<jiff::civil::DateTime>().is_ok() => return None,
            _ => Self::offsets(text.split(',').map(offset).collect::<Option<Vec<_>>>()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_read_unless_they_are_ambiguous() {
        let parse = |text| Position::parse(text, &["a".to_owned()]);
        assert_eq!(parse("@5"), Some(Position::Timestamp(5)));
        assert_eq!(parse("1970-01-01T01:00:02+01:00"), Some(Position::Timestamp(2_000)));
        assert_eq!(parse("0:17,b:1:42"), Some(Position::offsets([("a", 0, 17), ("b", 1, 42)])));
        for text in ["17", "", "newest", "2026-03-01T12:00:00", "0:"] {
            assert_eq!(parse(text), None, "{text}");
        }
        assert_eq!(Position::parse("0:17", &[]), None);
    }
}
