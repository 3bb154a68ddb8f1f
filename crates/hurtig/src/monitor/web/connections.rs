//! Accepting connections, and keeping slow, numerous and malformed ones from doing harm.

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use hyper::{StatusCode, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use memchr::memmem;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::watch::Receiver,
    task::JoinHandle,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Site, reply::Refusal};

/// One more closes the oldest, so that a crowd of silent ones cannot lock a probe out.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 64 << 10;

/// For the head of a request, for its body, and for the caller to hang up. An idle connection is closed
/// after it too.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// After this a connection takes no further request, and has as long again to end. That ends those
/// that never read their reply.
const LIFETIME: Duration = Duration::from_secs(60);

/// For sending the last replies when the server stops.
const GRACE: Duration = Duration::from_millis(500);

pub(super) async fn serve(listener: TcpListener, site: Arc<Site>, mut stop: Receiver<bool>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    while let Some(accepted) = unless_stopped(&mut stop, listener.accept()).await {
        let Ok((socket, _)) = accepted else {
            // The process has run out of files, and trying again at once would spin.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if open.len() == MAX_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        open.push_back(tokio::spawn(converse(socket, Arc::clone(&site), stop.clone())));
    }
    drop(listener);
    // One of them may be what has ended the job, and its caller must hear of that.
    timeout(PATIENCE, site.shared.settle()).await.ok();
    let deadline = Instant::now() + GRACE;
    for connection in open {
        timeout_at(deadline, connection).await.ok();
    }
}

async fn unless_stopped<T>(stop: &mut Receiver<bool>, work: impl Future<Output = T>) -> Option<T> {
    let (mut stopped, mut work) = (pin!(stop.wait_for(|&is_stopping| is_stopping)), pin!(work));
    poll_fn(|cx| match stopped.as_mut().poll(cx) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => work.as_mut().poll(cx).map(Some),
    })
    .await
}

async fn converse(socket: TcpStream, site: Arc<Site>, mut stop: Receiver<bool>) {
    socket.set_nodelay(true).ok();
    let mut wire = Wire { socket, complaint: None };
    let site = &*site;
    let service =
        service_fn(|request| async move { Ok::<_, Infallible>(site.answer(request).await) });
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .max_buf_size(MAX_HEAD_BYTES)
                .half_close(true)
                .serve_connection(TokioIo::new(&mut wire), service)
        );
        let served = unless_stopped(&mut stop, timeout(LIFETIME, connection.as_mut())).await;
        if !matches!(served, Some(Ok(_))) {
            connection.as_mut().graceful_shutdown();
            timeout(LIFETIME, connection).await.ok();
        }
    }
    unless_stopped(&mut stop, timeout(PATIENCE, wire.close())).await;
}

/// A socket that holds back what hyper says to a request that it cannot parse. That is a head without
/// a body, where callers expect Flink's errors.
struct Wire {
    socket: TcpStream,
    complaint: Option<StatusCode>,
}

impl Wire {
    async fn close(mut self) -> io::Result<()> {
        if let Some(status) = self.complaint {
            let problem = match status {
                StatusCode::BAD_REQUEST => "the request is not valid HTTP/1.1".into(),
                _ => format!(
                    "the request's address and headers may have {} KiB and 100 lines",
                    MAX_HEAD_BYTES >> 10
                ),
            };
            let body = Refusal::new(status, problem).body();
            let reply = format!(
                "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
                 connection: close\r\n\r\n{body}",
                body.len()
            );
            self.socket.write_all(reply.as_bytes()).await?;
        }
        // To close with input unread would reset the connection, and the reply could be lost.
        self.socket.shutdown().await?;
        tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}

/// Every refusal of our own has a content type.
fn bare_complaint(bytes: &[u8]) -> Option<StatusCode> {
    let status = StatusCode::from_bytes(bytes.strip_prefix(b"HTTP/1.1 ")?.get(..3)?).ok()?;
    let is_bare = bytes.ends_with(b"\r\n\r\n") && memmem::find(bytes, b"\ncontent-type:").is_none();
    (status.is_client_error() && is_bare).then_some(status)
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.complaint = bare_complaint(bytes);
        match self.complaint {
            Some(_) => Poll::Ready(Ok(bytes.len())),
            None => Pin::new(&mut self.socket).poll_write(cx, bytes),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// [`Wire::close`] does it.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
