//! The loads on each file system, by its usual client on this host.

use std::path::Path;
use std::time::Instant;

use verbline_integration::{Group, Host};

use crate::systems::{
    Build, DATANODES, MEBIBYTES, META, System, hdfs, verbline, verbline_over_hdfs,
};
use crate::{ROUNDS, field, record};

impl System {
    async fn measure(&self) {
        let (daemons, launch_time) = self.launch().await;
        record("launch", self.name, launch_time * 1e3);
        record(
            "idle memory",
            self.name,
            (daemons[0].memory("VmRSS").await + daemons[1].memory("VmRSS").await) as f64 / 1024.0,
        );
        record("ls", self.name, seconds(&self.host, &self.list) * 1e3);
        let meta = format!("export NAMENODE_PID={}; {}", daemons[0].id, self.meta);
        let meta = self.host.run_quietly(&meta);
        if meta.contains("status_cost_us") {
            record("status cost", self.name, field(&meta, "status_cost_us"));
            record("create cost", self.name, field(&meta, "create_cost_us"));
        }
        let io = self.host.run_quietly(&self.io);
        let reads = self.reads.as_ref().map_or(io.clone(), |reads| self.host.run_quietly(reads));
        for (work, output, key) in [
            ("status", &meta, "statuses_per_s"),
            ("create", &meta, "creates_per_s"),
            ("write", &io, "write_mib_per_s"),
            ("read", &reads, "read_mib_per_s"),
            ("random reads", &reads, "random_reads_per_s"),
        ] {
            record(work, self.name, field(output, key));
        }
    }
}

fn seconds(host: &Host, script: &str) -> f64 {
    let start = Instant::now();
    host.run_quietly(script);
    start.elapsed().as_secs_f64()
}

async fn measure_group() {
    let group = Group::local(DATANODES, "-D dfs.heartbeat.interval=3s").await;
    let meta = group.hosts[0].run_quietly(&format!("sync; {} {META}", group.verbline()));
    for (work, key) in [("status", "statuses_per_s"), ("create", "creates_per_s")] {
        record(work, "Verbline, three namenodes", field(&meta, key));
    }
}

pub async fn compare(peers: &Path) {
    let current = Build::current();
    let first = Build { name: "0.1.0", folder: peers.join("0.1.0/target/release") };
    for _ in 0..ROUNDS {
        verbline(&current, false).measure().await;
        measure_group().await;
        verbline(&first, false).measure().await;
        hdfs(peers).measure().await;
        verbline_over_hdfs(&current, peers).measure().await;
        {
            let synced = verbline(&current, true);
            let _daemons = synced.launch().await;
            record(
                "synced write",
                synced.name,
                field(&synced.host.run_quietly(&synced.io), "write_mib_per_s"),
            );
        }
        let host = Host::local();
        host.run("sync").await;
        let streams = format!(
            "for copy in 1 2 3; do dd if=/dev/zero of=$copy bs=1M count={MEBIBYTES} conv=fsync \
             status=none & done; wait"
        );
        record("synced write", "dd", MEBIBYTES as f64 / seconds(&host, &streams));
    }
}
