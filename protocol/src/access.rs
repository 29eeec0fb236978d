//! Who is calling, and what they have been granted.

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{DatanodeAddress, GenerationStamp, JournalPosition};

/// Whom a call is for. Only a holder of the secret is believed; a token's holder must name the
/// token's user, and relays for nobody.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StatedUser {
    /// The user.
    pub user: String,
    /// Set by a door that has authenticated the user itself.
    pub relayed: Option<Origin>,
}

/// How a call has come in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// By which protocol.
    pub door: Door,
    /// From which host.
    pub address: IpAddr,
    /// Whether a token has named the user. Otherwise the caller has stated the name.
    pub has_token: bool,
    /// When the token was issued, if another daemon's door has checked it. The namenode then checks
    /// again that it is not revoked.
    pub token_issued_ms: Option<u64>,
}

/// A protocol by which users reach the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Door {
    /// Verbline's own.
    Rpc,
    /// Over HTTP or HTTPS.
    WebHdfs,
    /// Hadoop's own, for `hdfs://`.
    Hadoop,
}

/// Some of one user's tokens, which are no longer accepted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    /// Whose they are.
    pub user: String,
    /// When they were issued, in milliseconds since 1970.
    pub issued_ms: RangeInclusive<u64>,
    /// When the last of them expires, if that is known.
    pub expires_ms: Option<u64>,
}

impl Revocation {
    /// Whether it names every token that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.user == other.user
            && self.issued_ms.contains(other.issued_ms.start())
            && self.issued_ms.contains(other.issued_ms.end())
            && self.expires_ms.unwrap_or(u64::MAX) >= other.expires_ms.unwrap_or(u64::MAX)
    }
}

/// All revocations that are in force.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocations {
    /// The index of an edit of the journal after which the list was as it is here.
    pub version: u64,
    /// In no order.
    pub list: Vec<Revocation>,
}

/// The namenode's signed permission for one user to use one block. Holders of the secret need none.
#[derive(Clone, Serialize, Deserialize)]
pub struct BlockToken {
    /// What it allows.
    pub access: BlockAccess,
    /// In milliseconds since 1970.
    pub issued_ms: u64,
    /// Covers the other fields, the cluster, the block's id and the user.
    pub signature: [u8; 32],
}

impl fmt::Debug for BlockToken {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("BlockToken").field("access", &self.access).finish_non_exhaustive()
    }
}

/// What a [`BlockToken`] allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockAccess {
    /// Any replica's bytes, length and checksums.
    Read,
    /// One write.
    Write(Box<WriteScope>),
}

/// The write that a [`BlockToken`] allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteScope {
    /// The stamp that replicas take.
    pub stamp: GenerationStamp,
    /// The most bytes that they may get.
    pub block_size: u64,
    /// As in [`Grant::position`](crate::Grant::position).
    pub position: JournalPosition,
    /// The writer may leave some out, but cannot make a datanode dial any other address.
    pub pipeline: Vec<DatanodeAddress>,
}
