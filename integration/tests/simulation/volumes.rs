//! One volume hangs or breaks, and the datanode goes on with the other.

use tokio::io::AsyncWriteExt;
use verbline_client::{CreateOptions, Health};
use verbline_disk::simulation::Trouble;

use crate::cluster::{Cluster, seconds, volume};
use crate::faults::Fault;
use crate::runner::simulate;
use crate::world::{Hang, log, time};

const ONE_REPLICA: [(&str, &str); 2] = [("dfs.replication", "1"), ("dfs.client.retry.time", "5s")];

impl Cluster {
    fn strike(&mut self, fault: Fault) -> Fault {
        fault.begin(self, time::now());
        fault
    }

    fn hang_first_volume(&mut self, hang: Hang) -> Fault {
        self.strike(Fault::HungDisk(self.datanodes[0], volume(0), hang))
    }

    fn wait_for_failed_volumes(&mut self, count: u64) {
        self.wait_for_report(|report| report.datanodes[0].failed_volumes == count);
    }
}

#[test]
fn a_volume_that_hangs_stops_nothing_on_the_other_and_is_used_again_when_it_answers() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 1, &ONE_REPLICA);
        cluster.write_files(0..200);
        let hang = cluster.hang_first_volume(Hang::All);
        let sound = cluster.count_readable(0..200);
        assert!((60..140).contains(&sound), "{sound} are readable");
        cluster.wait_for_failed_volumes(1);
        assert_eq!(log::count(&["ERROR", "the volume /a has not answered"]), 1);

        let start = time::now();
        cluster.write_files(200..220);
        assert_eq!(cluster.count_readable(200..220), 20);
        cluster.ask(async |client| {
            for number in (0..20).chain(200..220) {
                client.remove(&format!("/{number}")).await.unwrap();
            }
        });
        cluster.run_until("deletions", |cluster| cluster.replica_files(0).len() < 200);
        cluster.world.kill(cluster.leader());
        cluster.start_daemon(cluster.leader());
        cluster.wait_for_datanodes();
        assert!(time::now() - start < seconds(30), "something has waited for the hung volume");

        hang.end(&mut cluster);
        cluster.wait_for_failed_volumes(0);
        assert_eq!(cluster.count_readable(20..200), 180);
        cluster.run_until("deletions", |cluster| cluster.replica_files(0).len() == 180);
    });
}

#[test]
fn reads_do_not_wait_for_syncs() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 1, &ONE_REPLICA);
        cluster.write_files(0..20);
        cluster.hang_first_volume(Hang::Syncs);
        let writers = cluster.world.add_host("writers".into());
        cluster.begin(writers, async |client| {
            let write =
                async |number| crate::files::write(&client, &format!("/w{number}"), 9).await;
            futures_util::future::join_all((0..200).map(write)).await;
        });
        cluster.run_for(seconds(2));
        let start = time::now();
        assert_eq!(cluster.count_readable(0..20), 20);
        assert!(time::now() - start < seconds(1));
    });
}

#[test]
fn the_replicas_of_a_volume_that_hangs_for_long_are_replaced_and_none_is_left_twice() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 2, &[("dfs.replication", "2")]);
        cluster.write_files(0..20);
        let hang = cluster.hang_first_volume(Hang::All);
        cluster.run_for(seconds(590));
        assert_eq!(cluster.replica_files(0).len(), 20);
        cluster.run_until("copies", |cluster| cluster.replica_files(0).len() > 20);
        cluster.wait_for_report(|report| report.under_replicated_blocks == 0);

        hang.end(&mut cluster);
        cluster.wait_for_failed_volumes(0);
        assert_eq!(cluster.reported_replicas(), 40);
        cluster.ask(async |client| {
            for number in 0..20 {
                client.remove(&format!("/{number}")).await.unwrap();
            }
        });
        cluster.run_until("deletions", |cluster| cluster.replica_files(0).is_empty());
    });
}

#[test]
fn a_datanode_starts_without_a_volume_that_hangs_and_takes_it_in_later() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 1, &ONE_REPLICA);
        cluster.write_files(0..20);
        let hang = cluster.hang_first_volume(Hang::All);
        cluster.strike(Fault::Kill(cluster.datanodes.clone())).end(&mut cluster);
        cluster.wait_for_report(|report| {
            let node = &report.datanodes[0];
            node.health == Health::Live && node.replicas < 20
        });
        cluster.write_files(20..30);
        hang.end(&mut cluster);
        cluster.wait_for_report(|report| report.datanodes[0].replicas == 30);
        assert_eq!(cluster.count_readable(0..30), 30);
    });
}

#[test]
fn a_broken_volume_is_used_again_once_it_works() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 1, &ONE_REPLICA);
        cluster.write_files(0..20);
        let fault = Fault::SickDisk(cluster.datanodes[0], volume(0), Trouble::Failing(1.0));
        let fault = cluster.strike(fault);
        cluster.wait_for_report(|report| report.missing_blocks > 0);
        assert_eq!(log::count(&["ERROR", "the volume /a has failed", "Input/output error"]), 1);
        cluster.write_files(20..30);
        fault.end(&mut cluster);
        cluster.wait_for_report(|report| report.missing_blocks == 0);
        assert_eq!(cluster.count_readable(0..30), 30);
    });
}

#[test]
fn an_idle_writer_keeps_no_disk_space_from_others() {
    simulate(|seed| {
        let settings = [("dfs.replication", "1"), ("dfs.blocksize", "900g")];
        let mut cluster = Cluster::start(seed, 1, &settings);
        cluster.ask(async |client| {
            // Each volume has room for one such block.
            let mut idle = Vec::new();
            for number in 0..5 {
                let path = format!("/{number}");
                let mut writer = client.create(&path, CreateOptions::new()).await.unwrap();
                writer.write_all(b"x").await.unwrap();
                writer.hflush().await.unwrap();
                idle.push(writer);
            }
            for writer in idle {
                writer.close().await.unwrap();
            }
        });
        assert_eq!(cluster.replica_files(0).len(), 5);
    });
}
