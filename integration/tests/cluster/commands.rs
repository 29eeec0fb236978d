//! The binary's other commands.

use serde_json::Value;
use verbline_integration::{Cluster, Host, assert_mentions};

#[tokio::test]
async fn the_demo_stores_a_file_says_its_transport_and_cleans_up() {
    let host = Host::local();
    let output = host
        .run("mkdir tmp; seq 3000000 >file; TMPDIR=$PWD/tmp verbline demo file; ls -A . tmp")
        .await;
    assert_mentions(
        &output,
        &[
            "Stored 22888896 bytes in 3 blocks of 3 replicas",
            "identical",
            ".:\nbin\nfile\ntmp\n\ntmp:\n",
        ],
    );
    assert!(output.ends_with("tmp:\n"), "{output}");
    if host.run("verbline devices --json").await.trim() == "[]" {
        assert_mentions(output, &["Transport: tcp, because this host has no RDMA device"]);
        assert_mentions(
            host.refused("verbline demo -D ipc.transport=rdma").await,
            &["no RDMA device", "ipc.transport=auto"],
        );
    }
}

#[tokio::test]
async fn ping_bench_and_doctor_reach_a_server_that_shares_the_secret() {
    let host = Host::local();
    let server = host.serve("verbline -D ipc.transport=tcp bench serve 127.0.0.1:0").await;
    let (address, verbline) = (server.address().await, "verbline -D ipc.transport=tcp");
    assert_eq!(host.run("stat -c %a .verbline/secret").await, "600\n");
    assert_mentions(
        host.run(format!("{verbline} ping {address}")).await,
        &["tcp, as configured", "call 4: ", "4 calls: min"],
    );

    for load in ["--size 64 --callers 7 --calls 100", "--size 200000 --callers 9 --calls 3 --bulk"]
    {
        let figures: Value = serde_json::from_str(
            &host.run(format!("{verbline} bench rpc {address} {load} --json")).await,
        )
        .unwrap();
        assert_eq!(figures["transport"], "tcp");
        assert!(
            ["p50_us", "p99_us", "calls_per_s", "mib_per_s"]
                .iter()
                .all(|key| figures[key].as_f64().unwrap() > 0.0)
        );
    }
    assert_mentions(
        host.run(format!("{verbline} doctor {address}")).await,
        &["ok      secret", "ok      bulk transfer", "go over tcp"],
    );

    let stranger = Host::local();
    assert_mentions(
        stranger.refused(format!("{verbline} ping {address}")).await,
        &[".verbline/secret", "does not exist"],
    );
    let checkup =
        stranger.spawn(format!("{verbline} doctor {address} --json")).await.expect_status(1).await;
    let checkup: Value = serde_json::from_str(&checkup.stdout).unwrap();
    let last = checkup["checks"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&checkup["works"], &last["step"], &last["status"]),
        (&false.into(), &"secret".into(), &"failed".into())
    );
    server.logged("the server requires the shared secret, but the client has none").await;
    server.stop().await;
}

#[tokio::test]
async fn the_report_shows_each_datanode_with_its_transport() {
    let cluster = Cluster::local(2, "").await;
    let report = cluster.host().run(format!("{} dfsadmin -report", cluster.verbline())).await;
    assert_mentions(&report, &["2 of 2 live, 0 of those on RDMA"]);
    for datanode in &cluster.datanodes {
        let address = datanode.address().await;
        let row: Vec<_> = report
            .lines()
            .find(|line| line.starts_with(&format!("{address} ")))
            .unwrap()
            .split_whitespace()
            .collect();
        assert_eq!(row[2..5], ["live", "tcp", "-"]);
    }
}
