//! Two ends in one process, which have nothing to prove to each other.

use std::net::{Ipv4Addr, SocketAddr};

use super::Established;
use crate::machine::Agreement;
use crate::transport::{Link, SocketLink};
use crate::{ConnectionInfo, Limits, Path, Sealing};

/// What the pipe holds in each direction, much as a socket's buffers do.
const PIPE_SIZE: usize = 256 << 10;

/// The two ends of a connection with no socket. Both have the address 127.0.0.1:0.
pub(crate) fn in_memory(limits: &Limits) -> [Established; 2] {
    let Limits { message_size, calls_in_flight, .. } = *limits;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let info = ConnectionInfo {
        local_addr: address,
        peer_addr: address,
        path: Path::Memory,
        sealing: Sealing::None,
        message_size,
        calls_in_flight,
    };
    <[_; 2]>::from(tokio::io::duplex(PIPE_SIZE)).map(|pipe| Established {
        link: Link::Socket(Box::new(SocketLink::new(Box::new(pipe)))),
        info: info.clone(),
        agreement: Agreement { message_size, calls: calls_in_flight },
        quality: None,
        may_improve: false,
    })
}
