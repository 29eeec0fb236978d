//! Flushes, appends, leases, and pipelines that fail.

use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use verbline_client::{Client, CreateOptions, ErrorKind, FileWriter};
use verbline_integration::{
    Cluster, MIB, assert_mentions, datanodes, eventually, random_bytes, until_equal,
};

use crate::recovery::hasty_client;
use crate::{read, replica_files, write};

async fn flushed(client: &Client, path: &str, bytes: &[u8]) -> FileWriter {
    let mut writer = client.create(path, CreateOptions::new()).await.unwrap();
    writer.write_all(bytes).await.unwrap();
    writer.hflush().await.unwrap();
    writer
}

async fn holders(client: &Client, path: &str) -> Vec<usize> {
    client.blocks(path).await.unwrap().iter().map(|block| block.holders.len()).collect()
}

#[tokio::test]
async fn flushed_bytes_are_readable_at_once_and_synced_ones_are_in_the_length() {
    let cluster = Cluster::local(3, "-D dfs.datanode.synconclose=false").await;
    let (client, bytes) = (cluster.client().await, random_bytes(5 * MIB));
    let (mut writer, mut written) = (flushed(&client, "/f", b"").await, 0);
    for (step, end) in [1, 2, 511, 512, 700, 700, MIB + 3, 2 * MIB, 2 * MIB, 2 * MIB + 1, 5 * MIB]
        .into_iter()
        .enumerate()
    {
        let mut earlier = client.open("/f").await.unwrap();
        writer.write_all(&bytes[written..end]).await.unwrap();
        if step % 2 == 0 {
            writer.hsync().await.unwrap();
            assert_eq!(client.status("/f").await.unwrap().length, end as u64);
        } else {
            writer.hflush().await.unwrap();
        }
        let mut found = Vec::new();
        earlier.read_to_end(&mut found).await.unwrap();
        assert!(
            found == bytes[..written] && read(&client, "/f").await.unwrap() == bytes[..end],
            "{end}"
        );
        written = end;
    }
    assert_mentions(
        cluster.host().run(format!("{} fsck /", cluster.verbline())).await,
        &["1 open for writing", "HEALTHY"],
    );
    writer.close().await.unwrap();
}

#[tokio::test]
async fn appends_fill_the_last_block_unless_a_replica_of_it_is_away() {
    let mut cluster = Cluster::local(3, "-D dfs.namenode.stale.datanode.interval=1s").await;
    let (client, bytes) = (cluster.client().await, random_bytes(3 * MIB));
    write(&client, "/f", b"").await;
    let append = async |start: usize, end: usize| {
        let mut writer = client.append("/f").await.unwrap();
        assert_eq!(client.append("/f").await.unwrap_err().kind(), ErrorKind::AnotherWriter);
        writer.write_all(&bytes[start..end]).await.unwrap();
        writer.close().await.unwrap();
        assert!(read(&client, "/f").await.unwrap() == bytes[..end]);
    };
    for pair in [0, 5, 5, 512, 1000, 2 * MIB, 2 * MIB + 7, 2 * MIB + 9].windows(2) {
        append(pair[0], pair[1]).await;
        until_equal(async || holders(&client, "/f").await, vec![3; pair[1].div_ceil(2 * MIB)])
            .await;
    }
    cluster.datanodes[0].kill().await;
    let is_missed = async || {
        datanodes(&client).await.iter().any(|node| node.health == verbline_client::Health::Stale)
    };
    until_equal(is_missed, true).await;
    append(2 * MIB + 9, 3 * MIB).await;
    cluster.revive_datanode(0).await;
    until_equal(async || holders(&client, "/f").await, vec![3; 3]).await;
}

#[tokio::test]
async fn a_write_goes_on_without_a_killed_or_frozen_datanode_whose_stale_replica_is_then_replaced()
{
    let mut cluster =
        Cluster::local(3, "-D dfs.blocksize=64m -D dfs.client.socket-timeout=2s").await;
    let (client, bytes) = (cluster.client().await, random_bytes(9 * MIB));
    let mut writer = flushed(&client, "/f", &bytes[..MIB + 7]).await;
    cluster.datanodes[0].kill().await;
    cluster.datanodes[1].signal(Signal::STOP).await;
    writer.write_all(&bytes[MIB + 7..]).await.unwrap();
    writer.close().await.unwrap();
    assert!(holders(&client, "/f").await.iter().all(|&count| count == 1));

    cluster.datanodes[1].signal(Signal::CONT).await;
    cluster.revive_datanode(0).await;
    until_equal(async || holders(&client, "/f").await.iter().all(|&count| count == 3), true).await;
    let blocks = holders(&client, "/f").await.len();
    until_equal(async || replica_files(&cluster).await, 3 * blocks).await;
    cluster.datanodes[2].kill().await;
    assert!(read(&client, "/f").await.unwrap() == bytes);
}

#[tokio::test]
async fn below_the_minimum_replication_a_write_fails_and_names_the_datanode() {
    let mut cluster = Cluster::local(2, "-D dfs.namenode.replication.min=2").await;
    let client =
        Client::from_config(cluster.config().set("dfs.client.retry.time", "1s")).await.unwrap();
    let (writer, victim) =
        (flushed(&client, "/f", b"kept").await, cluster.datanodes[1].address().await);
    cluster.datanodes[1].kill().await;
    assert_mentions(
        writer.close().await.unwrap_err(),
        &["cannot write blk_", &format!("datanode {victim}:")],
    );
    assert_mentions(
        client.recover_lease("/f").await.unwrap_err(),
        &["dfs.namenode.replication.min", &format!("datanode {victim}:"), "-force"],
    );
    cluster.revive_datanode(1).await;
    cluster.client().await.recover_lease("/f").await.unwrap();
    assert_eq!(read(&client, "/f").await.unwrap(), b"kept");
}

#[tokio::test]
async fn a_writer_rides_out_a_restart_of_every_daemon() {
    let mut cluster = Cluster::local(2, "").await;
    let (client, bytes) = (cluster.client().await, random_bytes(5 * MIB));
    let mut writer = flushed(&client, "/f", &bytes[..2 * MIB + 700]).await;
    cluster.restart().await;
    assert!(read(&client, "/f").await.unwrap() == bytes[..2 * MIB + 700]);
    writer.write_all(&bytes[2 * MIB + 700..]).await.unwrap();
    writer.close().await.unwrap();
    assert!(read(&client, "/f").await.unwrap() == bytes);
}

#[tokio::test]
async fn a_dropped_writers_lease_runs_out_while_an_idle_one_keeps_its_own() {
    let cluster = Cluster::local(2, "-D dfs.namenode.lease-hard-limit-sec=3").await;
    let client = cluster.client().await;
    let idle = flushed(&client, "/idle", b"idle").await;
    drop((flushed(&client, "/dropped", b"flushed").await, flushed(&client, "/empty", b"").await));
    until_equal(async || client.cluster_report().await.unwrap().open_files, 1).await;
    idle.close().await.unwrap();
    let mut next = client.append("/dropped").await.unwrap();
    next.write_all(b" and more").await.unwrap();
    next.close().await.unwrap();
    assert_eq!(read(&client, "/dropped").await.unwrap(), b"flushed and more");
}

#[tokio::test]
async fn after_a_forced_recovery_the_old_writer_changes_nothing() {
    let cluster = Cluster::local(3, "").await;
    let client = cluster.client().await;
    let mut old = flushed(&client, "/f", b"old").await;
    assert_eq!(
        cluster.host().run(format!("{} dfsadmin -recoverLease /f", cluster.verbline())).await,
        "/f is closed\n"
    );
    let mut new = client.append("/f").await.unwrap();
    new.write_all(b" new").await.unwrap();
    new.hflush().await.unwrap();
    // The writer may have noticed already, and then says the same again.
    let _ = old.write_all(b" zombie").await;
    assert_eq!(old.hflush().await.unwrap_err().kind(), ErrorKind::LeaseLost);
    new.close().await.unwrap();
    assert_eq!(read(&client, "/f").await.unwrap(), b"old new");
}

#[tokio::test]
async fn with_its_datanodes_away_an_open_file_is_neither_read_nor_closed_as_empty() {
    let mut cluster = Cluster::local(2, "").await;
    let client = cluster.client().await;
    let _writer = flushed(&client, "/f", b"flushed").await;
    let mut forced = flushed(&client, "/forced", b"synced").await;
    forced.hsync().await.unwrap();
    forced.write_all(b" and lost").await.unwrap();
    cluster.kill_datanodes().await;
    assert_mentions(
        hasty_client(&cluster).await.open("/f").await.unwrap_err(),
        &["cannot read /f", "no datanode can tell the length of blk_"],
    );
    let command =
        format!("{} -D dfs.client.retry.time=0 dfsadmin -recoverLease /f", cluster.verbline());
    eventually(async || {
        Some(cluster.host().refused(&*command).await)
            .filter(|text| text.contains("sure to have all of blk_"))
            .ok_or("no cause yet")
    })
    .await;
    cluster
        .host()
        .run(format!("{} dfsadmin -recoverLease /forced -force", cluster.verbline()))
        .await;
    assert_eq!(
        client.status("/forced").await.map(|status| (status.is_being_written, status.length)),
        Ok((false, 6))
    );
    client.remove("/forced").await.unwrap();

    cluster.restart().await;
    until_equal(
        async || client.status("/f").await.map(|status| (status.is_being_written, status.length)),
        Ok((false, 7)),
    )
    .await;
    assert_eq!(read(&client, "/f").await.unwrap(), b"flushed");
}

#[tokio::test]
async fn a_read_moves_on_when_its_datanodes_die_in_the_middle() {
    let cluster = Cluster::local(3, "-D dfs.blocksize=64m").await;
    let (client, bytes) = (cluster.client().await, random_bytes(20 * MIB));
    write(&client, "/f", &bytes).await;
    until_equal(async || holders(&client, "/f").await, vec![3]).await;
    let mut readers = Vec::new();
    for _ in 0..12 {
        readers.push(client.open("/f").await.unwrap());
        assert_eq!(readers.last_mut().unwrap().read_u8().await.unwrap(), bytes[0]);
    }
    cluster.datanodes[0].kill().await;
    cluster.datanodes[1].kill().await;
    for mut reader in readers {
        let mut rest = Vec::new();
        reader.read_to_end(&mut rest).await.unwrap();
        assert!(rest == bytes[1..]);
    }
}
