//! Retiring a datanode, and balancing. The campaign does both under random faults.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};
use verbline_client::tools::Balancer;
use verbline_client::{Client, ClusterReport, CreateOptions, Retirement};
use verbline_integration::{datanodes, random_bytes};

use crate::cluster::{Cluster, EXCLUDED_HOSTS, VOLUMES, seconds};
use crate::files::{is_readable, write};
use crate::runner::simulate;
use crate::world::HostId;

pub fn balancer(client: Client, threshold: f64, bytes_per_second: u64) -> Balancer {
    Balancer { client, threshold, bytes_per_second, includes: Box::new(|_| true) }
}

fn retirement(report: &ClusterReport) -> Option<&Retirement> {
    report.datanodes.iter().find_map(|node| node.retirement.as_ref())
}

impl Cluster {
    pub fn exclude(&mut self, datanode: Option<HostId>) {
        let list = datanode.map(|datanode| self.world[datanode].ip.to_string());
        std::fs::write(EXCLUDED_HOSTS, list.unwrap_or_default()).unwrap();
        self.ask(async |client| client.refresh_nodes().await.unwrap());
    }

    /// Takes a datanode away for good, as soon as the report allows that.
    pub fn destroy_once_retired(&mut self, datanode: HostId) {
        self.ask(async |client| {
            let is_complete =
                |report| retirement(&report).is_some_and(|retirement| retirement.is_complete);
            while !is_complete(client.cluster_report().await.unwrap()) {
                sleep(Duration::from_millis(20)).await;
            }
        });
        self.world.kill(datanode);
        for volume in VOLUMES {
            self.world[datanode].disk.empty(volume.as_ref());
        }
        self.world[datanode].disk.write_back();
    }
}

#[test]
fn single_replicas_and_open_files_leave_a_retiring_datanode_although_the_leader_changes() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 2, &[("dfs.replication", "1")]);
        cluster.write_files(0..40);
        let host = cluster.world.add_host("writer".into());
        let writing = cluster.begin(host, async |client| {
            let mut writers = Vec::new();
            for number in 0..10 {
                let mut writer =
                    client.create(&format!("/open{number}"), CreateOptions::new()).await.unwrap();
                writer.write_all(&random_bytes(700)).await.unwrap();
                writer.hflush().await.unwrap();
                writers.push(writer);
            }
            sleep(seconds(200)).await;
            for (number, writer) in writers.into_iter().enumerate() {
                writer.close().await.unwrap();
                let path = format!("/open{number}");
                assert!(
                    client.status(&path).await.unwrap().length == 700
                        && is_readable(&client, &path).await
                );
            }
        });
        cluster.run_for(seconds(5));
        let retiree = cluster.datanodes[0];
        cluster.exclude(Some(retiree));
        assert!(retirement(&cluster.report()).unwrap().open_files > 0);
        // No other member's files count.
        std::fs::write(EXCLUDED_HOSTS, "").unwrap();
        cluster.world.kill(cluster.leader());
        cluster.destroy_once_retired(retiree);
        assert_eq!((cluster.report().open_files, cluster.count_readable(0..40)), (10, 40));
        cluster.finish(writing);
    });
}

#[test]
fn a_retirement_that_cannot_finish_says_why_and_can_be_called_off() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 4, &[]);
        cluster.write_files(0..20);
        let [retiree, lost] = [0, 1].map(|index| cluster.datanodes[index]);
        cluster.world.kill(lost);
        cluster.run_for(seconds(40));
        cluster.exclude(Some(retiree));
        cluster.run_for(seconds(60));
        let stuck = retirement(&cluster.report()).cloned().unwrap();
        assert!(
            !stuck.is_complete && stuck.obstacle.unwrap().contains("needs 3 replicas, but only 2")
        );

        cluster.start_daemon(lost);
        cluster.wait_for_report(|report| retirement(report).unwrap().is_complete);
        assert!(cluster.reported_replicas() > 60);
        cluster.exclude(None);
        cluster.wait_for_report(|report| {
            report.datanodes.iter().map(|node| node.replicas).sum::<u64>() == 60
        });
    });
}

#[test]
fn the_balancer_fills_a_new_datanode_at_its_bandwidth_and_no_block_is_ever_short() {
    const FILE: usize = 50_000;
    const BANDWIDTH: u64 = 5000;
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 3, &[("dfs.replication", "2")]);
        let newcomer = cluster.datanodes[2];
        cluster.world.kill(newcomer);
        cluster.run_for(seconds(40));
        cluster.ask(async |client| {
            for number in 0..30 {
                write(&client, &format!("/{number}"), FILE).await;
            }
        });
        cluster.start_daemon(newcomer);
        cluster.wait_for_datanodes();
        let host = cluster.world.add_host("balancer".into());
        let balancing = cluster.begin(host, async |client| {
            let capacity = datanodes(&client).await[0].space.capacity;
            let balancer = balancer(client, 2.0 * FILE as f64 / capacity as f64, BANDWIDTH);
            let start = Instant::now();
            while balancer.next_round().await.unwrap().bytes_left > 0 {}
            start.elapsed()
        });
        while cluster.world.is_running(host) {
            cluster.run_for(Duration::from_millis(200));
            let mut names: Vec<_> = (0..3).flat_map(|index| cluster.replica_files(index)).collect();
            names.retain(|name| !name.ends_with(".copy"));
            names.sort();
            assert!(names.chunk_by(|left, right| left == right).all(|copies| copies.len() >= 2));
        }
        let took = cluster.finish(balancing);
        let counts = [0, 1, 2].map(|index| cluster.replica_files(index).len());
        assert!(counts.iter().all(|count| (18..=22).contains(count)), "{counts:?}");
        assert!(took.as_secs() >= (counts[2] * FILE) as u64 / BANDWIDTH, "{took:?}");
        assert_eq!((counts.iter().sum::<usize>(), cluster.count_readable(0..30)), (60, 30));
    });
}
