//! A client's credentials: where it finds its token, and the endpoint that proves it.

use std::env;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::net::ToSocketAddrs;
use std::path::Path;

use verbline_conf::{Config, keys};
use verbline_protocol::{ErrorKind, FsError, FsResult};
use verbline_rpc::{Endpoint, Secret};

use crate::{Malformed, Token, TokenList};

const TEXT_VARIABLE: &str = "HADOOP_TOKEN";
const FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";
/// No more of a token file is read, since a larger one was named by mistake.
const MAX_FILE_SIZE: u64 = 1 << 20;

fn bad_setting(error: impl Display) -> FsError {
    ErrorKind::InvalidArgument.because(error)
}

fn unusable(source: impl Display, problem: impl Display) -> FsError {
    bad_setting(format_args!(
        "cannot use the token in {source}: {problem}\n  try: have one made with `verbline token USER`"
    ))
}

/// Reads Hadoop's token file, or one with a token's text. The inner error is about the content.
pub fn read_token_file(path: &Path) -> io::Result<Result<TokenList, Malformed>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_SIZE).read_to_end(&mut bytes)?;
    Ok(TokenList::from_file(&bytes))
}

fn from_environment() -> FsResult<Option<TokenList>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(text) = variable(TEXT_VARIABLE) {
        let list = TokenList::from_text(&text.to_string_lossy());
        return list.map(Some).map_err(|problem| unusable(TEXT_VARIABLE, problem));
    }
    let Some(path) = variable(FILE_VARIABLE) else { return Ok(None) };
    let source = format!("{} ({FILE_VARIABLE})", path.display());
    match read_token_file(path.as_ref()).map_err(|error| unusable(&source, error))? {
        Ok(list) => Ok(Some(list)),
        // YARN gives every container such a file.
        Err(Malformed::Foreign) => Ok(None),
        Err(problem) => Err(unusable(source, problem)),
    }
}

fn from_settings(config: &Config) -> FsResult<Option<TokenList>> {
    let key = &keys::TOKEN_FILE;
    let path = config.get(key).map_err(bad_setting)?;
    let is_set_explicitly = config.given().any(|(name, _)| name == key.name());
    if !is_set_explicitly && !path.exists() {
        return Ok(None);
    }
    let source = format!("{} ({})", path.display(), key.name());
    let list = read_token_file(&path).map_err(|error| unusable(&source, error))?;
    list.map(Some).map_err(|problem| unusable(source, problem))
}

/// The user's token, if they have one and the cluster asks for any. One that cannot be used is an
/// error, or its holder might act as another user unawares.
pub fn find_token(config: &Config) -> FsResult<Option<Token>> {
    if !config.get(&keys::AUTHENTICATE).map_err(bad_setting)? {
        return Ok(None);
    }
    let list = match from_environment()? {
        Some(list) => Some(list),
        None => from_settings(config)?,
    };
    let Some(list) = list else { return Ok(None) };
    let address = config.file_system_address().map_err(bad_setting)?.to_string();
    let mut services = vec![address.clone()];
    // A label may have the namenode's IP address. That takes a look-up, so it is done only if there
    // is a choice.
    let first = list.tokens().next();
    if list.tokens().any(|token| Some(token) != first) {
        let resolved = address.to_socket_addrs().into_iter().flatten();
        services.extend(resolved.map(|address| address.to_string()));
    }
    Ok(Some(list.choose(&services)))
}

/// An endpoint that proves `token` to the daemons.
pub fn endpoint_with_token(config: &Config, token: &Token) -> FsResult<Endpoint> {
    let builder = config.endpoint_builder().map_err(bad_setting)?;
    Ok(builder.client_key(token.identifier.encode(), Secret::new(token.password)?).build()?)
}

/// A client's endpoint: with the user's token if there is one, and otherwise with the secret.
pub fn client_endpoint(config: &Config) -> FsResult<Endpoint> {
    if let Some(token) = find_token(config)? {
        return endpoint_with_token(config, &token);
    }
    config.endpoint().map_err(|error| match error {
        verbline_conf::Error::Secret { path, .. } if File::open(&path).is_err() => {
            bad_setting(format_args!(
                "there is no token in {TEXT_VARIABLE} or {}, and the secret in {} \
                 (ipc.secret.file) does not exist or cannot be read\n  try: have an administrator \
                 run `verbline token USER`; as one, copy the secret from the namenode's host",
                config.text(keys::TOKEN_FILE.name()).unwrap_or_default(),
                path.display()
            ))
        }
        other => bad_setting(other),
    })
}
