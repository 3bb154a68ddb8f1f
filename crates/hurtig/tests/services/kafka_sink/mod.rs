//! kafka_sink
