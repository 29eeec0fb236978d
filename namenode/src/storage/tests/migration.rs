//! The name folders that the first release has written.

use std::process::Command;

use super::*;
use crate::log_entry::Roster;

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../integration/tests/stored");

fn unpacked(archive: &str) -> SimulatedDisk {
    let tar = |arguments: &[&str]| {
        let path = format!("{ARCHIVES}/{archive}.tar.gz");
        let output = Command::new("tar").args(["-zf", &path]).args(arguments).output().unwrap();
        assert!(output.status.success());
        output.stdout
    };
    let disk = SimulatedDisk::new();
    let folder = NameFolder::open(&disk.disk(), Path::new(FOLDER)).unwrap();
    for path in String::from_utf8(tar(&["-t"])).unwrap().lines() {
        if let Some((_, name)) = path.split_once("name/").filter(|(_, name)| !name.is_empty()) {
            folder.files.replace(name, |file| file.write_at(0, &tar(&["-xO", path]))).unwrap();
        }
    }
    drop(folder);
    disk.after_restart()
}

fn open(disk: &SimulatedDisk, id: u64) -> Option<(JournalOwner, CommittedState)> {
    new_runtime().block_on(async {
        let (storage, committed) =
            Storage::open(&host_of(disk), Path::new(FOLDER), member(id)).await.ok()?;
        storage.close().await;
        Some((storage.owner, committed))
    })
}

#[test]
fn no_fault_at_any_step_of_the_migration_loses_anything_or_changes_an_old_file() {
    for archive in ["version-1", "version-1-every-edit"] {
        let disk = unpacked(archive);
        let (cluster_id, namespace) = read_backup(&disk.disk(), Path::new(FOLDER)).unwrap();
        assert!(namespace.inode_count() > 10);
        let migrate = |disk: &SimulatedDisk| open(disk, 1).map(|(owner, _)| owner.member_id);
        let steps = disk.at_every_step(migrate, |&migrated_as, left| {
            let (owner, committed) = open(left, 2).unwrap();
            assert!(owner.cluster_id == cluster_id && committed.namespace == namespace);
            assert!(migrated_as.is_none_or(|id| id == owner.member_id));
            assert_eq!(committed.applied.roster, Roster::of_one(member(owner.member_id)));
            assert_eq!(names(left).len(), names(&disk).len() + 1);
            for name in names(&disk) {
                assert!(contents(&disk, &name).starts_with(&contents(left, &name)), "{name}");
            }
        });
        assert!(steps > 4, "{steps}");
    }
}
