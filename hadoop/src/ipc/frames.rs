//! The frames of a connection: a length, and then messages that each have a length of their own.

use std::io;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures_util::StreamExt;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use verbline_rpc::Limits;
use verbline_rpc::network::Socket;

use crate::messages::ipc::{RequestHeader, ResponseHeader};
use crate::{Outcome, classes};

const VERSION: u8 = 9;
/// Of a client that has been let in. A call has paths in it, and no data.
const LONGEST_FRAME: usize = 256 << 10;
/// How long a client gets to read the last answers, and to close its end.
const LINGER: Duration = Duration::from_secs(1);

/// The frames that are no calls have these ids.
pub(super) const CONTEXT_CALL_ID: i32 = -3;
pub(super) const PING_CALL_ID: i32 = -4;
pub(super) const SASL_CALL_ID: i32 = -33;

/// Of `RpcStatusProto`.
const SUCCESS: i32 = 0;
const ERROR: i32 = 1;
/// Of `RpcErrorCodeProto`.
const APPLICATION_ERROR: i32 = 1;
const NO_SUCH_METHOD: i32 = 2;

pub(crate) struct Frame {
    pub header: RequestHeader,
    /// The messages after the header.
    pub body: Bytes,
}

impl Frame {
    pub fn parse(mut bytes: Bytes) -> io::Result<Self> {
        let header = RequestHeader::decode_length_delimited(&mut bytes)?;
        Ok(Self { header, body: bytes })
    }
}

/// Adds the frame that answers `request`. A result is an encoded message.
pub(super) fn put_answer(out: &mut Vec<u8>, request: RequestHeader, outcome: Outcome<Vec<u8>>) {
    let mut header = ResponseHeader {
        call_id: request.call_id.cast_unsigned(),
        status: SUCCESS,
        ipc_version: Some(VERSION.into()),
        client_id: Some(request.client_id),
        retry_count: request.retry_count,
        ..ResponseHeader::default()
    };
    let mut body = Vec::new();
    match outcome {
        Ok(result) => {
            prost::encoding::encode_varint(result.len() as u64, &mut body);
            body.extend(result);
        }
        Err(exception) => {
            let is_unknown = exception.class == classes::NO_SUCH_METHOD;
            // Never FATAL, whose text some clients lose.
            header.status = ERROR;
            header.error_detail = Some(if is_unknown { NO_SUCH_METHOD } else { APPLICATION_ERROR });
            header.exception_class = Some(exception.class.into());
            header.error_message = Some(exception.message);
        }
    }
    let header = header.encode_length_delimited_to_vec();
    out.put_u32((header.len() + body.len()) as u32);
    out.extend(header);
    out.extend(body);
}

/// A connection's socket, which is read and written a frame at a time.
pub(super) struct FramedSocket {
    input: FramedRead<Box<dyn Socket>, LengthDelimitedCodec>,
    write_time: Duration,
}

impl FramedSocket {
    pub fn new(socket: Box<dyn Socket>, limits: &Limits) -> Self {
        let mut codec = LengthDelimitedCodec::new();
        codec.set_max_frame_length(limits.handshake_size);
        Self { input: FramedRead::new(socket, codec), write_time: limits.peer_silence }
    }

    /// Reads what comes between the first byte and the first frame.
    pub async fn read_preamble(&mut self) -> io::Result<()> {
        let mut preamble = [0; 6];
        self.input.get_mut().read_exact(&mut preamble).await?;
        match preamble {
            [b'r', b'p', b'c', VERSION, _service_class, _authentication] => Ok(()),
            _ => Err(io::Error::other("it does not speak version 9 of Hadoop's IPC")),
        }
    }

    /// Raises the limit on a frame's length from that of the handshake.
    pub fn allow_calls(&mut self, limits: &Limits) {
        self.input.decoder_mut().set_max_frame_length(LONGEST_FRAME.min(limits.message_size));
    }

    /// `None` once the client has closed its end. Cancel-safe.
    pub async fn next(&mut self) -> io::Result<Option<Frame>> {
        let bytes = self.input.next().await.transpose()?;
        bytes.map(|bytes| Frame::parse(bytes.freeze())).transpose()
    }

    pub async fn send(&mut self, frames: &[u8]) -> io::Result<()> {
        timeout(self.write_time, self.input.get_mut().write_all(frames)).await?
    }

    pub async fn answer(&mut self, to: RequestHeader, outcome: Outcome<Vec<u8>>) -> io::Result<()> {
        let mut frame = Vec::new();
        put_answer(&mut frame, to, outcome);
        self.send(&frame).await
    }

    /// To close with bytes unread would reset the connection, and could cost the client its
    /// answers.
    pub async fn close(self) {
        let mut socket = self.input.into_inner();
        let drain = async {
            socket.shutdown().await?;
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
        };
        // The connection is over either way.
        let _ = timeout(LINGER, drain).await;
    }
}
