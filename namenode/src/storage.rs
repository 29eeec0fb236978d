//! The name folder, and its format.

use std::path::{Path, PathBuf};

use uuid::Uuid;
use verbline_conf::{Config, keys, login_name};
use verbline_disk::{DiskError, Folder};
use verbline_protocol::ClusterId;

use crate::edit::{self, Edit};
use crate::{Error, journal};

/// A journal file is named by its first index.
const JOURNAL: &str = "verbline-journal-00000000000000000001";

pub(crate) fn open_folder(path: &Path) -> Result<Folder, DiskError> {
    // The prefix also covers a journal being formatted, and torn tails that were kept aside.
    Folder::open(path, "namenode", keys::NAME_FOLDER.name(), |name| name.starts_with(JOURNAL))
}

pub(crate) fn journal_path(folder: &Folder) -> PathBuf {
    folder.path().join(JOURNAL)
}

/// Makes an empty file system in the name folder, all at once. An existing one is replaced
/// only with `force`; a folder with anything else in it, never.
pub fn format(config: &Config, force: bool) -> Result<ClusterId, Error> {
    let folder = open_folder(&config.get(&keys::NAME_FOLDER)?)?;
    let path = journal_path(&folder);
    if !force && path.symlink_metadata().is_ok() {
        return Err(Error::AlreadyFormatted(folder.path().to_owned()));
    }
    let root = edit::MakeRoot { owner: login_name(), group: config.get(&keys::SUPERGROUP)? };
    let cluster_id = ClusterId(Uuid::new_v4());
    journal::create(&path, cluster_id, &Edit::new(None, edit::Action::MakeRoot(root)))?;
    Ok(cluster_id)
}
