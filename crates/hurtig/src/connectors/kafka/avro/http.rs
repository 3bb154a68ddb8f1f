//! The way to a schema registry, and requests to it that are tried again.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use ureq::{
    Agent,
    http::{HeaderValue, Request, Uri},
    tls::{PemItem, RootCerts, TlsConfig, parse_pem},
};

use crate::{
    Error, ErrorKind, Secret, StopSignal,
    connectors::{errors::invalid, threads::aside},
};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const MAX_REPLY_BYTES: u64 = 8 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A server with the API of Confluent's Schema Registry.
#[derive(Clone)]
pub struct SchemaRegistry {
    /// Without any login.
    addresses: String,
    authorization: Option<Secret>,
    authority: Option<PathBuf>,
    patience: Duration,
}

impl SchemaRegistry {
    /// The one at `http://host:port` or `https://host:port/path`. Commas separate the addresses of
    /// one registry's servers. A `user:password@` before the first host is for [`Self::basic_auth`].
    pub fn new(addresses: &str) -> Self {
        let mut registry = Self {
            addresses: addresses.to_owned(),
            authorization: None,
            authority: None,
            patience: Duration::from_secs(60),
        };
        // A password may be typed without escapes, so all up to the last `@` is taken for it.
        if let Some((before, host)) = addresses.rsplit_once('@') {
            let (scheme, login) = before.split_once("://").unwrap_or(("", before));
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let [user, password] =
                [user, password].map(|own| percent_decode_str(own).decode_utf8_lossy());
            registry = registry.basic_auth(&user, password);
            registry.addresses = format!("{scheme}://{host}");
        }
        registry
    }

    /// Logs in with a name and a password, or an API key and its secret.
    #[doc(alias = "basic.auth.user.info")]
    #[must_use]
    pub fn basic_auth(self, user: &str, password: impl Into<Secret>) -> Self {
        let login = BASE64_STANDARD.encode(format!("{user}:{}", password.into().expose()));
        Self { authorization: Some(format!("Basic {login}").into()), ..self }
    }

    /// Trusts the authorities in this PEM file, and not those of the system.
    #[must_use]
    pub fn tls_authority(self, certificates: impl AsRef<Path>) -> Self {
        Self { authority: Some(certificates.as_ref().to_owned()), ..self }
    }

    /// How long a request is tried again before the job fails. The default is a minute.
    #[must_use]
    pub fn retry_for(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    fn roots(&self) -> Result<RootCerts, Error> {
        let Some(path) = &self.authority else { return Ok(RootCerts::PlatformVerifier) };
        let name = path.display();
        let pem =
            fs::read(path).map_err(|cause| Error::io(format!("cannot read {name}"), cause))?;
        let certificate =
            |item| if let Ok(PemItem::Certificate(own)) = item { Some(own) } else { None };
        match &*Vec::from_iter(parse_pem(&pem).filter_map(certificate)) {
            [] => Err(invalid(format!("{name} holds no certificate in PEM"))),
            certificates => Ok(RootCerts::new_with_certs(certificates)),
        }
    }
}

impl<S: AsRef<str>> From<S> for SchemaRegistry {
    fn from(addresses: S) -> Self {
        Self::new(addresses.as_ref())
    }
}

impl fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SchemaRegistry").field(&Secret::hide_in(&self.addresses)).finish()
    }
}

#[derive(Clone)]
pub(super) struct Client {
    agent: Agent,
    servers: Arc<[String]>,
    settings: SchemaRegistry,
    stop: StopSignal,
}

/// One that trying again would not change.
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) body: Vec<u8>,
}

impl Client {
    pub(super) fn new(settings: &SchemaRegistry, stop: StopSignal) -> Result<Self, Error> {
        let servers =
            settings.addresses.split(',').map(|own| own.trim().trim_end_matches('/').to_owned());
        let servers: Arc<[_]> = servers.collect();
        let is_valid =
            |own: Uri| matches!(own.scheme_str(), Some("http" | "https")) && own.query().is_none();
        if !servers.iter().all(|own| own.parse().is_ok_and(is_valid)) {
            // It is not shown, since what was meant for a password cannot be told.
            return Err(invalid(
                "the address of a schema registry must be like `http://host:8081` or `https://host`",
            ));
        }
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(REQUEST_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(settings.roots()?).build());
        Ok(Self { agent: config.build().new_agent(), servers, settings: settings.clone(), stop })
    }

    pub(super) fn name(&self) -> String {
        format!("the schema registry at {}", self.settings.addresses)
    }

    /// A GET, or with a body a POST. It waits, but not for long once the job is stopping.
    pub(super) fn request(&self, path: String, body: Option<String>) -> Result<Reply, Error> {
        let client = self.clone();
        aside("registry", move || client.persist(&path, body.as_deref()), || self.stop.is_set())
    }

    /// Registering a schema twice does no harm, so every request can be tried again.
    fn persist(&self, path: &str, body: Option<&str>) -> Result<Reply, Error> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let mut problem = String::new();
            for server in &*self.servers {
                problem = match self.once(&format!("{server}{path}"), body) {
                    Ok(Reply { status: status @ (408 | 429 | 500..), .. }) => {
                        format!("it answers with status {status}")
                    }
                    Ok(reply) => return Ok(reply),
                    Err(ureq::Error::BodyExceedsLimit(limit)) => {
                        return Err(invalid(format!("{} sent over {limit} bytes", self.name())));
                    }
                    Err(error) if is_of_tls(&error) => {
                        let (name, remedy) = (self.name(), "see `SchemaRegistry::tls_authority`");
                        return Err(invalid(format!("TLS to {name} failed: {error}; {remedy}")));
                    }
                    Err(error) => error.to_string(),
                };
            }
            let message = format!("cannot reach {}: {problem}", self.name());
            if start.elapsed() >= self.settings.patience || self.stop.is_set() {
                return Err(Error::new(ErrorKind::Io, message));
            } else if pause == FIRST_PAUSE {
                tracing::warn!("{message}; trying again");
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn once(&self, address: &str, body: Option<&str>) -> Result<Reply, ureq::Error> {
        let mut request = Request::get(address).header("Accept", MEDIA_TYPE);
        if let Some(secret) = &self.settings.authorization {
            let mut value = HeaderValue::from_str(secret.expose()).expect("Base64 is ASCII");
            value.set_sensitive(true);
            request = request.header("Authorization", value);
        }
        let mut response = match body {
            Some(body) => self
                .agent
                .run(request.method("POST").header("Content-Type", MEDIA_TYPE).body(body)?),
            None => self.agent.run(request.body(())?),
        }?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
        Ok(Reply { status: response.status().as_u16(), body })
    }
}

fn is_of_tls(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(cause) => cause.get_ref().is_some_and(|own| own.is::<rustls::Error>()),
        other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::Tls(_)),
    }
}
