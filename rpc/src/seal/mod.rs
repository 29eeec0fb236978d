//! Encrypts and authenticates what two holders of the secret send each other.

mod cipher;
mod noise;

use std::fmt;
use std::str::FromStr;

pub(crate) use self::cipher::{Cipher, Ciphers, TAG_LENGTH, Tag, broken};
pub(crate) use self::noise::{Channel, Keys, NoiseHandshake, Proof};
use crate::Error;

/// How much of a connection's traffic is encrypted and authenticated. That needs a
/// [secret](crate::EndpointBuilder::secret). The end that asks for more decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Sealing {
    /// Nothing after the handshake.
    None = 0,
    /// All but the bytes of [`Bulk`](crate::Bulk) values of 32 KiB or more. The default with a
    /// secret.
    Messages = 1,
    /// Those too, which costs a copy of each.
    All = 2,
}

impl Sealing {
    pub(crate) const LEVELS: [Self; 3] = [Self::None, Self::Messages, Self::All];
}

impl FromStr for Sealing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_named = |level: &Self| text.trim().eq_ignore_ascii_case(&level.to_string());
        Self::LEVELS.into_iter().find(is_named).ok_or_else(|| {
            Error::invalid_setting(format_args!(
                "{text:?} is not a level of sealing: use none, messages or all"
            ))
        })
    }
}

impl fmt::Display for Sealing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::None => "none",
            Self::Messages => "messages",
            Self::All => "all",
        })
    }
}
