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

use crate::crowd::{Crowd, Guest};
use crate::ports::{Port, Scheme};
use crate::socket::Socket;

/// What one connection may hold in each direction, beside the piece of a body that is on its way.
const BUFFER_SIZE: usize = 128 << 10;
/// For a request's head, and so also for an idle connection, and for a client to take any answer
/// but a download or a listing.
pub(crate) const HEAD_TIME: Duration = Duration::from_secs(30);
/// For a client that neither sends more of its upload nor takes more of its download. A job may
/// keep a file open while it computes.
pub(crate) const STALL_TIME: Duration = Duration::from_secs(600);
/// How long a daemon that is stopping lets transfers run on.
pub(crate) const DRAIN_TIME: Duration = Duration::from_secs(30);
/// How long those that are then broken off have to clean up and answer.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const WRONG_CLOCK: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n\
    this host's clock is before 1970\n";

/// Where a request has come from, and how. It is among the request's extensions.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub address: IpAddr,
    pub scheme: Scheme,
}

pub(crate) async fn run(
    port: Port,
    crowd: Arc<Crowd>,
    routes: Router,
    tasks: TaskTracker,
    stopping: CancellationToken,
) {
    while let Some(accepted) = stopping.run_until_cancelled(port.listener.accept()).await {
        let Ok((stream, address)) = accepted else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let Some(seat) = crowd.seat().await else { return };
        let visit = Visit {
            peer: Peer { address: address.ip().to_canonical(), scheme: port.scheme() },
            guest: Arc::clone(&seat.guest),
            routes: routes.clone(),
            stopping: stopping.clone(),
        };
        let served = set_up(stream, port.tls.as_ref().map(|tls| tls.acceptor()), visit);
        tasks.spawn(async move {
            if let Some(Err(error)) = seat.guest.evicted.run_until_cancelled(served).await {
                tracing::debug!("an HTTP connection from {address} has failed: {error}");
            }
            drop(seat);
        });
    }
}

/// What one connection is served with.
struct Visit {
    peer: Peer,
    guest: Arc<Guest>,
    routes: Router,
    stopping: CancellationToken,
}

async fn set_up(stream: TcpStream, tls: Option<TlsAcceptor>, visit: Visit) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // A quiet stream may stay open for long, but not one whose host has gone.
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, STALL_TIME)?;
    sockopt::set_tcp_user_timeout(&stream, STALL_TIME.as_millis() as u32)?;
    let socket = Socket::new(stream, Arc::clone(&visit.guest));
    let Some(tls) = tls else { return serve(socket, visit, SystemTime::now()).await };
    let handshake = tokio::time::timeout(HEAD_TIME, tls.accept(socket));
    let Some(secured) = visit.stopping.run_until_cancelled(handshake).await else { return Ok(()) };
    serve(secured??, visit, SystemTime::now()).await
}

async fn serve(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    Visit { peer, guest, routes, stopping }: Visit,
    now: SystemTime,
) -> io::Result<()> {
    // hyper formats the date for every connection, and panics on such a one.
    if now < SystemTime::UNIX_EPOCH {
        socket.write_all(WRONG_CLOCK).await?;
        return socket.shutdown().await;
    }
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        let serving = guest.begin_request();
        let answer = routes.call(request);
        let guest = Arc::clone(&guest);
        async move {
            // `map_err` keeps the body's length, and its closure lives as long as the body.
            let hold = move |error| {
                let _serving = &serving;
                error
            };
            let Ok(response) = answer.await;
            guest.set_streaming(response.body().size_hint().exact().is_none());
            io::Result::Ok(response.map(|body| body.map_err(hold)))
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(BUFFER_SIZE)
        .serve_connection(TokioIo::new(socket), service);
    let mut connection = std::pin::pin!(connection);
    match stopping.run_until_cancelled(connection.as_mut()).await {
        Some(ended) => ended,
        None => {
            connection.as_mut().graceful_shutdown();
            tokio::time::timeout(DRAIN_TIME + GRACE, connection).await?
        }
    }
    .map_err(io::Error::other)
}

#[cfg(test)]
#[tokio::test]
async fn a_clock_before_1970_is_named_in_the_answer() {
    use tokio::io::AsyncReadExt;

    let (mut client, socket) = tokio::io::duplex(1024);
    let visit = Visit {
        peer: Peer { address: [127, 0, 0, 1].into(), scheme: Scheme::Http },
        guest: Arc::clone(&Crowd::of(1).seat().await.unwrap().guest),
        routes: Router::new(),
        stopping: CancellationToken::new(),
    };
    client.shutdown().await.unwrap();
    serve(socket, visit, SystemTime::UNIX_EPOCH - Duration::from_secs(1)).await.unwrap();
    let mut answer = String::new();
    client.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("before 1970"), "{answer}");
}
