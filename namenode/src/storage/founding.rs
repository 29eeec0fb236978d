//! Makes a name folder, all at once. One that holds a file system is replaced only with `force`;
//! one with anything else in it, never. All functions block.

use std::path::Path;

use uuid::Uuid;
use verbline_disk::{Disk, DiskError};
use verbline_protocol::{ClusterId, ErrorKind, JournalPosition};

use super::folder::NameFolder;
use super::image;
use super::replay::Replay;
use super::segment::{self, JournalOwner, SegmentStart};
use crate::edit::Edit;
use crate::error::Error;
use crate::log_entry::{Applied, Edits, EntryContent, EntryId, Member, PlacedEdit, Roster};
use crate::namespace::{Namespace, Snapshot};

pub(crate) fn is_formatted(disk: &Disk, path: &Path) -> Result<bool, DiskError> {
    Ok(disk.has_folder(path)? && NameFolder::open(disk, path)?.generation > 0)
}

/// A locked folder that is about to get a new file system.
pub(crate) struct NewFolder(NameFolder);

impl NewFolder {
    pub fn open(disk: &Disk, path: &Path, force: bool) -> Result<Self, Error> {
        let folder = NameFolder::open(disk, path)?;
        if folder.generation > 0 && !force {
            return Err(Error::AlreadyFormatted(folder.files.path().to_owned()));
        }
        Ok(Self::after(folder))
    }

    pub(super) fn after(mut folder: NameFolder) -> Self {
        folder.generation += 1;
        Self(folder)
    }

    /// For a new cluster, whose one namenode is `founder`.
    pub fn format(self, founder: Member, make_root: Edit) -> Result<ClusterId, DiskError> {
        let owner = JournalOwner { cluster_id: ClusterId(Uuid::new_v4()), member_id: founder.id };
        let make_root = PlacedEdit::new(JournalPosition { epoch: 0, index: 1 }, make_root);
        let contents = [
            EntryContent::Edits(Edits::of_one(&make_root)),
            EntryContent::Roster(Roster::of_one(founder)),
        ];
        self.begin(owner, SegmentStart::committed(EntryId::default(), contents))?;
        Ok(owner.cluster_id)
    }

    /// For a member that gets everything from its leader.
    pub fn prepare_to_join(self, owner: JournalOwner) -> Result<(), DiskError> {
        self.begin(owner, SegmentStart::committed(EntryId::default(), []))
    }

    /// For a new group of an existing cluster, whose one member is `founder`.
    pub fn found(
        self,
        cluster_id: ClusterId,
        founder: Member,
        snapshot: &Snapshot,
    ) -> Result<(), DiskError> {
        let applied = Applied::of_edits_alone(snapshot.history().last().index);
        let name = self.0.foreign_image(applied.last.index);
        self.0.files.replace(&name, |file| image::write(file, cluster_id, &applied, snapshot))?;
        let owner = JournalOwner { cluster_id, member_id: founder.id };
        let roster = EntryContent::Roster(Roster::of_one(founder));
        self.begin(owner, SegmentStart::committed(applied.last, [roster]))
    }

    fn begin(self, owner: JournalOwner, opening: SegmentStart) -> Result<(), DiskError> {
        segment::create(&self.0, owner, opening)?;
        self.0.adopt_foreign_images()?;
        self.0.sweep()
    }
}

/// All that an image, or a name folder that is not in use, has of a namespace.
pub(crate) fn read_backup(disk: &Disk, path: &Path) -> Result<(ClusterId, Namespace), Error> {
    let (cluster_id, namespace) = if disk.has_folder(path)? {
        let folder = NameFolder::open_formatted(disk, path)?;
        let (replay, _) = Replay::run(&folder)?;
        replay.into_everything()?
    } else {
        let (image, namespace) = image::read(disk.open_to_read(path)?)?;
        (image.cluster_id, namespace)
    };
    if namespace.inode_count() == 0 {
        let problem = format!("{} has had nothing from its group yet", path.display());
        return Err(ErrorKind::InvalidArgument.because(problem).into());
    }
    Ok((cluster_id, namespace))
}
