//! What a build without the feature `web` has in the monitor's place. No job has a board there.

use serde::{Deserialize, Serialize};

use super::News;
use crate::{functions::JobInfo, runtime::Execution};

pub(crate) enum Board {}

#[derive(Serialize, Deserialize)]
pub(crate) enum Sample {}

impl Board {
    pub(crate) fn note(&self, _: News<'_>) {}

    pub(crate) fn add(&self, _: Sample) {}
}

pub(crate) fn sample(_: &Execution, _: &JobInfo, _: impl Fn(Sample)) {}
