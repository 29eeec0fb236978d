//! The client's side of the handshake. The client proposes; the server follows or refuses.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};

use super::attempt::SearchError;
use super::channel::{HandshakeChannel, SocketEnds, prepare_socket};
use super::greeting::greet_server;
use super::leading::{Aim, Leader};
use super::message::{HandshakeMessage, StatedTerms};
use super::settlement::Settlement;
use super::terms::{lacks_rdma, no_fallback, own_terms, time_for_rdma};
use super::{Established, Step, Trail};
use crate::endpoint_core::EndpointCore;
use crate::fabric::{PairReport, RemarkKind, Side};
use crate::host::Survey;
use crate::sockets::Socket;
use crate::{Error, ErrorKind};

/// The most addresses of one name that are used.
const MOST_ADDRESSES: usize = 256;

/// One or more addresses, in the resolver's order.
pub(crate) async fn resolve(
    endpoint: &EndpointCore,
    address: &str,
) -> Result<Vec<SocketAddr>, Error> {
    let limit = endpoint.settings.limits.handshake_time;
    let found = match tokio::time::timeout(limit, lookup_host(address)).await {
        Ok(Ok(found)) => {
            let found: Vec<_> = found.take(MOST_ADDRESSES).collect();
            if found.is_empty() { Err(unknown_host("it has no address")) } else { Ok(found) }
        }
        Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(Error::invalid_setting("an address is a host and a port, such as node1:8020"))
        }
        Ok(Err(error)) => Err(unknown_host(error)),
        Err(_) => Err(unknown_host(format_args!("no answer came within {limit:?}"))),
    };
    found.map_err(|error| error.within(format_args!("cannot connect to {address}")))
}

fn unknown_host(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::UnknownHost, format_args!("the name does not resolve: {cause}"))
        .advice("check its spelling, DNS and /etc/hosts")
}

/// Shakes hands with the first of `resolved` that TCP reaches. `address` is for the diagnosis.
pub(crate) async fn connect(
    endpoint: &EndpointCore,
    address: &str,
    resolved: &[SocketAddr],
    aim: Aim<'_>,
    trail: &mut Trail,
) -> Result<Established, Error> {
    let survey = endpoint.survey().await;
    let limit = endpoint.settings.limits.handshake_time;
    let start = Instant::now();
    let handshake = async {
        let (channel, terms) = exchange_terms(endpoint, resolved, survey, trail).await?;
        choose_transport(endpoint, channel, &terms, aim, start, trail).await
    };
    let result = timeout_at(start + limit, handshake).await;
    result.unwrap_or_else(|_| Err(trail.timed_out(limit))).map_err(|error| {
        // A failure of RDMA is on the trail already.
        if trail.entries.iter().all(|(_, result)| result.is_ok()) {
            trail.fail(&error);
        }
        cannot_connect(error, address)
    })
}

/// Runs a handshake that tries every pair of ports, and then hangs up.
pub(crate) async fn try_every_pair(
    endpoint: &EndpointCore,
    address: &str,
) -> Result<Vec<PairReport>, Error> {
    let resolved = resolve(endpoint, address).await?;
    let survey = endpoint.survey().await;
    let limit = endpoint.settings.limits.handshake_time;
    let start = Instant::now();
    let trail = &mut Trail::default();
    let handshake = async {
        let (mut channel, terms) = exchange_terms(endpoint, &resolved, survey, trail).await?;
        terms.leader(endpoint, start)?.try_every_pair(&mut channel).await
    };
    let result = timeout_at(start + limit, handshake).await;
    result
        .unwrap_or_else(|_| Err(trail.timed_out(limit)))
        .map_err(|error| cannot_connect(error, address))
}

fn cannot_connect(error: Error, address: &str) -> Error {
    error.within(format_args!("cannot connect to {address}")).with_may_have_run(false)
}

/// What is known once both ends have stated their terms.
struct ExchangedTerms {
    addresses: SocketEnds,
    own: StatedTerms,
    peer: StatedTerms,
}

impl ExchangedTerms {
    fn leader<'a>(
        &'a self,
        endpoint: &'a EndpointCore,
        start: Instant,
    ) -> Result<Leader<'a>, Error> {
        Ok(Leader {
            endpoint,
            own: self.own.ports.as_ref().map_err(|cause| lacks_rdma(Side::Client, cause))?,
            peer: self.peer.ports.as_ref().map_err(|cause| lacks_rdma(Side::Server, cause))?,
            server: self.addresses.peer,
            deadline: (start + time_for_rdma(endpoint)).into_std(),
        })
    }
}

/// Dials, greets the server, and swaps terms with it.
async fn exchange_terms(
    endpoint: &EndpointCore,
    resolved: &[SocketAddr],
    survey: Result<Arc<Survey>, Error>,
    trail: &mut Trail,
) -> Result<(HandshakeChannel, ExchangedTerms), Error> {
    let stream = dial(endpoint, resolved).await?;
    let addresses = prepare_socket(&*stream)?;
    trail.pass(format_args!("{} reaches {}", addresses.local.ip(), addresses.peer));
    let mut channel =
        HandshakeChannel::new(stream, Side::Client, endpoint.settings.limits.handshake_size);
    greet_server(&mut channel, &endpoint.settings, trail).await?;

    trail.begin(Step::Pairing);
    let mut own = own_terms(endpoint, survey, addresses.local);
    channel.send(&HandshakeMessage::Terms(own.clone())).await?;
    let peer = match channel.receive().await? {
        HandshakeMessage::Terms(terms) => terms,
        other => return Err(other.unexpected()),
    };
    // Counted again, so that connections which are made together see each other.
    if let Ok(offering) = &mut own.ports {
        endpoint.host.count_connections(&mut offering.candidates);
    }
    Ok((channel, ExchangedTerms { addresses, own, peer }))
}

async fn choose_transport(
    endpoint: &EndpointCore,
    mut channel: HandshakeChannel,
    terms: &ExchangedTerms,
    aim: Aim<'_>,
    start: Instant,
    trail: &mut Trail,
) -> Result<Established, Error> {
    let ExchangedTerms { addresses, own, peer } = terms;
    let found = match terms.leader(endpoint, start) {
        Ok(leader) => leader.lead(&mut channel, aim, trail).await,
        Err(cause) => {
            trail.fail(&cause);
            Err(SearchError::NoPath(cause))
        }
    };
    let (choice, quality) = match found {
        Ok((chosen, quality)) => (Ok(chosen), quality),
        Err(SearchError::Fatal(error)) => return Err(error),
        Err(SearchError::NoPath(cause)) if matches!(aim, Aim::Only(_)) => {
            return Err(channel.refuse(cause).await);
        }
        Err(SearchError::NoPath(cause)) if own.requires_rdma || peer.requires_rdma => {
            let whose = if own.requires_rdma { "the client" } else { "the server" };
            let told = channel.refuse(no_fallback(cause, whose)).await;
            // A client that requires RDMA and has none gets its own diagnosis, with its kind.
            return Err(match &own.ports {
                Err(cause) if own.requires_rdma => {
                    no_fallback(cause.clone().within("the client cannot use RDMA"), whose)
                }
                _ => told,
            });
        }
        Err(SearchError::NoPath(cause)) => {
            channel.send(&HandshakeMessage::UseTcp(cause.clone())).await?;
            (Err(cause), None)
        }
    };
    let may_improve = match &choice {
        Ok(chosen) => {
            chosen.remark.as_ref().is_some_and(|remark| remark.kind == RemarkKind::Shortfall)
        }
        Err(_) => endpoint
            .history
            .lock()
            .miss_better_path(addresses.peer, None, Instant::now().into_std())
            .is_some(),
    };
    let settlement = Settlement { side: Side::Client, addresses: *addresses, own, peer, choice };
    Ok(Established { quality, may_improve, ..settlement.establish(endpoint, channel) })
}

async fn dial(endpoint: &EndpointCore, resolved: &[SocketAddr]) -> Result<Box<dyn Socket>, Error> {
    endpoint.settings.network.connect(resolved.to_vec()).await.map_err(|error| {
        let tried = resolved.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
        match error.kind() {
            io::ErrorKind::ConnectionRefused => {
                Error::new(ErrorKind::Unreachable, format_args!("nothing listens at {tried}"))
                    .advice("start the server, or check the address and port that it listens on")
            }
            _ => Error::new(
                ErrorKind::Unreachable,
                format_args!("TCP cannot reach {tried}: {error}"),
            ),
        }
    })
}
