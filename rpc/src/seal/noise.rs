//! The Noise handshake in which both ends prove the secret, and the keys that come of it.
//!
//! The keys also depend on a Diffie-Hellman exchange, so a secret that leaks later opens nothing
//! that was recorded, and one holder of the secret cannot listen in on two others.

use hmac::Mac;
use snow::{Builder, HandshakeState};

use super::cipher::{Cipher, Ciphers};
use crate::fabric::Side;
use crate::secret::keyed;
use crate::{Error, ErrorKind, Secret};

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";

/// Either message of the handshake: an ephemeral key and a tag.
pub(crate) type Proof = [u8; 48];

/// The client proves first, so that a stranger gets nothing from a server to guess against.
pub(crate) struct NoiseHandshake {
    state: Box<HandshakeState>,
    side: Side,
}

impl NoiseHandshake {
    /// It fails unless both ends have the same `prologue`.
    pub fn new(secret: &Secret, prologue: &[u8], side: Side) -> Result<Self, Error> {
        let key = secret.mac(&[b"verbline pre-shared key"]);
        let build = || {
            let builder = Builder::new(PROTOCOL.parse()?).psk(0, &key)?.prologue(prologue)?;
            match side {
                Side::Client => builder.build_initiator(),
                Side::Server => builder.build_responder(),
            }
        };
        Ok(Self { state: Box::new(build().map_err(failed)?), side })
    }

    pub fn prove(&mut self) -> Result<Proof, Error> {
        let mut proof = [0; size_of::<Proof>()];
        self.state.write_message(&[], &mut proof).map_err(failed)?;
        Ok(proof)
    }

    /// Whether the peer has made `proof` with the same secret.
    pub fn check(&mut self, proof: &Proof) -> bool {
        self.state.read_message(proof, &mut []).is_ok()
    }

    /// Once both ends have proved themselves.
    pub fn into_keys(mut self) -> Keys {
        let (from_client, from_server) = self.state.dangerously_get_raw_split();
        match self.side {
            Side::Client => Keys { sending: from_client, receiving: from_server },
            Side::Server => Keys { sending: from_server, receiving: from_client },
        }
    }
}

fn failed(error: snow::Error) -> Error {
    Error::new(ErrorKind::Other, format_args!("the exchange of keys failed: {error}"))
}

/// What keeps its own order of messages, and so needs keys of its own.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Channel {
    Socket,
    MessageQueuePair,
    BulkQueuePair { rail: u8 },
}

pub(crate) struct Keys {
    sending: [u8; 32],
    receiving: [u8; 32],
}

impl Keys {
    /// A connection must ask only once for each channel, or it would use a nonce twice.
    pub fn ciphers(&self, channel: Channel) -> Ciphers {
        let name: &[u8] = match channel {
            Channel::Socket => b"socket",
            Channel::MessageQueuePair => b"messages",
            Channel::BulkQueuePair { rail } => &[b'b', b'u', b'l', b'k', rail],
        };
        let derive =
            |key| Cipher::new(keyed(key).chain_update(name).finalize().into_bytes().into());
        Ciphers { sending: derive(&self.sending), receiving: derive(&self.receiving) }
    }

    /// The keys of a client and of its server.
    #[cfg(test)]
    pub fn pair() -> [Self; 2] {
        [
            Self { sending: [1; 32], receiving: [2; 32] },
            Self { sending: [2; 32], receiving: [1; 32] },
        ]
    }
}
