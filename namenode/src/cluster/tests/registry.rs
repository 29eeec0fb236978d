//! Datanodes that restart, stop, or claim another's id or address.

use super::*;

fn admit(started: &mut Started, newcomer: &Introduction, answers: Option<RunId>) -> FsResult<()> {
    for rival in started.cluster.rivals(newcomer, started.now) {
        rival.check_ended(newcomer, answers)?;
    }
    started.cluster.register(newcomer, started.contact(1), &started.namespace).map(drop)
}

#[test]
fn a_newcomer_replaces_only_a_datanode_that_has_ended() {
    let first = introduction(1, 1);
    let clone = Introduction { id: first.id, ..introduction(2, 1) };
    let at_same_address = Introduction { address: first.address.clone(), ..introduction(2, 1) };
    for (second, cause) in [(clone, "same identity"), (at_same_address, "same address")] {
        let mut started = Started::new();
        admit(&mut started, &first, None).unwrap();
        let refusal = admit(&mut started, &second, Some(first.run)).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");

        // Where the namenode reaches neither, the return of the first shows that both run.
        admit(&mut started, &second, None).unwrap();
        admit(&mut started, &second, None).unwrap();
        assert!(admit(&mut started, &first, None).unwrap_err().to_string().contains(cause));
        admit(&mut started, &first, Some(first.run)).unwrap();
        assert_eq!(started.cluster.datanodes.len(), 1);
    }
}

#[test]
fn a_datanode_that_is_stopping_gets_a_block_only_if_no_other_can() {
    let mut started = Started::new();
    let [stopping, other] = [1, 2].map(|number| started.join(number, 1, &[]));
    started.cluster.note_stop(stopping).unwrap();
    let place = |excluded: &[DatanodeId]| {
        started.cluster.choose_pipeline(1, 100, host(1), excluded, started.now).unwrap()[0].id
    };
    assert_eq!(place(&[]), other.datanode);
    assert_eq!(place(&[other.datanode]), stopping.datanode);
}
