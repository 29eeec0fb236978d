//! Looking after a cluster: lists of hosts, the balancer, restarts, and what monitoring reads.

use std::path::PathBuf;

use tokio::io::AsyncWriteExt;
use verbline_client::CreateOptions;
use verbline_integration::{Cluster, Group, Host, assert_mentions, datanodes, until_equal};

use crate::launch::isolated;
use crate::web::{Site, http_address};
use crate::{read, write};

async fn run(cluster: &Cluster, command: &str) -> String {
    cluster.host().run(format!("{} {command}", cluster.verbline())).await
}

async fn refused(cluster: &Cluster, command: &str) -> String {
    cluster.host().refused(format!("{} {command}", cluster.verbline())).await
}

#[tokio::test]
async fn a_datanode_is_retired_and_then_shut_out_by_hadoops_keys_and_commands() {
    let host = Host::local();
    host.run("mkdir conf").await;
    let options = "--config conf -D ipc.transport=tcp -D dfs.replication=1";
    let mut cluster = Cluster::start(&host, &[host.clone(), host.clone()], options).await;
    let client = cluster.client().await;
    for number in 0..20 {
        write(&client, &format!("/{number}"), b"bytes").await;
    }
    let leaving = cluster.datanodes[0].address().await;
    let staying = cluster.datanodes[1].address().await;
    // The keys are set only now.
    host.run(format!("echo \"'dfs.hosts' = 'in'\n'dfs.hosts.exclude' = 'out'\" >conf/verbline.toml; echo {staying} >conf/in")).await;
    assert_mentions(
        refused(&cluster, "dfsadmin -refreshNodes").await,
        &["conf/out", "cannot be read"],
    );
    host.run(format!("echo {leaving} 192.0.2.7 >conf/out")).await;
    assert_mentions(
        refused(&cluster, "dfsadmin -refreshNodes").await,
        &["would shut out", &leaving],
    );
    host.run(format!("echo {leaving} >>conf/in")).await;
    let remarks = run(&cluster, "dfsadmin -refreshNodes 2>&1").await;
    assert_mentions(remarks, &["no datanode is known as 192.0.2.7", "Refresh nodes successful"]);
    let statuses =
        async || run(&cluster, "dfsadmin -report -live | grep '^Decommission Status' | sort").await;
    until_equal(
        statuses,
        "Decommission Status : Decommissioned\nDecommission Status : Normal\n".into(),
    )
    .await;

    host.run(format!("echo {staying} >conf/in; : >conf/out")).await;
    run(&cluster, "dfsadmin -refreshNodes").await;
    assert_mentions(
        cluster.datanodes.remove(0).expect_status(1).await.stderr,
        &["not in the namenode's dfs.hosts"],
    );
    assert_mentions(
        run(&cluster, "dfsadmin -report").await,
        &["1 of 1 live", "Live datanodes (1):", "Missing blocks: 0"],
    );
    for number in 0..20 {
        assert_eq!(read(&client, &format!("/{number}")).await.unwrap(), b"bytes");
    }
}

#[tokio::test]
async fn the_balancer_prints_its_progress_and_ends_with_hadoops_lines() {
    let mut cluster = Cluster::local(1, "-D dfs.replication=1").await;
    let host = cluster.host().clone();
    run(&cluster, "dfs -put - /f < <(head -c 20M /dev/zero)").await;
    cluster.datanodes.push(host.serve(cluster.datanode_command(1, &host)).await);
    cluster.wait_for_datanodes().await;
    assert_mentions(run(&cluster, "balancer").await, &["The cluster is balanced"]);
    let client = cluster.client().await;
    assert!(crate::replicas(&client).await.contains(&0));
    let capacity = datanodes(&client).await[0].space.capacity;
    let one_mebibyte = 100.0 * f64::from(1 << 20) / capacity as f64;
    let output = run(&cluster, &format!("balancer -threshold {one_mebibyte}")).await;
    assert_mentions(output, &["Bytes Already Moved", "The cluster is balanced"]);
    assert_eq!(crate::replicas(&client).await, [5, 5]);

    run(&cluster, "dfs -put - /g < <(head -c 2M /dev/zero)").await;
    let stuck = host
        .spawn(format!("{} balancer -threshold 1e-12 -idleiterations 0", cluster.verbline()))
        .await;
    assert_mentions(stuck.expect_status(254).await.stdout, &["No block can be moved"]);
    assert_mentions(
        refused(&cluster, "balancer -exclude typo").await,
        &["no datanode is known as"],
    );
}

#[tokio::test]
async fn fsck_and_dfsadmin_list_what_is_open_or_lost_and_delete_only_that() {
    let mut cluster = Cluster::local(1, "").await;
    let client = cluster.client().await;
    let quiet = run(&cluster, "dfs -put - /lost <<<x 2>&1").await;
    assert_eq!(quiet, "");
    cluster.datanodes[0].stop().await;
    cluster.host().run("find data0 -name 'blk_*' -delete").await;
    cluster.revive_datanode(0).await;
    until_equal(async || client.cluster_report().await.unwrap().missing_blocks, 1).await;
    write(&client, "/d/whole", b"x").await;
    let mut writer = client.create("/d/open", CreateOptions::new()).await.unwrap();
    writer.write_all(b"x").await.unwrap();
    writer.hflush().await.unwrap();

    let open =
        run(&cluster, "dfsadmin -listOpenFiles -path /d | tail -n +2 | awk '{print $3}'").await;
    assert_eq!(open, "/d/open\n");
    assert_eq!(run(&cluster, "dfsadmin -listOpenFiles -blockingDecommission | wc -l").await, "1\n");
    let healthy = run(&cluster, "fsck /d -openforwrite").await;
    assert_mentions(&healthy, &["/d/open 0 bytes", "OPENFORWRITE", "Status: HEALTHY"]);
    assert!(!healthy.contains("/d/whole"), "{healthy}");
    let lost = run(&cluster, "fsck -list-corruptfileblocks || echo fails").await;
    assert_mentions(lost, &["\t/lost\n", "has 1 CORRUPT files\nfails"]);
    run(&cluster, "dfsadmin -safemode enter").await;
    assert_mentions(refused(&cluster, "fsck / -delete").await, &["safe mode"]);
    run(&cluster, "dfsadmin -safemode leave").await;
    assert_mentions(
        run(&cluster, "fsck / -delete || true").await,
        &["/lost: deleted", "Status: CORRUPT"],
    );
    assert_eq!(run(&cluster, "dfs -find /").await, "/\n/d\n/d/open\n/d/whole\n");
    for command in ["dfsadmin -setQuota 1 /", "dfsadmin -report -slownodes", "fsck / -move"] {
        assert_mentions(refused(&cluster, command).await, &["not supported"]);
    }
    assert_mentions(run(&cluster, "dfsadmin -help refreshNodes").await, &["dfs.hosts"]);
}

#[tokio::test]
async fn counters_start_at_zero_and_a_missing_file_is_no_error() {
    let site = Site::start(1, "").await;
    let client = site.cluster.client().await;
    client.status("/absent").await.unwrap_err();
    write(&client, "/f", b"12345").await;
    assert_mentions(
        site.curl("", "/metrics").await.1,
        &[
            "rpc_calls_total{method=\"namenode.status\"} 1\n",
            "rpc_errors_total{method=\"namenode.status\"} 0\n",
            "rpc_errors_total{method=\"namenode.concat\"} 0\n",
            "rpc_fallbacks_total{cause=\"PortDown\"} 0\n",
        ],
    );
    let datanode = Site { address: http_address(&site.cluster.datanodes[0]).await, ..site };
    let metrics = datanode.curl("", "/metrics").await.1;
    let value = |name| {
        metrics.lines().find(|line| line.starts_with(name)).unwrap().rsplit(' ').next().unwrap()
    };
    assert_eq!(["verbline_volume_replicas", "verbline_volume_used_bytes"].map(value), ["1", "5"]);
}

#[tokio::test]
#[ignore = "needs promtool; integration/test runs it"]
async fn the_alert_rules_pass_promtool_and_name_only_metrics_that_exist() {
    const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let group = Group::local(1, "").await;
    let host = &group.hosts[0];
    let rules = format!("{TOP}/conf/examples/prometheus/alerts.yml");
    let python = PathBuf::from(std::env::var_os("CLIENTS_PYTHON").unwrap());
    let promtool = python.with_file_name("promtool").display().to_string();
    host.run(format!("'{promtool}' check rules '{rules}'")).await;
    host.run(format!("'{promtool}' test rules '{TOP}/integration/clients/alerts.test.yml'")).await;
    let mut metrics = String::new();
    for daemon in [group.namenode(group.wait_until_whole().await), &group.datanodes[0]] {
        metrics += &host
            .run(format!("curl -sSf --noproxy '*' http://{}/metrics", http_address(daemon).await))
            .await;
    }
    for name in host.run(format!("grep -o 'verbline_[a-z_]*' '{rules}'")).await.lines() {
        assert!(metrics.contains(&format!("# TYPE {name} ")), "{name}");
    }
}

#[tokio::test]
async fn a_mistyped_config_fails_at_once() {
    let host = Host::local();
    for command in ["--config typo.toml dfs -ls /", "--config typo datanode", "--config typo fsck"]
    {
        let error = host.refused(format!("verbline {command}")).await;
        assert!(error.contains("typo") && !error.contains("waiting"), "{error}");
    }
}

#[tokio::test]
async fn status_counts_each_datanode_once_whoever_started_it() {
    let output = isolated(
        r#"count() { verbline status >table && echo well || echo unwell; grep 'are live' table; }
        mkdir conf; export VERBLINE_CONF_DIR=$PWD/conf; touch conf/out
        echo '"dfs.hosts.exclude" = "out"' >conf/verbline.toml
        verbline start-dfs &>/dev/null
        verbline -D hadoop.tmp.dir=$PWD/other -D dfs.datanode.address=127.0.0.1:7000 \
            -D dfs.datanode.http.address=127.0.0.1:7001 datanode 2>log &
        verbline dfsadmin -wait 2 >/dev/null; count
        verbline --daemon stop datanode >/dev/null; count
        echo 127.0.0.1:9866 >conf/out; verbline dfsadmin -refreshNodes >/dev/null 2>&1; count
        kill $!; wait; count; verbline stop-dfs >/dev/null"#,
    )
    .await;
    assert_eq!(
        output.replace(" datanodes are live, 0 of those on RDMA\n", "; ").replace('\n', " "),
        "well 2 of 2; unwell 1 of 2; well 1 of 1; unwell 0 of 1; "
    );
}

#[tokio::test]
async fn a_restart_is_refused_at_once_with_no_cluster_or_with_a_list_that_shuts_a_datanode_out() {
    let output = isolated(
        r#"mkdir conf; export VERBLINE_CONF_DIR=$PWD/conf; touch conf/in
        echo '"dfs.hosts" = "in"' >conf/verbline.toml
        verbline restart-dfs || true
        verbline start-dfs >/dev/null; echo x | verbline dfs -put - /f
        echo 192.0.2.7 >conf/in; verbline restart-dfs || true
        verbline stop-dfs >/dev/null"#,
    )
    .await;
    assert_mentions(
        &output,
        &["no namenode runs", "nothing was restarted: dfs.hosts would shut out"],
    );
}

#[tokio::test]
async fn daemons_are_restarted_one_by_one_and_in_turn_with_no_failed_client() {
    let output = isolated(
        r#"verbline start-dfs >/dev/null
        verbline --daemon stop datanode; verbline --daemon status datanode || echo fails
        verbline restart-dfs || echo refused
        verbline --daemon start datanode; verbline --daemon restart namenode
        verbline -D dfs.replication=x --daemon restart datanode || verbline --daemon status datanode
        (n=0; until [ -e done ]; do n=$((n + 1)); seq 100000 | verbline dfs -put - /$n; verbline dfs -cat /$n | cmp - <(seq 100000); done) 2>load &
        verbline restart-dfs; touch done; wait $! || cat load
        verbline stop-dfs >/dev/null"#,
    )
    .await;
    assert_mentions(
        &output,
        &[
            "datanode: stopped\ndatanode: not running\nfails\n",
            "nothing was restarted: the datanode on localhost does not run",
            "datanode: started\nnamenode: stopped\nnamenode: started\n",
            "datanode: running as process",
            "Restarting the datanode on localhost\n",
            "Restarting the namenode on localhost\n",
        ],
    );
    assert!(!output.contains("put:") && !output.contains("cat:"), "{output}");
}
