//! Handshake messages on a socket: a magic, lengths with a limit, and a seal once there are keys.
//! It never reads ahead, so the socket can carry frames afterwards.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::message::HandshakeMessage;
use super::stranger;
use crate::fabric::Side;
use crate::memory::Size;
use crate::seal::{self, Ciphers, Keys};
use crate::sockets::Socket;
use crate::wire::Reader;
use crate::{Error, ErrorKind};

/// Ends in a line break so that an HTTP server answers at once, and so gives itself away.
pub(super) const MAGIC: &[u8; 10] = b"VERBLINE\r\n";

/// The bytes of a message's length.
const LENGTH: usize = 4;

pub(super) struct HandshakeChannel {
    stream: Box<dyn Socket>,
    pub side: Side,
    /// The first byte of the magic, if the listener has read it already.
    pub first_byte: Option<u8>,
    size_limit: usize,
    has_sent: bool,
    has_received: bool,
    /// What has come of the next message, with its length.
    partial: Vec<u8>,
    /// Once the secret is proved: the connection's keys, and the socket's ciphers from them.
    keys: Option<(Keys, Ciphers)>,
}

/// The two ends of a socket.
#[derive(Clone, Copy)]
pub(super) struct SocketEnds {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// Sets a socket's options. In the addresses, IPv4 is shown as IPv4.
pub(super) fn prepare_socket(stream: &dyn Socket) -> Result<SocketEnds, Error> {
    let plain = |address: SocketAddr| match address.ip().to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, address.port()),
        _ => address,
    };
    let (local, peer) = stream.prepare().map_err(|error| {
        Error::new(ErrorKind::ConnectionLost, format_args!("the socket failed: {error}"))
    })?;
    Ok(SocketEnds { local: plain(local), peer: plain(peer) })
}

/// The first message in each direction has the magic in front.
pub(super) fn frame_first(body: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &frame(body)].concat()
}

/// A message behind its length.
fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

impl HandshakeChannel {
    pub fn new(stream: Box<dyn Socket>, side: Side, size_limit: usize) -> Self {
        Self {
            stream,
            side,
            first_byte: None,
            size_limit,
            has_sent: false,
            has_received: false,
            partial: Vec::new(),
            keys: None,
        }
    }

    pub fn into_parts(self) -> (Box<dyn Socket>, Option<(Keys, Ciphers)>) {
        (self.stream, self.keys)
    }

    /// Seals every message from now on.
    pub fn seal(&mut self, keys: Keys) {
        debug_assert!(self.keys.is_none(), "a second seal would use its nonces again");
        let ciphers = keys.ciphers(seal::Channel::Socket);
        self.keys = Some((keys, ciphers));
    }

    pub async fn send(&mut self, message: &HandshakeMessage) -> Result<(), Error> {
        let mut body = message.encode();
        if let Some((_, ciphers)) = &mut self.keys {
            let tag = ciphers.sending.seal(&mut body);
            body.extend(tag);
        }
        let bytes = if self.has_sent { frame(&body) } else { frame_first(&body) };
        self.has_sent = true;
        self.stream.write_all(&bytes).await.map_err(|error| self.lost(&error))
    }

    /// Tells the peer why the handshake ends, and returns that same error.
    pub async fn refuse(&mut self, cause: Error) -> Error {
        // The cause matters more than a failure to pass it on.
        let _ = self.send(&HandshakeMessage::Refusal(cause.clone())).await;
        cause
    }

    /// The next message; a refusal becomes its error. Cancel-safe after the first.
    pub async fn receive(&mut self) -> Result<HandshakeMessage, Error> {
        self.receive_with_bytes().await.map(|(message, _)| message)
    }

    pub async fn receive_with_bytes(&mut self) -> Result<(HandshakeMessage, Vec<u8>), Error> {
        if !self.has_received {
            self.read_magic().await?;
        }
        self.read_up_to(LENGTH).await?;
        let length = Reader::new(&self.partial).u32()? as usize;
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
        self.read_up_to(LENGTH + length).await?;
        let mut bytes = self.partial.split_off(LENGTH);
        self.partial.clear();
        if let Some((_, ciphers)) = &mut self.keys {
            let length = ciphers.receiving.open_tagged(&mut bytes)?.len();
            bytes.truncate(length);
        }
        self.has_received = true;
        match HandshakeMessage::decode(&bytes)? {
            HandshakeMessage::Refusal(cause) => Err(cause),
            message => Ok((message, bytes)),
        }
    }

    async fn read_up_to(&mut self, length: usize) -> Result<(), Error> {
        while let Some(missing @ 1..) = length.checked_sub(self.partial.len()) {
            self.partial.reserve(missing);
            match (&mut self.stream).take(missing as u64).read_buf(&mut self.partial).await {
                Ok(0) => return Err(self.lost(&io::ErrorKind::UnexpectedEof.into())),
                Ok(_) => {}
                Err(error) => return Err(self.lost(&error)),
            }
        }
        Ok(())
    }

    /// Stops at the first wrong byte: some strangers send less than a magic and then wait.
    async fn read_magic(&mut self) -> Result<(), Error> {
        let mut seen = [0; MAGIC.len()];
        let mut length = 0;
        if let Some(first) = self.first_byte {
            seen[0] = first;
            length = 1;
        }
        while MAGIC.starts_with(&seen[..length]) {
            if length == MAGIC.len() {
                return Ok(());
            }
            length += match self.stream.read(&mut seen[length..]).await {
                Ok(count @ 1..) => count,
                _ => return Err(stranger::closed_without_a_word(self.side.other())),
            };
        }
        Err(stranger::diagnose(&mut self.stream, self.side.other(), &seen[..length]).await)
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
