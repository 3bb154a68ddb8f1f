//! Installing into the shared cache, once, however many processes ask at the same time.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use crate::{OrPanic, Prometheus, certificates, flink, hdfs, kafka, run, write};

const CONDA_PACKAGES: [&str; 4] =
    ["postgresql=18", "minio-server=2025.01.20.14.49.07", "kafkacat=1.7.1", "openssl=3"];
const PYTHON_PACKAGES: [&str; 3] = ["pyarrow==26.0.1", "fastavro==1.13.1", "boto3==1.44.5"];

/// Where everything is installed: `$HURTIG_SERVICES_CACHE`, or else `hurtig-services` in the user's
/// cache folder.
///
/// For root that is `/var/cache`. PostgreSQL refuses to run as root, and the user that it runs as
/// instead cannot see into root's home.
pub fn cache() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(folder) = variable("HURTIG_SERVICES_CACHE") {
        return std::path::absolute(folder).or_panic("find HURTIG_SERVICES_CACHE");
    }
    let caches = is_root()
        .then(|| PathBuf::from("/var/cache"))
        .or_else(|| variable("XDG_CACHE_HOME"))
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    caches.expect("there is no home folder; set HURTIG_SERVICES_CACHE").join("hurtig-services")
}

/// Installs now what would otherwise be installed on first use.
pub fn install_all() {
    thread::scope(|scope| {
        scope.spawn(|| {
            certificates();
            Prometheus::command();
        });
        scope.spawn(python_program);
        // One after the other, since Maven does not lock its repository.
        kafka::BROKER.class_path();
        hdfs::CLUSTER.class_path();
        flink::CLIENT.class_path();
    });
}

pub(crate) fn is_root() -> bool {
    fs::metadata("/proc/self").or_panic("read /proc, which the servers need").uid() == 0
}

/// The folder that `fill` has filled, now or earlier. Another `recipe` gets another folder.
pub(crate) fn installed(name: &str, recipe: impl Hash, fill: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    let folder = cache().join(format!("{name}-{:016x}", hasher.finish()));
    let complete = folder.join("complete");
    if complete.exists() {
        return folder;
    }
    let doing = format!("install into {} (HURTIG_SERVICES_CACHE moves it)", folder.display());
    fs::create_dir_all(cache()).or_panic(&doing);
    let lock = File::create(folder.with_extension("lock")).or_panic(&doing);
    lock.lock().or_panic(&doing);
    if !complete.exists() {
        eprintln!("Installing {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder).or_panic(&doing);
        }
        fs::create_dir(&folder).or_panic(&doing);
        fill(&folder);
        write(&complete, "");
    }
    folder
}

/// A program that the user must have installed.
pub(crate) fn required(program: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&path).map(|folder| folder.join(program));
    candidates.find(|candidate| candidate.is_file()).unwrap_or_else(|| {
        panic!(
            "`{program}` is not on the PATH; the test servers need micromamba, python3, Maven and \
             a JDK of version 17 or later"
        )
    })
}

/// A program from conda-forge.
pub(crate) fn conda_program(name: &str) -> PathBuf {
    conda_environment("conda", &CONDA_PACKAGES).join(name)
}

/// The folder with the programs of these packages from conda-forge.
pub(crate) fn conda_environment(name: &str, packages: &[&str]) -> PathBuf {
    let folder = installed(name, packages, |folder| {
        run(Command::new(required("micromamba"))
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"])
            .arg("--prefix")
            .arg(folder.join("env"))
            .args(packages));
    });
    folder.join("env/bin")
}

pub(crate) fn python_program() -> PathBuf {
    let folder = installed("python", PYTHON_PACKAGES, |folder| {
        run(Command::new(required("python3")).args(["-m", "venv"]).arg(folder));
        run(Command::new(folder.join("bin/pip"))
            .args(["install", "--quiet", "--no-compile", "--disable-pip-version-check"])
            .args(PYTHON_PACKAGES));
    });
    folder.join("bin/python")
}
