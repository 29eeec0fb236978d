//! What an upload over WebHDFS looks like while it runs, and what it leaves.

use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use verbline_client::{Client, CreateOptions, FileStatus};
use verbline_integration::{assert_mentions, eventually, until_equal};

use crate::web::{Site, http_address};
use crate::{read, write};

async fn start() -> (Site, Client) {
    let site = Site::start(1, "-D ipc.auth=none").await;
    let alice = site.cluster.client().await.as_user("alice");
    (site, alice)
}

/// An upload with a chunked body, as Hadoop's client sends it.
struct Stream(TcpStream);

impl Stream {
    async fn begin(site: &Site, path: &str) -> Self {
        Self::begin_by(site, &format!("PUT /webhdfs/v1{path}?op=CREATE&overwrite=true")).await
    }

    async fn begin_by(site: &Site, request: &str) -> Self {
        let datanode = http_address(&site.cluster.datanodes[0]).await;
        let head = format!(
            "{request}&user.name=alice HTTP/1.1\r\n\
             Host: {datanode}\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n\
             3\r\nnew\r\n"
        );
        let mut connection = TcpStream::connect(datanode).await.unwrap();
        connection.write_all(head.as_bytes()).await.unwrap();
        Self(connection)
    }

    /// Returns the whole answer.
    async fn finish(mut self) -> String {
        self.0.write_all(b"0\r\n\r\n").await.unwrap();
        let mut answer = String::new();
        self.0.read_to_string(&mut answer).await.unwrap();
        answer
    }
}

async fn open_file_in(client: &Client, directory: &str) -> FileStatus {
    eventually(async || {
        let entries = client.list(directory).unwrap().collect().await.unwrap();
        entries.into_iter().find(|entry| entry.is_being_written).ok_or("no file is open")
    })
    .await
}

async fn status_calls(site: &Site) -> u32 {
    let metrics = site.curl("", "/metrics").await.1;
    let counter = "verbline_rpc_calls_total{method=\"namenode.status\"} ";
    let count = metrics.lines().find_map(|line| line.strip_prefix(counter));
    count.unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_rename_does_not_overtake_an_append_that_has_been_sent_to_its_datanode() {
    let (site, client) = start().await;
    write(&client, "/f", b"old, ").await;
    assert_eq!(site.call("-X POST", "/f", "APPEND&noredirect=true").await.0, 200);
    let calls_before = status_calls(&site).await;
    let rename = site.call("-X PUT", "/f", "RENAME&destination=/g");
    let begin = async {
        until_equal(async || status_calls(&site).await > calls_before + 2, true).await;
        Stream::begin_by(&site, "POST /webhdfs/v1/f?op=APPEND").await
    };
    let (renamed, stream) = tokio::join!(rename, begin);
    assert_eq!(renamed.1["boolean"], true);
    assert_mentions(stream.finish().await, &["200 OK"]);
    assert_eq!(read(&client, "/g").await.unwrap(), b"old, new");
}

#[tokio::test]
async fn a_stream_has_its_own_name_and_can_be_changed_and_renamed_while_it_is_open() {
    let (site, client) = start().await;
    assert_eq!(site.call("-X PUT", "/log.open", "CREATE&noredirect=true").await.0, 200);
    // The change of mode overtakes the upload.
    let change_mode = site.call("-X PUT", "/log.open", "SETPERMISSION&permission=660");
    let begin = async {
        until_equal(async || status_calls(&site).await > 2, true).await;
        Stream::begin(&site, "/log.open").await
    };
    let (changed, stream) = tokio::join!(change_mode, begin);
    assert_eq!(changed.0, 200, "{}", changed.1);

    client.rename("/log.open", "/log").await.unwrap();
    assert_mentions(stream.finish().await, &["201 Created", "location: hdfs://", "/log.open\r"]);
    assert_eq!(read(&client, "/log").await.unwrap(), b"new");
    assert_eq!(client.status("/log").await.unwrap().mode, 0o660);
    assert_eq!(client.status("/").await.unwrap().entries, 1);
}

#[tokio::test]
async fn a_broken_stream_is_removed_wherever_it_is_and_spares_the_file_that_has_its_name() {
    let (site, client) = start().await;
    let stream = Stream::begin(&site, "/f").await;
    open_file_in(&client, "/").await;
    client.rename("/f", "/moved").await.unwrap();
    write(&client, "/f", b"other").await;
    drop(stream);
    until_equal(async || client.status("/").await.unwrap().entries, 1).await;
    assert_eq!(read(&client, "/f").await.unwrap(), b"other");
}

#[tokio::test]
async fn a_replacement_is_private_until_whole_and_takes_a_mode_that_is_set_meanwhile() {
    let (site, client) = start().await;
    write(&client, "/f", b"old").await;
    for (before, meanwhile) in [(0o644, 0o660), (0o600, 0o600)] {
        client.set_mode("/f", before).await.unwrap();
        let stream = Stream::begin(&site, "/f").await;
        assert_eq!(open_file_in(&client, "/").await.mode, 0o600);
        client.set_mode("/f", meanwhile).await.unwrap();
        assert_mentions(stream.finish().await, &["201 Created"]);
        assert_eq!(client.status("/f").await.unwrap().mode, meanwhile);
    }
}

#[tokio::test]
async fn errors_name_the_clients_path_and_a_moved_directory_keeps_no_hidden_file() {
    let (site, client) = start().await;
    client.create_dir("/d").await.unwrap();
    write(&client, "/d/f", b"old").await;
    let (status, refusal) = site.call("-X PUT", "/d//g", "CREATE&user.name=eve").await;
    assert_eq!(status, 403);
    let refusal = refusal["RemoteException"]["message"].as_str().unwrap();
    assert_mentions(refusal, &["inode=\"/d//g\""]);

    let stream = Stream::begin(&site, "/d/f").await;
    open_file_in(&client, "/d").await;
    client.rename("/d", "/e").await.unwrap();
    assert_mentions(stream.finish().await, &["404", "directory has gone: /d/f does not exist"]);
    assert_eq!(client.status("/e").await.unwrap().entries, 1);
}

#[tokio::test]
async fn part_of_a_file_is_refused_and_a_whole_one_replaces_a_file_that_is_open() {
    let (site, client) = start().await;
    write(&client, "/f", b"old").await;
    site.cluster.host().run("printf new >file").await;
    let at_datanode = format!("--connect-to ::{}", http_address(&site.cluster.datanodes[0]).await);
    for route in ["--max-redirs 0", &at_datanode] {
        for (method, operation) in [("PUT", "CREATE&overwrite=true"), ("POST", "APPEND")] {
            let options = format!("{route} -X {method} -C 1 -T file");
            let (status, refusal) = site.call(&options, "/f", operation).await;
            assert_eq!(status, 400);
            assert_mentions(refusal, &["Content-Range"]);
        }
    }
    assert_eq!(read(&client, "/f").await.unwrap(), b"old");

    let _writer = client.create("/open", CreateOptions::new()).await.unwrap();
    assert_eq!(site.call("-T file", "/open", "CREATE&overwrite=true").await.0, 201);
    assert_eq!(read(&client, "/open").await.unwrap(), b"new");
    assert_eq!(client.status("/open").await.unwrap().mode, 0o644);
}

#[tokio::test]
async fn a_datanode_that_is_told_to_stop_lets_an_upload_finish() {
    let (mut site, client) = start().await;
    let datanode = &site.cluster.datanodes[0];
    let address = http_address(datanode).await;
    let stream = Stream::begin(&site, "/f").await;
    open_file_in(&client, "/").await;
    // A second datanode, since one that is stopping gets no new blocks.
    let host = site.cluster.host().clone();
    let second = host.serve(site.cluster.datanode_command(1, &host)).await;
    site.cluster.datanodes.push(second);
    site.cluster.wait_for_datanodes().await;

    let datanode = &site.cluster.datanodes[0];
    datanode.signal(Signal::TERM).await;
    until_equal(async || TcpStream::connect(&address).await.is_err(), true).await;
    assert_mentions(stream.finish().await, &["201 Created"]);
    datanode.expect_status(0).await;
    assert_eq!(read(&client, "/f").await.unwrap(), b"new");
}
