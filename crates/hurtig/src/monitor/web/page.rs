//! The page's static files.

pub(super) fn routes() -> axum::Router {
    axum::Router::new()
}
