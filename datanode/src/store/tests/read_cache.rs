//! Replicas that are kept open.

use super::*;

fn first_byte(store: &Store) -> u8 {
    let mut byte = [0];
    view(store).0.read(0, &mut byte, &mut [0; 4]).unwrap();
    byte[0]
}

#[test]
fn a_replica_that_is_replaced_by_its_like_is_opened_again() {
    let store = open(&SimulatedDisk::new()).unwrap();
    write(&store, 1, WriteKind::New, 1).unwrap();
    assert_eq!(first_byte(&store), DATA[0]);
    store.delete(ID, GenerationStamp(1));
    while wait(store.remove_some(&store.volumes[0])) {}
    assert!(store.volumes[0].folder().unwrap().read_cache.find(block(1, 1)).is_err());

    let data = vec![!DATA[0]];
    let chunks = Chunks { checksums: Prefix::default().compute(&data).into(), data: data.into() };
    let copy = begin(&store, 1, WriteKind::Copy, 1).unwrap();
    wait(copy.write(Packet { chunks, last: true, ..packet(0, 0) })).unwrap();
    assert_eq!(first_byte(&store), !DATA[0]);
}

#[test]
fn only_so_many_stay_open_and_none_outlasts_the_next_check() {
    let store = open(&SimulatedDisk::new()).unwrap();
    let ids = [1, 2, 3].map(BlockId);
    for id in ids {
        let replica =
            wait(store.open_for_writing(&OpenWrite { block: id, ..request(1, WriteKind::New, 1) }));
        finalize(replica.unwrap(), 0, 1).unwrap();
        wait(store.read(id, GenerationStamp(1), |_| Ok(()))).unwrap();
    }
    let folder = store.volumes[0].folder().unwrap();
    let is_open = |id| folder.read_cache.find(Block { id, ..block(1, 1) }).is_ok();
    assert_eq!(ids.map(is_open), [false, true, true]);
    tend(&store);
    assert_eq!(ids.map(is_open), [false; 3]);
}
