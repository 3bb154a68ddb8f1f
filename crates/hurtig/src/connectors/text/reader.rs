//! The operator that turns blocks into lines, and hands each to a function.

use super::{
    block::Block,
    file_range::RangeReader,
    lines::{self, BadLine, Lines},
};
use crate::{
    Collector, Context, DeadLetter, Origin, ProcessFunction, Result, SideOutput,
    connectors::formats::Layout,
};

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
        match block {
            Block::Chunk { input, chunk } => {
                out.set_origin(Some(Origin::new(&*input)));
                (self.set_layout)(&mut self.lines.function, chunk.layout.as_deref());
                ctx.count_unpacked(chunk.lines() as u64);
                self.lines.unchecked(chunk.numbered(), ctx, out).map(drop)
            }
            Block::Range { file, bytes } => {
                let (origin, bytes) = self.ranges.read(&file, bytes, self.lines.max_line_bytes)?;
                out.set_origin(Some(origin));
                (self.set_layout)(&mut self.lines.function, None);
                // One check of the whole block is many times faster than one of each line.
                let lines = match simdutf8::basic::from_utf8(bytes) {
                    Ok(text) if text.len() <= self.lines.max_line_bytes => {
                        self.lines.checked(text, ctx, out)
                    }
                    _ => self.lines.unchecked(
                        (1..).zip(Lines::new(bytes).map(|line| &bytes[line])),
                        ctx,
                        out,
                    ),
                };
                lines.map(|lines| ctx.count_unpacked(lines))
            }
        }
    }

    fn finish(&mut self, ctx: &mut Context, out: &mut Collector<T>) -> Result {
        self.lines.function.finish(ctx, out)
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
    /// Both return the number of the last line.
    fn checked(&mut self, text: &str, ctx: &mut Context, out: &mut Collector<T>) -> Result<u64> {
        let mut last = 0;
        for (number, line) in (1..).zip(Lines::new(text.as_bytes())) {
            if out.is_stopping() {
                break;
            }
            last = number;
            out.set_line(number);
            let line = &text[line];
            if let Err(error) = self.function.process_element(line, ctx, out) {
                self.reject(line.to_owned(), error, ctx, out)?;
            }
        }
        Ok(last)
    }

    fn unchecked<'a>(
        &mut self,
        numbered: impl Iterator<Item = (u64, &'a [u8])>,
        ctx: &mut Context,
        out: &mut Collector<T>,
    ) -> Result<u64> {
        let mut last = 0;
        for (number, line) in numbered {
            if out.is_stopping() {
                break;
            }
            last = number;
            out.set_line(number);
            let handled = match lines::text(line, self.max_line_bytes) {
                Ok(text) => self.function.process_element(text, ctx, out),
                // Only its start has been read, so it cannot be set aside.
                Err(problem @ BadLine::TooLong { .. }) => return Err(problem.into()),
                Err(problem) => Err(problem.into()),
            };
            if let Err(error) = handled {
                self.reject(lines::escape_invalid(line), error, ctx, out)?;
            }
        }
        Ok(last)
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
