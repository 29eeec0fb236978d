//! `-rm` and `-expunge`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use verbline_client::ErrorKind;
use verbline_client::tools::Trash;
use verbline_conf::keys;

use super::context::Shell;
use super::errors::{IS_DIRECTORY, NOT_FOUND, about};
use super::glob::ends_in_dots;
use super::location::{Item, Location, Lookup};
use super::paths::as_text;

/// The end of the input is a no.
fn ask_to_confirm(question: &str) -> Result<bool> {
    loop {
        complain!("{question} (Y or N)");
        let mut answer = String::new();
        let has_ended = std::io::stdin().read_line(&mut answer)? == 0;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ if has_ended => return Ok(false),
            _ => {}
        }
    }
}

impl Shell<'_> {
    /// As in Hadoop, the namenode's setting counts before the client's.
    async fn trash_interval(&self, location: &Location) -> Result<Duration> {
        let defaults = location.client.server_defaults().await;
        let interval = defaults.map_err(|error| about(location, error))?.trash_interval;
        Ok(if interval.is_zero() { self.config.get(&keys::TRASH_INTERVAL)? } else { interval })
    }

    pub(super) async fn rm(&self) -> Result<()> {
        // By cluster. It stays empty with -skipTrash.
        let mut has_trash = HashMap::new();
        for typed in self.invocation.operands {
            for item in self.or_report(self.items_to_remove(typed).await)?.unwrap_or_default() {
                let cluster = Rc::clone(&item.location.cluster);
                if !self.invocation.has("-skipTrash") && !has_trash.contains_key(&cluster) {
                    let Some(interval) =
                        self.or_report(self.trash_interval(&item.location).await)?
                    else {
                        break;
                    };
                    has_trash.insert(Rc::clone(&cluster), !interval.is_zero());
                }
                let uses_trash = has_trash.get(&cluster) == Some(&true);
                self.or_report(self.remove(&item, uses_trash).await)?;
            }
        }
        Ok(())
    }

    /// What one operand of `-rm` names.
    async fn items_to_remove(&self, typed: &OsStr) -> Result<Vec<Item>> {
        // As in POSIX. `/data/$name/..` is far more often a slip than a way to name `/data`.
        ensure!(
            !ends_in_dots(as_text(typed)?),
            about(typed.display(), "a path that ends in . or .. is never deleted")
        );
        let found = self.expand(typed).await?.into_iter();
        let items: Vec<_> = found
            .filter_map(|Lookup { location, status }| Some(Item { location, status: status? }))
            .collect();
        ensure!(!items.is_empty() || self.invocation.has("-f"), about(typed.display(), NOT_FOUND));
        Ok(items)
    }

    async fn remove(&self, Item { location, status }: &Item, uses_trash: bool) -> Result<()> {
        let Location { client, path, cluster, .. } = location;
        let is_recursive = self.invocation.has("-r") || self.invocation.has("-R");
        ensure!(is_recursive || !status.is_directory, about(location, IS_DIRECTORY));
        let is_excused = |error: &verbline_client::Error| {
            error.kind() == ErrorKind::NotFound && self.invocation.has("-f")
        };
        if uses_trash {
            match Trash::new(client).take(path).await {
                Ok(Some(in_trash)) => {
                    say!("Moved: '{}' to trash at: {cluster}{in_trash}", location.url())?;
                    return Ok(());
                }
                Ok(None) => {}
                Err(error) if is_excused(&error) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(location.error(error));
                }
                Err(error) => {
                    let url = location.url();
                    return Err(anyhow!(
                        "Failed to move to trash: {url}: {error}. Consider using -skipTrash option"
                    ));
                }
            }
        }
        if !self.confirm_deletion(location).await? {
            complain!("Delete aborted at user request.");
            return Ok(());
        }
        let removed =
            if is_recursive { client.remove_all(path).await } else { client.remove(path).await };
        match removed {
            Err(error) if is_excused(&error) => Ok(()),
            Err(error) => Err(location.error(error)),
            Ok(()) => {
                say!("Deleted {location}")?;
                Ok(())
            }
        }
    }

    /// With `-safely`, asks the user before many files are deleted.
    async fn confirm_deletion(&self, location: &Location) -> Result<bool> {
        let limit = self.config.get(&keys::SAFE_DELETION)?;
        if !self.invocation.has("-safely") || limit == 0 {
            return Ok(true);
        }
        let summary = location.client.summarize(&location.path).await;
        let files = summary.map_err(|error| location.error(error))?.files;
        Ok(files <= limit || ask_to_confirm(&format!("Proceed deleting {files} files?"))?)
    }

    pub(super) async fn expunge(&self) -> Result<()> {
        let root =
            self.one_path(self.invocation.value("-fs").unwrap_or("/").as_ref()).await?.location;
        let trash = Trash::new(&root.client);
        if self.invocation.has("-immediate") {
            return Ok(trash.empty().await?);
        }
        Ok(trash.expunge(self.trash_interval(&root).await?).await?)
    }
}
