//! Hadoop's IPC: one connection, from its greeting to its last call.

mod calls;
pub(crate) mod frames;
mod greeting;

use std::net::IpAddr;
use std::time::Instant;

use bytes::Bytes;
use prost::Message;
use tokio::time::timeout_at;
use verbline_protocol::RequestId;
use verbline_rpc::network::Visitor;

use self::frames::Frames;
use crate::{Gate, Outcome};

/// What a connection starts with.
pub const FIRST_BYTE: u8 = b'h';

/// A daemon's methods, and the kind of token that its callers have.
pub trait Service: Send + Sync {
    /// Whom a connection speaks for.
    type Identity: Send + Sync;

    /// The daemon's rules.
    fn gate(&self) -> &Gate;

    /// Under `ipc.auth=none`, where the name that a client states is believed.
    fn believe(&self, user: String) -> Self::Identity;

    /// Whose token has this `identifier`, and the password that the client must prove.
    fn find_token(&self, identifier: &[u8]) -> Outcome<(Self::Identity, [u8; 32])>;

    /// Fails once the token has expired or been revoked. It is asked before each call.
    fn check_standing(&self, identity: &Self::Identity) -> Outcome<()>;

    /// Hears of each client that has proved no token.
    fn note_stranger(&self, address: IpAddr);

    /// Returns the encoded result. It is never cancelled.
    fn call(
        &self,
        peer: &Peer<Self::Identity>,
        call: Call,
    ) -> impl Future<Output = Outcome<Vec<u8>>> + Send;
}

/// A client that has been let in.
pub struct Peer<I> {
    /// Whom it speaks for.
    pub identity: I,
    /// Its host.
    pub address: IpAddr,
    /// When it began to connect.
    pub connected: Instant,
}

/// One call.
pub struct Call {
    /// Such as `getFileInfo`.
    pub method: String,
    /// The same for each retry, with most clients.
    pub request: RequestId,
    arguments: Bytes,
}

impl Call {
    /// Decodes them.
    pub fn arguments<T: Message + Default>(&self) -> Outcome<T> {
        Ok(T::decode_length_delimited(self.arguments.clone())?)
    }
}

/// Serves a connection whose [`FIRST_BYTE`] has been read, until it ends.
pub async fn serve(service: &impl Service, visitor: Visitor) {
    let Visitor { socket, peer, began, mut place, stopping, .. } = visitor;
    let address = peer.ip().to_canonical();
    let limits = service.gate().limits();
    let mut frames = Frames::new(socket, limits);
    let greeting = greeting::greet(service, &mut frames, address, &mut place);
    let greeting = timeout_at((began + limits.handshake_time).into(), greeting);
    let ended = match stopping.run_until_cancelled(greeting).await {
        Some(Ok(Ok(identity))) => {
            let peer = Peer { identity, address, connected: began };
            calls::serve(service, &mut frames, &peer, &stopping).await
        }
        Some(Ok(Err(error))) => Err(error),
        Some(Err(late)) => Err(late.into()),
        None => Ok(()),
    };
    if let Err(error) = ended {
        tracing::debug!("the connection of the Hadoop client at {peer} has ended: {error}");
    }
    frames.close().await;
}
