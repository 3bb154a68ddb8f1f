//! Requests to a job's monitor.
//!
//! The token goes to the given address alone: no redirect is followed, and a proxy is used only where
//! TLS hides the token from it.

use std::{
    env, thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use ureq::{
    Agent, Proxy,
    http::{Method, Request, StatusCode, header},
    tls::{RootCerts, TlsConfig},
};

use super::{target::Target, units};
use crate::{Failure, Result, failure::Exit};

const TOKEN_VARIABLE: &str = "HURTIG_WEB_TOKEN";
/// A monitor answers from snapshots, so it is this slow only if its process hangs.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: u64 = 64 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Client {
    agent: Agent,
    url: String,
    token: Option<String>,
    timeout: Duration,
}

/// Why a request has no result.
pub(super) enum Fault {
    /// The connection was refused or closed, as it is once the process has ended.
    Gone(Failure),
    /// The monitor has answered with an error.
    Refused(Failure),
    Other(Failure),
}

#[derive(Deserialize)]
struct Refusal {
    errors: Vec<String>,
}

impl From<Fault> for Failure {
    fn from((Fault::Gone(own) | Fault::Refused(own) | Fault::Other(own)): Fault) -> Self {
        own
    }
}

impl Client {
    pub(super) fn new(target: &Target) -> Result<Self> {
        let (address, timeout) = (target.address()?, target.timeout()?);
        let may_use_proxy = address.url.starts_with("https:") && !address.is_loopback;
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .proxy(may_use_proxy.then(Proxy::try_from_env).flatten())
            .timeout_global(Some(timeout.min(REQUEST_TIMEOUT)))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .build();
        Ok(Self { agent: config.new_agent(), url: address.url, token: token()?, timeout })
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> std::result::Result<T, Fault> {
        self.ask(Method::GET, path, None)
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> std::result::Result<T, Fault> {
        let (status, reply) = self.send(method, path, body).map_err(|error| self.lost(&error))?;
        let url = &self.url;
        let refusal = serde_json::from_slice(&reply).map(|own: Refusal| own.errors.join("; "));
        let (exit, message) = match (status, refusal) {
            _ if status.is_success() => {
                let reply = if reply.is_empty() { &b"null"[..] } else { &reply };
                return serde_json::from_slice(reply).map_err(|_| Fault::Other(self.strange()));
            }
            (StatusCode::UNAUTHORIZED, _) if self.token.is_some() => {
                (Exit::Failed, format!("{url} does not accept the token in {TOKEN_VARIABLE}"))
            }
            (StatusCode::UNAUTHORIZED, _) => {
                (Exit::Failed, format!("{url} needs a token; put it in {TOKEN_VARIABLE}"))
            }
            (StatusCode::FORBIDDEN, Ok(why)) => (Exit::Failed, self.without_token(why)),
            (_, Ok(why)) => {
                return Err(Fault::Refused(Exit::Failed.because(self.without_token(why))));
            }
            _ if status.is_redirection() => (
                Exit::Unreachable,
                format!(
                    "{url} answers with a redirect, which is not followed; give the job's own address"
                ),
            ),
            _ => (Exit::Unreachable, format!("{url} answers {status}, and not as a job does")),
        };
        Err(Fault::Other(exit.because(message)))
    }

    /// Repeats a question until it has an answer, or gives up on `what` at the timeout.
    pub(super) fn wait_for<T>(
        &self,
        what: &str,
        mut answer: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            if let Some(answer) = answer()? {
                return Ok(answer);
            }
            let Some(left) = self.timeout.checked_sub(start.elapsed()) else {
                return Err(Exit::Failed.because(format!(
                    "gave up waiting for {what} after {}, and the request still stands; `hurtig status` shows what holds it up",
                    units::span(self.timeout.as_millis() as i64)
                )));
            };
            thread::sleep(pause.min(left));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The failure for a reply of the wrong shape.
    pub(super) fn strange(&self) -> Failure {
        Exit::Unreachable.because(format!(
            "{} does not answer as a job of hurtig {} does; check the address",
            self.url,
            env!("CARGO_PKG_VERSION")
        ))
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> std::result::Result<(StatusCode, Vec<u8>), ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let mut reply = match body {
            Some(body) => {
                let request = request.header(header::CONTENT_TYPE, "application/json");
                self.agent.run(request.body(body.to_string())?)?
            }
            None => self.agent.run(request.body(())?)?,
        };
        Ok((reply.status(), reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?))
    }

    fn lost(&self, error: &ureq::Error) -> Fault {
        use std::io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
        let failure = |why| Exit::Unreachable.because(format!("cannot reach {}: {why}", self.url));
        match error {
            ureq::Error::Io(cause) if cause.kind() == ConnectionRefused => Fault::Gone(failure(
                "nothing listens there; start the job with `--web`, and give its address with `-m`"
                    .to_owned(),
            )),
            ureq::Error::Io(cause)
                if matches!(cause.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) =>
            {
                Fault::Gone(failure("the connection was closed".to_owned()))
            }
            ureq::Error::Io(cause) => Fault::Other(failure(cause.to_string())),
            ureq::Error::Timeout(_) => Fault::Other(failure(format!(
                "no answer within {}",
                units::span(self.timeout.min(REQUEST_TIMEOUT).as_millis() as i64)
            ))),
            other => Fault::Other(failure(other.to_string())),
        }
    }

    /// A gateway may quote the request in its error.
    fn without_token(&self, text: String) -> String {
        self.token.as_ref().map(|token| text.replace(token, "******")).unwrap_or(text)
    }
}

/// A token from a file often ends in a line break.
fn token() -> Result<Option<String>> {
    let token = env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    let token = token.to_string_lossy().trim().to_owned();
    if !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(Exit::Misuse.because(format!("{TOKEN_VARIABLE} must be one line of ASCII")));
    }
    Ok(Some(token).filter(|token| !token.is_empty()))
}
