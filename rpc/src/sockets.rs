//! The seam under every socket, so that a test can run many hosts in one process.

use std::fmt::Debug;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 4096;

/// Makes and accepts streams of bytes.
pub trait Network: Debug + Send + Sync {
    /// Connects to the first of `addresses` that answers.
    fn connect(&self, addresses: Vec<SocketAddr>) -> BoxFuture<'_, io::Result<Box<dyn Socket>>>;

    /// Also returns the address, with the real port.
    ///
    /// # Errors
    /// If the address cannot be bound.
    fn listen(&self, address: SocketAddr) -> io::Result<(Box<dyn Listener>, SocketAddr)>;
}

/// A port that is listened on.
pub trait Listener: Send {
    /// The next connection, and its peer's address.
    fn poll_accept(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<(Box<dyn Socket>, SocketAddr)>>;
}

/// What frames can travel over.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> ByteStream for T {}

/// One end of a connection.
pub trait Socket: ByteStream + Sync {
    /// Makes it ready for calls, and returns its own and its peer's address.
    ///
    /// # Errors
    /// If the socket has failed or closed.
    fn prepare(&self) -> io::Result<(SocketAddr, SocketAddr)>;

    /// Writes what it can of `bytes` without waiting, and closes.
    fn close_with(self: Box<Self>, bytes: &[u8]);
}

/// The host's own TCP.
#[derive(Debug)]
pub(crate) struct Tcp;

impl Network for Tcp {
    fn connect(&self, addresses: Vec<SocketAddr>) -> BoxFuture<'_, io::Result<Box<dyn Socket>>> {
        Box::pin(async move { Ok(Box::new(TcpStream::connect(&*addresses).await?) as _) })
    }

    fn listen(&self, address: SocketAddr) -> io::Result<(Box<dyn Listener>, SocketAddr)> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let address = listener.local_addr()?;
        Ok((Box::new(listener), address))
    }
}

impl Listener for TcpListener {
    fn poll_accept(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<(Box<dyn Socket>, SocketAddr)>> {
        Self::poll_accept(self, context).map_ok(|(stream, peer)| (Box::new(stream) as _, peer))
    }
}

impl Socket for TcpStream {
    fn prepare(&self) -> io::Result<(SocketAddr, SocketAddr)> {
        self.set_nodelay(true)?;
        Ok((self.local_addr()?, self.peer_addr()?))
    }

    fn close_with(self: Box<Self>, bytes: &[u8]) {
        // If the write fails, the close says enough.
        let _ = self.into_std().and_then(|mut stream| stream.write(bytes));
    }
}
