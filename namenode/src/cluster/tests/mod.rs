mod registry;
mod repair;

use std::time::Duration;

use uuid::Uuid;
use verbline_protocol::{
    Block, BlockReport, GenerationStamp, Heartbeat, Introduction, JournalPosition, Orders,
    Registration, Replica, ReplicaState, RunId, Usage,
};
use verbline_rpc::Transport;

use self::repair::deletions;
use super::*;
use crate::edit::{self, Action, Edit};

const SETTINGS: ClusterSettings = ClusterSettings {
    min_replication: 1,
    usual_replication: 3,
    safe_mode_threshold: 0.999,
    safe_mode_datanodes: 0,
    return_time: Duration::from_secs(7),
    stale_after: Duration::from_secs(30),
    dead_after: Duration::from_secs(630),
};
const USAGE: Usage = Usage {
    capacity: 0,
    used: 0,
    remaining: 1000,
    largest_room: 1000,
    failed_volumes: 0,
    bulk_bytes_received: 0,
    bulk_bytes_sent: 0,
    bulk_bytes_copied: 0,
    frame_bytes_received: 0,
    frame_bytes_sent: 0,
};

fn block(id: u64) -> Block {
    Block { id: BlockId(id), stamp: GenerationStamp(id), length: 100 }
}

fn host(number: u8) -> IpAddr {
    [192, 0, 2, number].into()
}

fn introduction(number: u8, port: u16) -> Introduction {
    let id = Uuid::from_u64_pair(number.into(), port.into());
    Introduction {
        id: DatanodeId(id),
        run: RunId(id),
        cluster: None,
        position: JournalPosition::default(),
        host_name: String::new(),
        address: format!("{}:{port}", host(number)),
        web: Default::default(),
        usage: USAGE,
    }
}

/// A namenode that has just started, with one file of blocks 2 and 3. Block 1 was abandoned.
struct Started {
    namespace: Namespace,
    cluster: Cluster,
    now: Instant,
    /// Whether datanodes report each check that they are sent as passed.
    passes_checks: bool,
    /// What their reports say of that.
    fenced_at: u64,
    heartbeats: u64,
    /// The last one whose answer each datanode has had, by its token.
    answered: BTreeMap<u64, u64>,
}

impl Started {
    fn new() -> Self {
        Self::with(SETTINGS)
    }

    fn with(settings: ClusterSettings) -> Self {
        let file = Some(edit::NewFile { replication: 3, block_size: 100, holder: "w".into() });
        let add = |block| {
            Action::AddBlock(edit::AddBlock {
                file: 2,
                previous_length: 100,
                block,
                stamp: block,
                pipeline: Vec::new(),
            })
        };
        let actions = [
            Action::MakeRoot(edit::MakeRoot::default()),
            Action::Create(edit::Create {
                parent: 1,
                names: vec!["f".into()],
                first_inode: 2,
                file,
                ..Default::default()
            }),
            add(1),
            Action::AbandonBlock(edit::AbandonBlock { file: 2 }),
            add(2),
            add(3),
            Action::Complete(edit::Complete { file: 2, last_length: 100, last_stamp: 3 }),
        ];
        let mut namespace = Namespace::default();
        for (index, action) in (1..).zip(actions) {
            namespace
                .apply(JournalPosition { epoch: 10, index }, &Edit::new(0, None, action))
                .unwrap();
        }
        let now = Instant::now();
        let mut cluster = Cluster::new(ClusterId(Uuid::max()), settings, &namespace, now);
        cluster.take_lead(&namespace);
        Self {
            cluster,
            namespace,
            now,
            passes_checks: true,
            fenced_at: 10,
            heartbeats: 0,
            answered: BTreeMap::new(),
        }
    }

    fn contact(&self, number: u8) -> LastContact {
        LastContact {
            time: self.now,
            source: host(number),
            transport: Transport::Tcp,
            rdma_port: None,
            fallback: None,
        }
    }

    fn register(&mut self, number: u8, port: u16, position: JournalPosition) -> Registration {
        let introduction = Introduction { position, ..introduction(number, port) };
        self.cluster.register(&introduction, self.contact(number), &self.namespace).unwrap()
    }

    fn report(
        &mut self,
        registration: Registration,
        sequence: u64,
        blocks: &[Block],
        ends_full_report: bool,
    ) -> FsResult<()> {
        let present =
            blocks.iter().map(|&block| Replica { block, state: ReplicaState::Finalized }).collect();
        self.cluster.take_report(
            registration,
            &BlockReport {
                sequence,
                present,
                ends_full_report,
                fenced_at: self.fenced_at,
                ..BlockReport::default()
            },
            &self.namespace,
        )
    }

    fn join(&mut self, number: u8, port: u16, blocks: &[Block]) -> Registration {
        let registration = self.register(number, port, JournalPosition::default());
        self.report(registration, 1, blocks, true).unwrap();
        registration
    }

    /// A heartbeat whose answer does not arrive.
    fn lost_orders(&mut self, registration: Registration) -> Orders {
        self.heartbeats += 1;
        let heartbeat = Heartbeat {
            sequence: self.heartbeats,
            last_answered: self.answered.get(&registration.token).copied().unwrap_or(0),
            copy_room: 16,
            revocations: 0,
            usage: USAGE,
        };
        self.cluster.heartbeat(registration, heartbeat, self.contact(1), &self.namespace).unwrap()
    }

    fn orders(&mut self, registration: Registration) -> Orders {
        let orders = self.lost_orders(registration);
        self.answered.insert(registration.token, self.heartbeats);
        for &block in orders.check.iter().filter(|_| self.passes_checks) {
            self.cluster.note_check_passed(registration.datanode, block);
        }
        orders
    }

    /// Lets time pass, with heartbeats from `alive` only, and returns their orders.
    fn repair_after(&mut self, seconds: u64, alive: &[Registration]) -> Vec<Orders> {
        self.now += Duration::from_secs(seconds);
        for &registration in alive {
            self.cluster.registered(registration).unwrap().contact.time = self.now;
        }
        self.cluster.plan_repairs(&self.namespace, self.now);
        alive.iter().map(|&registration| self.orders(registration)).collect()
    }

    /// The deletions of three rounds, since the first only proposes them, and a survivor may hear
    /// of its check only in the second.
    fn trims_after(&mut self, seconds: u64, alive: &[Registration]) -> Vec<Vec<u64>> {
        assert_eq!(deletions(&self.repair_after(seconds, alive)).concat(), []);
        let second = deletions(&self.repair_after(3, alive));
        let third = deletions(&self.repair_after(3, alive));
        second.into_iter().zip(third).map(|(second, third)| [second, third].concat()).collect()
    }

    fn report_as(
        &mut self,
        registration: Registration,
        sequence: u64,
        block: Block,
        state: ReplicaState,
    ) {
        let report = BlockReport {
            sequence,
            present: vec![Replica { block, state }],
            ..BlockReport::default()
        };
        self.cluster.take_report(registration, &report, &self.namespace).unwrap();
    }

    fn holders(&self, id: u64) -> usize {
        self.cluster.locate(block(id), host(9), self.now).holders.len()
    }
}

#[test]
fn safe_mode_lasts_until_the_blocks_are_reported_and_nothing_is_deleted_meanwhile() {
    let mut started = Started::new();
    let first = started.join(1, 1, &[block(1), block(2), Block { length: 99, ..block(3) }]);
    assert!(
        started
            .cluster
            .safe_mode
            .reason()
            .unwrap()
            .starts_with("1 of 2 blocks have not been reported")
    );
    assert_eq!((started.holders(3), started.orders(first).delete), (0, vec![]));
    started.join(2, 1, &[block(3)]);
    assert_eq!(started.cluster.safe_mode.reason(), None);
    assert_eq!(
        started.orders(first),
        Orders {
            position: JournalPosition { epoch: 10, index: 7 },
            delete: vec![(BlockId(1), GenerationStamp(1))],
            ..Orders::default()
        }
    );
}

#[test]
fn a_start_also_waits_for_as_many_datanodes_as_are_asked_for() {
    let mut started = Started::with(ClusterSettings { safe_mode_datanodes: 2, ..SETTINGS });
    started.join(1, 1, &[block(2), block(3)]);
    assert!(started.cluster.safe_mode.reason().unwrap().starts_with("1 datanodes have joined"));
    started.join(2, 1, &[]);
    assert_eq!(started.cluster.safe_mode.reason(), None);
}

#[test]
fn with_a_threshold_above_one_only_the_operator_ends_the_start() {
    let mut started = Started::with(ClusterSettings { safe_mode_threshold: 1.5, ..SETTINGS });
    started.join(1, 1, &[block(2), block(3)]);
    assert!(started.cluster.safe_mode.reason().unwrap().contains("above 1"));
    started.cluster.safe_mode.set_by_operator(false);
    assert_eq!(started.cluster.safe_mode.reason(), None);
}

#[test]
fn absence_counts_only_after_the_last_page_and_late_news_changes_nothing() {
    let mut started = Started::new();
    let earlier = started.join(1, 1, &[block(2), block(3)]);
    let current = started.register(1, 1, JournalPosition::default());
    started.report(current, 1, &[block(2)], false).unwrap();
    assert_eq!(started.report(current, 3, &[], true).unwrap_err().kind(), ErrorKind::NotRegistered);
    assert_eq!(started.holders(3), 1);
    started.report(current, 2, &[], true).unwrap();
    started.report(current, 1, &[block(3)], false).unwrap();
    assert_eq!(
        started.report(earlier, 2, &[block(3)], false).unwrap_err().kind(),
        ErrorKind::NotRegistered
    );
    assert_eq!([started.holders(2), started.holders(3)], [1, 0]);
}

#[test]
fn a_datanode_that_is_ahead_holds_the_namenode_in_safe_mode() {
    let later_edit = (JournalPosition { epoch: 10, index: 8 }, block(1));
    let forgotten_term = (JournalPosition { epoch: 9, index: 1 }, block(1));
    let unknown_block = (JournalPosition { epoch: 10, index: 7 }, block(4));
    for (position, extra) in [later_edit, forgotten_term, unknown_block] {
        let mut started = Started::new();
        let registration = started.register(1, 1, position);
        started.report(registration, 1, &[block(2), block(3), extra], true).unwrap();
        started.cluster.safe_mode.set_by_operator(false);
        assert!(started.cluster.safe_mode.reason().unwrap().contains("forceExit"));
        assert_eq!(started.orders(registration), Orders::default());
    }
}

#[test]
fn a_replica_with_an_impossible_id_cannot_exhaust_the_counters() {
    let mut started = Started::new();
    started.join(1, 1, &[block(2), block(3), block(u64::MAX)]);
    assert_eq!(started.cluster.safe_mode.reason(), None);
}

#[test]
fn a_pipeline_starts_at_the_writer_and_spreads_over_hosts() {
    fastrand::seed(1);
    let mut started = Started::new();
    for (number, port) in [(1, 1), (1, 2), (2, 1), (2, 2), (3, 1)] {
        started.join(number, port, &[]);
    }
    for _ in 0..50 {
        let pipeline = started.cluster.choose_pipeline(3, 100, host(2), &[], started.now).unwrap();
        let mut hosts: Vec<_> = pipeline.iter().map(|node| &node.address[..9]).collect();
        assert_eq!(hosts[0], "192.0.2.2");
        hosts.sort_unstable();
        assert_eq!(hosts, ["192.0.2.1", "192.0.2.2", "192.0.2.3"]);
    }
    let place_nine = || started.cluster.choose_pipeline(9, 100, host(9), &[], started.now);
    assert_eq!(
        place_nine().unwrap_err().kind(),
        ErrorKind::RetryLater,
        "more may be on their way back"
    );
    started.now += SETTINGS.return_time;
    assert_eq!(
        started.cluster.choose_pipeline(9, 100, host(9), &[], started.now).unwrap().len(),
        5
    );
}

#[test]
fn a_datanode_that_has_missed_heartbeats_gets_a_block_only_if_it_is_needed() {
    fastrand::seed(1);
    let mut started = Started::new();
    let [_late, others @ ..] = [1, 2, 3].map(|number| started.join(number, 1, &[]));
    started.repair_after(SETTINGS.return_time.as_secs(), &others);
    for (replication, has_late) in [(2, false), (3, true)] {
        let pipeline =
            started.cluster.choose_pipeline(replication, 100, host(1), &[], started.now).unwrap();
        assert_eq!(pipeline.iter().any(|node| node.address == "192.0.2.1:1"), has_late);
    }
}

#[test]
fn a_block_that_cannot_be_placed_gives_the_reason_for_each_datanode() {
    let mut started = Started::new();
    started.join(1, 1, &[]);
    started.now += Duration::from_secs(40);
    let excluded = started.join(2, 1, &[]).datanode;
    started.join(3, 1, &[]);
    started.register(4, 1, JournalPosition::default());
    assert_eq!(
        started
            .cluster
            .choose_pipeline(3, 2000, host(9), &[excluded], started.now)
            .unwrap_err()
            .to_string(),
        "a block needs at least 3 of the 4 registered datanodes, but 0 can take it\n  \
         192.0.2.1:1: it has been silent for 40 s\n  192.0.2.2:1: the writer could not use it\n  \
         192.0.2.3:1: it has 1000 bytes free, and a block needs 2000\n  192.0.2.4:1: it is still \
         reporting its replicas"
    );
}

#[test]
fn emptier_datanodes_get_more_blocks() {
    fastrand::seed(1);
    let mut started = Started::new();
    let [roomy, _] = [1, 2].map(|number| started.join(number, 1, &[]));
    started.cluster.registered(roomy).unwrap().usage.remaining = 9 * USAGE.remaining;
    let placed = (0..1000)
        .map(|_| started.cluster.choose_pipeline(1, 100, host(9), &[], started.now).unwrap()[0].id);
    assert!((850..950).contains(&placed.filter(|&id| id == roomy.datanode).count()));
}
