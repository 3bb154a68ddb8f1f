//! The calls of librdkafka that its safe wrapper lacks, or makes too dear.
//!
//! The wrapper hands over one record per call, each with an allocation and clock reads of its own.
//! Its errors do not say which topic or offset they are about, its `poll` gives `None` also when the
//! queue is not empty, it panics on a header's name that is not UTF-8, and it has no topic ids.

#![expect(unsafe_code, reason = "this is a foreign library")]

use std::{
    borrow::Cow,
    ffi::{CStr, CString, c_char, c_void},
    ptr::{self, NonNull},
    slice,
    sync::{Arc, OnceLock},
    task::Waker,
    time::Duration,
};

use rdkafka::{
    bindings::*,
    consumer::Consumer,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
};
use scopeguard::guard;

use super::Client;
use crate::{Timestamp, connectors::kafka::Header};

/// A queue with the records and errors of chosen partitions, and nothing else. librdkafka stops
/// fetching for all of them while it is full.
pub(super) struct Fetched {
    queue: *mut rd_kafka_queue_t,
    /// librdkafka has its address. A `Box` would claim to be the only way to it.
    waker: Arc<OnceLock<Waker>>,
    /// Dropped before the client is.
    taken: Vec<Message>,
    client: Arc<Client>,
}

impl Fetched {
    pub(super) fn new(client: Arc<Client>) -> Self {
        unsafe extern "C" fn wake(_: *mut rd_kafka_t, waker: *mut c_void) {
            // SAFETY: it is the waker below, and `drop` unregisters this function before that is freed.
            unsafe { &*waker.cast::<OnceLock<Waker>>() }.get().inspect(|own| own.wake_by_ref());
        }
        let waker = Arc::new(OnceLock::new());
        // SAFETY: the client is alive, and outlives the queue since it is kept beside it.
        let queue = unsafe {
            let queue = rd_kafka_queue_new(client.client().native_ptr());
            rd_kafka_queue_cb_event_enable(
                queue,
                Some(wake),
                Arc::as_ptr(&waker).cast_mut().cast(),
            );
            queue
        };
        Self { queue, waker, taken: Vec::new(), client }
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    /// From now on it is woken whenever the queue stops being empty.
    pub(super) fn set_waker(&self, waker: &Waker) {
        self.waker.get_or_init(|| waker.clone());
    }

    /// Has a partition's records come here. It must not be assigned yet.
    pub(super) fn gather(&self, topic: &str, partition: i32) -> KafkaResult<()> {
        let (client, topic) = (self.client.client().native_ptr(), CString::new(topic)?);
        // SAFETY: all pointers are alive. Destroying the handle leaves the forwarding in place.
        unsafe {
            let own = rd_kafka_queue_get_partition(client, topic.as_ptr(), partition);
            if own.is_null() {
                return Err(KafkaError::Global(RDKafkaErrorCode::UnknownPartition));
            }
            rd_kafka_queue_forward(own, self.queue);
            rd_kafka_queue_destroy(own);
        }
        Ok(())
    }

    /// Shows up to `most` messages, without waiting, and frees them. Fewer means that none is left.
    pub(super) fn take<R>(&mut self, most: usize, visit: impl FnOnce(&[Message]) -> R) -> R {
        self.taken.clear();
        self.taken.reserve(most);
        // SAFETY: there is room for `most` pointers, and a `Message` is one. librdkafka writes as
        // many as it says, none of them null, and they are then ours to destroy.
        unsafe {
            let room = self.taken.as_mut_ptr().cast();
            let count = rd_kafka_consume_batch_queue(self.queue, 0, room, most);
            self.taken.set_len(count.max(0) as usize);
        }
        let result = visit(&self.taken);
        self.taken.clear();
        result
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        // SAFETY: the queue is ours. The callback runs under its lock, so after the first call it
        // neither runs nor will.
        unsafe {
            rd_kafka_queue_cb_event_enable(self.queue, None, ptr::null_mut());
            rd_kafka_queue_destroy(self.queue);
        }
    }
}

/// A record, or an error of a partition. All that it points to lives as long as it does.
#[repr(transparent)]
pub(super) struct Message(NonNull<rd_kafka_message_t>);

impl Message {
    fn fields(&self) -> &rd_kafka_message_t {
        // SAFETY: it is alive until `drop`, and no other thread has it.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn is_in_partition_of(&self, other: &Self) -> bool {
        (self.fields().rkt, self.partition()) == (other.fields().rkt, other.partition())
    }

    pub(super) fn topic(&self) -> Option<Cow<'_, str>> {
        let topic = self.fields().rkt;
        // SAFETY: a message keeps its topic alive, if it has one.
        (!topic.is_null()).then(|| unsafe { text(rd_kafka_topic_name(topic)) })
    }

    pub(super) fn partition(&self) -> i32 {
        self.fields().partition
    }

    pub(super) fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub(super) fn error(&self) -> Option<(RDKafkaErrorCode, Cow<'_, str>)> {
        let code = self.fields().err;
        let is_error = code != rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
        // SAFETY: the text is the message's own, or static.
        is_error.then(|| (code.into(), unsafe { text(rd_kafka_message_errstr(self.0.as_ptr())) }))
    }

    pub(super) fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message holds these bytes.
        unsafe { list(self.fields().key.cast(), self.fields().key_len) }
    }

    pub(super) fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message holds these bytes.
        unsafe { list(self.fields().payload.cast(), self.fields().len) }
    }

    /// -1 if it has none.
    pub(super) fn timestamp(&self) -> Timestamp {
        // SAFETY: the message is alive, and the kind of timestamp need not be asked for.
        unsafe { rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) }
    }

    pub(super) fn append_headers(&self, to: &mut Vec<Header>) -> Result<(), RDKafkaErrorCode> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message owns its headers, and each is copied before the next call.
        unsafe {
            match rd_kafka_message_headers(self.0.as_ptr(), &mut headers).into() {
                RDKafkaErrorCode::NoError => {}
                RDKafkaErrorCode::NoEnt => return Ok(()),
                code => return Err(code),
            }
            for index in 0..rd_kafka_header_cnt(headers) {
                let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
                rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size);
                let value = list::<u8>(value.cast(), size).map(Vec::from);
                to.push(Header { name: text(name).into_owned(), value });
            }
        }
        Ok(())
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: it is ours, and nothing borrows from it any more.
        unsafe { rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// What the cluster says about a topic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Description {
    /// It changes when the topic is made anew. Brokers before version 2.8 give zeros.
    pub(super) id: [i64; 2],
    pub(super) partitions: i32,
}

/// A topic's name, and its description or why there is none.
pub(super) type Described = (String, Result<Description, RDKafkaErrorCode>);

/// `topics` must not be empty.
pub(super) fn describe(
    client: &Client,
    topics: &[String],
    timeout: Duration,
) -> KafkaResult<Vec<Described>> {
    let names = topics.iter().map(|name| CString::new(&**name)).collect::<Result<Vec<_>, _>>()?;
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (client, millis) = (client.client().native_ptr(), timeout.as_millis() as i32);
    // SAFETY: each object is destroyed once, by its guard, and the request copies what it is given.
    // All that is read from the answer belongs to the event, and is copied while that is alive.
    unsafe {
        let topics = rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let topics = guard(topics, |own| rd_kafka_TopicCollection_destroy(own));
        let request = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = rd_kafka_AdminOptions_new(client, request);
        let options = guard(options, |own| rd_kafka_AdminOptions_destroy(own));
        let mut why = [0; 256];
        rd_kafka_AdminOptions_set_request_timeout(*options, millis, why.as_mut_ptr(), why.len());
        let queue = guard(rd_kafka_queue_new(client), |own| rd_kafka_queue_destroy(own));
        rd_kafka_DescribeTopics(client, *topics, *options, *queue);

        let event = rd_kafka_queue_poll(*queue, 2 * millis);
        if event.is_null() {
            return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::OperationTimedOut));
        }
        let event = guard(event, |own| rd_kafka_event_destroy(own));
        let (code, result) =
            (rd_kafka_event_error(*event).into(), rd_kafka_event_DescribeTopics_result(*event));
        if code != RDKafkaErrorCode::NoError || result.is_null() {
            return Err(KafkaError::MetadataFetch(code));
        }
        let mut count = 0;
        let first = rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let read = |&topic: &*const rd_kafka_TopicDescription_t| {
            let name = text(rd_kafka_TopicDescription_name(topic)).into_owned();
            // No error at all has the code `NoError` too.
            let code = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic)).into();
            if code != RDKafkaErrorCode::NoError {
                return (name, Err(code));
            }
            let (id, mut partitions) = (rd_kafka_TopicDescription_topic_id(topic), 0);
            rd_kafka_TopicDescription_partitions(topic, &mut partitions);
            let id =
                [rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id)];
            (name, Ok(Description { id, partitions: partitions as i32 }))
        };
        Ok(list(first, count).unwrap_or_default().iter().map(read).collect())
    }
}

/// # Safety
/// `first` is null, or the first of `count` items that stay as they are for `'a`.
unsafe fn list<'a, T>(first: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: as the caller has promised.
    (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, count) })
}

/// # Safety
/// `text` is null, or a C string that stays as it is for `'a`.
unsafe fn text<'a>(text: *const c_char) -> Cow<'a, str> {
    // SAFETY: as the caller has promised.
    if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
}
