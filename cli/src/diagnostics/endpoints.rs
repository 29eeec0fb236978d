//! The endpoints that the diagnostics use, with whatever credential the user has.

use anyhow::Result;
use verbline_access::{endpoint_with_token, find_token};
use verbline_conf::Config;
use verbline_rpc::{Endpoint, Sealing};

/// With the secret, which any server takes; or with a token, for a user who has only that. With
/// neither, the inner error says what is wrong with the secret.
fn try_credentials(config: &Config) -> Result<Result<Endpoint, verbline_conf::Error>> {
    match config.endpoint() {
        Err(problem @ verbline_conf::Error::Secret { .. }) => match find_token(config)? {
            Some(token) => Ok(Ok(endpoint_with_token(config, &token)?)),
            None => Ok(Err(problem)),
        },
        with_secret => Ok(Ok(with_secret?)),
    }
}

pub fn authenticated(config: &Config) -> Result<Endpoint> {
    Ok(try_credentials(config)??)
}

/// For looking at this host, which needs no secret.
pub fn anonymous(config: &Config) -> Result<Endpoint> {
    Ok(config.endpoint_builder()?.sealing(Sealing::None).build()?)
}

/// Goes on without a credential, since the refusal by a `server` is then the finding.
pub fn for_doctor(config: &Config, server: Option<&str>) -> Result<Endpoint> {
    try_credentials(config)?.or_else(|problem| {
        if server.is_some() {
            tracing::warn!("{problem}");
        }
        anonymous(config)
    })
}
