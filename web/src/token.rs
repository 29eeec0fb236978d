//! A token names a user and an end, and is signed with a key that comes from the shared secret.
//! Nothing is stored, so any daemon can check one, and only a new secret revokes it.

use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use verbline_rpc::Secret;

/// Makes and checks tokens.
pub struct Tokens([u8; 64]);

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

impl Tokens {
    /// For the cluster that has this secret.
    pub fn new(secret: &Secret) -> Self {
        // HMAC pads a key to its block in any case.
        let mut key = [0; 64];
        key[..32].copy_from_slice(&secret.derive("WebHDFS tokens"));
        Self(key)
    }

    fn signature(&self, claim: &str) -> Hmac<Sha256> {
        <Hmac<Sha256> as KeyInit>::new(&self.0.into()).chain_update(claim)
    }

    /// It needs no escaping in a URL.
    pub fn issue(&self, user: &str, valid: Duration) -> String {
        let claim = format!(
            "v1-{}-{}",
            hex::encode(user),
            seconds(SystemTime::now()).saturating_add(valid.as_secs())
        );
        format!("{claim}-{}", hex::encode(self.signature(&claim).finalize().into_bytes()))
    }

    /// The user, or what is wrong with the token.
    pub(crate) fn check(&self, token: &str, now: SystemTime) -> Result<String, &'static str> {
        let signed = || {
            let (claim, signature) = token.trim().rsplit_once('-')?;
            self.signature(claim).verify_slice(&hex::decode(signature).ok()?).ok()?;
            let (user, end) = claim.strip_prefix("v1-")?.split_once('-')?;
            Some((String::from_utf8(hex::decode(user).ok()?).ok()?, end.parse::<u64>().ok()?))
        };
        let (user, end) =
            signed().ok_or("the token is damaged, or was made from another secret")?;
        if seconds(now) > end { Err("the token has expired") } else { Ok(user) }
    }
}

#[test]
fn a_token_holds_only_unchanged_under_its_secret_and_until_its_end() {
    let [tokens, others] =
        ["a", "b"].map(|letter| Tokens::new(&Secret::new(letter.repeat(32)).unwrap()));
    let (token, now) = (tokens.issue("zoë-1", Duration::from_secs(60)), SystemTime::now());
    assert_eq!(tokens.check(&token, now).unwrap(), "zoë-1");
    assert_eq!(tokens.check(&token, now + Duration::from_secs(62)), Err("the token has expired"));
    assert!(others.check(&token, now).is_err());
    for place in 0..token.len() {
        let changed = format!(
            "{}{}{}",
            &token[..place],
            if &token[place..=place] == "0" { 1 } else { 0 },
            &token[place + 1..]
        );
        assert!(
            tokens.check(&changed, now).is_err() && tokens.check(&token[..place], now).is_err(),
            "{place}"
        );
    }
}
