//! `-put`. A file is written under another name and renamed once whole.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::io::{AsyncRead, BufReader};
use verbline_client::{CreateOptions, FileWriter};

use super::{EXISTS, IS_DIRECTORY, Interrupted, Location, NOT_DIRECTORY, NOT_FOUND, Shell, about};
use crate::process::StopSignals;

const READ_SIZE: usize = 1 << 20;
/// How long a failed copy tries to delete its unfinished file.
const CLEAN_UP_TIME: Duration = Duration::from_secs(5);

/// Writes all of `source` and closes the file; returns its length.
pub async fn upload(source: impl AsyncRead + Unpin, mut writer: FileWriter) -> Result<u64> {
    let length =
        tokio::io::copy_buf(&mut BufReader::with_capacity(READ_SIZE, source), &mut writer).await?;
    writer.close().await?;
    Ok(length)
}

pub(super) fn local_error(path: &Path, error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => about(path.display(), NOT_FOUND),
        std::io::ErrorKind::AlreadyExists => about(path.display(), EXISTS),
        _ => about(path.display(), error),
    }
}

fn name_of(path: &Path) -> Result<String> {
    // `.` and `..` have a name only once resolved.
    let resolved = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize().map_err(|error| local_error(path, error))?
    };
    let name = resolved.file_name().unwrap_or_default().to_str();
    name.map(Into::into).ok_or_else(|| {
        about(path.display(), "its name is not UTF-8, which names in the cluster must be")
    })
}

fn is_own_ancestor(directory: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    directory.ancestors().skip(1).any(|ancestor| identity(ancestor) == identity(directory))
}

impl Shell<'_> {
    pub(super) async fn put(&mut self) -> Result<()> {
        let (sources, target) = self.invocation.sources_and_target();
        let (target, inside) = self.destination(target, sources.len()).await?;
        let mut signals = StopSignals::catch()?;
        if sources == ["-"] {
            return self.put_file(tokio::io::stdin(), &target, &mut signals).await;
        }
        let mut pending: Vec<_> = sources
            .iter()
            .rev()
            .map(|source| (PathBuf::from(source), target.clone(), inside))
            .collect();
        while let Some((source, target, inside)) = pending.pop() {
            let copied = async {
                let target = if inside { target.join(&name_of(&source)?) } else { target };
                let children = self.put_entry(&source, &target, &mut signals).await?;
                pending
                    .extend(children.into_iter().rev().map(|child| (child, target.clone(), true)));
                Ok(())
            };
            let copied = copied.await;
            self.note(copied)?;
        }
        Ok(())
    }

    /// Copies a file, or makes a directory and returns what is to go in it.
    async fn put_entry(
        &self,
        source: &Path,
        target: &Location,
        signals: &mut StopSignals,
    ) -> Result<Vec<PathBuf>> {
        let failed = |error| local_error(source, error);
        if !source.metadata().map_err(failed)?.is_dir() {
            // Opening a pipe waits for its writer.
            let file = signals
                .unless_received(tokio::fs::File::open(source))
                .await
                .ok_or(anyhow!(Interrupted))?;
            return self
                .put_file(file.map_err(failed)?, target, signals)
                .await
                .map(|()| Vec::new());
        }
        if source.is_symlink() && is_own_ancestor(source) {
            return Err(about(source.display(), "it links to a directory that it is in"));
        }
        match self.look_up(target).await? {
            Some(status) if status.is_directory => {}
            Some(_) => return Err(about(target, NOT_DIRECTORY)),
            None => {
                self.client.create_dir(&target.path).await.map_err(|error| target.error(error))?
            }
        }
        let children =
            source.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut children: Vec<_> = children.map_err(failed)?;
        children.sort();
        Ok(children)
    }

    async fn put_file(
        &self,
        source: impl AsyncRead + Unpin,
        target: &Location,
        signals: &mut StopSignals,
    ) -> Result<()> {
        let (client, replace) = (&self.client, self.invocation.has("-f"));
        match self.look_up(target).await? {
            Some(status) if status.is_directory => return Err(about(target, IS_DIRECTORY)),
            Some(_) if !replace => return Err(about(target, EXISTS)),
            _ => {}
        }
        // Its own name for each copy, so that neither a rival nor one that was killed is in the way.
        let unfinished = format!("{}/../.{:016x}._COPYING_", target.path, fastrand::u64(..));
        let copy = async {
            let writer = client
                .create(&unfinished, CreateOptions::new())
                .await
                .map_err(|error| target.error(error))?;
            upload(source, writer).await.map_err(|error| about(target, error))?;
            let renamed = if replace {
                client.replace(&unfinished, &target.path).await
            } else {
                client.rename(&unfinished, &target.path).await
            };
            renamed.map_err(|error| target.error(error))
        };
        let result =
            signals.unless_received(copy).await.unwrap_or_else(|| Err(anyhow!(Interrupted)));
        if result.is_err() {
            // It may never have been made, and the first failure is the one to report.
            let _ = tokio::time::timeout(CLEAN_UP_TIME, client.remove(&unfinished)).await;
        }
        result
    }
}
