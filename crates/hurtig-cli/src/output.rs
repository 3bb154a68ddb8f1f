//! The one way to print.
//!
//! Names, keys and messages come from jobs and their data, so whatever could steer a terminal or
//! reorder a line is escaped here. When the reader has gone away, what is printed is dropped. The
//! command then still does its work, and its exit code still tells the result.

use std::{
    borrow::Cow,
    fmt::{Display, Write as _},
    io::{self, BufWriter, StdoutLock, Write},
};

use serde::Serialize;
use tabwriter::TabWriter;

use crate::{Failure, Result, failure::Exit};

/// Standard output, buffered.
pub(crate) struct Output {
    stdout: BufWriter<StdoutLock<'static>>,
    is_json: bool,
    is_closed: bool,
}

impl Output {
    pub(crate) fn new(is_json: bool) -> Self {
        let stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Self { stdout, is_json, is_closed: false }
    }

    /// Whether `--json` was given.
    pub(crate) fn is_json(&self) -> bool {
        self.is_json
    }

    /// Whether the reader has gone away, so that a long listing may as well end.
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Prints exactly one line, whatever the text holds.
    pub(crate) fn line(&mut self, text: impl Display) -> Result {
        self.write(|to| writeln!(to, "{}", plain(&text.to_string())))
    }

    /// Says at once what is under way, unless JSON is wanted.
    pub(crate) fn announce(&mut self, text: impl Display) -> Result {
        if self.is_json { Ok(()) } else { self.line(text).and_then(|()| self.flush()) }
    }

    /// Prints a result in the form that is wanted.
    pub(crate) fn result(&mut self, text: impl Display, value: &impl Serialize) -> Result {
        if self.is_json { self.json(value) } else { self.line(text) }
    }

    /// Prints a value as one line of JSON.
    pub(crate) fn json(&mut self, value: &impl Serialize) -> Result {
        self.json_text(&serde_json::to_string(value).map_err(|e| Exit::Failed.because(e))?)
    }

    /// Prints JSON that has no white space between its tokens. Its value stays the same.
    pub(crate) fn json_text(&mut self, json: &str) -> Result {
        let json = plain_json(json);
        self.write(|to| to.write_all(json.as_bytes()).and_then(|()| to.write_all(b"\n")))
    }

    /// Prints rows with their columns aligned.
    pub(crate) fn table<R>(&mut self, rows: impl IntoIterator<Item = R>) -> Result
    where
        R: IntoIterator<Item: Display>,
    {
        let mut table = TabWriter::new(Vec::new());
        self.write(|to| {
            for row in rows {
                let cell = |cell: R::Item| plain(&cell.to_string()).into_owned();
                writeln!(table, "{}", row.into_iter().map(cell).collect::<Vec<_>>().join("\t"))?;
            }
            let aligned = table.into_inner().map_err(|e| io::Error::other(e.to_string()))?;
            let aligned = String::from_utf8_lossy(&aligned);
            aligned.lines().try_for_each(|line| writeln!(to, "{}", line.trim_end()))
        })
    }

    /// Prints text of the command's own, as it is.
    pub(crate) fn own_text(&mut self, text: &[u8]) -> Result {
        self.write(|to| to.write_all(text))
    }

    pub(crate) fn flush(&mut self) -> Result {
        self.write(Write::flush)
    }

    /// Prints a line on standard error.
    pub(crate) fn note(&self, text: impl Display) {
        // There is nowhere left to say that this has failed.
        let _ = writeln!(io::stderr(), "{}", plain(&text.to_string()));
    }

    pub(crate) fn report(&self, failure: &Failure) {
        if self.is_json {
            let code = failure.exit as u8;
            self.note(plain_json(
                &serde_json::json!({"error": failure.message, "code": code}).to_string(),
            ));
        } else {
            self.note(format_args!("error: {}", failure.message));
        }
    }

    fn write(
        &mut self,
        write: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> io::Result<()>,
    ) -> Result {
        if self.is_closed {
            return Ok(());
        }
        match write(&mut self.stdout) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.is_closed = true;
                Ok(())
            }
            written => Ok(written.map_err(|e| hurtig::Error::cannot_print("standard output", e))?),
        }
    }
}

/// Control characters, Unicode's line and paragraph separators, and its `Bidi_Control` characters.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    escape(text, |to, c| to.extend(c.escape_default()))
}

/// In JSON such characters can only be in strings, and each fits one `\u` escape.
fn plain_json(json: &str) -> Cow<'_, str> {
    escape(json, |to, c| _ = write!(to, "\\u{:04x}", u32::from(c)))
}

fn escape(text: &str, write: fn(&mut String, char)) -> Cow<'_, str> {
    // Without an early exit, the test for plain ASCII is vectorised.
    let is_ascii = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_ascii || !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) { write(&mut escaped, c) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_gets_through() {
        let shown = plain("é\x1b[2J\u{9b}\u{202e}名\r\n\t\x7f");
        assert_eq!(shown, r"é\u{1b}[2J\u{9b}\u{202e}名\r\n\t\u{7f}");

        let every: String = ('\0'..='\u{3000}').collect();
        let json = plain_json(&serde_json::to_string(&every).unwrap()).into_owned();
        assert!(!json.contains(steers) && !plain(&every).contains(steers));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), every);
    }
}
