//! What a connection settled on in its handshake.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use crate::fabric::{Pair, Side};
use crate::{Error, Sealing, Transport};

/// The two ends of a connection, and how its bytes travel.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// This end of the TCP socket.
    pub local_addr: SocketAddr,
    /// The other end of the TCP socket.
    pub peer_addr: SocketAddr,
    /// What carries the calls.
    pub path: Path,
    /// The higher of the two ends' settings.
    pub sealing: Sealing,
    /// The smaller of the two ends' [`Limits::message_size`](crate::Limits::message_size). Large
    /// requests in flight may add up to this many bytes; further ones wait.
    pub message_size: usize,
    /// The smaller of the two ends' [`Limits::calls_in_flight`](crate::Limits::calls_in_flight).
    pub calls_in_flight: usize,
}

/// What carries a connection's calls.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Path {
    /// Queue pairs.
    Rdma(RdmaPath),
    /// The TCP socket, because this end is set to [`Transport::Tcp`].
    Tcp,
    /// The TCP socket, because RDMA could not be used for this reason.
    TcpFallback(Error),
    /// A pipe within this process, from [`Server::connect_in_memory`](crate::Server::connect_in_memory).
    Memory,
}

/// The RDMA ports at both ends of a connection.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RdmaPath {
    /// Such as `mlx5_0:1`.
    pub local_port: String,
    /// The port at the other end.
    pub peer_port: String,
    /// This end's GID, as an address.
    pub local_gid: IpAddr,
    /// The other end's GID, as an address.
    pub peer_gid: IpAddr,
    /// The packet size in bytes: the smaller of the two ends'.
    pub mtu: u16,
}

impl RdmaPath {
    pub(crate) fn new(pair: &Pair, side: Side) -> Self {
        let (local, peer) = (pair.at(side), pair.at(side.other()));
        Self {
            local_port: local.port_name(),
            peer_port: peer.port_name(),
            local_gid: local.gid.address(),
            peer_gid: peer.gid.address(),
            mtu: pair.mtu(),
        }
    }
}

impl Path {
    /// [`Transport::Rdma`], or else [`Transport::Tcp`], whose frames a pipe in memory carries too.
    pub fn transport(&self) -> Transport {
        if matches!(self, Self::Rdma(_)) { Transport::Rdma } else { Transport::Tcp }
    }

    /// The ports, if the path is RDMA.
    pub fn rdma(&self) -> Option<&RdmaPath> {
        if let Self::Rdma(path) = self { Some(path) } else { None }
    }

    /// Why RDMA is not in use although this end would have used it.
    pub fn fallback(&self) -> Option<&Error> {
        if let Self::TcpFallback(cause) = self { Some(cause) } else { None }
    }
}

impl fmt::Display for Path {
    /// One line, such as `rdma, mlx5_0:1 (192.0.2.1) to mlx5_0:1 (192.0.2.2), MTU 4096`.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rdma(RdmaPath { local_port, peer_port, local_gid, peer_gid, mtu }) => {
                write!(
                    out,
                    "rdma, {local_port} ({local_gid}) to {peer_port} ({peer_gid}), MTU {mtu}"
                )
            }
            Self::Memory => out.write_str("in memory"),
            Self::Tcp => out.write_str("tcp, as configured"),
            Self::TcpFallback(cause) => write!(out, "tcp, because {}", cause.headline()),
        }
    }
}
