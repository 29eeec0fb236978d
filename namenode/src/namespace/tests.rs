use prost::Message;
use uuid::Uuid;
use verbline_protocol::{Lease, NewFile, Position, RequestId};

use super::plan::Plan;
use super::*;
use crate::edit::{self, Action, Edit};

/// A namespace that keeps its encoded edits, as the journal would.
struct Recorded {
    namespace: Namespace,
    journal: Vec<Vec<u8>>,
    freed: Vec<BlockId>,
}

fn path(text: &str) -> FsPath {
    FsPath::new(text).unwrap()
}

fn position(index: usize) -> Position {
    Position { term: 1, index: index as u64 }
}

impl Recorded {
    fn new() -> Self {
        let mut recorded =
            Self { namespace: Namespace::default(), journal: Vec::new(), freed: Vec::new() };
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
        let edit = Edit::new(
            Some(RequestId { client: Uuid::nil(), call: self.journal.len() as u64 }),
            action,
        );
        self.journal.push(edit.encode_to_vec());
        let applied = self.namespace.apply(position(self.journal.len()), &edit).unwrap();
        self.freed.extend(applied.freed);
        Ok(Some(applied.inode))
    }

    fn create(&mut self, name: &str, overwrite: bool) -> Result<Lease, ErrorKind> {
        let new = NewFile {
            holder: "w".into(),
            mode: 0o644,
            replication: 3,
            block_size: 1024,
            overwrite,
            parents: true,
        };
        let file = self.run(|namespace| namespace.plan_file(&path(name), "alice", &new))?.unwrap();
        Ok(Lease { file, holder: new.holder })
    }

    fn add_block(&mut self, lease: &Lease, previous: Option<Block>) -> Result<Block, ErrorKind> {
        self.run(|namespace| namespace.plan_add_block(lease, previous))?;
        Ok(Block { length: 100, ..self.namespace.leased(lease).unwrap().pending().unwrap() })
    }

    fn write(&mut self, name: &str, overwrite: bool) -> Result<Block, ErrorKind> {
        let lease = self.create(name, overwrite)?;
        let block = self.add_block(&lease, None)?;
        self.run(|namespace| namespace.plan_complete(&lease, Some(block))).map(|_| block)
    }

    fn rename(&mut self, from: &str, to: &str, overwrite: bool) -> Result<(), ErrorKind> {
        self.run(|namespace| namespace.plan_rename(&path(from), &path(to), overwrite)).map(drop)
    }

    fn delete(&mut self, name: &str, recursive: bool) -> Result<(), ErrorKind> {
        self.run(|namespace| namespace.plan_delete(&path(name), recursive)).map(drop)
    }

    fn mkdir(&mut self, name: &str, parents: bool) -> Result<(), ErrorKind> {
        self.run(|namespace| namespace.plan_directory(&path(name), "alice", 0o700, parents))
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
        (fs.create("/open", true).map(drop), AnotherWriter),
        (fs.rename("/d", "/d/in", false), OwnSubtree),
        (fs.rename("/", "/x", false), OwnSubtree),
        (fs.rename("/x", "/y", false), NotFound),
        (fs.rename("/d/f", "/x/y", false), NotFound),
        (fs.rename("/d/f", "/d/f/x", false), NotDirectory),
        (fs.rename("/d/f", "/e", false), AlreadyExists),
        (fs.rename("/d/f", "/e", true), IsDirectory),
        (fs.rename("/d/f", "/open", true), AnotherWriter),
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
            .status(&path(name))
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
        (&fs.namespace.file(lease.file).unwrap().blocks, fs.freed),
        (&vec![first, second], vec![abandoned.id])
    );
}

#[test]
fn listings_are_paged_by_name() {
    let mut fs = Recorded::new();
    for name in ["/c", "/a", "/b"] {
        fs.mkdir(name, false).unwrap();
    }
    let page = |after| {
        fs.namespace.list(&path("/"), after, 2).map(|page| {
            (page.entries.into_iter().map(|entry| entry.name).collect::<String>(), page.has_more)
        })
    };
    assert_eq!([page(""), page("b")], [Ok(("ab".into(), true)), Ok(("c".into(), false))]);
}

#[test]
fn replies_expire_by_edit_time() {
    let mut replies = Replies::default();
    let request = |call| RequestId { client: Uuid::nil(), call };
    for (call, time_ms) in [(1, 1000), (2, 500), (3, 2000), (4, 602_000)] {
        replies.remember(time_ms, request(call), InodeId(call));
    }
    assert_eq!(
        [1, 2, 3, 4].map(|call| replies.get(request(call)).is_some()),
        [false, false, true, true]
    );
}

#[test]
fn replaying_random_edits_gives_the_same_state_and_strands_nothing() {
    for seed in 0..50 {
        let (mut fs, mut random) = (Recorded::new(), fastrand::Rng::with_seed(seed));
        let mut written = 0;
        for _ in 0..300 {
            let mut name = || {
                (0..random.usize(1..4))
                    .map(|_| ["/a", "/b", "/c"][random.usize(..3)])
                    .collect::<String>()
            };
            let (name, other, flag) = (name(), name(), random.bool());
            // Many are refused, which must change nothing.
            let _ = match random.u8(..4) {
                0 => fs.write(&name, flag).map(|_| written += 1),
                1 => fs.mkdir(&name, flag),
                2 => fs.rename(&name, &other, flag),
                _ => fs.delete(&name, flag),
            };
        }
        let mut replayed = Namespace::default();
        for (index, bytes) in fs.journal.iter().enumerate() {
            replayed.apply(position(index + 1), &Edit::decode(&bytes[..]).unwrap()).unwrap();
        }
        assert_eq!(replayed, fs.namespace, "seed {seed}");
        for name in ["/a", "/b", "/c"] {
            assert!(matches!(fs.delete(name, true), Ok(()) | Err(ErrorKind::NotFound)));
        }
        assert_eq!(
            (fs.namespace.inode_count(), fs.namespace.block_count(), fs.freed.len()),
            (1, 0, written),
            "seed {seed}"
        );
    }
}
