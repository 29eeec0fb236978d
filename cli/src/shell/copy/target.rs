//! Where a copy goes. A file appears under its name whole or not at all.

use std::fs::{File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use verbline_client::ErrorKind;

use super::source::{Attributes, Source};
use super::{Copying, local_error};
use crate::output::is_closed_pipe;
use crate::shell::location::Location;
use crate::shell::{EXISTS, IS_DIRECTORY, NOT_DIRECTORY, NOT_FOUND, about};

const UNFINISHED: &str = "._COPYING_";
/// How long a failed copy tries to delete its unfinished file.
const CLEAN_UP_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Target {
    Local(PathBuf),
    Remote(Location),
    /// With the reason.
    Refused(String),
}

pub(super) fn url_of(path: &Path) -> String {
    format!("file:{}", std::path::absolute(path).unwrap_or_else(|_| path.into()).display())
}

fn creation_error(path: &Path, error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::NotFound {
        about(path.display(), format_args!("{NOT_FOUND}: `{}'", url_of(path)))
    } else {
        local_error(path, error)
    }
}

/// Not the owner: the cluster's users need not be this host's.
fn set_locally(file: &File, attributes: &Attributes) -> io::Result<()> {
    file.set_times(
        FileTimes::new().set_modified(attributes.modified).set_accessed(attributes.accessed),
    )?;
    file.set_permissions(Permissions::from_mode(attributes.mode.into()))
}

/// As `cp -p` does, it keeps the owner and the group only where the user may.
async fn set_remotely(location: &Location, attributes: &Attributes) -> verbline_client::Result<()> {
    let Location { client, path, .. } = location;
    client.set_times(path, Some(attributes.modified), Some(attributes.accessed)).await?;
    client.set_mode(path, attributes.mode).await?;
    for owner in [attributes.owner.as_deref(), None] {
        match client.set_owner(path, owner, attributes.group.as_deref()).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            outcome => return outcome,
        }
    }
    Ok(())
}

impl Target {
    /// The client has checked that a server's `name` is one harmless component.
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) if name.is_empty() => Self::Local(path.clone()),
            Self::Local(path) => match path.strip_prefix(".").unwrap_or(path).join(name) {
                link if link.is_symlink() => Self::Refused(
                    about(
                        link.display(),
                        "it is a link, which is followed only if it is the target itself",
                    )
                    .to_string(),
                ),
                inside => Self::Local(inside),
            },
            Self::Remote(location) => Self::Remote(location.join(name)),
            Self::Refused(_) => self.clone(),
        }
    }

    /// One that exists is merged into.
    pub async fn make_directory(&self) -> Result<()> {
        match self {
            Self::Refused(why) => Err(anyhow!(why.clone())),
            Self::Local(path) => match std::fs::create_dir(path) {
                Err(_) if path.is_dir() => Ok(()),
                Err(_) if path.exists() => Err(about(path.display(), NOT_DIRECTORY)),
                made => made.map_err(|error| creation_error(path, error)),
            },
            Self::Remote(location) => match location.client.create_dir(&location.path).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    ensure!(
                        location.look_up().await?.is_some_and(|status| status.is_directory),
                        about(location, NOT_DIRECTORY)
                    );
                    Ok(())
                }
                made => made.map_err(|error| location.creation_error(error)),
            },
        }
    }

    pub async fn set(&self, attributes: &Attributes) -> Result<()> {
        match self {
            Self::Refused(why) => Err(anyhow!(why.clone())),
            Self::Local(path) => File::open(path)
                .and_then(|file| set_locally(&file, attributes))
                .map_err(|error| local_error(path, error)),
            Self::Remote(location) => {
                set_remotely(location, attributes).await.map_err(|error| location.error(error))
            }
        }
    }

    pub async fn write(
        &self,
        copying: &Copying<'_>,
        source: &Source,
        attributes: Option<Attributes>,
    ) -> Result<()> {
        match self {
            Self::Refused(why) => Err(anyhow!(why.clone())),
            Self::Local(path) => {
                copying.unless_interrupted(write_locally(copying, source, path, attributes)).await
            }
            Self::Remote(location) => {
                // Its own name for each copy, so that neither a rival nor one that was killed is in the way.
                let unfinished =
                    location.join("..").join(&format!(".{:016x}{UNFINISHED}", fastrand::u64(..)));
                let written = copying
                    .unless_interrupted(write_remotely(
                        copying,
                        source,
                        [&unfinished, location],
                        attributes,
                    ))
                    .await;
                if written.is_err() {
                    // It may never have been made, and the first failure is the one to report.
                    let _ = tokio::time::timeout(
                        CLEAN_UP_TIME,
                        location.client.remove(&unfinished.path),
                    )
                    .await;
                }
                written
            }
        }
    }
}

async fn write_remotely(
    copying: &Copying<'_>,
    source: &Source,
    [unfinished, target]: [&Location; 2],
    attributes: Option<Attributes>,
) -> Result<()> {
    match target.look_up().await? {
        Some(status) if status.is_directory => return Err(about(target, IS_DIRECTORY)),
        Some(_) if !copying.replaces => return Err(about(target, EXISTS)),
        _ => {}
    }
    // Never more open than it will be.
    let options = attributes
        .iter()
        .fold(copying.options.clone(), |options, attributes| options.mode(attributes.mode | 0o600));
    let (client, reader) = (&target.client, source.open().await?);
    let mut writer = client
        .create(&unfinished.path, options)
        .await
        .map_err(|error| target.creation_error(error))?;
    copying.pour(reader, &mut writer).await.map_err(|error| about(target, error))?;
    writer.close().await.map_err(|error| about(target, error))?;
    if let Some(attributes) = &attributes {
        set_remotely(unfinished, attributes).await.map_err(|error| target.error(error))?;
    }
    let renamed = if copying.replaces {
        client.replace(&unfinished.path, &target.path).await
    } else {
        client.rename(&unfinished.path, &target.path).await
    };
    renamed.map_err(|error| target.error(error))
}

async fn write_locally(
    copying: &Copying<'_>,
    source: &Source,
    target: &Path,
    attributes: Option<Attributes>,
) -> Result<()> {
    let (failed, existing) = (|error| local_error(target, error), target.metadata().ok());
    let named = |error| if is_closed_pipe(&error) { error } else { about(target.display(), error) };
    ensure!(existing.is_none() || copying.replaces, about(target.display(), EXISTS));
    let reader = source.open().await?;
    // A rename would put a plain file in the place of a device or a pipe.
    if existing.as_ref().is_some_and(|existing| {
        !existing.is_file() || target.starts_with("/dev") && target.is_symlink()
    }) {
        return copying
            .pour(reader, &mut tokio::fs::File::create(target).await.map_err(failed)?)
            .await
            .map_err(named);
    }
    // A link stays, and what it leads to is replaced.
    let resolved =
        if existing.is_some() { target.canonicalize() } else { std::path::absolute(target) }
            .map_err(failed)?;
    let mode = attributes.as_ref().map_or(0o666, |attributes| attributes.mode | 0o600);
    let unfinished = tempfile::Builder::new()
        .suffix(UNFINISHED)
        .permissions(Permissions::from_mode(mode.into()))
        .tempfile_in(resolved.parent().unwrap_or(&resolved));
    let (file, unfinished) =
        unfinished.map_err(|error| creation_error(target, error))?.into_parts();
    existing
        .as_ref()
        .map(|existing| file.set_permissions(existing.permissions()))
        .transpose()
        .map_err(failed)?;
    let mut file = tokio::fs::File::from_std(file);
    copying.pour(reader, &mut file).await.map_err(named)?;
    if existing.is_some() {
        // The old file goes only once the new one would survive a power cut.
        file.sync_all().await.map_err(failed)?;
    }
    let file = file.into_std().await;
    attributes.map(|attributes| set_locally(&file, &attributes)).transpose().map_err(failed)?;
    let renamed = if copying.replaces {
        unfinished.persist(resolved)
    } else {
        unfinished.persist_noclobber(resolved)
    };
    renamed.map_err(|failure| failed(failure.error))
}
