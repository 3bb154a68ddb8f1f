//! From the lines of a CSV input to its rows.
//!
//! Every line keeps its number. The header and what is above it become empty lines. A row of several
//! lines takes the place of its first, and empty lines take those of the others.

use std::{collections::VecDeque, sync::Arc};

use memchr::memchr;

use super::{
    block::Chunk,
    splitter::{SplitLines, Splitter},
};
use crate::{
    Error, ErrorKind, Place,
    connectors::{
        errors::cannot_read,
        formats::{Layout, Sniffer, ends_in_quotes},
    },
};

/// With more text than this, fewer lines are looked at for the layout.
const SAMPLE_BYTES: usize = 1 << 20;

pub(super) struct Rows {
    lines: Splitter,
    /// Until the layout has been looked for.
    start: Option<Start>,
    /// What was read for that.
    unsent: VecDeque<SplitLines>,
    /// JSON has none.
    layout: Option<Arc<Layout>>,
    /// A row whose quotes are still open, and the number of its first line.
    open: Option<(Vec<u8>, u64)>,
    has_failed: bool,
}

pub(super) struct Start {
    pub(super) sniffer: Sniffer,
    /// The input from its first line, if it is being read from a later one.
    pub(super) beginning: Option<Splitter>,
    /// If so, no line is waited for once the header is known.
    pub(super) is_live: bool,
}

impl Rows {
    pub(super) fn new(lines: Splitter, start: Start) -> Self {
        let (unsent, layout, open, has_failed) = Default::default();
        Self { lines, start: Some(start), unsent, layout, open, has_failed }
    }

    fn sniff(&mut self, Start { sniffer, mut beginning, is_live }: Start) -> Result<(), Error> {
        let (mut sample, mut bytes) = (Vec::new(), 0);
        loop {
            let next = beginning.as_mut().unwrap_or(&mut self.lines).next().transpose()?;
            for (_, line) in next.iter().flat_map(|next| next.chunk.numbered()) {
                bytes += line.len();
                sample.push(String::from_utf8_lossy(line).into_owned());
            }
            let is_all = next.is_none();
            self.unsent.extend(next.filter(|_| beginning.is_none()));
            let is_enough = is_all || sample.len() >= Sniffer::LINES || bytes > SAMPLE_BYTES;
            match sample.iter().find_map(|line| sniffer.is_json(line)) {
                Some(true) => return Ok(()),
                Some(false) if is_enough || is_live => {
                    let layout = sniffer.layout(&sample, is_enough);
                    self.layout = layout.map_err(|problem| self.refusal(&problem))?.map(Arc::new);
                }
                _ => {}
            }
            if self.layout.is_some() || is_all {
                return Ok(());
            } else if is_enough {
                return Err(self.refusal(&format!("its first {} lines are empty", sample.len())));
            }
        }
    }

    fn next_rows(&mut self) -> Result<Option<SplitLines>, Error> {
        self.start.take().map_or(Ok(()), |start| self.sniff(start))?;
        loop {
            let Some(mut lines) =
                self.unsent.pop_front().map(Ok).or_else(|| self.lines.next()).transpose()?
            else {
                return self.open.as_ref().map_or(Ok(None), |_| Err(self.unclosed("the end")));
            };
            let Some(layout) = self.layout.clone() else { return Ok(Some(lines)) };
            let is_plain = lines.chunk.skipped >= layout.lines_above()
                && memchr(b'"', lines.chunk.text()).is_none();
            if !is_plain || self.open.is_some() {
                lines = self.join(&lines, &layout);
            }
            lines.chunk.layout = Some(layout);
            if lines.chunk.lines() > 0 {
                return Ok(Some(lines));
            } else if self
                .open
                .as_ref()
                .is_some_and(|(row, _)| row.len() > self.lines.max_line_bytes)
            {
                return Err(
                    self.unclosed(&format!("the limit of {} bytes", self.lines.max_line_bytes))
                );
            }
        }
    }

    fn join(&mut self, lines: &SplitLines, layout: &Layout) -> SplitLines {
        let skipped = self.open.as_ref().map_or(lines.chunk.skipped, |(_, first)| first - 1);
        let mut rows = SplitLines { chunk: Chunk::after(skipped), offsets: Vec::new() };
        for ((number, line), &offset) in lines.chunk.numbered().zip(&lines.offsets) {
            let line = if number > layout.lines_above() { line } else { &[] };
            let goes_on = ends_in_quotes(line, layout.separator, self.open.is_some());
            match &mut self.open {
                None if goes_on => self.open = Some((line.to_vec(), number)),
                None => rows.push(line, offset),
                Some((row, first)) => {
                    row.extend(self.lines.delimiter.as_deref().unwrap_or(b"\n"));
                    row.extend(line);
                    if !goes_on {
                        rows.push(row, offset);
                        (*first..number).for_each(|_| rows.push(&[], offset));
                        self.open = None;
                    }
                }
            }
        }
        rows
    }

    fn refusal(&self, problem: &str) -> Error {
        cannot_read(&self.lines.name, problem)
    }

    fn unclosed(&self, before: &str) -> Error {
        let place = self.open.as_ref().map(|(_, first)| Place::new(&self.lines.name, *first));
        Error::new(
            ErrorKind::Function,
            format!("a quote opens here, and does not close before {before}"),
        )
        .at(place)
    }
}

impl Iterator for Rows {
    type Item = Result<SplitLines, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = (!self.has_failed).then(|| self.next_rows().transpose())?;
        self.has_failed = matches!(next, Some(Err(_)));
        next
    }
}
