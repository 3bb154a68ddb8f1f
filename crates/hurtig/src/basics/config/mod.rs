//! A job's settings, under Flink's keys.
//!
//! A value is checked when it is set, so reading one cannot fail. The tables in `keys`,
//! `state_keys`, `cluster`, `s3` and `web` say what each key means.

mod cluster;
mod keys;
mod s3;
mod state;
mod state_keys;
#[cfg(test)]
mod tests;
mod units;
mod value;
mod web;
mod yaml;

use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use self::{
    cluster::ClusterSettings,
    state::{RestartSettings, StateSettings},
    value::Value,
    web::WebSettings,
};
pub(crate) use self::{cluster::Host, s3::S3Settings, state::StateBackend};
use super::{error::Error, path::local_path};

/// The most workers that a job can have, in all its processes together.
pub const MAX_PARALLELISM: usize = 256;

const MAX_FILE_BYTES: usize = 1 << 20;

/// A job's settings, under Flink's keys. The getters give those that a connector or a
/// function may need, and each names its key.
///
/// No key is dropped in silence. One that only tunes Flink or its JVM is listed by
/// [`ignored_keys`](Self::ignored_keys). One that asks for behaviour that hurtig lacks is an
/// error, and so is an unknown one.
#[derive(Clone, Debug, Default)]
pub struct Config {
    parallelism: Option<usize>,
    job_name: Option<String>,
    chaining: Option<bool>,
    runtime_mode: RuntimeMode,
    cached_files: Vec<CachedFileEntry>,
    job_parameters: Parameters,
    overwrite_files: bool,
    always_create_directory: bool,
    temp_dir: Option<PathBuf>,
    state: StateSettings,
    restart: RestartSettings,
    cluster: ClusterSettings,
    s3: S3Settings,
    web: WebSettings,
    /// What has been set, in the form that may be shown.
    shown: BTreeMap<String, String>,
    ignored_keys: Vec<String>,
}

/// How a job treats keyed input, from [`Config::runtime_mode`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RuntimeMode {
    /// As it comes.
    #[default]
    Streaming,
    /// Key by key, in the order of the timestamps, once it has ended. All sources must be bounded.
    Batch,
    /// As `Batch` if all sources are bounded, and else as `Streaming`.
    Automatic,
}

/// A file or folder that `pipeline.cached-files` registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CachedFileEntry {
    /// The name by which functions ask for it.
    pub(crate) name: String,
    /// Where it is, as a plain path or the address of a store.
    pub(crate) path: PathBuf,
    /// Whether it is to be run as a program.
    pub(crate) executable: bool,
}

/// Parameters often hold passwords, so `Debug` shows only their names.
#[derive(Clone, Default)]
struct Parameters(BTreeMap<String, String>);

impl fmt::Debug for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Config {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a Flink `config.yaml`, given as a path or a `file://` address.
    ///
    /// The file is YAML 1.2, with nested or dotted keys, so `no` is not a boolean. It is in UTF-8,
    /// or in UTF-16 with a byte order mark.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is over 1 MiB or is not YAML, if it sets a key twice, or if
    /// [`set`](Self::set) would refuse one of its keys.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = local_path(path)?;
        let mut bytes = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::io(format_args!("cannot read {}", path.display()), cause))?;
        Self::from_bytes(&bytes)
            .map_err(|why| Error::invalid(format_args!("{}: {why}", path.display())))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err("the file is over 1 MiB, the limit for settings".into());
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed || text.contains('\0') {
            return Err("the file is not in UTF-8; save it as UTF-8".into());
        }
        let settings = match yaml::parse(&text)? {
            Value::Map(entries) => value::flatten(entries)?,
            Value::Null(_) => BTreeMap::new(),
            _ => return Err("expected lines of `key: value`, with a space after the colon".into()),
        };
        // As in Flink, a key wins over its older spellings, so those go first.
        let mut settings = Vec::from_iter(settings);
        settings.sort_by_cached_key(|(key, _)| keys::is_current_spelling(key));
        let mut config = Self::new();
        settings.iter().try_for_each(|(key, value)| keys::apply(&mut config, key, value))?;
        Ok(config)
    }

    /// Sets a key, as `-D key=value` does, replacing its earlier value.
    ///
    /// A list is written `[a, b]` or `a;b`, and a map `{a: 1, b: 2}` or `a:1,b:2`.
    ///
    /// # Errors
    ///
    /// If the key is unknown or unsupported, or the value does not suit it. Nothing is changed then.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        keys::apply(self, key.trim(), &Value::Text(value.to_owned())).map_err(Error::invalid)
    }

    /// `parallelism.default`: the number of workers in each process, from 1 to [`MAX_PARALLELISM`].
    pub fn parallelism(&self) -> Option<usize> {
        self.parallelism
    }

    /// `pipeline.name`: the job's name.
    pub fn job_name(&self) -> Option<&str> {
        self.job_name.as_deref()
    }

    /// `pipeline.operator-chaining.enabled`: whether neighbouring operators run as one. On by default.
    pub(crate) fn chaining(&self) -> bool {
        self.chaining.unwrap_or(true)
    }

    /// `execution.runtime-mode`: `streaming`, `batch` or `automatic`.
    pub(crate) fn runtime_mode(&self) -> RuntimeMode {
        self.runtime_mode
    }

    /// `pipeline.cached-files`: a list of maps with a `name`, a `path` and optionally `executable`,
    /// such as `name:rules,path:/etc/rules.txt;name:score,path:/bin/score,executable:true`.
    pub(crate) fn cached_files(&self) -> &[CachedFileEntry] {
        &self.cached_files
    }

    /// `pipeline.global-job-parameters`: the job's own settings, with their values as typed.
    ///
    /// The key takes a whole map, and `pipeline.global-job-parameters.NAME` sets one entry.
    pub fn job_parameters(&self) -> &BTreeMap<String, String> {
        &self.job_parameters.0
    }

    /// `fs.overwrite-files`: whether output may replace existing files. Off by default.
    pub fn overwrite_files(&self) -> bool {
        self.overwrite_files
    }

    /// `fs.output.always-create-directory`: whether a single writer also writes into a folder.
    /// Off by default.
    pub fn always_create_directory(&self) -> bool {
        self.always_create_directory
    }

    /// The first of `io.tmp.dirs`, or else the system's folder for temporary files.
    pub fn temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// The keys that were set, with their values where those cannot be secret.
    pub(crate) fn shown(&self) -> &BTreeMap<String, String> {
        &self.shown
    }

    /// The keys that were set but only tune Flink or its JVM, sorted.
    pub fn ignored_keys(&self) -> &[String] {
        &self.ignored_keys
    }
}
