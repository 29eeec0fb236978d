//! A user's token: an identifier that anyone can read, and a password that only the cluster's
//! secret can make from it.

use std::fmt;

use serde::{Deserialize, Serialize};
use verbline_protocol::Revocation;

use crate::writable::{put_counted, put_number, take_counted, take_number};

/// The version of the layout of Hadoop's delegation tokens.
const LAYOUT: u8 = 0;

/// Why some bytes are no token. It never quotes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// They do not have Hadoop's layout.
    #[error("the token is damaged or cut short, or is from a release before 0.2.0")]
    Damaged,
    /// They do, but are for other services.
    #[error("none of the tokens was made by `verbline token`")]
    Foreign,
}

/// Whose a token is, and for how long.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identifier {
    /// The user whom its holder acts as.
    pub user: String,
    /// In milliseconds since 1970.
    pub issued_ms: u64,
    /// Likewise.
    pub expires_ms: u64,
}

impl Identifier {
    /// In Hadoop's layout. It names no renewer and no real user, and its sequence number and key's
    /// id are zero.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![LAYOUT];
        for name in [&self.user, "", ""] {
            put_counted(&mut out, name);
        }
        for number in [self.issued_ms, self.expires_ms, 0, 0] {
            put_number(&mut out, number);
        }
        out
    }

    /// Takes only what [`Self::encode`] gives, so a token has one spelling.
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let parse = || {
            let input = &mut bytes.strip_prefix(&[LAYOUT])?;
            let user = str::from_utf8(take_counted(input)?).ok()?.to_owned();
            let _renewer = take_counted(input)?;
            let _real_user = take_counted(input)?;
            Some(Self { user, issued_ms: take_number(input)?, expires_ms: take_number(input)? })
        };
        let identifier = parse().ok_or(Malformed::Damaged)?;
        if identifier.user.contains(char::is_control) {
            return Err(Malformed::Damaged);
        }
        if identifier.encode() == bytes { Ok(identifier) } else { Err(Malformed::Foreign) }
    }

    /// What revokes this token alone.
    pub fn revocation(&self) -> Revocation {
        Revocation {
            user: self.user.clone(),
            issued_ms: self.issued_ms..=self.issued_ms,
            expires_ms: Some(self.expires_ms),
        }
    }
}

/// A user's credential. Whoever holds it acts as that user.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    /// The part that may be shown.
    pub identifier: Identifier,
    pub(crate) password: [u8; 32],
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Token").field("identifier", &self.identifier).finish_non_exhaustive()
    }
}
