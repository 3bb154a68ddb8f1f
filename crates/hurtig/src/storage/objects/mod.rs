//! The stores of the `object_store` library, made to block.
//!
//! Requests run on threads of their own, so the caller may be anywhere, also inside another runtime.

mod clients;

use std::{
    io::{self, Read},
    ops::Range,
    sync::{Arc, LazyLock, mpsc::sync_channel},
    time::Duration,
};

pub(super) use clients::connect;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart, path::Path,
};
use tokio::runtime::{Builder, Runtime};

use super::{
    bucket::{Object, Store, replaced},
    pending::Pending,
};
use crate::basics::secret::Secret;

/// A larger file is sent in parts of this size, of which S3 takes 10,000.
const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 3;

/// For a server that accepts a request and never answers. The HDFS client would wait for ever.
const TIMEOUT: Duration = Duration::from_secs(300);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("hurtig-storage").enable_all();
    builder.build().expect("threads can be started")
});

struct Objects {
    client: Arc<dyn ObjectStore>,
    root: Arc<str>,
    /// In HDFS a file may grow, and is then still the same.
    is_immutable: bool,
}

type Reply<T> = Result<T, Error>;

impl Objects {
    fn ask<T: Send + 'static, F: Future<Output = Reply<T>> + Send + 'static>(
        &self,
        key: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Pending<T> {
        let request = Path::parse(key).map(|path| request(Arc::clone(&self.client), path));
        start(&self.root, async move { request?.await })
    }
}

fn start<T: Send + 'static>(
    store: &Arc<str>,
    request: impl Future<Output = Reply<T>> + Send + 'static,
) -> Pending<T> {
    let (sender, receiver) = sync_channel(1);
    RUNTIME.spawn(async move {
        let reply = tokio::time::timeout(TIMEOUT, request).await;
        sender.send(reply.map_err(io::Error::from).and_then(|own| own.map_err(explain))).ok();
    });
    Pending { reply: receiver, store: Arc::clone(store) }
}

impl Store for Objects {
    fn describe(&self, key: &str) -> io::Result<Object> {
        self.ask(key, async |client, path| client.head(&path).await.map(object)).wait()
    }

    fn list(&self, folder: &str) -> io::Result<(Vec<Object>, Vec<String>)> {
        let ask =
            self.ask(folder, async |client, path| client.list_with_delimiter(Some(&path)).await);
        let listing = ask.wait()?;
        let folders = listing.common_prefixes.into_iter().map(String::from).collect();
        Ok((listing.objects.into_iter().map(object).collect(), folders))
    }

    fn list_all(&self, folder: &str) -> io::Result<Vec<Object>> {
        self.ask(folder, async |client, path| {
            client.list(Some(&path)).map_ok(object).try_collect().await
        })
        .wait()
    }

    fn fetch(&self, object: &Object, range: Range<u64>) -> Pending<Vec<u8>> {
        let (is_immutable, Object { size, version, .. }) = (self.is_immutable, object.clone());
        let (length, if_match) =
            (range.end - range.start, version.clone().filter(|_| is_immutable));
        let options = GetOptions::new().with_range(Some(range)).with_if_match(if_match);
        self.ask(&object.key, async move |client, path| {
            let reply = client.get_opts(&path, options).await?;
            let is_same = is_immutable || reply.meta.e_tag == version || reply.meta.size > size;
            let bytes = reply.bytes().await?;
            let changed = || Error::Precondition { path: path.into(), source: "it changed".into() };
            (is_same && bytes.len() as u64 == length).then(|| bytes.into()).ok_or_else(changed)
        })
    }

    fn get(&self, key: &str) -> io::Result<Vec<u8>> {
        self.ask(key, async |client, path| Ok(client.get(&path).await?.bytes().await?.into()))
            .wait()
    }

    fn put(&self, key: &str, content: &mut dyn Read) -> io::Result<()> {
        let mut next = || {
            let mut part = Vec::new();
            content.take(PART_BYTES as u64).read_to_end(&mut part).map(|_| part)
        };
        let mut part = next()?;
        if part.len() < PART_BYTES {
            return self
                .ask(key, async |client, path| client.put(&path, part.into()).await.map(drop))
                .wait();
        }
        let upload =
            self.ask(key, async |client, path| client.put_multipart(&path).await).wait()?;
        let upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
        // A store keeps, and charges for, the parts of an upload that is just dropped.
        let root = Arc::clone(&self.root);
        let mut upload = scopeguard::guard(upload, move |own| drop(start(&root, own.abort())));
        while !part.is_empty() {
            upload = start(&self.root, async move {
                upload.put(part.into());
                upload.wait_for_capacity(PARTS_AT_ONCE).await.map(|()| upload)
            })
            .wait()?;
            part = next()?;
        }
        start(&self.root, scopeguard::ScopeGuard::into_inner(upload).finish()).wait().map(drop)
    }

    fn put_new(&self, key: &str, content: &[u8]) -> io::Result<()> {
        let (content, mode) = (content.to_vec().into(), PutMode::Create.into());
        self.ask(key, async |client, path| client.put_opts(&path, content, mode).await.map(drop))
            .wait()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to = Path::parse(to);
        self.ask(from, async |client, from| client.rename(&from, &to?).await).wait()
    }

    fn remove(&self, keys: Vec<String>) -> io::Result<()> {
        let paths = stream::iter(keys).map(|key| Ok(Path::parse(key)?)).boxed();
        let unless_gone = |reply| match reply {
            Ok(_) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error),
        };
        self.ask("", async move |client, _| {
            client.delete_stream(paths).map(unless_gone).try_collect().await
        })
        .wait()
    }
}

fn object(meta: ObjectMeta) -> Object {
    let ObjectMeta { location, last_modified, size, e_tag, .. } = meta;
    Object { key: location.into(), size, modified: last_modified.into(), version: e_tag }
}

fn explain(error: Error) -> io::Error {
    let kind = match error {
        Error::NotFound { .. } => io::ErrorKind::NotFound,
        Error::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
            io::ErrorKind::PermissionDenied
        }
        Error::Precondition { .. } => return replaced(),
        // The HDFS client passes this on from a rename, or from a file that goes as it is opened.
        _ if error.to_string().contains("RPC error: java.io.FileNotFoundException") => {
            io::ErrorKind::NotFound
        }
        _ => io::ErrorKind::Other,
    };
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |own| own.source());
    let (mut text, cause) = (error.to_string(), causes.last().map(ToString::to_string));
    text.extend(cause.filter(|own| !text.contains(own)).map(|cause| format!(": {cause}")));
    // A name node adds its Java stack.
    io::Error::new(kind, without_secrets(text.split("\n\tat ").next().unwrap_or_default()))
}

/// After its message, a refusal from S3 quotes the request with its session token.
fn without_secrets(text: &str) -> String {
    let between = |open, close| Some(text.split_once(open)?.1.split_once(close)?.0);
    let text = match between("<Code>", "</Code>") {
        Some(code) => {
            let (request, _) = text.split_once('<').unwrap_or_default();
            format!("{request}{code}: {}", between("<Message>", "</Message>").unwrap_or_default())
        }
        None => text.to_owned(),
    };
    Vec::from_iter(text.split_whitespace().map(Secret::hide_in)).join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn errors_keep_their_cause_and_lose_their_secrets() {
        let text = "GET https://a/b?sig=c2ln failed: <?xml?>\n<Error><Code>Denied</Code>\
                    <Message>No.</Message><Request>x-amz-security-token:t0k</Request></Error>";
        assert_eq!(super::without_secrets(text), "GET https://a/b?sig=****** failed: Denied: No.");
    }
}
