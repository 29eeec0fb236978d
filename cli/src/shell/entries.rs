//! `-mkdir`, `-mv`, `-concat`, `-rmdir`, `-touch` and `-touchz`.

use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use verbline_client::{CreateOptions, ErrorKind};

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

    /// Nothing is joined unless every source is found.
    pub(super) async fn concat(&self) -> Result<()> {
        let [target, operands @ ..] = self.invocation.operands else { return Ok(()) };
        let (target, _) = self.one_path(target).await?;
        let sources = self.items(operands).await?;
        for Item { location, .. } in &sources {
            ensure!(
                is_same_cluster(location, &target).await?,
                about(location, "Does not match target filesystem")
            );
        }
        if self.failed.get() {
            return Ok(());
        }
        let paths: Vec<_> = sources.iter().map(|source| source.location.path.as_str()).collect();
        target.client.concat(&target.path, &paths).await.map_err(|error| about(&target, error))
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
                        .await
                        .map_err(|error| location.error(error))?;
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
