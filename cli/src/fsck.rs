//! `fsck`: the health of every block under a path, as the namenode knows it.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use verbline_client::{BlockLocation, Client, ClusterReport, ErrorKind, FileStatus, Health};
use verbline_conf::Config;

use crate::process::exit_code;

const USAGE: &str = "usage: verbline fsck [PATH] [-files] [-blocks] [-locations] [-openforwrite] \
                     [-list-corruptfileblocks | -delete]";

#[derive(Default)]
struct FsckOptions {
    lists_files: bool,
    lists_blocks: bool,
    lists_locations: bool,
    lists_open_files: bool,
    /// The list of lost blocks then replaces all other output.
    lists_lost_blocks: bool,
    deletes: bool,
}

/// What the walk has found so far.
#[derive(Default)]
struct Tally {
    options: FsckOptions,
    /// How many the cluster has. A block that is on all of them gets no line for wanting more.
    datanodes: usize,
    files: u64,
    open_files: u64,
    bytes: u64,
    blocks: u64,
    under_replicated: u64,
    /// The under-replicated blocks that are on every datanode.
    on_every_datanode: u64,
    corrupt: u64,
    missing: u64,
    /// Files and directories that the user may not read.
    unchecked: u64,
}

impl FsckOptions {
    fn parse(words: &[&str]) -> Result<Self> {
        let mut options = Self::default();
        for &word in words {
            match word {
                "-files" => options.lists_files = true,
                "-blocks" => options.lists_blocks = true,
                "-locations" => options.lists_locations = true,
                "-openforwrite" => options.lists_open_files = true,
                "-list-corruptfileblocks" => options.lists_lost_blocks = true,
                "-delete" => options.deletes = true,
                _ => bail!("{word} is not supported\n  {USAGE}"),
            }
        }
        options.lists_blocks |= options.lists_locations;
        options.lists_files |= options.lists_blocks;
        ensure!(!options.lists_lost_blocks || words.len() == 1, USAGE);
        Ok(options)
    }
}

/// Blocks only seem to be missing while their datanodes are on their way back.
fn check_may_delete(report: &ClusterReport) -> Result<()> {
    if let Some(reason) = &report.safe_mode {
        bail!("-delete is refused, since safe mode is on: {reason}");
    }
    match report.datanodes.iter().find(|datanode| datanode.health == Health::Joining) {
        Some(datanode) => {
            bail!("-delete is refused, since {} is still reporting its replicas", datanode.address)
        }
        None => Ok(()),
    }
}

/// Succeeds only if every block was checked, and none is missing or corrupt.
pub async fn run(config: &Config, arguments: &[String]) -> Result<ExitCode> {
    let (options, paths): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    let options = FsckOptions::parse(&options)?;
    let top = match paths[..] {
        [] if !options.deletes => "/",
        [top] => top,
        _ => bail!(USAGE),
    };
    let client = Client::from_config(config).await?;
    let report = client.cluster_report().await?;
    if options.deletes {
        check_may_delete(&report)?;
    }
    let mut tally = Tally { options, datanodes: report.datanodes.len(), ..Tally::default() };
    // By inode, since renames can make a path longer than a call may name.
    let mut pending = vec![(top.to_owned(), client.status(top).await?)];
    while let Some((path, status)) = pending.pop() {
        if status.is_directory {
            let listed = client.list_inode(status.inode).collect().await;
            let entries = tally.or_skip(&path, listed)?.unwrap_or_default();
            for entry in entries.into_iter().rev() {
                pending.push((format!("{}/{}", path.trim_end_matches('/'), entry.name), entry));
            }
        } else if status.length == 0 && !status.is_being_written {
            tally.add_file(&path, &status, &[])?;
        } else {
            let located = client.blocks_of(&status, 0..u64::MAX).await;
            if let Some(blocks) = tally.or_skip(&path, located)? {
                tally.add_file(&path, &status, &blocks)?;
                let is_lost =
                    !status.is_being_written && blocks.iter().any(|block| block.holders.is_empty());
                if is_lost && tally.options.deletes {
                    check_may_delete(&client.cluster_report().await?)?;
                    if tally.or_skip(&path, client.remove_inode(status.inode).await)?.is_some() {
                        say!("{path}: deleted")?;
                    }
                }
            }
        }
    }
    tally.print_summary(top)?;
    Ok(exit_code(tally.lost_blocks() == 0 && tally.unchecked == 0))
}

impl Tally {
    /// `None` for an entry that has been deleted during the walk, or that is closed to the user.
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

    fn add_file(
        &mut self,
        path: &str,
        status: &FileStatus,
        blocks: &[BlockLocation],
    ) -> Result<()> {
        self.files += 1;
        self.open_files += u64::from(status.is_being_written);
        self.bytes += status.length;
        self.blocks += blocks.len() as u64;
        if self.options.lists_files || self.options.lists_open_files && status.is_being_written {
            let open =
                if status.is_being_written { ", open for writing (OPENFORWRITE)" } else { "" };
            say!(
                "{path} {} bytes, replication {}, {} blocks{open}",
                status.length,
                status.replication,
                blocks.len()
            )?;
        }
        blocks
            .iter()
            .try_for_each(|located| self.add_block(path, status.replication.into(), located))
    }

    fn add_block(&mut self, path: &str, wanted: usize, located: &BlockLocation) -> Result<()> {
        let BlockLocation { id, stamp, length, holders, dead, corrupt, .. } = located;
        if self.options.lists_blocks {
            let marked = |nodes: &[String], mark: &str| {
                nodes.iter().map(|node| format!(" {node}{mark}")).collect::<String>()
            };
            let places =
                [marked(holders, ""), marked(corrupt, "(corrupt)"), marked(dead, "(dead)")]
                    .concat();
            say!(
                "  blk_{id}_{stamp} {length} bytes, {} replicas{}",
                holders.len(),
                if self.options.lists_locations { &places } else { "" }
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
        if self.options.lists_lost_blocks {
            if holders.is_empty() {
                if self.lost_blocks() == 1 {
                    say!("The list of corrupt blocks:")?;
                }
                say!("blk_{id}\t{path}")?;
            }
        } else if holders.len() >= self.datanodes.max(1) {
            self.on_every_datanode += 1;
        } else {
            say!("{path}: blk_{id} {problem}")?;
        }
        Ok(())
    }

    fn lost_blocks(&self) -> u64 {
        self.missing + self.corrupt
    }

    fn print_summary(&self, top: &str) -> Result<()> {
        let lost = self.lost_blocks();
        let is_healthy = lost == 0;
        if self.options.lists_lost_blocks {
            say!("The filesystem under path '{top}' has {lost} CORRUPT files")?;
            return Ok(());
        }
        if self.on_every_datanode > 0 {
            say!(
                "{} blocks want more replicas than there are datanodes ({})",
                self.on_every_datanode,
                self.datanodes
            )?;
        }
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
            return Ok(());
        }
        let status = if is_healthy { "HEALTHY" } else { "CORRUPT" };
        say!("Status: {status}")?;
        say!(" Under-replicated blocks:\t{}", self.under_replicated)?;
        say!(" Missing blocks:\t\t{}", self.missing)?;
        say!(" Corrupt blocks:\t\t{}", self.corrupt)?;
        say!("The filesystem under path '{top}' is {status}")?;
        Ok(())
    }
}
