//! A datanode's answers to a request, and its acknowledgements of packets.

use std::io;
use std::time::Duration;

use prost::Message;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use verbline_protocol::{ErrorKind, FsError};

use crate::messages::transfer::{BlockOutcome, PacketAck};

/// How a request or a packet has fared at one datanode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Status {
    Success = 0,
    Error = 1,
    BadChecksum = 2,
    BadToken = 5,
    Unsupported = 7,
    /// Java's client waits for the datanode, if that is on its own host or the last of its
    /// pipeline.
    Restarting = 8,
}

impl Status {
    /// For a failure of this `kind`.
    pub fn of(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::PermissionDenied => Self::BadToken,
            ErrorKind::Corrupt => Self::BadChecksum,
            _ => Self::Error,
        }
    }
}

impl BlockOutcome {
    /// It has an empty `first_bad_link`, since Go's client hangs on a shorter answer.
    pub fn success() -> Self {
        Self { first_bad_link: Some(String::new()), ..Self::default() }
    }

    /// A refusal.
    pub fn failure(status: Status, message: impl ToString) -> Self {
        Self { status: status as i32, message: Some(message.to_string()), ..Self::success() }
    }
}

impl From<FsError> for BlockOutcome {
    fn from(error: FsError) -> Self {
        Self::failure(Status::of(error.kind()), error)
    }
}

impl PacketAck {
    /// The number that heartbeats have.
    pub const HEARTBEAT: i64 = -1;
    /// For a failure that answers no packet.
    const UNASKED: i64 = -2;

    /// All `nodes` of the pipeline have the packet.
    pub fn success(number: i64, nodes: usize) -> Self {
        Self { number, statuses: vec![Status::Success as i32; nodes] }
    }

    /// The node at this `index` in the pipeline has failed.
    pub fn failure(index: usize, status: Status) -> Self {
        let mut ack = Self::success(Self::UNASKED, index);
        ack.statuses.push(status as i32);
        ack
    }
}

/// Sends `messages`, each with its length before it.
pub async fn send<M: Message>(
    output: &mut (impl AsyncWrite + Unpin),
    messages: impl IntoIterator<Item = M>,
    time_limit: Duration,
) -> io::Result<()> {
    let encoded = messages.into_iter().flat_map(|message| message.encode_length_delimited_to_vec());
    let bytes: Vec<u8> = encoded.collect();
    timeout(time_limit, output.write_all(&bytes)).await?
}
