//! A request as a handler sees it. Handlers are plain functions, which may block.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use axum::{
    RequestExt, Router,
    body::{Bytes, HttpBody, to_bytes},
    extract::{Path, Query, Request, State},
    http::StatusCode,
    routing::{MethodFilter, MethodRouter, on},
};
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::{
    connections::PATIENCE,
    flink::Triggers,
    reply::{Refusal, Reply},
};
use crate::monitor::Subject;

const MAX_BODY_BYTES: usize = 64 << 10;

/// How many requests may wait for the job at once. The pool has as many threads again for the others.
pub(super) const MAX_QUESTIONS: usize = 16;

pub(super) type Routes = Router<Arc<Shared>>;
type Handler = fn(&Call) -> Reply;

/// What outlives a request.
pub(super) struct Shared {
    pub(super) subject: Arc<dyn Subject>,
    pub(super) triggers: Arc<Triggers>,
    questions: Semaphore,
}

impl Shared {
    pub(super) fn new(subject: Arc<dyn Subject>) -> Self {
        Self { subject, triggers: Arc::default(), questions: Semaphore::new(MAX_QUESTIONS) }
    }
}

pub(super) fn get(handler: Handler) -> MethodRouter<Arc<Shared>> {
    route(MethodFilter::GET, handler)
}

pub(super) fn post(handler: Handler) -> MethodRouter<Arc<Shared>> {
    route(MethodFilter::POST, handler)
}

pub(super) fn patch(handler: Handler) -> MethodRouter<Arc<Shared>> {
    route(MethodFilter::PATCH, handler)
}

fn route(method: MethodFilter, handler: Handler) -> MethodRouter<Arc<Shared>> {
    on(method, move |State(shared), request: Request| async move {
        let reply = async {
            let call = Call::read(shared, request).await?;
            spawn_blocking(move || handler(&call)).await.map_err(Refusal::internal)?
        };
        reply.await.unwrap_or_else(Into::into)
    })
}

pub(super) struct Call {
    pub(super) shared: Arc<Shared>,
    path: HashMap<String, String>,
    query: Vec<(String, String)>,
    body: Bytes,
}

impl Call {
    async fn read(shared: Arc<Shared>, mut request: Request) -> Result<Self, Refusal> {
        let Path(path) = request.extract_parts().await.map_err(Refusal::bad)?;
        let Query(query) = request.extract_parts().await.map_err(Refusal::bad)?;
        let limit = MAX_BODY_BYTES >> 10;
        if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
            let problem = format!("the body is over {limit} KiB, which is the limit");
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, problem));
        }
        let body = timeout(PATIENCE, to_bytes(request.into_body(), MAX_BODY_BYTES))
            .await
            .map_err(|_| {
                let problem = format!("the body has not arrived within {PATIENCE:?}");
                Refusal::new(StatusCode::REQUEST_TIMEOUT, problem)
            })?
            .map_err(|why| {
                Refusal::bad(format!("cannot read a body of up to {limit} KiB: {why}"))
            })?;
        Ok(Self { shared, path, query, body })
    }

    pub(super) fn subject(&self) -> &dyn Subject {
        &*self.shared.subject
    }

    /// Runs what waits for the job.
    pub(super) fn ask<T>(&self, ask: impl FnOnce(&dyn Subject) -> T) -> Result<T, Refusal> {
        let _turn = self.shared.questions.try_acquire().map_err(|_| {
            Refusal::busy(format!("{MAX_QUESTIONS} requests are waiting for the job already"))
        })?;
        Ok(ask(self.subject()))
    }

    /// The part of the path that the route has `{name}` for.
    pub(super) fn part<T: FromStr>(&self, name: &str) -> Result<T, Refusal> {
        parse("path", name, &self.path[name])
    }

    pub(super) fn parameter<T: FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        self.values(name).next().map(|text| parse("query", name, text)).transpose()
    }

    /// A parameter whose values are separated by commas. It may be repeated too.
    pub(super) fn list<T: FromStr>(&self, name: &str) -> Result<Vec<T>, Refusal> {
        let items = self.values(name).flat_map(|text| text.split(',')).map(str::trim);
        items.filter(|item| !item.is_empty()).map(|item| parse("query", name, item)).collect()
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// As in Flink, no body counts as `{}`.
    pub(super) fn body<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let text = match self.body.trim_ascii() {
            [] => b"{}",
            text @ [b'{', ..] => text,
            _ => return Err(Refusal::bad("the body is not a JSON object")),
        };
        serde_json::from_slice(text)
            .map_err(|why| Refusal::bad(format!("the body is wrong: {why}")))
    }
}

fn parse<T: FromStr>(place: &str, name: &str, text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|_| {
        Refusal::bad(format!("`{text}` is no value for the {place} parameter `{name}`"))
    })
}
