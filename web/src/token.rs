//! A token names a user and an end, and is signed with a key that comes from the shared secret.
//! Nothing is stored, so any daemon can check one, and only a new secret revokes it.
//!
//! It has the envelope of a Hadoop token, so that Hadoop's own clients can carry it: in base64, an
//! identifier, a password, a kind and a service, each behind a length byte.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use verbline_rpc::Secret;

/// Starts the identifier. The end follows, as 64 bits of seconds, and then the user.
const VERSION: u8 = 1;
const KIND: &[u8] = b"WEBHDFS delegation";
/// Hadoop's lengths take more than a byte from 128 on.
pub const MAX_USER_LENGTH: usize = 127 - 9;

/// Makes and checks tokens.
pub struct Tokens([u8; 64]);

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

fn split_counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&length, rest) = bytes.split_first()?;
    rest.split_at_checked(length.into())
}

impl Tokens {
    /// For the cluster that has this secret.
    pub fn new(secret: &Secret) -> Self {
        // HMAC pads a key to its block in any case.
        let mut key = [0; 64];
        key[..32].copy_from_slice(&secret.derive("WebHDFS tokens"));
        Self(key)
    }

    fn password(&self, identifier: &[u8], rest: &[u8]) -> Hmac<Sha256> {
        <Hmac<Sha256> as KeyInit>::new(&self.0.into())
            .chain_update(counted(identifier))
            .chain_update(rest)
    }

    /// `None` if the name is over [`MAX_USER_LENGTH`] bytes. Only Hadoop's clients look at
    /// `namenode`, to pick the token that goes with a URL.
    pub fn issue(&self, user: &str, valid: Duration, namenode: SocketAddr) -> Option<String> {
        let end = seconds(SystemTime::now()).saturating_add(valid.as_secs());
        let identifier = [&[VERSION][..], &end.to_le_bytes(), user.as_bytes()].concat();
        let rest = [counted(KIND), counted(namenode.to_string().as_bytes())].concat();
        let password = self.password(&identifier, &rest).finalize().into_bytes();
        (user.len() <= MAX_USER_LENGTH).then(|| {
            URL_SAFE_NO_PAD.encode([counted(&identifier), counted(&password), rest].concat())
        })
    }

    /// The user, or what is wrong with the token.
    pub(crate) fn check(&self, token: &str, now: SystemTime) -> Result<String, &'static str> {
        let signed = || {
            let bytes = URL_SAFE_NO_PAD.decode(token.trim()).ok()?;
            let (identifier, rest) = split_counted(&bytes)?;
            let (password, rest) = split_counted(rest)?;
            self.password(identifier, rest).verify_slice(password).ok()?;
            let (end, user) = identifier.strip_prefix(&[VERSION])?.split_first_chunk()?;
            Some((String::from_utf8(user.into()).ok()?, u64::from_le_bytes(*end)))
        };
        let (user, end) =
            signed().ok_or("the token is damaged, or was made from another secret")?;
        if seconds(now) > end { Err("the token has expired") } else { Ok(user) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(letter: &str) -> Tokens {
        Tokens::new(&Secret::new(letter.repeat(32)).unwrap())
    }

    #[test]
    fn a_token_holds_only_unchanged_under_its_secret_and_until_its_end() {
        let (own, now) = (tokens("a"), SystemTime::now());
        let issue =
            |user: &str| own.issue(user, Duration::from_secs(60), ([127, 0, 0, 1], 1).into());
        let token = issue("zoë-1").unwrap();
        assert_eq!(own.check(&token, now).unwrap(), "zoë-1");
        assert_eq!(
            own.check(&token, now + Duration::from_secs(3600)),
            Err("the token has expired")
        );
        assert!(tokens("b").check(&token, now).is_err() && issue(&"x".repeat(119)).is_none());
        for place in 0..token.len() {
            let (before, after) = token.split_at(place);
            let changed = format!("{before}{}{}", u8::from(after.starts_with('0')), &after[1..]);
            assert!(
                own.check(&changed, now).is_err() && own.check(before, now).is_err(),
                "{place}"
            );
        }
    }

    #[test]
    fn a_token_of_version_1_is_still_taken() {
        let token = "DgHoAwAAAAAAAGFsaWNlIHklgRF68WhcFV8zoOk0hRgLTXVjtCR67wBglSgR\
                     dbL7EldFQkhERlMgZGVsZWdhdGlvbg4xMjcuMC4wLjE6OTg3MA";
        assert_eq!(tokens("a").check(token, SystemTime::UNIX_EPOCH).unwrap(), "alice");
    }
}
