//! The input that a batch of records was read from.
//!
//! A worker that reads the middle of a file does not know how many lines come before it. They are
//! counted only when a [`Place`] is asked for, which is when a record has failed.

use std::{
    cmp::Ordering,
    ffi::OsString,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, Mutex},
};

use serde::{Deserialize, Serialize};

use super::{lock::lock, place::Place};

/// The input that records are read from, so that an error can name the [`Place`] of its record.
///
/// Sources hand it to [`Collector::set_origin`](crate::Collector::set_origin). Cloning is cheap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    input: Arc<Input>,
    offset: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Input {
    /// Not a `PathBuf`, which serde refuses unless it is valid text.
    name: OsString,
    /// An offset and the number of lines before it, so that each byte is counted about once.
    #[serde(skip)]
    counted: Mutex<(u64, u64)>,
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.offset == other.offset && self.input.name == other.input.name
    }
}

impl Origin {
    /// An input with this path or name, whose lines count from its start.
    pub fn new(name: impl AsRef<Path>) -> Self {
        let input = Input { name: name.as_ref().into(), counted: Mutex::default() };
        Self { input: Arc::new(input), offset: 0 }
    }

    /// The part of this local file from `offset`, where a line starts. Lines count from there.
    #[must_use]
    pub fn from_offset(&self, offset: u64) -> Self {
        Self { input: Arc::clone(&self.input), offset }
    }

    /// The path or name of the input.
    pub fn path(&self) -> &Path {
        self.input.name.as_ref()
    }

    pub(crate) fn place(&self, line: u64) -> Place {
        let name = self.input.name.display();
        match self.lines_before() {
            Ok(before) => Place { input: name.to_string(), line: before + line },
            Err(_) => Place { input: format!("{name} from byte {}", self.offset), line },
        }
    }

    fn lines_before(&self) -> io::Result<u64> {
        if self.offset == 0 {
            return Ok(0);
        }
        let mut counted = lock(&self.input.counted);
        let (offset, lines) = *counted;
        let lines = match self.offset.cmp(&offset) {
            Ordering::Equal => lines,
            Ordering::Greater => lines + count_lines(self.path(), offset..self.offset)?,
            Ordering::Less => lines.saturating_sub(count_lines(self.path(), self.offset..offset)?),
        };
        *counted = (self.offset, lines);
        Ok(lines)
    }
}

/// How many times LF, CRLF or CR occurs in a range of a file.
fn count_lines(path: &Path, bytes: Range<u64>) -> io::Result<u64> {
    let file = File::open(path)?;
    let mut buffer = vec![0; 1 << 16];
    let (mut lines, mut after_return) = (0, false);
    for offset in bytes.clone().step_by(buffer.len()) {
        let chunk = &mut buffer[..(bytes.end - offset).min(1 << 16) as usize];
        file.read_exact_at(chunk, offset)?;
        let lone_returns =
            memchr::memchr_iter(b'\r', chunk).filter(|at| chunk.get(at + 1) != Some(&b'\n'));
        lines += (memchr::memchr_iter(b'\n', chunk).count() + lone_returns.count()) as u64;
        lines -= u64::from(after_return && chunk[0] == b'\n');
        after_return = chunk.last() == Some(&b'\r');
    }
    Ok(lines)
}
