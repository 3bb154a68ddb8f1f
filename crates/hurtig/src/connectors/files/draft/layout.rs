//! The files of the text file sink, and how long they are.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Error, connectors::files::disk};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) is_folder: bool,
    pub(crate) lengths: Vec<u64>,
}

impl Layout {
    /// After a rescale, several instances may share a file.
    pub(super) fn file_of(&self, instance: usize) -> usize {
        instance % self.lengths.len()
    }

    pub(super) fn file(&self, output: &Path, index: usize) -> PathBuf {
        if self.is_folder { output.join((index + 1).to_string()) } else { output.to_owned() }
    }

    pub(super) fn files(&self, output: &Path) -> impl Iterator<Item = PathBuf> {
        (0..self.lengths.len()).map(move |index| self.file(output, index))
    }

    pub(super) fn total(&self) -> u64 {
        self.lengths.iter().sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.total() == 0
    }

    /// Each file at the greater of its two lengths.
    pub(super) fn longest(self, other: Self) -> Self {
        let lengths = self.lengths.into_iter().zip(other.lengths).map(|(a, b)| a.max(b));
        Self { lengths: lengths.collect(), ..self }
    }

    /// The lengths that the files have at `output`, if all exist.
    pub(super) fn lengths_at(&self, output: &Path) -> Result<Option<Vec<u64>>, Error> {
        self.files(output).map(|file| disk::size(&file)).collect()
    }

    pub(super) fn is_complete_at(&self, output: &Path) -> Result<bool, Error> {
        let is_complete = |lengths: Vec<_>| lengths.iter().zip(&self.lengths).all(|(a, b)| a >= b);
        Ok(self.lengths_at(output)?.is_some_and(is_complete))
    }

    /// Creates the files that are missing at `output`.
    pub(super) fn create(&self, output: &Path) -> io::Result<()> {
        if self.is_folder {
            fs::create_dir_all(output)?;
        }
        let create = |file| File::options().append(true).create(true).open(file).map(drop);
        self.files(output).try_for_each(create)
    }
}
