//! The page's static files, which are in `monitor/page`.

use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};

use super::{
    call::Call,
    reply::{self, Refusal, Reply},
    routes::Route,
};

/// The page may load and ask nothing but this server, run no inline code, and turn no string into
/// markup. No other page may frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "api.js",
    "dom.js",
    "figures.js",
    "format.js",
    "histogram.js",
    "icon.svg",
    "index.html",
    "json.js",
    "layout.js",
    "main.js",
    "poll.js",
    "store.js",
    "styles/base.css",
    "styles/graph.css",
    "styles/overview.css",
    "styles/panels.css",
    "vendor/dagre.LICENSE",
    "vendor/dagre.js",
    "vendor/preact.LICENSE",
    "vendor/preact.js",
    "views/accumulators.js",
    "views/actions.js",
    "views/app.js",
    "views/charts.js",
    "views/checkpoints.js",
    "views/config.js",
    "views/failures.js",
    "views/graph.js",
    "views/header.js",
    "views/instances.js",
    "views/lookup.js",
    "views/metrics.js",
    "views/operator.js",
    "views/state.js",
    "views/tabs.js",
    "views/totals.js",
    "views/verdict.js",
    "views/watermarks.js",
    "views/widgets.js",
];

/// The page is at `/`, and the rest under `/page`.
pub(super) const ROUTES: &[Route] =
    &[("GET", "", file), ("GET", "/page/{name}", file), ("GET", "/page/{folder}/{name}", file)];

fn file(call: &Call) -> Reply {
    let path = call.uri.path();
    let name = path.strip_prefix("/page/").unwrap_or("index.html");
    let found = FILES.iter().find(|(own, _)| *own == name);
    let &(_, content) = found.ok_or_else(|| Refusal::not_found(format!("Not found: {path}")))?;
    let mut response = reply::text(media_type(name), content.to_owned())?;
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    Ok(response)
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}
