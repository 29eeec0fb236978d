//! `start-dfs` on one host, contact files, and `getconf`. The lab has `start-dfs` over ssh.

use verbline_integration::{Host, assert_mentions};

const SBIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../sbin");

/// Runs a script with a loopback network, a host name and process ids of its own, so that the
/// default ports are free and no detached daemon outlives it. It has the release archive's layout
/// in its home.
pub async fn isolated(script: &str) -> String {
    let host = Host::local();
    let script = format!("ip link set lo up; cp -r '{SBIN}' .; exec 2>&1\n{script}");
    std::fs::write(host.home.join("script"), script).unwrap();
    host.run(
        "PATH=$PATH:/usr/sbin:/sbin exec unshare --map-root-user --net --uts --pid --fork \
         --kill-child bash -e script",
    )
    .await
}

#[tokio::test]
async fn with_no_config_start_dfs_gives_a_working_cluster_and_formats_only_once() {
    let output = isolated(
        "sbin/start-dfs.sh; echo bytes | verbline dfs -put - /f 2>/dev/null; sbin/start-dfs.sh
        sbin/stop-dfs.sh -D fs.defaultFS=localhost:1 -D dfs.name.dir=/a -D dfs.data.dir=/b || \
         true; verbline status; sbin/stop-dfs.sh
        verbline status || echo status fails
        sleep 600 & for file in .verbline/*/run/*.pid; do echo $! >$file; done
        sbin/stop-dfs.sh; sbin/start-dfs.sh; verbline dfs -cat /f; sbin/stop-dfs.sh; kill -0 $!
        grep -c \"INFO stopping\" .verbline/*/logs/verbline-datanode-*.log",
    )
    .await;
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    let counts = [
        "Formatted",
        "datanode started",
        "datanode already running",
        "datanode running",
        "datanode stopped",
        "datanode not running",
        "127.0.0.1:9866 tcp",
        "1 of 1 datanodes are live, 0 of those on RDMA",
    ]
    .map(|text| words.matches(text).count());
    assert_eq!(counts, [1, 2, 1, 1, 2, 2, 4, 4], "{output}");
    assert_mentions(
        &output,
        &[
            "Config:  built-in defaults",
            "status fails",
            "is the namenode of another cluster",
            "\nbytes\n",
            "stopped\n2\n",
        ],
    );
}

#[tokio::test]
async fn start_dfs_starts_nothing_on_a_doubtful_config() {
    let output = isolated(
        "verbline start-dfs >/dev/null; echo bytes | verbline dfs -put - /f; verbline stop-dfs \
         >/dev/null
        refused() { if verbline \"$@\" start-dfs; then exit 1; fi; }
        refused -D dfs.namenode.name.dir=$HOME/unmounted
        mkdir -p hdfs/current; refused -D dfs.namenode.name.dir=$HOME/hdfs -D \
         dfs.datanode.data.dir=$HOME/hdfs
        refused -D dfs.datanode.data.dir=data
        refused -D dfs.namenode.hosts.provider.classname=Json -D dfs.replication=x
        find hdfs unmounted 2>/dev/null | xargs; verbline status | grep -c 'not running'
        verbline namenode -format -force; refused; verbline stop-dfs",
    )
    .await;
    assert_mentions(
        output,
        &[
            "not formatted, but the datanode on localhost is running or holds blocks",
            "set dfs.namenode.name.dir to a new",
            "set dfs.datanode.data.dir to a new",
            "dfs.datanode.data.dir is the relative path data",
            "lists of hosts in any other form",
            "dfs.replication is \"x\"",
            "hdfs hdfs/current\n2\n",
            "localhost: the datanode ended",
            "folder belongs to cluster",
        ],
    );
}

#[tokio::test]
async fn two_clusters_share_a_host_and_a_home_through_contact_files() {
    let (host, mut daemons) = (Host::local(), Vec::new());
    let contacts = ["one.toml", "two.xml"];
    for contact in contacts {
        let verbline = format!(
            "verbline -D ipc.transport=tcp -D fs.defaultFS={}:0 -D \
             'hadoop.tmp.dir=${{user.home}}/\"<{contact}>\"/${{host.name}}'",
            host.address
        );
        let datanode = host.spawn(format!("exec verbline --config {contact} datanode")).await;
        datanode.logged("waiting up to 600s").await;
        let client = host
            .spawn(format!(
                "verbline dfsadmin --config {contact} -wait 1; echo {contact} | verbline dfs \
                 --config {contact} -put - /f"
            ))
            .await;
        host.run(format!("{verbline} namenode -format")).await;
        daemons.extend([
            datanode,
            host.serve(format!("{verbline} namenode --contact {contact}")).await,
        ]);
        client.expect_status(0).await;
    }
    for contact in contacts {
        assert_eq!(
            host.run(format!("env -u HOME VERBLINE_CONF_DIR={contact} verbline dfs -cat /f")).await,
            format!("{contact}\n")
        );
    }
    for daemon in &daemons {
        daemon.stop().await;
    }
    assert_mentions(
        host.refused("verbline --config one.toml -D dfs.client.retry.time=100ms dfs -ls /").await,
        &["one.toml has not appeared within 100ms"],
    );
    let overwrite = "echo mine >notes; verbline namenode -format; verbline -D \
                     fs.defaultFS=localhost:0 namenode --contact notes";
    assert_mentions(host.refused(overwrite).await, &["notes: it exists, and is no contact file"]);
}

#[tokio::test]
async fn getconf_shows_values_as_written_with_their_sources_whatever_is_wrong() {
    let host = Host::local();
    host.run(
        "mkdir conf; printf 'dfs.replication = \" x${dfs.blocksize} \"\\n\"io.unused\" = 1\\n' \
         >conf/verbline.toml",
    )
    .await;
    assert_eq!(
        host.run(
            "HADOOP_CONF_DIR=conf verbline getconf -D dfs.block.size=1m -confKey dfs.replication"
        )
        .await,
        "x1m\n"
    );
    assert_eq!(
        host.try_run(
            "VERBLINE_CONF_DIR=conf HADOOP_CONF_DIR=absent verbline getconf -confKey nope"
        )
        .await
        .status,
        Some(255)
    );
    let all =
        host.spawn("verbline --config conf getconf -all | tr -s ' '").await.expect_status(1).await;
    assert_mentions(
        all.stdout,
        &[
            "dfs.replication verbline.toml:1 x128m\n",
            "io.unused verbline.toml:2 (ignored) 1\n",
            "dfs.blocksize default 128m\n",
        ],
    );
    assert_mentions(
        all.stderr,
        &["conf/verbline.toml:1: dfs.replication is \"x128m\", but must be"],
    );
}
