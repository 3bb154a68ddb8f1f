//! A request as a handler sees it. Handlers are plain functions, which may block.

use std::{future::poll_fn, pin::Pin, str::FromStr, sync::Arc};

use hyper::{
    StatusCode, Uri,
    body::{Body, Incoming},
};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::{
    MAX_THREADS, Request,
    connections::PATIENCE,
    flink::Triggers,
    reply::{Refusal, Reply},
    routes,
};
use crate::monitor::Subject;

const MAX_BODY_BYTES: u64 = 64 << 10;

/// How many requests may wait for the job at once. The pool has as many threads again for the others.
pub(super) const MAX_QUESTIONS: usize = 16;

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

    /// Waits until the handlers that are running have returned.
    pub(super) async fn settle(&self) {
        drop(self.threads.acquire_many(MAX_THREADS as u32).await);
    }
}

pub(super) struct Call {
    pub(super) shared: Arc<Shared>,
    pub(super) uri: Uri,
    /// That of its route.
    pattern: &'static str,
    query: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Call {
    pub(super) async fn answer(shared: Arc<Shared>, request: Request) -> Reply {
        let (process, uri) = (shared.subject.config().process_index(), request.uri().clone());
        let (_, pattern, handler) = routes::find(process, request.method(), uri.path())?;
        let body = timeout(PATIENCE, read_body(request.into_body())).await.map_err(|_| {
            let problem = format!("the body has not arrived within {PATIENCE:?}");
            Refusal::new(StatusCode::REQUEST_TIMEOUT, problem)
        })??;
        // The pool's own queue has no bound, and keeps the calls of closed connections.
        let thread =
            Arc::clone(&shared.threads).acquire_owned().await.map_err(Refusal::internal)?;
        let call = Self { shared, pattern, query: query(&uri), uri, body };
        spawn_blocking(move || (handler(&call), thread).0).await.map_err(Refusal::internal)?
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
        let text = routes::part(self.pattern, self.uri.path(), name);
        parse("path", name, &percent_decode_str(text).decode_utf8_lossy())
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

fn query(uri: &Uri) -> Vec<(String, String)> {
    let decode =
        |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into();
    let pairs = uri.query().into_iter().flat_map(|query| query.split('&'));
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}

async fn read_body(mut body: Incoming) -> Result<Vec<u8>, Refusal> {
    let (announced, mut bytes) = (body.size_hint().lower(), Vec::new());
    while announced.max(bytes.len() as u64) <= MAX_BODY_BYTES {
        let frame = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await;
        let Some(frame) = frame else { return Ok(bytes) };
        let frame = frame.map_err(|why| Refusal::bad(format!("cannot read the body: {why}")))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
    let problem = format!("the body is over {} KiB, which is the limit", MAX_BODY_BYTES >> 10);
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, problem))
}

fn parse<T: FromStr>(place: &str, name: &str, text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|_| {
        Refusal::bad(format!("`{text}` is no value for the {place} parameter `{name}`"))
    })
}
