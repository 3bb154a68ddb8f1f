//! The table of keys, and what setting each one does.

use std::{path::PathBuf, sync::LazyLock};

use self::Meaning::{Entry, Ignored, Misspelt, Only, Setting, Unsupported};
use super::{
    CachedFileEntry, Config, MAX_PARALLELISM, RuntimeMode, cluster, s3, state_keys, value::Value,
    web,
};
use crate::basics::{
    path::{address, local_path},
    secret::Secret,
    suggest::{closest, unknown_name},
};

pub(super) enum Meaning {
    /// Checks the value and stores it.
    Setting(fn(&mut Config, &Value) -> Result<(), String>),
    /// Does so for one entry of a map, which the rest of the key names.
    Entry(fn(&mut Config, &str, &Value) -> Result<(), String>),
    /// Flink offers a choice, and hurtig always behaves as this value says.
    Only(&'static str),
    /// Tunes Flink or its JVM, and changes no result.
    Ignored,
    /// Would change results or guarantees.
    Unsupported,
    /// Is no key, though a later pattern would match it.
    Misspelt,
}

/// A setting that stores `$parsed` in a field.
macro_rules! store {
    ($($field:ident).+ = |$value:ident| $parsed:expr) => {
        Setting(|config, $value| {
            config.$($field).+ = $parsed;
            Ok(())
        })
    };
}
pub(super) use store;

/// Patterns, separated by spaces, and their meaning. The first match counts. A pattern that ends
/// in `*` matches every key that starts with the rest, and `a.{b,c}` stands for `a.b a.c`.
/// A setting's older spellings follow its current one.
const KEYS: &[(&str, Meaning)] = &[
    ("parallelism.default", store!(parallelism = |v| Some(v.number(1..=MAX_PARALLELISM)?))),
    ("pipeline.name", store!(job_name = |v| Some(v.text()?.to_owned()))),
    (
        "pipeline.operator-chaining.enabled pipeline.operator-chaining",
        store!(chaining = |v| Some(v.boolean()?)),
    ),
    ("pipeline.cached-files", store!(cached_files = |v| cached_files(v)?)),
    ("pipeline.global-job-parameters", store!(job_parameters = |v| super::Parameters(v.map()?))),
    ("pipeline.global-job-parameters.*", Entry(job_parameter)),
    ("fs.overwrite-files", store!(overwrite_files = |v| v.boolean()?)),
    ("fs.output.always-create-directory", store!(always_create_directory = |v| v.boolean()?)),
    ("io.tmp.dirs", store!(temp_dir = |v| Some(first_folder(v)?))),
    ("execution.runtime-mode", store!(runtime_mode = |v| v.choice(RUNTIME_MODES)?)),
    ("high-availability.type high-availability", Only("none")),
    (
        "high-availability.* queryable-state.* \
         execution.job-listeners execution.job-status-changed-listeners fs.default-scheme \
         pipeline.auto-generate-uids pipeline.auto-watermark-interval \
         pipeline.jobvertex-parallelism-overrides pipeline.sources.* pipeline.watermark-alignment.* \
         pipeline.time-characteristic security.* sink.* table.* \
         s3.* gs.* fs.s3a.* fs.azure.* fs.oss.* fs.hdfs.*",
        Unsupported,
    ),
    // The JVM and its serialisers.
    (
        "env.* classloader.* plugin.* jmx.* compiler.* python.* fs.allowed-fallback-filesystems \
         pipeline.jars pipeline.classpaths pipeline.closure-cleaner-level pipeline.force-* \
         pipeline.generic-types pipeline.object-reuse pipeline.serialization-config \
         pipeline.auto-type-registration pipeline.default-kryo-serializers pipeline.registered-*",
        Ignored,
    ),
    // The processes of a Flink cluster, and how they are deployed and watched.
    (
        "jobmanager.* taskmanager.* resourcemanager.* slotmanager.* slot.* scheduler-mode task.* \
         cluster.* minicluster.* client.* pekko.* akka.* blob.* heartbeat.* rest.* web.* \
         historyserver.* jobstore.* job-result-store.* job-event.* application-result-store.* \
         completed-application-store.* cleanup-strategy.* slow-task-detector.* process.* \
         kubernetes.* yarn.* flink.* zookeeper.* user.artifacts.* external-resource* \
         metrics.* traces.* events.* execution.target execution.attached execution.shutdown-on-* \
         execution.program-config.* execution.submit-failed-job-on-application-error \
         execution.terminate-application-on-any-job-terminated-exceptionally",
        Ignored,
    ),
    // Flink's buffers and scheduling, and the labels in its plans.
    (
        "execution.buffer-timeout execution.buffer-timeout.* execution.batch* execution.sort* \
         execution.async-state.* shuffle-service-factory.* source.reader.* pipeline.vertex-* \
         pipeline.operator-chaining.chain-operators-with-different-max-parallelism",
        Ignored,
    ),
];

const RUNTIME_MODES: &[(&str, RuntimeMode)] = &[
    ("streaming", RuntimeMode::Streaming),
    ("batch", RuntimeMode::Batch),
    ("automatic", RuntimeMode::Automatic),
];

fn rows() -> impl Iterator<Item = &'static (&'static str, Meaning)> {
    state_keys::KEYS.iter().chain(cluster::KEYS).chain(s3::KEYS).chain(web::KEYS).chain(KEYS)
}

fn patterns() -> impl Iterator<Item = (&'static str, &'static Meaning)> {
    static PATTERNS: LazyLock<Vec<(String, &Meaning)>> = LazyLock::new(|| {
        let of_row = |(row, meaning): &'static (&str, Meaning)| {
            row.split(' ').flat_map(expand).map(move |pattern| (pattern, meaning))
        };
        rows().flat_map(of_row).collect()
    });
    PATTERNS.iter().map(|(pattern, meaning)| (pattern.as_str(), *meaning))
}

/// Every way to choose among the names in a pattern's braces.
fn expand(pattern: &str) -> Vec<String> {
    match pattern.splitn(3, ['{', '}']).collect::<Vec<_>>()[..] {
        [start, names, end] => {
            names.split(',').flat_map(|name| expand(&format!("{start}{name}{end}"))).collect()
        }
        _ => vec![pattern.to_owned()],
    }
}

/// Whether `key` comes first in its row.
pub(super) fn is_current_spelling(key: &str) -> bool {
    rows().any(|(row, _)| row.split(' ').next() == Some(key))
}

/// The meaning of a key, and the part of it that `*` matched.
fn look_up(key: &str) -> Option<(&'static Meaning, &str)> {
    patterns().find_map(|(pattern, meaning)| match pattern.strip_suffix('*') {
        Some(start) => Some((meaning, key.strip_prefix(start)?)),
        None => (key == pattern).then_some((meaning, "")),
    })
}

/// Sets `key` in `config`, or says why not.
pub(super) fn apply(config: &mut Config, key: &str, value: &Value) -> Result<(), String> {
    // A section of a file whose keys have all been commented out sets nothing.
    let is_section = || patterns().any(|(pattern, _)| pattern.starts_with(&format!("{key}.")));
    if matches!(value, Value::Null(_)) && is_section() {
        return Ok(());
    }
    let (meaning, rest) = look_up(key).ok_or_else(|| unknown(key))?;
    let result = match meaning {
        Setting(set) => set(config, value),
        Entry(set) => set(config, rest, value),
        Only(only) => value.text().and_then(|text| match text.trim() {
            text if text.eq_ignore_ascii_case(only) => Ok(()),
            text => Err(format!("hurtig does not support `{text}`, only `{only}`")),
        }),
        Misspelt => return Err(unknown(key)),
        Ignored | Unsupported if matches!(value, Value::Null(_)) => Ok(()),
        Ignored => {
            if let Err(at) = config.ignored_keys.binary_search_by(|other| other.as_str().cmp(key)) {
                config.ignored_keys.insert(at, key.to_owned());
            }
            Ok(())
        }
        Unsupported => Err("hurtig does not support this key; remove it to run without it".into()),
    };
    result.map_err(|why| format!("cannot set `{key}`: {why}"))?;
    config.shown.insert(key.to_owned(), show(key, meaning, value));
    Ok(())
}

/// Only for a key that hurtig knows can its name tell whether the value is secret.
fn show(key: &str, meaning: &Meaning, value: &Value) -> String {
    let is_known = matches!(meaning, Setting(_) | Only(_)) && !key.ends_with("job-parameters");
    let items = match value {
        Value::List(items) => items.iter().map(Value::as_typed).collect(),
        single => single.as_typed().map(|text| vec![text]),
    };
    match items {
        _ if matches!(meaning, Ignored) => "(ignored)".to_owned(),
        Ok(items) if is_known && !Secret::is_named(key) => Secret::hide_in(&items.join(";")).into(),
        _ => format!("{:?}", Secret::from("")),
    }
}

fn unknown(key: &str) -> String {
    // A pattern's `*` is filled from the key, so that a slip in the start of any key is found.
    let fill = |pattern: &str| match pattern.strip_suffix(".*") {
        Some(start) => {
            let (dot, _) = key.match_indices('.').nth(start.matches('.').count())?;
            closest(&key[..dot], [start]).map(|start| format!("{start}{}", &key[dot..]))
        }
        None => (!pattern.ends_with('*')).then(|| pattern.to_owned()),
    };
    let is_key = |filled: &String| !matches!(look_up(filled), Some((Misspelt, _)));
    let candidates: Vec<_> =
        patterns().filter_map(|(pattern, _)| fill(pattern)).filter(is_key).collect();
    let candidates = || candidates.iter().map(String::as_str);
    let has_part = |known: &&str| known.split('.').any(|part| part == key);
    match closest(key, candidates()).or_else(|| candidates().find(has_part)) {
        Some(meant) => format!("unknown key `{key}`; did you mean `{meant}`?"),
        None => format!(
            "unknown key `{key}`; a job's own settings go under `pipeline.global-job-parameters`"
        ),
    }
}

fn job_parameter(config: &mut Config, name: &str, value: &Value) -> Result<(), String> {
    if name.is_empty() {
        return Err("the parameter's name is missing".into());
    }
    config.job_parameters.0.insert(name.to_owned(), value.as_typed()?.to_owned());
    Ok(())
}

fn cached_files(value: &Value) -> Result<Vec<CachedFileEntry>, String> {
    const FIELDS: [&str; 3] = ["name", "path", "executable"];
    let mut files = Vec::<CachedFileEntry>::new();
    for entry in value.list()? {
        let fields = entry.map()?;
        if let Some(other) = fields.keys().find(|field| !FIELDS.contains(&field.as_str())) {
            return Err(unknown_name("field", other, FIELDS).to_string());
        }
        let required = |field| {
            let text = fields.get(field).filter(|text| !text.is_empty());
            text.ok_or_else(|| format!("entry {} has no `{field}`", files.len() + 1))
        };
        let name = required("name")?.clone();
        let path = address(required("path")?.as_ref()).map_err(|error| error.to_string())?;
        let executable = fields.get("executable").map(|text| Value::Text(text.clone()).boolean());
        if files.iter().any(|file| file.name == name) {
            return Err(format!("two entries are named `{name}`"));
        }
        files.push(CachedFileEntry { name, path, executable: executable.unwrap_or(Ok(false))? });
    }
    Ok(files)
}

/// Folders are separated by commas, or as in `PATH`, which would cut an address at its colon.
pub(super) fn first_folder(value: &Value) -> Result<PathBuf, String> {
    let folders = value.list()?;
    let first = folders.first().ok_or("the path is empty")?.text()?;
    let first = first.split(',').next().unwrap_or_default().trim();
    let path = local_path(first).map_err(|error| error.to_string())?;
    let first = std::env::split_paths(&path).find(|path| !path.as_os_str().is_empty());
    first.ok_or_else(|| "the path is empty".into())
}
