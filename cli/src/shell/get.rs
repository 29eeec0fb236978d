//! `-get` and `-cat`. A local file is written under another name and renamed once whole.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use verbline_client::FileStatus;

use super::put::local_error;
use super::{EXISTS, Interrupted, Location, NOT_DIRECTORY, Shell, about, goes_inside};
use crate::process::StopSignals;

impl Shell<'_> {
    pub(super) async fn cat(&mut self) -> Result<()> {
        for typed in self.invocation.operands {
            let written =
                async { self.download(&self.locate(typed)?, tokio::io::stdout()).await }.await;
            self.note(written)?;
        }
        Ok(())
    }

    async fn download(&self, source: &Location, mut out: impl AsyncWrite + Unpin) -> Result<()> {
        let mut reader =
            self.client.open(&source.path).await.map_err(|error| source.error(error))?;
        if reader.status().is_being_written {
            tracing::warn!("{source} is open for writing, so only its finished blocks are read");
        }
        let copied = tokio::io::copy_buf(&mut reader, &mut out).await;
        Ok(copied.and(out.flush().await)?)
    }

    pub(super) async fn get(&mut self) -> Result<()> {
        let (sources, typed_target) = self.invocation.sources_and_target();
        let target = Path::new(typed_target);
        let inside = goes_inside(
            typed_target,
            target.metadata().ok().map(|found| found.is_dir()),
            sources.len(),
        )?;
        let mut signals = StopSignals::catch()?;
        for typed in sources {
            let found = self.find(typed).await;
            let Some((source, status)) = self.note(found)? else { continue };
            let mut pending = vec![(
                if inside { target.join(&status.name) } else { target.to_owned() },
                source,
                status,
            )];
            while let Some((target, source, status)) = pending.pop() {
                let copied = signals
                    .unless_received(self.get_entry(&source, &status, &target))
                    .await
                    .ok_or(anyhow!(Interrupted))?;
                let children = self.note(copied)?.unwrap_or_default();
                pending.extend(
                    children
                        .into_iter()
                        .rev()
                        .map(|child| (target.join(&child.name), source.join(&child.name), child)),
                );
            }
        }
        Ok(())
    }

    /// Copies a file, or makes a directory and returns what is to go in it.
    async fn get_entry(
        &self,
        source: &Location,
        status: &FileStatus,
        target: &Path,
    ) -> Result<Vec<FileStatus>> {
        let (failed, replace) = (|error| local_error(target, error), self.invocation.has("-f"));
        let existing = target.metadata().ok();
        match (status.is_directory, &existing) {
            (true, Some(existing)) if !existing.is_dir() => {
                return Err(about(target.display(), NOT_DIRECTORY));
            }
            (true, Some(_)) => return self.entries(source).await,
            (true, None) => {
                std::fs::create_dir(target).map_err(failed)?;
                return self.entries(source).await;
            }
            (false, Some(_)) if !replace => return Err(about(target.display(), EXISTS)),
            // A rename would put a plain file in the place of a link, a device or a pipe.
            (false, Some(existing)) if !existing.is_file() || target.is_symlink() => {
                self.download(source, tokio::fs::File::create(target).await.map_err(failed)?)
                    .await?;
                return Ok(Vec::new());
            }
            (false, _) => {}
        }
        let folder: PathBuf =
            std::path::absolute(target).map_err(failed)?.parent().unwrap_or(target).into();
        let unfinished = tempfile::Builder::new()
            .suffix("._COPYING_")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder);
        let (file, unfinished) = unfinished.map_err(failed)?.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        if let Some(existing) = &existing {
            file.set_permissions(existing.permissions()).await.map_err(failed)?;
        }
        self.download(source, &mut file).await?;
        if existing.is_some() {
            // The old file goes only once the new one would survive a power cut.
            file.sync_all().await.map_err(failed)?;
        }
        let renamed =
            if replace { unfinished.persist(target) } else { unfinished.persist_noclobber(target) };
        renamed.map(|()| Vec::new()).map_err(|failure| failed(failure.error))
    }
}
