//! Where Parquet files come from.

use std::{
    fmt, mem,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{block::Block, dealer::Dealer, marks};
use crate::{
    Boundedness, Config, JobContext, Result, RuntimeContext, Source,
    connectors::{
        errors::invalid,
        formats::binary::Shape,
        listing::{ANEW, Arrivals, Listed, Listing, is_hidden, name_of},
    },
    storage::Location,
};

const EXTENSIONS: [&str; 3] = ["parquet", "parq", "pq"];

/// Where Parquet files come from, for [`Environment::read_parquet`](crate::Environment::read_parquet).
///
/// A restored job reads on from exactly the row where it was. It refuses to if a file has been
/// removed, or has changed after some of it was read.
#[derive(Clone)]
pub struct ParquetSource {
    paths: Vec<PathBuf>,
    identity: Option<String>,
    watch_interval: Option<Duration>,
}

impl ParquetSource {
    /// A file, a folder or a pattern, as for [`TextSource::file`](crate::connectors::TextSource::file).
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::files([path])
    }

    /// Several of those, one after another.
    pub fn files(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        Self { paths, identity: None, watch_interval: None }
    }

    /// Names the source, which is otherwise named after its address. A checkpoint knows a source by
    /// its name, so only a named file or folder can be at another path when the job is restored.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { identity: Some(name.to_owned()), ..self }
    }

    /// Lists the files again at this interval, for ever, and reads each new one once, as
    /// [`TextSource::watch`](crate::connectors::TextSource::watch) does. A file that has no footer yet is waited for.
    #[doc(alias = "monitorContinuously")]
    #[must_use]
    pub fn watch(self, interval: Duration) -> Self {
        Self { watch_interval: Some(interval), ..self }
    }

    /// Whether a path or a pattern ends in `.parquet`, `.parq` or `.pq`, in any case, or is a folder
    /// whose first file does.
    pub(crate) fn is_meant_by(path: impl AsRef<Path>, config: &Config) -> bool {
        let is_parquet = |path: &Path| {
            path.extension()
                .is_some_and(|own| EXTENSIONS.iter().any(|end| own.eq_ignore_ascii_case(end)))
        };
        let first_file = || {
            let folder = Location::new(&path, config).ok()?;
            let is_visible = |file: &&Path| {
                !file.strip_prefix(folder.address()).into_iter().flatten().any(is_hidden)
            };
            let files = folder.files().ok()?;
            files
                .iter()
                .map(|file| file.location().address())
                .filter(is_visible)
                .min()
                .map(is_parquet)
        };
        is_parquet(path.as_ref()) || first_file() == Some(true)
    }

    pub(super) fn name(&self) -> String {
        name_of(&self.paths)
    }

    pub(super) fn identity(&self) -> String {
        self.identity.clone().unwrap_or_else(|| self.name())
    }

    pub(super) fn into_source(self, shape: Shape) -> impl Source<Out = Block> {
        Blocks { source: self, shape: shape.into(), listed: None, readers: 1 }
    }
}

impl fmt::Debug for ParquetSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParquetSource").field("name", &self.name()).finish_non_exhaustive()
    }
}

struct Blocks {
    source: ParquetSource,
    shape: Arc<Shape>,
    listed: Option<(Arc<Listing>, Vec<Listed>)>,
    readers: usize,
}

impl Source for Blocks {
    type Out = Block;
    type Reader = Dealer;

    fn boundedness(&self) -> Boundedness {
        self.source.watch_interval.map_or(Boundedness::Bounded, |_| Boundedness::Unbounded)
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn has_splits(&self) -> bool {
        true
    }

    /// Only the source's own process reads the files, so a cluster need not share them.
    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        if !matches!(
            *self.shape,
            Shape::Struct(..) | Shape::Tuple(_) | Shape::Map(_) | Shape::Unknown(_)
        ) {
            return Err(invalid("Parquet can be read only into a struct, a tuple or a map").into());
        }
        let (listing, files) =
            Listing::prepare(&self.source.paths, self.source.watch_interval, job)?;
        (self.listed, self.readers) = (Some((listing.into(), files)), job.job_parallelism());
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Dealer> {
        let (listing, files) = self.listed.as_ref().expect("a source is prepared first");
        let (name, interval) = (self.source.name(), self.source.watch_interval);
        let is_stale = listing.is_stale_in(rt.attempt());
        let files = if is_stale { listing.files()? } else { files.clone() };
        let state = rt.operator_list_state("rows")?;
        let saved = mem::take(rt.operator_state.get(state));
        let inputs = marks::restore(&name, files, saved, interval.is_some())?;
        if let Some(unread) = inputs.iter().find(|own| rt.has_finished() && !own.mark.has_ended) {
            tracing::warn!(
                "{} is not read, because its source had finished; {ANEW}",
                unread.name()
            );
        }
        rt.operator_state.get(state).extend(inputs.iter().map(|input| input.mark.clone()));
        let known = (0..)
            .zip(&inputs)
            .map(|(split, own)| (split, &*own.mark.key, &own.file, own.file.size()));
        let arrivals =
            interval.map(|own| Arrivals::start(name, (listing, own), known)).transpose()?;
        Ok(Dealer::new(inputs, state, arrivals, &self.shape, self.readers))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_path_is_meant_by_its_ending_or_by_that_of_its_first_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::create_dir_all(path("table/day=1")).unwrap();
        for name in ["text", "table/_SUCCESS", "table/day=1/a.Parquet"] {
            fs::write(path(name), "").unwrap();
        }
        let is_meant = |name| ParquetSource::is_meant_by(path(name), &Config::new());
        assert_eq!(["table", "*.PQ", "text", "missing"].map(is_meant), [true, true, false, false]);
    }
}
