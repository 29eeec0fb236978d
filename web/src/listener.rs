//! Accepts HTTP connections, with a bound on their number and on each wait for a peer.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connections::{Connection, Connections};
use crate::ports::{Port, Scheme};
use crate::socket::Socket;
use crate::timeouts::{HEAD_TIME, SHUTDOWN_TIME, STALL_TIME};

/// What one connection may hold in each direction, beside the piece of a body that is on its way.
const BUFFER_SIZE: usize = 128 << 10;
/// After a failed `accept`, as when the process is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const WRONG_CLOCK: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n\
    this host's clock is before 1970\n";

/// Where a request has come from, and how. It is among the request's extensions.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub address: IpAddr,
    pub scheme: Scheme,
}

/// Serves each connection to `port` in one of the `tasks`, until the daemon is `stopping`.
pub(crate) async fn keep_accepting(
    port: Port,
    connections: Arc<Connections>,
    routes: Router,
    tasks: TaskTracker,
    stopping: CancellationToken,
) {
    while let Some(accepted) = stopping.run_until_cancelled(port.listener.accept()).await {
        let Ok((stream, address)) = accepted else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let slot = connections.admit().await;
        let context = ConnectionContext {
            peer: Peer { address: address.ip().to_canonical(), scheme: port.scheme() },
            connection: Arc::clone(&slot.connection),
            routes: routes.clone(),
            stopping: stopping.clone(),
        };
        let served = set_up_and_serve(stream, port.tls.as_ref().map(|tls| tls.acceptor()), context);
        tasks.spawn(async move {
            if let Some(Err(error)) = slot.connection.evicted.run_until_cancelled(served).await {
                tracing::debug!("an HTTP connection from {address} has failed: {error}");
            }
            drop(slot);
        });
    }
}

/// What one connection is served with.
struct ConnectionContext {
    peer: Peer,
    connection: Arc<Connection>,
    routes: Router,
    stopping: CancellationToken,
}

async fn set_up_and_serve(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    context: ConnectionContext,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // A quiet upload may stay open for long, but not one whose host has gone.
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, STALL_TIME)?;
    sockopt::set_tcp_user_timeout(&stream, STALL_TIME.as_millis() as u32)?;
    let socket = Socket::new(stream, Arc::clone(&context.connection));
    let Some(tls) = tls else { return serve(socket, context, SystemTime::now()).await };
    let handshake = tokio::time::timeout(HEAD_TIME, tls.accept(socket));
    let Some(secured) = context.stopping.run_until_cancelled(handshake).await else {
        return Ok(());
    };
    serve(secured??, context, SystemTime::now()).await
}

async fn serve(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    ConnectionContext { peer, connection, routes, stopping }: ConnectionContext,
    now: SystemTime,
) -> io::Result<()> {
    // hyper formats the date for every connection, and panics on one before 1970.
    if now < SystemTime::UNIX_EPOCH {
        socket.write_all(WRONG_CLOCK).await?;
        return socket.shutdown().await;
    }
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        let busy = connection.begin_request();
        let answer = routes.call(request);
        let connection = Arc::clone(&connection);
        async move {
            // The body must own the guard. Unlike other adapters, `map_err` keeps the body's
            // length, and its closure lives as long as the body.
            let hold_guard = move |error| {
                let _busy = &busy;
                error
            };
            let Ok(response) = answer.await;
            connection.set_streaming(response.body().size_hint().exact().is_none());
            io::Result::Ok(response.map(|body| body.map_err(hold_guard)))
        }
    });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(BUFFER_SIZE)
        .serve_connection(TokioIo::new(socket), service);
    let mut serving = std::pin::pin!(serving);
    let ended = match stopping.run_until_cancelled(serving.as_mut()).await {
        Some(ended) => ended,
        None => {
            serving.as_mut().graceful_shutdown();
            tokio::time::timeout(SHUTDOWN_TIME, serving).await?
        }
    };
    ended.map_err(io::Error::other)
}

#[cfg(test)]
#[tokio::test]
async fn a_clock_before_1970_is_named_in_the_answer() {
    use tokio::io::AsyncReadExt;

    let (mut client, socket) = tokio::io::duplex(1024);
    let context = ConnectionContext {
        peer: Peer { address: [127, 0, 0, 1].into(), scheme: Scheme::Http },
        connection: Arc::clone(&Connections::with_limit(1).admit().await.connection),
        routes: Router::new(),
        stopping: CancellationToken::new(),
    };
    client.shutdown().await.unwrap();
    serve(socket, context, SystemTime::UNIX_EPOCH - Duration::from_secs(1)).await.unwrap();
    let mut answer = String::new();
    client.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("before 1970"), "{answer}");
}
