//! A folder of a real store, and the store's own client.

use std::{
    fs,
    process::Command,
    sync::{Arc, LazyLock},
};

use hurtig::{Config, Environment, storage::Location};
use xtask::{Hdfs, S3, Server};

use crate::support::*;

static SHARED_S3: LazyLock<Arc<S3>> = LazyLock::new(|| S3::start().into());
static SHARED_HDFS: LazyLock<Arc<Hdfs>> = LazyLock::new(|| Hdfs::start().into());

const COPY: &str = "
import boto3, pathlib, sys
verb, bucket, prefix, folder = sys.argv[1:]
s3, folder = boto3.resource('s3').Bucket(bucket), pathlib.Path(folder)
if verb == 'put':
    s3.put_object(Key=prefix + '/')
    for file in filter(pathlib.Path.is_file, folder.rglob('*')):
        s3.put_object(Key=f'{prefix}/{file.relative_to(folder)}', Body=file.read_bytes())
else:
    for item in s3.objects.filter(Prefix=prefix + '/'):
        file = folder / item.key.removeprefix(prefix + '/')
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(item.get()['Body'].read())
";

pub(super) struct Store {
    kind: Kind,
    folder: &'static str,
}

enum Kind {
    S3(Arc<S3>),
    Hdfs(Arc<Hdfs>),
}

impl Store {
    pub(super) fn s3(folder: &'static str) -> Self {
        Self { kind: Kind::S3(Arc::clone(&SHARED_S3)), folder }
    }

    pub(super) fn hdfs(folder: &'static str) -> Self {
        Self { kind: Kind::Hdfs(Arc::clone(&SHARED_HDFS)), folder }
    }

    /// For a test that disturbs the server.
    pub(super) fn own_s3() -> Self {
        Self { kind: Kind::S3(S3::start().into()), folder: "own" }
    }

    pub(super) fn own_hdfs() -> Self {
        Self { kind: Kind::Hdfs(Hdfs::start().into()), folder: "own" }
    }

    pub(super) fn server(&self) -> &Server {
        match &self.kind {
            Kind::S3(s3) => s3,
            Kind::Hdfs(hdfs) => hdfs,
        }
    }

    pub(super) fn address(&self, name: &str) -> String {
        match &self.kind {
            Kind::S3(_) => format!("s3://{}/{}/{name}", S3::BUCKET, self.folder),
            Kind::Hdfs(hdfs) => format!("{}/{}/{name}", hdfs.url(), self.folder),
        }
    }

    pub(super) fn config(&self, settings: &[(&str, &str)]) -> Config {
        let mut config = Config::new();
        if let Kind::S3(s3) = &self.kind {
            config.set("s3.endpoint", &s3.endpoint()).unwrap();
            config.set("s3.access-key", S3::ACCESS_KEY).unwrap();
            config.set("s3.secret-key", S3::SECRET_KEY).unwrap();
        }
        settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
        config
    }

    pub(super) fn environment(&self, parallelism: usize, settings: &[(&str, &str)]) -> Environment {
        let env = Environment::with_config(self.config(settings));
        env.set_parallelism(parallelism);
        env
    }

    pub(super) fn location(&self, name: &str) -> Location {
        Location::new(self.address(name), &self.config(&[])).unwrap()
    }

    /// An example, which finds S3 through its environment.
    pub(super) fn command(&self, example: &str, arguments: &[&str]) -> Command {
        let mut command = command(example, arguments);
        if let Kind::S3(s3) = &self.kind {
            command
                .envs(s3.variables())
                .env_remove("AWS_ALLOW_HTTP")
                .env_remove("AWS_SESSION_TOKEN");
        }
        command
    }

    /// Copies a local folder there, with the store's own client.
    pub(super) fn upload(&self, local: &str, name: &str) {
        match &self.kind {
            Kind::S3(s3) => self.copy(s3, "put", name, local),
            Kind::Hdfs(hdfs) => {
                self.location(".parent").write(b"").unwrap();
                xtask::run(hdfs.shell().args(["-put", local, &self.address(name)]));
            }
        }
    }

    /// Copies a folder from there into `all`, with the store's own client.
    pub(super) fn download(&self, name: &str) -> Scratch {
        let scratch = Scratch::new();
        match &self.kind {
            Kind::S3(s3) => self.copy(s3, "get", name, &scratch.path("all")),
            Kind::Hdfs(hdfs) => {
                xtask::run(hdfs.shell().args(["-get", &self.address(name), &scratch.path("all")]));
            }
        }
        fs::create_dir_all(scratch.path("all")).unwrap();
        scratch
    }

    fn copy(&self, s3: &S3, verb: &str, name: &str, local: &str) {
        let prefix = format!("{}/{name}", self.folder);
        xtask::run(s3.python().args(["-c", COPY, verb, S3::BUCKET, &prefix, local]));
    }

    /// The names of the files under a folder that are not hidden.
    pub(super) fn visible(&self, name: &str) -> Vec<String> {
        let (files, start) = (self.location(name).files().unwrap(), self.address(name).len() + 1);
        let names = files.iter().map(|file| file.location().to_string()[start..].to_owned());
        names.filter(|name| !name.split('/').any(|part| part.starts_with('.'))).collect()
    }
}
