//! The shared secret.

use std::fmt;
use std::sync::Arc;

use crate::Error;
use crate::settings::invalid;

/// A secret that both ends of a connection must prove that they hold. It never crosses the
/// network, and it does not encrypt the traffic.
#[derive(Clone)]
pub struct Secret(Arc<[u8]>);

impl Secret {
    /// Anyone who records a handshake can test guesses offline, so short secrets are refused.
    const MIN_LENGTH: usize = 16;

    /// Wraps `bytes`, which should be random.
    ///
    /// # Errors
    /// If there are fewer than 16 bytes.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self, Error> {
        match bytes.as_ref() {
            short if short.len() < Self::MIN_LENGTH => Err(invalid(format_args!(
                "the secret has {} bytes, but needs at least {}",
                short.len(),
                Self::MIN_LENGTH
            ))),
            bytes => Ok(Self(bytes.into())),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(..)")
    }
}
