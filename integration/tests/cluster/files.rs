//! Writing and reading through the client library.

use std::io::SeekFrom;

use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use verbline_client::{Client, CreateOptions, ErrorKind};
use verbline_integration::{Cluster, MIB, assert_mentions, random_bytes, until_equal};

use crate::{read, replica_files, replicas, write};

#[tokio::test]
async fn files_of_every_awkward_size_read_back_also_after_all_daemons_are_killed() {
    let mut cluster = Cluster::local(3, "").await;
    let client = cluster.client().await;
    let sizes =
        [0, 1, 511, 512, 513, MIB - 1, MIB, MIB + 1, 2 * MIB, 2 * MIB + 1, 4 * MIB, 7 * MIB + 77];
    for size in sizes {
        write(&client, &format!("/sizes/{size}"), &random_bytes(size)).await;
    }
    let blocks = sizes.iter().map(|size| size.div_ceil(2 * MIB) as u64).sum();
    for _ in 0..2 {
        until_equal(async || replicas(&client).await, vec![blocks; 3]).await;
        for size in sizes {
            assert!(
                read(&client, &format!("/sizes/{size}")).await.unwrap() == random_bytes(size),
                "{size}"
            );
        }
        cluster.restart().await;
    }
}

#[tokio::test]
async fn seeks_and_positioned_reads_match_the_bytes_written() {
    let cluster = Cluster::local(1, "").await;
    let (client, bytes) = (cluster.client().await, random_bytes(6 * MIB + 333));
    // Blocks that are no multiple of a packet.
    let mut writer =
        client.create("/f", CreateOptions::new().block_size(MIB as u64 + 1536)).await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for part in bytes.chunks(99_999) {
        writer.write_all(part).await.unwrap();
        writer.flush().await.unwrap();
    }
    writer.shutdown().await.unwrap();
    assert!(writer.write_all(b"late").await.is_err());

    let mut reader = client.open("/f").await.unwrap();
    client.rename("/f", "/moved").await.unwrap();
    for _ in 0..150 {
        let longest = 1 << random.u8(..23);
        let (offset, length) = (random.usize(..bytes.len() + 100), random.usize(..longest));
        let expected = &bytes[offset.min(bytes.len())..(offset + length).min(bytes.len())];
        assert!(
            reader.read_at(offset as u64, length).await.unwrap() == expected,
            "{offset} {length}"
        );

        let here = reader.stream_position().await.unwrap() as i64;
        let to = [
            SeekFrom::Start(offset as u64),
            SeekFrom::Current(offset as i64 - here),
            SeekFrom::End(offset as i64 - bytes.len() as i64),
        ];
        assert_eq!(reader.seek(to[random.usize(..3)]).await.unwrap(), offset as u64);
        let mut found = Vec::new();
        (&mut reader).take(length as u64).read_to_end(&mut found).await.unwrap();
        assert!(found == expected, "{offset} {length}");
    }
    assert!(reader.seek(SeekFrom::End(i64::MIN)).await.is_err());
    assert!(reader.read_at(u64::MAX, usize::MAX).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_dead_datanode_is_passed_over_for_reads_and_new_blocks() {
    let cluster = Cluster::local(3, "").await;
    let (client, bytes) = (cluster.client().await, random_bytes(9 * MIB));
    write(&client, "/before", &bytes).await;
    until_equal(async || replicas(&client).await, vec![5; 3]).await;
    cluster.datanodes[1].kill().await;
    write(&client, "/after", &bytes).await;
    for path in ["/before", "/after"] {
        assert!(read(&client, path).await.unwrap() == bytes);
    }

    cluster.kill_datanodes().await;
    let client =
        Client::from_config(cluster.config().set("dfs.client.retry.time", "0")).await.unwrap();
    let mut writer = client.create("/nowhere", CreateOptions::new()).await.unwrap();
    writer.write_all(b"x").await.unwrap();
    assert_mentions(
        writer.close().await.unwrap_err(),
        &["0 can take it", "the writer could not use it", "nothing listens"],
    );
}

#[tokio::test]
async fn deleting_frees_the_replicas_of_closed_and_of_open_files() {
    let cluster = Cluster::local(2, "").await;
    let client = cluster.client().await;
    write(&client, "/kept", b"kept").await;
    write(&client, "/d/closed", &random_bytes(3 * MIB)).await;
    let mut open =
        client.create("/d/open", CreateOptions::new().block_size(64 << 20)).await.unwrap();
    open.write_all(&random_bytes(2 * MIB)).await.unwrap();
    until_equal(async || replica_files(&cluster).await, 8).await;
    let rival = client.create("/d/open", CreateOptions::new()).await;
    assert_eq!(rival.unwrap_err().kind(), ErrorKind::AnotherWriter);

    client.remove_all("/d").await.unwrap();
    assert_eq!(open.close().await.unwrap_err().kind(), ErrorKind::LeaseLost);
    until_equal(async || replica_files(&cluster).await, 2).await;
    assert_eq!(read(&client, "/kept").await.unwrap(), b"kept");
}

#[tokio::test]
async fn a_directory_of_several_pages_is_listed_whole_and_in_order() {
    let cluster = Cluster::local(0, "").await;
    let client = cluster.client().await;
    let names: Vec<_> = (0..2500).map(|number| format!("{number:04}")).collect();
    let makers = names.iter().map(|name| {
        let (client, path) = (client.clone(), format!("/big/{name}"));
        async move { client.create_dir_all(&path).await.unwrap() }
    });
    makers.collect::<tokio::task::JoinSet<_>>().join_all().await;
    let entries = client.list("/big").unwrap().collect().await.unwrap();
    assert_eq!(entries.into_iter().map(|entry| entry.name).collect::<Vec<_>>(), names);
}

#[tokio::test]
async fn only_a_failure_that_may_pass_is_unavailable() {
    let cluster = Cluster::local(0, "").await;
    let kind = async |key, value| {
        verbline_client::Client::from_config(cluster.config().set(key, value))
            .await
            .unwrap_err()
            .kind()
    };
    assert_eq!(kind("ipc.auth", "none").await, ErrorKind::PermissionDenied);
    assert_eq!(kind("dfs.replication", "0").await, ErrorKind::InvalidArgument);
    cluster.namenode.kill().await;
    assert_eq!(kind("dfs.client.retry.time", "200ms").await, ErrorKind::Unavailable);
}
