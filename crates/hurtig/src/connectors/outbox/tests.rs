//! The outbox against a model of a server.
