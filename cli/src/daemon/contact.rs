//! The contact file: a namenode's settings with its real address, for datanodes and clients.
//! An inherited config may hold other programs' credentials, so only what Verbline reads is copied.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use quick_xml::escape::escape;
use verbline_conf::{Config, host_name, keys};
use verbline_protocol::WebAddresses;

const HEADING: &str = "Written by a Verbline namenode, and removed when it stops.";

/// Removes the file when it is dropped.
pub struct ContactFile(PathBuf);

/// Variables that the defaults use, or that have a value of their own unless one is given.
const BUILT_IN_VARIABLES: [&str; 3] = ["user.home", "user.name", "host.name"];

/// Whether `text` may use the variable `name`. In `${disks.${host.name}}`, the outer name depends
/// on the host, so every name counts that begins and ends as it does.
fn refers_to(text: &str, name: &str) -> bool {
    let mut starts = Vec::new();
    for (offset, _) in text.match_indices(['{', '}']) {
        if text[..=offset].ends_with("${") {
            starts.push(offset + 1);
        } else if text[offset..].starts_with('}')
            && let Some(start) = starts.pop()
        {
            let used = &text[start..offset];
            let is_match = match (used.split_once("${"), used.rsplit_once('}')) {
                (Some(("", _)), Some((_, ""))) => false,
                (Some((first, _)), Some((_, last))) => {
                    name.starts_with(first) && name.ends_with(last)
                }
                _ => used == name,
            };
            if is_match {
                return true;
            }
        }
    }
    false
}

/// The given values of the keys that Verbline reads, and of the variables that those use.
fn needed<'a>(given: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    let name_of = |key: &'a str| key.split('@').next().unwrap_or(key);
    let (mut unscanned, mut others): (Vec<_>, Vec<_>) = given
        .partition(|(key, _)| keys::is_read(key) || BUILT_IN_VARIABLES.contains(&name_of(key)));
    let mut needed = BTreeMap::new();
    while let Some((key, text)) = unscanned.pop() {
        unscanned.extend(others.extract_if(.., |(other, _)| refers_to(text, name_of(other))));
        needed.insert(key.to_owned(), text.to_owned());
    }
    needed
}

fn settings(
    config: &Config,
    listening: SocketAddr,
    web: WebAddresses<SocketAddr>,
) -> Result<BTreeMap<String, String>> {
    let is_own = |key: &str| {
        // One member's address leads to the others.
        key.starts_with("dfs.namenode.rpc-")
            || key.starts_with("dfs.ha.")
            || key == keys::NAMESERVICES.name()
            || key == "dfs.namenode.name.dir"
            || key.starts_with("fs.defaultFS@")
    };
    let mut settings = needed(config.given().filter(|(key, _)| !is_own(key)));
    let configured = config.namenode_address()?;
    let host = if configured.is_wildcard()
        || config.namenode_listening_address()?.is_wildcard() && configured.host == "localhost"
    {
        host_name()
    } else {
        configured.host
    };
    settings.insert(keys::DEFAULT_FS.name().into(), format!("hdfs://{host}:{}", listening.port()));
    for (key, address) in
        [(&keys::NAMENODE_HTTP_ADDRESS, web.http), (&keys::NAMENODE_HTTPS_ADDRESS, web.https)]
    {
        let reachable = match address {
            Some(any) if any.ip().is_unspecified() => format!("{host}:{}", any.port()),
            Some(address) => address.to_string(),
            None => continue,
        };
        settings.insert(key.name().into(), reachable);
    }
    if config.get(&keys::AUTHENTICATE)? {
        settings.insert(
            keys::SECRET_FILE.name().into(),
            std::path::absolute(config.get(&keys::SECRET_FILE)?)?.display().to_string(),
        );
    }
    if configured.port == 0 {
        let any = match listening {
            _ if listening.ip().is_loopback() => "127.0.0.1:0",
            SocketAddr::V4(_) => "0.0.0.0:0",
            SocketAddr::V6(_) => "[::]:0",
        };
        settings.entry(keys::DATANODE_ADDRESS.name().into()).or_insert_with(|| any.into());
    }
    Ok(settings)
}

fn to_xml(settings: BTreeMap<String, String>) -> String {
    let mut text = format!("<!-- {HEADING} -->\n<configuration>\n");
    for (key, value) in settings {
        let name = escape(key);
        let value = escape(value);
        text += &format!("  <property><name>{name}</name><value>{value}</value></property>\n");
    }
    text + "</configuration>\n"
}

fn to_toml(settings: BTreeMap<String, String>) -> String {
    // A string in JSON is one in TOML too.
    let quoted = serde_json::Value::String;
    let mut text = format!("# {HEADING}\n");
    for (key, value) in settings {
        text += &format!("{} = {}\n", quoted(key), quoted(value));
    }
    text
}

/// Only an empty file or an earlier contact file may be replaced.
fn may_write(path: &Path) -> bool {
    let Ok(existing) = path.metadata() else { return true };
    let has_heading = || std::fs::read_to_string(path).is_ok_and(|old| old.contains(HEADING));
    existing.is_file() && (existing.len() == 0 || existing.len() <= 1 << 20 && has_heading())
}

impl ContactFile {
    /// The file appears all at once: in XML if its name ends so, and otherwise in TOML.
    pub fn write(
        path: &Path,
        config: &Config,
        listening: SocketAddr,
        web: WebAddresses<SocketAddr>,
    ) -> Result<Self> {
        let settings = settings(config, listening, web)?;
        let is_xml = path.extension().is_some_and(|ending| ending == "xml");
        let text = if is_xml { to_xml(settings) } else { to_toml(settings) };
        Self::write_text(path, &text)
            .with_context(|| format!("cannot write the contact file {}", path.display()))
    }

    fn write_text(path: &Path, text: &str) -> Result<Self> {
        let path = std::path::absolute(path)?;
        ensure!(may_write(&path), "it exists, and is no contact file");
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o600))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map_err(|failure| failure.error)?;
        Ok(Self(path))
    }
}

impl Drop for ContactFile {
    fn drop(&mut self) {
        if let Err(error) = std::fs::remove_file(&self.0) {
            tracing::warn!("cannot remove {}: {error}", self.0.display());
        }
    }
}

#[test]
fn only_keys_that_are_read_and_their_variables_are_passed_on() {
    let kept = [
        ("dfs.datanode.data.dir", "${disks.${host.name}}/data"),
        ("dfs.replication@node2", "${copies}"),
        ("copies@node2", "2"),
        ("disks.node1", "${root}/a"),
        ("root", "/mnt"),
        ("user.home", "/home/job"),
    ];
    let dropped = [("fs.s3a.secret.key", "${password}"), ("password", "x"), ("root.key", "y")];
    let expected = kept.map(|(key, text)| (key.to_owned(), text.to_owned()));
    assert_eq!(needed(kept.into_iter().chain(dropped)), BTreeMap::from(expected));
}
