//! One seed's run: a cluster with settings of its own, and rounds of faults. After each, the cluster
//! must heal by itself and hold exactly what the model does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fastrand::Rng;
use verbline_client::{BlockLocation, Health, SafeModeAction};
use verbline_integration::MIB;
use verbline_integration::workload::{File, Model, Workload, reader};

use crate::cluster::{Cluster, seconds};
use crate::faults::Fault;
use crate::round::Round;
use crate::users::Users;
use crate::witnesses::Witnesses;
use crate::world::{HostId, time};

const ROUNDS: usize = 4;
const SCAN_PERIOD: Duration = Duration::from_secs(30);
/// A datanode is dead after a minute.
const TIMERS: [(&str, &str); 10] = [
    ("dfs.heartbeat.interval", "1s"),
    ("dfs.namenode.stale.datanode.interval", "5s"),
    ("dfs.namenode.heartbeat.recheck-interval", "25s"),
    ("dfs.namenode.lease-hard-limit-sec", "30s"),
    ("dfs.namenode.checkpoint.txns", "100"),
    ("dfs.client.socket-timeout", "4s"),
    ("dfs.datanode.disk.check.timeout", "50s"),
    ("dfs.datanode.scan.period.hours", "30s"),
    ("dfs.block.scanner.volume.bytes.per.second", "100m"),
    ("ipc.limits.peer-silence", "8s"),
];

/// What the seed has chosen.
#[derive(Debug)]
pub struct Plan {
    pub namenodes: usize,
    pub datanodes: usize,
    pub min_replication: u16,
    pub syncs_on_close: bool,
    pub block_sizes: Vec<u64>,
    pub retry_time: &'static str,
    pub restores_namenode: bool,
}

impl Plan {
    fn choose(seed: u64) -> Self {
        let random = &mut Rng::with_seed(!seed);
        let namenodes = [1, 3, 5][seed as usize % 3];
        let mut block_sizes = vec![512, 4096, 64 << 10];
        if random.u8(..4) == 0 {
            block_sizes.push(5 * MIB as u64 / 2);
        }
        Self {
            namenodes,
            datanodes: random.usize(3..=5),
            min_replication: if random.u8(..3) == 0 { 1 } else { 2 },
            syncs_on_close: random.u8(..4) > 0,
            block_sizes,
            retry_time: ["10s", "60s"][random.usize(..2)],
            restores_namenode: namenodes == 1 && random.bool(),
        }
    }
}

pub struct Campaign {
    pub plan: Plan,
    pub cluster: Cluster,
    pub users: Users,
    /// Only in a group.
    witnesses: Option<Arc<Witnesses>>,
    /// For commands that run while faults strike.
    pub administrator: HostId,
    pub retiree: Option<HostId>,
    pub faults: usize,
}

/// Returns the number of faults first, and last a digest of all that has crossed the network.
pub fn run(seed: u64) -> String {
    let mut campaign = Campaign::start(seed);
    for _ in 1..ROUNDS {
        Round::new(&mut campaign).run();
    }
    if campaign.plan.datanodes > 3 {
        campaign.retire_a_datanode();
    }
    if campaign.plan.restores_namenode {
        campaign.restore_old_namenode();
    }
    Round::new(&mut campaign).run();
    campaign.check_each_replica();
    let Campaign { faults, users, cluster, witnesses, .. } = campaign;
    let witnessed = witnesses.map_or(0, |witnesses| witnesses.check());
    let tally = *users.model.tally.lock();
    assert!(
        tally.flushes > 0 && tally.syncs > 0 && tally.reads > 0,
        "too little was done: {tally:?}"
    );
    let trace = cluster.world.network.lock().trace();
    format!(
        "{faults} faults in {} s, {} namenodes, {witnessed} witnessed, {tally:?}, trace {trace:016x}",
        time::now().as_secs(),
        cluster.namenodes.len()
    )
}

impl Campaign {
    fn start(seed: u64) -> Self {
        let plan = Plan::choose(seed);
        tracing::info!("{plan:?}");
        let min_replication = plan.min_replication.to_string();
        let syncs_on_close = plan.syncs_on_close.to_string();
        let chosen = [
            ("dfs.namenode.replication.min", &*min_replication),
            ("dfs.datanode.synconclose", &syncs_on_close),
            ("dfs.client.retry.time", plan.retry_time),
        ];
        let settings = [&TIMERS[..], &chosen].concat();
        let mut cluster = Cluster::start_group(seed, plan.namenodes, plan.datanodes, &settings);
        let model = Model::new(Workload {
            block_sizes: plan.block_sizes.clone(),
            replication: plan.min_replication..=3,
            think_time: Duration::from_millis(800),
        });
        let users = Users::new(&mut cluster, model);
        let witnesses = (plan.namenodes > 1).then(|| Witnesses::start(&mut cluster));
        let administrator = cluster.world.add_host("administrator".into());
        Self { plan, cluster, users, witnesses, administrator, retiree: None, faults: 0 }
    }

    pub fn go_to_work(&mut self) {
        self.users.go_to_work();
        self.rest_witnesses(false);
    }

    fn rest_witnesses(&self, are_resting: bool) {
        if let Some(witnesses) = &self.witnesses {
            witnesses.are_resting.store(are_resting, Ordering::Relaxed);
        }
    }

    pub fn step(&mut self) {
        self.users.supervise(&mut self.cluster);
        self.cluster.step();
    }

    pub fn describe(&self, fault: &Fault) -> String {
        let hosts = [self.cluster.daemons(), self.users.hosts()].concat();
        hosts.into_iter().fold(format!("{fault:?}"), |text, host| {
            text.replace(&format!("{host:?}"), self.cluster.world[host].name)
        })
    }

    /// With `awaits_scan`, there may be damage that only the scanner finds.
    pub fn heal(&mut self, awaits_scan: bool) {
        tracing::info!("the faults are over");
        self.users.model.set_resting(true);
        self.rest_witnesses(true);
        let users = &mut self.users;
        self.cluster.run_until("the users to close their files", |cluster| {
            users.supervise(cluster);
            users.are_done()
        });
        self.cluster.wait_for_group();
        self.wait_until_whole();
        if awaits_scan {
            self.cluster.run_for(SCAN_PERIOD + seconds(5));
            self.wait_until_whole();
        }
        self.check_files();
        self.cluster.may_stop.clear();
        for daemon in self.cluster.daemons() {
            self.cluster.world[daemon].disk.write_back();
        }
    }

    fn blocks(&mut self) -> Vec<(File, Vec<BlockLocation>)> {
        let files = self.users.model.files();
        self.cluster.ask(async move |client| {
            let mut all = Vec::new();
            for file in files {
                let file = file.lock().clone();
                let blocks = client.blocks(&file.path).await.unwrap();
                all.push((file, blocks));
            }
            all
        })
    }

    /// Waits until each block has just the replicas that it should.
    fn wait_until_whole(&mut self) {
        self.cluster.wait_for_datanodes();
        let files = self.blocks();
        let count = |(file, blocks): &(File, Vec<_>)| blocks.len() * usize::from(file.replication);
        let wanted = files.iter().map(count).sum::<usize>() as u64;
        self.cluster.eventually(|cluster| {
            let report = cluster.report();
            let ailing =
                report.under_replicated_blocks + report.corrupt_blocks + report.missing_blocks;
            let live = || report.datanodes.iter().filter(|node| node.health == Health::Live);
            let is_whole = report.safe_mode.is_none()
                && ailing + report.open_files == 0
                && live().all(|node| node.failed_volumes == 0)
                && live()
                    .filter(|node| node.retirement.is_none())
                    .map(|node| node.replicas)
                    .sum::<u64>()
                    == wanted;
            if is_whole {
                Ok(())
            } else {
                Err(format!("{report:?}{}", odd_blocks(cluster, &files)))
            }
        });
    }

    fn check_files(&mut self) {
        let model = Arc::clone(&self.users.model);
        self.cluster.ask(async move |client| {
            let files = model.files();
            assert_eq!(client.summarize("/").await.unwrap().files, files.len() as u64);
            for file in files {
                reader::check(&client, &model, &file).await.unwrap();
            }
        });
    }

    /// It retires during a round, and then comes back with empty disks.
    fn retire_a_datanode(&mut self) {
        let retiree = *self.cluster.world.random.choice(&self.cluster.datanodes).unwrap();
        self.retiree = Some(retiree);
        self.cluster.exclude(self.retiree);
        Round::new(self).run();
        self.cluster.destroy_once_retired(retiree);
        self.check_files();
        self.retiree = None;
        self.cluster.exclude(None);
        self.cluster.start_daemon(retiree);
        self.wait_until_whole();
    }

    /// Runs a round, and then starts the namenode from its folder as it was before that. The operator
    /// puts the current folder back, or gives up on what has happened since.
    fn restore_old_namenode(&mut self) {
        let namenode = self.cluster.leader();
        let copy = self.cluster.world[namenode].disk.after_restart();
        let files = self.users.model.files();
        let old_files: Vec<_> = files.iter().map(|file| file.lock().clone()).collect();
        Round::new(self).run();

        tracing::info!("FAULT the namenode is restored from an old copy");
        self.faults += 1;
        self.cluster.world.kill(namenode);
        let current = std::mem::replace(&mut self.cluster.world[namenode].disk, copy);
        self.cluster.start_daemon(namenode);
        self.cluster.run_for(seconds(30));
        let reason = self.cluster.report().safe_mode.unwrap_or_default();
        assert!(reason.contains("old copy"), "the old namenode is not held: {reason:?}");

        if self.cluster.world.random.bool() {
            self.cluster.world.kill(namenode);
            self.cluster.world[namenode].disk = current;
            self.cluster.start_daemon(namenode);
        } else {
            self.give_up_on_changes_since(old_files);
        }
        self.wait_until_whole();
        self.check_files();
    }

    /// A file that has been deleted since has lost its blocks for good. The others are as they were.
    fn give_up_on_changes_since(&mut self, old_files: Vec<File>) {
        let inodes: BTreeSet<_> =
            self.users.model.files().iter().map(|file| file.lock().inode).collect();
        let (kept, deleted): (Vec<_>, Vec<_>) =
            old_files.into_iter().partition(|file| inodes.contains(&file.inode));
        self.users.model.restore(kept);
        self.cluster.ask(async move |client| {
            client.safe_mode(SafeModeAction::ForceExit).await.unwrap();
            for file in deleted {
                client.remove(&file.path).await.unwrap();
            }
        });
    }

    /// Starts each datanode alone, and reads every replica that the namenode counts on it. It may hold
    /// none of a block that is gone.
    fn check_each_replica(&mut self) {
        let files = Arc::new(self.blocks());
        let ids: BTreeSet<_> =
            files.iter().flat_map(|(_, blocks)| blocks).map(|block| block.id).collect();
        let datanodes = self.cluster.datanodes.clone();
        datanodes.iter().for_each(|&datanode| self.cluster.world.kill(datanode));
        for datanode in datanodes {
            self.cluster.start_daemon(datanode);
            self.cluster.eventually(|cluster| {
                let mut names = cluster.world[datanode].disk.file_names().into_iter();
                let id_of = |name: &str| name.strip_prefix("blk_")?.split('_').next()?.parse().ok();
                let left = names.find(|name| id_of(name).is_some_and(|id| !ids.contains(&id)));
                left.map_or(Ok(()), |name| Err(format!("{name} has outlived its file")))
            });
            let address = format!("{}:9866", self.cluster.world[datanode].ip);
            let files = Arc::clone(&files);
            self.cluster.ask(async move |client| {
                for (file, blocks) in files.iter() {
                    let reader = client.open(&file.path).await.unwrap();
                    for block in blocks.iter().filter(|block| block.holders.contains(&address)) {
                        let found =
                            reader.read_at(block.offset, block.length as usize).await.unwrap();
                        let expected =
                            &file.bytes[block.offset as usize..][..block.length as usize];
                        assert!(found == expected, "{address} has wrong bytes of {}", file.path);
                    }
                }
            });
            self.cluster.world.kill(datanode);
        }
    }
}

/// A line for each block that has more or fewer files on the disks than it should.
fn odd_blocks(cluster: &Cluster, files: &[(File, Vec<BlockLocation>)]) -> String {
    let on_disk =
        |index| cluster.replica_files(index).into_iter().map(move |name| (index + 1, name));
    let all: Vec<_> = (0..cluster.datanodes.len()).flat_map(on_disk).collect();
    let mut lines = String::new();
    for (file, blocks) in files {
        for block in blocks {
            let prefix = format!("blk_{}_", block.id);
            let own: Vec<_> = all.iter().filter(|(_, name)| name.starts_with(&prefix)).collect();
            if own.len() != usize::from(file.replication) {
                lines += &format!("\n  {block:?} of {} has {own:?}", file.path);
            }
        }
    }
    lines
}
