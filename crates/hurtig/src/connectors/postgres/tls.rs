//! libpq's `sslmode`, on rustls.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct,
    Error::InvalidCertificate,
    RootCertStore, SignatureScheme,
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
    let verifier = Arc::new(Verifier::new(roots, name == "verify-full"));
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
fn roots(file: Option<&str>) -> Result<Vec<CertificateDer<'static>>, Error> {
    file.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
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
    roots: Option<(RootCertStore, Vec<CertificateDer<'static>>)>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(roots: Option<Vec<CertificateDer<'static>>>, checks_name: bool) -> Self {
        let roots = roots.map(|given| {
            let mut anchors = RootCertStore::empty();
            anchors.add_parsable_certificates(given.iter().cloned());
            (anchors, given)
        });
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        Self { roots, checks_name, algorithms }
    }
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
        if let Some((anchors, given)) = &self.roots {
            let (own, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            match verify_server_cert_signed_by_trust_anchor(&own, anchors, chain, now, all) {
                // A self-signed one usually says that it is an authority, which rustls lets no server
                // be. Its dates have been checked by then, and have errors of their own.
                Err(InvalidCertificate(CertificateError::Other(_)))
                    if given.iter().any(|root| root == certificate) => {}
                outcome => outcome?,
            }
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// As `openssl req -x509` makes one: an authority too. It is for `db`, and for 2027.
    const SELF_SIGNED: &str = "\
-----BEGIN CERTIFICATE-----
MIIBfTCCASSgAwIBAgIUC+ux69tJM5ub9Vu3Xlt3ZhyxHWEwCgYIKoZIzj0EAwIw
DTELMAkGA1UEAwwCZGIwHhcNMjcwMTA0MTU0MjI2WhcNMjgwMTA0MTU0MjI2WjAN
MQswCQYDVQQDDAJkYjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABMZElH9COCao
0kHCbmQ+iHj80fxFsOJqKjMG917JEuCxdA0JagedIY6XymbNWCPFGPR3prSyewKY
sFJVOzXwXr2jYjBgMB0GA1UdDgQWBBQjpUWm6hBdE+1luDAY+ZBPqcMTjzAfBgNV
HSMEGDAWgBQjpUWm6hBdE+1luDAY+ZBPqcMTjzAPBgNVHRMBAf8EBTADAQH/MA0G
A1UdEQQGMASCAmRiMAoGCCqGSM49BAMCA0cAMEQCIBGmFFw+Wm/6F68UgwsS86V0
5JlN2P9F6YMtsVUBb2EOAiAaUHzacRO7/Utu0M2bgmqTtsz1hN04TIdNAeVUK8JI
lA==
-----END CERTIFICATE-----";

    #[test]
    fn a_self_signed_certificate_is_trusted_if_it_is_the_given_one() {
        let own = CertificateDer::from_pem_slice(SELF_SIGNED.as_bytes()).unwrap();
        let verifier = Verifier::new(Some(vec![own.clone()]), true);
        let verify = |certificate: &[u8], name: &str, seconds| {
            let now = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            let (certificate, name) = (certificate.into(), name.try_into().unwrap());
            let outcome = verifier.verify_server_cert(&certificate, &[], &name, &[], now);
            outcome.map_or_else(|error| error.to_string(), |_| "trusted".to_owned())
        };
        let in_2027 = 1_800_000_000;
        assert_eq!(verify(&own, "db", in_2027), "trusted");
        assert!(verify(&own, "other", in_2027).contains("not valid for name"));
        assert!(verify(&own, "db", 1_900_000_000).contains("expired"));
        let mut other = own.to_vec();
        other[150] ^= 1;
        assert!(verify(&other, "db", in_2027).contains("CaUsedAsEndEntity"));
    }
}
