//! Runs the [workload](crate::workload) while real daemons are killed and frozen. The seed fixes
//! the faults and each user's choices; how they interleave is left to the scheduler.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use tokio::task::{JoinSet, LocalSet};

use crate::workload::{Model, Tally, Workload, reader, writer};
use crate::{Cluster, Process, eventually};

const WRITERS: usize = 4;
const READERS: usize = 2;

pub struct Chaos {
    pub seed: u64,
    pub faults: usize,
    /// The scale of time-outs and of faults' durations.
    pub beat: Duration,
}

impl Chaos {
    /// For the cluster: small blocks, frequent images, and quick verdicts.
    pub fn options(&self) -> String {
        let beats = |count: u32| format!("{}ms", (self.beat * count).as_millis());
        [
            ("dfs.namenode.fs-limits.min-block-size", "512".into()),
            ("dfs.namenode.checkpoint.txns", "200".into()),
            ("dfs.client.retry.time", "100s".into()),
            ("dfs.heartbeat.interval", beats(1)),
            ("dfs.namenode.heartbeat.recheck-interval", beats(1)),
            ("dfs.namenode.stale.datanode.interval", beats(6)),
            ("dfs.client.socket-timeout", beats(8)),
            ("dfs.namenode.lease-hard-limit-sec", beats(20)),
        ]
        .map(|(key, value): (_, String)| format!("-D {key}={value}"))
        .join(" ")
    }

    pub async fn run(&self, cluster: &mut Cluster) -> Tally {
        LocalSet::new().run_until(self.run_locally(cluster)).await
    }

    async fn run_locally(&self, cluster: &mut Cluster) -> Tally {
        let mut random = Rng::with_seed(self.seed);
        let mut users = JoinSet::new();
        let model = Model::new(Workload {
            block_sizes: vec![256 << 10],
            replication: 3..=3,
            think_time: Duration::ZERO,
        });
        // On a busy machine, any datanode may be late for a reader.
        model.disturbances.begin_fault();
        for number in 0..WRITERS {
            let client = cluster.client().await;
            let run = writer::run(client, Arc::clone(&model), format!("/{number}"), random.fork());
            // No fault outlasts a client's patience.
            users.spawn_local(async { run.await.unwrap() });
        }
        for _ in 0..READERS {
            users.spawn_local(reader::run(
                cluster.client().await,
                Arc::clone(&model),
                random.fork(),
            ));
        }
        for _ in 0..self.faults {
            self.pause(5, &mut random).await;
            self.strike(cluster, &mut random).await;
            users.try_join_next().transpose().unwrap();
        }
        model.set_resting(true);
        users.join_all().await;
        for daemon in cluster.datanodes.iter().chain([&cluster.namenode]) {
            check_log(daemon).await;
        }
        cluster.restart().await;
        check_end(cluster, &model).await;
        *model.tally.lock()
    }

    async fn pause(&self, most_beats: u32, random: &mut Rng) {
        tokio::time::sleep(self.beat.mul_f64(random.f64() * f64::from(most_beats))).await;
    }

    /// One fault, which may hit several daemons at once. `None` stands for the namenode.
    async fn strike(&self, cluster: &mut Cluster, random: &mut Rng) {
        let mut victims: Vec<_> = (0..cluster.datanodes.len()).map(Some).chain([None]).collect();
        random.shuffle(&mut victims);
        match random.u8(..10) {
            0..3 => victims = vec![None],
            3..7 => victims.truncate(1),
            7..9 => victims.truncate(2),
            _ => {}
        }
        let victims: Vec<_> =
            victims.into_iter().map(|victim| (victim, random.u8(..3) == 0)).collect();
        for &(victim, is_frozen) in &victims {
            let daemon = victim.map_or(&cluster.namenode, |index| &cluster.datanodes[index]);
            check_log(daemon).await;
            if is_frozen { daemon.signal(Signal::STOP).await } else { daemon.kill().await }
        }
        for &(victim, is_frozen) in &victims {
            self.pause(20 / victims.len() as u32, random).await;
            match victim {
                None if is_frozen => cluster.namenode.signal(Signal::CONT).await,
                None => cluster.revive_namenode().await,
                Some(index) if is_frozen => cluster.datanodes[index].signal(Signal::CONT).await,
                Some(index) => cluster.revive_datanode(index).await,
            }
        }
    }
}

/// No fault here damages a disk, so a daemon has no reason to stop or to log an error.
async fn check_log(daemon: &Process) {
    let output = daemon.output().await;
    assert!(
        output.status.is_none()
            && !output.stderr.contains("ERROR")
            && !output.stderr.contains("panicked"),
        "{}",
        output.stderr
    );
}

async fn check_end(cluster: &Cluster, model: &Model) {
    let client = cluster.client().await;
    let files = model.files();
    assert_eq!(client.summarize("/").await.unwrap().files, files.len() as u64);
    for file in &files {
        reader::check(&client, model, file).await.unwrap();
    }
    let blocks = client.cluster_report().await.unwrap().blocks;
    let expected = [
        format!("Blocks: {blocks} (0 under-replicated, 0 corrupt, 0 missing)"),
        "(0 open for writing)".into(),
        "HEALTHY".into(),
    ];
    eventually(async || {
        let fsck = cluster.host().run(format!("{} fsck /", cluster.verbline())).await;
        let mut replicas = 0;
        for (index, datanode) in cluster.datanodes.iter().enumerate() {
            replicas += datanode
                .host
                .try_run(format!("find data{index} -name 'blk_*'"))
                .await
                .stdout
                .lines()
                .count() as u64;
        }
        let is_tidy = replicas == 3 * blocks && expected.iter().all(|fact| fsck.contains(fact));
        if is_tidy { Ok(()) } else { Err(format!("{replicas} replicas on disk, and\n{fsck}")) }
    })
    .await;
}
