//! The settings as a daemon takes them when it starts: what it refuses, what it warns of, and the
//! values that no single key gives.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use crate::keys::{self, Key};
use crate::{Address, Config, Error, HttpPolicy, parse};

impl Config {
    /// Whether a namenode may start with these settings. It logs [`Self::daemon_warnings`].
    ///
    /// # Errors
    /// If they ask for a protection that it cannot give.
    #[doc(hidden)]
    pub fn check_for_namenode(&self) -> Result<(), Error> {
        self.log_daemon_warnings();
        self.check_namenode_security()
    }

    /// The same for a datanode.
    ///
    /// # Errors
    /// Also if a folder that it would pass over may hold replicas.
    #[doc(hidden)]
    pub fn check_for_datanode(&self) -> Result<(), Error> {
        self.log_daemon_warnings();
        self.check_datanode_security()?;
        self.check_memory_volumes()
    }

    /// Where the namenode of [`Self::namenode_address`] listens.
    ///
    /// # Errors
    /// As [`Self::namenode_address`], or if the settings ask for access rules that it lacks.
    #[doc(hidden)]
    pub fn namenode_listening_address(&self) -> Result<Address, Error> {
        self.check_namenode_security()?;
        let given = self.rpc_address()?;
        let address = given.map_or_else(|| self.get(&keys::DEFAULT_FS), Ok)?;
        Ok(Address {
            host: self.get(&keys::NAMENODE_BIND_HOST)?.unwrap_or(address.host),
            ..address
        })
    }

    /// The interface whose address a datanode announces, and the key that names it.
    ///
    /// # Errors
    /// As [`Self::get`].
    #[doc(hidden)]
    pub fn datanode_interface(&self) -> Result<Option<(String, &'static str)>, Error> {
        let is_preferred_set = self.values.contains_key(keys::HOST_INTERFACE.name());
        let key = if is_preferred_set { &keys::HOST_INTERFACE } else { &keys::DATANODE_INTERFACE };
        Ok(self.get(key)?.map(|interface| (interface, key.name())))
    }

    /// The time between a datanode's scans, or `None` if it must never scan.
    ///
    /// # Errors
    /// As [`Self::get`].
    #[doc(hidden)]
    pub fn scan_period(&self) -> Result<Option<Duration>, Error> {
        Ok(Some(self.get(&keys::SCAN_PERIOD)?).filter(|period| *period != Duration::MAX))
    }

    /// Whether the name folder may be formatted.
    ///
    /// # Errors
    /// If a key forbids it, or has a bad value.
    #[doc(hidden)]
    pub fn check_for_format(&self, is_formatted: bool) -> Result<(), Error> {
        if !self.get(&keys::ALLOW_FORMAT)? {
            return Err(self.bad_value(keys::ALLOW_FORMAT.name(), "must be true for a format"));
        }
        if self.get(&keys::REFORMAT_DISABLED)? && is_formatted {
            let key = keys::REFORMAT_DISABLED.name();
            return Err(self.bad_value(key, "must be false to replace a file system"));
        }
        Ok(())
    }

    /// A line for each setting that the daemons will not follow. These are for the operator, so
    /// clients, which read the same files, leave them out.
    #[doc(hidden)]
    pub fn daemon_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> = self.unkept_promises().collect();
        let conflicts = [
            self.memory_volume_conflict(),
            self.minimum_conflict(&keys::BLOCK_SIZE, &keys::MIN_BLOCK_SIZE),
            self.minimum_conflict(&keys::REPLICATION, &keys::MIN_REPLICATION),
            self.folder_conflict(),
            self.announced_host_conflict(),
            self.certificate_conflict(),
            self.group_conflict(),
        ];
        warnings.extend(conflicts.into_iter().flatten().map(|conflict| conflict.to_string()));
        warnings
    }

    fn log_daemon_warnings(&self) {
        for warning in self.daemon_warnings() {
            tracing::warn!("{warning}");
        }
    }

    fn memory_volumes(&self) -> impl Iterator<Item = PathBuf> {
        let text = self.text(keys::DATA_FOLDERS.name()).unwrap_or_default();
        let folders = parse::folders(&text).unwrap_or_default();
        folders.into_iter().filter(|folder| folder.is_memory).map(|folder| folder.path)
    }

    /// Version 0.1.0 stored replicas on such volumes, and those must not vanish unnoticed.
    pub(crate) fn check_memory_volumes(&self) -> Result<(), Error> {
        let has_entries =
            |folder: &PathBuf| folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        let Some(folder) = self.memory_volumes().find(has_entries) else {
            return Ok(());
        };
        Err(self.bad_value(
            keys::DATA_FOLDERS.name(),
            format_args!(
                "no [RAM_DISK] is used, and {} is not empty\n  try: if it holds replicas, move it \
                 to a disk and name it there with no tag; otherwise take it off the list",
                folder.display()
            ),
        ))
    }

    fn memory_volume_conflict(&self) -> Option<Error> {
        let folder = self.memory_volumes().next()?;
        let instead = format!("{} gets no replicas, since a restart empties it", folder.display());
        Some(self.bad_value(keys::DATA_FOLDERS.name(), instead))
    }

    fn minimum_conflict<T: Ord + Display>(&self, key: &Key<T>, minimum: &Key<T>) -> Option<Error> {
        let least = self.get(minimum).ok()?;
        let rule = format!("the namenode refuses less than {least} ({})", minimum.name());
        let is_below = self.get(key).ok()? < least;
        is_below.then(|| self.bad_value(key.name(), rule))
    }

    /// Each daemon refuses a folder that holds anything but its own files.
    fn folder_conflict(&self) -> Option<Error> {
        let mut folders = self.get(&keys::DATA_FOLDERS).ok()?;
        folders.push(self.get(&keys::NAME_FOLDER).ok()?);
        // A folder then comes right before those inside it.
        folders.sort();
        let pair = folders.windows(2).find(|pair| pair[1].starts_with(&pair[0]))?;
        let rule = format!(
            "{} and {} overlap, and on one host the volumes and the name folder must not",
            pair[0].display(),
            pair[1].display()
        );
        Some(self.bad_value(keys::DATA_FOLDERS.name(), rule))
    }

    fn certificate_conflict(&self) -> Option<Error> {
        let lacks_one = self.get(&keys::HTTP_POLICY).ok()? == HttpPolicy::HttpAndHttps
            && self.get(&keys::HTTPS_CERTIFICATE).ok()?.is_none();
        let instead =
            format!("only HTTP is served until {} is set", keys::HTTPS_CERTIFICATE.name());
        lacks_one.then(|| self.bad_value(keys::HTTP_POLICY.name(), instead))
    }

    fn announced_host_conflict(&self) -> Option<Error> {
        let host = self.get(&keys::DATANODE_HOST).ok()??;
        let rule = "no other host can reach a datanode by that";
        Address::new(host, 0)
            .is_wildcard()
            .then(|| self.bad_value(keys::DATANODE_HOST.name(), rule))
    }
}
