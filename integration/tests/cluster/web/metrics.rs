//! `/metrics` and `/health`.

use verbline_integration::{assert_mentions, eventually};

use super::{Site, http_address};
use crate::write;

#[tokio::test]
async fn metrics_count_calls_errors_and_ailing_blocks_and_health_follows_the_namenode() {
    let site = Site::start(1, "-D dfs.namenode.heartbeat.recheck-interval=100").await;
    let (client, at_datanode) = (
        site.cluster.client().await,
        format!("--connect-to ::{}", http_address(&site.cluster.datanodes[0]).await),
    );
    write(&client, "/f", b"bytes").await;
    assert!(client.status("/f").await.is_ok() && client.status("/absent").await.is_err());
    let until_shown = async |line: &str| {
        eventually(async || {
            Some(site.curl("", "/metrics").await.1).filter(|text| text.contains(line)).ok_or(line)
        })
        .await
    };
    assert_mentions(
        until_shown("verbline_ailing_blocks{state=\"under_replicated\"} 1\n").await,
        &[
            "verbline_rpc_calls_total{method=\"namenode.status\"} 2\n",
            "verbline_rpc_errors_total{method=\"namenode.status\"} 0\n",
            "verbline_rpc_call_seconds_bucket{method=\"namenode.status\",le=\"+Inf\"} 2\n",
            "verbline_rpc_connections{transport=\"rdma\"} 0\n",
            "verbline_rdma_registered_bytes 0\n",
            "# TYPE verbline_journal_syncs_total counter\n",
        ],
    );
    assert_mentions(
        site.curl(&at_datanode, "/metrics").await.1,
        &["verbline_rpc_calls_total{method=\"datanode.write\"} 1\n"],
    );
    assert_eq!(
        [site.curl("", "/health").await.0, site.curl(&at_datanode, "/health").await.0],
        [200; 2]
    );
    site.cluster.datanodes[0].signal(rustix::process::Signal::STOP).await;
    until_shown("verbline_ailing_blocks{state=\"missing\"} 1\n").await;
    client.remove("/f").await.unwrap();
    until_shown("verbline_ailing_blocks{state=\"missing\"} 0\n").await;
    site.cluster.datanodes[0].signal(rustix::process::Signal::CONT).await;
    site.cluster.namenode.kill().await;
    assert_eq!(site.curl(&at_datanode, "/health").await.0, 503);
}
