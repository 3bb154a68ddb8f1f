//! A private certificate authority for the servers' TLS.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::install::{conda_program, installed};
use crate::{OrPanic, run};

const NEW: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650";
const SIGNED: &str = "-CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE \
                      -addext subjectAltName=IP:127.0.0.1,DNS:localhost";

/// PEM files. The keys are PKCS #8, without a password.
#[derive(Clone, Debug)]
pub struct Certificates {
    /// The authority that has signed the server's and the client's certificates.
    pub ca: PathBuf,
    /// An authority that has signed neither.
    pub other_ca: PathBuf,
    /// The servers' certificate, for `127.0.0.1` and `localhost`.
    pub server: PathBuf,
    /// Its key.
    pub server_key: PathBuf,
    /// A certificate for clients, with the common name `client`.
    pub client: PathBuf,
    /// Its key.
    pub client_key: PathBuf,
}

/// The certificates that all servers use, generated once on each machine.
pub fn certificates() -> Certificates {
    let folder = installed("certificates", (NEW, SIGNED), |folder| {
        for (name, signer) in [("ca", ""), ("other-ca", ""), ("server", SIGNED), ("client", SIGNED)]
        {
            generate(folder, name, signer);
        }
        for key in ["ca.key", "other-ca.key"] {
            fs::remove_file(folder.join(key)).or_panic("remove an authority's key");
        }
    });
    Certificates {
        ca: folder.join("ca.pem"),
        other_ca: folder.join("other-ca.pem"),
        server: folder.join("server.pem"),
        server_key: folder.join("server.key"),
        client: folder.join("client.pem"),
        client_key: folder.join("client.key"),
    }
}

fn generate(folder: &Path, name: &str, signer: &str) {
    let arguments = format!("{NEW} {signer} -subj /CN={name} -keyout {name}.key -out {name}.pem");
    let mut openssl = Command::new(conda_program("openssl"));
    run(openssl.args(arguments.split_whitespace()).current_dir(folder));
}
