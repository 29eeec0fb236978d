//! Copies to a cluster.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use verbline_client::{ErrorKind, FileStatus};
use verbline_protocol::UNFINISHED_SUFFIX;

use super::attributes::{Attributes, PRIVATE_DIRECTORY, PRIVATE_FILE};
use super::copier::Copier;
use super::source::Source;
use crate::shell::errors::{EXISTS, IS_DIRECTORY, NOT_DIRECTORY, about};
use crate::shell::location::Location;

/// How long a failed copy tries to delete its unfinished file.
const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

/// As `cp -p` does, it keeps the owner and the group only where the user may. The mode comes
/// last, so that its rights never go to the group that the copy had on the way.
pub(super) async fn set_attributes(
    location: &Location,
    attributes: &Attributes,
) -> verbline_client::Result<()> {
    let Location { client, path, .. } = location;
    client.set_times(path, Some(attributes.modified), Some(attributes.accessed)).await?;
    for owner in [attributes.owner.as_deref(), None] {
        match client.set_owner(path, owner, attributes.group.as_deref()).await {
            Ok(()) => break,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            Err(error) => return Err(error),
        }
    }
    client.set_mode(path, attributes.mode).await
}

pub(super) async fn make_directory(
    location: &Location,
    attributes: Option<&Attributes>,
) -> Result<()> {
    let Location { client, path, .. } = location;
    let made = match attributes {
        Some(_) => client.create_dir_with_mode(path, PRIVATE_DIRECTORY).await,
        None => client.create_dir(path).await,
    };
    if !made.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        return made.map_err(|error| location.creation_error(error));
    }
    let Some(existing) = location.look_up().await?.filter(|status| status.is_directory) else {
        bail!(about(location, NOT_DIRECTORY))
    };
    match attributes.and_then(|attributes| attributes.narrow(existing.mode)) {
        Some(mode) => client.set_mode(path, mode).await.map_err(|error| location.error(error)),
        None => Ok(()),
    }
}

/// Returns the file that is to be replaced.
async fn check_target(
    copier: &Copier<'_>,
    source: &Source,
    target: &Location,
) -> Result<Option<FileStatus>> {
    let Some(existing) = target.look_up().await? else { return Ok(None) };
    ensure!(!existing.is_directory, about(target, IS_DIRECTORY));
    ensure!(copier.replaces, about(target, EXISTS));
    ensure!(
        !source.may_be_closed(),
        about(
            target,
            "standard input is closed, so the file is not replaced\n  try: </dev/null, to empty it"
        )
    );
    Ok(Some(existing))
}

/// What a file keeps when `-update` gives it new bytes.
fn inherited_from(replaced: FileStatus) -> Attributes {
    Attributes {
        owner: Some(replaced.owner),
        group: Some(replaced.group),
        mode: replaced.mode,
        modified: SystemTime::now(),
        accessed: SystemTime::now(),
    }
}

/// Creates a file under a temporary name, fills it, sets its attributes, and renames it.
///
/// The caller must not drop it, since the clean-up takes calls. A signal ends the filling at once,
/// but the creation and the rename get time to finish, so that their outcome is known.
pub(super) async fn write(
    copier: &Copier<'_>,
    source: &Source,
    target: &Location,
    attributes: Option<Attributes>,
) -> Result<()> {
    let Copier { interrupt, .. } = copier;
    let client = &target.client;
    let replaced = interrupt.at_once(check_target(copier, source, target)).await?;
    let attributes = attributes.or(replaced.filter(|_| copier.updates).map(inherited_from));
    let reader = interrupt.at_once(source.open()).await?;

    // Its own name for each copy, so that neither a rival nor one that was killed is in the way.
    let unfinished =
        target.join("..").join(&format!(".{:016x}{UNFINISHED_SUFFIX}", fastrand::u64(..)));
    let mut options = copier.create_options.clone();
    if attributes.is_some() {
        options = options.mode(PRIVATE_FILE);
    }
    let create = async {
        let created = client.create_inode(&unfinished.path, options).await;
        created.map_err(|error| target.creation_error(error))
    };
    let (mut writer, inode) = interrupt.after_grace(create).await?;

    let fill = async {
        copier.copy_bytes(source, reader, target, &mut writer).await?;
        writer.close().await.map_err(|error| about(target, error))?;
        if let Some(attributes) = &attributes {
            set_attributes(&unfinished, attributes).await.map_err(|error| target.error(error))?;
        }
        Ok(())
    };
    if let Err(error) = interrupt.at_once(fill).await {
        clean_up(&unfinished, client.remove_inode(inode)).await;
        return Err(error);
    }

    let rename = async {
        Ok(if copier.replaces {
            client.replace(&unfinished.path, &target.path).await
        } else {
            client.rename(&unfinished.path, &target.path).await
        })
    };
    let renamed = interrupt.after_grace(rename).await;
    match &renamed {
        Ok(Ok(())) => {}
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
            // Its directory has been moved.
            clean_up(&unfinished, client.remove_inode(inode)).await;
        }
        // The rename may have taken effect, and then the inode is the user's only copy.
        _ => clean_up(&unfinished, client.remove(&unfinished.path)).await,
    }
    renamed?.map_err(|error| target.error(error))
}

/// The copy's own failure is the one to return, so this only warns.
async fn clean_up(
    unfinished: &Location,
    removal: impl Future<Output = verbline_client::Result<()>>,
) {
    let cause = match tokio::time::timeout(CLEAN_UP_TIME, removal).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {CLEAN_UP_TIME:?}"),
    };
    tracing::warn!("cannot delete the unfinished copy {unfinished}: {cause}");
}
