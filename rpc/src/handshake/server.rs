//! The server's side of the handshake.

use tokio::time::{Instant, timeout_at};

use super::channel::{HandshakeChannel, frame_first, prepare_socket};
use super::following::{Follower, expect_tcp};
use super::greeting::greet_client;
use super::message::HandshakeMessage;
use super::settlement::Settlement;
use super::terms::{no_fallback, own_terms, time_for_rdma};
use super::{Established, Step, Trail};
use crate::account::Accounts;
use crate::endpoint_core::EndpointCore;
use crate::fabric::Side;
use crate::sockets::Socket;
use crate::{Account, Error, Sealing};

/// A client that has been let in.
pub(crate) struct Accepted<T> {
    /// When the socket was accepted, which is before the server has sent anything.
    pub began: std::time::Instant,
    pub established: Established,
    /// `None` if the client holds the shared secret, or the server asks for none.
    pub account: Option<Account>,
    pub admission: T,
}

/// How a connection has started.
#[derive(Clone, Copy)]
pub(crate) struct HandshakeStart {
    pub began: Instant,
    /// The first byte from the client, if the listener has read it already.
    pub first_byte: Option<u8>,
}

/// Runs the handshake. `admit` is asked once the client has proven itself, and what it returns
/// comes back with the connection.
pub(crate) async fn accept<T>(
    endpoint: &EndpointCore,
    stream: Box<dyn Socket>,
    start: HandshakeStart,
    accounts: Option<&Accounts>,
    admit: impl FnOnce() -> Result<T, Error>,
) -> Result<Accepted<T>, Error> {
    let limit = endpoint.settings.limits.handshake_time;
    let mut trail = Trail::default();
    let handshake = shake_hands(endpoint, stream, accounts, admit, start, &mut trail);
    let result = timeout_at(start.began + limit, handshake).await;
    result.unwrap_or_else(|_| Err(trail.timed_out(limit)))
}

/// Refuses a connection without waiting for anything.
pub(crate) fn turn_away(stream: Box<dyn Socket>, cause: &Error) {
    let refusal = frame_first(&HandshakeMessage::Refusal(cause.clone()).encode());
    // A new socket has room for this.
    stream.close_with(&refusal);
}

async fn shake_hands<T>(
    endpoint: &EndpointCore,
    stream: Box<dyn Socket>,
    accounts: Option<&Accounts>,
    admit: impl FnOnce() -> Result<T, Error>,
    HandshakeStart { began, first_byte }: HandshakeStart,
    trail: &mut Trail,
) -> Result<Accepted<T>, Error> {
    let addresses = prepare_socket(&*stream)?;
    let mut channel =
        HandshakeChannel::new(stream, Side::Server, endpoint.settings.limits.handshake_size);
    channel.first_byte = first_byte;
    let secret = endpoint.settings.secret.as_ref();
    let account = greet_client(&mut channel, secret, accounts, trail).await?;

    trail.begin(Step::Pairing);
    let peer = match channel.receive().await? {
        HandshakeMessage::Terms(terms) => terms,
        other => return Err(other.unexpected()),
    };
    let admission = match admit() {
        Ok(admission) => admission,
        Err(cause) => return Err(channel.refuse(cause).await),
    };
    let mut own = own_terms(endpoint, endpoint.survey().await, addresses.local);
    if account.is_some() {
        own.sealing = own.sealing.max(Sealing::Messages);
    }
    channel.send(&HandshakeMessage::Terms(own.clone())).await?;

    let choice = match (&own.ports, &peer.ports) {
        (Ok(own), Ok(peer)) => {
            let deadline = began + time_for_rdma(endpoint);
            Follower::new(endpoint, own, peer, deadline).follow(&mut channel).await?
        }
        _ => Err(expect_tcp(&mut channel).await?),
    };
    if let Some(cause) = choice.as_ref().err().filter(|_| own.requires_rdma) {
        return Err(no_fallback(cause.clone(), "the server"));
    }
    let settlement = Settlement { side: Side::Server, addresses, own: &own, peer: &peer, choice };
    let established = settlement.establish(endpoint, channel);
    Ok(Accepted { established, account, admission, began: began.into_std() })
}
