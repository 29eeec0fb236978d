//! Long work that goes in slices, while the namespace changes between them.

use super::*;

const FILES: usize = 5 * SLICE;

fn bob() -> Subject {
    Subject { name: "bob".into(), is_superuser: false, ..superuser() }
}

fn give_to_bob(fs: &mut Recorded, name: &str) {
    fs.set(name, Attributes { owner: Some("bob".into()), ..Attributes::default() }).unwrap();
}

/// `/home/tree` has the directories `a`, `m` and `z`, each with many files. Bob may delete it.
fn with_tree() -> Recorded {
    let mut fs = Recorded::new();
    for directory in ["a", "m", "z"] {
        for index in 0..FILES {
            fs.write(&format!("/home/tree/{directory}/{index}"), false).unwrap();
        }
        give_to_bob(&mut fs, &format!("/home/tree/{directory}"));
    }
    give_to_bob(&mut fs, "/home/tree");
    give_to_bob(&mut fs, "/home");
    fs
}

#[test]
fn a_large_tree_is_gone_at_once_and_freed_in_slices() {
    let mut fs = with_tree();
    let closed = InodeId(fs.namespace.status(&superuser(), &path("/home/tree/a/1")).unwrap().inode);
    let lease = fs.create("/home/tree/a/0-open", false).unwrap();
    let last = fs.add_block(&lease, None).unwrap();
    fs.leaves_debris = true;
    fs.delete("/home/tree", true).unwrap();

    assert!(fs.namespace.inode_count() > 2 * FILES && fs.namespace.snapshot().is_none());
    let by_inode = fs.namespace.check_readable(&superuser(), closed);
    assert_eq!(by_inode.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(fs.add_block(&lease, Some(last)), Err(ErrorKind::LeaseLost));
    assert!(fs.namespace.writers().is_empty());
    fs.write("/home/tree/a/1", false).unwrap();
    assert!(fs.namespace.clear_debris().len() <= SLICE);

    fs.clear_debris();
    assert_eq!((fs.namespace.inode_count(), fs.namespace.block_count()), (5, 1));
    assert_eq!(fs.replayed_onto(Namespace::default()), fs.namespace);
}

#[test]
fn a_count_has_all_or_nothing_of_a_directory_that_is_deleted_meanwhile() {
    let top = path("/home");
    let mut totals = std::collections::BTreeSet::new();
    for slices_before in 0..3 * FILES / SLICE {
        let mut fs = with_tree();
        fs.leaves_debris = true;
        let mut walk = fs.namespace.begin_summary(&bob(), &top).unwrap();
        for slice in 0.. {
            if slice == slices_before {
                fs.delete("/home/tree/m", true).unwrap();
            }
            if let Some(summary) = fs.namespace.summarize(&mut walk, &bob(), &top).unwrap() {
                assert!(slice >= 2 * FILES / SLICE - 1);
                totals.insert(summary.files as usize);
                break;
            }
        }
    }
    assert_eq!(totals, [2 * FILES, 3 * FILES].into());
}

#[test]
fn a_deletion_is_refused_for_what_changes_behind_its_check() {
    let changes: [fn(&mut Recorded); 3] = [
        |fs| fs.mkdir("/home/tree/a/alices/own", true).unwrap(),
        |fs| fs.rename("/locked", "/home/tree/a/locked", false).unwrap(),
        |fs| {
            let mode = Some(0o500);
            fs.set("/home/tree/a", Attributes { mode, ..Attributes::default() }).unwrap()
        },
    ];
    let tree = path("/home/tree");
    for change in changes {
        let mut fs = with_tree();
        fs.mkdir("/locked/open/deep", true).unwrap();
        give_to_bob(&mut fs, "/locked");
        assert_eq!(check_delete(&fs.namespace, &bob(), &tree), Ok(()));
        let mut check = DeleteCheck::default();
        let mut advance = |fs: &Recorded| check.advance(&fs.namespace, &fs.recent, &bob(), &tree);
        for _ in 0..2 * FILES / SLICE {
            assert_eq!(advance(&fs), Ok(false));
        }
        change(&mut fs);
        let verdict = std::iter::repeat_with(|| advance(&fs)).find(|slice| *slice != Ok(false));
        assert_eq!(verdict.unwrap().unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
}
