//! The server's side of the handshake.

use std::io::Write;

use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::attempt::{Attempt, Failure, Proven};
use super::channel::{Channel, framed};
use super::greeting::greet;
use super::message::{Message, Terms};
use super::{
    Choice, Established, Outcome, Step, Trail, addresses, no_fallback, own_terms, time_for_rdma,
};
use crate::Error;
use crate::endpoint::Shared;
use crate::fabric::{MAX_ATTEMPTS, Pair, Side};
use crate::transport::rdma::QueueParameters;

/// Runs the handshake. `admit` is asked once the client has proven itself, and what it returns
/// comes back with the connection.
pub(crate) async fn accept<T>(
    endpoint: &Shared,
    stream: TcpStream,
    admit: impl FnOnce() -> Result<T, Error>,
) -> Result<(Established, T), Error> {
    let limit = endpoint.settings.limits.handshake_time;
    let (start, mut trail) = (Instant::now(), Trail::default());
    let result =
        timeout_at(start + limit, shake_hands(endpoint, stream, admit, start, &mut trail)).await;
    result.unwrap_or_else(|_| Err(trail.timed_out(limit)))
}

/// Refuses a connection without waiting for anything.
pub(crate) fn turn_away(stream: TcpStream, cause: &Error) {
    let refusal = framed(true, &Message::Refusal(cause.clone()).encode());
    // A new socket has room for this; if the write fails, the close says enough.
    let _ = stream.into_std().and_then(|mut stream| stream.write(&refusal));
}

async fn shake_hands<T>(
    endpoint: &Shared,
    stream: TcpStream,
    admit: impl FnOnce() -> Result<T, Error>,
    start: Instant,
    trail: &mut Trail,
) -> Result<(Established, T), Error> {
    let addresses = addresses(&stream)?;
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

    let choice =
        follow(endpoint, &mut channel, &own, &peer, start + time_for_rdma(endpoint), trail).await?;
    let outcome = Outcome { side: Side::Server, addresses, own: &own, peer: &peer, choice };
    Ok((outcome.establish(endpoint, channel), admission))
}

/// Follows the client's attempts until one works or the client decides otherwise.
async fn follow(
    endpoint: &Shared,
    channel: &mut Channel,
    own: &Terms,
    peer: &Terms,
    deadline: Instant,
    trail: &mut Trail,
) -> Result<Choice, Error> {
    let mut first_failure = None;
    for _ in 0..=MAX_ATTEMPTS {
        let (client, server, time_left, parameters) = match channel.receive().await? {
            Message::Attempt { client, server, time_left, parameters } => {
                (client, server, time_left, parameters)
            }
            Message::UseTcp(cause) if own.requires_rdma => {
                return Err(no_fallback(cause, "the server"));
            }
            Message::UseTcp(cause) => return Ok(Choice::Tcp(cause)),
            other => return Err(other.unexpected()),
        };
        let port = |terms: &Terms, index: u8| {
            let port = terms.ports.as_ref().ok().and_then(|ports| ports.get(usize::from(index)));
            port.cloned().ok_or_else(|| Error::violation("it chose a port that was not offered"))
        };
        let pair = Pair::new(port(peer, client)?, port(own, server)?)?;
        let attempt = Attempt {
            endpoint,
            pair,
            side: Side::Server,
            deadline: deadline.min(Instant::now() + time_left),
        };
        match join(attempt, channel, parameters, trail).await {
            Ok(proven) => {
                if let Some(cause) = first_failure {
                    endpoint.notices.passed_over(&proven.pair, &cause);
                }
                return Ok(Choice::Rdma(proven));
            }
            Err(Failure::Attempt(cause)) => first_failure = first_failure.or(Some(cause)),
            Err(Failure::Handshake(error)) => return Err(error),
        }
    }
    Err(Error::violation("it tried too many pairs of ports"))
}

async fn join(
    attempt: Attempt<'_>,
    channel: &mut Channel,
    peer: QueueParameters,
    trail: &mut Trail,
) -> Result<Box<Proven>, Failure> {
    match attempt.allocate().await {
        Ok(setup) => {
            channel.send(&Message::Parameters(setup.parameters)).await?;
            attempt.prove(channel, setup, peer, trail).await
        }
        Err(cause) => {
            channel.send(&Message::StepFailed(cause.clone())).await?;
            Err(Failure::Attempt(cause))
        }
    }
}
