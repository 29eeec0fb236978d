//! The status page, in a browser.

use serde_json::Value;
use verbline_integration::{MIB, assert_mentions, eventually, random_bytes, until_equal};

use super::Site;
use crate::write;

const CHROMIUM: &str = "chromium --headless --no-sandbox --no-proxy-server \
                        --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND, \
                        EXCLUDE 127.*' --window-size=1160,730 --virtual-time-budget=1500";

#[tokio::test]
#[ignore = "needs Chromium: run integration/test"]
async fn the_page_shows_a_retirement_that_is_stuck_and_a_sick_volume() {
    let excluded = tempfile::NamedTempFile::new().unwrap();
    let site = Site::start(0, &format!("-D dfs.hosts.exclude={}", excluded.path().display())).await;
    let cluster = &site.cluster;
    cluster.host().run("touch file").await;
    let start = cluster.datanode_command(0, cluster.host()).replace("data0", "data0,file/x");
    let datanode = cluster.host().serve(start).await;
    cluster.host().run(format!("{} dfsadmin -wait 1", cluster.verbline())).await;
    let client = cluster.client().await;
    write(&client, "/f", b"bytes").await;
    std::fs::write(&excluded, datanode.address().await).unwrap();
    client.refresh_nodes().await.unwrap();
    let show = format!("{CHROMIUM} --dump-dom http://{}/", site.address);
    eventually(async || {
        let page = cluster.host().run(&*show).await;
        let facts =
            ["retiring, 1 blocks left; 1 sick volumes", "Cannot retire", "needs 3 replicas"];
        if facts.iter().all(|fact| page.contains(fact)) { Ok(()) } else { Err(page) }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Chromium: run integration/test"]
async fn the_page_shows_a_dead_datanode_a_fall_back_and_a_host_name_as_text() {
    const HOST_NAME: &str = "<img src=x onerror=alert(1)>";
    // One end of each connection rules out every RDMA device, on hosts that have one too.
    let site = Site::start(
        2,
        "-D ipc.transport=auto -D ipc.rdma.gid-index=255 -D \
         dfs.namenode.heartbeat.recheck-interval=100",
    )
    .await;
    let cluster = &site.cluster;
    let client = cluster.client().await;
    let renamed = format!(
        "import os, socket, sys; socket.sethostname(\"{HOST_NAME}\"); os.execvp(sys.argv[1], \
         sys.argv[1:])"
    );
    cluster
        .host()
        .serve(format!(
            "unshare --map-root-user --uts \"$CLIENTS_PYTHON\" -c '{renamed}' {}",
            cluster.datanode_command(2, cluster.host())
        ))
        .await;
    cluster.host().run(format!("{} dfsadmin -wait 3", cluster.verbline())).await;
    write(&client, "/secret-name", &random_bytes(7 * MIB)).await;
    let dead = cluster.datanodes[0].address().await;
    cluster.datanodes[0].kill().await;
    until_equal(async || client.cluster_report().await.unwrap().under_replicated_blocks, 4).await;
    let samples = async || {
        serde_json::from_str::<Value>(&site.curl("", "/status.json").await.1).unwrap()["history"]
            .as_array()
            .unwrap()
            .len()
    };
    while samples().await < 2 {
        cluster
            .host()
            .run(format!("{} bench meta --callers 4 --files 500", cluster.verbline()))
            .await;
    }

    let page = cluster.host().run(format!("{CHROMIUM} --dump-dom http://{}/", site.address)).await;
    assert_mentions(
        &page,
        &[
            &format!("Dead: {dead}"),
            "Fell back to TCP: ",
            "RDMA",
            "TCP, fell back",
            "2 of 3",
            "&lt;img src=x onerror=alert(1)&gt;",
            "<polyline points=\"52,",
        ],
    );
    assert!(!page.contains("<img") && !page.contains("secret-name"), "{page}");
}
