//! Clusters, datanodes and blocks are never taken for one another.

use tokio::io::AsyncWriteExt;
use verbline_client::{Client, CreateOptions, Health, SafeModeAction};
use verbline_integration::{Cluster, assert_mentions, datanodes, until_equal};

use crate::recovery::{append, first_block, hasty_client};
use crate::{read, write};

const OWN_NAME_FOLDER: &str = "-D dfs.namenode.name.dir=name -D dfs.replication=1";

async fn live_datanodes(client: &Client) -> Vec<String> {
    let datanodes = datanodes(client).await;
    let live = datanodes.into_iter().filter(|datanode| datanode.health == Health::Live);
    live.map(|datanode| datanode.address).collect()
}

/// Starts the namenode on the folder `next`, and keeps the present one as `aside`.
async fn swap_name_folder(cluster: &mut Cluster, aside: &str, next: &str) {
    cluster.namenode.kill().await;
    cluster.host().run(format!("mv name {aside}; mv {next} name")).await;
    cluster.revive_namenode().await;
}

#[tokio::test]
async fn a_worker_that_has_moved_to_another_cluster_serves_no_reader_of_the_old_one() {
    let old = Cluster::local(1, "-D ipc.auth=none").await;
    let new = Cluster::local(0, "-D ipc.auth=none").await;
    let client = hasty_client(&old).await;
    write(&client, "/f", b"old").await;
    let address = old.datanodes[0].address().await;
    old.datanodes[0].kill().await;
    let command = format!("{} -D dfs.datanode.address={address} datanode", new.verbline());
    let _moved = new.host().serve(command).await;
    write(&new.client().await, "/other", b"NEW CLUSTER").await;

    assert_mentions(read(&client, "/f").await.unwrap_err(), &[&address, "of cluster"]);
    assert_mentions(client.checksum("/f").await.unwrap_err(), &[&address, "of cluster"]);
}

#[tokio::test]
async fn what_is_written_under_an_old_copy_of_the_name_folder_never_shows_in_another_file() {
    let mut cluster = Cluster::local(2, &format!("{OWN_NAME_FOLDER} -D dfs.replication=2")).await;
    let client = cluster.client().await;
    write(&client, "/log", b"start").await;
    until_equal(async || first_block(&client, "/log").await.holders.len(), 2).await;
    cluster.datanodes[1].kill().await;
    cluster.restart_without(1).await;
    client.set_replication("/log", 1).await.unwrap();
    cluster.host().run("cp -r name copy").await;
    append(&client, "/log", b" real").await;
    write(&client, "/f", b"real").await;
    let real_block = first_block(&client, "/f").await.id;
    cluster.datanodes[0].kill().await;

    // Only the datanode that has seen nothing since the copy is there.
    swap_name_folder(&mut cluster, "current", "copy").await;
    cluster.revive_datanode(1).await;
    until_equal(async || client.safe_mode(SafeModeAction::Get).await.unwrap(), None).await;
    append(&client, "/log", b" given up").await;
    write(&client, "/job", b"given up").await;
    assert!(first_block(&client, "/job").await.id > real_block);

    swap_name_folder(&mut cluster, "copy", "current").await;
    until_equal(async || live_datanodes(&client).await.len(), 1).await;
    client.safe_mode(SafeModeAction::ForceExit).await.unwrap();
    let hasty = hasty_client(&cluster).await;
    for path in ["/f", "/log"] {
        assert_mentions(read(&hasty, path).await.unwrap_err(), &["no datanode has reported"]);
    }
    cluster.revive_datanode(0).await;
    until_equal(async || live_datanodes(&client).await.len(), 2).await;
    assert_eq!(read(&client, "/log").await.unwrap(), b"start real");
    assert_eq!(read(&client, "/f").await.unwrap(), b"real");
}

#[tokio::test]
async fn a_datanode_with_a_live_ones_identity_is_refused_by_name() {
    let cluster = Cluster::local(1, "").await;
    let client = cluster.client().await;
    let original = cluster.datanodes[0].address().await;
    let id = datanodes(&client).await.remove(0).id;
    cluster.host().run("mkdir data1; until cp data0/verbline-identity data1/; do :; done").await;

    let refusal = cluster.host().refused(cluster.datanode_command(1, cluster.host())).await;
    assert_mentions(refusal, &["same identity", &id, &original]);
    until_equal(async || live_datanodes(&client).await, vec![original]).await;
}

#[tokio::test]
async fn a_datanode_that_announces_a_live_ones_address_is_refused_by_name() {
    let cluster = Cluster::local(1, "").await;
    let client = hasty_client(&cluster).await;
    write(&client, "/f", b"kept").await;
    let original = cluster.datanodes[0].address().await;
    let (host, port) = original.split_once(':').unwrap();
    let elsewhere = verbline_integration::Host::local().address;
    let command = format!(
        "{} -D dfs.datanode.data.dir=data1 -D dfs.datanode.address={elsewhere}:{port} \
         -D dfs.datanode.hostname={host} datanode",
        cluster.verbline()
    );

    assert_mentions(cluster.host().refused(command).await, &[&original, "dfs.datanode.hostname"]);
    assert_eq!(read(&client, "/f").await.unwrap(), b"kept");
}

#[tokio::test]
async fn a_datanode_does_not_start_with_an_interface_that_its_host_lacks() {
    let cluster = Cluster::local(0, "-D dfs.datanode.dns.interface=absent0").await;
    let command = format!("{} -D dfs.datanode.address=0.0.0.0:0 datanode", cluster.verbline());
    let refusal = cluster.host().refused(command).await;
    assert_mentions(refusal, &["dfs.datanode.dns.interface", "absent0", "lo"]);
}

#[tokio::test]
async fn nothing_is_acknowledged_into_a_data_folder_that_has_lost_its_name() {
    for harm in ["rm -r data0", "mv data0 moved", "mv data0 moved; cp -a moved data0"] {
        // No heartbeat comes in time to notice.
        let cluster = Cluster::local(1, "-D dfs.heartbeat.interval=1h").await;
        let client = hasty_client(&cluster).await;
        let mut writer = client.create("/f", CreateOptions::new()).await.unwrap();
        writer.write_all(b"first").await.unwrap();
        writer.hsync().await.unwrap();
        cluster.host().run(harm).await;

        writer.write_all(b"second").await.unwrap();
        assert!(writer.hsync().await.is_err(), "{harm}");
    }
}

#[tokio::test]
async fn a_data_folder_that_has_vanished_is_not_made_again() {
    let cluster = Cluster::local(1, "-D dfs.heartbeat.interval=1h").await;
    let client = hasty_client(&cluster).await;
    cluster.host().run("rm -r data0").await;
    let mut writer = client.create("/f", CreateOptions::new()).await.unwrap();
    writer.write_all(b"bytes").await.unwrap();
    writer.close().await.unwrap_err();
    assert_mentions(cluster.datanodes[0].expect_status(1).await.stderr, &["volume has failed"]);
    assert!(!cluster.host().home.join("data0").exists());
}

#[tokio::test]
async fn nothing_in_a_data_folder_is_open_to_other_users() {
    let mut cluster = Cluster::local(0, "").await;
    cluster.host().run("mkdir -m 755 data0").await;
    let command = cluster.datanode_command(0, cluster.host());
    let datanode = cluster.host().spawn(format!("umask 0; exec {command}")).await;
    cluster.datanodes.push(datanode);
    cluster.wait_for_datanodes().await;
    write(&cluster.client().await, "/f", b"private").await;
    cluster.datanodes[0].stop().await;
    assert_eq!(cluster.host().run("find data0 -mindepth 1 -perm /077").await, "");
}
