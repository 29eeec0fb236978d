//! The file systems that are compared. Each has a namenode and three datanodes on loopback TCP.

use std::path::{Path, PathBuf};
use std::time::Instant;

use verbline_integration::{Host, Process, eventually, until_equal};

pub const DATANODES: usize = 3;
pub const MEBIBYTES: usize = 1024;
pub const META: &str = "bench meta --callers 32 --files 30000 --json";
const JAVA_META: &str = "HdfsLoad meta 32 10000";

/// The commands of one system. Each cluster has a fresh home.
pub struct System {
    pub name: &'static str,
    pub host: Host,
    format: String,
    namenode: String,
    datanode: Box<dyn Fn(usize) -> String>,
    first_write: String,
    pub list: String,
    pub meta: String,
    pub io: String,
    /// Unless `io` gives those figures.
    pub reads: Option<String>,
    live_datanodes: String,
}

/// A release build of Verbline.
pub struct Build {
    pub name: &'static str,
    pub folder: PathBuf,
}

impl Build {
    /// The one that this program is part of.
    pub fn current() -> Self {
        let folder = std::env::current_exe().unwrap().parent().unwrap().to_owned();
        Self { name: crate::VERBLINE, folder }
    }
}

pub fn verbline(build: &Build, syncs: bool) -> System {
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
             '{folder}/reads' /f {options}"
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
pub fn verbline_over_hdfs(build: &Build, peers: &Path) -> System {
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

pub fn hdfs(peers: &Path) -> System {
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
    pub async fn launch(&self) -> (Vec<Process>, f64) {
        self.host.run(format!("{}; sync", self.format)).await;
        let start = Instant::now();
        let mut daemons = Vec::new();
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
}
