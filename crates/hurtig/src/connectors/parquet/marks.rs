//! How far each file has been read, as checkpoints keep it.
//!
//! A position is a number of rows. A file is recognised by its size and by a checksum of its end,
//! since a copy has another inode and time. A Parquet file cannot grow, so any change is refused.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::footer::Tail;
use crate::{
    Error,
    connectors::listing::{Listed, changed, rewritten},
    storage::File,
};

pub(super) struct Input {
    pub(super) file: File,
    pub(super) mark: Mark,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) key: String,
    pub(super) rows: u64,
    pub(super) has_ended: bool,
    /// The size and the checksum, once anything depends on them.
    pub(super) contents: Option<(u64, u64)>,
}

impl Input {
    pub(super) fn new(Listed { key, file }: Listed) -> Self {
        Self { file, mark: Mark { key, rows: 0, has_ended: false, contents: None } }
    }

    pub(super) fn name(&self) -> String {
        self.file.location().to_string()
    }

    /// Refuses a file that is not what it was when it was read.
    pub(super) fn check(&self, is_watched: bool) -> Result<(), Error> {
        match self.mark.contents {
            Some(_) => self.compare(Tail::read(&self.file)?.checksum(), is_watched),
            None => Ok(()),
        }
    }

    pub(super) fn compare(&self, checksum: u64, is_watched: bool) -> Result<(), Error> {
        let how = match self.mark.contents {
            Some((size, _)) if size != self.file.size() => {
                format!("it had {size} bytes, and now has {}", self.file.size())
            }
            Some((_, own)) if own != checksum => "its contents are different".to_owned(),
            _ => return Ok(()),
        };
        Err(if is_watched { rewritten } else { changed }(&self.name(), &how))
    }
}

/// The files of `source` with their marks. Of a watched folder's, it keeps only those that had been
/// begun: the rest may not be complete.
pub(super) fn restore(
    source: &str,
    files: Vec<Listed>,
    saved: Vec<Mark>,
    is_watched: bool,
) -> Result<Vec<Input>, Error> {
    let mut inputs: Vec<_> = files.into_iter().map(Input::new).collect();
    let keys = inputs.iter().enumerate().map(|(index, input)| (input.mark.key.clone(), index));
    let indices: HashMap<_, _> = keys.take_while(|_| !saved.is_empty()).collect();
    for mark in saved {
        match indices.get(&mark.key) {
            Some(&index) => {
                inputs[index].mark = mark;
                inputs[index].check(is_watched)?;
            }
            None if is_watched && mark.has_ended => {}
            None => {
                let key = mark.key.split('\0').next().unwrap_or_default();
                return Err(changed(source, &format!("the file `{key}` has been removed")));
            }
        }
    }
    inputs.retain(|input| !is_watched || input.mark.contents.is_some());
    Ok(inputs)
}
