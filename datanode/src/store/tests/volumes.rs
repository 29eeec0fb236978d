//! Volumes that fail and come back, and what they come back with.

use super::*;

const BOTH: [&str; 2] = ["/a", "/b"];

fn set_failing(disk: &SimulatedDisk, store: &Store, volume: usize, is_failing: bool) {
    disk.set_trouble(BOTH[volume].as_ref(), is_failing.then_some(Trouble::Failing(1.0)));
    tend(store);
}

#[test]
fn a_replica_on_two_volumes_goes_from_both() {
    let disk = SimulatedDisk::new();
    let store = open_with(&disk, &BOTH, true).unwrap();
    let changes = store.watch_changes();
    write(&store, 1, WriteKind::New, 700).unwrap();
    let first = store.volume_of(ID).unwrap();
    set_failing(&disk, &store, first, true);
    assert_eq!(take(&changes), (vec![], vec![ID]));
    write(&store, 1, WriteKind::Copy, 700).unwrap();
    set_failing(&disk, &store, first, false);
    assert_eq!((store.usage().failed_volumes, files_of_block(&disk)), (0, 2));

    for left in [1, 0] {
        store.delete(ID, GenerationStamp(1));
        tend(&store);
        let (present, removed) = take(&changes);
        assert_eq!((present.len(), removed, files_of_block(&disk)), (left, vec![ID], left));
    }
}

#[test]
fn a_replica_whose_file_cannot_be_deleted_is_reported_again() {
    let disk = disk_with_replica(3);
    let store = open(&disk).unwrap();
    disk.set_trouble("/data/verbline-blocks".as_ref(), Some(Trouble::Failing(1.0)));
    let before = store.page(None);
    let changes = store.watch_changes();
    store.delete(ID, GenerationStamp(1));
    assert_eq!(store.page(None), []);
    tend(&store);
    assert_eq!(take(&changes), (before, vec![ID]));
}

#[test]
fn an_emptied_volume_is_not_taken_back_before_a_start() {
    let disk = SimulatedDisk::new();
    let store = open_with(&disk, &BOTH, true).unwrap();
    disk.empty("/a".as_ref());
    tend(&store);
    tend(&store);
    let Some(VolumeFault::Failed(cause)) = &store.volume_reports()[0].fault else { panic!() };
    assert!(cause.contains("at the next start"), "{cause}");
    assert_eq!(disk.file_names().len(), 1);
}

#[test]
fn a_folder_of_blocks_that_was_pruned_is_made_again_and_durably() {
    let disk = disk_with_replica(3);
    let store = open(&disk).unwrap();
    store.delete(ID, GenerationStamp(1));
    tend(&store);
    disk.empty("/data/verbline-blocks".as_ref());
    write(&store, 2, WriteKind::New, 700).unwrap();
    assert_eq!(length_on(&disk.after_power_cut(0)), 700);
}

#[test]
fn no_new_identity_is_made_while_the_old_one_may_be_on_a_sick_volume() {
    let disk = SimulatedDisk::new();
    let id = open_with(&disk, &BOTH, true).unwrap().id;
    disk.empty("/a".as_ref());
    disk.set_trouble("/b".as_ref(), Some(Trouble::Failing(1.0)));
    let refusal = open_with(&disk, &BOTH, true).err().unwrap().to_string();
    assert!(refusal.contains("identity may be on another"), "{refusal}");
    disk.set_trouble("/b".as_ref(), None);
    assert_eq!(open_with(&disk, &BOTH, true).unwrap().id, id);
}

#[test]
fn a_replica_that_could_not_be_salvaged_is_usable_once_its_disk_works() {
    let disk = SimulatedDisk::new();
    let store = open(&disk).unwrap();
    let replica = append(begin(&store, 1, WriteKind::New, 9000).unwrap(), 0, 700, true).unwrap();
    disk.set_trouble("/data".as_ref(), Some(Trouble::Failing(1.0)));
    assert!(append(replica, 700, 800, false).is_err());
    assert_eq!(store.page(None)[0].state, ReplicaState::Corrupt);
    disk.set_trouble("/data".as_ref(), None);
    tend(&store);
    let salvaged = Replica { block: block(1, 700), state: ReplicaState::RecoveredAtStart };
    assert_eq!(verified(&store), Some(salvaged));
}

#[test]
fn a_copy_replaces_a_newer_replica_that_lacks_its_bytes() {
    let disk = SimulatedDisk::new();
    let store = open(&disk).unwrap();
    write(&store, 3, WriteKind::New, 100).unwrap();
    write(&store, 2, WriteKind::Copy, 700).unwrap();
    tend(&store);
    assert_eq!((verified(&store).unwrap().block, files_of_block(&disk)), (block(2, 700), 1));
}

#[test]
fn a_volume_without_its_identity_is_used_only_if_it_has_no_replica() {
    for (disk, is_used) in [(SimulatedDisk::new(), true), (disk_with_replica(1), false)] {
        drop(open(&disk).unwrap());
        let folder = disk.disk().open_folder("/data".as_ref(), "", "", &[], |_| true).unwrap();
        folder.remove(identity::FILE_NAME).unwrap();
        drop(folder);
        assert_eq!(open(&disk).is_ok(), is_used);
    }
}

#[test]
fn each_namenode_hears_of_a_change_and_one_that_is_too_far_behind_starts_afresh() {
    let store = open(&disk_with_replica(3)).unwrap();
    let prompt = store.watch_changes();
    let slow = store.watch_changes();
    store.queue_report(ID);
    assert_eq!([take(&prompt).0, take(&slow).0], [store.page(None), store.page(None)]);
    for id in 100..300 {
        store.queue_report(BlockId(id));
        take(&prompt);
    }
    assert_eq!(slow.take(9).unwrap_err().kind(), ErrorKind::NotRegistered);
}
