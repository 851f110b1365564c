//! Accepts connections, and bounds what each can hold. A connection is one task, which owns all that
//! its requests use, so nothing outlives it.

use std::{
    error::Error,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::Router;
use futures::TryFutureExt;
use hyper::{
    Request, StatusCode,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, getrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::{
    hangup,
    metrics::{GaugeGuard, Metrics},
    write_timeout::WriteTimeout,
};

/// The request line and all headers. A token with many groups takes a few kilobytes.
const MAX_HEAD_BYTES: usize = 32 * 1024;
/// Longer than Traefik's 15 s between polls, so that it keeps its connection.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// File descriptors that clients may never take from the watches, writes, probes and the links to 5,000 nodes.
const RESERVED_FILES: u64 = 768 + 5000;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    connections: usize,
    /// For a handshake, for the next request's head, and for a client to take a reply.
    time_limit: Duration,
}

impl Limits {
    pub fn within_file_limit(wanted: usize) -> Self {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = files.saturating_sub(RESERVED_FILES).max(files / 4);
        let connections = wanted.min(usize::try_from(room).unwrap_or(usize::MAX));
        if connections < wanted {
            tracing::warn!(
                connections,
                files,
                "the limit on open files lowers the Nomad API's on connections"
            );
        }
        Self { connections, time_limit: TIME_LIMIT }
    }
}

/// The two ends of a request's connection.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// In place of `axum::serve`, which has no limit on connections, on time or on the size of a head.
pub struct Server {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub limits: Limits,
    pub metrics: Metrics,
}

impl Server {
    pub async fn serve(self, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(self.limits.connections));
        let server = Arc::new(self);
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            // Closed at once rather than left in the queue, so that the client can try another replica.
            let Ok(permit) = permits.clone().try_acquire_owned() else {
                server.metrics.turned_away.inc();
                continue;
            };
            let server = server.clone();
            tokio::spawn(async move {
                let _held = (permit, GaugeGuard::new(&server.metrics.connections));
                if let Err(error) = server.serve_connection(stream).await {
                    tracing::debug!(%peer, %error, "a connection to the Nomad API has ended");
                }
            });
        }
    }

    async fn serve_connection(&self, stream: TcpStream) -> Result<(), Box<dyn Error>> {
        enable_keepalive(&stream)?;
        stream.set_nodelay(true)?;
        let ends = Ends { local: stream.local_addr()?, peer: stream.peer_addr()? };
        match &self.tls {
            Some(tls) => {
                let stream = timeout(self.limits.time_limit, tls.accept(stream)).await??;
                Ok(self.serve_http(stream, ends).await?)
            }
            None => Ok(self.serve_http(stream, ends).await?),
        }
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        ends: Ends,
    ) -> io::Result<()> {
        let (stream, gone) = hangup::watch(stream, self.limits.time_limit);
        let stream = TokioIo::new(WriteTimeout::new(stream, self.limits.time_limit));
        let (router, is_upgraded) = (TowerToHyperService::new(self.router.clone()), &AtomicBool::new(false));
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(ends);
            router.call(request).inspect_ok(|response| {
                is_upgraded.store(response.status() == StatusCode::SWITCHING_PROTOCOLS, Ordering::Relaxed);
            })
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(self.limits.time_limit)
            .max_buf_size(MAX_HEAD_BYTES);
        let mut gone = pin!(gone);
        tokio::select! {
            result = http.serve_connection(stream, service).with_upgrades() => result.map_err(io::Error::other)?,
            result = &mut gone => return result,
        }
        // A WebSocket has taken the stream, and still needs it fed.
        if is_upgraded.load(Ordering::Relaxed) { gone.await } else { Ok(()) }
    }
}

/// A host that loses power closes nothing. The kernel is asked to find that out within a minute.
fn enable_keepalive(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    // Keep-alive probes are not sent while data, such as a stream's heartbeat, goes unacknowledged.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(TIME_LIMIT * 2))?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(TIME_LIMIT).with_interval(TIME_LIMIT / 3).with_retries(3),
    )
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::routing::get;
    use drover_testkit::{millis, secs};
    use prometheus::Registry;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// More than the kernel's buffers take.
    const LARGE: usize = 64 << 20;

    async fn start(connections: usize, time_limit: Duration) -> (SocketAddr, Metrics) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, metrics) = (listener.local_addr().unwrap(), Metrics::new(&Registry::new()).unwrap());
        let router = Router::new()
            .route("/", get(async || ()))
            .route("/held", get(std::future::pending::<()>))
            .route("/large", get(async || vec![0u8; LARGE]));
        let limits = Limits { connections, time_limit };
        tokio::spawn(Server { router, tls: None, limits, metrics: metrics.clone() }.serve(listener));
        (address, metrics)
    }

    async fn send(address: SocketAddr, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    /// All that arrives before the server closes the connection.
    async fn rest(stream: &mut TcpStream) -> String {
        let mut data = Vec::new();
        drop(timeout(secs(20), stream.read_to_end(&mut data)).await.expect("it should be closed"));
        String::from_utf8_lossy(&data).into_owned()
    }

    #[tokio::test]
    async fn a_client_that_sends_nothing_or_half_a_request_or_goes_idle_is_dropped() {
        let (address, _) = start(8, millis(200)).await;
        assert_eq!(rest(&mut send(address, "").await).await, "");
        assert_eq!(rest(&mut send(address, "GET / HT").await).await, "");
        assert!(rest(&mut send(address, "GET / HTTP/1.1\r\n\r\n").await).await.starts_with("HTTP/1.1 200"));
    }

    #[tokio::test]
    async fn a_head_that_is_too_large_is_refused() {
        let (address, _) = start(8, secs(60)).await;
        let head = format!("GET / HTTP/1.1\r\nX-Nomad-Token: {}", "x".repeat(MAX_HEAD_BYTES));
        assert!(rest(&mut send(address, &head[..MAX_HEAD_BYTES]).await).await.starts_with("HTTP/1.1 431"));
    }

    #[tokio::test]
    async fn a_connection_over_the_limit_is_closed_and_a_freed_place_is_used_again() {
        let (address, metrics) = start(1, secs(60)).await;
        let mut first = send(address, "").await;
        assert_eq!(rest(&mut send(address, "").await).await, "");
        assert_eq!(metrics.turned_away.get(), 1);

        first.shutdown().await.unwrap();
        rest(&mut first).await;
        let mut next = send(address, "GET / HTTP/1.1\r\nConnection: close\r\n\r\n").await;
        assert!(rest(&mut next).await.starts_with("HTTP/1.1 200"));
    }

    #[tokio::test]
    async fn a_client_that_reads_too_slowly_is_dropped() {
        let (address, metrics) = start(8, millis(300)).await;
        let mut stream = send(address, "GET /large HTTP/1.1\r\n\r\n").await;
        let (mut buffer, mut pace) = (vec![0; 256 << 10], tokio::time::interval(millis(20)));
        let mut taken = stream.read(&mut buffer).await.unwrap();
        while metrics.connections.get() > 0 {
            pace.tick().await;
            taken += stream.read(&mut buffer).await.unwrap();
        }
        assert!(taken < LARGE / 2, "it was let take {taken} bytes");
    }

    #[tokio::test]
    async fn a_held_request_ends_with_its_client_whatever_was_sent_after_it() {
        let (next, flood) = ("GET / HTTP/1.1\r\n\r\n", "\r\n".repeat(2 * MAX_HEAD_BYTES));
        for (after, time_limit) in
            [("", secs(60)), ("\r\n", secs(60)), (next, secs(60)), (&flood, millis(500))]
        {
            let (address, metrics) = start(8, time_limit).await;
            let mut stream = send(address, &format!("GET /held HTTP/1.1\r\n\r\n{after}")).await;
            assert!(timeout(millis(50), stream.read_u8()).await.ok().is_none_or(|read| read.is_err()));
            drop(stream.shutdown().await);
            assert_eq!(rest(&mut stream).await, "");
            assert_eq!(metrics.connections.get(), 0);
        }
    }

    #[tokio::test]
    async fn pipelined_requests_are_all_answered() {
        let (address, _) = start(8, secs(60)).await;
        let requests = "GET / HTTP/1.1\r\n\r\n".repeat(200) + "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
        assert_eq!(rest(&mut send(address, &requests).await).await.matches("200 OK").count(), 201);
    }
}
