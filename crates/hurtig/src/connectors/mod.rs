//! The built-in sources and sinks. They use only the public API.
//!
//! | Source | Added by | Bounded |
//! |---|---|---|
//! | elements, a collection | [`from_elements`](crate::Environment::from_elements) | yes |
//! | an iterator that may block | [`from_iter`](crate::Environment::from_iter) | if its `size_hint` says so |
//! | an iterator per instance | [`generate`](crate::Environment::generate) | yes, or [no](crate::Environment::generate_endless) |
//! | a text file or folder | [`read_text_file`](crate::Environment::read_text_file), [`TextSource`] | yes |
//! | CSV or JSON Lines, from any text source | [`read_records`](crate::Environment::read_records) | as the source is |
//! | standard input, a socket | [`read_stdin`](crate::Environment::read_stdin), [`socket_text_stream`](crate::Environment::socket_text_stream) | no |
//!
//! The modules `kafka`, `parquet` and `postgres` have more, with the cargo features of those names.
//!
//! | Sink | Added by |
//! |---|---|
//! | standard output or error | [`print`](crate::Stream::print), [`PrintSink`] |
//! | a folder of whole files | [`FileSink`] |
//! | Flink's `writeAsText` layout | [`write_as_text`](crate::Stream::write_as_text), [`TextFileSink`] |
//! | a socket | [`write_to_socket`](crate::Stream::write_to_socket), [`SocketSink`] |
//! | memory, nowhere | [`collect`](crate::Stream::collect), [`discard`](crate::Stream::discard) |

#[cfg(any(feature = "kafka", feature = "postgres"))]
mod address_options;
mod collect;
mod collection;
mod compression;
mod errors;
mod feed;
mod files;
mod formats;
mod generator;
mod iterator;
#[cfg(feature = "kafka")]
pub mod kafka;
mod line_writer;
mod listing;
#[cfg(any(feature = "kafka", feature = "postgres"))]
mod outbox;
#[cfg(feature = "parquet")]
pub mod parquet;
#[cfg(feature = "postgres")]
pub mod postgres;
mod print;
mod socket;
mod text;
mod threads;
mod timing;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use collect::Collected;
pub use compression::Compression;
pub use files::{FileSink, TextFileSink};
pub use formats::{Csv, Format, JsonLines, Lines, Moment, TextEncoder};
pub use print::PrintSink;
pub use socket::SocketSink;
pub(crate) use socket::tcp_address;
pub use text::{
    Fields, MAX_LINE_BYTES, TextInput, TextSource, fields, fields_separated_by, for_each_line,
};

/// A panic under the lock has failed the job already, and must not keep it from closing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
