//! The server's side of the handshake.

use tokio::time::{Instant, timeout_at};

use super::channel::{Channel, framed};
use super::following::{Follower, expect_tcp};
use super::greeting::greet;
use super::message::Message;
use super::{Established, Outcome, Step, Trail, addresses, no_fallback, own_terms, time_for_rdma};
use crate::Error;
use crate::endpoint::Shared;
use crate::fabric::Side;
use crate::network::Socket;

/// Runs the handshake. `admit` is asked once the client has proven itself, and what it returns
/// comes back with the connection.
pub(crate) async fn accept<T>(
    endpoint: &Shared,
    stream: Box<dyn Socket>,
    admit: impl FnOnce() -> Result<T, Error>,
) -> Result<(Established, T), Error> {
    let limit = endpoint.settings.limits.handshake_time;
    let (start, mut trail) = (Instant::now(), Trail::default());
    let result =
        timeout_at(start + limit, shake_hands(endpoint, stream, admit, start, &mut trail)).await;
    result.unwrap_or_else(|_| Err(trail.timed_out(limit)))
}

/// Refuses a connection without waiting for anything.
pub(crate) fn turn_away(stream: Box<dyn Socket>, cause: &Error) {
    let refusal = framed(true, &Message::Refusal(cause.clone()).encode());
    // A new socket has room for this.
    stream.close_with(&refusal);
}

async fn shake_hands<T>(
    endpoint: &Shared,
    stream: Box<dyn Socket>,
    admit: impl FnOnce() -> Result<T, Error>,
    start: Instant,
    trail: &mut Trail,
) -> Result<(Established, T), Error> {
    let addresses = addresses(&*stream)?;
    let mut channel = Channel::new(stream, Side::Server, endpoint.settings.limits.handshake_size);
    greet(&mut channel, endpoint.settings.secret.as_ref(), trail).await?;

    trail.begin(Step::Pairing);
    let peer = match channel.receive().await? {
        Message::Terms(terms) => terms,
        other => return Err(other.unexpected()),
    };
    let admission = match admit() {
        Ok(admission) => admission,
        Err(cause) => return Err(channel.refuse(cause).await),
    };
    let own = own_terms(endpoint, endpoint.survey().await, addresses.0);
    channel.send(&Message::Terms(own.clone())).await?;

    let choice = match (&own.ports, &peer.ports) {
        (Ok(own), Ok(peer)) => {
            let deadline = start + time_for_rdma(endpoint);
            Follower::new(endpoint, own, peer, deadline).follow(&mut channel).await?
        }
        _ => Err(expect_tcp(&mut channel).await?),
    };
    if let Some(cause) = choice.as_ref().err().filter(|_| own.requires_rdma) {
        return Err(no_fallback(cause.clone(), "the server"));
    }
    let outcome = Outcome { side: Side::Server, addresses, own: &own, peer: &peer, choice };
    Ok((outcome.establish(endpoint, channel), admission))
}
