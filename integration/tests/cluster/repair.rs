//! Lost and corrupt replicas are replaced, excess ones go, and `fsck` tells.

use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use verbline_client::ErrorKind;
use verbline_integration::{Cluster, MIB, assert_mentions, random_bytes, until_equal};

use crate::recovery::first_block;
use crate::{read, replica_files, replicas, write};

const QUICK_TO_DECLARE_DEATH: &str = "-D dfs.namenode.heartbeat.recheck-interval=100";
const NO_SCAN: &str = "-D dfs.block.scanner.volume.bytes.per.second=0";

async fn corrupt(cluster: &Cluster, datanode: usize) {
    cluster
        .host()
        .run(format!(
            "printf damage | dd of=$(ls data{datanode}/*/*/blk_*) bs=1 seek=500000 conv=notrunc"
        ))
        .await;
}

async fn distinct_replicas(cluster: &Cluster) -> String {
    // A replica may move while this looks.
    cluster
        .host()
        .try_run(
            "find data* -name 'blk_*' | xargs md5sum | cut -c -32 | uniq -c | awk '{print $1}'",
        )
        .await
        .stdout
}

#[tokio::test]
async fn a_flipped_byte_is_never_returned_and_its_replica_is_replaced_with_no_spare_datanode() {
    let cluster = Cluster::local(2, NO_SCAN).await;
    let (client, bytes) = (cluster.client().await, random_bytes(MIB + 5));
    write(&client, "/f", &bytes).await;
    until_equal(async || replicas(&client).await, vec![1, 1]).await;
    corrupt(&cluster, 0).await;
    let read_and_look = async || {
        assert!(read(&client, "/f").await.unwrap() == bytes);
        distinct_replicas(&cluster).await
    };
    until_equal(read_and_look, "2\n".into()).await;
}

#[tokio::test]
async fn with_every_replica_bad_the_read_names_file_and_block_and_none_is_deleted() {
    let mut cluster = Cluster::local(2, NO_SCAN).await;
    let (client, bytes) = (cluster.client().await, random_bytes(MIB + 5));
    write(&client, "/f", &bytes).await;
    until_equal(async || replicas(&client).await, vec![1, 1]).await;
    corrupt(&cluster, 0).await;
    corrupt(&cluster, 1).await;
    let error = client.open("/f").await.unwrap().read_at(0, MIB).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    let block = first_block(&client, "/f").await.id;
    assert_mentions(error, &[&format!("blk_{block} of /f"), "fails its checksum at offset 487424"]);
    until_equal(async || client.blocks("/f").await.unwrap()[0].corrupt.len(), 2).await;

    // Reading on after the error must not skip the bad bytes.
    let (mut reader, mut found) = (client.open("/f").await.unwrap(), Vec::new());
    for _ in 0..4 {
        assert!(reader.read_to_end(&mut found).await.is_err() && bytes.starts_with(&found));
    }
    for index in 0..2 {
        cluster.datanodes[index].kill().await;
        cluster.revive_datanode(index).await;
        cluster.datanodes[index].logged("registered").await;
    }
    cluster.wait_for_datanodes().await;
    assert!(
        client.open("/f").await.unwrap().read_at(600_000, 1000).await.unwrap()
            == bytes[600_000..601_000]
    );
    let fsck = cluster
        .host()
        .spawn(format!("{} fsck / -locations", cluster.verbline()))
        .await
        .expect_status(1)
        .await;
    assert_mentions(
        fsck.stdout,
        &[
            &format!("/f: blk_{block} is CORRUPT in every replica"),
            "(corrupt)",
            "1 corrupt, 0 missing",
            "'/' is CORRUPT",
        ],
    );
    assert_eq!(replica_files(&cluster).await, 2);
}

#[tokio::test]
async fn the_scanner_finds_damaged_truncated_and_vanished_replicas_that_nobody_reads() {
    let cluster = Cluster::local(
        2,
        "-D dfs.block.scanner.volume.bytes.per.second=1g -D dfs.datanode.scan.period.hours=100ms",
    )
    .await;
    let client = cluster.client().await;
    write(&client, "/f", &random_bytes(MIB + 5)).await;
    for harm in [
        "printf damage | dd of=$file bs=1 seek=9000 conv=notrunc",
        "truncate -s 20000 $file",
        "rm $file",
    ] {
        let is_whole =
            async || cluster.host().try_run("cmp data0/*/*/blk_* data1/*/*/blk_*").await.status;
        cluster.host().run(format!("file=$(ls data0/*/*/blk_*); {harm}")).await;
        until_equal(is_whole, Some(0)).await;
    }
    until_equal(async || client.blocks("/f").await.unwrap()[0].holders.len(), 2).await;
}

#[tokio::test]
async fn a_dead_datanodes_replicas_are_replaced_and_the_excess_goes_when_it_returns() {
    let cluster =
        Cluster::local(3, &format!("-D dfs.replication=2 {QUICK_TO_DECLARE_DEATH}")).await;
    let (client, bytes) = (cluster.client().await, random_bytes(19 * MIB));
    write(&client, "/f", &bytes).await;
    let (victim, blocks) =
        (cluster.datanodes[0].address().await, async || client.blocks("/f").await.unwrap());
    let all_have_two_elsewhere = async || {
        blocks()
            .await
            .iter()
            .all(|block| block.holders.iter().filter(|holder| **holder != victim).count() == 2)
    };
    cluster.datanodes[0].signal(Signal::STOP).await;
    until_equal(all_have_two_elsewhere, true).await;

    cluster.datanodes[0].signal(Signal::CONT).await;
    cluster.wait_for_datanodes().await;
    until_equal(
        async || {
            (
                replica_files(&cluster).await,
                blocks().await.iter().all(|block| block.holders.len() == 2),
            )
        },
        (20, true),
    )
    .await;
    assert!(read(&client, "/f").await.unwrap() == bytes);
}

#[tokio::test]
async fn replicas_follow_a_change_of_replication_and_fsck_finds_a_missing_block() {
    let mut cluster =
        Cluster::local(3, &format!("-D dfs.replication=1 {QUICK_TO_DECLARE_DEATH}")).await;
    let (client, bytes) = (cluster.client().await, random_bytes(3 * MIB));
    write(&client, "/d/f", &bytes).await;
    assert_eq!(
        client.set_replication("/d/f", 0).await.unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    client.set_replication("/d/f", 4).await.unwrap();
    until_equal(async || replicas(&client).await, vec![2; 3]).await;
    let fsck = format!("{} fsck /d -files -blocks", cluster.verbline());
    let first = first_block(&client, "/d/f").await.id;
    let facts = [
        "/d/f 3145728 bytes, replication 4, 2 blocks",
        "1048576 bytes, 3 replicas\n",
        &format!("  blk_{first}_"),
        "2 blocks want more replicas than there are datanodes (3)",
        "HEALTHY",
    ];
    assert_mentions(cluster.host().run(&*fsck).await, &facts);

    client.set_replication("/d/f", 1).await.unwrap();
    cluster.restart().await;
    until_equal(async || replica_files(&cluster).await, 2).await;
    assert!(read(&client, "/d/f").await.unwrap() == bytes);

    cluster.kill_datanodes().await;
    until_equal(
        async || cluster.host().try_run(&*fsck).await.stdout.contains("0 corrupt, 2 missing"),
        true,
    )
    .await;
    assert_mentions(
        cluster.host().spawn(fsck).await.expect_status(1).await.stdout,
        &[&format!("/d/f: blk_{} is MISSING", first + 1)],
    );
}
