//! How copies are ordered and given up.

use verbline_integration::MIB;

use crate::cluster::{Cluster, seconds, volume};
use crate::files::write;
use crate::runner::simulate;
use crate::world::{Hang, time};

#[test]
fn repair_is_not_paced_by_heartbeats() {
    const BLOCKS: usize = 600;
    simulate(|seed| {
        let settings =
            [("dfs.replication", "1"), ("dfs.blocksize", "512"), ("dfs.heartbeat.interval", "20s")];
        let mut cluster = Cluster::start(seed, 3, &settings);
        cluster.run_for(seconds(60));
        cluster.ask(async |client| {
            write(&client, "/f", BLOCKS * 512).await;
            client.set_replication("/f", 2).await.unwrap();
        });
        let start = time::now();
        cluster.eventually(|cluster| match cluster.reported_replicas() as usize {
            count if count == 2 * BLOCKS => Ok(()),
            count => Err(format!("{count} replicas")),
        });
        assert!(time::now() - start < seconds(3 * 20), "it took {:?}", time::now() - start);
    });
}

#[test]
fn a_copy_that_is_dropped_ends_at_its_target_too() {
    simulate(|seed| {
        let mut cluster = Cluster::start(seed, 2, &[("dfs.replication", "1")]);
        cluster.ask(async |client| {
            write(&client, "/f", 20 * MIB).await;
            client.set_replication("/f", 2).await.unwrap();
        });
        let target = usize::from(!cluster.replica_files(0).is_empty());
        let has_copy = |cluster: &mut Cluster| !cluster.replica_files(target).is_empty();
        cluster.run_until("a copy to begin", has_copy);
        let source = &cluster.world[cluster.datanodes[1 - target]];
        source.hangs.lock().extend([(volume(0), Hang::All), (volume(1), Hang::All)]);
        // Copies end with their registration.
        cluster.world.kill(cluster.leader());
        cluster.start_daemon(cluster.leader());
        cluster.run_for(seconds(10));
        assert!(!has_copy(&mut cluster));
    });
}
