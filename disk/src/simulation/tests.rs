use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use super::*;
use crate::{Access, DiskError, Folder};

fn open(disk: &SimulatedDisk) -> Result<Folder, DiskError> {
    disk.disk().open_folder(Path::new("/a/b"), "test", "key", &[], |_| true)
}

fn read(disk: &SimulatedDisk) -> Option<Vec<u8>> {
    let file = open(disk).unwrap().open_file("f", Access::Read).ok()?;
    let mut bytes = Vec::new();
    file.cursor(0).read_to_end(&mut bytes).unwrap();
    Some(bytes)
}

#[test]
fn a_power_cut_keeps_any_subset_of_the_unsynced_sectors_and_names() {
    let disk = SimulatedDisk::new();
    open(&disk).unwrap().open_file("f", Access::Create).unwrap().write_at(0, &[1; 1024]).unwrap();
    let left = |seed| {
        read(&disk.after_power_cut(seed))
            .map(|bytes| bytes.chunks(512).map(|sector| sector[0]).collect())
    };
    let outcomes: BTreeSet<Option<Vec<u8>>> = (0..200).map(left).collect();
    let kept = [vec![], vec![0, 0], vec![0, 1], vec![1, 0], vec![1, 1]].map(Some);
    assert_eq!(outcomes, kept.into_iter().chain([None]).collect());
}

#[test]
fn a_second_sync_does_not_make_up_for_a_failed_one() {
    let disk = SimulatedDisk::new();
    let file = open(&disk).unwrap().open_file("f", Access::Create).unwrap();
    file.write_at(0, &[1; 8192]).unwrap();
    let next = disk.state.lock().steps;
    disk.state.lock().fault = Some((next, Fault::Failure));
    assert!(file.sync().is_err() && file.sync().is_ok());
    assert_eq!(read(&disk).unwrap(), [1; 8192]);
    file.settle().unwrap();
    assert!(read(&disk).unwrap().contains(&0));
}

#[test]
fn a_replaced_file_is_the_old_or_the_new_one_whatever_the_step() {
    let replace = |disk: &SimulatedDisk, byte| {
        open(disk)?.replace("f", |file| file.write_at(0, &[byte; 9000]))
    };
    let disk = SimulatedDisk::new();
    replace(&disk, 1).unwrap();
    let steps = disk.at_every_step(
        |disk| replace(disk, 2).is_ok(),
        |&is_done, left| {
            let found = read(left).unwrap();
            assert!(found == [2; 9000] || (found == [1; 9000] && !is_done));
        },
    );
    assert!(steps >= 5);
}
