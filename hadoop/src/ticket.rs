//! A block token as Hadoop's clients carry it, from the namenode to a datanode.
//!
//! Hadoop's data transfer authenticates no connection, so the ticket also says whose it is. It ends
//! when that user's own token does.

use bincode::config::{Config, standard};
use serde::{Deserialize, Serialize};
use verbline_access::{Authority, Identifier};
use verbline_protocol::{BlockToken, ErrorKind, FsError, FsResult};

use crate::Gate;
use crate::messages::Token;

const KIND: &str = "HDFS_BLOCK_TOKEN";

/// The namenode's permission for one user to use one block.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    /// The user's own token; `None` under `ipc.auth=none`.
    pub holder: Option<Identifier>,
    /// What the holder may do. Its own signature ties it to the block.
    pub token: BlockToken,
}

/// The limit has room for the longest pipeline.
fn encoding() -> impl Config {
    standard().with_limit::<{ 256 << 10 }>()
}

fn denied(problem: impl std::fmt::Display) -> FsError {
    ErrorKind::PermissionDenied.because(problem)
}

fn forged() -> FsError {
    denied("the block token is missing or damaged, or was made from another secret")
}

impl Ticket {
    /// The holder's name, which the block token's signature covers.
    pub fn user(&self) -> Option<&str> {
        self.holder.as_ref().map(|holder| holder.user.as_str())
    }

    /// The ticket as Hadoop's token. Its password is a signature, if there is a secret.
    pub fn to_message(&self, gate: &Gate) -> Token {
        let identifier = bincode::serde::encode_to_vec(self, encoding()).unwrap_or_default();
        let sign = |authority: &Authority| authority.ticket_password(&identifier).to_vec();
        let password = gate.authority.as_deref().map(sign).unwrap_or_default();
        Token { identifier, password, kind: KIND.into(), service: String::new() }
    }

    /// Checks the signature and the holder. What the ticket allows is checked with each use.
    pub fn from_message(message: &Token, gate: &Gate) -> FsResult<Self> {
        let Some(authority) = &gate.authority else {
            return Ok(Self { holder: None, ..Self::decode(&message.identifier)? });
        };
        if !authority.has_issued_ticket(&message.identifier, &message.password) {
            return Err(forged());
        }
        let ticket = Self::decode(&message.identifier)?;
        ticket.check_holder(gate)?;
        Ok(ticket)
    }

    /// The ticket with this `identifier`, and its password. The ticket is not to be trusted until
    /// the client has proved that password.
    pub fn to_be_proved(identifier: &[u8], gate: &Gate) -> FsResult<(Self, [u8; 32])> {
        let authority = gate.authority.as_ref().ok_or_else(forged)?;
        Ok((Self::decode(identifier)?, authority.ticket_password(identifier)))
    }

    pub(crate) fn decode(identifier: &[u8]) -> FsResult<Self> {
        let decoded = bincode::serde::decode_from_slice(identifier, encoding());
        decoded.map(|(ticket, _)| ticket).map_err(|_| forged())
    }

    /// Fails once the holder's own token has expired or been revoked.
    pub fn check_holder(&self, gate: &Gate) -> FsResult<()> {
        let Some(authority) = &gate.authority else { return Ok(()) };
        authority.check_standing(self.holder.as_ref().ok_or_else(forged)?).map_err(denied)
    }
}
