//! A daemon's folder: locked against a second daemon, checked to be its own, and closed to other
//! users.

use std::io;
use std::path::{Path, PathBuf};

use crate::backend::{Access, Lock, Space};
use crate::{Disk, DiskError, DiskFile, During, FileFormat, OpenFolder};

/// Ends the name of a file that is not yet in its place. A crash may leave one behind.
pub const STAGED: &str = ".new";

/// A folder that this process alone uses, until this is dropped. Names are relative to it, and
/// may lead into a folder inside it. All methods block.
pub struct Folder {
    disk: Disk,
    path: PathBuf,
    _lock: Option<Lock>,
}

impl Disk {
    /// Fails only if the file is of a newer release. Any other fault is for its reader to find.
    fn check_version(&self, path: &Path, formats: &[FileFormat]) -> Result<(), DiskError> {
        let Ok(handle) = self.0.open(path, Access::Read) else { return Ok(()) };
        let file = DiskFile { handle, path: path.to_owned() };
        for format in formats {
            let header = format.decode::<()>(&mut file.cursor(0), path);
            if let Err(too_new @ DiskError::TooNew { .. }) = header {
                return Err(too_new);
            }
        }
        Ok(())
    }

    /// Opens the folder that `key` names, making it if need be, for a daemon of the kind `owner`.
    /// It is refused untouched if a file is newer than its kind among `formats`, or if `is_own`
    /// denies any entry's name.
    pub fn open_folder(
        &self,
        path: &Path,
        owner: &'static str,
        key: &'static str,
        formats: &[FileFormat],
        is_own: impl Fn(&str) -> bool,
    ) -> Result<Folder, DiskError> {
        let path = std::path::absolute(path).during("find", path)?;
        self.create_durably(&path)?;
        let names = self.0.names_in(&path).during("list", &path)?;
        // First, since a newer release may have names that this one takes for foreign.
        for name in names.iter().filter(|name| is_own(name)) {
            self.check_version(&path.join(name), formats)?;
        }
        // A disk's own root has lost+found.
        let foreign = names.iter().filter(|name| *name != "lost+found" && !is_own(name));
        if let Some(entry) = foreign.min() {
            return Err(DiskError::Foreign { path, entry: entry.clone(), owner, key });
        }
        let lock = match self.0.lock(&path) {
            Ok(lock) => Some(lock),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return Err(DiskError::Locked { path, key });
            }
            Err(error) => {
                tracing::warn!(
                    "cannot lock {}: {error}; make sure that no other daemon uses it",
                    path.display()
                );
                None
            }
        };
        let folder = Folder { disk: self.clone(), path, _lock: lock };
        folder.make_private(names.iter().filter(|name| is_own(name)))?;
        if folder.space()?.is_remote {
            tracing::warn!(
                "{} is on NFS, which is slow and no safer than its one server; set {key} to a \
                 local disk",
                folder.path.display()
            );
        }
        // A process that was killed may have left names that are visible but not durable.
        folder.sync("")?;
        for above in folder.path.ancestors().skip(1) {
            // One that cannot be synced, or even read, was not made by this daemon.
            let _ = self.open_to_sync(above).and_then(|above| above.sync());
        }
        Ok(folder)
    }
}

impl Folder {
    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn path_of(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.path.clone() } else { self.path.join(name) }
    }

    /// Succeeds if either the folder or all of its entries can be closed to other users. It tries
    /// both: the folder may be another user's, and its entries may come from a copy that lost their
    /// modes.
    fn make_private<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<(), DiskError> {
        let close = |path: PathBuf| {
            self.disk.0.make_private(&path).during("keep other users out of", &path)
        };
        let of_folder = close(self.path.clone());
        let mut of_entries = Ok(());
        for name in names {
            of_entries = of_entries.and(close(self.path_of(name)));
        }
        of_folder.or(of_entries)
    }

    /// Makes a folder inside this one, durably, unless it exists.
    pub fn create_inside(&self, name: &str) -> Result<(), DiskError> {
        self.disk.create_durably(&self.path_of(name))
    }

    /// The names in this folder, or in one inside it, sorted.
    pub fn names_in(&self, name: &str) -> Result<Vec<String>, DiskError> {
        let path = self.path_of(name);
        let mut names = self.disk.0.names_in(&path).during("list", &path)?;
        names.sort();
        Ok(names)
    }

    /// Makes the names in this folder, or in one inside it, durable.
    pub fn sync(&self, name: &str) -> Result<(), DiskError> {
        self.open_to_sync(name)?.sync()
    }

    /// For a later sync that must not fail for want of a descriptor.
    pub fn open_to_sync(&self, name: &str) -> Result<OpenFolder, DiskError> {
        self.disk.open_to_sync(&self.path_of(name))
    }

    /// Opens or creates a file.
    pub fn open_file(&self, name: &str, access: Access) -> Result<DiskFile, DiskError> {
        let path = self.path_of(name);
        let action = if access == Access::Create { "create" } else { "open" };
        Ok(DiskFile { handle: self.disk.0.open(&path, access).during(action, &path)?, path })
    }

    /// A file's size in bytes.
    pub fn length(&self, name: &str) -> Result<u64, DiskError> {
        let path = self.path_of(name);
        self.disk.0.length(&path).during("stat", &path)
    }

    /// Gives a file another name beside its present one, replacing any file of that name.
    pub fn rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        let from = self.path_of(from);
        self.disk.0.rename(&from, &self.path_of(to)).during("rename", &from)
    }

    /// As [`Self::rename`], for a file that stays open.
    pub fn rename_open(&self, file: &mut DiskFile, to: &str) -> Result<(), DiskError> {
        let to = self.path_of(to);
        self.disk.0.rename(&file.path, &to).during("rename", &file.path)?;
        file.path = to;
        Ok(())
    }

    /// Deletes a file, if it exists.
    pub fn remove(&self, name: &str) -> Result<(), DiskError> {
        let path = self.path_of(name);
        match self.disk.0.remove(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.during("delete", &path),
        }
    }

    /// Makes a synced file whose name is `name` and [`STAGED`]. A failure gives its space back.
    pub fn stage(
        &self,
        name: &str,
        fill: impl FnOnce(&DiskFile) -> Result<(), DiskError>,
    ) -> Result<DiskFile, DiskError> {
        let staged = format!("{name}{STAGED}");
        self.remove(&staged)?;
        let file = self.open_file(&staged, Access::Create)?;
        match fill(&file).and_then(|()| file.sync()) {
            Ok(()) => Ok(file),
            Err(error) => {
                // If this fails too, the next try removes it.
                let _ = self.remove(&staged);
                Err(error)
            }
        }
    }

    /// Replaces a file in this folder with what `fill` writes, durably and all at once.
    pub fn replace(
        &self,
        name: &str,
        fill: impl FnOnce(&DiskFile) -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        let folder = self.open_to_sync("")?;
        self.rename_open(&mut self.stage(name, fill)?, name)?;
        folder.sync()
    }

    /// The size of the file system.
    pub fn space(&self) -> Result<Space, DiskError> {
        self.disk.0.space(&self.path).during("measure", &self.path)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_folder_in_use_or_with_foreign_files_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a/b");
        let open =
            || Disk::local().open_folder(&path, "namenode", "the.key", &[], |name| name == "mine");
        let first = open().unwrap();
        assert!(matches!(open(), Err(DiskError::Locked { .. })));
        first.create_inside("mine").unwrap();
        drop(first);
        open().unwrap().create_inside("current").unwrap();
        let error = open().err().unwrap().to_string();
        assert!(error.contains("\"current\"") && error.contains("the.key"), "{error}");
    }

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn mode_of(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o7777
    }

    fn open_own(path: &Path) -> Result<Folder, DiskError> {
        Disk::local().open_folder(path, "namenode", "the.key", &[], |name| name != "foreign")
    }

    #[test]
    fn an_open_folder_and_its_old_and_new_files_are_closed_to_others() {
        for (before, after) in [(0o775, 0o700), (0o1777, 0o1777)] {
            let root = tempfile::tempdir().unwrap();
            let old = root.path().join("old");
            fs::write(&old, "").unwrap();
            set_mode(&old, 0o644);
            set_mode(root.path(), before);
            let new = open_own(root.path()).unwrap().open_file("new", Access::Create).unwrap();
            assert_eq!([root.path(), &old, new.path()].map(mode_of), [after, 0o600, 0o600]);
        }
    }

    #[test]
    fn a_refused_folder_keeps_its_mode() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("foreign"), "").unwrap();
        set_mode(root.path(), 0o755);
        assert!(open_own(root.path()).is_err());
        assert_eq!(mode_of(root.path()), 0o755);
    }

    #[test]
    fn a_file_knows_when_its_name_is_gone_or_anothers() {
        let root = tempfile::tempdir().unwrap();
        let folder = open_own(root.path()).unwrap();
        let file = folder.open_file("f", Access::Create).unwrap();
        file.check_named().unwrap();
        folder.remove("f").unwrap();
        assert!(matches!(file.check_named(), Err(DiskError::Displaced { .. })));
        folder.open_file("f", Access::Create).unwrap();
        assert!(matches!(file.check_named(), Err(DiskError::Displaced { .. })));
    }
}
