//! Hands records to librdkafka by the partition.
//!
//! Given one record at a time, it reads the clock three times for each, and takes a dozen locks. Its
//! call for many, which the safe wrapper lacks, takes two. But that has no headers or timestamps.

#![expect(unsafe_code, reason = "this is a foreign library")]

use std::{ffi::CString, marker::PhantomData, ptr};

use rdkafka::{
    ClientContext,
    bindings::*,
    client::Client,
    error::{KafkaError, KafkaResult},
};
use scopeguard::guard;

/// For a record whose partition librdkafka chooses.
const UNASSIGNED: i32 = -1;

/// Records that have yet to be handed over. All have a partition, or none has, so that each
/// partition gets its own in order.
#[derive(Default)]
pub(super) struct Batches<'a> {
    /// Those without a partition, and then those of each.
    lists: Vec<Vec<rd_kafka_message_t>>,
    /// The indices of the lists that are not empty.
    used: Vec<usize>,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Batches<'a> {
    /// Whether a record can be added before the others are handed over.
    #[inline]
    pub(super) fn has_place_for(&self, partition: Option<i32>) -> bool {
        self.used.first().is_none_or(|&first| (first == 0) == partition.is_none())
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        partition: Option<i32>,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
    ) {
        let partition = partition.unwrap_or(UNASSIGNED);
        let index = (partition - UNASSIGNED) as usize;
        if index >= self.lists.len() {
            self.lists.resize_with(index + 1, Vec::new);
        }
        if self.lists[index].is_empty() {
            self.used.push(index);
        }
        let [(key, key_len), (payload, len)] = [key, value].map(|part| {
            part.map_or((ptr::null_mut(), 0), |own| (own.as_ptr().cast_mut().cast(), own.len()))
        });
        let (err, rkt) = (rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR, ptr::null_mut());
        let (offset, _private) = (0, ptr::null_mut());
        self.lists[index].push(rd_kafka_message_t {
            err,
            rkt,
            partition,
            payload,
            len,
            key,
            key_len,
            offset,
            _private,
        });
    }

    /// If the client's queue is full, the records that it has not taken stay, for another call.
    pub(super) fn hand_over<C: ClientContext>(
        &mut self,
        client: &Client<C>,
        topic: &str,
    ) -> KafkaResult<()> {
        if self.used.is_empty() {
            return Ok(());
        }
        let name = CString::new(topic)?;
        // SAFETY: the client and the name are alive, and no settings means the client's.
        let topic =
            unsafe { rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), ptr::null_mut()) };
        if topic.is_null() {
            // SAFETY: it only reads this thread's last error.
            return Err(KafkaError::MessageProduction(unsafe { rd_kafka_last_error() }.into()));
        }
        // SAFETY: the handle is ours. Each queued record has one of its own.
        let topic = guard(topic, |own| unsafe { rd_kafka_topic_destroy(own) });
        while let Some(&index) = self.used.last() {
            let list = &mut self.lists[index];
            let (partition, count) = (list[0].partition, list.len() as i32);
            // SAFETY: the list has `count` records, whose bytes live for `'a`, and are only copied.
            let taken = unsafe {
                rd_kafka_produce_batch(
                    *topic,
                    partition,
                    RD_KAFKA_MSG_F_COPY,
                    list.as_mut_ptr(),
                    count,
                )
            };
            if taken < count {
                let is_taken = |own: &_| *own == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
                let first =
                    list.iter().position(|own| !is_taken(&own.err)).expect("one has failed");
                list.drain(..first);
                return Err(KafkaError::MessageProduction(list[0].err.into()));
            }
            list.clear();
            self.used.pop();
        }
        Ok(())
    }
}

/// The partition that Java's producer gives a key, of a number above zero.
#[inline]
pub(super) fn partition_of(key: &[u8], partitions: i32) -> i32 {
    let (bytes, none) = (key.as_ptr().cast(), ptr::null_mut());
    // SAFETY: it reads the key, and none of the other pointers.
    unsafe {
        rd_kafka_msg_partitioner_murmur2(ptr::null(), bytes, key.len(), partitions, none, none)
    }
}
