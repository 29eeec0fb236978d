//! The namenode across restarts, formats and restores.

use tokio::io::AsyncWriteExt;
use uuid::Uuid;
use verbline_client::{Client, ErrorKind, SafeModeAction};
use verbline_integration::{Cluster, Host, assert_mentions, datanodes, eventually, until_equal};
use verbline_protocol::{Change, FilesClient, FsPath, NewFile, RequestId, StatedUser};

use crate::{read, replica_files, write};

pub fn change(call: u64) -> Change {
    let stated_user = StatedUser { user: verbline_conf::login_name(), relayed: None };
    Change { stated_user, request: RequestId { client: Uuid::max(), call } }
}

pub fn path(text: &str) -> FsPath {
    FsPath::new(text).unwrap()
}

pub fn new_file() -> NewFile {
    NewFile {
        holder: "test".into(),
        mode: 0o644,
        replication: 3,
        block_size: 1 << 20,
        overwrite: false,
        parents: false,
    }
}

#[tokio::test]
async fn a_retried_change_takes_effect_once_across_a_checkpoint_and_a_restart() {
    let mut cluster = Cluster::local(0, "").await;
    let config = cluster.config();
    let connect = || {
        FilesClient::new(
            config.endpoint().unwrap().connect_lazy(config.namenode_address().unwrap()),
        )
    };
    connect().delete(change(0), path("/f"), false).await.unwrap_err();
    let first = connect().create(change(1), path("/f"), new_file()).await.unwrap();
    // A late copy of a call that was refused is refused too.
    connect().delete(change(0), path("/f"), false).await.unwrap_err();
    connect().delete(change(2), path("/f"), false).await.unwrap();
    // With two images, the journal no longer has those edits.
    let client = cluster.client().await;
    client.save_namespace().await.unwrap();
    let second = connect().create(change(3), path("/f"), new_file()).await.unwrap().file;
    client.save_namespace().await.unwrap();
    cluster.host().run("test -z \"$(find . -name '*journal-00000000000000000001')\"").await;
    cluster.restart().await;

    assert_eq!(connect().create(change(1), path("/f"), new_file()).await, Ok(first));
    connect().delete(change(2), path("/f"), false).await.unwrap();
    assert_eq!(connect().status(change(0).stated_user, path("/f")).await.unwrap().inode, second.0);
}

#[tokio::test]
async fn safe_mode_says_what_is_missing_and_ends_when_a_datanode_reports_it() {
    let mut cluster = Cluster::local(1, "").await;
    let client = cluster.client().await;
    write(&client, "/f", b"bytes").await;
    cluster.datanodes[0].stop().await;
    cluster.namenode.stop().await;
    cluster.revive_namenode().await;
    let refusal = client.create_dir("/d").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::SafeMode);
    assert_mentions(refusal, &["1 of 1 blocks have not been reported"]);
    let hasty = crate::recovery::hasty_client(&cluster).await;
    assert_mentions(read(&hasty, "/f").await.unwrap_err(), &["no datanode has reported"]);
    let wait = format!("{} -D dfs.client.retry.time=0 dfsadmin -safemode wait", cluster.verbline());
    assert_mentions(cluster.host().refused(wait).await, &["gave up", "1 of 1 blocks"]);

    cluster.revive_datanode(0).await;
    until_equal(async || client.safe_mode(SafeModeAction::Get).await.unwrap(), None).await;
    assert_eq!(read(&client, "/f").await.unwrap(), b"bytes");
}

#[tokio::test]
async fn right_after_a_restart_reads_succeed_and_writes_get_all_their_replicas() {
    let mut cluster = Cluster::local(3, "-D dfs.heartbeat.interval=2s").await;
    let client = cluster.client().await;
    write(&client, "/before", b"before").await;
    cluster.namenode.kill().await;
    cluster.revive_namenode().await;
    assert_eq!(read(&client, "/before").await.unwrap(), b"before");
    write(&client, "/after", b"after").await;
    let block = crate::recovery::first_block(&client, "/after").await.id;
    let after = cluster.host().run(format!("ls data*/*/*/blk_{block}_*")).await;
    assert_eq!(after.lines().count(), 3);
}

#[tokio::test]
async fn a_namenode_restored_from_an_old_copy_deletes_nothing_until_forced() {
    let mut cluster = Cluster::local(1, "-D dfs.namenode.name.dir=name -D dfs.replication=1").await;
    let client = cluster.client().await;
    write(&client, "/old", b"old").await;
    cluster.host().run("cp -r name copy").await;
    write(&client, "/new", b"new").await;
    let mut appender = client.append("/old").await.unwrap();
    appender.write_all(b"er").await.unwrap();
    appender.close().await.unwrap();
    cluster.namenode.kill().await;
    cluster.host().run("rm -r name; mv copy name").await;

    // A restart must not make it forget that it is behind.
    for _ in 0..2 {
        cluster.namenode.kill().await;
        cluster.revive_namenode().await;
        cluster.wait_for_datanodes().await;
        let registered = std::time::Instant::now();
        let heartbeat = async || {
            datanodes(&client).await[0].last_contact_ms + 400
                < registered.elapsed().as_millis() as u64
        };
        until_equal(heartbeat, true).await;
        assert_mentions(
            client.safe_mode(SafeModeAction::Leave).await.unwrap_err(),
            &["old copy", "forceExit"],
        );
        assert_eq!(replica_files(&cluster).await, 2);
    }
    assert_eq!(client.safe_mode(SafeModeAction::ForceExit).await, Ok(None));
    until_equal(async || replica_files(&cluster).await, 1).await;
    cluster.namenode.kill().await;
    cluster.revive_namenode().await;
    cluster.wait_for_datanodes().await;
    assert_eq!(client.safe_mode(SafeModeAction::Leave).await, Ok(None));
    write(&client, "/newer", b"newer").await;
    assert_eq!(
        [read(&client, "/old").await.unwrap(), read(&client, "/newer").await.unwrap()],
        [&b"old"[..], b"newer"]
    );
}

#[tokio::test]
async fn after_a_new_format_a_datanode_shows_both_clusters_and_keeps_its_replicas() {
    let mut cluster = Cluster::local(1, "").await;
    let client = cluster.client().await;
    write(&client, "/f", b"bytes").await;
    let old = client.cluster_report().await.unwrap().cluster_id.to_string();
    assert_mentions(
        cluster.host().refused("verbline namenode -format -force").await,
        &["in use by another process"],
    );
    cluster.namenode.stop().await;
    assert_mentions(
        cluster.host().refused("verbline namenode -format").await,
        &["already holds a file system", "-force"],
    );
    cluster.host().run("verbline namenode -format -force").await;
    cluster.revive_namenode().await;

    let new = eventually(async || client.cluster_report().await).await.cluster_id.to_string();
    assert_mentions(
        cluster.datanodes[0].expect_status(1).await.stderr,
        &[&old, &new, "nothing was deleted"],
    );
    assert_eq!(replica_files(&cluster).await, 1);
}

#[tokio::test]
async fn a_folder_with_hadoops_data_is_refused_untouched_even_with_force() {
    let host = Host::local();
    host.run("mkdir -p hdfs/current; echo layoutVersion=-63 >hdfs/current/VERSION").await;
    for (key, command) in [
        ("dfs.namenode.name.dir", "namenode -format -force"),
        ("dfs.datanode.data.dir", "datanode"),
    ] {
        let refusal = host
            .refused(format!(
                "verbline -D ipc.auth=none -D dfs.datanode.address=127.0.0.1:0 -D {key}=hdfs \
                 {command}"
            ))
            .await;
        assert_mentions(refusal, &["\"current\"", "nothing was touched", key]);
    }
    assert_eq!(host.run("find hdfs").await, "hdfs\nhdfs/current\nhdfs/current/VERSION\n");
    assert_mentions(
        host.refused("verbline -D ipc.auth=none namenode").await,
        &["is not formatted", "-format"],
    );
}

#[tokio::test]
async fn images_are_saved_by_count_and_by_time_and_a_damaged_one_is_passed_over() {
    for trigger in ["txns=10", "period=1"] {
        let mut cluster = Cluster::local(
            0,
            &format!("-D dfs.namenode.name.dir=name -D dfs.namenode.checkpoint.{trigger}"),
        )
        .await;
        let (client, mut made) = (cluster.client().await, 0);
        let is_trimmed = async || {
            made += 1;
            client.create_dir(&format!("/{made}")).await.unwrap();
            !cluster.host().home.join("name/verbline-1-journal-00000000000000000001").exists()
        };
        until_equal(is_trimmed, true).await;
        cluster.namenode.stop().await;
        cluster
            .host()
            .run(
                "images=(name/*image*); [ ${#images[@]} = 2 ]; printf damage | dd of=${images[1]} \
                 bs=1 seek=99 conv=notrunc",
            )
            .await;
        cluster.revive_namenode().await;
        assert_mentions(
            cluster.namenode.output().await.stderr,
            &["-image-", "is damaged at offset", "nothing is lost"],
        );
        assert_eq!(client.status("/").await.unwrap().entries, made);
    }
}

#[tokio::test]
async fn users_are_held_to_modes_and_groups_and_only_superusers_run_the_cluster() {
    let groups = "-D hadoop.user.group.static.mapping.overrides=ann=staff;ops=supergroup";
    let mut cluster = Cluster::local(1, &groups.replace(';', "\\;")).await;
    let client = Client::from_config(cluster.config().set("fs.permissions.umask-mode", "027"))
        .await
        .unwrap();
    let [ann, eve, ops] = ["ann", "eve", "ops"].map(|user| client.as_user(user));
    write(&client, "/d/f", b"secret").await;
    for path in ["/d", "/d/f"] {
        ops.set_owner(path, Some("bob"), Some("staff")).await.unwrap();
    }
    cluster.restart().await;
    assert_eq!(read(&ann, "/d/f").await.unwrap(), b"secret");
    assert_mentions(
        eve.open("/d/f").await.unwrap_err(),
        &["user=eve, access=EXECUTE, inode=\"/d/f\":bob:staff:drwxr-x---"],
    );
    for refused in [
        ann.append("/d/f").await.map(drop),
        ann.recover_lease("/d/f").await,
        ann.set_mode("/d/f", 0o777).await,
        ann.check_access("/d", 2).await,
        ann.save_namespace().await,
        ann.safe_mode(SafeModeAction::Enter).await.map(drop),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
    ops.save_namespace().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_its_upkeep_is_a_failure_of_the_namenode() {
    use std::sync::atomic::{AtomicBool, Ordering};

    use verbline_namenode::{Host, Namenode, format_on};

    static IS_BROKEN: AtomicBool = AtomicBool::new(false);
    let host = Host::new(verbline_disk::simulation::SimulatedDisk::new().disk(), || {
        assert!(!IS_BROKEN.load(Ordering::Relaxed), "the clock is broken");
        std::time::SystemTime::now()
    });
    let mut config = verbline_conf::Config::new();
    config.set("fs.defaultFS", "127.0.0.1:0").set("ipc.auth", "none").set("ipc.transport", "tcp");
    format_on(&host, &config, false).unwrap();
    let endpoint = config.endpoint().unwrap();
    let mut namenode =
        Namenode::start_on(&host, &config, &endpoint, endpoint.server()).await.unwrap();
    IS_BROKEN.store(true, Ordering::Relaxed);
    let failure = tokio::time::timeout(std::time::Duration::from_secs(60), namenode.failed()).await;
    assert!(failure.unwrap().to_string().contains("the clock is broken"));
}
