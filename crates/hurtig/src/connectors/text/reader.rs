//! The operator that turns blocks into lines, and hands each to a function.

use super::{
    block::Block,
    file_range::RangeReader,
    lines::BadLine,
    runs::{self, Run},
};
use crate::{
    CheckpointId, Collector, Context, DeadLetter, Origin, ProcessFunction, Result, SideOutput,
    connectors::{errors::escape_invalid, formats::Layout},
};

/// So much of a block is read at once. It stays in the CPU's cache, with the records made from it.
const PIECE_BYTES: usize = 128 << 10;

pub(super) struct BlockReader<F> {
    ranges: RangeReader,
    lines: LineHandler<F>,
    set_layout: SetLayout<F>,
}

/// Tells a function what the next lines are rows of.
pub(super) type SetLayout<F> = fn(&mut F, Option<&Layout>);

/// An error that shows the lines after it to be unreadable too, so that its own is not set aside.
#[derive(Debug)]
pub(in crate::connectors) struct Fatal(pub(in crate::connectors) String);

impl std::error::Error for Fatal {}

impl std::fmt::Display for Fatal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

struct LineHandler<F> {
    function: F,
    max_line_bytes: usize,
    letters: Option<SideOutput<DeadLetter<String>>>,
}

impl<F> BlockReader<F> {
    pub(super) fn new(
        function: F,
        set_layout: SetLayout<F>,
        max_line_bytes: usize,
        letters: Option<SideOutput<DeadLetter<String>>>,
    ) -> Self {
        Self {
            ranges: RangeReader::default(),
            set_layout,
            lines: LineHandler { function, max_line_bytes, letters },
        }
    }
}

impl<F, T> ProcessFunction<Block> for BlockReader<F>
where
    F: for<'a> ProcessFunction<&'a str, Out = T>,
    T: Send + 'static,
{
    type Out = T;

    fn process_element(
        &mut self,
        block: Block,
        ctx: &mut Context,
        out: &mut Collector<T>,
    ) -> Result {
        out.set_origin(None);
        let Self { ranges, lines, set_layout } = self;
        let limit = lines.max_line_bytes;
        let count = match block {
            Block::Chunk { input, chunk } => {
                out.set_origin(Some(Origin::new(&*input)));
                set_layout(&mut lines.function, chunk.layout.as_deref());
                runs::of_chunk(&chunk, limit, &mut |first, run| lines.handle(first, run, ctx, out))
            }
            Block::Range { file, bytes } => {
                set_layout(&mut lines.function, None);
                bytes.clone().step_by(PIECE_BYTES).try_fold(0, |count, start| {
                    if out.is_stopping() {
                        return Ok(count);
                    }
                    let piece = start..bytes.end.min(start + PIECE_BYTES as u64);
                    let (origin, text) = ranges.read(&file, piece, limit)?;
                    out.set_origin(Some(origin));
                    runs::of_text(text, limit, &mut |first, run| lines.handle(first, run, ctx, out))
                        .map(|more| count + more)
                })
            }
        };
        count.map(|lines| ctx.count_unpacked(lines))
    }

    fn finish(&mut self, ctx: &mut Context, out: &mut Collector<T>) -> Result {
        self.lines.function.finish(ctx, out)
    }

    fn snapshot_state(&mut self, checkpoint: CheckpointId, ctx: &mut Context) -> Result {
        self.lines.function.snapshot_state(checkpoint, ctx)
    }

    fn checkpoint_complete(&mut self, checkpoint: CheckpointId, ctx: &mut Context) -> Result {
        self.lines.function.checkpoint_complete(checkpoint, ctx)
    }

    fn close(&mut self, ctx: &mut Context) -> Result {
        self.lines.function.close(ctx)
    }
}

impl<F, T> LineHandler<F>
where
    F: for<'a> ProcessFunction<&'a str, Out = T>,
    T: Send + 'static,
{
    #[inline(never)]
    fn handle(
        &mut self,
        first: u64,
        run: Run<'_>,
        ctx: &mut Context,
        out: &mut Collector<T>,
    ) -> Result {
        let lines = match run {
            Run::Valid(lines) => lines,
            Run::Invalid(..) if out.is_stopping() => return Ok(()),
            Run::Invalid(line, problem) => {
                out.set_line(first);
                return match problem {
                    // Only its start has been read, so it cannot be set aside.
                    BadLine::TooLong { .. } => Err(problem.into()),
                    _ => self.reject(escape_invalid(line), problem.into(), ctx, out),
                };
            }
        };
        for (number, &line) in (first..).zip(lines) {
            if out.is_stopping() {
                break;
            }
            out.set_line(number);
            if let Err(error) = self.function.process_element(line, ctx, out) {
                self.reject(line.to_owned(), error, ctx, out)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn reject(
        &self,
        line: String,
        error: crate::BoxError,
        ctx: &mut Context,
        out: &Collector<T>,
    ) -> Result {
        match self.letters {
            Some(letters) if !error.is::<Fatal>() => letters.reject(line, error, ctx, out),
            _ => Err(error),
        }
    }
}
