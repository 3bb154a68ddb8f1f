//! Who may ask: the token, the host name and the web origin.
//!
//! A browser lets any site send requests to loopback, and adds a Basic password that it has kept. So
//! neither the address nor the token is enough. Checking the origin stops other sites, and checking
//! the host stops one that points its own name at this server in order to share its origin.

use std::{
    env,
    net::{IpAddr, SocketAddr},
};

use aws_lc_rs::{
    constant_time::verify_slices_are_equal,
    digest::{Digest, SHA256, digest},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{HeaderMap, Method, StatusCode, header::HeaderValue, http::uri::Authority};

use super::{Request, own::PROBES, reply::Refusal};
use crate::basics::{config::Config, error::Error};

const TOKEN_VARIABLE: &str = "HURTIG_WEB_TOKEN";

pub(super) struct Guard {
    /// Comparing digests takes a time that says nothing of the token, not even its length.
    token: Option<Digest>,
    /// In lower case. One that starts with `*` matches every name that ends with the rest.
    names: Vec<String>,
}

impl Guard {
    pub(super) fn new(config: &Config, addresses: &[SocketAddr]) -> Result<Self, Error> {
        let token = token()?;
        let mut ips = addresses.iter().map(SocketAddr::ip);
        if let Some(open) = ips.find(|ip| token.is_none() && !ip.to_canonical().is_loopback()) {
            return Err(Error::invalid(format!(
                "the monitor needs a token to listen on {open}, which is not loopback; set \
                 {TOKEN_VARIABLE} to a random secret, such as the output of `openssl rand -hex 32`"
            )));
        }
        let machine = gethostname::gethostname().to_string_lossy().into_owned();
        let configured = config.web_names().map(String::as_str);
        let names = ["localhost", "*.localhost", &machine].into_iter().chain(configured);
        Ok(Self { token, names: names.map(plain).collect() })
    }

    pub(super) fn admit(&self, request: &Request) -> Result<(), Refusal> {
        for host in request.headers().get_all("host") {
            self.check_host(host)?;
        }
        check_origin(request)?;
        let path = request.uri().path();
        let is_probe = PROBES.iter().any(|own| own.1 == path.strip_suffix('/').unwrap_or(path));
        if is_probe { Ok(()) } else { self.check_token(request) }
    }

    /// The port may be any, since it may have been forwarded. An IP address cannot be pointed elsewhere,
    /// and is what Kubernetes' probes and Prometheus' discovery send.
    fn check_host(&self, host: &HeaderValue) -> Result<(), Refusal> {
        let authority = Authority::try_from(host.as_bytes()).ok();
        let Some(authority) = authority.filter(|own| !own.as_str().contains('@')) else {
            return Err(Refusal::bad("the `Host` header is malformed"));
        };
        let name = plain(authority.host());
        let is_name = |own: &String| match own.strip_prefix('*') {
            Some(end) => name.ends_with(end),
            None => name == *own,
        };
        let is_address = |ip: IpAddr| self.token.is_some() || ip.to_canonical().is_loopback();
        if name.parse().is_ok_and(is_address) || self.names.iter().any(is_name) {
            return Ok(());
        }
        Err(Refusal::forbidden(format!(
            "`{name}` is a foreign host name; if it is the job's, list it in `rest.allowed-hosts`"
        )))
    }

    fn check_token(&self, request: &Request) -> Result<(), Refusal> {
        let Some(token) = &self.token else { return Ok(()) };
        let is_token = |given: &[u8]| {
            verify_slices_are_equal(digest(&SHA256, given).as_ref(), token.as_ref()).is_ok()
        };
        let problem = match header(request, "authorization").and_then(password) {
            Some(given) if is_token(&given) => return Ok(()),
            Some(_) => "the token is wrong",
            None => "a token is needed",
        };
        let remedy = format!("send the job's {TOKEN_VARIABLE} as `Authorization: Bearer TOKEN`");
        Err(Refusal::new(StatusCode::UNAUTHORIZED, format!("{problem}; {remedy}"))
            .with_header("www-authenticate", r#"Basic realm="hurtig", charset="UTF-8""#.into()))
    }
}

/// Space around it is dropped, since a secret that is made from a file often ends in a line break.
fn token() -> Result<Option<Digest>, Error> {
    let value = env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    match value.as_encoded_bytes().trim_ascii() {
        [] => Ok(None),
        token if token.iter().all(|byte| matches!(byte, b' '..=b'~')) => {
            Ok(Some(digest(&SHA256, token)))
        }
        _ => Err(Error::invalid(format!(
            "{TOKEN_VARIABLE} goes into a header, so it must be one line of printable ASCII"
        ))),
    }
}

/// A bearer token, or the password of any user, which is what a browser can ask for.
fn password(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, rest) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.trim().into()),
        "basic" => {
            let mut pair = BASE64_STANDARD.decode(rest.trim()).ok()?;
            Some(pair.split_off(memchr::memchr(b':', &pair)? + 1))
        }
        _ => None,
    }
}

/// No page can forge `Sec-Fetch-*`, and none can send `X-Forwarded-Host` to another origin without a
/// preflight, which is refused here. Either lets the page work behind a proxy that changes `Host`.
fn check_origin(request: &Request) -> Result<(), Refusal> {
    let has = |name, value| header(request, name) == Some(value);
    let is_own = if let Some(origin) = request.headers().get("origin") {
        let authority = origin.to_str().ok().and_then(|own| Some(own.split_once("://")?.1));
        let mut hosts = ["host", "x-forwarded-host"].map(|name| header(request, name)).into_iter();
        match header(request, "sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => hosts.any(|host| host.zip(authority).is_some_and(|(a, b)| is_same(a, b))),
        }
    } else {
        // A link from elsewhere may be followed. An image, a script or a frame may not be loaded.
        let is_link = request.method() == Method::GET && has("sec-fetch-dest", "document");
        is_link || !(has("sec-fetch-site", "cross-site") || has("sec-fetch-site", "same-site"))
    };
    is_own.then_some(()).ok_or_else(|| Refusal::forbidden("the request is from another web origin"))
}

/// Each proxy adds its own name to a forwarded host, after the first.
fn is_same(hosts: &str, origin: &str) -> bool {
    hosts.split(',').next().is_some_and(|host| host.trim().eq_ignore_ascii_case(origin))
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

fn plain(name: &str) -> String {
    name.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

/// Keeps browsers from caching a response, guessing its type, or giving it to another site.
pub(super) fn restrict(headers: &mut HeaderMap) {
    for (name, value) in [
        ("cache-control", "no-store"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
}
