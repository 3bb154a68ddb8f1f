//! Where text comes from, and the source that cuts it into blocks.

mod cutter;
mod input;
mod positions;
mod progress;
mod socket_input;
mod stdin_claim;

use std::{
    any::Any,
    fmt,
    io::{self, Read},
    net::TcpStream,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use cutter::{Cutter, Parked};
use input::{Content, Input};
use positions::Positions;
use progress::Inputs;
use socket_input::SocketInput;
use stdin_claim::StdinClaim;

use super::{Block, MAX_LINE_BYTES};
use crate::{
    Boundedness, JobContext, Result, RuntimeContext, Source,
    connectors::{
        errors::invalid,
        formats::Sniffer,
        listing::{self, Arrivals, Listing},
        lock,
        socket::{connect, tcp_address},
    },
};

/// Where lines of text come from, for [`Environment::read_text`](crate::Environment::read_text).
///
/// Text is UTF-8, or UTF-16 with a byte-order mark. A line ends at LF, CRLF or CR, and the last
/// needs no end. Files may be compressed with gzip or zstd.
///
/// A restored job reads on in files and strings from exactly where it was, also in files that have
/// grown or are new in a folder. It refuses to if a file has been removed, has become shorter, or
/// differs at the start or the end of what had been read.
#[derive(Clone)]
pub struct TextSource {
    address: Address,
    pub(super) identity: Option<String>,
    pub(super) max_line_bytes: usize,
    delimiter: Option<String>,
    /// Set if the lines may be rows of CSV.
    sniffer: Option<Sniffer>,
    connections: Option<u32>,
    watch_interval: Option<Duration>,
}

#[derive(Clone)]
enum Address {
    Paths(Vec<PathBuf>),
    Stdin,
    Socket(String),
    String { name: String, text: Arc<[u8]> },
}

impl TextSource {
    /// A file, or all files under a folder in the order of their names. In a folder, names that
    /// start with `.` or `_` are left out. The path may be [in a store](crate::storage).
    ///
    /// A path that does not exist may be a pattern with `*`, `**`, `?` or `[..]`, in which case does
    /// not count.
    ///
    /// If the records get watermarks, the start of every file is read first, and after that always
    /// the file that is furthest behind in event time.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::files([path])
    }

    /// Several files or folders, one after another.
    pub fn files(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        Self::at(Address::Paths(paths.into_iter().map(|path| path.as_ref().to_owned()).collect()))
    }

    /// Standard input, which is [bounded where the job needs that](Boundedness::UntilClosed). Only
    /// one source at a time can read it.
    pub fn stdin() -> Self {
        Self::at(Address::Stdin)
    }

    /// What the server at `host:port` sends. As in Flink, a line ends only at LF, and one CR
    /// before that is removed.
    pub fn socket(address: &str) -> Self {
        Self::at(Address::Socket(address.to_owned())).delimiter("\n")
    }

    /// Text that the program holds. Errors call it `name`.
    pub fn from_string(name: &str, text: &str) -> Self {
        Self::at(Address::String { name: name.to_owned(), text: text.as_bytes().into() })
    }

    /// What a user typed: `-` for standard input, `tcp://host:port`, or a path.
    pub fn from_address(address: impl AsRef<Path>) -> Self {
        let address = address.as_ref();
        match address.to_str().map(|text| (text, tcp_address(text))) {
            Some(("-", _)) => Self::stdin(),
            Some((_, Some(server))) => Self::socket(server),
            _ => Self::file(address),
        }
    }

    /// The address of an optional flag, or else the text of a `sample`.
    pub fn address_or(address: Option<impl AsRef<Path>>, sample: &str) -> Self {
        address.map_or_else(|| Self::from_string("sample", sample), Self::from_address)
    }

    fn at(address: Address) -> Self {
        Self {
            address,
            identity: None,
            max_line_bytes: MAX_LINE_BYTES,
            delimiter: None,
            sniffer: None,
            connections: Some(1),
            watch_interval: None,
        }
    }

    /// Names the source, which is otherwise named after its address. A checkpoint knows a source by
    /// its name, so only a named file or folder can be at another path when the job is restored.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { identity: Some(name.to_owned()), ..self }
    }

    /// Refuses lines longer than this, in place of [`MAX_LINE_BYTES`].
    #[must_use]
    pub fn max_line_bytes(self, max_line_bytes: usize) -> Self {
        Self { max_line_bytes, ..self }
    }

    /// Ends each record at this text, and not at a line break. Files are then split by one thread.
    #[must_use]
    pub fn delimiter(self, delimiter: &str) -> Self {
        Self { delimiter: Some(delimiter.to_owned()), ..self }
    }

    /// When a server closes its connection, connects again after half a second, until there have
    /// been this many connections; `None` is for ever. The default is 1. A refused connection
    /// always fails the job.
    #[doc(alias = "maxRetry")]
    #[must_use]
    pub fn max_connections(self, connections: Option<u32>) -> Self {
        Self { connections, ..self }
    }

    /// Lists the files again at this interval, for ever, and reads each new one once. It does so
    /// when the file has not changed for one interval, and neither its name nor its folder's ends in
    /// `.tmp`, `.part` or the like. Other sources than files ignore this.
    ///
    /// Lines that are added to a file are read too. A file that is rewritten fails the job, and the
    /// name of one that has been removed is forgotten.
    #[doc(alias = "monitorContinuously", alias = "PROCESS_CONTINUOUSLY")]
    #[must_use]
    pub fn watch(self, interval: Duration) -> Self {
        let has_paths = matches!(self.address, Address::Paths(_));
        Self { watch_interval: has_paths.then_some(interval), ..self }
    }

    /// Whether it is standard input, a socket or a watched folder, which may never end.
    pub fn is_endless(&self) -> bool {
        matches!(self.address, Address::Stdin | Address::Socket(_)) || self.is_watched()
    }

    fn is_watched(&self) -> bool {
        self.watch_interval.is_some()
    }

    pub(in crate::connectors) fn sniffed_by(self, sniffer: Sniffer) -> Self {
        Self { sniffer: Some(sniffer), ..self }
    }

    pub(super) fn name(&self) -> String {
        match &self.address {
            Address::Paths(paths) => listing::name_of(paths),
            Address::Stdin => "stdin".to_owned(),
            Address::Socket(address) => format!("tcp://{address}"),
            Address::String { name, .. } => name.clone(),
        }
    }

    pub(super) fn into_source(self) -> impl Source<Out = Block> {
        Blocks {
            text: self,
            inputs: Vec::new(),
            connection: Mutex::new(None),
            parked: Parked::default(),
            listing: None,
            readers: 1,
            is_checkpointed: false,
            is_cluster: false,
        }
    }
}

impl fmt::Debug for TextSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TextSource").field(&self.name()).finish()
    }
}

struct Blocks {
    text: TextSource,
    /// Unless they are watched.
    inputs: Vec<Arc<Input>>,
    connection: Mutex<Option<TcpStream>>,
    parked: Parked,
    listing: Option<Arc<Listing>>,
    readers: usize,
    is_checkpointed: bool,
    is_cluster: bool,
}

impl Source for Blocks {
    type Out = Block;
    type Reader = Cutter;

    fn boundedness(&self) -> Boundedness {
        match self.text.address {
            Address::Stdin => Boundedness::UntilClosed,
            _ if self.text.is_endless() => Boundedness::Unbounded,
            _ => Boundedness::Bounded,
        }
    }

    fn is_replayable(&self) -> bool {
        match &self.text.address {
            Address::Paths(paths) => !paths.iter().any(|path| listing::is_pipe(path)),
            Address::String { .. } => true,
            Address::Stdin | Address::Socket(_) => false,
        }
    }

    fn has_splits(&self) -> bool {
        matches!(self.text.address, Address::Paths(_))
    }

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        (self.readers, self.is_checkpointed) = (job.job_parallelism(), job.is_checkpointed());
        self.is_cluster = job.config().processes() > 1;
        if self.text.delimiter.as_deref() == Some("") {
            return Err(invalid("the delimiter must not be empty").into());
        } else if self.text.connections == Some(0) {
            return Err(invalid("`max_connections` must be at least 1, or `None` for any").into());
        }
        self.text.sniffer.as_ref().map_or(Ok(()), Sniffer::check).map_err(invalid)?;
        let single = |content| vec![Input::single(self.text.name(), content)];
        let inputs = match &self.text.address {
            Address::Paths(given) => {
                let (listing, files) = Listing::prepare(given, self.text.watch_interval, job)?;
                self.listing = Some(Arc::new(listing));
                files.into_iter().filter(|_| !self.text.is_watched()).map(Input::of).collect()
            }
            Address::String { text, .. } => single(Content::Text(Arc::clone(text))),
            Address::Stdin => single(Content::Stream),
            Address::Socket(address) => {
                self.connection = Mutex::new(Some(connect(address)?));
                single(Content::Stream)
            }
        };
        if self.is_checkpointed && self.is_replayable() {
            // The job has asked before the folders were listed, and so has not said this.
            for Input { name, .. } in inputs.iter().filter(|input| !input.is_replayable()) {
                tracing::warn!("{name} cannot be replayed, so a crash may lose some of its lines");
            }
        }
        for input in &inputs {
            let path = input.regular_file().and_then(|file| file.location().as_local());
            path.inspect(|path| job.require_shared_file(path));
        }
        self.inputs = inputs.into_iter().map(Arc::new).collect();
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Cutter> {
        let watched = self.listing.as_ref().zip(self.text.watch_interval);
        let mut inputs = match self.listing.as_ref().filter(|own| own.is_stale_in(rt.attempt())) {
            Some(listing) => {
                let all = listing.files()?.into_iter().map(|own| Arc::new(Input::of(own)));
                let mut inputs = Inputs::new(&Vec::from_iter(all), &self.text, self.readers);
                // Nothing has checked that other processes see files that come later.
                inputs.is_shared = !self.is_cluster;
                inputs
            }
            None => Inputs::new(&self.inputs, &self.text, self.readers),
        };
        let positions = Positions::restore(&mut inputs, self.is_checkpointed, rt)?;
        let known = inputs
            .all
            .iter()
            .filter_map(|(&split, own)| Some((split, &*own.key, own.regular_file()?, own.size)));
        let start = |watched| Arrivals::start(self.text.name(), watched, known);
        let arrivals = watched.map(start).transpose()?;
        let mut parked = Arc::clone(&self.parked);
        let (stream, guard): (Option<Box<dyn Read + Send>>, Box<dyn Any>) = match &self.text.address
        {
            Address::Paths(_) | Address::String { .. } => (None, Box::new(())),
            Address::Stdin => (Some(Box::new(io::stdin())), Box::new(StdinClaim::new()?)),
            Address::Socket(address) => {
                // Each reader hangs up, so it has nothing to leave to the next.
                parked = Parked::default();
                let prepared = lock(&self.connection).take();
                let stream = prepared.map_or_else(|| connect(address), Ok)?;
                let (input, hang_up) = SocketInput::new(address, stream, self.text.connections);
                (Some(Box::new(input)), Box::new(hang_up))
            }
        };
        inputs.stream = stream;
        let has_backlog = self.boundedness() == Boundedness::Bounded;
        let mut cutter =
            Cutter::new(inputs, positions, parked, self.has_splits(), has_backlog, guard);
        cutter.arrivals = arrivals;
        Ok(cutter)
    }
}
