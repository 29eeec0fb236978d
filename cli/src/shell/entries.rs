//! `-mkdir`, `-mv` and `-rm`.

use anyhow::{Result, anyhow};
use verbline_client::ErrorKind;

use super::{IS_DIRECTORY, Location, NOT_DIRECTORY, NOT_FOUND, Shell, about};

impl Shell<'_> {
    pub(super) async fn mkdir(&mut self) -> Result<()> {
        for typed in self.invocation.operands {
            let made = self.make_directory(typed).await;
            self.note(made)?;
        }
        Ok(())
    }

    async fn make_directory(&self, typed: &str) -> Result<()> {
        let location = self.locate(typed)?;
        let made = match self.invocation.has("-p") {
            true => self.client.create_dir_all(&location.path).await,
            false => self.client.create_dir(&location.path).await,
        };
        match made {
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists
                    && self.look_up(&location).await?.is_some_and(|found| !found.is_directory) =>
            {
                Err(about(location, NOT_DIRECTORY))
            }
            made => made.map_err(|error| location.error(error)),
        }
    }

    pub(super) async fn mv(&mut self) -> Result<()> {
        let (sources, target) = self.invocation.sources_and_target();
        let (target, inside) = self.destination(target, sources.len()).await?;
        for typed in sources {
            let moved = self.move_one(typed, &target, inside).await;
            self.note(moved)?;
        }
        Ok(())
    }

    async fn move_one(&self, typed: &str, target: &Location, inside: bool) -> Result<()> {
        let (source, status) = self.find(typed).await?;
        let target = if inside { target.join(&status.name) } else { target.clone() };
        self.client.rename(&source.path, &target.path).await.map_err(|error| match error.kind() {
            ErrorKind::OwnSubtree => {
                anyhow!("`{source}' to `{target}': is a subdirectory of itself")
            }
            _ => target.error(error),
        })
    }

    pub(super) async fn rm(&mut self) -> Result<()> {
        for typed in self.invocation.operands {
            let removed = self.remove(typed).await;
            self.note(removed)?;
        }
        Ok(())
    }

    async fn remove(&self, typed: &str) -> Result<()> {
        let location = self.locate(typed)?;
        let removed = match self.look_up(&location).await? {
            None if self.invocation.has("-f") => return Ok(()),
            None => return Err(about(location, NOT_FOUND)),
            Some(_) if self.invocation.has("-r") || self.invocation.has("-R") => {
                self.client.remove_all(&location.path).await
            }
            Some(status) if status.is_directory => return Err(about(location, IS_DIRECTORY)),
            Some(_) => self.client.remove(&location.path).await,
        };
        removed.map_err(|error| location.error(error))?;
        Ok(say!("Deleted {location}")?)
    }
}
