//! libpq's `sslmode`, on rustls.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Address, invalid};
use crate::Error;

/// Unlike in libpq, a server on another machine must by default prove who it is.
pub(super) fn configure(address: &Address) -> Result<(SslMode, MakeRustlsConnect), Error> {
    let authority = address.get("sslrootcert");
    let is_relaxed = address.is_local() && authority.is_none();
    let name = address.get("sslmode").unwrap_or(if is_relaxed { "prefer" } else { "verify-full" });
    let own_authority = authority.filter(|own| *own != "system");
    let (mode, roots) = match name {
        "disable" => (SslMode::Disable, None),
        "allow" | "prefer" => (SslMode::Prefer, None),
        "require" if authority.is_none() => (SslMode::Require, None),
        "require" | "verify-ca" if own_authority.is_none() => {
            return Err(invalid(format!(
                "anyone can get a certificate from the system's authorities, so `sslmode={name}` \
                 needs an `sslrootcert` of your own; or choose `verify-full`"
            )));
        }
        "require" | "verify-ca" | "verify-full" => (SslMode::Require, Some(roots(own_authority)?)),
        _ => {
            let modes = "`disable`, `allow`, `prefer`, `require`, `verify-ca` or `verify-full`";
            return Err(invalid(format!("`sslmode` must be {modes}")));
        }
    };
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Arc::new(Verifier { roots, checks_name: name == "verify-full", algorithms });
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("the provider has the default versions")
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match (address.get("sslcert"), address.get("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key);
            let key = key.map_err(|_| invalid("`sslkey` is not a PEM file with a plain key"))?;
            let config = builder.with_client_auth_cert(certificates(certificate)?, key);
            config.map_err(|cause| invalid("`sslkey` does not fit `sslcert`").caused_by(cause))?
        }
        _ => return Err(invalid("`sslcert` and `sslkey` go together")),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((mode, MakeRustlsConnect::new(config)))
}

/// Those in the file, or else the system's.
fn roots(file: Option<&str>) -> Result<RootCertStore, Error> {
    let system = || Ok(rustls_native_certs::load_native_certs().certs);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(file.map_or_else(system, certificates)?);
    Ok(roots)
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let problem = || invalid(format!("cannot read a PEM certificate from {file}"));
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let all = all.map_err(|cause| problem().caused_by(cause))?;
    if all.is_empty() { Err(problem()) } else { Ok(all) }
}

#[derive(Debug)]
struct Verifier {
    /// Without them, the connection is encrypted but the server may be anyone.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let (own, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&own, roots, chain, now, all)?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
