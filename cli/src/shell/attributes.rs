//! `-chmod`, `-chown`, `-chgrp` and `-setrep`.

use std::ffi::OsString;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use verbline_client::BlockLocation;
use verbline_conf::keys;

use super::context::Shell;
use super::errors::{UsageError, about};
use super::invocation::text_of;
use super::location::{Item, Location};
use super::mode::changed_mode;
use super::paths::Depth;
use super::syntax::Verb;
use crate::output::Stdout;

const POLL: Duration = Duration::from_millis(200);

impl<'a> Shell<'a> {
    /// The new value, and the paths. The syntax guarantees both.
    fn value_and_paths(&self) -> Result<(&'a str, &'a [OsString])> {
        let (value, paths) = self.invocation.operands.split_first().context("no arguments")?;
        Ok((text_of(value)?, paths))
    }

    fn depth(&self) -> Depth {
        if self.invocation.has("-R") { Depth::Tree } else { Depth::Operand }
    }

    pub(super) async fn chmod(&self) -> Result<()> {
        let (change, paths) = self.value_and_paths()?;
        let changed = |mode, is_directory| {
            changed_mode(change, mode, is_directory).ok_or_else(|| {
                UsageError(format!("chmod : mode '{change}' does not match the expected pattern."))
            })
        };
        // A malformed mode is refused before any path is looked up.
        changed(0, false)?;
        self.walk(paths, self.depth(), async |Item { location, status }| {
            match changed(status.mode, status.is_directory)? {
                mode if mode == status.mode => Ok(()),
                mode => location
                    .client
                    .set_mode(&location.path, mode)
                    .await
                    .with_context(|| format!("changing permissions of '{location}'")),
            }
        })
        .await
    }

    pub(super) async fn chown(&self) -> Result<()> {
        let (given, paths) = self.value_and_paths()?;
        let (names, form) = match self.invocation.verb {
            Verb::Chgrp => (["", given], "group"),
            _ => (given.split_once(':').map_or([given, ""], Into::into), "[owner][:group]"),
        };
        let is_valid = given != ":"
            && names
                .concat()
                .chars()
                .all(|letter| letter.is_alphanumeric() || "-_./@$".contains(letter));
        ensure!(
            is_valid,
            UsageError(format!("'{given}' does not match expected pattern for {form}."))
        );
        self.walk(paths, self.depth(), async |Item { location, status }| {
            let [owner, group] = [(names[0], &status.owner), (names[1], &status.group)]
                .map(|(new, old)| Some(new).filter(|new| !new.is_empty() && new != old));
            location
                .client
                .set_owner(&location.path, owner, group)
                .await
                .with_context(|| format!("changing ownership of '{location}'"))
        })
        .await
    }

    pub(super) async fn setrep(&self) -> Result<()> {
        let (count, paths) = self.value_and_paths()?;
        let replicas = match count.parse::<u16>() {
            Ok(0) => bail!(UsageError("replication must be >= 1".into())),
            Ok(replicas) => replicas,
            Err(_) => {
                complain!("setrep: Illegal replication, a positive integer expected");
                bail!(UsageError(format!("For input string: {count:?}")))
            }
        };
        let mut awaited = Vec::new();
        self.walk(paths, Depth::Tree, async |Item { location, status }| {
            if !status.is_directory {
                location
                    .client
                    .set_replication(&location.path, replicas)
                    .await
                    .map_err(|error| location.error(error))?;
                say!("Replication {replicas} set: {location}")?;
                if self.invocation.has("-w") {
                    awaited.push(location.clone());
                }
            }
            Ok(())
        })
        .await?;
        for location in awaited {
            write!(Stdout, "Waiting for {location} ...")?;
            let waited = self.wait_for_replicas(&location, replicas.into()).await;
            say!("{}", if waited.is_ok() { " done" } else { "" })?;
            self.or_report(waited)?;
        }
        Ok(())
    }

    /// Gives up once nothing has moved for the client's retry time.
    async fn wait_for_replicas(&self, location: &Location, wanted: usize) -> Result<()> {
        let limit = self.config.get(&keys::RETRY_TIME)?;
        let mut last_left = usize::MAX;
        let mut last_change = Instant::now();
        let distance = |located: &BlockLocation| {
            if located.is_being_written { 0 } else { located.holders.len().abs_diff(wanted) }
        };
        loop {
            let blocks = location.client.blocks(&location.path).await;
            let left = blocks.map_err(|error| location.error(error))?.iter().map(distance).sum();
            if left == 0 {
                return Ok(());
            }
            if left != last_left {
                last_left = left;
                last_change = Instant::now();
            } else if last_change.elapsed() >= limit {
                bail!(about(
                    location,
                    format_args!(
                        "{left} replicas are still to be made or deleted, and none has been for \
                         {limit:?}; are there {wanted} datanodes?"
                    )
                ));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
