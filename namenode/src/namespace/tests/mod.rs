mod memory;
mod model;
mod permissions;
mod slices;

use prost::Message;
use uuid::Uuid;
use verbline_protocol::{Attributes, JournalPosition, Lease, NewFile, RequestId, Summary};

use super::items::Item;
use super::*;
use crate::edit::{self, Action, Edit};

const BLOCK_SIZE: u64 = 1024;
const PIPELINE: [DatanodeId; 2] = [DatanodeId(Uuid::from_u128(1)), DatanodeId(Uuid::from_u128(2))];

pub(crate) fn superuser() -> Subject {
    Subject { name: "alice".into(), groups: Arc::default(), is_superuser: true, heeds_modes: true }
}

fn new_file(overwrite: bool) -> NewFile {
    NewFile {
        holder: "w".into(),
        mode: 0o644,
        replication: 3,
        block_size: BLOCK_SIZE,
        overwrite,
        parents: true,
    }
}

fn restored(snapshot: &Snapshot) -> Namespace {
    let mut restorer = Restorer::default();
    snapshot.items().for_each(|item| {
        restorer.add_item(Item::decode(&item.encode_to_vec()[..]).unwrap()).unwrap()
    });
    restorer.finish().unwrap()
}

fn summarize(namespace: &Namespace, caller: &Subject, path: &FsPath) -> FsResult<Summary> {
    let mut walk = namespace.begin_summary(caller, path)?;
    loop {
        if let Some(summary) = namespace.summarize(&mut walk, caller, path)? {
            return Ok(summary);
        }
    }
}

fn check_delete(namespace: &Namespace, caller: &Subject, path: &FsPath) -> FsResult<()> {
    namespace.plan_delete(caller, path, true)?;
    let mut check = DeleteCheck::default();
    while !check.advance(namespace, &RecentChanges::default(), caller, path)? {}
    Ok(())
}

/// A namespace that keeps its encoded edits, as the journal would.
#[derive(Default)]
struct Recorded {
    namespace: Namespace,
    journal: Vec<Vec<u8>>,
    freed: Vec<BlockId>,
    recent: RecentChanges,
    leaves_debris: bool,
}

fn path(text: &str) -> FsPath {
    FsPath::new(text).unwrap()
}

fn position(index: usize) -> JournalPosition {
    JournalPosition { epoch: 1, index: index as u64 }
}

impl Recorded {
    fn new() -> Self {
        let mut recorded = Self::default();
        recorded
            .run(|_| {
                Ok(Some(Action::MakeRoot(edit::MakeRoot {
                    owner: "root".into(),
                    group: "staff".into(),
                })))
            })
            .unwrap();
        recorded
    }

    fn run(&mut self, plan: impl FnOnce(&Namespace) -> Plan) -> Result<Option<InodeId>, ErrorKind> {
        let Some(action) = plan(&self.namespace).map_err(|error| error.kind())? else {
            return Ok(None);
        };
        // Time passes quickly, so that replies expire.
        let call = self.journal.len() as u64;
        let request = RequestId { client: Uuid::from_u128((call % 3).into()), call };
        let edit = Edit::new(call * 7000, Some(request), action);
        self.journal.push(edit.encode_to_vec());
        let (inode, effects) = self.namespace.apply(position(self.journal.len()), &edit).unwrap();
        self.freed.extend(effects.freed);
        self.recent.note(&edit, inode);
        if !self.leaves_debris {
            self.clear_debris();
        }
        Ok(Some(inode))
    }

    fn clear_debris(&mut self) {
        while self.namespace.has_debris() {
            self.freed.extend(self.namespace.clear_debris());
        }
    }

    fn added_blocks(&self) -> Vec<BlockId> {
        let edits = self.journal.iter().map(|bytes| Edit::decode(&bytes[..]).unwrap());
        let added = edits.filter_map(|edit| match edit.action {
            Some(Action::AddBlock(added)) => Some(BlockId(added.block)),
            _ => None,
        });
        added.collect()
    }

    fn create(&mut self, name: &str, overwrite: bool) -> Result<Lease, ErrorKind> {
        let new = new_file(overwrite);
        let file =
            self.run(|namespace| namespace.plan_file(&superuser(), &path(name), &new))?.unwrap();
        Ok(Lease { file, holder: new.holder })
    }

    fn add_block(&mut self, lease: &Lease, previous: Option<Block>) -> Result<Block, ErrorKind> {
        self.run(|namespace| namespace.plan_add_block(lease, previous, |_| Ok(PIPELINE.into())))?;
        Ok(Block { length: 100, ..self.namespace.pending(lease.file).unwrap().block })
    }

    fn write(&mut self, name: &str, overwrite: bool) -> Result<Block, ErrorKind> {
        let lease = self.create(name, overwrite)?;
        let block = self.add_block(&lease, None)?;
        self.run(|namespace| namespace.plan_complete(&lease, Some(block))).map(|_| block)
    }

    fn rename(&mut self, from: &str, to: &str, overwrite: bool) -> Result<(), ErrorKind> {
        self.run(|namespace| namespace.plan_rename(&superuser(), &path(from), &path(to), overwrite))
            .map(drop)
    }

    fn delete(&mut self, name: &str, recursive: bool) -> Result<(), ErrorKind> {
        self.run(|namespace| namespace.plan_delete(&superuser(), &path(name), recursive)).map(drop)
    }

    fn set(&mut self, name: &str, new: Attributes) -> Result<(), ErrorKind> {
        self.run(|namespace| namespace.plan_attributes(&superuser(), &path(name), &new)).map(drop)
    }

    fn replayed_onto(&self, mut namespace: Namespace) -> Namespace {
        for (index, bytes) in
            self.journal.iter().enumerate().skip(namespace.history().last().index as usize)
        {
            namespace.apply(position(index + 1), &Edit::decode(&bytes[..]).unwrap()).unwrap();
            while namespace.has_debris() {
                namespace.clear_debris();
            }
        }
        namespace
    }

    fn mkdir(&mut self, name: &str, parents: bool) -> Result<(), ErrorKind> {
        self.run(|namespace| namespace.plan_directory(&superuser(), &path(name), 0o700, parents))
            .map(drop)
    }
}

#[test]
fn each_refusal_has_its_own_kind() {
    use ErrorKind::*;
    let mut fs = Recorded::new();
    fs.write("/d/f", false).unwrap();
    fs.create("/open", false).unwrap();
    fs.mkdir("/e", false).unwrap();
    let edits = fs.journal.len();
    for (result, expected) in [
        (fs.mkdir("/d", false), AlreadyExists),
        (fs.mkdir("/d/f", true), AlreadyExists),
        (fs.mkdir("/x/y", false), NotFound),
        (fs.mkdir("/d/f/x/y", true), NotDirectory),
        (fs.create("/d/f", false).map(drop), AlreadyExists),
        (fs.create("/d", true).map(drop), IsDirectory),
        (fs.create("/", true).map(drop), IsDirectory),
        (fs.create("/open", false).map(drop), AnotherWriter),
        (fs.rename("/d", "/d/in", false), OwnSubtree),
        (fs.rename("/", "/x", false), OwnSubtree),
        (fs.rename("/x", "/y", false), NotFound),
        (fs.rename("/d/f", "/x/y", false), NotFound),
        (fs.rename("/d/f", "/d/f/x", false), NotDirectory),
        (fs.rename("/d/f", "/e", false), AlreadyExists),
        (fs.rename("/d/f", "/e", true), IsDirectory),
        (fs.rename("/e", "/d/f", true), NotDirectory),
        (fs.rename("/e", "/d", true), NotEmpty),
        (fs.delete("/d", false), NotEmpty),
        (fs.delete("/", true), PermissionDenied),
    ] {
        assert_eq!(result, Err(expected));
    }
    assert_eq!(
        (fs.mkdir("/d", true), fs.rename("/d/f", "/d/f", true), fs.journal.len()),
        (Ok(()), Ok(()), edits)
    );
}

#[test]
fn a_new_file_has_its_makers_name_and_its_parents_group() {
    let mut fs = Recorded::new();
    fs.write("/a/b/f", false).unwrap();
    let facts = |name| {
        fs.namespace
            .status(&superuser(), &path(name))
            .map(|status| (status.owner, status.group, status.mode, status.length))
            .unwrap()
    };
    assert_eq!(facts("/a/b/f"), ("alice".into(), "staff".into(), 0o644, 100));
    assert_eq!(facts("/a"), ("alice".into(), "staff".into(), 0o755, 0));
}

#[test]
fn an_open_file_survives_a_rename_but_not_a_delete() {
    let mut fs = Recorded::new();
    let lease = fs.create("/d/f", false).unwrap();
    let first = fs.add_block(&lease, None).unwrap();
    fs.rename("/d", "/e", false).unwrap();
    let second = fs.add_block(&lease, Some(first)).unwrap();
    assert_eq!(
        fs.add_block(&Lease { holder: "other".into(), ..lease }, Some(second)),
        Err(ErrorKind::LeaseLost)
    );
    fs.delete("/e", true).unwrap();
    assert_eq!(fs.add_block(&lease, Some(second)), Err(ErrorKind::LeaseLost));
    fs.freed.sort();
    assert_eq!(
        (fs.freed, fs.namespace.block_count(), fs.namespace.inode_count()),
        (vec![first.id, second.id], 0, 1)
    );
}

#[test]
fn adding_abandoning_and_completing_may_be_repeated() {
    let mut fs = Recorded::new();
    let lease = fs.create("/f", false).unwrap();
    let first = fs.add_block(&lease, None).unwrap();
    assert_eq!(fs.add_block(&lease, None), Ok(first));
    assert_eq!(
        fs.add_block(&lease, Some(Block { length: 1025, ..first })),
        Err(ErrorKind::InvalidArgument)
    );
    let abandoned = fs.add_block(&lease, Some(first)).unwrap();
    assert_eq!(fs.add_block(&lease, None), Err(ErrorKind::InvalidArgument));
    fs.run(|namespace| namespace.plan_abandon_block(&lease, abandoned.id)).unwrap();
    let second = fs.add_block(&lease, Some(first)).unwrap();
    assert_eq!(fs.run(|namespace| namespace.plan_abandon_block(&lease, abandoned.id)), Ok(None));
    for expected in [Some(lease.file), None] {
        assert_eq!(fs.run(|namespace| namespace.plan_complete(&lease, Some(second))), Ok(expected));
    }
    assert_eq!(
        (&fs.namespace.file(lease.file).unwrap().blocks, &fs.freed),
        (&vec![first, second], &vec![abandoned.id])
    );

    let next = Lease { holder: "next #secret".into(), ..lease };
    fs.run(|namespace| namespace.plan_append(&superuser(), &path("/f"), &next.holder)).unwrap();
    fs.run(|namespace| namespace.plan_reopen_block(&next, second, |_| Some(PIPELINE.into())))
        .unwrap();
    assert_eq!(fs.run(|namespace| namespace.plan_complete(&lease, Some(second))), Ok(None));
    assert_eq!(
        fs.namespace.plan_append(&superuser(), &path("/f"), "w").unwrap_err().to_string(),
        "/f is being written by next"
    );
}

#[test]
fn only_the_newest_recovery_commits_and_the_old_writer_is_refused() {
    let mut fs = Recorded::new();
    let lease = fs.create("/f", false).unwrap();
    let block = fs.add_block(&lease, None).unwrap();
    let [older, newer] = [(); 2].map(|()| {
        fs.run(|namespace| Ok(namespace.plan_recovery(&lease))).unwrap();
        Block { stamp: fs.namespace.last_stamp(), ..block }
    });
    let namespace = restored(&fs.namespace.snapshot().unwrap());
    for plan in [
        namespace.plan_complete(&lease, Some(block)),
        namespace.plan_issue_stamp(&lease, block.id),
        namespace.plan_commit_length(&lease, block),
        namespace.plan_commit_pipeline(&lease, newer, &PIPELINE),
    ] {
        assert_eq!(plan.unwrap_err().kind(), ErrorKind::LeaseLost);
    }
    assert_eq!(
        [older, newer].map(|last| namespace.plan_recovered(lease.file, last.stamp, last).is_some()),
        [false, true]
    );
}

#[test]
fn a_block_keeps_its_synced_length_and_its_pipeline_only_shrinks() {
    let mut fs = Recorded::new();
    let lease = fs.create("/f", false).unwrap();
    let block = fs.add_block(&lease, None).unwrap();
    fs.run(|namespace| namespace.plan_commit_length(&lease, block)).unwrap();
    let [late, restamped] = [(); 2].map(|()| {
        fs.run(|namespace| namespace.plan_issue_stamp(&lease, block.id)).unwrap();
        Block { stamp: fs.namespace.last_stamp(), ..block }
    });
    for expected in [Some(lease.file), None] {
        assert_eq!(
            fs.run(|namespace| namespace.plan_commit_pipeline(&lease, restamped, &PIPELINE[1..])),
            Ok(expected)
        );
    }
    fs.run(|namespace| namespace.plan_issue_stamp(&lease, block.id)).unwrap();
    let namespace = &fs.namespace;
    for plan in [
        namespace.plan_commit_pipeline(&lease, late, &PIPELINE[1..]),
        namespace.plan_commit_pipeline(
            &lease,
            Block { stamp: namespace.last_stamp(), ..block },
            &PIPELINE,
        ),
        namespace.plan_abandon_block(&lease, block.id),
        namespace.plan_complete(&lease, Some(block)),
        namespace.plan_complete(&lease, Some(Block { length: 99, ..restamped })),
    ] {
        assert_eq!(plan.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn replies_last_ten_minutes_of_edit_time_even_if_the_clock_steps_back() {
    let mut replies = Replies::default();
    let request = |call| RequestId { client: Uuid::nil(), call };
    for (call, time_ms) in [(2, 1000), (1, 120_000), (4, 120_001), (3, 500)] {
        replies.remember(time_ms, request(call), InodeId(call));
    }
    let mut kept_at = |time_ms| {
        replies.expire(time_ms);
        (1..=4).filter_map(|call| Some(replies.get(request(call))?.0)).collect::<Vec<_>>()
    };
    assert_eq!(
        [kept_at(720_000), kept_at(720_001), kept_at(840_001)],
        [vec![1, 2, 3, 4], vec![3, 4], vec![]]
    );
    replies.remember(u64::MAX, request(1), InodeId(1));
    for (time_ms, is_kept) in [(960_000, true), (1_560_000, true), (1_560_001, false)] {
        replies.expire(time_ms);
        assert_eq!(replies.get(request(1)).is_some(), is_kept);
    }
}
