//! What a connection settled on in its handshake.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use crate::fabric::{Pair, Rate, Remark, RemarkKind, Side};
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
    /// A pipe within this process, from
    /// [`Server::connect_in_memory`](crate::Server::connect_in_memory).
    Memory,
}

/// The RDMA ports at both ends of a connection. The first five fields are those of its first rail,
/// which carries the messages.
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
    /// Every pair of ports that carries large values, the first too.
    pub rails: Vec<Rail>,
    /// Why the path is worse than the two hosts could have. The client then keeps looking for a
    /// better one.
    pub shortfall: Option<Error>,
}

/// One pair of ports that a connection uses.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rail {
    /// Such as `mlx5_0:1`.
    pub local_port: String,
    /// The port at the other end.
    pub peer_port: String,
    /// The rate of the slower port.
    pub rate: Rate,
}

impl RdmaPath {
    /// For one or more `rails`.
    pub(crate) fn new(rails: &[&Pair], side: Side, remark: Option<&Remark>) -> Self {
        let local = rails[0].at(side);
        let peer = rails[0].at(side.other());
        let rail = |pair: &&Pair| Rail {
            local_port: pair.at(side).port_name(),
            peer_port: pair.at(side.other()).port_name(),
            rate: pair.rate(),
        };
        let shortfall = remark.filter(|remark| remark.kind == RemarkKind::Shortfall);
        Self {
            local_port: local.port_name(),
            peer_port: peer.port_name(),
            local_gid: local.gid.address(),
            peer_gid: peer.gid.address(),
            mtu: rails[0].mtu(),
            rails: rails.iter().map(rail).collect(),
            shortfall: shortfall.map(|remark| remark.cause.clone()),
        }
    }
}

impl fmt::Display for RdmaPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { local_port, peer_port, local_gid, peer_gid, mtu, rails, shortfall } = self;
        write!(out, "{local_port} ({local_gid}) to {peer_port} ({peer_gid}), MTU {mtu}")?;
        for (number, Rail { local_port, peer_port, rate }) in rails.iter().enumerate() {
            if number > 0 {
                write!(out, ", and {local_port} to {peer_port}")?;
            }
            write!(out, ", {rate}")?;
        }
        shortfall.as_ref().map_or(Ok(()), |cause| write!(out, "; {}", cause.headline()))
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
    /// One line, such as
    /// `rdma, mlx5_0:1 (192.0.2.1) to mlx5_0:1 (192.0.2.2), MTU 4096, 200 Gbit/s`.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rdma(path) => write!(out, "rdma, {path}"),
            Self::Memory => out.write_str("in memory"),
            Self::Tcp => out.write_str("tcp, as configured"),
            Self::TcpFallback(cause) => write!(out, "tcp, because {}", cause.headline()),
        }
    }
}
