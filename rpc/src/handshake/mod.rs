//! The exchange over TCP that turns a socket into a link: version, authentication, limits,
//! the choice of transport, queue pair parameters, and proof of the RDMA path.

mod attempt;
mod channel;
mod client;
mod greeting;
mod memory;
pub(crate) mod message;
mod server;
mod stranger;
mod trail;

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;

pub(crate) use attempt::loop_back;
pub(crate) use client::{connect, resolve};
pub(crate) use memory::in_memory;
pub(crate) use server::{accept, turn_away};
pub(crate) use trail::{Step, Trail};

use self::attempt::Proven;
use self::channel::Channel;
use self::message::Terms;
use crate::endpoint::Shared;
use crate::fabric::{self, Device, Side};
use crate::info::RdmaPath;
use crate::machine::Agreement;
use crate::transport::rdma::RdmaLink;
use crate::transport::{Link, SocketLink};
use crate::{ConnectionInfo, Error, ErrorKind, Path, Sealing, Transport};

/// A connection that is ready for calls.
pub(crate) struct Established {
    pub link: Link,
    pub info: ConnectionInfo,
    pub agreement: Agreement,
}

/// How the choice of transport came out.
enum Choice {
    Rdma(Box<Proven>),
    /// With why RDMA is not used.
    Tcp(Error),
}

/// The part of the handshake's time in which RDMA may be tried. The rest is kept for telling
/// the peer what failed, and for falling back.
fn time_for_rdma(endpoint: &Shared) -> Duration {
    endpoint.settings.limits.handshake_time * 4 / 5
}

/// A socket's own and its peer's address, with IPv4 shown as IPv4.
fn addresses(stream: &TcpStream) -> Result<(SocketAddr, SocketAddr), Error> {
    let plain = |address: SocketAddr| match address.ip().to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, address.port()),
        _ => address,
    };
    let both = stream
        .set_nodelay(true)
        .and_then(|()| Ok((plain(stream.local_addr()?), plain(stream.peer_addr()?))));
    both.map_err(|error| {
        Error::new(ErrorKind::ConnectionLost, format_args!("the socket failed: {error}"))
    })
}

fn own_terms(endpoint: &Shared, devices: Result<Vec<Device>, Error>, local: SocketAddr) -> Terms {
    let settings = &endpoint.settings;
    Terms {
        message_size: settings.limits.message_size,
        calls: settings.limits.calls_in_flight,
        sealing: settings.sealing(),
        requires_rdma: settings.transport() == Transport::Rdma,
        ports: devices
            .and_then(|devices| fabric::candidates(&devices, &settings.ports, Some(local.ip()))),
    }
}

/// The cause of a fall-back when `side` has no port to offer.
fn lacks_rdma(side: Side, cause: &Error) -> Error {
    Error::new(ErrorKind::PeerWithoutRdma, format_args!("the {side} cannot use RDMA: {cause}"))
}

/// Says why a failure of RDMA is not a fall-back.
pub(crate) fn no_fallback(cause: Error, whose: impl std::fmt::Display) -> Error {
    cause.fact(format_args!(
        "{whose} requires RDMA; to allow TCP instead, set ipc.transport=auto there"
    ))
}

struct Outcome<'a> {
    side: Side,
    addresses: (SocketAddr, SocketAddr),
    own: &'a Terms,
    peer: &'a Terms,
    choice: Choice,
}

impl Outcome<'_> {
    fn establish(self, endpoint: &Shared, channel: Channel) -> Established {
        let (local_addr, peer_addr) = self.addresses;
        let (stream, keys) = channel.into_parts();
        let wanted = self.own.sealing.max(self.peer.sealing);
        let (keys, socket_ciphers) = keys.filter(|_| wanted > Sealing::None).unzip();
        let sealing = if keys.is_some() { wanted } else { Sealing::None };
        let mut socket = SocketLink::new(stream);
        if let Some(ciphers) = socket_ciphers {
            socket.seal(ciphers, sealing);
        }
        let (link, path) = match self.choice {
            Choice::Rdma(proven) => {
                let Proven { setup, peer, pair } = *proven;
                let path = RdmaPath::new(&pair, self.side);
                endpoint.notices.port_in_use(pair.at(self.side));
                let mut link =
                    RdmaLink::new(setup, &peer, socket, pair, self.side, endpoint.settings.spin);
                if let Some(keys) = keys {
                    link.seal(keys, sealing);
                }
                (Link::Rdma(Box::new(link)), Path::Rdma(path))
            }
            Choice::Tcp(_) if endpoint.settings.transport() == Transport::Tcp => {
                (Link::Socket(Box::new(socket)), Path::Tcp)
            }
            Choice::Tcp(cause) => {
                // This end's own lack comes first: nothing at the other end would mend it.
                let cause = self.own.ports.clone().err().unwrap_or(cause);
                endpoint.notices.fell_back(peer_addr, &cause, self.own.ports.is_err());
                (Link::Socket(Box::new(socket)), Path::TcpFallback(cause))
            }
        };
        let agreement = Agreement {
            message_size: self.own.message_size.min(self.peer.message_size),
            calls: self.own.calls.min(self.peer.calls),
        };
        let Agreement { message_size, calls: calls_in_flight } = agreement;
        Established {
            link,
            info: ConnectionInfo {
                local_addr,
                peer_addr,
                path,
                sealing,
                message_size,
                calls_in_flight,
            },
            agreement,
        }
    }
}
