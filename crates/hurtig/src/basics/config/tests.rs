//! Settings as users write them, in files and on the command line.

use std::time::Duration;

use super::*;
use crate::basics::{error::ErrorKind, restart::*};

const FILES: &str = "pipeline.cached-files";
const PARAMETERS: &str = "pipeline.global-job-parameters";

fn load(yaml: &str) -> Config {
    Config::from_bytes(yaml.as_bytes()).unwrap()
}

fn with(key: &str, value: &str) -> Config {
    let mut config = Config::new();
    config.set(key, value).unwrap();
    config
}

fn parameters(config: &Config) -> Vec<String> {
    config.job_parameters().iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[test]
fn a_file_without_settings_gives_the_defaults() {
    for yaml in ["", "# nothing\n", "---\n", "{}", "rest:\n  # port: 1\nstate:\n  backend:\n"] {
        let config = load(yaml);
        assert_eq!((config.parallelism(), config.job_name()), (None, None));
        assert!(config.chaining());
        assert!(!config.overwrite_files() && !config.always_create_directory());
        assert_eq!(config.temp_dir(), std::env::temp_dir());
    }
}

#[test]
fn keys_may_be_nested_or_dotted() {
    let config = load(
        "
parallelism: {default: 4}
pipeline:
  name: no
  operator-chaining.enabled: False
fs.overwrite-files: &yes 'true'
fs.output:
  always-create-directory: *yes
execution.runtime-mode: STREAMING
state.backend.type: hashmap
",
    );
    assert_eq!((config.parallelism(), config.job_name()), (Some(4), Some("no")));
    assert!(!config.chaining() && config.overwrite_files() && config.always_create_directory());
    assert!(config.ignored_keys().is_empty());
}

#[test]
fn the_keys_that_flink_ships_with_are_listed_as_ignored() {
    let keys = [
        "env.java.opts.all",
        "jobmanager.execution.failover-strategy",
        "jobmanager.memory.process.size",
        "rest.profiling.enabled",
        "taskmanager.numberOfTaskSlots",
    ];
    let mut config = load(&keys.map(|key| format!("{key}: x\n")).concat());
    config.set("rest.profiling.enabled", "again").unwrap();
    assert_eq!(config.ignored_keys(), keys);
}

#[test]
fn cached_files_have_several_spellings() {
    let expected = [
        CachedFileEntry { name: "a".into(), path: "/tmp/a".into(), executable: true },
        CachedFileEntry { name: "007".into(), path: "it's".into(), executable: false },
    ];
    for text in [
        "name:a,path:'file:///tmp/a',executable:true;name:007,path:it's",
        "name: a, path: file:///tmp/a, executable: TRUE; \"name:007,path:'it''s'\";",
        "[{name: a, path: /tmp/a, executable: true}, {name: 007, path: it's}]",
        "['{name: a, path: /tmp/a, executable: true}', \"name:007,path:it's\"]",
    ] {
        assert_eq!(with(FILES, text).cached_files(), expected, "{text}");
    }
    let yaml = "\n- name: a\n  path: /tmp/a\n  executable: true\n- name:007,path:it's";
    assert_eq!(load(&format!("{FILES}:{yaml}")).cached_files(), expected);
}

#[test]
fn job_parameters_stay_as_typed() {
    let expected = ["db.price=1.50", "empty=", "id=007", "list=a,b", "none=null"];
    for text in [
        "{id: 007, db: {price: 1.50}, empty: , none: null, list: 'a,b'}",
        "id:007,db.price:1.50,empty:,none:null,'list:a,b'",
    ] {
        assert_eq!(parameters(&with(PARAMETERS, text)), expected);
        assert_eq!(parameters(&load(&format!("{PARAMETERS}: {text}"))), expected);
    }
}

#[test]
fn an_entry_is_added_and_a_map_replaces() {
    let mut config = with(PARAMETERS, "a:1");
    config.set(&format!("{PARAMETERS}.b"), " [2] ").unwrap();
    assert_eq!(parameters(&config), ["a=1", "b= [2] "]);
    config.set(PARAMETERS, "c:3").unwrap();
    assert_eq!(parameters(&config), ["c=3"]);
}

#[test]
fn the_values_of_job_parameters_are_never_shown() {
    let mut config = with(PARAMETERS, "password:hunter2");
    let shown = format!("{config:?} {:?}", config.set(PARAMETERS, "password=hunter2").unwrap_err());
    assert!(shown.contains("password") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn the_first_temporary_folder_is_used() {
    for text in ["/a", "/a,/b", "/a:/b", "file:///a", "[/a, /b]"] {
        assert_eq!(load(&format!("io.tmp.dirs: {text}")).temp_dir(), Path::new("/a"));
        assert_eq!(with("io.tmp.dirs", text).temp_dir(), Path::new("/a"));
    }
}

#[test]
fn state_has_flinks_defaults() {
    let config = with("io.tmp.dirs", "scratch");
    assert_eq!([config.state_dir(), config.savepoint_dir(), config.restore_path()], [None; 3]);
    assert_eq!((config.checkpoint_interval(), config.restart_strategy()), (None, None));
    assert_eq!(config.checkpoint_min_pause(), Duration::ZERO);
    assert_eq!(config.checkpoint_timeout(), Duration::from_secs(600));
    assert_eq!((config.retained_checkpoints(), config.tolerable_failed_checkpoints()), (1, 0));
    assert_eq!(
        (config.state_backend(), config.managed_memory()),
        (StateBackend::Memory, 512 << 20)
    );
    assert_eq!(config.local_state_dir(), Path::new("scratch"));
    assert!(!config.ignores_unclaimed_state());
}

#[test]
fn state_settings_are_read() {
    let config = load(
        "
execution.checkpointing:
  dir: checkpoints
  savepoint-dir: savepoints
  interval: 20ms
  min-pause: 2 s
  timeout: 1min
  num-retained: 3
  tolerable-failed-checkpoints: 4
  mode: at_least_once
execution.state-recovery: {path: saved, ignore-unclaimed-state: true, claim-mode: NO_CLAIM}
state.backend: {type: RocksDB, rocksdb.localdir: 'a,b'}
taskmanager.memory.managed.size: 16kb
",
    );
    assert_eq!(
        [config.state_dir(), config.savepoint_dir(), config.restore_path()],
        ["checkpoints", "savepoints", "saved"].map(|path| Some(Path::new(path)))
    );
    assert_eq!(config.checkpoint_interval(), Some(Duration::from_millis(20)));
    assert_eq!(config.checkpoint_min_pause(), Duration::from_secs(2));
    assert_eq!(config.checkpoint_timeout(), Duration::from_secs(60));
    assert_eq!((config.retained_checkpoints(), config.tolerable_failed_checkpoints()), (3, 4));
    assert_eq!((config.state_backend(), config.managed_memory()), (StateBackend::Disk, 16 << 10));
    assert_eq!(config.local_state_dir(), Path::new("a"));
    assert!(config.ignores_unclaimed_state() && config.ignored_keys().is_empty());
}

#[test]
fn in_a_file_a_key_wins_over_its_older_spelling() {
    assert_eq!(load("state.checkpoints.dir: old").state_dir(), Some(Path::new("old")));
    let both = load("execution.checkpointing.dir: new\nstate.checkpoints.dir: old");
    assert_eq!(both.state_dir(), Some(Path::new("new")));
}

#[test]
fn the_tuning_of_flinks_state_is_listed_as_ignored() {
    for key in [
        "execution.checkpointing.incremental",
        "execution.checkpointing.unaligned.enabled",
        "pipeline.max-parallelism",
        "state.backend.changelog.enabled",
        "state.backend.forst.writebuffer.size",
        "state.backend.rocksdb.metrics.estimate-num-keys",
        "taskmanager.memory.managed.fraction",
    ] {
        assert_eq!(with(key, "1").ignored_keys(), [key]);
    }
}

#[test]
fn the_restart_type_picks_among_the_strategies_keys() {
    let mut config = load(
        "
restart-strategy:
  fixed-delay: {attempts: 2, delay: 3s}
  failure-rate: {max-failures-per-interval: 4, failure-rate-interval: 5s, delay: 6s}
  exponential-delay:
    initial-backoff: 7s
    max-backoff: 8s
    backoff-multiplier: 9
    jitter-factor: 0.5
    reset-backoff-threshold: 10s
    attempts-before-reset-backoff: 11
",
    );
    let seconds = Duration::from_secs;
    let fixed = FixedDelay { attempts: 2, delay: seconds(3) };
    let rate = FailureRate {
        max_failures_per_interval: 4,
        failure_rate_interval: seconds(5),
        delay: seconds(6),
    };
    let exponential = RestartStrategy::ExponentialDelay(ExponentialDelay {
        initial_backoff: seconds(7),
        max_backoff: seconds(8),
        backoff_multiplier: 9.0,
        jitter_factor: 0.5,
        reset_backoff_threshold: seconds(10),
        attempts_before_reset_backoff: 11,
    });
    assert_eq!((config.restart_strategy(), config.default_restart_strategy()), (None, exponential));
    for (name, expected) in [
        ("off", RestartStrategy::None),
        ("fixed-delay", RestartStrategy::FixedDelay(fixed)),
        ("FailureRate", RestartStrategy::FailureRate(rate)),
        ("exponential-delay", exponential),
    ] {
        config.set("restart-strategy.type", name).unwrap();
        assert_eq!(config.restart_strategy(), Some(expected));
    }
}

#[test]
fn wrong_settings_are_explained() {
    for (key, value, expected) in [
        ("parallelism.default", "0", "a whole number from 1 to 256, not `0`"),
        ("parallelism.default", "257", "from 1 to 256"),
        ("paralelism.default", "2", "did you mean `parallelism.default`?"),
        ("parallelism", "2", "did you mean `parallelism.default`?"),
        ("taskmanger.host", "a", "did you mean `taskmanager.host`?"),
        ("pipeline.global-job-parameter.a", "1", "mean `pipeline.global-job-parameters.a`?"),
        ("threshold", "2", "own settings go under `pipeline.global-job-parameters`"),
        ("high-availability.type", "zookeeper", "does not support `zookeeper`, only `none`"),
        ("execution.runtime-mode", "bulk", "expected `streaming` or `batch` or `automatic`"),
        ("state.backend.type", "heap", "expected `memory` or `disk`, not `heap`"),
        ("state.backend.rocksdb.thred.num", "1", "mean `state.backend.rocksdb.thread.num`?"),
        ("state.backend.forst.primary-dir", "/a", "hurtig does not support this key"),
        ("state.checkpoint.dir", "/a", "did you mean `state.checkpoints.dir`?"),
        ("execution.checkpointing.intervall", "1s", "mean `execution.checkpointing.interval`?"),
        ("execution.checkpointing.interval", "0 s", "a time above zero"),
        ("execution.checkpointing.interval", "0.5s", "a whole number and `ms`"),
        ("execution.checkpointing.dir", "", "the path is empty"),
        ("execution.checkpointing.dir", "ftp:///a", "the scheme `ftp` is not supported"),
        ("execution.checkpointing.num-retained", "0", "a whole number from 1"),
        ("execution.checkpointing.mode", "once", "`EXACTLY_ONCE` or `AT_LEAST_ONCE`"),
        ("execution.state-recovery.claim-mode", "CLAIM", "only `NO_CLAIM`"),
        ("taskmanager.memory.managed.size", "64", "64 bytes is too little"),
        ("taskmanager.memory.managed.sise", "1g", "mean `taskmanager.memory.managed.size`?"),
        ("restart-strategy.type", "fixed", "`none` or `fixed-delay` or"),
        ("restart-strategy.exponential-delay.backoff-multiplier", "1", "a number above 1"),
        ("restart-strategy.exponential-delay.jitter-factor", "NaN", "a number from 0 to 1"),
        ("rest.bind-port", "9-1", "neither a port nor a range"),
        ("rest.allowed-hosts", "a,http://b", "`http://b` is no host name"),
        ("io.tmp.dirs", "", "the path is empty"),
        (FILES, "name:a", "entry 1 has no `path`"),
        (FILES, "name:a,pth:b", "did you mean `path`?"),
        (FILES, "name:a,path:b;name:a,path:c", "two entries are named `a`"),
        (FILES, "name:a,path:'ftp:///b'", "the scheme `ftp` is not supported"),
        (FILES, "name:a,path:'b", "a quote is not closed"),
        (PARAMETERS, "a:'b'c", "text follows a closing quote"),
        (PARAMETERS, "{a:1,b:2}", "with a space after the colon"),
        (PARAMETERS, "a:1,a:2", "`a` is set twice"),
    ] {
        let error = Config::new().set(key, value).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(message.contains(key) && message.contains(expected), "{message}");
    }
}

#[test]
fn wrong_files_are_explained() {
    let aliases = (1..9).map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let aliases = format!("k0: &a0 {}\n{}", "x".repeat(1000), aliases.collect::<String>());
    for (yaml, expected) in [
        ("fs.overwrite-files: no", "expected `true` or `false`, not `no`"),
        ("pipeline.name:", "cannot set `pipeline.name`: the value is missing"),
        ("pipeline.name: [a]", "expected a single value"),
        ("pipeline.name: a\npipeline: {name: b}", "`pipeline.name` is set twice"),
        ("rest: {a: 1}\nrest: {b: 1}", "line 2: `rest` is set twice"),
        ("parallelism.default=2", "expected lines of `key: value`"),
        ("a: 1\nb: 'c\n", "invalid YAML at line 2"),
        (&format!("{PARAMETERS}:\n  a:1\n  b:2"), "write `key: value` on each line"),
        ("a: 1\n---\nb: 2", "several YAML documents"),
        ("a: &a [*a]", "nested more than 32 deep"),
        ("a\0:\0", "not in UTF-8"),
        (&aliases, "aliases repeat too much"),
        (&format!("{}: 1", "k".repeat(501)), "over 500 bytes"),
        (&"#".repeat(MAX_FILE_BYTES + 1), "over 1 MiB"),
    ] {
        let message = Config::from_bytes(yaml.as_bytes()).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "\u{feff}pipeline:\r\n  name: blåbær\r\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(Config::from_bytes(&bytes).unwrap().job_name(), Some("blåbær"));
    }
    assert!(Config::from_bytes(b"pipeline.name: bl\xe5").unwrap_err().contains("not in UTF-8"));
}

#[test]
fn errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my config.yaml");
    let message =
        || Config::from_file(format!("file://{}", path.display())).unwrap_err().to_string();
    assert!(message().starts_with(&format!("cannot read {}", path.display())));
    std::fs::write(&path, "rest:\n  port: x").unwrap();
    assert!(message().starts_with(&format!("{}: cannot set `rest.port`", path.display())));
}
