//! `token`: a user's key to WebHDFS.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{Span, SpanRelativeTo};
use verbline_conf::{Config, keys};
use verbline_web::{MAX_USER_LENGTH, NAMENODE_PORT, Tokens};

pub fn print(config: &Config, user: &str, valid: Duration) -> Result<()> {
    ensure!(!user.is_empty() && !user.contains(char::is_control), "{user:?} is not a user's name");
    let secret = config
        .secret()?
        .context("ipc.auth is none, so WebHDFS needs no token; pass user.name= instead")?;
    let token = Tokens::new(&secret).issue(user, valid, web_address(config)?);
    Ok(say!(
        "{}",
        token.with_context(|| format!("a user's name may have {MAX_USER_LENGTH} bytes"))?
    )?)
}

/// The namenode's HTTP port, as a client on this host would resolve it.
fn web_address(config: &Config) -> Result<SocketAddr> {
    let given = config.get(&keys::NAMENODE_HTTP_ADDRESS)?;
    let port = given.as_ref().map_or(NAMENODE_PORT, |address| address.port);
    let host = given
        .filter(|address| !address.is_wildcard())
        .map_or_else(|| config.file_system_address(), Ok)?
        .host;
    let found = format!("{host}:{port}")
        .to_socket_addrs()
        .ok()
        .and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.with_context(|| format!("cannot resolve the namenode's host, {host}"))
}

pub fn validity(text: &str) -> Result<Duration, &'static str> {
    let time =
        text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    time.ok()
        .filter(|time| time.is_positive())
        .map(|time| time.unsigned_abs())
        .ok_or("write it as 90m, 12h or 7d")
}

#[test]
fn validity_needs_a_unit_and_a_length() {
    assert_eq!(
        ["7d", "90m"].map(validity),
        [604_800, 5400].map(|seconds| Ok(Duration::from_secs(seconds)))
    );
    assert!(["7", "0s", "-1d", "1y", ""].map(validity).iter().all(Result::is_err));
}
