//! What a daemon implements to answer Hadoop's calls, and what it is given with each.

use std::net::IpAddr;
use std::time::Instant;

use bytes::Bytes;
use prost::Message;
use uuid::Uuid;
use verbline_protocol::RequestId;

use crate::messages::ipc::{MethodHeader, RequestHeader};
use crate::{Gate, Outcome};

/// A daemon's methods, and the kind of token that its callers have.
pub trait Service: Send + Sync {
    /// Whom a connection speaks for.
    type Identity: Send + Sync;

    /// The daemon's rules.
    fn gate(&self) -> &Gate;

    /// The identity of a client that states the name `user`; only under `ipc.auth=none`.
    fn believe(&self, user: String) -> Self::Identity;

    /// Whose token has this `identifier`, and the password that the client must prove.
    fn find_token(&self, identifier: &[u8]) -> Outcome<(Self::Identity, [u8; 32])>;

    /// Fails once the token has expired or been revoked. This is checked before each call.
    fn check_standing(&self, identity: &Self::Identity) -> Outcome<()>;

    /// Is told of each client that has failed to prove a token, for the audit log.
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
    /// A client that sends no id of its own gets a new one with each call, so nothing is taken for
    /// a retry.
    pub(crate) fn parse(header: &RequestHeader, mut body: Bytes) -> Outcome<Self> {
        let method = MethodHeader::decode_length_delimited(&mut body)?.method;
        let client = Uuid::from_slice(&header.client_id).unwrap_or_else(|_| Uuid::new_v4());
        let request = RequestId { client, call: header.call_id.cast_unsigned().into() };
        Ok(Self { method, request, arguments: body })
    }

    /// Decodes the call's arguments.
    pub fn arguments<T: Message + Default>(&self) -> Outcome<T> {
        Ok(T::decode_length_delimited(self.arguments.clone())?)
    }
}
