//! What an end states about itself in a handshake, and the diagnoses if that rules out a transport.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::message::StatedTerms;
use crate::endpoint_core::EndpointCore;
use crate::fabric::{self, Offering, Side};
use crate::host::Survey;
use crate::{Error, ErrorKind, Transport};

/// The part of the handshake's time in which RDMA may be tried. The rest is kept for telling
/// the peer what failed, and for falling back.
pub(super) fn time_for_rdma(endpoint: &EndpointCore) -> Duration {
    endpoint.settings.limits.handshake_time * 4 / 5
}

pub(super) fn own_terms(
    endpoint: &EndpointCore,
    survey: Result<Arc<Survey>, Error>,
    local: SocketAddr,
) -> StatedTerms {
    let settings = &endpoint.settings;
    let offering = survey.and_then(|survey| {
        let mut candidates =
            fabric::candidates(&survey.devices, &settings.ports, Some(local.ip()))?;
        endpoint.host.count_connections(&mut candidates);
        endpoint.notices.ports_are_down(&survey.down);
        Ok(Offering { candidates, down: survey.down.clone(), rails: settings.rails })
    });
    StatedTerms {
        message_size: settings.limits.message_size,
        calls: settings.limits.calls_in_flight,
        sealing: settings.sealing(),
        requires_rdma: settings.transport() == Transport::Rdma,
        ports: offering,
    }
}

/// The cause of a fall-back when `side` has no port to offer.
pub(super) fn lacks_rdma(side: Side, cause: &Error) -> Error {
    Error::new(ErrorKind::PeerWithoutRdma, format_args!("the {side} cannot use RDMA: {cause}"))
}

/// Says why a failure of RDMA is not a fall-back.
pub(crate) fn no_fallback(cause: Error, whose: impl std::fmt::Display) -> Error {
    cause.fact(format_args!(
        "{whose} requires RDMA; to allow TCP instead, set ipc.transport=auto there"
    ))
}
