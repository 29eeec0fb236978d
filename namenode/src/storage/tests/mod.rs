//! On a disk that can lose power, or fail, at any step. Each edit makes one directory, and has an
//! entry of its own. The format makes one more entry, so edit 2 is entry 3.

mod following;
mod migration;

use std::rc::Rc;

use futures_util::{StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use uuid::Uuid;
use verbline_disk::simulation::SimulatedDisk;
use verbline_disk::{Access, DiskError};
use verbline_protocol::{ClusterId, ErrorKind, FsPath, FsResult, JournalPosition, RequestId};

use super::*;
use crate::edit::{Action, Edit, MakeRoot};
use crate::log_entry::{Applied, Edits, EntryContent, EntryId, LogEntry, PlacedEdit, Vote};
use crate::namespace::Namespace;
use crate::namespace::tests::superuser;

const FOLDER: &str = "/dfs/name";

fn host_of(disk: &SimulatedDisk) -> Host {
    Host::new(disk.disk(), std::time::SystemTime::now)
}

fn format_on(disk: &SimulatedDisk) -> Result<ClusterId, Error> {
    let make_root = Edit::new(0, None, Action::MakeRoot(MakeRoot::default()));
    Ok(NewFolder::open(&disk.disk(), Path::new(FOLDER), true)?.format(member(1), make_root)?)
}

fn member(id: u64) -> Member {
    Member { id, ..Member::default() }
}

fn new_runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

fn request(call: u64) -> RequestId {
    RequestId { client: Uuid::nil(), call }
}

/// A group of one, with no Raft: what is synced is committed.
struct Running {
    storage: Storage,
    namespace: Namespace,
    applied: Applied,
    term: u64,
    runtime: Rc<Runtime>,
    acknowledged: u64,
}

impl Running {
    fn start(disk: &SimulatedDisk) -> Result<Self, Error> {
        let runtime = Rc::new(new_runtime());
        let (storage, CommittedState { mut namespace, mut applied }) =
            runtime.block_on(Storage::open(&host_of(disk), Path::new(FOLDER), member(1)))?;
        let last = storage.journal.bounds().last;
        let rest = storage.journal.read(applied.last.index + 1..u64::MAX, usize::MAX);
        for entry in runtime.block_on(rest)?.iter().take_while(|entry| entry.content.is_some()) {
            namespace.replay(entry.edits().unwrap()).unwrap();
            applied.note(entry);
        }
        storage.journal.note_commit(applied.last.index);
        let acknowledged = namespace.history().last().index;
        assert_eq!(namespace.inode_count() as u64, acknowledged);
        assert!((2..=acknowledged).all(|index| namespace.replies().get(request(index)).is_some()));
        Ok(Self { storage, namespace, applied, term: last.term.max(1), acknowledged, runtime })
    }

    /// Queues `count` edits together, and waits until they are synced.
    async fn append(&mut self, count: usize) -> FsResult<()> {
        let journal = &self.storage.journal;
        for _ in 0..count {
            journal.reserve_space().await;
            let index = self.namespace.history().last().index + 1;
            let name = FsPath::new(&format!("/{:x<90} {index}.", "")).unwrap();
            let action = self.namespace.plan_directory(&superuser(), &name, 0, false).unwrap();
            let edit = Edit::new(0, Some(request(index)), action.unwrap());
            let edits = Edits::of_one(&PlacedEdit::new(JournalPosition { epoch: 1, index }, edit));
            journal.check_room(edits.encoded.len())?;
            self.namespace.replay(&edits).unwrap();
            let id = EntryId { term: self.term, index: self.applied.last.index + 1 };
            let entry = LogEntry { id, content: Some(EntryContent::Edits(edits)) };
            self.applied.note(&entry);
            journal.append([entry], Box::new(drop));
        }
        journal.flush().await
    }

    fn edit(&mut self, count: usize) -> FsResult<()> {
        Rc::clone(&self.runtime).block_on(self.append(count))?;
        self.storage.journal.note_commit(self.applied.last.index);
        self.acknowledged = self.applied.last_edit;
        Ok(())
    }

    fn save_image(&mut self) -> FsResult<()> {
        let snapshot = async {
            self.storage.journal.note_commit(self.applied.last.index);
            Ok((self.namespace.snapshot().unwrap(), self.applied.clone()))
        };
        self.runtime.block_on(self.storage.checkpoint(snapshot)).map(drop)
    }

    /// An edit that is not committed yet lies on both sides of the roll to the journal's new file.
    fn checkpoint(&mut self) -> FsResult<()> {
        Rc::clone(&self.runtime).block_on(self.append(1))?;
        self.save_image()?;
        self.edit(0)
    }

    fn stop(self) -> u64 {
        self.runtime.block_on(self.storage.close());
        self.acknowledged
    }
}

/// A formatted disk after `script`, in which a digit makes so many edits and `c` is a checkpoint.
fn disk_after(script: &str) -> SimulatedDisk {
    let disk = SimulatedDisk::new();
    format_on(&disk).unwrap();
    assert_eq!(run(&disk, script).map(|(_, failures)| failures), Some(0));
    disk.after_restart()
}

/// Returns the last acknowledged index, and how many steps failed.
fn run(disk: &SimulatedDisk, script: &str) -> Option<(u64, usize)> {
    let mut running = Running::start(disk).ok()?;
    let outcomes = script.chars().map(|step| match step.to_digit(10) {
        Some(count) => running.edit(count as usize),
        None => running.checkpoint(),
    });
    let failures = outcomes.filter(Result::is_err).count();
    Some((running.stop(), failures))
}

fn last_index(disk: &SimulatedDisk) -> Result<u64, String> {
    Running::start(disk).map(Running::stop).map_err(|error| error.to_string())
}

/// Has `change` edit a file of a copy of the disk.
fn tampered(disk: &SimulatedDisk, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> SimulatedDisk {
    let copy = disk.after_restart();
    let mut bytes = contents(disk, name);
    change(&mut bytes);
    NameFolder::open(&copy.disk(), Path::new(FOLDER))
        .unwrap()
        .files
        .replace(name, |file| file.write_at(0, &bytes))
        .unwrap();
    copy
}

fn contents(disk: &SimulatedDisk, name: &str) -> Vec<u8> {
    let file = NameFolder::open(&disk.disk(), Path::new(FOLDER))
        .unwrap()
        .files
        .open_file(name, Access::Read)
        .unwrap();
    let mut bytes = vec![0; file.length().unwrap() as usize];
    file.read_at(0, &mut bytes).map(|()| bytes).unwrap()
}

fn names(disk: &SimulatedDisk) -> Vec<String> {
    NameFolder::open(&disk.disk(), Path::new(FOLDER)).unwrap().files.names_in("").unwrap()
}

fn name(kind: &str, index: u64) -> String {
    format!("verbline-1-{kind}-{index:020}")
}

/// Where each batch ends that is more than a seal.
fn batch_ends(journal: &[u8]) -> Vec<usize> {
    let length =
        |start: usize| u32::from_le_bytes(*journal[start + 4..].first_chunk().unwrap()) as usize;
    let starts = (0..journal.len())
        .filter(|&start| batch::BatchHeader::decode(start as u64, &journal[start..]).is_some());
    starts
        .filter(|&start| length(start) > 8)
        .map(|start| start + batch::HEADER_SIZE + length(start))
        .collect()
}

#[test]
fn no_fault_at_any_step_of_appends_and_checkpoints_loses_an_acknowledged_edit() {
    let steps = disk_after("2c1").at_every_step(
        |disk| run(disk, "19c2c1cc3"),
        |outcome, left| {
            let acknowledged = outcome.map_or(5, |(acknowledged, _)| acknowledged);
            let (found, failures) = run(left, "1").expect("it starts");
            assert!(found > acknowledged && failures == 0, "{found} {acknowledged}");
            assert_eq!(last_index(&left.after_power_cut(0)), Ok(found));
        },
    );
    assert!(steps > 80, "{steps}");
}

#[test]
fn a_fault_while_a_torn_tail_is_dropped_loses_nothing() {
    let disk = disk_after("111");
    let torn =
        tampered(&disk, &name("journal", 1), |bytes| bytes.truncate(batch_ends(bytes)[3] - 3));
    torn.at_every_step(
        |disk| run(disk, "1"),
        |outcome, left| assert!(last_index(left).unwrap() >= outcome.map_or(3, |(index, _)| index)),
    );
}

#[test]
fn a_format_happens_wholly_or_not_at_all() {
    for (before, old) in [(SimulatedDisk::new(), None), (disk_after("2c1c1"), Some(7))] {
        before.at_every_step(
            |disk| format_on(disk).ok(),
            |formatted, left| match Running::start(left) {
                Ok(running) if running.acknowledged == 1 => {
                    assert!(formatted.is_none_or(|id| id == running.storage.owner.cluster_id));
                    running.stop();
                    assert_eq!(names(left).len(), 1);
                }
                Ok(running) => assert_eq!((formatted, Some(running.stop())), (&None, old)),
                Err(error) => assert!(
                    matches!((&error, formatted, old), (Error::NotFormatted(_), None, None)),
                    "{error}"
                ),
            },
        );
    }
}

#[test]
fn a_journal_cut_at_any_byte_opens_with_all_earlier_edits_and_goes_on() {
    let disk = disk_after("111");
    let journal = name("journal", 1);
    let ends = batch_ends(&contents(&disk, &journal));
    for cut in ends[0]..=ends[3] + batch::HEADER_SIZE {
        let left = tampered(&disk, &journal, |bytes| bytes.truncate(cut));
        let whole = ends.iter().filter(|&&end| end <= cut).count() as u64;
        assert_eq!(
            (run(&left, "1"), last_index(&left)),
            (Some((whole + 1, 0)), Ok(whole + 1)),
            "cut at {cut}"
        );
        if cut == ends[3] - 30 {
            assert!(contents(&left, &names(&left)[1]).starts_with(b"VRBLTORN"));
        }
    }
}

#[test]
fn a_flipped_byte_in_any_acknowledged_edit_is_refused_with_file_and_offset() {
    // With the image gone, both a closed file of the journal and the last are read.
    let disk = disk_after("11c1");
    NameFolder::open(&disk.disk(), Path::new(FOLDER))
        .unwrap()
        .files
        .remove(&name("image", 5))
        .unwrap();
    for journal in [name("journal", 1), name("journal", 5)] {
        let mut ends = batch_ends(&contents(&disk, &journal));
        // The closed file's last entry stands in the next file too.
        ends.pop_if(|_| journal == name("journal", 1));
        for offset in 0..*ends.last().unwrap() {
            let left = tampered(&disk, &journal, |bytes| bytes[offset] ^= 0x10);
            let before = contents(&left, &journal);
            match Running::start(&left).map(Running::stop) {
                Err(Error::Disk(DiskError::Damaged { path, offset: named, .. })) => {
                    assert!(path.ends_with(&journal) && named <= offset as u64)
                }
                other => panic!("a flip at {offset} of {journal} gave {other:?}"),
            }
            assert_eq!((contents(&left, &journal), names(&left)), (before, names(&disk)));
        }
    }
}

#[test]
fn a_damaged_image_is_served_from_the_one_before_and_two_are_refused() {
    let disk = disk_after("1c1c1c1");
    let [previous, newest] = [6, 8].map(|index| name("image", index));
    assert_eq!(
        names(&disk),
        [previous.clone(), newest.clone(), name("journal", 6), name("journal", 8)]
    );
    for offset in 0..contents(&disk, &newest).len() {
        let flipped = tampered(&disk, &newest, |bytes| bytes[offset] ^= 1);
        for left in
            [flipped.after_restart(), tampered(&disk, &newest, |bytes| bytes.truncate(offset))]
        {
            assert_eq!(last_index(&left), Ok(8), "at {offset}");
            assert!(names(&left)[1].starts_with(&format!("{newest}.damaged-")));
        }
        let error = last_index(&tampered(&flipped, &previous, |bytes| bytes[99] ^= 1)).unwrap_err();
        assert!(error.contains(&format!("{newest} is damaged at offset ")), "{error}");
    }
}

#[test]
fn a_copy_opens_wherever_its_reader_pauses_while_edits_go_on() {
    let journal = name("journal", 1);
    let disk = disk_after("1");
    let mut running = Running::start(&disk).unwrap();
    running.edit(1).unwrap();
    let early = contents(&disk, &journal);
    for _ in 0..3 {
        running.edit(1).unwrap();
    }
    running.stop();
    for pause in 0..=early.len() {
        let copy =
            tampered(&disk, &journal, |bytes| bytes[..pause].copy_from_slice(&early[..pause]));
        assert_eq!(last_index(&copy), Ok(6), "a pause at {pause}");
    }
}

#[test]
fn zeros_at_the_end_of_a_journal_are_cut_off() {
    let journal = name("journal", 1);
    let disk = disk_after("11");
    let padded = tampered(&disk, &journal, |bytes| bytes.extend([0; 1000]));
    assert_eq!(last_index(&padded), Ok(3));
    assert_eq!(contents(&padded, &journal), contents(&disk, &journal));
    assert_eq!(names(&padded), [journal]);
}

#[test]
fn no_edit_is_acknowledged_into_a_journal_that_is_deleted_replaced_or_overwritten() {
    let journal = name("journal", 1);
    for mishap in ["deleted", "replaced", "overwritten"] {
        let disk = disk_after("1");
        let old = contents(&disk, &journal);
        let mut running = Running::start(&disk).unwrap();
        running.edit(1).unwrap();
        let files = NameFolder::open(&disk.disk(), Path::new(FOLDER)).unwrap().files;
        match mishap {
            "deleted" => files.remove(&journal),
            "replaced" => files.replace(&journal, |file| file.write_at(0, &old)),
            _ => files.open_file(&journal, Access::Update).unwrap().set_length(old.len() as u64),
        }
        .unwrap();
        assert!(running.edit(1).is_err(), "{mishap}");
        assert!(running.storage.journal.is_displaced(), "{mishap}");
    }
}

#[test]
fn a_missing_file_of_the_journal_is_refused() {
    for script in ["1c1", "1c1c1", "1cc1"] {
        let disk = disk_after(script);
        let folder = NameFolder::open(&disk.disk(), Path::new(FOLDER)).unwrap();
        let last = folder.list(folder::FileKind::Journal).unwrap().pop().unwrap();
        folder.files.remove(&name("journal", last)).unwrap();
        drop(folder);
        assert!(last_index(&disk).unwrap_err().contains("is missing"), "{script}");
    }
}
