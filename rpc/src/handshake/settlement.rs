//! The last step at both ends: turns what they have settled on into a link.

use super::attempt::ProvenPair;
use super::channel::{HandshakeChannel, SocketEnds};
use super::established::Established;
use super::message::StatedTerms;
use crate::endpoint_core::EndpointCore;
use crate::fabric::{Remark, Side};
use crate::machine::Agreement;
use crate::notices::Route;
use crate::transport::rdma::RdmaLink;
use crate::transport::{Link, SocketLink};
use crate::{ConnectionInfo, Error, Path, RdmaPath, Sealing, Transport};

/// The RDMA path that both ends are ready to use.
pub(super) struct ChosenRails {
    /// One or more, of which the first has its buffers.
    pub rails: Vec<ProvenPair>,
    pub rails_wanted: u8,
    pub remark: Option<Remark>,
}

/// All that the two ends have settled.
pub(super) struct Settlement<'a> {
    pub side: Side,
    pub addresses: SocketEnds,
    pub own: &'a StatedTerms,
    pub peer: &'a StatedTerms,
    /// The rails, or why RDMA is not used.
    pub choice: Result<ChosenRails, Error>,
}

impl Settlement<'_> {
    /// Builds the link, seals it, and logs the choice of transport.
    pub fn establish(self, endpoint: &EndpointCore, channel: HandshakeChannel) -> Established {
        let SocketEnds { local: local_addr, peer: peer_addr } = self.addresses;
        let (stream, keys) = channel.into_parts();
        let wanted = self.own.sealing.max(self.peer.sealing);
        let (keys, socket_ciphers) = keys.filter(|_| wanted > Sealing::None).unzip();
        let sealing = if keys.is_some() { wanted } else { Sealing::None };
        let mut socket = SocketLink::new(stream);
        if let Some(ciphers) = socket_ciphers {
            socket.seal(ciphers, sealing);
        }
        let (link, path) = match self.choice {
            Ok(ChosenRails { rails, rails_wanted, remark }) => {
                let rails: Vec<_> = rails.into_iter().map(ProvenPair::into_inner).collect();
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
                let cause = if let Err(own_lack) = &self.own.ports {
                    endpoint.notices.fell_back_for_own_lack(own_lack);
                    own_lack.clone()
                } else {
                    endpoint.notices.fell_back_with(peer_addr, &cause);
                    cause
                };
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
            may_improve: false,
        }
    }
}
