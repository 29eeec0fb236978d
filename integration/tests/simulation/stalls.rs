//! A process that is paused, busy or away is not dead, and blames nobody.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;
use verbline_client::{CreateOptions, Health};
use verbline_integration::{MIB, random_bytes};

use crate::cluster::{Cluster, NAME_FOLDER, seconds};
use crate::faults::Fault;
use crate::files::write;
use crate::runner::simulate;
use crate::world::{Hang, HostId, log, time};

impl Cluster {
    pub fn suffer(&mut self, fault: Fault, duration: Duration) {
        fault.begin(self, time::now() + duration);
        self.run_for(duration);
        fault.end(self);
    }

    fn holders_of_first_block(&mut self) -> usize {
        self.ask(async |client| client.blocks("/f").await.unwrap()[0].holders.len())
    }
}

fn registrations() -> usize {
    log::count(&["registered with the namenode"])
}

#[test]
fn a_paused_namenode_takes_no_datanode_for_dead_and_none_registers_again() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 3, &[]);
        cluster.write_files(0..3);
        for pause in [40, 800] {
            cluster.suffer(Fault::Freeze(cluster.leader()), seconds(pause));
            assert!(cluster.report().datanodes.iter().all(|node| node.health == Health::Live));
            cluster.run_for(seconds(10));
        }
        assert_eq!((registrations(), log::count(&["is dead"])), (3, 0));
    });
}

#[test]
fn heartbeats_do_not_wait_for_a_journal_that_hangs() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 3, &[("dfs.client.retry.time", "300s")]);
        let user = cluster.world.add_host("user".into());
        let hang = Fault::HungDisk(cluster.leader(), NAME_FOLDER.into(), Hang::All);
        hang.begin(&mut cluster, time::now());
        // So many long edits need the journal to grow.
        let changes = cluster.begin(user, async |client| {
            let deep = format!("/{}", "x".repeat(250)).repeat(30);
            let make = async |number| client.create_dir_all(&format!("/{number}{deep}")).await;
            futures_util::future::try_join_all((0..200).map(make)).await
        });
        cluster.run_for(seconds(100));
        hang.end(&mut cluster);
        let report = cluster.report();
        assert!(report.datanodes.iter().all(|node| node.last_contact_ms < 15_000), "{report:?}");
        cluster.finish(changes).unwrap();
        assert_eq!(registrations(), 3);
    });
}

/// Writes a few packets to `/f`, with a pause after each.
fn begin_slow_write(cluster: &mut Cluster) -> (HostId, crate::cluster::Outcome<()>) {
    let writer = cluster.world.add_host("writer".into());
    let outcome = cluster.begin(writer, async |client| {
        let mut writer = client.create("/f", CreateOptions::new()).await.unwrap();
        for _ in 0..6 {
            writer.write_all(&vec![7; 3 * MIB]).await.unwrap();
            writer.hsync().await.unwrap();
            sleep(Duration::from_millis(20)).await;
        }
        writer.close().await.unwrap();
    });
    (writer, outcome)
}

#[test]
fn a_paused_writer_blames_no_datanode() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 3, &[]);
        let (writer, outcome) = begin_slow_write(&mut cluster);
        for _ in 0..6 {
            let running = Duration::from_millis(cluster.world.random.u64(20..200));
            cluster.run_for(running);
            cluster.suffer(Fault::Freeze(writer), seconds(100));
        }
        cluster.finish(outcome);
        assert_eq!((log::count(&["writing without"]), cluster.holders_of_first_block()), (0, 3));
    });
}

#[test]
fn a_broken_connection_is_made_again_before_its_datanode_is_blamed() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 3, &[]);
        let (writer, outcome) = begin_slow_write(&mut cluster);
        cluster.run_until("a replica", |cluster| !cluster.replica_files(2).is_empty());
        cluster.run_for(Duration::from_millis(50));
        for &datanode in &cluster.datanodes {
            let world = &cluster.world;
            world.network.lock().reset(world[writer].ip, world[datanode].ip);
        }
        cluster.finish(outcome);
        assert_eq!((log::count(&["writing without"]), cluster.holders_of_first_block()), (0, 3));
    });
}

#[test]
fn an_overloaded_datanode_is_waited_for_and_not_dropped() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 1, &[("dfs.replication", "1")]);
        cluster.write_files(0..1);
        // One is the namenode's, and the other will be the reader's.
        cluster.config.set("ipc.limits.connections", 2);
        cluster.suffer(Fault::Kill(cluster.datanodes.clone()), Duration::ZERO);
        cluster.config.set("ipc.limits.connections", 100);
        cluster.run_for(seconds(1));
        let reader = cluster.world.add_host("reader".into());
        cluster.begin(reader, async |client| {
            assert!(crate::files::is_readable(&client, "/0").await);
            sleep(seconds(20)).await;
        });
        cluster.run_for(seconds(5));
        cluster.ask(async |client| write(&client, "/f", 9).await);
        assert!(log::count(&["ipc.limits.connections"]) > 0);
        assert_eq!(log::count(&["writing without"]), 0);
    });
}

#[test]
fn a_first_connection_waits_for_a_namenode_that_is_away() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 0, &[]);
        let user = cluster.world.add_host("user".into());
        let outcome = cluster.begin(user, async |client| client.create_dir("/d").await);
        cluster.suffer(Fault::Kill(vec![cluster.leader()]), seconds(50));
        cluster.finish(outcome).unwrap();
        assert_eq!(log::count(&[" user ", "waiting for the namenode", "nothing listens"]), 1);
    });
}

/// How long it takes to read a file whose datanode freezes in mid-block.
fn time_to_read_past_a_frozen_datanode(seed: u64, settings: &[(&str, &str)]) -> Duration {
    let mut cluster = Cluster::start(seed, 2, &[settings, &[("dfs.blocksize", "32m")]].concat());
    cluster.ask(async |client| write(&client, "/f", 24 * MIB).await);
    let [near, far] = cluster.datanodes[..] else { unreachable!() };
    let reader = cluster.world.add_host("reader".into());
    // So the namenode names it last.
    cluster.world.freeze(far);
    cluster.run_for(seconds(40));
    let outcome = cluster.begin(reader, async |client| {
        let mut stream = client.open("/f").await.unwrap().stream_range(0..u64::MAX);
        let mut bytes = stream.next().await.unwrap().unwrap().to_vec();
        sleep(seconds(10)).await;
        let start = tokio::time::Instant::now();
        while let Some(piece) = stream.next().await {
            bytes.extend(piece.unwrap());
        }
        assert!(bytes == random_bytes(24 * MIB));
        start.elapsed()
    });
    cluster.run_for(seconds(5));
    Fault::Freeze(far).end(&mut cluster);
    cluster.world.freeze(near);
    cluster.finish(outcome)
}

#[test]
fn a_replica_that_stalls_in_mid_stream_loses_the_race_to_another() {
    simulate(|seed| assert!(time_to_read_past_a_frozen_datanode(seed, &[]) < seconds(10)));
}

#[test]
fn with_no_race_a_stalled_replica_is_given_up_at_its_time_out() {
    let no_race = [("dfs.client.hedged.read.threadpool.size", "0")];
    simulate(|seed| assert!(time_to_read_past_a_frozen_datanode(seed, &no_race) > seconds(30)));
}

#[test]
fn a_busy_datanode_is_passed_over_but_costs_no_block_a_replica() {
    simulate(|seed| {
        let settings = [("dfs.datanode.max.transfer.threads", "1"), ("dfs.replication", "2")];
        let mut cluster = Cluster::start(seed, 7, &settings);
        cluster.ask(async |client| {
            // With five of seven busy, a writer that only tried again would seldom find the free two.
            let mut idle =
                client.create("/idle", CreateOptions::new().replication(5)).await.unwrap();
            idle.write_all(b"x").await.unwrap();
            idle.hflush().await.unwrap();
            let no_patience = tokio::time::Instant::now() + seconds(20);
            for number in 0..10 {
                write(&client, &format!("/{number}"), 9).await;
                // For the second report, but not for a repair.
                sleep(seconds(1) / 10).await;
                assert_eq!(client.blocks(&format!("/{number}")).await.unwrap()[0].holders.len(), 2);
            }
            assert!(tokio::time::Instant::now() < no_patience);

            let mut wide = client.create("/f", CreateOptions::new().replication(3)).await.unwrap();
            wide.write_all(b"x").await.unwrap();
            let (waited, left) = tokio::join!(wide.close(), async {
                sleep(seconds(20)).await;
                idle.close().await
            });
            waited.and(left).unwrap();
        });
        assert_eq!(log::count(&["replicas, because no more"]), 0);
        assert_eq!(cluster.holders_of_first_block(), 3);
    });
}
