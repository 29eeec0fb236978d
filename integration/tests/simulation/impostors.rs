//! A replica or a datanode that only looks like the right one. Random faults seldom get this far.

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use verbline_client::{Client, CreateOptions, FileWriter};

use crate::cluster::{Cluster, seconds};
use crate::faults::{Fault, Link};
use crate::runner::simulate;
use crate::world::time;

/// So many that each datanode is the first of some pipeline.
const FILES: usize = 32;
const FLUSHED: &[u8] = &[b'f'; 100];
const LOST: &[u8] = &[b'l'; 1000];
const APPENDED: &[u8] = &[b'a'; 200];

fn paths() -> impl Iterator<Item = String> {
    (0..FILES).map(|number| format!("/{number}"))
}

async fn create_and_flush(client: &Client) -> Vec<FileWriter> {
    let create = async |path: String| {
        let mut writer = client.create(&path, CreateOptions::new()).await.unwrap();
        writer.write_all(FLUSHED).await.unwrap();
        writer.hflush().await.unwrap();
        writer
    };
    join_all(paths().map(create)).await
}

/// How many of the files can be read. Each of those must hold `expected`.
fn count_whole(cluster: &mut Cluster, expected: Vec<u8>) -> usize {
    cluster.ask(async move |client| {
        let read = async |path: String| {
            let mut found = Vec::new();
            client.open(&path).await.ok()?.read_to_end(&mut found).await.ok()?;
            assert!(found == expected, "{path} holds {:?}", String::from_utf8_lossy(&found));
            Some(())
        };
        join_all(paths().map(read)).await.into_iter().flatten().count()
    })
}

#[test]
fn a_stale_replica_that_is_long_enough_is_never_read() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 4, &[("ipc.limits.buffered-bytes", "1g")]);
        let datanodes = cluster.datanodes.clone();
        let writer = cluster.world.add_host("writer".into());
        cluster.begin(writer, async |client| {
            let mut writers = create_and_flush(&client).await;
            sleep(seconds(5)).await;
            let flush_more = async |writer: &mut FileWriter| {
                writer.write_all(LOST).await.unwrap();
                writer.hflush().await
            };
            join_all(writers.iter_mut().map(flush_more)).await
        });
        cluster.run_for(seconds(4));

        // The later bytes reach only the first datanode of each pipeline.
        let from = cluster.world[datanodes[0]].ip;
        let links = datanodes.iter().map(|&other| Link { from, to: cluster.world[other].ip });
        let losses: Vec<_> = links.map(Fault::LostReplies).collect();
        losses.iter().for_each(|loss| loss.begin(&mut cluster, time::now()));
        cluster.run_for(seconds(4));
        cluster.world.kill(writer);
        cluster.world.kill(datanodes[0]);
        losses.iter().for_each(|loss| loss.end(&mut cluster));

        let cut_short = cluster.ask(async |client| {
            let mut cut_short = Vec::new();
            for path in paths() {
                client.recover_lease(&path).await.unwrap();
                if client.status(&path).await.unwrap().length == FLUSHED.len() as u64 {
                    cut_short.push(path);
                } else {
                    client.remove(&path).await.unwrap();
                }
            }
            // Only a block that has been repaired is appended to.
            sleep(seconds(200)).await;
            for path in &cut_short {
                let mut writer = client.append(path).await.unwrap();
                writer.write_all(APPENDED).await.unwrap();
                writer.close().await.unwrap();
                assert_eq!(client.blocks(path).await.unwrap().len(), 1);
            }
            cut_short.len()
        });
        assert!(cut_short > 0);

        let expected = [FLUSHED, APPENDED].concat();
        datanodes[1..].iter().for_each(|&other| cluster.world.kill(other));
        cluster.start_daemon(datanodes[0]);
        assert_eq!(count_whole(&mut cluster, expected.clone()), 0);
        datanodes[1..].iter().for_each(|&other| cluster.start_daemon(other));
        assert_eq!(count_whole(&mut cluster, expected), cut_short);
    });
}

#[test]
fn a_datanode_does_not_answer_for_the_one_whose_address_it_has_taken() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 3, &[("dfs.replication", "1")]);
        let writer = cluster.world.add_host("writer".into());
        cluster.begin(writer, async |client| {
            let _writers = create_and_flush(&client).await;
            std::future::pending::<()>().await;
        });
        cluster.run_for(seconds(4));
        cluster.world.kill(writer);

        let moved = Fault::MovedAddresses(cluster.datanodes.clone());
        let unannounced = Fault::cut_from_namenode(&cluster, &cluster.datanodes);
        unannounced.begin(&mut cluster, time::now());
        moved.begin(&mut cluster, time::now());
        moved.end(&mut cluster);
        assert_eq!(count_whole(&mut cluster, FLUSHED.into()), 0);
        unannounced.end(&mut cluster);
        cluster.run_for(seconds(30));
        assert_eq!(count_whole(&mut cluster, FLUSHED.into()), FILES);
    });
}
