//! `fsck`: the health of every block under a path, as the namenode knows it.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use verbline_client::{BlockLocation, Client, ErrorKind, FileStatus};
use verbline_conf::Config;

#[derive(Default)]
struct Check {
    lists_files: bool,
    lists_blocks: bool,
    lists_locations: bool,
    files: u64,
    open_files: u64,
    bytes: u64,
    blocks: u64,
    under_replicated: u64,
    corrupt: u64,
    missing: u64,
    /// Files and directories that the user may not read.
    unchecked: u64,
}

/// Succeeds only if every block was checked, and none is missing or corrupt.
pub async fn run(config: &Config, arguments: &[String]) -> Result<ExitCode> {
    let (options, paths): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    let (&[top], true) = (
        &paths[..],
        options.iter().all(|option| ["-files", "-blocks", "-locations"].contains(option)),
    ) else {
        bail!("usage: verbline fsck PATH [-files] [-blocks] [-locations]");
    };
    let lists_locations = options.contains(&"-locations");
    let lists_blocks = lists_locations || options.contains(&"-blocks");
    let mut check = Check {
        lists_files: !options.is_empty(),
        lists_blocks,
        lists_locations,
        ..Check::default()
    };

    let client = Client::from_config(config).await?;
    // By inode, since renames can make a path longer than a call may name.
    let mut pending = vec![(top.to_owned(), client.status(top).await?)];
    while let Some((path, status)) = pending.pop() {
        if status.is_directory {
            let listed = client.list_inode(status.inode).collect().await;
            let entries = check.or_skip(&path, listed)?.unwrap_or_default();
            pending.extend(
                entries
                    .into_iter()
                    .rev()
                    .map(|entry| (format!("{}/{}", path.trim_end_matches('/'), entry.name), entry)),
            );
        } else if status.length == 0 && !status.is_being_written {
            check.file(&path, &status, &[])?;
        } else {
            let located = client.blocks_of(&status, 0..u64::MAX).await;
            if let Some(blocks) = check.or_skip(&path, located)? {
                check.file(&path, &status, &blocks)?;
            }
        }
    }
    check.summarise(top)
}

impl Check {
    /// The cluster stays in use during a check, and an entry that is closed to the user fails alone.
    fn or_skip<T>(&mut self, path: &str, found: verbline_client::Result<T>) -> Result<Option<T>> {
        match found {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.unchecked += 1;
                complain!("{path} is not checked: {error}");
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| format!("cannot check {path}")),
        }
    }

    fn file(&mut self, path: &str, status: &FileStatus, blocks: &[BlockLocation]) -> Result<()> {
        self.files += 1;
        self.open_files += u64::from(status.is_being_written);
        self.bytes += status.length;
        self.blocks += blocks.len() as u64;
        if self.lists_files {
            let open = if status.is_being_written { ", open for writing" } else { "" };
            say!(
                "{path} {} bytes, replication {}, {} blocks{open}",
                status.length,
                status.replication,
                blocks.len()
            )?;
        }
        blocks.iter().try_for_each(|located| self.block(path, status.replication.into(), located))
    }

    fn block(&mut self, path: &str, wanted: usize, located: &BlockLocation) -> Result<()> {
        let BlockLocation { id, stamp, length, holders, dead, corrupt, .. } = located;
        if self.lists_blocks {
            let marked = |nodes: &[String], mark: &str| {
                nodes.iter().map(|node| format!(" {node}{mark}")).collect::<String>()
            };
            let places =
                [marked(holders, ""), marked(corrupt, "(corrupt)"), marked(dead, "(dead)")]
                    .concat();
            say!(
                "  blk_{id}_{stamp} {length} bytes, {} replicas{}",
                holders.len(),
                if self.lists_locations { &places } else { "" }
            )?;
        }
        let (count, problem) = match holders.len() {
            0 if corrupt.is_empty() => (&mut self.missing, "is MISSING".into()),
            0 => (&mut self.corrupt, "is CORRUPT in every replica".into()),
            good if good < wanted => {
                (&mut self.under_replicated, format!("has {good} of {wanted} replicas"))
            }
            _ => return Ok(()),
        };
        *count += 1;
        Ok(say!("{path}: blk_{id} {problem}")?)
    }

    fn summarise(&self, top: &str) -> Result<ExitCode> {
        let is_healthy = self.missing + self.corrupt == 0;
        say!(
            "Files: {} ({} open for writing), with {} bytes",
            self.files,
            self.open_files,
            self.bytes
        )?;
        say!(
            "Blocks: {} ({} under-replicated, {} corrupt, {} missing)",
            self.blocks,
            self.under_replicated,
            self.corrupt,
            self.missing
        )?;
        if is_healthy && self.unchecked > 0 {
            say!("The check of '{top}' is INCOMPLETE: {} entries were refused", self.unchecked)?;
            return Ok(ExitCode::FAILURE);
        }
        say!(
            "The filesystem under path '{top}' is {}",
            if is_healthy { "HEALTHY" } else { "CORRUPT" }
        )?;
        Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
