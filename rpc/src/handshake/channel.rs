//! Handshake messages on a socket: a magic, lengths with a limit, and a MAC once there is a key.
//! It never reads ahead, so the socket can carry frames afterwards.

use std::io;

use hmac::{Hmac, Mac};
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::message::Message;
use super::stranger;
use crate::fabric::Side;
use crate::memory::Size;
use crate::{Error, ErrorKind};

/// Ends in a line break so that an HTTP server answers at once, and so gives itself away.
pub(super) const MAGIC: &[u8; 10] = b"VERBLINE\r\n";
const MAC_LENGTH: usize = 32;

pub(super) struct Channel {
    stream: TcpStream,
    pub side: Side,
    size_limit: usize,
    sent: u32,
    received: u32,
    key: Option<Hmac<Sha256>>,
}

/// A message behind its length; the first in each direction has the magic in front.
pub(super) fn framed(first: bool, body: &[u8], mac: &[u8]) -> Vec<u8> {
    let length = (body.len() + mac.len()) as u32;
    [if first { &MAGIC[..] } else { &[] }, &length.to_le_bytes(), body, mac].concat()
}

impl Channel {
    pub fn new(stream: TcpStream, side: Side, size_limit: usize) -> Self {
        Self { stream, side, size_limit, sent: 0, received: 0, key: None }
    }

    pub fn into_stream(self) -> TcpStream {
        self.stream
    }

    /// From now on, every message carries a MAC under `key`.
    pub fn protect(&mut self, key: Hmac<Sha256>) {
        self.key = Some(key);
    }

    /// Covers sender and position too, so that no message can be reflected or replayed.
    fn mac(&self, sender: Side, position: u32, body: &[u8]) -> Option<Hmac<Sha256>> {
        let mac =
            self.key.clone()?.chain_update([sender as u8]).chain_update(position.to_le_bytes());
        Some(mac.chain_update(body))
    }

    pub async fn send(&mut self, message: &Message) -> Result<(), Error> {
        let body = message.encode();
        let mac = self.mac(self.side, self.sent, &body).map(|mac| mac.finalize().into_bytes());
        let bytes = framed(self.sent == 0, &body, mac.as_ref().map_or(&[], |mac| mac));
        self.sent += 1;
        self.stream.write_all(&bytes).await.map_err(|error| self.lost(&error))
    }

    /// Tells the peer why the handshake ends, and returns that same error.
    pub async fn refuse(&mut self, cause: Error) -> Error {
        // The cause matters more than a failure to pass it on.
        let _ = self.send(&Message::Refusal(cause.clone())).await;
        cause
    }

    /// The next message; a refusal becomes its error.
    pub async fn receive(&mut self) -> Result<Message, Error> {
        self.receive_with_bytes().await.map(|(message, _)| message)
    }

    pub async fn receive_with_bytes(&mut self) -> Result<(Message, Vec<u8>), Error> {
        if self.received == 0 {
            self.read_magic().await?;
        }
        let length = self.stream.read_u32_le().await.map_err(|error| self.lost(&error))? as usize;
        if length > self.size_limit {
            let text = format!(
                "the {} sent a handshake message of {length} bytes, but the {}'s \
                 ipc.limits.handshake-size is {}",
                self.side.other(),
                self.side,
                Size(self.size_limit)
            );
            return Err(self.refuse(Error::new(ErrorKind::TooLarge, text)).await);
        }
        let mut bytes = vec![0; length];
        self.stream.read_exact(&mut bytes).await.map_err(|error| self.lost(&error))?;
        if self.key.is_some() {
            let tag = bytes.split_off(length.saturating_sub(MAC_LENGTH));
            if self
                .mac(self.side.other(), self.received, &bytes)
                .is_none_or(|mac| mac.verify_slice(&tag).is_err())
            {
                return Err(Error::new(
                    ErrorKind::AuthenticationFailed,
                    "a handshake message was altered on its way",
                ));
            }
        }
        self.received += 1;
        match Message::decode(&bytes)? {
            Message::Refusal(cause) => Err(cause),
            message => Ok((message, bytes)),
        }
    }

    /// Stops at the first wrong byte: some strangers send less than a magic and then wait.
    async fn read_magic(&mut self) -> Result<(), Error> {
        let mut seen = [0; MAGIC.len()];
        let mut length = 0;
        while length < MAGIC.len() {
            length += match self.stream.read(&mut seen[length..]).await {
                Ok(count @ 1..) => count,
                _ => return Err(stranger::closed_without_a_word(self.side.other())),
            };
            if !MAGIC.starts_with(&seen[..length]) {
                return Err(
                    stranger::meet(&mut self.stream, self.side.other(), &seen[..length]).await
                );
            }
        }
        Ok(())
    }

    fn lost(&self, error: &io::Error) -> Error {
        let detail = if error.kind() == io::ErrorKind::UnexpectedEof {
            String::new()
        } else {
            format!(": {error}")
        };
        Error::new(
            ErrorKind::ConnectionLost,
            format_args!(
                "the {} closed the connection during the handshake{detail}",
                self.side.other()
            ),
        )
    }
}
