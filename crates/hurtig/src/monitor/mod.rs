//! The web monitor, Flink's REST API and Prometheus' metrics.
//!
//! The supervisor posts [`News`] on a [`Board`], and each process its [`Sample`]s. The server knows
//! the job only as a `Subject`, which gives snapshots of that and takes [`Request`]s.

#[cfg(not(feature = "web"))]
mod absent;
#[cfg(feature = "web")]
mod board;
#[cfg(feature = "web")]
mod concerns;
#[cfg(feature = "web")]
mod journal;
mod news;
mod request;
#[cfg(feature = "web")]
mod sampler;
#[cfg(feature = "web")]
pub(crate) mod status;
#[cfg(feature = "web")]
mod subject;
#[cfg(feature = "web")]
mod web;

#[cfg(not(feature = "web"))]
pub(crate) use absent::{Board, Sample, sample};
pub(crate) use news::{CheckpointStep, JobState, News};
pub(crate) use request::{Answer, Reply, Request, Then};
#[cfg(feature = "web")]
pub(crate) use {
    board::Board,
    sampler::{Sample, sample},
    subject::Subject,
    web::Server,
};
