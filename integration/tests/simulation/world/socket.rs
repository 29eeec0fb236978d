//! The simulated network, as an endpoint of `verbline-rpc` uses it.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use verbline_rpc::network as seam;

use super::network::{EndId, Network, Owner};

/// Between two tries to connect to a host that does not answer.
const RETRANSMISSION_TIME: Duration = Duration::from_millis(250);

/// One process's access to the network.
#[derive(Debug, Clone)]
pub struct Interface {
    pub network: Arc<Mutex<Network>>,
    pub owner: Arc<Owner>,
}

struct Listener {
    interface: Interface,
    address: SocketAddr,
}

struct Socket {
    network: Arc<Mutex<Network>>,
    end: EndId,
}

impl Interface {
    fn socket(&self, end: EndId) -> Box<dyn seam::Socket> {
        Box::new(Socket { network: Arc::clone(&self.network), end })
    }
}

impl seam::Network for Interface {
    fn connect(&self, to: Vec<SocketAddr>) -> BoxFuture<'_, io::Result<Box<dyn seam::Socket>>> {
        Box::pin(async move {
            loop {
                let answer = self.network.lock().connect(&self.owner, to[0]);
                match answer {
                    Some(end) => return Ok(self.socket(end?)),
                    None => tokio::time::sleep(RETRANSMISSION_TIME).await,
                }
            }
        })
    }

    fn listen(&self, address: SocketAddr) -> io::Result<(Box<dyn seam::Listener>, SocketAddr)> {
        self.network.lock().listen(&self.owner, address);
        Ok((Box::new(Listener { interface: self.clone(), address }), address))
    }
}

impl seam::Listener for Listener {
    fn poll_accept(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<(Box<dyn seam::Socket>, SocketAddr)>> {
        let mut network = self.interface.network.lock();
        let port = network.ports.get_mut(&self.address).unwrap();
        let Some(end) = port.backlog.pop_front() else {
            port.acceptor = Some(context.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(Ok((self.interface.socket(end), network.peer_address(end))))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.interface.network.lock().stop_listening(&self.interface.owner, self.address);
    }
}

impl seam::Socket for Socket {
    fn prepare(&self) -> io::Result<(SocketAddr, SocketAddr)> {
        let network = self.network.lock();
        Ok((network.ends[&self.end].address, network.peer_address(self.end)))
    }

    fn close_with(self: Box<Self>, bytes: &[u8]) {
        self.network.lock().write(self.end, bytes.to_vec());
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut network = self.network.lock();
        let end = network.ends.get_mut(&self.end).unwrap();
        if !end.unread.is_empty() {
            let room = out.remaining().min(end.unread.len());
            let count = end.unread.read(out.initialize_unfilled_to(room))?;
            out.advance(count);
            network.note_read(self.end, count);
        } else if end.is_reset {
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        } else if !end.is_finished {
            end.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut network = self.network.lock();
        let room = network.room(self.end);
        let Some(end) = network.ends.get_mut(&self.end).filter(|end| !end.is_reset) else {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        };
        if room == 0 {
            end.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        let mut bytes = Vec::new();
        for part in parts {
            bytes.extend_from_slice(&part[..part.len().min(room - bytes.len())]);
        }
        let count = bytes.len();
        network.write(self.end, bytes);
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.network.lock().finish(self.end);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.network.lock().close(self.end);
    }
}
