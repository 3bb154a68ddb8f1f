//! Lines of text from files, standard input and sockets.
//!
//! Two operators share the work. One source instance cuts the input into [`Block`]s, without
//! reading a file itself. The blocks are dealt out in order, and every worker reads, checks and
//! parses its own. So one large file uses all cores, and its records stay in order.

mod block;
mod digits;
mod fields;
mod file_range;
mod lines;
mod reader;
mod rows;
mod runs;
mod search;
mod source;
mod splitter;

use std::{fs::File, path::Path, sync::Arc};

use block::Block;
pub use fields::{Fields, fields, fields_separated_by};
pub(super) use reader::Fatal;
use reader::{BlockReader, SetLayout};
pub use source::TextSource;
use splitter::Splitter;

use crate::{
    BroadcastVariable, Collector, Context, DeadLetter, Environment, Error, Place, ProcessFunction,
    Result, RuntimeContext, SideOutput, Stream, connectors::errors::failed, local_path,
};

/// The longest line, unless [`TextSource::max_line_bytes`] says otherwise: 64 MiB.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// The lines of a [`TextSource`], still borrowed from the read buffer.
///
/// A line that is not valid text, or that the function rejects, fails the job with its file and
/// line number, unless [`Self::dead_letters_to`] gives it somewhere to go.
///
/// ```
/// use hurtig::{connectors::TextSource, prelude::*};
///
/// let env = Environment::new();
/// let rejected = env.side_output("rejected");
/// let sales = env
///     .read_text(TextSource::from_string("sales", "tea 3\n\njam many\n"))
///     .dead_letters_to(rejected)
///     .parse(fields::<(String, u32)>);
/// let letters = sales.side_output(rejected).map(|letter| letter.to_string()).collect();
/// let sales = sales.collect();
/// env.execute("sales")?;
/// assert_eq!(sales.take(), [("tea".to_owned(), 3)]);
/// assert_eq!(letters.take(), ["sales:3\tfield 2, `many`: invalid digit found in string\tjam many"]);
/// # Ok::<(), hurtig::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "call `lines`, `parse` or `process` to get a stream"]
pub struct TextInput {
    blocks: Stream<Block>,
    name: String,
    max_line_bytes: usize,
    letters: Option<SideOutput<DeadLetter<String>>>,
}

impl Environment {
    /// The lines of a text source, to be parsed without a copy.
    #[track_caller]
    pub fn read_text(&self, source: TextSource) -> TextInput {
        let (name, max_line_bytes) = (source.name(), source.max_line_bytes);
        let identity = source.identity.clone().unwrap_or_else(|| name.clone());
        let blocks = self.add_source(&identity, source.into_source());
        TextInput { blocks, name: format!("Read {name}"), max_line_bytes, letters: None }
    }

    /// The lines of a file, or of all files under a folder. See [`TextSource::file`].
    #[doc(alias = "readTextFile")]
    #[track_caller]
    pub fn read_text_file(&self, path: impl AsRef<Path>) -> Stream<String> {
        self.read_text(TextSource::file(path)).lines()
    }

    /// The lines of standard input.
    #[track_caller]
    pub fn read_stdin(&self) -> Stream<String> {
        self.read_text(TextSource::stdin()).lines()
    }

    /// The lines that a server sends, until it closes the connection. See [`TextSource::socket`].
    #[doc(alias = "socketTextStream")]
    #[track_caller]
    pub fn socket_text_stream(&self, host: &str, port: u16) -> Stream<String> {
        self.read_text(TextSource::socket(&super::socket::join_host_and_port(host, port))).lines()
    }
}

impl TextInput {
    /// Sends bad lines to `letters`, which the job must read from the resulting stream. Bytes that
    /// are not valid text appear there as `\xFF`.
    pub fn dead_letters_to(self, letters: SideOutput<DeadLetter<String>>) -> Self {
        Self { letters: Some(letters), ..self }
    }

    /// Gives a broadcast variable to the function of [`Self::process`].
    pub fn with_broadcast_variable<V>(self, variable: BroadcastVariable<V>) -> Self {
        Self { blocks: self.blocks.with_broadcast_variable(variable), ..self }
    }

    /// Every line, also the empty ones.
    #[track_caller]
    pub fn lines(self) -> Stream<String> {
        self.each(|line, out| {
            out.collect(line.to_owned());
            Ok(())
        })
    }

    /// Turns each line into a record. Lines with only white space are skipped.
    #[track_caller]
    pub fn parse<T: Send + 'static>(
        self,
        parse: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        self.each(move |line, out| {
            if is_blank(line) { Ok(()) } else { parse(line).map(|record| out.collect(record)) }
        })
    }

    /// Applies a [`ProcessFunction`] of `&str` to every line.
    #[track_caller]
    pub fn process<F, T: Send + 'static>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<T>
    where
        F: for<'a> ProcessFunction<&'a str, Out = T>,
    {
        Self { name: name.to_owned(), ..self }.process_rows(open, |_, _| {})
    }

    #[track_caller]
    pub(super) fn process_rows<F, T: Send + 'static>(
        self,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
        set_layout: SetLayout<F>,
    ) -> Stream<T>
    where
        F: for<'a> ProcessFunction<&'a str, Out = T>,
    {
        let Self { blocks, name, max_line_bytes, letters } = self;
        blocks.process(&name, move |rt| {
            Ok(BlockReader::new(open(rt)?, set_layout, max_line_bytes, letters))
        })
    }

    #[track_caller]
    fn each<T: Send + 'static>(
        self,
        callback: impl Fn(&str, &mut Collector<T>) -> Result + Send + Sync + 'static,
    ) -> Stream<T> {
        let (name, callback) = (self.name.clone(), Arc::new(callback));
        self.process(&name, move |_| Ok(EachLine(Arc::clone(&callback), std::marker::PhantomData)))
    }
}

struct EachLine<F, T>(Arc<F>, std::marker::PhantomData<T>);

impl<F, T> ProcessFunction<&str> for EachLine<F, T>
where
    F: Fn(&str, &mut Collector<T>) -> Result + 'static,
    T: Send + 'static,
{
    type Out = T;

    #[inline(always)]
    fn process_element(&mut self, line: &str, _: &mut Context, out: &mut Collector<T>) -> Result {
        self.0(line, out)
    }
}

#[inline]
pub(super) fn is_blank(line: &str) -> bool {
    !line.as_bytes().first().is_some_and(u8::is_ascii_graphic) && line.trim_start().is_empty()
}

/// Reads a text file that is not compressed, on the calling thread, by the same rules as
/// [`TextInput::parse`]. It suits the files of the distributed cache.
///
/// An error of `visit` is returned with the file and the line number.
pub fn for_each_line(
    path: impl AsRef<Path>,
    mut visit: impl FnMut(&str) -> Result,
) -> Result<(), Error> {
    let path = local_path(path)?;
    let name = path.display().to_string();
    let file = File::open(&path).map_err(failed("read", &path))?;
    for lines in Splitter::new(Box::new(file), &name, None, MAX_LINE_BYTES) {
        for (line, bytes) in lines?.chunk.numbered() {
            let visited = lines::text(bytes, MAX_LINE_BYTES)
                .map_err(Into::into)
                .and_then(|text| if is_blank(text) { Ok(()) } else { visit(text) });
            visited.map_err(|error| Error::from(error).at(Place::new(&name, line)))?;
        }
    }
    Ok(())
}
