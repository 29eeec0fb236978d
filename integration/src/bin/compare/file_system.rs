//! A namenode, three datanodes and their client on this host, over loopback TCP.

use std::path::{Path, PathBuf};
use std::time::Instant;

use verbline_integration::{Group, Host, Process, eventually, until_equal};

use crate::{ROUNDS, field, record};

const DATANODES: usize = 3;
const MEBIBYTES: usize = 1024;
const META: &str = "bench meta --callers 32 --files 30000 --json";
const JAVA_META: &str = "HdfsLoad meta 32 10000";

/// The commands of one system. Each cluster has a fresh home.
struct System {
    name: &'static str,
    host: Host,
    format: String,
    namenode: String,
    datanode: Box<dyn Fn(usize) -> String>,
    first_write: String,
    list: String,
    meta: String,
    io: String,
    /// Unless `io` gives those figures.
    reads: Option<String>,
    live_datanodes: String,
}

/// A release build of Verbline.
struct Build {
    name: &'static str,
    folder: PathBuf,
}

fn verbline(build: &Build, syncs: bool) -> System {
    let host = Host::local();
    let folder = build.folder.display();
    let options = format!(
        "-D ipc.transport=tcp -D fs.defaultFS={} -D dfs.datanode.synconclose={syncs}",
        host.address
    );
    let verbline = format!("'{folder}/verbline' {options}");
    let datanode = format!("{verbline} -D dfs.datanode.address={}:0", host.address);
    System {
        name: build.name,
        format: format!("{verbline} namenode -format"),
        namenode: format!("{verbline} namenode"),
        datanode: Box::new(move |number| {
            format!("{datanode} -D dfs.datanode.data.dir=data{number} datanode")
        }),
        first_write: format!("head -c 1M /dev/zero | {verbline} dfs -put -f - /first"),
        list: format!("{verbline} dfs -ls /"),
        meta: format!("{verbline} {META}"),
        // With the warm-up that HDFS gets.
        io: format!(
            "{verbline} bench io --mib {} >&2; {verbline} bench io --mib {MEBIBYTES} --json",
            MEBIBYTES / 4
        ),
        reads: Some(format!(
            "head -c {MEBIBYTES}M /dev/zero | {verbline} dfs -put - /f; sync; \
             '{folder}/examples/reads' /f {options}"
        )),
        live_datanodes: format!("{verbline} dfsadmin -report | grep -c ' live  '"),
        host,
    }
}

/// Writes Hadoop's settings into the host's home, and returns the command that runs Java with them.
fn prepare_java(host: &Host, peers: &Path) -> String {
    let home = host.home.display();
    let any_port = "127.0.0.1:0";
    let settings = [
        ("fs.defaultFS", &*format!("hdfs://{}:8020", host.address)),
        ("hadoop.tmp.dir", &format!("{home}/${{node}}")),
        ("dfs.namenode.http-address", any_port),
        ("dfs.datanode.address", any_port),
        ("dfs.datanode.ipc.address", any_port),
        ("dfs.datanode.http.address", any_port),
        ("dfs.webhdfs.enabled", "false"),
        ("dfs.namenode.datanode.registration.ip-hostname-check", "false"),
        ("dfs.namenode.handler.count", "32"),
        ("ipc.client.connect.retry.interval", "50"),
        ("ipc.client.connect.max.retries", "600"),
    ]
    .map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"));
    for site in ["core-site.xml", "hdfs-site.xml"] {
        std::fs::write(
            host.home.join(site),
            format!("<configuration>{}</configuration>", settings.concat()),
        )
        .unwrap();
    }
    std::fs::write(
        host.home.join("log4j.properties"),
        "log4j.rootLogger=ERROR,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\nlog4j.\
         appender.out.target=System.err\nlog4j.appender.out.layout=org.apache.log4j.SimpleLayout",
    )
    .unwrap();
    format!("java -cp '.:{0}/classes:{0}/hdfs/*'", peers.display())
}

/// The same client and loads as HDFS gets, by a user with a token.
fn verbline_over_hdfs(build: &Build, peers: &Path) -> System {
    let own = verbline(build, false);
    let java = prepare_java(&own.host, peers);
    let java = format!("HADOOP_TOKEN_FILE_LOCATION=token {java}");
    let token = own.namenode.replace(" namenode", " token $(id -un) --file token");
    System {
        name: "Verbline over hdfs://",
        format: format!("{}; {token}", own.format),
        first_write: format!("{java} HdfsLoad first-write"),
        list: format!("{java} org.apache.hadoop.fs.FsShell -ls /"),
        meta: format!("{java} {JAVA_META}"),
        io: format!("{java} HdfsLoad io {MEBIBYTES}"),
        reads: None,
        ..own
    }
}

fn hdfs(peers: &Path) -> System {
    let host = Host::local();
    let java = prepare_java(&host, peers);
    let namenode = format!("{java} -Dnode=name org.apache.hadoop.hdfs.server.namenode.NameNode");
    System {
        name: "HDFS",
        format: format!("{namenode} -format"),
        namenode,
        first_write: format!("{java} HdfsLoad first-write"),
        list: format!("{java} org.apache.hadoop.fs.FsShell -ls /"),
        meta: format!("{java} {JAVA_META}"),
        io: format!("{java} HdfsLoad io {MEBIBYTES}"),
        reads: None,
        live_datanodes: format!(
            "{java} org.apache.hadoop.hdfs.tools.DFSAdmin -report -live | grep -c ^Name"
        ),
        datanode: Box::new(move |number| {
            format!("{java} -Dnode=data{number} org.apache.hadoop.hdfs.server.datanode.DataNode")
        }),
        host,
    }
}

impl System {
    /// Returns the daemons, and the seconds from their launch to the end of a first write.
    async fn launch(&self) -> (Vec<Process>, f64) {
        self.host.run(format!("{}; sync", self.format)).await;
        let (start, mut daemons) = (Instant::now(), Vec::new());
        for command in
            std::iter::once(self.namenode.clone()).chain((0..DATANODES).map(&self.datanode))
        {
            daemons.push(self.host.spawn(format!("exec {command}")).await);
        }
        eventually(async || {
            Some(self.host.try_run(&*self.first_write).await)
                .filter(|output| output.status == Some(0))
                .ok_or("no write yet")
        })
        .await;
        let seconds = start.elapsed().as_secs_f64();
        until_equal(
            async || self.host.try_run(&*self.live_datanodes).await.stdout,
            format!("{DATANODES}\n"),
        )
        .await;
        (daemons, seconds)
    }

    async fn measure(&self) {
        let (daemons, launch_time) = self.launch().await;
        record("launch", self.name, launch_time * 1e3);
        record(
            "idle memory",
            self.name,
            (daemons[0].memory("VmRSS").await + daemons[1].memory("VmRSS").await) as f64 / 1024.0,
        );
        record("ls", self.name, seconds(&self.host, &self.list) * 1e3);
        let meta = self.host.run_quietly(&self.meta);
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
    let own_folder = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let current = Build { name: crate::VERBLINE, folder: own_folder };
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
