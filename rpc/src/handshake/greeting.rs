//! The first exchange: protocol version, and proof of the shared secret.

use super::channel::Channel;
use super::message::{Hello, Message};
use super::{Step, Trail};
use crate::fabric::Side;
use crate::seal::Exchange;
use crate::{Error, ErrorKind, Secret};

/// Of the handshake, the frames and the encoding of values together.
const VERSION: u16 = 2;

pub(super) async fn greet(
    channel: &mut Channel,
    secret: Option<&Secret>,
    trail: &mut Trail,
) -> Result<(), Error> {
    trail.begin(Step::Version);
    let mut nonce = [0; 32];
    getrandom::fill(&mut nonce).map_err(|error| {
        Error::new(ErrorKind::Other, format_args!("the system gives no random bytes: {error}"))
    })?;
    let own = Hello { version: VERSION, has_secret: secret.is_some(), nonce };
    let greeting = Message::Hello(own.clone());

    if channel.side == Side::Client {
        channel.send(&greeting).await?;
    }
    let (peer, peer_bytes) = match channel.receive_with_bytes().await? {
        (Message::Hello(peer), bytes) => (peer, bytes),
        (other, _) => return Err(other.unexpected()),
    };
    let ((client, server), hellos) = match channel.side {
        Side::Client => ((&own, &peer), [greeting.encode(), peer_bytes]),
        Side::Server => {
            channel.send(&greeting).await?;
            ((&peer, &own), [peer_bytes, greeting.encode()])
        }
    };
    if client.version != server.version {
        return Err(versions_differ(client.version, server.version));
    }
    trail.pass(format_args!("protocol version {VERSION}"));

    trail.begin(Step::Secret);
    match secret {
        Some(secret) if peer.has_secret => {
            authenticate(channel, secret, &hellos).await?;
            trail.pass("both ends hold the same secret");
        }
        None if !peer.has_secret => trail.pass("neither end asks for a secret"),
        _ => {
            return Err(only_one_has_a_secret(if client.has_secret {
                Side::Client
            } else {
                Side::Server
            }));
        }
    }
    Ok(())
}

fn versions_differ(client: u16, server: u16) -> Error {
    let text =
        format!("the protocol versions differ: the client speaks {client} and the server {server}");
    let older = if client < server { Side::Client } else { Side::Server };
    Error::new(ErrorKind::VersionMismatch, text)
        .advice(format_args!("upgrade the {older} to the {}'s release", older.other()))
}

fn only_one_has_a_secret(holder: Side) -> Error {
    let other = holder.other();
    Error::new(
        ErrorKind::AuthenticationFailed,
        format_args!("the {holder} requires the shared secret, but the {other} has none"),
    )
    .advice(format_args!(
        "give the {other} the same secret (ipc.auth=secret and ipc.secret.file), or set \
         ipc.auth=none at both ends"
    ))
}

/// The hellos hold a nonce of each end's, so a recorded proof is of no use.
async fn authenticate(
    channel: &mut Channel,
    secret: &Secret,
    hellos: &[Vec<u8>; 2],
) -> Result<(), Error> {
    let mut exchange = Exchange::new(secret, &hellos.concat(), channel.side)?;
    if channel.side == Side::Client {
        channel.send(&Message::Proof(exchange.prove()?)).await?;
    }
    let proof = match channel.receive().await? {
        Message::Proof(proof) => proof,
        other => return Err(other.unexpected()),
    };
    if !exchange.check(&proof) {
        return Err(channel.refuse(secrets_differ(channel.side)).await);
    }
    if channel.side == Side::Server {
        channel.send(&Message::Proof(exchange.prove()?)).await?;
    }
    channel.seal(exchange.into_keys());
    Ok(())
}

fn secrets_differ(side: Side) -> Error {
    let other = side.other();
    let text =
        format!("the secrets differ: the {other} could not prove that it holds the {side}'s");
    Error::new(ErrorKind::AuthenticationFailed, text)
        .advice("copy the file named by ipc.secret.file from the server to the client")
}
