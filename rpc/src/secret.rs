//! The shared secret.

use std::fmt;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Error;

/// A secret that both ends of a connection must prove that they hold. It never crosses the
/// network. Their traffic is then [sealed](crate::Sealing).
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
            short if short.len() < Self::MIN_LENGTH => Err(Error::invalid_setting(format_args!(
                "the secret has {} bytes, but needs at least {}",
                short.len(),
                Self::MIN_LENGTH
            ))),
            bytes => Ok(Self(bytes.into())),
        }
    }

    /// A key for some other use, such as signing tokens. It differs for each `purpose`, and tells
    /// nothing of the secret.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        self.mac(&[b"verbline derived key", purpose.as_bytes()])
    }

    /// An HMAC over `parts`, each behind its length.
    pub(crate) fn mac(&self, parts: &[&[u8]]) -> [u8; 32] {
        let mut mac = keyed(&self.0);
        for part in parts {
            mac.update(&(part.len() as u32).to_le_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }
}

pub(crate) fn keyed(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(..)")
    }
}

/// Tokens that users hold are signed with such a key.
#[test]
fn a_derived_key_never_changes() {
    assert_eq!(
        hex::encode(Secret::new([b's'; 16]).unwrap().derive("purpose")),
        "d8810c0b97fbc8df0adb5a73c50a625107967a721f38705c235bc7e7afcfc729"
    );
}
