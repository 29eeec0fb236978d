//! Full disks, reserved space, and volumes that fail.

use tokio::io::AsyncWriteExt;
use verbline_client::{Client, CreateOptions, ErrorKind};
use verbline_integration::{
    Cluster, MIB, Process, assert_mentions, datanodes, eventually, random_bytes, until_equal,
};

use crate::recovery::{first_block, hasty_client};
use crate::web::http_address;
use crate::{read, replicas, write};

/// A tmpfs at `small`, in a mount namespace of its own, which goes with the test.
struct SmallDisk(Process);

impl SmallDisk {
    async fn mount(cluster: &Cluster, size: &str) -> Self {
        let script = format!(
            "mkdir small; exec unshare -rm sh -ec 'mount -t tmpfs -o size={size} none small; echo \
             mounted >&2; exec sleep 600'"
        );
        let holder = cluster.host().spawn(script).await;
        holder.logged("mounted").await;
        Self(holder)
    }

    /// Its path from outside.
    fn path(&self) -> String {
        format!("/proc/{}/root{}/small", self.0.id, self.0.host.home.display())
    }

    async fn fill(&self) {
        assert_mentions(
            self.0.host.refused(format!("cat /dev/zero >>{}/filler", self.path())).await,
            &["No space"],
        );
    }

    async fn make_room(&self) {
        self.0.host.run(format!("rm {}/filler", self.path())).await;
    }
}

async fn start_datanode(cluster: &mut Cluster, options: &str) {
    let command = format!(
        "{} -D dfs.datanode.address={}:0 {options} datanode",
        cluster.verbline(),
        cluster.host().address
    );
    cluster.datanodes.push(cluster.host().serve(command).await);
    cluster.wait_for_datanodes().await;
}

#[tokio::test]
async fn a_full_disk_under_the_namenode_refuses_changes_loses_none_and_is_got_over() {
    let mut cluster = Cluster::local(0, "-D dfs.namenode.name.dir=name").await;
    let disk = SmallDisk::mount(&cluster, "16m").await;
    cluster.namenode.stop().await;
    cluster.host().run(format!("mv name {0}/; ln -s {0}/name name", disk.path())).await;
    cluster.revive_namenode().await;
    let client = cluster.client().await;
    client.create_dir("/first").await.unwrap();
    disk.fill().await;

    let (mut made, deep) = (0, format!("/{}", "x".repeat(200)).repeat(30));
    let refusal = loop {
        match client.create_dir_all(&format!("/{made}{deep}")).await {
            Ok(()) => made += 1,
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.kind(), ErrorKind::NoSpace);
    assert_mentions(
        refusal,
        &["cannot record the change", "name/verbline-1-journal-", "No space left"],
    );
    let save = format!("{} dfsadmin -saveNamespace", cluster.verbline());
    assert_mentions(
        cluster.host().refused(&*save).await,
        &["cannot save an image", "No space left"],
    );
    let directories = async || client.summarize("/").await.unwrap().directories;
    assert_eq!(directories().await, 2 + made * 31);

    disk.make_room().await;
    client.create_dir_all(&format!("/{made}{deep}")).await.unwrap();
    cluster.host().run(save).await;
    cluster.restart().await;
    assert_eq!(directories().await, 2 + (made + 1) * 31);
}

#[tokio::test]
async fn a_full_disk_under_a_datanode_is_named_loses_nothing_and_is_got_over() {
    let mut cluster = Cluster::local(0, "-D dfs.replication=1").await;
    let disk = SmallDisk::mount(&cluster, "16m").await;
    let options = format!("-D dfs.datanode.data.dir={}/data", disk.path());
    start_datanode(&mut cluster, &options).await;
    let (client, bytes) = (cluster.client().await, random_bytes(MIB));
    let hasty =
        Client::from_config(cluster.config().set("dfs.client.retry.time", "0")).await.unwrap();
    write(&client, "/closed", &bytes).await;
    let mut writers = Vec::new();
    for (client, path) in [(&hasty, "/failed"), (&client, "/patient")] {
        let mut writer = client.create(path, CreateOptions::new()).await.unwrap();
        writer.write_all(&bytes[..700]).await.unwrap();
        writer.hflush().await.unwrap();
        writer.write_all(&bytes[700..]).await.unwrap();
        writers.push(writer);
    }
    disk.fill().await;
    let (patient, failed) = (writers.pop().unwrap(), writers.pop().unwrap());
    let error = failed.close().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoSpace);
    let block = format!("blk_{}", first_block(&client, "/failed").await.id);
    assert_mentions(error, &[&cluster.datanodes[0].address().await, &block, "No space left"]);
    let patient = tokio::spawn(patient.close());
    let block = first_block(&client, "/patient").await.id;
    cluster.datanodes[0].logged(&format!("the write of blk_{block} ended unfinished")).await;
    until_equal(async || datanodes(&client).await[0].space.remaining < MIB as u64, true).await;
    let put = format!("echo x | {} dfs -put - /new", cluster.verbline());
    assert_mentions(
        cluster.host().refused(&*put).await,
        &["0 can take it", "bytes free, and a block needs 2097152"],
    );

    cluster.datanodes.pop().unwrap().kill().await;
    start_datanode(&mut cluster, &options).await;
    eventually(async || read(&client, "/closed").await).await;
    disk.make_room().await;
    patient.await.unwrap().unwrap();
    client.recover_lease("/failed").await.unwrap();
    let kept = read(&client, "/failed").await.unwrap();
    assert!(kept.len() >= 700 && bytes.starts_with(&kept));
    assert!(
        read(&client, "/closed").await.unwrap() == bytes
            && read(&client, "/patient").await.unwrap() == bytes
    );
    until_equal(async || cluster.host().try_run(&*put).await.status, Some(0)).await;
}

#[tokio::test]
async fn reserved_space_stays_free() {
    let mut cluster = Cluster::local(0, "-D dfs.replication=1").await;
    let disk = SmallDisk::mount(&cluster, "16m").await;
    start_datanode(
        &mut cluster,
        &format!(
            "-D dfs.datanode.data.dir={0}/a,{0}/b -D dfs.datanode.du.reserved=9m",
            disk.path()
        ),
    )
    .await;
    let client = cluster.client().await;
    assert_eq!(datanodes(&client).await[0].space.capacity, 7 << 20);
    let mut writer = client.create("/f", CreateOptions::new()).await.unwrap();
    // It may be refused already, and then says the same again.
    let _ = writer.write_all(&random_bytes(7 * MIB)).await;
    assert_eq!(writer.close().await.unwrap_err().kind(), ErrorKind::NoSpace);
    let free: usize = cluster
        .host()
        .run(format!("echo $(($(stat -f -c '%a * %S' {})))", disk.path()))
        .await
        .trim()
        .parse()
        .unwrap();
    assert!((9 * MIB..11 * MIB).contains(&free), "{free}");
}

#[tokio::test]
async fn a_datanode_goes_on_after_one_volume_fails_and_stops_after_the_last() {
    let mut cluster = Cluster::local(
        1,
        "-D dfs.replication=2 -D dfs.namenode.fs-limits.min-block-size=512 -D dfs.blocksize=1k",
    )
    .await;
    start_datanode(&mut cluster, "-D dfs.datanode.data.dir=a,b").await;
    let (client, bytes) = (cluster.client().await, random_bytes(40 << 10));
    write(&client, "/f", &bytes).await;
    let held = async |volume| {
        cluster.host().run(format!("find {volume} -name 'blk_*'")).await.lines().count()
    };
    assert!(held("a").await > 0 && held("b").await > 0);

    cluster.host().run("mv a broken; touch a").await;
    cluster.datanodes[1].logged("/a has failed").await;
    until_equal(async || (held("b").await, replicas(&client).await), (40, vec![40; 2])).await;
    assert_mentions(
        cluster.host().run(format!("{} dfsadmin -report", cluster.verbline())).await,
        &["has 1 failed volumes"],
    );
    cluster.datanodes[0].kill().await;
    assert!(read(&client, "/f").await.unwrap() == bytes);

    cluster.host().run("mv b gone; touch b").await;
    assert_mentions(
        cluster.datanodes[1].expect_status(1).await.stderr,
        &["2 of the datanode's 2 volumes have failed"],
    );
    let strict = format!(
        "{} -D dfs.datanode.data.dir=a,gone -D dfs.datanode.failed.volumes.tolerated=0 datanode",
        cluster.verbline()
    );
    assert_mentions(
        cluster.host().refused(strict).await,
        &["1 of the datanode's 2 volumes", "tolerated allows 0"],
    );
}

#[tokio::test]
async fn a_volume_that_hangs_is_named_in_health_and_metrics_until_it_answers() {
    let mut cluster = Cluster::local(0, "-D dfs.replication=1").await;
    start_datanode(&mut cluster, "-D dfs.datanode.data.dir=a,b -D dfs.client.socket-timeout=4s")
        .await;
    let address = http_address(&cluster.datanodes[0]).await;
    let host = cluster.host();
    let curl = format!("curl -sS --noproxy '*' -w '%{{http_code}}' http://{address}");
    let await_page = async |page: &str, fact: &str| {
        eventually(async || {
            let text = host.run(format!("{curl}/{page}")).await;
            if text.contains(fact) { Ok(text) } else { Err(text) }
        })
        .await
    };
    let client = cluster.client().await;
    let mut files = 0;
    while host.run("find a -name 'blk_*'").await.is_empty() {
        files += 1;
        write(&client, &format!("/{files}"), b"bytes").await;
    }
    // Opening a FIFO waits for a writer.
    host.run("mkfifo fifo; ln -f fifo $(find a -name 'blk_*')").await;
    let hasty = hasty_client(&cluster).await;
    assert_mentions(
        read(&hasty, &format!("/{files}")).await.unwrap_err(),
        &["/a has not answered"],
    );
    assert!(await_page("health", "/a does not answer").await.ends_with("200"));
    await_page("metrics", &format!("volume_hung{{path=\"{}/a\"}} 1", host.home.display())).await;
    write(&client, "/f", b"on the other").await;

    host.run(": >fifo").await;
    assert_eq!(await_page("health", "ok\n").await, "ok\n200");
}
