//! Single situations in a group of namenodes, with the default timers.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};
use verbline_client::{CreateOptions, Role};
use verbline_disk::simulation::Trouble;

use crate::cluster::{Cluster, NAME_FOLDER, seconds};
use crate::faults::{Fault, Link};
use crate::runner::simulate;
use crate::witnesses::Witnesses;
use crate::world::{Hang, HostId, log, time};

const ELECTED: [&str; 1] = ["it leads the group"];

impl Cluster {
    fn standbys(&self) -> Vec<HostId> {
        self.namenodes.iter().copied().filter(|&host| host != self.leader()).collect()
    }

    /// The longest that any call of a busy writer takes, while `fault` strikes the leader for a minute.
    fn longest_wait_through(&mut self, fault: impl FnOnce(&Self, HostId) -> Fault) -> Duration {
        let host = self.world.add_host("writer".into());
        let top = format!("/{}", time::now().as_millis());
        let outcome = self.begin(host, async move |client| {
            client.create_dir(&top).await.unwrap();
            let path = format!("{top}/f");
            let mut writer = client.create(&path, CreateOptions::new()).await.unwrap();
            let end = Instant::now() + seconds(30);
            let mut longest = Duration::ZERO;
            let mut rounds = 0;
            while Instant::now() < end {
                let start = Instant::now();
                // A second effect of either would be an error.
                client.create_dir(&format!("{top}/new")).await.unwrap();
                client.rename(&format!("{top}/new"), &format!("{top}/{rounds}")).await.unwrap();
                writer.write_all(&[7; 4000]).await.unwrap();
                writer.hsync().await.unwrap();
                longest = longest.max(start.elapsed());
                rounds += 1;
            }
            writer.close().await.unwrap();
            assert_eq!(client.status(&top).await.unwrap().entries, rounds + 1);
            assert_eq!(client.status(&path).await.unwrap().length, rounds * 4000);
            longest
        });
        let running = Duration::from_millis(self.world.random.u64(5000..6000));
        self.run_for(running);
        let fault = fault(self, self.leader());
        self.suffer(fault, seconds(60));
        self.wait_for_group();
        // Datanodes find a member that is back within a heartbeat or two.
        self.run_for(seconds(15));
        self.finish(outcome)
    }
}

#[test]
fn service_is_back_within_three_seconds_of_the_loss_of_the_leader() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 3, &[("dfs.blocksize", "64k")]);
        let faults: [fn(&Cluster, HostId) -> Fault; 6] = [
            |_, leader| Fault::Kill(vec![leader]),
            |_, leader| Fault::PowerCut(vec![leader]),
            |_, leader| Fault::Freeze(leader),
            |cluster, leader| Fault::cut_from_group(cluster, leader, true, true),
            |cluster, leader| Fault::cut_from_group(cluster, leader, true, false),
            |cluster, leader| Fault::cut_from_group(cluster, leader, false, true),
        ];
        for (number, fault) in faults.into_iter().enumerate() {
            let longest = cluster.longest_wait_through(fault);
            tracing::info!("the longest wait was {longest:?}");
            assert!((seconds(1)..seconds(3)).contains(&longest), "{longest:?} in fault {number}");
        }
    });
}

#[test]
fn a_sick_disk_takes_out_only_its_own_member() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 1, &[("dfs.replication", "1")]);
        let hung = |_: &_, leader| Fault::HungDisk(leader, NAME_FOLDER.into(), Hang::Syncs);
        assert!(cluster.longest_wait_through(hung) < seconds(3));
        assert_eq!(log::count(&["handing over", "has not answered"]), 1);

        let full = cluster.leader();
        cluster.world[full].disk.set_trouble(NAME_FOLDER.as_ref(), Some(Trouble::Full));
        cluster.ask(async |client| {
            // More than the journal has reserved.
            for number in 0..30 {
                let deep = format!("/{number}{}", format!("/{:x<200}", "").repeat(30));
                for leaf in 0..10 {
                    client.create_dir_all(&format!("/{leaf}{deep}")).await.unwrap();
                }
            }
        });
        assert!(cluster.leader() != full && cluster.world.is_running(full));
        cluster.world[full].disk.set_trouble(NAME_FOLDER.as_ref(), None);
        cluster.wait_for_group();
    });
}

#[test]
fn neither_brief_stalls_nor_a_member_that_comes_back_depose_the_leader() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 1, &[]);
        let leader = cluster.leader();
        let standby = cluster.standbys()[0];
        let elections = log::count(&ELECTED);
        for _ in 0..10 {
            cluster.suffer(Fault::Freeze(leader), Duration::from_millis(500));
            cluster.run_for(seconds(1));
        }
        cluster.suffer(Fault::cut_from_group(&cluster, standby, true, true), seconds(20));
        cluster.suffer(Fault::Freeze(standby), seconds(20));
        cluster.wait_for_group();
        assert_eq!(log::count(&ELECTED), elections);
    });
}

#[test]
fn without_a_majority_calls_fail_and_name_the_missing_members() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 1, &[("dfs.client.retry.time", "8s")]);
        for keeps_leader in [true, false] {
            let kept = if keeps_leader { cluster.leader() } else { cluster.standbys()[0] };
            let lost: Vec<_> =
                cluster.namenodes.iter().copied().filter(|&host| host != kept).collect();
            let host = cluster.world.add_host("user".into());
            let outcome = cluster.begin(host, async |client| {
                sleep(seconds(2)).await;
                [client.status("/").await.unwrap_err(), client.create_dir("/d").await.unwrap_err()]
            });
            cluster.run_for(seconds(1));
            cluster.suffer(Fault::PowerCut(lost.clone()), seconds(60));
            for error in cluster.finish(outcome) {
                let text = error.to_string();
                let names =
                    |host: &HostId| text.contains(&format!("{} at ", cluster.world[*host].name));
                assert!(text.contains("majority") && lost.iter().all(names), "{text}");
            }
            cluster.wait_for_group();
        }
    });
}

#[test]
fn a_leader_that_is_cut_off_answers_nothing_from_its_old_state() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 1, &[]);
        let witnesses = Witnesses::start(&mut cluster);
        for _ in 0..4 {
            cluster.run_for(seconds(5));
            // An edit that it cannot commit would hold its reads back anyway.
            witnesses.are_resting.store(true, Ordering::Relaxed);
            cluster.run_for(seconds(1));
            let cut = Fault::cut_from_group(&cluster, cluster.leader(), true, true);
            cut.begin(&mut cluster, time::now() + seconds(10));
            cluster.run_for(seconds(3));
            witnesses.are_resting.store(false, Ordering::Relaxed);
            cluster.run_for(seconds(7));
            cut.end(&mut cluster);
        }
        witnesses.check();
    });
}

#[test]
fn a_member_whose_disk_is_lost_is_replaced_from_an_image_and_can_lead() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(
            seed,
            3,
            1,
            &[("dfs.replication", "1"), ("dfs.namenode.checkpoint.txns", "100")],
        );
        cluster.write_files(0..15);
        let lost = cluster.leader();
        let longest = cluster.longest_wait_through(|_, leader| Fault::LostNameFolder(leader));
        assert!(longest < seconds(3) && log::count(&["took the leader's image"]) == 1);
        let name = cluster.world[lost].name;
        cluster.ask(async |client| client.fail_over_to(name).await.unwrap());
        assert_eq!((cluster.leader(), cluster.count_readable(0..15)), (lost, 15));
    });
}

#[test]
fn a_client_and_a_datanode_that_know_one_member_find_the_rest() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 1, &[("dfs.replication", "1")]);
        let known = cluster.leader();
        let whole = cluster.config.clone();
        let address = format!("{}:8020", cluster.world[known].ip);
        cluster.config.set("dfs.ha.namenodes.group", "").set("fs.defaultFS", address);
        cluster.suffer(Fault::Kill(cluster.datanodes.clone()), seconds(1));
        let host = cluster.world.add_host("user".into());
        let outcome = cluster.begin(host, async |client| {
            sleep(seconds(20)).await;
            crate::files::write(&client, "/f", 9).await;
        });
        cluster.config = whole;
        cluster.run_for(seconds(10));
        cluster.world.kill(known);
        cluster.finish(outcome);
    });
}

#[test]
fn an_operators_safe_mode_outlasts_the_leader() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 1, &[]);
        let enter = verbline_client::SafeModeAction::Enter;
        cluster.ask(async move |client| client.safe_mode(enter).await.unwrap());
        let old = cluster.leader();
        cluster.world.kill(old);
        let report = cluster.report();
        assert!(report.safe_mode.unwrap().contains("operator"));
        let active = report.namenodes.iter().find(|member| member.role == Role::Active);
        assert_ne!(active.unwrap().name, cluster.world[old].name);
    });
}

#[test]
fn no_replica_is_deleted_on_the_word_of_a_leader_that_has_been_deposed() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 2, &[("dfs.replication", "2")]);
        cluster.write_files(0..10);
        let set_replication = |cluster: &mut Cluster, replication| {
            cluster.ask(async move |client| {
                for number in 0..10 {
                    client.set_replication(&format!("/{number}"), replication).await.unwrap();
                }
            });
        };
        // One of these delays has the very answer held back that orders the trims.
        for delay in 2..14 {
            cluster.eventually(|cluster| {
                if cluster.reported_replicas() == 20 { Ok(()) } else { Err("repairing".into()) }
            });
            set_replication(&mut cluster, 1);
            cluster.run_for(seconds(delay));
            let from = cluster.world[cluster.leader()].ip;
            for datanode in cluster.datanodes.clone() {
                let late = Fault::LateCalls(Link { from, to: cluster.world[datanode].ip });
                late.begin(&mut cluster, time::now() + seconds(25));
            }
            cluster.run_for(seconds(4));
            set_replication(&mut cluster, 2);
            let successor = cluster.world[cluster.standbys()[0]].name;
            cluster.ask(async move |client| client.fail_over_to(successor).await.unwrap());
            cluster.run_for(seconds(18));
            let before = [0, 1].map(|index| cluster.replica_files(index));
            for _ in 0..100 {
                cluster.run_for(Duration::from_millis(100));
                assert_eq!([0, 1].map(|index| cluster.replica_files(index)), before);
            }
        }
        assert!(log::count(&["deposed", "deletions"]) > log::count(&["deposed", " 0 deletions"]));
    });
}

#[test]
fn a_standby_does_not_wait_for_the_report_of_a_block_that_is_being_appended_to() {
    simulate(|seed| {
        let mut cluster = Cluster::start_group(seed, 3, 1, &[("dfs.replication", "1")]);
        cluster.write_files(0..1);
        let standby = cluster.standbys()[0];
        let from = cluster.world[cluster.datanodes[0]].ip;
        let cut = Fault::Partition(vec![Link { from, to: cluster.world[standby].ip }]);
        cut.begin(&mut cluster, time::now() + seconds(20));
        cluster.suffer(Fault::Kill(vec![standby]), seconds(1));
        cluster.run_for(seconds(5));
        let name = cluster.world[standby].name;
        let host = cluster.world.add_host("writer".into());
        let outcome = cluster.begin(host, async move |client| {
            let mut writer = client.append("/0").await.unwrap();
            writer.write_all(b"more").await.unwrap();
            writer.hflush().await.unwrap();
            sleep(seconds(40)).await;
            client.fail_over_to(name).await.unwrap();
            writer.close().await.unwrap();
        });
        cluster.run_for(seconds(14));
        cut.end(&mut cluster);
        cluster.finish(outcome);
    });
}
