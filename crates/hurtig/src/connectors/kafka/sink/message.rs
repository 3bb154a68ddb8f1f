//! A Kafka record in the outbox. This is stored data, and part of the logs' format.
//!
//! ```text
//! message = timestamp (8 bytes; 0 is when it is sent), key, value, header name, header value, …
//! each of those = length (4 bytes; all ones is null), bytes
//! ```

use rdkafka::{
    message::{self, OwnedHeaders},
    producer::BaseRecord,
};

use crate::{Timestamp, connectors::kafka::Header};

const NULL: u32 = u32::MAX;

#[inline]
pub(super) fn put_timestamp(timestamp: Option<Timestamp>, out: &mut Vec<u8>) {
    out.extend(timestamp.unwrap_or(0).to_le_bytes());
}

/// Appends what `encode` does, or null if that returns false.
#[inline]
pub(super) fn put<E>(
    out: &mut Vec<u8>,
    encode: impl FnOnce(&mut Vec<u8>) -> Result<bool, E>,
) -> Result<bool, E> {
    let start = out.len();
    out.extend(NULL.to_le_bytes());
    let is_present = encode(out)?;
    if is_present {
        let length = (out.len() - start - 4) as u32;
        out[start..][..4].copy_from_slice(&length.to_le_bytes());
    }
    Ok(is_present)
}

pub(super) fn put_headers(headers: &[Header], out: &mut Vec<u8>) {
    let parts = headers.iter().flat_map(|own| [Some(own.name.as_bytes()), own.value.as_deref()]);
    for part in parts {
        out.extend(part.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(part.unwrap_or_default());
    }
}

/// `None` if the bytes are no message.
#[inline]
pub(super) fn read<'a>(topic: &'a str, bytes: &'a [u8]) -> Option<BaseRecord<'a, [u8], [u8]>> {
    let (timestamp, mut rest) = bytes.split_first_chunk()?;
    let mut record = BaseRecord::to(topic).timestamp(i64::from_le_bytes(*timestamp));
    (record.key, record.payload) = (take(&mut rest)?, take(&mut rest)?);
    while !rest.is_empty() {
        let (key, value) = (str::from_utf8(take(&mut rest)??).ok()?, take(&mut rest)?);
        let headers = record.headers.unwrap_or_else(OwnedHeaders::new);
        record.headers = Some(headers.insert(message::Header { key, value }));
    }
    Some(record)
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (length, rest) = bytes.split_first_chunk()?;
    let length = Some(u32::from_le_bytes(*length)).filter(|&own| own != NULL);
    let part;
    (part, *bytes) = rest.split_at_checked(length.unwrap_or(0) as usize)?;
    Some(length.map(|_| part))
}

#[cfg(test)]
mod tests {
    use rdkafka::message::Headers;

    use super::*;

    #[test]
    fn a_message_of_version_1_is_read() {
        let bytes = b"\x07\0\0\0\0\0\0\0\x01\0\0\0k\xff\xff\xff\xff\x01\0\0\0h\x02\0\0\0hv";
        let BaseRecord { timestamp, key, payload, headers, .. } = read("t", bytes).unwrap();
        assert_eq!((timestamp, key, payload), (Some(7), Some(&b"k"[..]), None));
        assert_eq!(headers.unwrap().get(0), message::Header { key: "h", value: Some(&b"hv"[..]) });
        assert!(read("t", &bytes[..bytes.len() - 1]).is_none());
    }
}
