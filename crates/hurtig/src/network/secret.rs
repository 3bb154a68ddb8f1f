//! From the cluster's secret to mutual TLS.
//!
//! Every process derives the same Ed25519 key from the secret, presents it as a raw public key
//! (RFC 7250), and accepts no other. So each side proves that it knows the secret without sending
//! it. Anyone who connects sees the public key and can test guesses against it, which is why the
//! secret must be long, and the derivation is slow.

use std::{env, num::NonZeroU32, sync::Arc};

use aws_lc_rs::pbkdf2;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, DistinguishedName,
    ServerConfig, ServerConnection, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{
        CryptoProvider,
        aws_lc_rs::{cipher_suite, default_provider, sign::any_eddsa_type},
        verify_tls13_signature_with_raw_key,
    },
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};

use crate::basics::error::Error;

pub(crate) const SECRET_VARIABLE: &str = "HURTIG_CLUSTER_SECRET";

const MIN_CHARACTERS: usize = 16;
const ITERATIONS: NonZeroU32 = NonZeroU32::new(50_000).expect("it is not zero");

/// An Ed25519 key in PKCS #8 is this, and then its 32 bytes (RFC 8410).
const KEY_PREFIX: [u8; 16] =
    [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// It has no `Debug`, so that it cannot be logged.
pub(crate) struct Secret(String);

pub(super) struct Tls {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

impl Secret {
    /// White space around it does not count, since a file of secrets usually ends in a line break.
    pub(crate) fn from_environment() -> Result<Self, Error> {
        let secret = env::var(SECRET_VARIABLE).unwrap_or_default().trim().to_owned();
        let problem = match secret.chars().count() {
            0 => "is not set".to_owned(),
            1..MIN_CHARACTERS => format!("has fewer than {MIN_CHARACTERS} characters"),
            _ => return Ok(Self(secret)),
        };
        Err(Error::invalid(format!(
            "{SECRET_VARIABLE} {problem}; give every process the same random secret, such as the \
             output of `openssl rand -hex 32`"
        )))
    }

    pub(crate) fn random() -> Result<Self, Error> {
        let mut bytes = [0; 16];
        aws_lc_rs::rand::fill(&mut bytes)
            .map_err(|_| Error::invalid("the system gives no random numbers"))?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    pub(super) fn tls(&self) -> Result<Tls, rustls::Error> {
        let mut seed = [0; 32];
        let (salt, secret) = (b"hurtig cluster key", self.0.as_bytes());
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, salt, secret, &mut seed);
        let key = any_eddsa_type(&[&KEY_PREFIX[..], &seed].concat().into())?;
        let public = key.public_key().expect("an Ed25519 key has one").to_vec();
        let certified = Arc::new(CertifiedKey::new(vec![public.clone().into()], key));
        let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256];
        let provider = Arc::new(CryptoProvider { cipher_suites, ..default_provider() });
        let verifier = Arc::new(SameKey { public, provider: Arc::clone(&provider) });

        let mut client = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                Arc::clone(&certified),
            )));
        (client.resumption, client.enable_sni) = (Resumption::disabled(), false);
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(certified)));
        server.send_tls13_tickets = 0;
        Ok(Tls { client: Arc::new(client), server: Arc::new(server) })
    }
}

impl Tls {
    pub(super) fn client(&self) -> Result<rustls::Connection, rustls::Error> {
        let unused = ServerName::try_from("hurtig").expect("a valid name");
        ClientConnection::new(Arc::clone(&self.client), unused).map(Into::into)
    }

    pub(super) fn server(&self) -> Result<rustls::Connection, rustls::Error> {
        ServerConnection::new(Arc::clone(&self.server)).map(Into::into)
    }
}

/// Whether a handshake failed because one side did not accept the other's key.
pub(super) fn is_other_secret(error: &std::io::Error) -> bool {
    matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(
            rustls::Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure)
                | rustls::Error::AlertReceived(rustls::AlertDescription::AccessDenied)
        )
    )
}

#[derive(Debug)]
struct SameKey {
    public: Vec<u8>,
    provider: Arc<CryptoProvider>,
}

impl SameKey {
    fn check(&self, presented: &CertificateDer<'_>) -> Result<(), rustls::Error> {
        let is_same = **presented == *self.public;
        is_same.then_some(()).ok_or(CertificateError::ApplicationVerificationFailure.into())
    }
}

/// The methods that both of rustls's verifiers have.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let key = SubjectPublicKeyInfoDer::from(&self.public[..]);
            let algorithms = &self.provider.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key, signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }

    verify_signatures!();
}
