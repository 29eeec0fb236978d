//! Where a copy goes. A file appears under its name whole or not at all.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::attributes::Attributes;
use super::copier::Copier;
use super::local_paths::{NOT_REGULAR, is_special, local_error};
use super::source::Source;
use super::{local, remote};
use crate::shell::errors::{NOT_UTF8, about};
use crate::shell::location::Location;

#[derive(Clone)]
pub(super) enum Target {
    Local(PathBuf),
    Remote(Location),
    /// Nothing may be written there. The reason is reported when the copy has its turn.
    Refused(String),
}

impl Target {
    fn refused(path: &Path, reason: &str) -> Self {
        Self::Refused(about(path.display(), reason).to_string())
    }

    /// The target in this directory for a source that the user has named.
    pub fn for_operand(&self, source: &Source) -> Self {
        match source.name() {
            Some(name) => self.join(&name),
            None => Self::Refused(about(source, NOT_UTF8).to_string()),
        }
    }

    /// The same for a source that was found in a folder. A pipe or a device might never end, so it
    /// is read only if the user names it.
    pub fn for_entry(&self, source: &Source) -> Self {
        match source {
            Source::Local(path, Some(metadata)) if is_special(metadata) => {
                Self::refused(path, NOT_REGULAR)
            }
            _ => self.for_operand(source),
        }
    }

    /// The client has checked that a server's `name` is one harmless component.
    fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) if name.is_empty() => Self::Local(path.clone()),
            Self::Local(path) => {
                let inside = path.strip_prefix(".").unwrap_or(path).join(name);
                match inside.symlink_metadata() {
                    Ok(found) if found.is_symlink() => Self::refused(
                        &inside,
                        "it is a link, which is followed only if it is the target itself",
                    ),
                    Ok(found) if is_special(&found) => Self::refused(&inside, NOT_REGULAR),
                    _ => Self::Local(inside),
                }
            }
            Self::Remote(location) => Self::Remote(location.join(name)),
            Self::Refused(_) => self.clone(),
        }
    }

    /// A directory that exists is merged into. If it is to have `attributes` in the end, it is
    /// never more open than those until then.
    pub async fn make_directory(&self, attributes: Option<&Attributes>) -> Result<()> {
        match self {
            Self::Refused(why) => Err(anyhow!(why.clone())),
            Self::Local(path) => local::make_directory(path, attributes),
            Self::Remote(location) => remote::make_directory(location, attributes).await,
        }
    }

    pub async fn set_attributes(&self, attributes: &Attributes) -> Result<()> {
        match self {
            Self::Refused(why) => Err(anyhow!(why.clone())),
            Self::Local(path) => File::open(path)
                .and_then(|file| local::set_attributes(&file, attributes))
                .map_err(|error| local_error(path, error)),
            Self::Remote(location) => remote::set_attributes(location, attributes)
                .await
                .map_err(|error| location.error(error)),
        }
    }

    pub async fn write(
        &self,
        copier: &Copier<'_>,
        source: &Source,
        attributes: Option<Attributes>,
    ) -> Result<()> {
        match self {
            Self::Refused(why) => Err(anyhow!(why.clone())),
            Self::Local(path) => {
                copier.interrupt.at_once(local::write(copier, source, path, attributes)).await
            }
            Self::Remote(location) => remote::write(copier, source, location, attributes).await,
        }
    }
}
