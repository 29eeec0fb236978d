//! The server's side of SASL's DIGEST-MD5 (RFC 2831), as far as Hadoop's tokens use it: with no
//! protection of what follows.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

pub(crate) const REALM: &str = "default";

pub(crate) struct Challenge {
    nonce: String,
}

/// The client's directives, by name.
pub(crate) struct Response(HashMap<String, String>);

fn md5_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Md5::digest(bytes))
}

impl Challenge {
    pub fn new() -> Result<Self, getrandom::Error> {
        let mut nonce = [0; 30];
        getrandom::fill(&mut nonce)?;
        Ok(Self { nonce: STANDARD.encode(nonce) })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let nonce = &self.nonce;
        format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#)
            .into()
    }

    /// Returns the server's own proof, if the `response` shows that the client knows `password`.
    pub fn verify(&self, response: &Response, password: &str) -> Option<Vec<u8>> {
        let claimed = response.get("response")?;
        let expected = self.digest(response, password, "AUTHENTICATE")?;
        let proof = format!("rspauth={}", self.digest(response, password, "")?);
        bool::from(claimed.as_bytes().ct_eq(expected.as_bytes())).then(|| proof.into())
    }

    /// Uses the server's own nonce, not the one in `response`, so that a replay fails.
    fn digest(&self, response: &Response, password: &str, method: &str) -> Option<String> {
        let nonce = &self.nonce;
        let user = response.get("username")?;
        let realm = response.get("realm").unwrap_or_default();
        let count = response.get("nc")?;
        let client_nonce = response.get("cnonce")?;
        let secret = Md5::digest(format!("{user}:{realm}:{password}"));
        let session =
            md5_hex([&secret[..], format!(":{nonce}:{client_nonce}").as_bytes()].concat());
        let target = md5_hex(format!("{method}:{}", response.get("digest-uri")?));
        Some(md5_hex(format!("{session}:{nonce}:{count}:{client_nonce}:auth:{target}")))
    }
}

impl Response {
    /// Takes `name=value` and `name="value"`, with commas between them. Hadoop's clients put no
    /// quote or backslash in a value.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut rest = str::from_utf8(bytes).ok()?;
        let mut directives = HashMap::new();
        while !rest.is_empty() {
            let (name, after_name) = rest.split_once('=')?;
            let (value, after_value) = match after_name.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after_name.split_once(',').unwrap_or((after_name, "")),
            };
            directives.insert(name.to_owned(), value.to_owned());
            rest = after_value.trim_start_matches([',', ' ']);
        }
        Some(Self(directives))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// A token's identifier, which is sent as the user's name.
    pub fn identifier(&self) -> Option<Vec<u8>> {
        STANDARD.decode(self.get("username")?).ok()
    }
}

#[test]
fn the_example_of_the_rfc_passes_only_with_its_password_and_nonce() {
    let response = Response::parse(
        br#"charset=utf-8,username="chris",realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",nc=00000001,cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com",response=d388dad90d4bbd760a152321f2143af7,qop=auth"#,
    );
    let response = response.unwrap();
    let challenge = Challenge { nonce: "OA6MG9tEQGm2hh".into() };
    let proof = challenge.verify(&response, "secret").unwrap();
    assert_eq!(proof, b"rspauth=ea40f60335c427b5527b84dbabcdfffd");
    assert_eq!(challenge.verify(&response, "guess"), None);
    assert_eq!(Challenge::new().unwrap().verify(&response, "secret"), None);
}
