//! On a disk that can lose power, or fail, at any step. Each edit makes one directory.

use tokio::runtime::{Builder, Runtime};
use verbline_disk::Access;
use verbline_disk::simulation::SimulatedDisk;
use verbline_protocol::{FsPath, Position, RequestId};

use super::*;
use crate::namespace::tests::superuser;

const FOLDER: &str = "/dfs/name";

fn host_of(disk: &SimulatedDisk) -> Host {
    Host::new(disk.disk(), std::time::SystemTime::now)
}

fn format_on(disk: &SimulatedDisk) -> Result<ClusterId, Error> {
    format(&host_of(disk), Path::new(FOLDER), MakeRoot::default(), true)
}

fn request(call: u64) -> RequestId {
    RequestId { client: Uuid::nil(), call }
}

struct Running {
    storage: Storage,
    namespace: Namespace,
    runtime: Runtime,
    acknowledged: u64,
}

impl Running {
    fn start(disk: &SimulatedDisk) -> Result<Self, Error> {
        let runtime =
            Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let (storage, namespace) =
            runtime.block_on(Storage::open(&host_of(disk), Path::new(FOLDER)))?;
        let acknowledged = namespace.history().last().index;
        assert_eq!(namespace.inode_count() as u64, acknowledged);
        assert!((2..=acknowledged).all(|index| namespace.replies().get(request(index)).is_some()));
        Ok(Self { storage, namespace, acknowledged, runtime })
    }

    async fn queue(storage: &Storage, namespace: &mut Namespace) -> FsResult<u64> {
        storage.journal.make_room().await;
        let position = Position { term: 1, index: namespace.history().last().index + 1 };
        let name = FsPath::new(&format!("/{:x<90} {}.", "", position.index)).unwrap();
        let edit = Edit::new(
            0,
            Some(request(position.index)),
            namespace.plan_directory(&superuser(), &name, 0, false).unwrap().unwrap(),
        );
        storage
            .journal
            .append(position, &edit, || namespace.apply(position, &edit).unwrap())
            .map(|_| position.index)
    }

    /// Queues `count` edits together, and waits for them.
    fn edit(&mut self, count: usize) -> FsResult<()> {
        let last = (0..count).try_fold(0, |_, _| {
            self.runtime.block_on(Self::queue(&self.storage, &mut self.namespace))
        })?;
        self.runtime
            .block_on(self.storage.journal.wait_for(last))
            .map(|()| self.acknowledged = last)
    }

    /// One edit comes between the journal's new file and the image.
    fn checkpoint(&mut self) -> FsResult<()> {
        self.runtime.block_on(self.storage.checkpoint(async {
            let _ = Self::queue(&self.storage, &mut self.namespace).await;
            self.namespace.snapshot().unwrap()
        }))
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
    let (copy, mut bytes) = (disk.after_restart(), contents(disk, name));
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

/// Where each batch that has records ends.
fn batch_ends(journal: &[u8]) -> Vec<usize> {
    let length =
        |start: usize| u32::from_le_bytes(*journal[start + 4..].first_chunk().unwrap()) as usize;
    let starts = (0..journal.len())
        .filter(|&start| batch::BatchHeader::decode(start as u64, &journal[start..]).is_some());
    starts
        .filter(|&start| length(start) > 0)
        .map(|start| start + batch::HEADER + length(start))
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
                    assert!(formatted.is_none_or(|id| id == running.storage.cluster_id));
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
    let (disk, journal) = (disk_after("111"), name("journal", 1));
    let ends = batch_ends(&contents(&disk, &journal));
    for cut in ends[0]..=ends[3] + batch::HEADER {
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
        .remove(&name("image", 4))
        .unwrap();
    for journal in [name("journal", 1), name("journal", 4)] {
        for offset in 0..*batch_ends(&contents(&disk, &journal)).last().unwrap() {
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
    let [previous, newest] = [5, 7].map(|index| name("image", index));
    assert_eq!(
        names(&disk),
        [previous.clone(), newest.clone(), name("journal", 5), name("journal", 7)]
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
    let disk = disk_after("1c1c1");
    NameFolder::open(&disk.disk(), Path::new(FOLDER))
        .unwrap()
        .files
        .remove(&name("journal", 5))
        .unwrap();
    assert!(last_index(&disk).unwrap_err().contains("edit 5 cannot be read"));
}
