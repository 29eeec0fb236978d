//! The exchange over TCP that turns a socket into a link: version, authentication, limits,
//! the choice of transport, queue pair parameters, and proof of the RDMA path.

mod attempt;
mod channel;
mod client;
mod following;
mod greeting;
mod leading;
mod memory;
pub(crate) mod message;
mod server;
mod stranger;
mod switchboard;
mod trail;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use attempt::loop_back;
pub(crate) use client::{connect, resolve, try_every_pair};
pub(crate) use leading::Aim;
pub(crate) use memory::in_memory;
pub(crate) use server::{Accepted, Opening, accept, turn_away};
pub(crate) use trail::{Step, Trail};

use self::attempt::Proven;
use self::channel::Channel;
use self::message::Terms;
use crate::endpoint::Shared;
use crate::fabric::{self, Offering, Quality, Remark, Side};
use crate::host::Survey;
use crate::info::RdmaPath;
use crate::machine::Agreement;
use crate::network::Socket;
use crate::notices::Route;
use crate::transport::rdma::RdmaLink;
use crate::transport::{Link, SocketLink};
use crate::{ConnectionInfo, Error, ErrorKind, Path, Sealing, Transport};

/// A connection that is ready for calls.
pub(crate) struct Established {
    pub link: Link,
    pub info: ConnectionInfo,
    pub agreement: Agreement,
    /// At a client, what its RDMA path is worth.
    pub quality: Option<Quality>,
    /// At a client, whether a later handshake may find a better path.
    pub is_short: bool,
}

/// The RDMA path that both ends are ready to use.
struct Chosen {
    /// One or more, of which the first has its buffers.
    rails: Vec<Proven>,
    rails_wanted: u8,
    remark: Option<Remark>,
}

/// The part of the handshake's time in which RDMA may be tried. The rest is kept for telling
/// the peer what failed, and for falling back.
fn time_for_rdma(endpoint: &Shared) -> Duration {
    endpoint.settings.limits.handshake_time * 4 / 5
}

/// A socket's own and its peer's address, with IPv4 shown as IPv4.
fn addresses(stream: &dyn Socket) -> Result<(SocketAddr, SocketAddr), Error> {
    let plain = |address: SocketAddr| match address.ip().to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, address.port()),
        _ => address,
    };
    let both = stream.prepare().map(|(local, peer)| (plain(local), plain(peer)));
    both.map_err(|error| {
        Error::new(ErrorKind::ConnectionLost, format_args!("the socket failed: {error}"))
    })
}

fn own_terms(endpoint: &Shared, survey: Result<Arc<Survey>, Error>, local: SocketAddr) -> Terms {
    let settings = &endpoint.settings;
    let offering = survey.and_then(|survey| {
        let mut candidates =
            fabric::candidates(&survey.devices, &settings.ports, Some(local.ip()))?;
        endpoint.host.count_connections(&mut candidates);
        endpoint.notices.ports_are_down(&survey.down);
        Ok(Offering { candidates, down: survey.down.clone(), rails: settings.rails })
    });
    Terms {
        message_size: settings.limits.message_size,
        calls: settings.limits.calls_in_flight,
        sealing: settings.sealing(),
        requires_rdma: settings.transport() == Transport::Rdma,
        ports: offering,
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
    /// Or why RDMA is not used.
    choice: Result<Chosen, Error>,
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
            Ok(Chosen { rails, rails_wanted, remark }) => {
                let rails: Vec<_> = rails.into_iter().map(Proven::into_inner).collect();
                let pairs: Vec<_> = rails.iter().map(|rail| &rail.pair).collect();
                let path = RdmaPath::new(&pairs, self.side, remark.as_ref());
                let server = if self.side == Side::Client { peer_addr } else { local_addr };
                let route =
                    Route { peer: peer_addr.ip(), server_port: server.port(), rails_wanted };
                endpoint.notices.path_in_use(route, &pairs, self.side, remark.as_ref());
                let mut link = RdmaLink::new(rails, socket, self.side, endpoint.settings.spin);
                if let Some(keys) = keys {
                    link.seal(&keys, sealing);
                }
                (Link::Rdma(Box::new(link)), Path::Rdma(path))
            }
            Err(_) if endpoint.settings.transport() == Transport::Tcp => {
                (Link::Socket(Box::new(socket)), Path::Tcp)
            }
            Err(cause) => {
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
            quality: None,
            is_short: false,
        }
    }
}
