//! `-update`, which resumes a copy: it passes over what is whole, and clears away what is not.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::local_paths::local_error;
use super::source::Source;
use super::target::Target;
use super::unfinished::is_unfinished;
use crate::shell::errors::about;
use crate::shell::location::Location;

/// By checksums, so no byte of the cluster's file is read.
async fn has_bytes_of(location: &Location, other: &Source) -> Result<bool> {
    let compared = location.client.has_bytes(&location.path, other.open().await?).await;
    compared.map_err(|error| about(location, error))
}

/// Whether `location` is a file with the bytes of `source`, and with a good replica of each block.
async fn is_remote_copy(location: &Location, source: &Source) -> Result<bool> {
    let Some(status) = location.look_up().await? else { return Ok(false) };
    if status.is_directory || status.length != source.length() {
        return Ok(false);
    }
    // A comparison would fail on a lost block, or wait for it, where the file is to be replaced.
    let blocks = location.client.blocks_of(&status, 0..u64::MAX).await;
    if blocks.map_err(|error| location.error(error))?.iter().any(|block| block.holders.is_empty()) {
        return Ok(false);
    }
    // Checksums of whole files differ if their block sizes do, so only their equality settles it.
    if let Source::Remote(item) = source
        && let Ok(checksum) = location.client.checksum(&location.path).await
        && item.location.client.checksum(&item.location.path).await == Ok(checksum)
    {
        return Ok(true);
    }
    has_bytes_of(location, source).await
}

impl Target {
    /// The names in this directory.
    async fn names(&self) -> Result<HashSet<String>> {
        match self {
            Self::Refused(_) => Ok(HashSet::new()),
            Self::Local(path) => {
                let entries = Source::local(path.clone()).entries().await?;
                Ok(entries.iter().filter_map(Source::name).collect())
            }
            Self::Remote(directory) => {
                Ok(directory.entries().await?.into_iter().map(|item| item.status.name).collect())
            }
        }
    }

    /// A copy of a directory to a new name has made that name. The same command would now put a
    /// second copy inside the first, so the user must say which is meant.
    pub async fn check_is_no_copy_of(&self, source: &Source) -> Result<()> {
        let Some(own_name) = source.name().filter(|_| source.is_directory()) else { return Ok(()) };
        let names = self.names().await?;
        let entries = source.entries().await?;
        let shared = entries.iter().filter_map(Source::name).find(|name| names.contains(name));
        if let Some(shared) = shared.filter(|_| !names.contains(&own_name)) {
            bail!(about(
                source,
                format_args!(
                    "the target has {shared:?} too, so it may be this directory's copy, or be meant \
                     to hold one\n  try: -T to resume that copy, or make {own_name:?} in it first"
                )
            ));
        }
        Ok(())
    }

    /// Whether it has the bytes of `source` already. This may read the whole of one of the two.
    pub async fn is_copy_of(&self, source: &Source) -> Result<bool> {
        match (self, source) {
            (Self::Local(path), Source::Remote(item)) => {
                let existing = Source::local(path.clone());
                Ok(existing.is_file()
                    && existing.length() == source.length()
                    && has_bytes_of(&item.location, &existing).await?)
            }
            (Self::Remote(location), _) if source.is_file() => {
                is_remote_copy(location, source).await
            }
            _ => Ok(false),
        }
    }

    /// Deletes the unfinished files that a killed copy has left in this directory.
    pub async fn clear_unfinished(&self) -> Result<()> {
        match self {
            Self::Refused(_) => {}
            Self::Local(path) => {
                let failed = |error| local_error(path, error);
                for entry in path.read_dir().map_err(failed)? {
                    let entry = entry.map_err(failed)?;
                    if entry.file_name().to_str().is_some_and(is_unfinished) {
                        std::fs::remove_file(entry.path()).map_err(failed)?;
                    }
                }
            }
            Self::Remote(directory) => {
                for item in directory.entries().await? {
                    if is_unfinished(&item.status.name) && !item.status.is_directory {
                        let removed = directory.client.remove_inode(item.status.inode).await;
                        removed.map_err(|error| item.location.error(error))?;
                    }
                }
            }
        }
        Ok(())
    }
}
