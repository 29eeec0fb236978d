//! Stock clients over `hdfs://`. They are ignored unless `integration/test` runs them.

use std::collections::BTreeSet;

use verbline_integration::{Cluster, Group, Host, Process, assert_mentions, eventually};

use crate::read;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients");
const JAVA: &str = "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC \
                    -cp \".:${CLIENTS_PYTHON%/*/*}/classes:${CLIENTS_PYTHON%/*/*}/jars/*\"";
const TREE: &str = "mkdir -p 'tree/a b/ключ'; touch tree/empty; echo 1 >'tree/a b/é+%=.txt'
    head -c 5000001 /dev/urandom >'tree/a b/ключ/large'; head -c 512 /dev/urandom >tree/chunk";

fn write_site(host: &Host, settings: &[(String, String)]) {
    let property = |(name, value): &(String, String)| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let properties: String = settings.iter().map(property).collect();
    let site = format!("<configuration>{properties}</configuration>");
    std::fs::write(host.home.join("core-site.xml"), site).unwrap();
}

/// Hadoop's settings lie in the home folder. Returns the file system's URL.
async fn open_to_all(cluster: &Cluster) -> String {
    let url = format!("hdfs://{}", cluster.namenode.address().await);
    write_site(cluster.host(), &[("fs.defaultFS".into(), url.clone())]);
    cluster.client().await.set_mode("/", 0o777).await.unwrap();
    url
}

/// The start of a script of a user who has a token file.
fn as_alice(verbline: &str) -> String {
    format!("{verbline} token alice --file token; export HADOOP_TOKEN_FILE_LOCATION=$PWD/token")
}

#[tokio::test]
#[ignore = "needs Hadoop's client: run integration/test"]
async fn hadoops_shell_gives_its_usual_output() {
    let cluster = Cluster::local(3, "-D ipc.auth=none -D dfs.blocksize=128m").await;
    let url = open_to_all(&cluster).await;
    let client = cluster.client().await;
    client.set_mode("/", 0o755).await.unwrap();
    client.set_owner("/", Some("root"), None).await.unwrap();
    // What differs from run to run.
    let evened = format!(
        "sed -E -e 's#{url}#URL#g; s#'\"$PWD\"'#/local#g; s/^(Filesystem|URL) .*/\\1 .../' \
         -e '/^(.|2> ).*(^| |\\|)202[1-9]-/ s/20[0-9-]{{8}} [0-9:]{{5,8}}(\\|[0-9]{{13}})?/TIME/g' \
         -e 's/^20[0-9-]{{8}} [0-9:]{{8}}$/TIME/'"
    );
    let script = format!(
        "{JAVA} Transcript '{SOURCES}/shell.txt' | {evened} | diff -U2 '{SOURCES}/shell.txt' -"
    );
    cluster.host().run(script).await;
}

#[tokio::test]
#[ignore = "needs Hadoop's client: run integration/test"]
async fn java_flushes_appends_and_reads_open_files_with_a_token_and_is_told_how_to_get_one() {
    let cluster = Cluster::local(3, "").await;
    open_to_all(&cluster).await;
    let host = cluster.host();
    host.run(format!("{}; {JAVA} Streams", as_alice(&cluster.verbline()))).await;
    assert_eq!(cluster.client().await.status("/CRC32").await.unwrap().owner, "alice");
    let refusal = host.refused(format!("{JAVA} org.apache.hadoop.fs.FsShell -ls /")).await;
    assert_mentions(refusal, &["needs a token", "verbline token"]);
}

/// `SPARK_PYTHON` may name another Python, with another Spark.
#[tokio::test]
#[ignore = "needs Spark: run integration/test"]
async fn spark_keeps_partitioned_parquet_and_its_event_log() {
    let cluster = Cluster::local(3, "").await;
    let url = open_to_all(&cluster).await;
    let client = cluster.client().await;
    client.create_dir_with_mode("/events", 0o777).await.unwrap();
    let script = format!(
        "{}; export PYSPARK_PYTHON=${{SPARK_PYTHON:-$CLIENTS_PYTHON}} SPARK_LOCAL_IP=127.0.0.1 \
         LC_ALL=C.UTF-8; \"$PYSPARK_PYTHON\" '{SOURCES}/spark.py' {url}",
        as_alice(&cluster.verbline())
    );
    cluster.host().run(script).await;
    let log = cluster.host().run(format!("{} dfs -cat '/events/*'", cluster.verbline())).await;
    assert_mentions(log.lines().last().unwrap(), &["SparkListenerApplicationEnd"]);
}

#[tokio::test]
#[ignore = "needs hdfs-native and rclone: run integration/test"]
async fn hdfs_native_and_rclone_copy_a_tree_in_and_out() {
    let cluster = Cluster::local(3, "").await;
    let url = open_to_all(&cluster).await;
    let verbline = cluster.verbline();
    let address = cluster.namenode.address().await;
    write_site(cluster.host(), &[("hadoop.security.authentication".into(), "token".into())]);
    let script = format!(
        "set -e; {TREE}; {}
        HADOOP_CONF_DIR=$PWD \"$CLIENTS_PYTHON\" '{SOURCES}/native.py' {url} tree from-native
        export RCLONE_HDFS_NAMENODE={address} RCLONE_HDFS_USERNAME=$({verbline} token alice)
        rclone copy tree :hdfs:/rclone; rclone copy :hdfs:/rclone from-rclone
        {verbline} dfs -get /native /rclone .
        for copy in from-native from-rclone native rclone; do diff -r tree $copy; done",
        as_alice(&verbline)
    );
    cluster.host().run(script).await;
}

/// Waits until the writer has synced more lines.
async fn goes_on(writer: &Process) {
    let synced = async || {
        let output = writer.output().await;
        assert_eq!(output.status, None, "{}", output.stderr);
        output.stdout.lines().count()
    };
    let goal = synced().await + 30;
    eventually(async || (synced().await >= goal).then_some(()).ok_or("it has stalled")).await;
}

fn assert_whole(journal: &[u8], reported: &str) {
    let line = |number: usize| format!("{number} {}\n", "x".repeat(number * 7919 % 100_000));
    let expected: String = (0..reported.lines().count()).map(line).collect();
    assert!(journal == expected.as_bytes(), "{} bytes, not {}", journal.len(), expected.len());
}

#[tokio::test]
#[ignore = "needs Hadoop's client: run integration/test"]
async fn a_java_writer_loses_nothing_through_killed_datanodes_and_a_killed_leader() {
    let group = Group::local(3, "").await;
    let host = &group.hosts[0];
    let client = group.client().await;
    client.set_mode("/", 0o777).await.unwrap();
    let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
    let mut settings = Vec::from(
        [
            ("fs.defaultFS", "hdfs://group"),
            ("dfs.nameservices", "group"),
            ("dfs.ha.namenodes.group", "nn0,nn1,nn2"),
            ("dfs.client.failover.proxy.provider.group", provider),
            ("dfs.blocksize", "8m"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    settings.extend((0..3).map(|member| {
        (format!("dfs.namenode.rpc-address.group.nn{member}"), group.address(member))
    }));
    write_site(host, &settings);
    let script = format!("{}; exec {JAVA} Journal /journal", as_alice(&group.verbline()));
    let writer = host.spawn(script).await;
    goes_on(&writer).await;

    group.datanodes[0].kill().await;
    goes_on(&writer).await;
    group.namenode(group.wait_until_whole().await).kill().await;
    group.datanodes[1].kill().await;
    goes_on(&writer).await;
    let blocks = async || client.status("/journal").await.unwrap().length >> 23;
    let mut seen = BTreeSet::new();
    while seen.len() < 2 {
        seen.insert(blocks().await);
        goes_on(&writer).await;
    }
    host.run("touch stop").await;
    let reported = writer.expect_status(0).await.stdout;
    assert_whole(&read(&client, "/journal").await.unwrap(), &reported);
}

#[tokio::test]
#[ignore = "needs Hadoop's client: run integration/test"]
async fn a_java_writer_waits_for_its_last_datanode_to_restart() {
    let mut cluster = Cluster::local(0, "-D ipc.auth=none").await;
    open_to_all(&cluster).await;
    let host = cluster.host().clone();
    let datanode = cluster.datanode_command(0, &host).replace(":0 datanode", ":9866 datanode");
    cluster.datanodes.push(host.serve(&datanode).await);
    cluster.wait_for_datanodes().await;
    let writer = host.spawn(format!("exec {JAVA} Journal /journal")).await;
    goes_on(&writer).await;
    cluster.datanodes[0].stop().await;
    let _restarted = host.serve(&datanode).await;
    goes_on(&writer).await;
    host.run("touch stop").await;
    let reported = writer.expect_status(0).await.stdout;
    assert_whole(&read(&cluster.client().await, "/journal").await.unwrap(), &reported);
}
