//! Which handler a request is for.
//!
//! A framework's router would be a dozen more crates in every job's build, and these routes need
//! nothing but names for the parts of a path.

use hyper::{Method, StatusCode};

use super::{
    call::Call,
    flink, own, page,
    reply::{Refusal, Reply},
};

/// A method, a pattern in which `{name}` stands for one part of the path, and the handler. Of two
/// patterns that match, the first counts.
pub(super) type Route = (&'static str, &'static str, fn(&Call) -> Reply);

/// `process` is the index of this one.
pub(super) fn find(process: usize, method: &Method, path: &str) -> Result<Route, Refusal> {
    // Flink takes `/jobs/` for `/jobs`.
    let path = path.strip_suffix('/').unwrap_or(path);
    let (tables, rest): (&[_], _) = match path.strip_prefix("/v1") {
        _ if process > 0 => (&[own::PROBES, own::OF_FOLLOWERS], path),
        Some(rest) => (&[flink::ROUTES], rest),
        None => (&[own::PROBES, own::ROUTES, flink::ROUTES, page::ROUTES], path),
    };
    let routes = || tables.iter().copied().flatten();
    let Some((_, pattern, _)) = routes().find(|(_, pattern, _)| matches(pattern, rest)) else {
        return Err(Refusal::not_found(match process {
            0 => format!("Not found: {path}"),
            _ => "only process 0 shows the job; the others serve `/health` and `/ready`".into(),
        }));
    };
    let routes = || routes().filter(|route| route.1 == *pattern);
    let wanted = if method == Method::HEAD { "GET" } else { method.as_str() };
    routes().find(|route| route.0 == wanted).copied().ok_or_else(|| {
        let allowed = Vec::from_iter(routes().map(|route| route.0)).join(", ");
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes no {method}"))
            .with_header("allow", allowed)
    })
}

fn matches(pattern: &str, path: &str) -> bool {
    let mut parts = path.split('/');
    let fits = |wanted: &str| {
        parts.next().is_some_and(|own| own == wanted || wanted.starts_with('{') && !own.is_empty())
    };
    pattern.split('/').all(fits) && parts.next().is_none()
}

/// What a path that matches has for `{name}`. It may have a prefix that the pattern lacks.
pub(super) fn part<'a>(pattern: &str, path: &'a str, name: &str) -> &'a str {
    let mut pairs = pattern.rsplit('/').zip(path.trim_end_matches('/').rsplit('/'));
    let found = pairs.find(|(wanted, _)| *wanted == format!("{{{name}}}"));
    found.expect("the route has this part").1
}
