//! `-mkdir`, `-mv`, `-concat`, `-rmdir`, `-touch` and `-touchz`.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use verbline_client::{CreateOptions, ErrorKind};

use super::context::Shell;
use super::errors::{EXISTS, IS_DIRECTORY, NOT_DIRECTORY, NOT_FOUND, UsageError, about};
use super::location::{Item, Location, Lookup, into_itself, is_same_cluster};
use super::syntax::Verb;

async fn check_same_cluster(source: &Location, target: &Location) -> Result<()> {
    ensure!(
        is_same_cluster(source, target).await?,
        about(source, "Does not match target filesystem")
    );
    Ok(())
}

async fn rename(source: &Location, target: &Location) -> Result<()> {
    check_same_cluster(source, target).await?;
    let renamed = source.client.rename(&source.path, &target.path).await;
    renamed.map_err(|error| match error.kind() {
        ErrorKind::OwnSubtree => into_itself(source, target),
        _ => target.creation_error(error),
    })
}

impl Shell<'_> {
    pub(super) async fn mkdir(&self) -> Result<()> {
        let parents = self.invocation.has("-p");
        self.for_each_path(async |Lookup { location, status }| match status {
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
        let (target, placement) =
            self.destination(target, sources.len().max(operands.len())).await?;
        for Item { location: source, status } in sources {
            self.or_report(rename(&source, &placement.path_for(&target, &status.name)).await)?;
        }
        Ok(())
    }

    /// Nothing is joined unless every source is found.
    pub(super) async fn concat(&self) -> Result<()> {
        let [target, operands @ ..] = self.invocation.operands else { return Ok(()) };
        let target = self.one_path(target).await?.location;
        let sources = self.items(operands).await?;
        for Item { location, .. } in &sources {
            check_same_cluster(location, &target).await?;
        }
        if self.has_failed() {
            return Ok(());
        }
        let paths: Vec<_> = sources.iter().map(|source| source.location.path.as_str()).collect();
        target.client.concat(&target.path, &paths).await.map_err(|error| about(&target, error))
    }

    pub(super) async fn rmdir(&self) -> Result<()> {
        self.for_each(self.invocation.operands, async |Item { location, status }| {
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
                UsageError(format!(
                    "Unable to parse the specified timestamp {text}. The expected format is \
                     yyyyMMdd:HHmmss"
                ))
            })
        };
        let given = self.invocation.value("-t").map(parse).transpose()?;
        let time = given.unwrap_or_else(SystemTime::now);
        // With neither option, both times are set.
        let modified = (self.invocation.has("-m") || !self.invocation.has("-a")).then_some(time);
        let accessed = (self.invocation.has("-a") || !self.invocation.has("-m")).then_some(time);
        let must_be_empty = self.invocation.verb == Verb::Touchz;
        self.for_each_path(async |Lookup { location, status }| {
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
            client.set_times(path, modified, accessed).await.map_err(|error| location.error(error))
        })
        .await
    }
}
