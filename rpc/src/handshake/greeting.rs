//! The first exchange: protocol version, and proof of the shared secret or of a client's own key.

use super::channel::HandshakeChannel;
use super::message::{HandshakeMessage, Hello};
use super::{Step, Trail};
use crate::account::Accounts;
use crate::fabric::Side;
use crate::seal::{NoiseHandshake, Proof};
use crate::settings::Settings;
use crate::{Account, Error, ErrorKind, Secret};

/// The version of the handshake, the frames and the encoding of values together.
const VERSION: u16 = 2;

pub(super) async fn greet_server(
    channel: &mut HandshakeChannel,
    settings: &Settings,
    trail: &mut Trail,
) -> Result<(), Error> {
    let own_key = settings.client_key.as_ref();
    let key = own_key.map(|own| &own.key).or(settings.secret.as_ref());
    let hellos = exchange_hellos(channel, key.is_some(), trail).await?;
    let Some(key) = key else { return Ok(()) };

    let identity = own_key.map(|own| own.identity.clone()).unwrap_or_default();
    let mut noise = NoiseHandshake::new(key, &[&hellos[..], &identity].concat(), Side::Client)?;
    channel.send(&HandshakeMessage::Proof(noise.prove()?, identity)).await?;
    let (proof, _) = receive_proof(channel).await?;
    if !noise.check(&proof) {
        return Err(channel.refuse(secrets_differ(Side::Client)).await);
    }
    channel.seal(noise.into_keys());
    trail.pass(match own_key {
        Some(_) => "both ends hold the client's key",
        None => "both ends hold the same secret",
    });
    Ok(())
}

/// Returns the account of a client that has proved a key of its own.
pub(super) async fn greet_client(
    channel: &mut HandshakeChannel,
    secret: Option<&Secret>,
    accounts: Option<&Accounts>,
    trail: &mut Trail,
) -> Result<Option<Account>, Error> {
    let hellos = exchange_hellos(channel, secret.is_some(), trail).await?;
    let Some(secret) = secret else { return Ok(None) };

    let (proof, identity) = receive_proof(channel).await?;
    let check = || {
        let mut account = find_account(accounts, &identity)?;
        let key = account.as_ref().map_or(secret, |account| &account.key);
        let mut noise = NoiseHandshake::new(key, &[&hellos[..], &identity].concat(), Side::Server)?;
        if !noise.check(&proof) {
            return Err(if account.is_some() { wrong_key() } else { secrets_differ(Side::Server) });
        }
        // Only now, so that a stranger learns nothing of the account.
        account.as_mut().map(Account::check_not_ended).transpose()?;
        Ok((noise, account))
    };
    let (mut noise, account) = match check() {
        Ok(checked) => checked,
        Err(cause) => return Err(channel.refuse(cause).await),
    };
    channel.send(&HandshakeMessage::Proof(noise.prove()?, Vec::new())).await?;
    channel.seal(noise.into_keys());
    trail.pass("the client has proved itself");
    Ok(account)
}

/// Returns both hellos. They hold a nonce of each end's, so a recorded proof is of no use.
async fn exchange_hellos(
    channel: &mut HandshakeChannel,
    has_secret: bool,
    trail: &mut Trail,
) -> Result<Vec<u8>, Error> {
    trail.begin(Step::Version);
    let mut nonce = [0; 32];
    getrandom::fill(&mut nonce).map_err(|error| {
        Error::new(ErrorKind::Other, format_args!("the system gives no random bytes: {error}"))
    })?;
    let own = Hello { version: VERSION, has_secret, nonce };
    let greeting = HandshakeMessage::Hello(own.clone());

    if channel.side == Side::Client {
        channel.send(&greeting).await?;
    }
    let (peer, peer_bytes) = match channel.receive_with_bytes().await? {
        (HandshakeMessage::Hello(peer), bytes) => (peer, bytes),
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
    match (client.has_secret, server.has_secret) {
        (true, true) => {}
        (false, false) => trail.pass("neither end asks for a secret"),
        (true, false) => return Err(only_one_has_a_secret(Side::Client)),
        (false, true) => return Err(only_one_has_a_secret(Side::Server)),
    }
    Ok(hellos.concat())
}

async fn receive_proof(channel: &mut HandshakeChannel) -> Result<(Proof, Vec<u8>), Error> {
    match channel.receive().await? {
        HandshakeMessage::Proof(proof, identity) => Ok((proof, identity)),
        other => Err(other.unexpected()),
    }
}

/// A client that holds the shared secret states no identity.
fn find_account(accounts: Option<&Accounts>, identity: &[u8]) -> Result<Option<Account>, Error> {
    if identity.is_empty() {
        return Ok(None);
    }
    let found = match accounts {
        Some(find) => find(identity),
        None => Err("the server takes only the shared secret, and no token or client's key".into()),
    };
    found.map(Some).map_err(|reason| Error::new(ErrorKind::AuthenticationFailed, reason))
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

fn secrets_differ(side: Side) -> Error {
    let other = side.other();
    let text =
        format!("the secrets differ: the {other} could not prove that it holds the {side}'s");
    Error::new(ErrorKind::AuthenticationFailed, text)
        .advice("copy the file named by ipc.secret.file from the server to the client")
}

fn wrong_key() -> Error {
    let text = "the client's token or key is damaged, or was made for another server";
    Error::new(ErrorKind::AuthenticationFailed, text).advice("ask for a new one")
}
