//! The client's side of the handshake. The client proposes; the server follows or refuses.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout_at};

use super::attempt::{Attempt, Failure, Proven};
use super::channel::Channel;
use super::greeting::greet;
use super::message::{Message, Terms};
use super::{
    Choice, Established, Outcome, Step, Trail, addresses, lacks_rdma, no_fallback, own_terms,
    time_for_rdma,
};
use crate::endpoint::Shared;
use crate::fabric::{self, Device, Pair, Side};
use crate::settings::invalid;
use crate::{Error, ErrorKind};

/// The most addresses of one name that are used.
const MOST_ADDRESSES: usize = 256;

/// One or more, in the resolver's order.
pub(crate) async fn resolve(endpoint: &Shared, address: &str) -> Result<Vec<SocketAddr>, Error> {
    let limit = endpoint.settings.limits.handshake_time;
    let found = match tokio::time::timeout(limit, lookup_host(address)).await {
        Ok(Ok(found)) => Some(found.take(MOST_ADDRESSES).collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
            .ok_or_else(|| unknown_host("it has no address")),
        Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(invalid("an address is a host and a port, such as node1:8020"))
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
    endpoint: &Shared,
    address: &str,
    resolved: &[SocketAddr],
    trail: &mut Trail,
) -> Result<Established, Error> {
    let devices = endpoint.survey().await;
    let limit = endpoint.settings.limits.handshake_time;
    let start = Instant::now();
    let result =
        timeout_at(start + limit, shake_hands(endpoint, resolved, devices, start, trail)).await;
    result.unwrap_or_else(|_| Err(trail.timed_out(limit))).map_err(|error| {
        // A failure of RDMA is on the trail already.
        if trail.entries.iter().all(|(_, result)| result.is_ok()) {
            trail.fail(&error);
        }
        error.within(format_args!("cannot connect to {address}")).with_may_have_run(false)
    })
}

async fn shake_hands(
    endpoint: &Shared,
    resolved: &[SocketAddr],
    devices: Result<Vec<Device>, Error>,
    start: Instant,
    trail: &mut Trail,
) -> Result<Established, Error> {
    let stream = dial(resolved).await?;
    let addresses = addresses(&stream)?;
    trail.pass(format_args!("{} reaches {}", addresses.0.ip(), addresses.1));
    let mut channel = Channel::new(stream, Side::Client, endpoint.settings.limits.handshake_size);
    greet(&mut channel, endpoint.settings.secret.as_ref(), trail).await?;

    trail.begin(Step::Pairing);
    let own = own_terms(endpoint, devices, addresses.0);
    channel.send(&Message::Terms(own.clone())).await?;
    let peer = match channel.receive().await? {
        Message::Terms(terms) => terms,
        other => return Err(other.unexpected()),
    };
    let choice =
        match try_rdma(endpoint, &mut channel, &own, &peer, start + time_for_rdma(endpoint), trail)
            .await
        {
            Ok(proven) => Choice::Rdma(proven),
            Err(Failure::Handshake(error)) => return Err(error),
            Err(Failure::Attempt(cause)) if own.requires_rdma || peer.requires_rdma => {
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
            Err(Failure::Attempt(cause)) => {
                channel.send(&Message::UseTcp(cause.clone())).await?;
                Choice::Tcp(cause)
            }
        };
    Ok(Outcome { side: Side::Client, addresses, own: &own, peer: &peer, choice }
        .establish(endpoint, channel))
}

async fn dial(resolved: &[SocketAddr]) -> Result<TcpStream, Error> {
    TcpStream::connect(resolved).await.map_err(|error| {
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

/// Tries the pairs of ports in order. If all fail, the best pair's cause leads.
async fn try_rdma(
    endpoint: &Shared,
    channel: &mut Channel,
    own: &Terms,
    peer: &Terms,
    deadline: Instant,
    trail: &mut Trail,
) -> Result<Box<Proven>, Failure> {
    let listed = || {
        let clients = own.ports.as_ref().map_err(|cause| lacks_rdma(Side::Client, cause))?;
        let servers = peer.ports.as_ref().map_err(|cause| lacks_rdma(Side::Server, cause))?;
        Ok((clients, servers, fabric::pairs(clients, servers)?))
    };
    let (clients, servers, pairs) =
        listed().inspect_err(|cause| trail.fail(cause)).map_err(Failure::Attempt)?;

    let mut diagnosis: Option<Error> = None;
    for (place, &(client, server)) in pairs.iter().enumerate() {
        let pair = Pair::new(clients[client].clone(), servers[server].clone())?;
        let names = format!("{} to {}", pair.client, pair.server);
        trail.begin(Step::Pairing);
        trail.pass(&names);
        // Some cards take twice their stated time to give up, which would leave none for the next pair.
        let left = deadline.saturating_duration_since(Instant::now());
        let kept = if place + 1 < pairs.len() { left * 3 / 8 } else { Duration::ZERO };
        let attempt = Attempt { endpoint, pair, side: Side::Client, deadline: deadline - kept };
        let cause = match propose(attempt, channel, (client as u8, server as u8), trail).await {
            Ok(proven) => {
                if let Some(cause) = diagnosis {
                    endpoint.notices.passed_over(&proven.pair, &cause);
                }
                return Ok(proven);
            }
            Err(Failure::Attempt(cause)) => cause,
            Err(fatal) => return Err(fatal),
        };
        trail.fail(&cause);
        let hopeless = cause.kind() == ErrorKind::LockedMemory
            || Instant::now() + time_for_rdma(endpoint) / 8 > deadline;
        diagnosis = Some(match diagnosis {
            None => cause,
            Some(first) => first.fact(format_args!("also failed: {names}")),
        });
        if hopeless {
            break;
        }
    }
    Err(Failure::Attempt(diagnosis.unwrap_or_else(|| Error::violation("it offered no port"))))
}

async fn propose(
    attempt: Attempt<'_>,
    channel: &mut Channel,
    (client, server): (u8, u8),
    trail: &mut Trail,
) -> Result<Box<Proven>, Failure> {
    trail.begin(Step::ReadyToReceive);
    let setup = attempt.allocate().await.map_err(Failure::Attempt)?;
    let time_left = attempt.deadline.saturating_duration_since(Instant::now());
    channel
        .send(&Message::Attempt { client, server, time_left, parameters: setup.parameters })
        .await?;
    match channel.receive().await? {
        Message::Parameters(peer) => attempt.prove(channel, setup, peer, trail).await,
        Message::StepFailed(cause) => Err(Failure::Attempt(cause)),
        other => Err(other.unexpected().into()),
    }
}
