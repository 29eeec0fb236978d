//! Times a namenode and a datanode that hold many files of one block, a tenth of them in one
//! directory: `cargo build --release && cargo run --release --example scale 1000000`.
//!
//! To make the files quickly, this program stands in for their datanode. A real one then starts
//! on sparse files of the right names and sizes.
#![allow(clippy::unwrap_used, reason = "a failure is a panic")]

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use uuid::Uuid;
use verbline_client::{Client, SafeModeAction};
use verbline_integration::{Cluster, datanodes, until_equal};
use verbline_protocol::{
    Block, BlockReport, Change, DatanodeId, FilesClient, FsPath, Heartbeat, Introduction,
    JournalPosition, Lease, MembershipClient, NewFile, Replica, ReplicaState, RequestId, RunId,
    StatedUser, Usage, UserLease,
};

const OWNER: &str = "owner";
const BATCH: usize = 1000;
/// The size of the file of a replica of one byte.
const REPLICA_FILE: u64 = 4096 + 8192 + 1;

async fn make_files(cluster: &Cluster, user: &str, count: usize) -> Vec<Block> {
    let config = cluster.config();
    let connect = || config.endpoint().unwrap().connect_lazy(config.namenode_address().unwrap());
    let files = &FilesClient::new(connect());
    let membership = MembershipClient::new(connect());
    let usage = Usage { remaining: 1 << 40, largest_room: 1 << 40, ..Usage::default() };
    let id = DatanodeId(Uuid::max());
    let host = cluster.host().address.to_string();
    let introduction = Introduction {
        id,
        run: RunId(Uuid::max()),
        cluster: None,
        position: JournalPosition::default(),
        host_name: String::new(),
        address: format!("{host}:1"),
        web: Default::default(),
        usage,
    };
    let registration = membership.register(introduction).await.unwrap().registration;
    membership
        .report(
            registration,
            BlockReport { sequence: 1, ends_full_report: true, ..BlockReport::default() },
        )
        .await
        .unwrap();
    let mut blocks = Vec::new();
    for (sequence, first) in (2..).zip((0..count).step_by(BATCH)) {
        let heartbeat = Heartbeat { sequence, usage, ..Heartbeat::default() };
        membership.heartbeat(registration, heartbeat).await.unwrap();
        let opened = join_all((first..count.min(first + BATCH)).map(|number| async move {
            let directory =
                if number % 10 == 0 { "large".into() } else { (number / BATCH).to_string() };
            let path = FsPath::new(&format!(
                "/top/{directory}/part-{:016x}",
                fastrand::Rng::with_seed(number as u64).u64(..)
            ))
            .unwrap();
            let stated_user = StatedUser { user: user.into(), relayed: None };
            let change = Change {
                stated_user: stated_user.clone(),
                request: RequestId { client: Uuid::max(), call: number as u64 },
            };
            let new = NewFile {
                holder: "scale".into(),
                mode: 0o644,
                replication: 1,
                block_size: 1 << 20,
                overwrite: false,
                parents: true,
            };
            let lease = Lease {
                holder: new.holder.clone(),
                file: files.create(change, path, new).await.unwrap().file,
            };
            let lease = UserLease { stated_user, lease };
            (
                Block {
                    length: 1,
                    ..files.add_block(lease.clone(), None, Vec::new()).await.unwrap().block
                },
                lease,
            )
        }))
        .await;
        let present = opened
            .iter()
            .map(|&(block, _)| Replica { block, state: ReplicaState::Finalized })
            .collect();
        membership
            .report(registration, BlockReport { sequence, present, ..BlockReport::default() })
            .await
            .unwrap();
        blocks.extend(
            join_all(opened.into_iter().map(|(block, lease)| async move {
                files.complete(lease, Some(block)).await.map(|()| block).unwrap()
            }))
            .await,
        );
    }
    blocks
}

/// Prints how long `work` takes, and the longest that another client's call waits meanwhile.
async fn measure<T>(name: &str, bystander: Option<&Client>, work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let mut longest = Duration::ZERO;
    let is_done = std::cell::Cell::new(false);
    let calls = async {
        while let Some(client) = bystander.filter(|_| !is_done.get()) {
            let asked = Instant::now();
            client.status("/").await.unwrap();
            longest = longest.max(asked.elapsed());
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let ((value, took), ()) =
        tokio::join!(async { (work.await, (start.elapsed(), is_done.set(true)).0) }, calls);
    println!(
        "{name:<34} {:>8.3} s   longest wait of another call {:>6.1} ms",
        took.as_secs_f64(),
        longest.as_secs_f64() * 1e3
    );
    value
}

#[tokio::main]
async fn main() {
    let count: usize = std::env::args()
        .nth(1)
        .and_then(|text| text.parse().ok())
        .expect("give the number of files");
    let mut cluster = Cluster::local(0, "-D dfs.block.scanner.volume.bytes.per.second=0").await;
    let client = cluster.client().await;
    // It does not retry, so a time-out ends the run.
    let other =
        Client::from_config(cluster.config().set("dfs.client.retry.time", "0")).await.unwrap();
    let bystander = Some(&other);
    client.set_owner("/", Some(OWNER), None).await.unwrap();
    let blocks =
        measure("create, add a block and close", bystander, make_files(&cluster, OWNER, count))
            .await;
    let listed = measure(
        "list the large directory",
        bystander,
        client.list("/top/large").unwrap().collect(),
    )
    .await;
    assert_eq!(listed.unwrap().len(), count.div_ceil(10));
    measure("save an image", bystander, client.save_namespace()).await.unwrap();
    println!("namenode's peak memory so far: {} MiB", cluster.namenode.memory("VmHWM").await >> 10);

    cluster.datanodes.push(cluster.host().serve(cluster.datanode_command(0, cluster.host())).await);
    cluster.datanodes[0].logged("registered").await;
    cluster.datanodes[0].stop().await;
    let folder =
        |id: u64| cluster.host().home.join(format!("data0/verbline-blocks/{:02x}", id as u8));
    (0..256).for_each(|id| std::fs::create_dir(folder(id)).unwrap());
    for Block { id, stamp, .. } in blocks {
        std::fs::File::create(folder(id.0).join(format!("{id}_{stamp}")))
            .unwrap()
            .set_len(REPLICA_FILE)
            .unwrap();
    }
    cluster.host().run("sync -f .").await;

    cluster.namenode.kill().await;
    measure("start the namenode", None, cluster.revive_namenode()).await;
    println!(
        "namenode's memory after the start: {} MiB",
        cluster.namenode.memory("VmRSS").await >> 10
    );
    measure("start the datanode", None, cluster.revive_datanode(0)).await;
    client.status("/").await.unwrap();
    let _reconnected = other.status("/").await;
    let replicas = async || datanodes(&client).await.iter().map(|node| node.replicas).sum::<u64>();
    measure("take the full block report", bystander, until_equal(replicas, count as u64)).await;
    until_equal(async || client.safe_mode(SafeModeAction::Get).await.unwrap(), None).await;
    println!(
        "namenode's memory with the report: {} MiB",
        cluster.namenode.memory("VmRSS").await >> 10
    );
    println!("datanode's peak memory: {} MiB", cluster.datanodes[0].memory("VmHWM").await >> 10);
    let counted = measure("count everything", bystander, client.summarize("/top")).await;
    assert_eq!(counted.unwrap().files, count as u64);
    // A superuser's deletion would not check each file.
    let owner = client.as_user(OWNER);
    measure("delete everything", bystander, owner.remove_all("/top")).await.unwrap();
    let used = async || datanodes(&client).await[0].space.used;
    let emptied = async {
        // The whole of it may take longer than one wait is allowed to.
        while let before @ 1.. = used().await {
            until_equal(async || used().await < before, true).await;
        }
    };
    measure("delete the replicas", bystander, emptied).await;
    for daemon in [&cluster.namenode, &cluster.datanodes[0]] {
        let log = daemon.output().await.stderr;
        assert!(
            log.lines().all(|line| !line.contains("WARN") || line.contains("volatile")),
            "{log}"
        );
    }
}
