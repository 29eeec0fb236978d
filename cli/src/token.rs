//! `token`: a user's key to WebHDFS.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{Span, SpanRelativeTo};
use verbline_conf::Config;
use verbline_web::Tokens;

pub fn print(config: &Config, user: &str, valid: Duration) -> Result<()> {
    ensure!(!user.is_empty() && !user.contains(char::is_control), "{user:?} is not a user's name");
    let secret = config
        .secret()?
        .context("ipc.auth is none, so WebHDFS needs no token; pass user.name= instead")?;
    Ok(say!("{}", Tokens::new(&secret).issue(user, valid))?)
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
