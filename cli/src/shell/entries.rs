//! `-mkdir`, `-mv`, `-rm`, `-rmdir`, `-touch` and `-touchz`.

use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use verbline_client::{CreateOptions, ErrorKind};
use verbline_conf::keys;

use super::location::{Item, Location};
use super::syntax::Verb;
use super::{EXISTS, IS_DIRECTORY, NOT_DIRECTORY, NOT_FOUND, Shell, Usage, about};

pub(super) fn into_itself(source: &Location, target: &Location) -> anyhow::Error {
    anyhow!("`{source}' to `{target}': is a subdirectory of itself")
}

/// One cluster may go by several names.
pub(super) async fn is_same_cluster(one: &Location, other: &Location) -> Result<bool> {
    Ok(one.cluster == other.cluster
        || one.client.cluster_report().await?.cluster_id
            == other.client.cluster_report().await?.cluster_id)
}

impl Shell<'_> {
    pub(super) async fn mkdir(&self) -> Result<()> {
        let parents = self.invocation.has("-p");
        self.for_each_path(async |(location, status)| match status {
            Some(status) if !status.is_directory => Err(about(location, NOT_DIRECTORY)),
            Some(_) if parents => Ok(()),
            Some(_) => Err(about(location, EXISTS)),
            None if parents => location
                .client
                .create_dir_all(&location.path)
                .await
                .map_err(|error| location.error(error)),
            None => location.client.create_dir(&location.path).await.map_err(|error| {
                match error.kind() {
                    ErrorKind::NotFound => about(location.join("..").url(), NOT_FOUND),
                    _ => location.error(error),
                }
            }),
        })
        .await
    }

    pub(super) async fn mv(&self) -> Result<()> {
        let (operands, target) = self.invocation.sources_and_target();
        let sources = self.items(operands).await?;
        let (target, inside) = self.destination(target, sources.len().max(operands.len())).await?;
        for Item { location: source, status } in sources {
            let target = if inside { target.join(&status.name) } else { target.clone() };
            let moved = async {
                ensure!(
                    is_same_cluster(&source, &target).await?,
                    about(&source, "Does not match target filesystem")
                );
                source.client.rename(&source.path, &target.path).await.map_err(|error| match error
                    .kind()
                {
                    ErrorKind::OwnSubtree => into_itself(&source, &target),
                    _ => target.creation_error(error),
                })
            };
            self.note(moved.await)?;
        }
        Ok(())
    }

    pub(super) async fn rm(&self) -> Result<()> {
        ensure!(
            self.invocation.has("-skipTrash") || !self.config.get(&keys::WANTS_TRASH)?,
            "fs.trash.interval asks for a trash, but Verbline has none, so nothing was deleted\n  \
             try: add -skipTrash, to delete for good"
        );
        for typed in self.invocation.operands {
            let Some(mut found) = self.note(self.expand(typed).await)? else { continue };
            found.retain(|(_, status)| status.is_some());
            if found.is_empty() && !self.invocation.has("-f") {
                self.note::<()>(Err(about(typed, NOT_FOUND)))?;
            }
            for (location, status) in found {
                self.note(
                    self.remove(&location, status.is_some_and(|status| status.is_directory)).await,
                )?;
            }
        }
        Ok(())
    }

    async fn remove(&self, location: &Location, is_directory: bool) -> Result<()> {
        let removed = match self.invocation.has("-r") || self.invocation.has("-R") {
            true => location.client.remove_all(&location.path).await,
            false if is_directory => return Err(about(location, IS_DIRECTORY)),
            false => location.client.remove(&location.path).await,
        };
        match removed {
            Err(error) if error.kind() == ErrorKind::NotFound && self.invocation.has("-f") => {
                Ok(())
            }
            Err(error) => Err(location.error(error)),
            Ok(()) => Ok(say!("Deleted {location}")?),
        }
    }

    pub(super) async fn rmdir(&self) -> Result<()> {
        self.for_each(self.invocation.operands, false, async |Item { location, status }| {
            ensure!(status.is_directory, about(location, NOT_DIRECTORY));
            match location.client.remove(&location.path).await {
                Err(error)
                    if error.kind() == ErrorKind::NotEmpty
                        && self.invocation.has("--ignore-fail-on-non-empty") =>
                {
                    Ok(())
                }
                removed => removed.map_err(|error| location.error(error)),
            }
        })
        .await
    }

    pub(super) async fn touch(&self) -> Result<()> {
        let parse = |text| {
            let time = DateTime::strptime("%Y%m%d:%H%M%S", text)
                .and_then(|time| time.to_zoned(TimeZone::system()));
            time.map(SystemTime::from).map_err(|_| {
                Usage(format!(
                    "Unable to parse the specified timestamp {text}. The expected format is \
                     yyyyMMdd:HHmmss"
                ))
            })
        };
        let (given, [modified, accessed]) = (
            self.invocation.value("-t").map(parse).transpose()?,
            ["-m", "-a"].map(|option| self.invocation.has(option)),
        );
        let (time, must_be_empty) =
            (given.unwrap_or_else(SystemTime::now), self.invocation.verb == Verb::Touchz);
        self.for_each_path(async |(location, status)| {
            let Location { client, path, .. } = &location;
            match status {
                Some(status) if must_be_empty && status.is_directory => {
                    return Err(about(&location, IS_DIRECTORY));
                }
                Some(status) if must_be_empty && status.length > 0 => {
                    return Err(about(&location, "Not a zero-length file"));
                }
                Some(_) => {}
                None if self.invocation.has("-c") => return Ok(()),
                None => {
                    client
                        .create(path, CreateOptions::new())
                        .await
                        .map_err(|error| location.creation_error(error))?
                        .close()
                        .await?;
                    if given.is_none() {
                        return Ok(());
                    }
                }
            }
            client
                .set_times(
                    path,
                    (modified || !accessed).then_some(time),
                    (accessed || !modified).then_some(time),
                )
                .await
                .map_err(|error| location.error(error))
        })
        .await
    }
}
