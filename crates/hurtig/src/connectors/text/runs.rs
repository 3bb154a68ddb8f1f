//! From the bytes of a block to runs of valid lines.
//!
//! A job's function is then called from one small loop, into which it is inlined.

use std::ops::Range;

use super::{
    block::Chunk,
    lines::{self, BadLine, Lines},
};
use crate::Result;

/// Few enough that the lines are still in the CPU's first cache when they are parsed.
const MAX_RUN: usize = 128;

pub(super) enum Run<'a> {
    Valid(&'a [&'a str]),
    Invalid(&'a [u8], BadLine),
}

/// Gets each run after the number of its first line.
type Visit<'a> = &'a mut dyn FnMut(u64, Run<'_>) -> Result;

/// Numbers the lines from 1, and returns how many there are.
pub(super) fn of_text(bytes: &[u8], max_line_bytes: usize, visit: Visit<'_>) -> Result<u64> {
    cut((bytes, Lines::new(bytes)), 0, max_line_bytes, visit)
}

pub(super) fn of_chunk(chunk: &Chunk, max_line_bytes: usize, visit: Visit<'_>) -> Result<u64> {
    cut((chunk.text(), chunk.spans()), chunk.skipped, max_line_bytes, visit)
}

fn cut(
    (bytes, spans): (&[u8], impl Iterator<Item = Range<usize>>),
    skipped: u64,
    max_line_bytes: usize,
    visit: Visit<'_>,
) -> Result<u64> {
    // One check of the whole block is many times faster than one of each line.
    let whole = simdutf8::basic::from_utf8(bytes).ok().filter(|all| all.len() <= max_line_bytes);
    let (whole, mut next) = (whole.unwrap_or_default(), skipped + 1);
    let mut pass_on = |run: Run<'_>| {
        let count = if let Run::Valid(lines) = run { lines.len() } else { 1 };
        next += count as u64;
        visit(next - count as u64, run)
    };
    let (mut run, mut len) = ([""; MAX_RUN], 0);
    for span in spans {
        if len == MAX_RUN {
            pass_on(Run::Valid(&run[..std::mem::take(&mut len)]))?;
        }
        let checked = || lines::text(&bytes[span.clone()], max_line_bytes);
        match whole.get(span.clone()).map_or_else(checked, Ok) {
            Ok(line) => (run[len], len) = (line, len + 1),
            Err(problem) => {
                pass_on(Run::Valid(&run[..std::mem::take(&mut len)]))?;
                pass_on(Run::Invalid(&bytes[span], problem))?;
            }
        }
    }
    pass_on(Run::Valid(&run[..len]))?;
    Ok(next - skipped - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A chunk has no line breaks, so the halves of a character can be valid together.
    #[test]
    fn each_line_is_judged_and_numbered_by_itself() {
        let (few, mut chunk) = ([&b"a"[..], b"\xC3", b"", b"\xA5"], Chunk::after(7));
        std::iter::repeat_n(&b"b"[..], 2 * MAX_RUN).chain(few).for_each(|line| chunk.push(line));
        for limit in [1, usize::MAX] {
            let mut seen = Vec::new();
            let count = of_chunk(&chunk, limit, &mut |first, run| {
                match run {
                    Run::Valid(lines) => {
                        seen.extend((first..).zip(lines.iter().map(|&own| Some(own.to_owned()))));
                    }
                    Run::Invalid(..) => seen.push((first, None)),
                }
                Ok(())
            });
            let judge = |(number, line): (_, &[u8])| (number, String::from_utf8(line.into()).ok());
            assert_eq!(seen, Vec::from_iter(chunk.numbered().map(judge)));
            assert_eq!(count.unwrap(), seen.len() as u64);
        }
    }
}
