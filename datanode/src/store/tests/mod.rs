//! On a disk that can lose power, or fail, at any step.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use verbline_disk::Access;
use verbline_disk::simulation::{SimulatedDisk, Trouble};
use verbline_protocol::checksum::size_for;
use verbline_protocol::{
    Block, Chunks, JournalPosition, OpenWrite, Packet, ReplicaState, VolumeFault, WriteKind,
};

use super::*;

mod read_cache;
mod volumes;

const ID: BlockId = BlockId(7);
const POSITION: JournalPosition = JournalPosition { epoch: 3, index: 4 };
const MIB: usize = 1 << 20;

static DATA: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut data = vec![0; 3 * MIB];
    fastrand::Rng::with_seed(1).fill(&mut data);
    data
});

thread_local! {
    static RUNTIME: Runtime =
        Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.with(|runtime| runtime.block_on(future))
}

fn open_with(disk: &SimulatedDisk, folders: &[&str], sync_on_close: bool) -> FsResult<Arc<Store>> {
    let settings = StoreSettings {
        folders: folders.iter().map(Into::into).collect(),
        reserved_space: 0,
        cached_replicas: 2,
        tolerated_failures: None,
        sync_on_close,
        check_interval: Duration::from_secs(1),
        hung_after: Duration::from_secs(30),
        failed_after: Duration::from_secs(600),
    };
    wait(Store::open(&disk.disk(), settings)).map(Arc::new)
}

/// Does once what each volume's upkeep does in its own time.
fn tend(store: &Store) {
    for volume in &store.volumes {
        wait(store.try_to_reopen(volume));
        wait(store.check_volume(volume));
        while wait(store.remove_some(volume)) {}
    }
}

fn open(disk: &SimulatedDisk) -> FsResult<Arc<Store>> {
    open_with(disk, &["/data"], true)
}

fn block(stamp: u64, length: usize) -> Block {
    Block { id: ID, stamp: GenerationStamp(stamp), length: length as u64 }
}

fn prefix(length: usize) -> Prefix {
    Prefix::default().followed_by(&DATA[..length])
}

fn begin(
    store: &Arc<Store>,
    stamp: u64,
    kind: WriteKind,
    block_size: usize,
) -> FsResult<ReplicaWriter> {
    wait(store.open_for_writing(&request(stamp, kind, block_size)))
}

fn request(stamp: u64, kind: WriteKind, block_size: usize) -> OpenWrite {
    OpenWrite {
        token: None,
        block: ID,
        stamp: GenerationStamp(stamp),
        block_size: block_size as u64,
        kind,
        position: POSITION,
        timeout: Duration::ZERO,
        pipeline: Vec::new(),
    }
}

fn packet(start: usize, end: usize) -> Packet {
    let data = DATA[start..end].to_vec();
    let chunks = Chunks { checksums: prefix(start).compute(&data).into(), data: data.into() };
    Packet { after: prefix(start), chunks, sync: false, last: false }
}

fn append(replica: ReplicaWriter, start: usize, end: usize, sync: bool) -> FsResult<ReplicaWriter> {
    wait(replica.write(Packet { sync, ..packet(start, end) })).map(Option::unwrap)
}

fn finalize(replica: ReplicaWriter, start: usize, end: usize) -> FsResult<()> {
    wait(replica.write(Packet { last: true, ..packet(start, end) })).map(drop)
}

fn write(store: &Arc<Store>, stamp: u64, kind: WriteKind, length: usize) -> FsResult<()> {
    finalize(begin(store, stamp, kind, length)?, 0, length)
}

/// Its file, and what readers see of it.
fn view(store: &Store) -> (replica_file::ReplicaFile, Prefix) {
    let read = store.read(ID, GenerationStamp(0), |view| {
        Ok((view.file.clone(), Prefix { length: view.block.length, tail: view.last_checksum }))
    });
    wait(read).unwrap()
}

fn files_of_block(disk: &SimulatedDisk) -> usize {
    disk.file_names().iter().filter(|name| name.starts_with("blk_")).count()
}

fn resume(length: usize) -> WriteKind {
    WriteKind::Resume { committed: GenerationStamp(1), length: length as u64 }
}

/// The replica, after checking all its bytes and checksums.
fn verified(store: &Store) -> Option<Replica> {
    let replica =
        store.replica(ID, GenerationStamp(0)).filter(|replica| replica.block.length > 0)?;
    let (file, whole) = view(store);
    let length = whole.length as usize;
    let mut data = vec![0; length];
    let mut checksums = vec![0; size_for(length)];
    file.read(0, &mut data, &mut checksums).unwrap();
    assert!(
        data == DATA[..length]
            && checksums == Prefix::default().compute(&data)
            && whole == prefix(length),
        "{replica:?} is wrong"
    );
    Some(replica)
}

fn length_on(disk: &SimulatedDisk) -> usize {
    verified(&open(disk).unwrap()).map_or(0, |replica| replica.block.length as usize)
}

fn disk_with_replica(length: usize) -> SimulatedDisk {
    let disk = SimulatedDisk::new();
    write(&open(&disk).unwrap(), 1, WriteKind::New, length).unwrap();
    disk
}

/// Writes up to each end and syncs where told to, then finalises. Returns what was made durable.
fn write_in_steps(
    store: FsResult<Arc<Store>>,
    kind: WriteKind,
    start: usize,
    steps: &[(usize, bool)],
) -> (usize, bool) {
    let mut written = start;
    let mut durable = start;
    let outcome = store.as_ref().map_err(Clone::clone).and_then(|store| {
        let mut replica = begin(store, 2, kind, DATA.len())?;
        for &(end, sync) in steps {
            replica = append(replica, written, end, sync)?;
            written = end;
            if sync {
                durable = end;
            }
        }
        finalize(replica, written, written)
    });
    // What a datanode that lives on through a failure says of its replica must be true as well.
    if let Ok(store) = store
        && store
            .replica(ID, GenerationStamp(0))
            .is_some_and(|replica| replica.state == ReplicaState::RecoveredAtStart)
    {
        assert!(store.replica(ID, GenerationStamp(0)).unwrap().block.length >= durable as u64);
    }
    (if outcome.is_ok() { written } else { durable }, outcome.is_ok())
}

fn check_durable(&(durable, is_finalized): &(usize, bool), left: &SimulatedDisk) {
    let store = open(left).unwrap();
    let found = verified(&store);
    let length = found.map_or(0, |replica| replica.block.length as usize);
    assert!(length >= durable, "{found:?} lacks some of {durable} bytes");
    assert!(
        !is_finalized
            || found == Some(Replica { block: block(2, durable), state: ReplicaState::Finalized }),
        "{found:?}"
    );
    assert!(!is_finalized || store.identity().position == POSITION);
    drop(store);
    assert_eq!(length_on(&left.after_power_cut(0)), length, "what the start found is durable");
}

/// The replicas that are to be reported as present, and as removed.
fn take(changes: &Changes) -> (Vec<Replica>, Vec<BlockId>) {
    let ChangeBatch { present, removed, .. } = changes.take(9).unwrap();
    (present, removed)
}

#[test]
fn a_failure_of_an_early_sync_fails_the_write() {
    let steps = [(MIB, false), (MIB + 100, false), (2 * MIB + 100, false)];
    let count = |steps: &[_]| {
        SimulatedDisk::new().at_every_step(
            |disk| write_in_steps(open(disk), WriteKind::New, 0, steps),
            check_durable,
        )
    };
    let without_early_sync = [(100, false), (200, false), (300, false)];
    assert!(count(&steps) > count(&without_early_sync) + 2);
}

#[test]
fn no_fault_at_any_step_of_a_write_loses_a_synced_byte() {
    let steps = [
        (100, true),
        (200, false),
        (300, true),
        (512, true),
        (700, true),
        (1024, false),
        (5000, false),
        (5001, true),
        (9000, false),
    ];
    for sync_on_close in [true, false] {
        let count = SimulatedDisk::new().at_every_step(
            |disk| {
                write_in_steps(
                    open_with(disk, &["/data"], sync_on_close),
                    WriteKind::New,
                    0,
                    &steps,
                )
            },
            check_durable,
        );
        assert!(count > 40, "{count}");
    }
}

#[test]
fn no_fault_at_any_step_of_an_append_to_a_partial_chunk_loses_a_closed_byte() {
    for start in [700, 1024, MIB - 3] {
        let steps = [(start + 1, false), (start + 30, true), (start + 2000, false)];
        disk_with_replica(start).at_every_step(
            |disk| write_in_steps(open(disk), resume(start), start, &steps),
            check_durable,
        );
    }
}

#[test]
fn no_fault_at_any_step_of_a_start_or_a_recovery_loses_a_synced_byte() {
    let disk = SimulatedDisk::new();
    let replica = begin(&open(&disk).unwrap(), 1, WriteKind::New, 9000).unwrap();
    let replica = append(replica, 0, 900, true).unwrap();
    let _open = append(replica, 900, 3000, false).unwrap();
    for seed in 0..12 {
        disk.after_power_cut(seed)
            .at_every_step(|disk| drop(open(disk)), |(), left| assert!(length_on(left) >= 900));
    }
    // The other replicas may lack some of what this one has synced.
    for length in [700, 1024, 2000, 3000] {
        let finish = |disk: &SimulatedDisk| match open(disk).and_then(|store| {
            wait(store.finish_recovery(block(2, length), GenerationStamp(1), POSITION))
        }) {
            Ok(()) => (length, true),
            Err(_) => (length.min(900), false),
        };
        disk.at_every_step(finish, check_durable);
    }
}

#[test]
fn no_fault_at_any_step_of_a_cut_loses_a_byte_of_the_block() {
    let finalized = SimulatedDisk::new();
    write(&open(&finalized).unwrap(), 3, WriteKind::New, 3000).unwrap();
    let unfinished = SimulatedDisk::new();
    let replica = begin(&open(&unfinished).unwrap(), 2, WriteKind::New, 9000).unwrap();
    let _open = append(replica, 0, 3000, true).unwrap();
    for disk in [finalized, unfinished] {
        let cut = |disk: &SimulatedDisk| {
            let outcome = open(disk).and_then(|store| {
                let reported = store
                    .replica(ID, GenerationStamp(0))
                    .ok_or_else(|| no_replica(ID, GenerationStamp(0)))?;
                wait(store.cut(reported, block(2, 700), POSITION))?;
                Ok(reported.contains(block(2, 700)))
            });
            (700, outcome == Ok(true))
        };
        disk.at_every_step(cut, check_durable);
    }
}

#[test]
fn a_replica_that_has_changed_since_its_report_is_not_cut() {
    let store = open(&disk_with_replica(900)).unwrap();
    let reported = Replica { block: block(1, 800), state: ReplicaState::Finalized };
    wait(store.cut(reported, block(1, 700), POSITION)).unwrap();
    assert_eq!(verified(&store).unwrap().block, block(1, 900));
}

#[test]
fn after_a_change_of_volumes_only_later_blocks_are_known_never_to_have_come() {
    let cluster = ClusterId(uuid::Uuid::max());
    let is_sure =
        |store: &Store, id| store.visible_replica(BlockId(id), GenerationStamp(0)) == Ok(None);
    for changed in [&["/a"][..], &["/a", "/empty"]] {
        let disk = SimulatedDisk::new();
        for _ in 0..2 {
            let store = open_with(&disk, &["/a", "/b"], true).unwrap();
            wait(store.join_cluster(cluster, Some(BlockId(5)))).unwrap();
            assert!(is_sure(&store, 1));
        }
        assert!(!is_sure(&open_with(&disk, changed, true).unwrap(), 99));
        for last_block in [10, 20] {
            let store = open_with(&disk, changed, true).unwrap();
            wait(store.join_cluster(cluster, Some(BlockId(last_block)))).unwrap();
            assert_eq!([is_sure(&store, 10), is_sure(&store, 11)], [false, true]);
        }
    }
}

#[test]
fn each_replica_is_in_the_scan_of_its_own_volume_only() {
    let store = open_with(&SimulatedDisk::new(), &["/a", "/b"], true).unwrap();
    write(&store, 1, WriteKind::New, 3).unwrap();
    let own = store.catalog.lock().get(ID).unwrap().volume;
    assert_eq!(store.page_of_volume(own, None), (store.page(None), Some(ID)));
    assert_eq!(store.page_of_volume(1 - own, None), (vec![], Some(ID)));
    assert_eq!(store.page_of_volume(own, Some(ID)), (vec![], None));
}

#[test]
fn a_copy_replaces_a_bad_replica_only_once_it_is_whole() {
    let disk = disk_with_replica(700);
    assert_eq!(
        write(&open(&disk).unwrap(), 1, WriteKind::Copy, 700).unwrap_err().kind(),
        ErrorKind::AlreadyExists
    );
    wait(open(&disk).unwrap().mark_corrupt(block(1, 700)));
    disk.at_every_step(
        |disk| open(disk).and_then(|store| write(&store, 2, WriteKind::Copy, 1500)).is_ok(),
        |&is_copied, left| {
            let store = open(left).unwrap();
            let [old, new] =
                [(block(1, 700), ReplicaState::Corrupt), (block(2, 1500), ReplicaState::Finalized)]
                    .map(|(block, state)| Some(Replica { block, state }));
            assert!(verified(&store) == new || verified(&store) == old && !is_copied);
            tend(&store);
            assert_eq!(files_of_block(left), 1);
        },
    );
}

#[test]
fn a_replica_closed_without_a_sync_is_durable_after_one() {
    let disk = SimulatedDisk::new();
    let store = open_with(&disk, &["/data"], false).unwrap();
    write(&store, 1, WriteKind::New, 700).unwrap();
    assert_eq!(length_on(&disk.after_power_cut(0)), 0);
    wait(store.sync(ID, GenerationStamp(1))).unwrap();
    assert_eq!(length_on(&disk.after_power_cut(0)), 700);
}

#[test]
fn a_killed_datanode_keeps_every_written_byte_across_sections_and_repeated_packets() {
    let disk = SimulatedDisk::new();
    let mut replica = begin(&open(&disk).unwrap(), 1, WriteKind::New, DATA.len()).unwrap();
    for (start, end) in [
        (0, 5),
        (0, 3),
        (3, MIB),
        (MIB - 9, MIB + 1),
        (MIB + 1, 2 * MIB + 1),
        (2 * MIB + 1, 2 * MIB + 700),
    ] {
        replica = append(replica, start, end, false).unwrap();
        assert_eq!(length_on(&disk.after_restart()), end.max(5));
    }
    let end = replica.stored().length as usize;
    let stray = Packet { after: Prefix { tail: 1, ..replica.stored() }, ..packet(end, end + 1) };
    assert_eq!(wait(replica.write(stray)).err().unwrap().kind(), ErrorKind::Corrupt);
}

#[test]
fn readers_see_one_moment_of_a_growing_replica_and_the_namenode_hears_its_end() {
    let store = open(&disk_with_replica(700)).unwrap();
    let replica = append(begin(&store, 2, resume(700), 9000).unwrap(), 700, 900, false).unwrap();
    let seen = || view(&store).1;
    assert_eq!(seen(), prefix(700));
    assert_eq!(store.page(None), [Replica { block: block(2, 700), state: ReplicaState::Writing }]);
    for (stamp, length, expected) in [(1, 900, 700), (2, 800, 800), (2, 750, 800)] {
        store.make_visible(ID, GenerationStamp(stamp), prefix(length));
        assert_eq!(seen(), prefix(expected));
    }
    let changes = store.watch_changes();
    store.delete(ID, GenerationStamp(2));
    tend(&store);
    drop(replica);
    assert_eq!(take(&changes).0, [Replica { block: block(2, 900), state: ReplicaState::Writing }]);
}

#[test]
fn a_damaged_last_chunk_is_not_appended_to() {
    let store = open(&disk_with_replica(700)).unwrap();
    let entry = store.catalog.lock().get(ID).unwrap();
    store.volumes[0]
        .folder()
        .unwrap()
        .open_replica(entry.name(), Access::Update)
        .unwrap()
        .write(699, &[!DATA[699]], &prefix(700).tail.to_be_bytes())
        .unwrap();
    assert_eq!(begin(&store, 2, resume(700), 9000).err().unwrap().kind(), ErrorKind::Corrupt);
    assert_eq!(store.page(None)[0].state, ReplicaState::Corrupt);
}

#[test]
fn a_write_ends_when_its_volume_fails_although_its_file_is_still_open() {
    let store = open(&SimulatedDisk::new()).unwrap();
    let replica = begin(&store, 1, WriteKind::New, 9000).unwrap();
    let changes = store.watch_changes();
    store.volumes[0].folder().unwrap().folder.remove(identity::FILE_NAME).unwrap();
    tend(&store);
    assert_eq!(store.usage().failed_volumes, 1);
    assert!(append(replica, 0, 9, false).err().unwrap().to_string().contains("/data has failed"));
    assert_eq!((take(&changes), store.broken.is_cancelled()), ((vec![], vec![ID]), true));
}

#[test]
fn a_replica_goes_only_on_a_matching_stamp() {
    let store = open(&disk_with_replica(3)).unwrap();
    assert_eq!(begin(&store, 2, WriteKind::New, 9).err().unwrap().kind(), ErrorKind::AlreadyExists);
    let changes = store.watch_changes();
    store.delete(ID, GenerationStamp(2));
    tend(&store);
    assert_eq!((take(&changes), store.usage().used), ((store.page(None), vec![ID]), 3));
    store.delete(ID, GenerationStamp(1));
    tend(&store);
    assert_eq!((take(&changes), store.usage().used), ((vec![], vec![ID]), 0));
}

#[test]
fn volumes_of_unknown_or_different_datanodes_are_refused() {
    let disk = disk_with_replica(3);
    let id = open(&disk).unwrap().id;
    assert_eq!(open_with(&disk, &["/new", "/data"], true).unwrap().id, id);
    open_with(&disk, &["/other"], true).unwrap();
    assert!(
        open_with(&disk, &["/data", "/other"], true)
            .err()
            .unwrap()
            .to_string()
            .contains("different datanodes")
    );
    open(&disk).unwrap().volumes[0].folder().unwrap().folder.remove(identity::FILE_NAME).unwrap();
    assert!(open(&disk).err().unwrap().to_string().contains("unknown cluster"));
    let store = open_with(&disk, &["/data", "/new"], true).unwrap();
    assert_eq!(
        (
            store.usage().failed_volumes,
            store.visible_replica(ID, GenerationStamp(0)).unwrap_err().kind()
        ),
        (1, ErrorKind::Unavailable)
    );
}

#[test]
fn a_write_can_go_on_from_whatever_a_power_cut_has_left_of_its_replica() {
    let disk = SimulatedDisk::new();
    let _open = begin(&open(&disk).unwrap(), 1, WriteKind::New, 9000).unwrap();
    let stores = (0..40).map(|seed| open(&disk.after_power_cut(seed)).unwrap());
    let with_replica: Vec<_> = stores.filter(|store| store.volume_of(ID).is_some()).collect();
    assert!(with_replica.len() > 5);
    for store in with_replica {
        write(&store, 2, resume(0), 700).unwrap();
    }
}
