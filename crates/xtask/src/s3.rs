//! S3, as MinIO serves it.

use std::fs;
use std::ops::Deref;
use std::process::Command;
use std::sync::Arc;

use crate::install::conda_program;
use crate::port::Port;
use crate::server::{Folder, Launch};
use crate::{OrPanic, Server, python};

/// A server with one empty bucket, reached over plain HTTP with the bucket in the path.
///
/// It has conditional puts, multipart uploads, copies and consistent listings.
#[derive(Debug)]
pub struct S3 {
    server: Server,
    port: Arc<Port>,
}

impl S3 {
    /// The bucket that exists from the start.
    pub const BUCKET: &str = "bucket";
    /// The id of the only key.
    pub const ACCESS_KEY: &str = "tester";
    /// Its secret.
    pub const SECRET_KEY: &str = "s3-secret-key-91c4";
    /// The region to sign for.
    pub const REGION: &str = "us-east-1";

    /// Starts a server, and waits until it serves.
    pub fn start() -> Self {
        let port = Arc::new(Port::free());
        let mut command = Command::new(conda_program("minio"));
        command.args(["server", "--quiet", "--address", &port.to_string(), "data"]).envs([
            ("MINIO_ROOT_USER", Self::ACCESS_KEY),
            ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
            ("MINIO_CALLHOME_ENABLE", "off"),
            // Keeps it from setting gigabytes aside.
            ("MINIO_CI_CD", "on"),
        ]);
        let folder = Folder::new("s3");
        let bucket = folder.path().join("data").join(Self::BUCKET);
        fs::create_dir_all(bucket).or_panic("create a bucket");
        let probe = Arc::clone(&port);
        let is_ready = move || {
            let answer = probe.ask("GET /minio/health/cluster HTTP/1.0\r\n\r\n");
            answer.is_ok_and(|answer| answer.starts_with("HTTP/1.0 200"))
        };
        Self { server: Server::start(folder, Launch::new(command, is_ready)), port }
    }

    /// `127.0.0.1:port`.
    pub fn address(&self) -> String {
        self.port.to_string()
    }

    /// `http://127.0.0.1:port`.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.port)
    }

    /// The environment variables that lead a client to this server, with its keys.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_ACCESS_KEY_ID", Self::ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET_KEY.into()),
            ("AWS_REGION", Self::REGION.into()),
            ("AWS_DEFAULT_REGION", Self::REGION.into()),
            ("AWS_ALLOW_HTTP", "true".into()),
        ]
    }

    /// A [`python`] in which `boto3.client("s3")` reaches this server.
    pub fn python(&self) -> Command {
        let mut command = python();
        command.envs(self.variables()).env("AWS_ENDPOINT_URL_S3", self.endpoint());
        command.env_remove("AWS_PROFILE").env_remove("AWS_SESSION_TOKEN");
        command
    }
}

impl Deref for S3 {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
