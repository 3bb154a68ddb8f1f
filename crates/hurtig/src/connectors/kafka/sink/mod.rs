//! Writing to Kafka.
