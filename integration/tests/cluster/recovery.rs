//! Files that were left open, datanodes that come back changed, and blocks that repair could miss.

use tokio::io::AsyncWriteExt;
use verbline_client::{BlockLocation, Client, CreateOptions, FileWriter, Health, SafeModeAction};
use verbline_integration::{
    Cluster, MIB, assert_mentions, datanodes, eventually, random_bytes, until_equal,
};

use crate::{read, replica_files, write};

const QUICK_TO_DECLARE_DEATH: &str = "-D dfs.namenode.heartbeat.recheck-interval=100";

/// A client that tries nothing twice.
pub async fn hasty_client(cluster: &Cluster) -> Client {
    Client::from_config(cluster.config().set("dfs.client.retry.time", "0")).await.unwrap()
}

pub async fn first_block(client: &Client, path: &str) -> BlockLocation {
    client.blocks(path).await.unwrap().remove(0)
}

pub async fn append(client: &Client, path: &str, bytes: &[u8]) {
    let mut writer = client.append(path).await.unwrap();
    writer.write_all(bytes).await.unwrap();
    writer.close().await.unwrap();
}

/// Closes a file with the first `closed` of `bytes`, and then appends and flushes the rest.
async fn reopened(client: &Client, path: &str, bytes: &[u8], closed: usize) -> FileWriter {
    write(client, path, &bytes[..closed]).await;
    let replication = client.status(path).await.unwrap().replication;
    until_equal(async || first_block(client, path).await.holders.len(), replication.into()).await;
    let mut writer = client.append(path).await.unwrap();
    writer.write_all(&bytes[closed..]).await.unwrap();
    writer.hflush().await.unwrap();
    assert_eq!(client.blocks(path).await.unwrap().len(), 1);
    writer
}

async fn add_datanode(cluster: &mut Cluster) {
    let command = cluster.datanode_command(cluster.datanodes.len(), cluster.host());
    let datanode = cluster.host().serve(command).await;
    cluster.datanodes.push(datanode);
}

/// Waits until the datanode at `index` has a finalised replica of the first block of `path`.
async fn until_held_by(cluster: &Cluster, index: usize, path: &str) {
    let client = cluster.client().await;
    let address = cluster.datanodes[index].address().await;
    let is_held = async || {
        let block = first_block(&client, path).await;
        !block.is_being_written && block.holders.contains(&address)
    };
    until_equal(is_held, true).await;
}

#[tokio::test]
async fn the_closed_bytes_of_a_file_that_was_forced_shut_return_with_its_datanodes() {
    let mut cluster = Cluster::local(2, "-D dfs.replication=2").await;
    let client = cluster.client().await;
    let bytes = random_bytes(MIB);
    let _writer = reopened(&client, "/f", &bytes, 1000).await;
    cluster.kill_datanodes().await;
    client.force_close("/f").await.unwrap();
    cluster.restart().await;
    assert!(read(&client, "/f").await.unwrap() == bytes[..1000]);

    client.set_replication("/f", 3).await.unwrap();
    add_datanode(&mut cluster).await;
    until_held_by(&cluster, 2, "/f").await;
    append(&client, "/f", b"more").await;
    assert!(read(&client, "/f").await.unwrap() == [&bytes[..1000], b"more"].concat());
}

#[tokio::test]
async fn an_open_file_is_not_read_short_from_a_datanode_that_has_lost_its_tail() {
    let mut cluster = Cluster::local(2, "").await;
    let hasty = hasty_client(&cluster).await;
    let bytes = random_bytes(MIB);
    let mut writer = hasty.create("/f", CreateOptions::new()).await.unwrap();
    writer.write_all(&bytes).await.unwrap();
    writer.hflush().await.unwrap();
    cluster.kill_datanodes().await;
    drop(writer);
    cluster.host().run("truncate -s 100000 data0/*/*/blk_*").await;
    cluster.revive_datanode(0).await;
    cluster.datanodes[0].logged("registered").await;
    assert_mentions(hasty.open("/f").await.unwrap_err(), &["can tell the length"]);

    // Now the namenode does not even know where the other datanode was.
    cluster.restart_without(1).await;
    let refusal = async || {
        let error = hasty.open("/f").await.unwrap_err().to_string();
        error.contains("can tell the length")
    };
    until_equal(refusal, true).await;
    cluster.revive_datanode(1).await;
    assert!(read(&cluster.client().await, "/f").await.unwrap() == bytes);
}

#[tokio::test]
async fn a_volume_that_comes_back_empty_is_no_proof_that_nothing_was_written() {
    let mut cluster = Cluster::local(0, "").await;
    let command = format!(
        "{} -D dfs.datanode.data.dir=a,b -D dfs.datanode.address={}:0 datanode",
        cluster.verbline(),
        cluster.host().address
    );
    cluster.datanodes.push(cluster.host().serve(&command).await);
    cluster.wait_for_datanodes().await;
    let hasty = hasty_client(&cluster).await;
    let mut writer = hasty.create("/f", CreateOptions::new()).await.unwrap();
    writer.write_all(b"flushed").await.unwrap();
    writer.hflush().await.unwrap();
    cluster.datanodes[0].kill().await;
    drop(writer);
    let volume = cluster.host().run("dirname $(dirname $(dirname [ab]/*/*/blk_*))").await;
    let volume = volume.trim();
    cluster.host().run(format!("mv {volume} unmounted")).await;

    // The second start finds nothing amiss, and must remember.
    for _ in 0..2 {
        cluster.datanodes[0] = cluster.host().serve(&command).await;
        cluster.datanodes[0].logged("registered").await;
        assert_mentions(hasty.open("/f").await.unwrap_err(), &["can tell the length"]);
        cluster.datanodes[0].kill().await;
    }
    cluster.datanodes[0] = cluster.host().serve(&command).await;
    cluster.datanodes[0].logged("registered").await;
    let refusal = async || {
        let error = hasty.recover_lease("/f").await.unwrap_err().to_string();
        error.contains("sure to have all")
    };
    until_equal(refusal, true).await;

    cluster.datanodes[0].kill().await;
    cluster.host().run(format!("rm -r {volume}; mv unmounted {volume}")).await;
    cluster.datanodes[0] = cluster.host().serve(&command).await;
    let client = cluster.client().await;
    client.recover_lease("/f").await.unwrap();
    assert_eq!(read(&client, "/f").await.unwrap(), b"flushed");
}

#[tokio::test]
async fn hsync_fails_if_too_few_datanodes_sync_an_earlier_block() {
    let options = "-D dfs.datanode.synconclose=false -D dfs.namenode.replication.min=2";
    let cluster = Cluster::local(2, options).await;
    let client = hasty_client(&cluster).await;
    let mut writer = client.create("/f", CreateOptions::new()).await.unwrap();
    writer.write_all(&random_bytes(3 * MIB)).await.unwrap();
    writer.hflush().await.unwrap();
    let block = first_block(&client, "/f").await.id;
    cluster.host().run(format!("rm data1/*/*/blk_{block}_*")).await;

    let failed = cluster.datanodes[1].address().await;
    assert_mentions(writer.hsync().await.unwrap_err(), &["cannot sync", &failed]);
}

#[tokio::test]
async fn hsync_waits_for_a_datanode_of_an_earlier_block_that_is_restarting() {
    let options = "-D dfs.datanode.synconclose=false -D dfs.namenode.stale.datanode.interval=1s";
    let mut cluster = Cluster::local(2, options).await;
    let client = cluster.client().await;
    let mut writer = client.create("/f", CreateOptions::new()).await.unwrap();
    writer.write_all(&random_bytes(2 * MIB)).await.unwrap();
    writer.hflush().await.unwrap();
    let address = cluster.datanodes[1].address().await;
    cluster.datanodes[1].kill().await;

    let mut hsync = std::pin::pin!(writer.hsync());
    let is_missed = async || {
        let datanodes = datanodes(&client).await;
        datanodes.iter().any(|node| node.address == address && node.health == Health::Stale)
    };
    tokio::select! {
        outcome = &mut hsync => panic!("hsync gave {outcome:?} with one replica synced"),
        () = until_equal(is_missed, true) => {}
    }
    let command = format!(
        "{} -D dfs.datanode.data.dir=data1 -D dfs.datanode.address={address} datanode",
        cluster.verbline()
    );
    cluster.datanodes[1] = cluster.host().serve(command).await;
    hsync.await.unwrap();
}

#[tokio::test]
async fn a_block_that_loses_a_datanode_under_a_quiet_writer_is_repaired() {
    let options = format!(
        "-D dfs.replication=2 -D dfs.namenode.lease-hard-limit-sec=8 {QUICK_TO_DECLARE_DEATH}"
    );
    // One writer stops inside a block, and the other at its very end.
    for length in [MIB, 2 * MIB] {
        let mut cluster = Cluster::local(2, &options).await;
        let client = cluster.client().await;
        let bytes = random_bytes(length);
        let mut writer = reopened(&client, "/f", &bytes, 1000).await;
        add_datanode(&mut cluster).await;
        cluster.datanodes[0].kill().await;
        until_held_by(&cluster, 2, "/f").await;

        writer.hsync().await.unwrap();
        writer.write_all(b"more").await.unwrap();
        writer.close().await.unwrap();
        cluster.datanodes[1].kill().await;
        let start = client.open("/f").await.unwrap().read_at(0, length).await.unwrap();
        assert!(start == bytes);
    }
}

#[tokio::test]
async fn a_file_that_grew_after_the_copy_of_a_restored_name_folder_is_repaired() {
    let mut cluster = Cluster::local(1, "-D dfs.namenode.name.dir=name -D dfs.replication=1").await;
    let client = cluster.client().await;
    write(&client, "/log", b"old").await;
    cluster.host().run("cp -r name copy").await;
    append(&client, "/log", b" and lost").await;
    cluster.namenode.kill().await;
    cluster.host().run("rm -r name; mv copy name").await;
    cluster.revive_namenode().await;
    cluster.wait_for_datanodes().await;
    client.safe_mode(SafeModeAction::ForceExit).await.unwrap();

    cluster.restart().await;
    client.set_replication("/log", 2).await.unwrap();
    add_datanode(&mut cluster).await;
    until_held_by(&cluster, 1, "/log").await;
    cluster.datanodes[0].kill().await;
    assert_eq!(read(&client, "/log").await.unwrap(), b"old");
}

#[tokio::test]
async fn fsck_and_the_report_count_the_last_block_of_an_open_file() {
    let mut cluster = Cluster::local(2, "-D dfs.replication=2").await;
    let client = cluster.client().await;
    let writer = reopened(&client, "/f", &random_bytes(MIB), 1000).await;
    let ailing = async || {
        let report = client.cluster_report().await.unwrap();
        (report.under_replicated_blocks, report.missing_blocks)
    };
    let fsck = format!("{} fsck /", cluster.verbline());
    cluster.namenode.kill().await;
    cluster.revive_namenode().await;
    cluster.wait_for_datanodes().await;
    assert_mentions(cluster.host().run(&*fsck).await, &["0 under-replicated", "HEALTHY"]);
    drop(writer);

    for (index, expected) in [(0, (1, 0)), (1, (0, 1))] {
        cluster.datanodes[index].kill().await;
        cluster.host().run(format!("rm data{index}/*/*/blk_*")).await;
        cluster.revive_datanode(index).await;
        until_equal(ailing, expected).await;
    }
    let report = cluster.host().spawn(fsck).await.expect_status(1).await.stdout;
    assert_mentions(report, &["/f: blk_", "is MISSING"]);
}

#[tokio::test]
async fn lowering_the_replication_keeps_a_sound_replica_and_not_a_rotten_one() {
    const FILES: usize = 12;
    let options = "-D dfs.replication=2 -D dfs.block.scanner.volume.bytes.per.second=0";
    let cluster = Cluster::local(2, options).await;
    let client = cluster.client().await;
    let bytes = random_bytes(9000);
    let paths: Vec<_> = (0..FILES).map(|number| format!("/{number}")).collect();
    for (number, path) in paths.iter().enumerate() {
        write(&client, path, &bytes).await;
        until_equal(async || first_block(&client, path).await.holders.len(), 2).await;
        let block = first_block(&client, path).await.id;
        let replica = format!("data{}/*/*/blk_{block}_*", number % 2);
        let damage = format!("printf damage | dd of=$(ls {replica}) bs=1 seek=15000 conv=notrunc");
        cluster.host().run(damage).await;
        client.set_replication(path, 1).await.unwrap();
    }
    until_equal(async || replica_files(&cluster).await, FILES).await;
    for path in &paths {
        assert!(read(&client, path).await.unwrap() == bytes);
    }
}

#[tokio::test]
async fn a_read_in_safe_mode_names_it_or_waits_for_the_datanode() {
    let mut cluster = Cluster::local(1, "").await;
    let client = cluster.client().await;
    let hasty = hasty_client(&cluster).await;
    write(&client, "/f", b"kept").await;
    cluster.datanodes[0].kill().await;
    cluster.namenode.kill().await;
    cluster.revive_namenode().await;
    let reader = eventually(async || hasty.open("/f").await).await;
    assert_mentions(reader.read_at(0, 4).await.unwrap_err(), &["safe mode"]);

    let reader = client.open("/f").await.unwrap();
    let (found, ()) = tokio::join!(reader.read_at(0, 4), cluster.revive_datanode(0));
    assert_eq!(found.unwrap(), b"kept"[..]);
}

#[tokio::test]
async fn reads_and_writes_ride_out_a_clean_restart_of_their_only_datanode() {
    let mut cluster = Cluster::local(1, "-D dfs.namenode.stale.datanode.interval=1h").await;
    let client = cluster.client().await;
    let bytes = random_bytes(3 * MIB);
    write(&client, "/closed", &bytes).await;
    let mut writer = client.create("/open", CreateOptions::new()).await.unwrap();
    writer.write_all(&bytes[..700]).await.unwrap();
    writer.hflush().await.unwrap();
    cluster.datanodes[0].stop().await;
    assert_eq!(datanodes(&client).await[0].health, Health::Stale);

    let writing = async {
        let flushed = read(&client, "/open").await.unwrap();
        assert!(flushed == bytes[..700]);
        writer.write_all(&bytes[700..]).await.unwrap();
        writer.close().await.unwrap();
    };
    let (found, checksum, (), (), ()) = tokio::join!(
        read(&client, "/closed"),
        client.checksum("/closed"),
        writing,
        write(&client, "/new", &bytes),
        cluster.revive_datanode(0)
    );
    assert!(found.unwrap() == bytes);
    assert_eq!(checksum.unwrap(), client.checksum("/new").await.unwrap());
    assert!(read(&client, "/open").await.unwrap() == bytes);
}
