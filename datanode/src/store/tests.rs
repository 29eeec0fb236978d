use super::*;

fn write(store: &Store, id: u64, state: ReplicaState) -> Replica {
    let block = Block { id: BlockId(id), stamp: Stamp(5), length: 3 };
    let file = store.create(block.id, block.stamp).unwrap();
    file.write(0, b"abc", &[0; 4]).unwrap();
    if state == ReplicaState::Finalized {
        store.finalize(&file, block, true).unwrap();
    }
    store.release(Replica { block, state });
    Replica { block, state }
}

#[test]
fn replicas_keep_their_state_across_a_restart_and_go_only_on_a_matching_stamp() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), true).unwrap();
    let (id, whole, partial) = (
        store.identity.id,
        write(&store, 1, ReplicaState::Finalized),
        write(&store, 2, ReplicaState::Writing),
    );
    assert_eq!(store.create(BlockId(1), Stamp(6)).err().unwrap().kind(), ErrorKind::AlreadyExists);
    drop(store);

    let store = Store::open(folder.path(), true).unwrap();
    assert_eq!(
        (store.identity.id, store.page(None)),
        (id, vec![whole, Replica { state: ReplicaState::RecoveredAtStart, ..partial }])
    );
    assert!(store.open_for_reading(BlockId(2), Stamp(5)).is_err());
    store.delete(BlockId(1), Stamp(4)).unwrap();
    store.delete(BlockId(2), Stamp(5)).unwrap();
    assert_eq!(
        (store.page(None), store.take_changes(9), store.space().unwrap().1),
        (vec![whole], (vec![whole], vec![BlockId(1), BlockId(2)]), 3)
    );
}

#[test]
fn a_copy_replaces_a_corrupt_replica_only_once_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let reopen = || Store::open(folder.path(), true).unwrap();
    let whole = write(&reopen(), 1, ReplicaState::Finalized);
    assert!(reopen().create_copy(whole.block).is_err());
    reopen().condemn(whole.block).unwrap();
    reopen().create_copy(whole.block).unwrap();
    let store = reopen();
    assert_eq!(store.page(None), [Replica { state: ReplicaState::Corrupt, ..whole }]);

    let (corrupt, copy) =
        (folder.path().join(CORRUPT).join("blk_1_5"), store.create_copy(whole.block).unwrap());
    copy.write(0, b"abc", &[0; 4]).unwrap();
    store.delete(BlockId(1), Stamp(5)).unwrap();
    assert!(corrupt.exists());
    store.finalize(&copy, whole.block, true).unwrap();
    store.release(whole);
    assert_eq!(
        (store.page(None), store.space().unwrap().1, corrupt.exists()),
        (vec![whole], 3, false)
    );

    drop(store);
    fs::write(&corrupt, "left by a crash").unwrap();
    assert_eq!((reopen().page(None), corrupt.exists()), (vec![whole], false));
}

#[test]
fn replicas_without_their_identity_are_not_adopted() {
    let folder = tempfile::tempdir().unwrap();
    write(&Store::open(folder.path(), true).unwrap(), 1, ReplicaState::Finalized);
    fs::remove_file(folder.path().join(identity::FILE_NAME)).unwrap();
    assert!(
        Store::open(folder.path(), true).err().unwrap().to_string().contains("unknown cluster")
    );
}
