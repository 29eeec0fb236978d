//! The files that `dfs.hosts` and `dfs.hosts.exclude` name.

use std::path::PathBuf;

use super::text;
use crate::{Address, Config, Error, Key, parse};

/// One such file.
#[derive(Debug)]
#[non_exhaustive]
pub struct HostList {
    /// The file.
    pub path: PathBuf,
    /// Port 0 stands for every port.
    pub hosts: Vec<Address>,
}

fn parse_host(word: &str) -> Option<Address> {
    let with_port = parse::address(word, 0).ok();
    with_port.or_else(|| Some(Address::new(parse::host(word).ok()?, 0)))
}

impl Config {
    /// The list that `key` names, if it is set. A relative path starts beside the config files.
    ///
    /// # Errors
    /// If the file cannot be read, or holds anything but hosts and comments.
    #[doc(hidden)]
    pub fn host_list(&self, key: &Key<Option<PathBuf>>) -> Result<Option<HostList>, Error> {
        let Some(given) = self.get(key)? else { return Ok(None) };
        let path = self.folder().map_or_else(|| given.clone(), |folder| folder.join(&given));
        let mut hosts = Vec::new();
        for (line, word) in text::words(&text::read(&path)?) {
            let advice = "write one host, or host:port, on each line";
            let bad =
                || Error::in_file(&path, line, format_args!("{word:?} is not a host; {advice}"));
            hosts.push(parse_host(word).ok_or_else(bad)?);
        }
        Ok(Some(HostList { path, hosts }))
    }
}
