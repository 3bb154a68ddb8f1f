//! A request as a handler sees it. Handlers are plain functions, which may block.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use axum::{
    RequestExt, Router,
    body::{Body, HttpBody},
    extract::{Path, Query, Request, State},
    http::StatusCode,
    routing::{MethodFilter, MethodRouter, on},
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::{
    MAX_THREADS,
    connections::PATIENCE,
    flink::Triggers,
    reply::{Refusal, Reply},
};
use crate::monitor::Subject;

const MAX_BODY_BYTES: u64 = 64 << 10;

/// How many requests may wait for the job at once. The pool has as many threads again for the others.
pub(super) const MAX_QUESTIONS: usize = 16;

pub(super) type Routes = Router<Arc<Shared>>;
type Handler = fn(&Call) -> Reply;

/// What outlives a request.
pub(super) struct Shared {
    pub(super) subject: Arc<dyn Subject>,
    pub(super) triggers: Arc<Triggers>,
    questions: Semaphore,
    threads: Arc<Semaphore>,
}

impl Shared {
    pub(super) fn new(subject: Arc<dyn Subject>) -> Self {
        let (questions, threads) = (Semaphore::new(MAX_QUESTIONS), Semaphore::new(MAX_THREADS));
        Self { subject, triggers: Arc::default(), questions, threads: threads.into() }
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
            // The pool's own queue has no bound, and keeps the calls of closed connections.
            let threads = Arc::clone(&call.shared.threads);
            let thread = threads.acquire_owned().await.map_err(Refusal::internal)?;
            let answer = move || (handler(&call), thread).0;
            spawn_blocking(answer).await.map_err(Refusal::internal)?
        };
        reply.await.unwrap_or_else(Into::into)
    })
}

pub(super) struct Call {
    pub(super) shared: Arc<Shared>,
    path: HashMap<String, String>,
    query: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Call {
    async fn read(shared: Arc<Shared>, mut request: Request) -> Result<Self, Refusal> {
        let Path(path) = request.extract_parts().await.map_err(Refusal::bad)?;
        let Query(query) = request.extract_parts().await.map_err(Refusal::bad)?;
        let body = timeout(PATIENCE, read_body(request.into_body())).await.map_err(|_| {
            let problem = format!("the body has not arrived within {PATIENCE:?}");
            Refusal::new(StatusCode::REQUEST_TIMEOUT, problem)
        })??;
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

async fn read_body(body: Body) -> Result<Vec<u8>, Refusal> {
    let (announced, mut bytes) = (body.size_hint().lower(), Vec::new());
    let mut chunks = body.into_data_stream();
    while announced.max(bytes.len() as u64) <= MAX_BODY_BYTES {
        let Some(chunk) = chunks.next().await else { return Ok(bytes) };
        bytes.extend(chunk.map_err(|why| Refusal::bad(format!("cannot read the body: {why}")))?);
    }
    let problem = format!("the body is over {} KiB, which is the limit", MAX_BODY_BYTES >> 10);
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, problem))
}

fn parse<T: FromStr>(place: &str, name: &str, text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|_| {
        Refusal::bad(format!("`{text}` is no value for the {place} parameter `{name}`"))
    })
}
