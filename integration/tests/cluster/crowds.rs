//! Crowds of connections and of refused calls, and a shortage of descriptors.

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use verbline_client::ErrorKind;
use verbline_integration::{Cluster, Process, assert_mentions};

use crate::web::http_address;

async fn connect_many(address: &str, count: usize) -> Vec<TcpStream> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let mut streams = Vec::new();
    for _ in 0..count {
        streams.push(TcpStream::connect(address).await.unwrap());
    }
    streams
}

fn limit_descriptors(daemon: &Process, current: Option<u64>) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit { current: current.or(maximum), maximum };
    prlimit(Pid::from_raw(daemon.id as i32), Resource::Nofile, limit).unwrap();
}

#[tokio::test]
async fn a_client_that_meets_a_crowd_of_handshakes_tries_again() {
    let cluster = Cluster::local(0, "-D ipc.limits.pending-handshakes=8").await;
    let crowd = connect_many(&cluster.namenode.address().await, 8).await;
    let shell = cluster.host().spawn(format!("{} dfs -mkdir /d", cluster.verbline())).await;
    assert_mentions(shell.logged("waiting for the namenode").await, &["pending-handshakes"]);
    drop(crowd);
    shell.expect_status(0).await;
}

#[tokio::test]
async fn health_answers_through_a_crowd_that_is_silent_or_does_not_read() {
    let cluster = Cluster::local(0, "").await;
    let address = http_address(&cluster.namenode).await;
    let mut crowd = connect_many(&address, 1100).await;
    let requests = "GET /status.js HTTP/1.1\r\nHost: x\r\n\r\n".repeat(1000);
    for stream in crowd.iter_mut().rev().take(20) {
        stream.write_all(requests.as_bytes()).await.unwrap();
    }
    // Sooner than any of them would time out.
    let curl = format!("curl -sS --noproxy '*' --max-time 20 http://{address}/health");
    assert_eq!(cluster.host().run(curl).await, "ok\n");
}

#[tokio::test]
async fn refused_changes_cost_no_memory_to_speak_of() {
    let cluster = Cluster::local(0, "").await;
    let client = cluster.client().await;
    let path = format!("/{}", "x".repeat(250)).repeat(31);
    let before = cluster.namenode.memory("VmRSS").await;
    for _ in 0..8000 {
        assert_eq!(client.set_mode(&path, 0o700).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    let growth = cluster.namenode.memory("VmRSS").await.saturating_sub(before);
    assert!(growth < 20 << 10, "it has grown by {growth} KiB");
}

#[tokio::test]
async fn however_few_descriptors_are_left_a_checkpoint_is_only_put_off() {
    let mut cluster = Cluster::local(0, "").await;
    let client = cluster.client().await;
    let mut limit = 0;
    loop {
        limit_descriptors(&cluster.namenode, Some(limit));
        let saved = client.save_namespace().await;
        client.create_dir(&format!("/{limit}")).await.unwrap();
        limit += 1;
        match saved {
            Ok(()) => break,
            Err(error) => assert_mentions(error, &["cannot save an image", "Too many open files"]),
        }
    }
    limit_descriptors(&cluster.namenode, None);
    cluster.restart().await;
    assert_eq!(client.summarize("/").await.unwrap().directories, limit + 1);
}
