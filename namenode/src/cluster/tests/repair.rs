//! Copies and trims, on a virtual clock.

use super::*;

fn copies(orders: &[Orders]) -> Vec<(u64, usize)> {
    orders
        .iter()
        .flat_map(|orders| &orders.copy)
        .map(|(block, pipeline)| (block.id.0, pipeline.len()))
        .collect()
}

pub(super) fn deletions(orders: &[Orders]) -> Vec<Vec<u64>> {
    orders.iter().map(|orders| orders.delete.iter().map(|(block, _)| block.0).collect()).collect()
}

#[test]
fn the_most_endangered_block_is_copied_first_and_only_once() {
    let mut started = Started::new();
    let source = started.join(1, 1, &[block(2), block(3)]);
    started.join(2, 1, &[block(2)]);
    let alive = [source, started.join(3, 1, &[]), started.join(4, 1, &[])];
    assert_eq!(
        copies(&started.repair_after(1, &alive)),
        [],
        "more datanodes may be on their way back"
    );
    assert_eq!(copies(&started.repair_after(60, &alive)), [(3, 2), (2, 1)]);
    assert_eq!(copies(&started.repair_after(3, &alive)), []);

    let failure =
        BlockReport { sequence: 2, failed_copies: vec![BlockId(3)], ..BlockReport::default() };
    started.cluster.take_report(source, &failure, &started.namespace).unwrap();
    assert_eq!(
        copies(&started.repair_after(3, &alive)),
        [(3, 1)],
        "one bad target must not hold up another"
    );
}

#[test]
fn a_stale_datanode_is_waited_for_a_dead_one_replaced_and_the_excess_trimmed_once() {
    let mut started = Started::new();
    let all = [1, 2, 3, 4].map(|number| {
        started.join(number, 1, &[block(2), block(3)][..if number == 1 { 0 } else { 2 }])
    });
    assert_eq!(copies(&started.repair_after(100, &all[..3])), []);
    assert_eq!(copies(&started.repair_after(600, &all[..3])).len(), 2);
    started.report(all[0], 2, &[block(2), block(3)], false).unwrap();
    assert_eq!(started.trims_after(3, &all[..3]).concat(), []);

    let trimmed = started.trims_after(3, &all);
    assert_eq!((trimmed.concat().len(), started.holders(2), started.holders(3)), (2, 3, 3));
    // News of a replica that awaits deletion must not make another look needless.
    let loser = trimmed.iter().position(|blocks| blocks.contains(&2)).unwrap();
    started.report(all[loser], if loser == 0 { 3 } else { 2 }, &[block(2)], false).unwrap();
    assert_eq!(started.trims_after(3, &all).concat(), []);
}

#[test]
fn a_trim_is_not_sent_if_a_kept_replica_has_since_fallen_silent_or_gone_bad() {
    for goes_bad in [false, true] {
        let mut started = Started::new();
        let all = [1, 2, 3, 4].map(|number| started.join(number, 1, &[block(2), block(3)]));
        started.repair_after(10, &all);
        let is_kept = |registration: &Registration| {
            started.cluster.datanodes[&registration.datanode].proposed_trims.is_empty()
        };
        let kept = all.into_iter().find(is_kept).unwrap();
        if goes_bad {
            started.report_as(kept, 2, block(2), ReplicaState::Corrupt);
            started.report_as(kept, 3, block(3), ReplicaState::Corrupt);
        }
        let others: Vec<_> = all.into_iter().filter(|&other| other != kept).collect();
        for seconds in [3, 3, 60, 3] {
            assert_eq!(deletions(&started.repair_after(seconds, &others)).concat(), []);
        }
    }
}

#[test]
fn a_trim_is_proposed_again_if_a_holder_was_stale_only_between_two_rounds() {
    let mut started = Started::new();
    let all = [1, 2, 3, 4].map(|number| started.join(number, 1, &[block(2), block(3)]));
    started.repair_after(10, &all);
    // Each finds the others stale.
    for registration in all {
        started.now += Duration::from_secs(60);
        started.orders(registration);
    }
    for _ in 0..5 {
        started.repair_after(3, &all);
    }
    assert_eq!((started.holders(2), started.holders(3)), (3, 3));
}

#[test]
fn nothing_is_trimmed_until_a_survivor_has_passed_its_check() {
    let mut started = Started::new();
    started.passes_checks = false;
    let all = [1, 2, 3, 4].map(|number| started.join(number, 1, &[block(2), block(3)]));
    let mut checks = Vec::new();
    for seconds in [10, 3, 3, 3] {
        let orders = started.repair_after(seconds, &all);
        assert_eq!(deletions(&orders).concat(), []);
        for (registration, orders) in all.iter().zip(orders) {
            checks.extend(orders.check.into_iter().map(|block| (*registration, block)));
        }
    }
    assert_eq!(checks.len(), 2, "one survivor of each block is asked, once");
    let (survivor, checked) = checks[0];
    let report = BlockReport { sequence: 2, sound: vec![checked], ..BlockReport::default() };
    started.cluster.take_report(survivor, &report, &started.namespace).unwrap();
    assert_eq!(deletions(&started.repair_after(3, &all)).concat(), [checked.id.0]);

    started.passes_checks = true;
    let later =
        [600, 3, 3, 3].map(|seconds| deletions(&started.repair_after(seconds, &all)).concat());
    assert_eq!(later.concat(), [checks[1].1.id.0], "an unanswered check is ordered again");
}

#[test]
fn a_replica_that_contains_its_block_counts_and_is_cut_before_it_is_copied() {
    let later = Block { stamp: GenerationStamp(3), length: 150, ..block(2) };
    let longer = Block { length: 150, ..block(2) };
    for (found, state) in
        [(later, ReplicaState::Finalized), (longer, ReplicaState::RecoveredAtStart)]
    {
        let mut started = Started::new();
        let all = [1, 2, 3].map(|number| started.join(number, 1, &[block(3)]));
        started.report_as(all[0], 2, found, state);
        assert_eq!((started.cluster.safe_mode.reason(), started.holders(2)), (None, 1));
        let orders = started.repair_after(10, &all);
        assert_eq!(orders[0].cut, [(Replica { block: found, state }, block(2))]);
        assert_eq!(copies(&orders), []);
        started.report_as(all[0], 3, block(2), ReplicaState::Finalized);
        assert_eq!(copies(&started.repair_after(3, &all)), [(2, 2)]);
    }
}

#[test]
fn replicas_of_a_datanode_that_has_not_reported_again_justify_no_deletion() {
    let mut started = Started::new();
    let mut all = [1, 2, 3, 4].map(|number| started.join(number, 1, &[block(2), block(3)]));
    all[0] = started.register(1, 1, JournalPosition::default());
    assert_eq!(started.trims_after(10, &all).concat(), []);
}

#[test]
fn a_bad_replica_goes_only_once_enough_good_ones_exist_and_the_last_never() {
    let mut started = Started::new();
    let mut all = [1, 2, 3].map(|number| started.join(number, 1, &[block(2), block(3)])).to_vec();
    for &registration in &all {
        started.report_as(registration, 2, block(3), ReplicaState::Corrupt);
    }
    started.report_as(all[0], 3, Block { length: 99, ..block(2) }, ReplicaState::Finalized);
    let orders = started.repair_after(10, &all);
    assert_eq!((copies(&orders), deletions(&orders).concat()), (vec![(2, 1)], vec![]));

    all.push(started.join(4, 1, &[block(2)]));
    assert_eq!(started.trims_after(600, &all), [vec![2], vec![], vec![], vec![]]);
    assert_eq!(started.cluster.locate(block(3), host(9), started.now).corrupt.len(), 3);
}

#[test]
fn lost_orders_are_not_sent_again_but_planned_afresh() {
    let mut started = Started::new();
    let all = [started.join(1, 1, &[block(1), block(2), block(3)]), started.join(2, 1, &[])];
    started.repair_after(10, &all[1..]);
    let lost = started.lost_orders(all[0]);
    assert_eq!((lost.delete.len(), lost.copy.len()), (1, 2));

    let asked = Orders { report: vec![BlockId(1)], ..Orders::default() };
    assert_eq!([started.lost_orders(all[0]), started.orders(all[0])], [asked.clone(), asked]);
    started.report(all[0], 2, &[block(1)], false).unwrap();
    assert_eq!(started.repair_after(3, &all)[0], lost);
}

#[test]
fn a_heartbeat_that_comes_late_takes_no_orders() {
    let mut started = Started::new();
    let registration = started.join(1, 1, &[block(2), block(3)]);
    started.orders(registration);
    let late = Heartbeat { sequence: 1, ..Heartbeat::default() };
    let contact = started.contact(1);
    assert!(started.cluster.heartbeat(registration, late, contact, &started.namespace).is_err());
}
