//! PostgreSQL, with passwords and TLS.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::install::{conda_program, is_root};
use crate::port::Port;
use crate::server::{Folder, Launch};
use crate::{OrPanic, Server, certificates, psql, run, run_with_input, write};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

const SETTINGS: [(&str, &str); 6] = [
    ("listen_addresses", "127.0.0.1"),
    ("unix_socket_directories", ""),
    ("ssl", "on"),
    ("ssl_cert_file", "../server.pem"),
    ("ssl_key_file", "../server.key"),
    // In the data folder, so that a kill leaves nothing elsewhere.
    ("dynamic_shared_memory_type", "mmap"),
];

/// A server in UTF-8 and UTC that asks for a password (SCRAM), with or without TLS.
#[derive(Debug)]
pub struct Postgres {
    server: Server,
    port: Port,
}

impl Postgres {
    /// The superuser.
    pub const USER: &str = "tester";
    /// That user's password.
    pub const PASSWORD: &str = "postgres-password-5be2";
    /// The database that exists from the start.
    pub const DATABASE: &str = "postgres";

    /// Starts a server, and waits until it serves.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// As [`start`](Self::start), with further settings, such as `("ssl", "off")`.
    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        let user = is_root().then_some(NOBODY);
        let folder = Folder::new("postgres");
        initialize(&folder, user);

        let port = Port::free();
        let number = port.number.to_string();
        let mut command = Command::new(conda_program("postgres"));
        command.args(["-D", "data", "-p", &number]);
        command
            .args(SETTINGS.iter().chain(settings).map(|(key, value)| format!("--{key}={value}")));
        let is_ready = move || {
            let mut probe = Command::new(conda_program("pg_isready"));
            probe.args(["-q", "-h", "127.0.0.1", "-p", &number, "-U", Self::USER]);
            probe.status().or_panic("run pg_isready").success()
        };
        // On SIGQUIT it ends its children and frees its shared memory.
        let launch = Launch { user, last_signal: "QUIT", ..Launch::new(command, is_ready) };
        Self { server: Server::start(folder, launch), port }
    }

    /// `127.0.0.1:port`.
    pub fn address(&self) -> String {
        self.port.to_string()
    }

    /// The port alone.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// `postgresql://user:password@127.0.0.1:port/database`.
    pub fn url(&self) -> String {
        format!("postgresql://{}:{}@{}/{}", Self::USER, Self::PASSWORD, self.port, Self::DATABASE)
    }

    /// The authority that clients must trust.
    pub fn ca_file(&self) -> PathBuf {
        certificates().ca
    }

    /// [`psql`], connected to this server.
    pub fn psql(&self) -> Command {
        let mut command = psql();
        command.args(["--dbname", &self.url()]);
        command
    }

    /// Runs statements through psql. Returns a line for each row, with `|` between its values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        run_with_input(&mut self.psql(), sql)
    }
}

fn initialize(folder: &Folder, user: Option<u32>) {
    let file = |name| folder.path().join(name);
    let tls_files = certificates();
    write(&file("password"), Postgres::PASSWORD);
    fs::copy(tls_files.server, file("server.pem")).or_panic("copy a certificate");
    fs::copy(tls_files.server_key, file("server.key")).or_panic("copy a key");

    let mut initdb = Command::new(conda_program("initdb"));
    initdb.args(["--pgdata=data", "--auth=scram-sha-256", "--pwfile=password", "--no-sync"]);
    initdb.args(["--encoding=UTF8", "--locale=C", "--username", Postgres::USER]);
    initdb.env("TZ", "UTC").current_dir(folder.path());
    if let Some(id) = user {
        for name in ["", "password", "server.pem", "server.key"] {
            chown(file(name), user, user).or_panic("hand a file to PostgreSQL's user");
        }
        initdb.uid(id).gid(id);
    }
    run(&mut initdb);
}

impl Deref for Postgres {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
