//! Opens a datanode's volumes, side by side, and goes on without those that fail or hang.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;
use verbline_disk::{Disk, DiskError};
use verbline_protocol::{DatanodeId, ErrorKind, FsResult, VolumeFault};

use super::data_folder::DataFolder;
use super::errors::{disk_failure, is_failure_of_device};
use super::identity::{Identity, VolumeSet};
use super::volume::Volume;
use super::{Store, StoreSettings};

pub(super) fn sickness_of(error: &DiskError) -> VolumeFault {
    match error {
        DiskError::Hung { .. } => VolumeFault::Hung,
        _ => VolumeFault::Failed(error.to_string()),
    }
}

/// Whether the volume is at fault. Any other error says that the settings name the wrong folder.
fn is_sickness(error: &DiskError) -> bool {
    matches!(error, DiskError::Io { .. } | DiskError::Damaged { .. } | DiskError::Hung { .. })
}

/// The record for a start with `count` folders, of which `opened` could be opened.
fn volume_set(stored: VolumeSet, opened: &[&DataFolder], count: u64) -> VolumeSet {
    let is_new_datanode = opened.iter().all(|folder| folder.identity().is_none());
    let is_as_before = |folder: &&DataFolder| {
        !folder.was_blank
            && folder.identity().is_some_and(|identity| identity.volumes.changes == stored.changes)
    };
    if is_new_datanode || [0, count].contains(&stored.count) && opened.iter().all(is_as_before) {
        VolumeSet { count, ..stored }
    } else {
        VolumeSet {
            changes: stored.changes.saturating_add(1),
            count,
            last_block_before_change: None,
        }
    }
}

/// All that the folders know, or a new identity if none has any.
fn common_identity(opened: &[&DataFolder]) -> FsResult<Identity> {
    let mut known = opened.iter().filter_map(|folder| Some((folder.identity()?, folder.path())));
    let Some((first, first_path)) = known.next() else {
        return Ok(Identity::of(DatanodeId(Uuid::new_v4())));
    };
    known.try_fold(first, |all, (next, path)| {
        all.merged(next).ok_or_else(|| {
            ErrorKind::WrongCluster.because(format_args!(
                "{} and {} belong to different datanodes; nothing was touched\n  try: take one of \
                 them out of dfs.datanode.data.dir",
                first_path.display(),
                path.display()
            ))
        })
    })
}

impl Store {
    pub async fn open(disk: &Disk, settings: StoreSettings) -> FsResult<Self> {
        let mut volumes = Vec::new();
        for (index, path) in settings.folders.iter().enumerate() {
            let volume = Volume::new(disk, index, path, settings.hung_after);
            volumes.push(Arc::new(volume.map_err(disk_failure)?));
        }
        let folders = open_folders(disk, &volumes).await?;
        let opened: Vec<_> = folders.iter().flatten().collect();
        let mut identity = common_identity(&opened)?;
        identity.volumes = volume_set(identity.volumes, &opened, volumes.len() as u64);
        let store = Self {
            id: identity.id,
            broken: CancellationToken::new(),
            settings,
            disk: disk.clone(),
            identity: Mutex::new(identity),
            cluster: identity.cluster.map(OnceLock::from).unwrap_or_default(),
            last_possibly_lost_block: Mutex::new(identity.volumes.last_possibly_lost_block()),
            volumes,
            choosing: Mutex::default(),
            catalog: Arc::default(),
        };
        // Each counts as failed until its replicas are in the catalog.
        for volume in &store.volumes {
            store.catalog.lock().drop_volume(volume.index);
        }
        store.check_enough_volumes()?;
        let with_folders = store.volumes.iter().zip(folders);
        let starts =
            with_folders.filter_map(|(volume, folder)| Some(store.start_volume(volume, folder?)));
        join_all(starts).await;
        store.check_can_start()?;
        for report in store.volume_reports().iter().filter(|report| report.fault.is_some()) {
            tracing::error!("going on without a volume: {report}");
        }
        Ok(store)
    }

    async fn start_volume(&self, volume: &Volume, folder: DataFolder) {
        if let Err(error) = self.take_into_use(volume, folder).await {
            volume.close(sickness_of(&error));
        }
    }

    /// At least one volume must be open, even if the others only hang. With none, the datanode does
    /// not even know who it is.
    fn check_can_start(&self) -> FsResult<()> {
        self.check_enough_volumes()?;
        let mut last_refusal = None;
        for volume in &self.volumes {
            match volume.folder() {
                Ok(_) => return Ok(()),
                Err(refusal) => last_refusal = Some(refusal),
            }
        }
        last_refusal.map_or(Ok(()), Err)
    }

    /// Whether a folder has replicas, or cannot be read. This blocks.
    pub fn may_hold_replicas(disk: &Disk, folders: &[PathBuf]) -> FsResult<bool> {
        let mut may_hold = false;
        for path in folders.iter().filter(|path| path.try_exists().unwrap_or(true)) {
            may_hold |= match DataFolder::open(disk, path).and_then(|folder| folder.has_replicas())
            {
                Ok(has_replicas) => has_replicas,
                Err(error) if is_sickness(&error) => true,
                Err(error) => return Err(disk_failure(error)),
            };
        }
        Ok(may_hold)
    }
}

/// `None` for a volume that is sick, which then has its reason.
async fn open_folders(disk: &Disk, volumes: &[Arc<Volume>]) -> FsResult<Vec<Option<DataFolder>>> {
    let openings = volumes.iter().map(|volume| {
        let disk = disk.clone();
        let path = volume.path.clone();
        volume.upkeep.run(move || DataFolder::open(&disk, &path))
    });
    let mut folders = Vec::new();
    let mut unread = None;
    for (volume, outcome) in volumes.iter().zip(join_all(openings).await) {
        match outcome.flatten() {
            Ok(folder) => folders.push(Some(folder)),
            Err(error) if is_sickness(&error) => {
                volume.close(sickness_of(&error));
                folders.push(None);
                if is_failure_of_device(&error) {
                    unread = Some(error);
                }
            }
            Err(error) => return Err(disk_failure(error)),
        }
    }
    let mut opened = folders.iter().flatten().peekable();
    let are_all_empty = opened.peek().is_some() && opened.all(|folder| folder.identity().is_none());
    match unread {
        // A new identity would clash with the one that the sick volume may come back with.
        Some(cause) if are_all_empty => Err(ErrorKind::Unavailable.because(format_args!(
            "the volumes that work are empty, and the datanode's identity may be on another: \
             {cause}\n  try: mend that one, or take it out of dfs.datanode.data.dir"
        ))),
        _ => Ok(folders),
    }
}
