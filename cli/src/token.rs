//! `token`, which lets a user in without the secret, and the commands that take that back.

use std::io::{Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{Span, SpanRelativeTo};
use verbline_access::{Authority, Label, TokenKind, TokenList, read_token_file};
use verbline_client::Client;
use verbline_conf::{Address, Config, HttpPolicy, keys};
use verbline_protocol::Revocation;
use verbline_web::{Daemon, Scheme};

/// In bytes. The namenode refuses a longer name.
const MAX_USER_LENGTH: usize = 255;
/// The most bytes that are read of a token on standard input.
const MAX_TEXT: u64 = 1 << 20;

fn authority(config: &Config) -> Result<Arc<Authority>> {
    Authority::from_config(config)?
        .context("ipc.auth is none, so there are no tokens; WebHDFS takes user.name= instead")
}

/// Prints a token for `user`, or else writes Hadoop's token file.
pub fn issue(config: &Config, user: &str, valid: Duration, file: Option<&Path>) -> Result<()> {
    ensure!(!user.is_empty() && !user.contains(char::is_control), "{user:?} is not a user's name");
    ensure!(user.len() <= MAX_USER_LENGTH, "a user's name may have {MAX_USER_LENGTH} bytes");
    let token = authority(config)?.issue(user, valid);
    let mut services = resolved_services(config)?.into_iter().map(hdfs_label);
    let first = services.next().context("the settings name no namenode")?;
    let mut others: Vec<_> = services.chain(web_labels(config)?).collect();
    let Some(path) = file else {
        say!("{}", TokenList::new(&token, first, others).to_text())?;
        return Ok(());
    };
    // Some clients look for the host as their URL spells it.
    for address in config.file_system_addresses()? {
        let as_spelt = hdfs_label(address.to_string());
        if as_spelt != first && !others.contains(&as_spelt) {
            others.push(as_spelt);
        }
    }
    write_private(path, &TokenList::new(&token, first, others).to_file())
        .with_context(|| format!("cannot write {}", path.display()))
}

fn hdfs_label(service: String) -> Label {
    Label { kind: TokenKind::Hdfs, service }
}

/// Each namenode as Java's client names it, and then their group, if there is one.
fn resolved_services(config: &Config) -> Result<Vec<String>> {
    let addresses = config.file_system_addresses()?;
    let resolved = addresses.iter().map(|address| Ok(resolve(address)?.to_string()));
    let group = config.nameservice()?.map(|name| Ok(format!("ha-hdfs:{name}")));
    resolved.chain(group).collect()
}

/// The file appears whole, with mode 600.
fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("it is a folder")?)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

fn web_labels(config: &Config) -> Result<Vec<Label>> {
    let policy = config.get(&keys::HTTP_POLICY)?;
    let mut labels = Vec::new();
    if policy != HttpPolicy::HttpsOnly {
        labels
            .push(Label { kind: TokenKind::WebHdfs, service: web_service(config, Scheme::Http)? });
    }
    if policy != HttpPolicy::HttpOnly {
        let service = web_service(config, Scheme::Https)?;
        labels.push(Label { kind: TokenKind::SecureWebHdfs, service });
    }
    Ok(labels)
}

fn web_service(config: &Config, scheme: Scheme) -> Result<String> {
    let keys = scheme.keys(Daemon::Namenode);
    let given = config.get(keys.address)?;
    let port = given.as_ref().map_or(keys.usual_port, |address| address.port);
    let named = given.filter(|address| !address.is_wildcard());
    let host = named.map_or_else(|| config.file_system_address(), Ok)?.host;
    Ok(resolve(&Address::new(host, port))?.to_string())
}

/// As Java's client on this host would, which prefers IPv4.
fn resolve(address: &Address) -> Result<SocketAddr> {
    let all = address.to_string().to_socket_addrs().into_iter().flatten();
    let found = all.min_by_key(SocketAddr::is_ipv6);
    found.with_context(|| format!("cannot resolve the namenode's host, {}", address.host))
}

pub fn parse_validity(text: &str) -> Result<Duration, &'static str> {
    let time =
        text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    time.ok()
        .filter(|time| time.is_positive())
        .map(|time| time.unsigned_abs())
        .ok_or("write it as 90m, 12h or 7d")
}

pub async fn revoke_user(config: &Config, user: &str) -> Result<()> {
    let client = Client::from_config(config).await?;
    let issued_ms = 0..=authority(config)?.now_ms();
    client.revoke(Revocation { user: user.into(), issued_ms, expires_ms: None }).await?;
    say!("Revoked every token that {user} has been given so far")?;
    Ok(())
}

/// `given` is a token file, `-` for standard input, or the token itself. No error repeats it.
pub async fn revoke_token(config: &Config, given: &str) -> Result<()> {
    let list = if given == "-" {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_TEXT).read_to_end(&mut bytes)?;
        TokenList::from_file(&bytes)?
    } else if Path::new(given).exists() {
        read_token_file(given.as_ref()).context("cannot read the token's file")??
    } else {
        TokenList::from_text(given).context("that is neither a file nor a token")?
    };
    let client = Client::from_config(config).await?;
    let authority = authority(config)?;
    let mut own: Vec<_> = list.tokens().filter(|token| authority.has_issued(token)).collect();
    ensure!(!own.is_empty(), "the token is damaged, or was made from another secret");
    own.dedup();
    for token in own {
        client.revoke(token.identifier.revocation()).await?;
        say!("Revoked one token of {}", token.identifier.user)?;
    }
    Ok(())
}

#[test]
fn validity_needs_a_unit_and_a_length() {
    assert_eq!(
        ["7d", "90m"].map(parse_validity),
        [604_800, 5400].map(|seconds| Ok(Duration::from_secs(seconds)))
    );
    assert!(["7", "0s", "-1d", "1y", ""].map(parse_validity).iter().all(Result::is_err));
}
