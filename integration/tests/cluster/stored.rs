//! Folders that a release has written must open, whole, in every later one; and an older release
//! must keep its hands off a newer one's. `tests/stored` has an archive for each format version.

use tokio::io::AsyncWriteExt;
use verbline_client::{Client, CreateOptions};
use verbline_integration::{Cluster, Host, MIB, assert_mentions};

use crate::{read, write};

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
const OPTIONS: &str = "-D ipc.transport=tcp -D dfs.namenode.name.dir=name -D dfs.replication=1";
/// What is stored under the first is in the image, and under the second only in the journal.
const TOPS: [&str; 2] = ["/image", "/journal"];

/// It compresses well, and no two chunks are alike.
fn pattern(length: usize) -> Vec<u8> {
    (0..length)
        .map(|place| if place % 512 < 2 { ((place / 512) >> (place % 2 * 8)) as u8 } else { b'.' })
        .collect()
}

async fn fill(client: &Client, top: &str) {
    let path = |name| format!("{top}/{name}");
    write(client, &path("two blocks"), &pattern(2 * MIB + 700)).await;
    write(client, &path("empty"), b"").await;
    write(client, &path("deleted/file"), b"gone").await;
    client.remove_all(&path("deleted")).await.unwrap();

    write(client, &path("old"), b"first ").await;
    let mut appender = client.append(&path("old")).await.unwrap();
    appender.write_all(b"second").await.unwrap();
    appender.close().await.unwrap();
    client.rename(&path("old"), &path("ключ")).await.unwrap();
    client.set_owner(&path("ключ"), Some("alice"), Some("staff")).await.unwrap();
    client.set_mode(&path("ключ"), 0o640).await.unwrap();
    client.set_replication(&path("ключ"), 2).await.unwrap();
    let time = |ms| Some(std::time::UNIX_EPOCH + std::time::Duration::from_millis(ms));
    client.set_times(&path("ключ"), time(1000), time(2000)).await.unwrap();

    for name in ["recovered", "open"] {
        let mut writer = client.create(&path(name), CreateOptions::new()).await.unwrap();
        writer.write_all(&pattern(700)).await.unwrap();
        writer.hsync().await.unwrap();
        // As if its process had died.
        std::mem::forget(writer);
    }
    client.recover_lease(&path("recovered")).await.unwrap();
}

async fn assert_whole(client: &Client, top: &str) {
    let path = |name: &str| format!("{top}/{name}");
    let entries = client.list(top).unwrap().collect().await.unwrap();
    let expected = [
        ("empty", vec![]),
        ("open", pattern(700)),
        ("recovered", pattern(700)),
        ("two blocks", pattern(2 * MIB + 700)),
        ("ключ", b"first second".into()),
    ];
    assert_eq!(entries.len(), expected.len());
    for (entry, (name, bytes)) in entries.iter().zip(expected) {
        assert_eq!((entry.name.as_str(), entry.is_being_written), (name, name == "open"));
        client.recover_lease(&path(name)).await.unwrap();
        assert!(read(client, &path(name)).await.unwrap() == bytes, "{name}");
    }
    let last = &entries[4];
    assert_eq!(
        (&*last.owner, &*last.group, last.mode, last.replication),
        ("alice", "staff", 0o640, 2)
    );
    assert_eq!((last.modified_ms, last.accessed_ms, last.block_size), (1000, 2000, 2 << 20));
}

async fn unpacked(version: u32) -> Host {
    let host = Host::local();
    host.run(format!("tar -xzf '{ARCHIVES}/version-{version}.tar.gz' --no-same-owner")).await;
    host
}

#[tokio::test]
#[ignore = "makes the archive of a new format version, at the path in ARCHIVE"]
async fn make_an_archive() {
    let host = Host::local();
    let cluster = Cluster::start(&host, std::slice::from_ref(&host), OPTIONS).await;
    let client = cluster.client().await;
    fill(&client, TOPS[0]).await;
    client.save_namespace().await.unwrap();
    fill(&client, TOPS[1]).await;
    cluster.namenode.kill().await;
    cluster.datanodes[0].kill().await;
    host.run("tar -czf \"$ARCHIVE\" --sort=name --owner=0 --group=0 --numeric-owner name data0")
        .await;
}

#[tokio::test]
async fn a_cluster_of_version_1_opens_whole_and_takes_changes() {
    let host = unpacked(1).await;
    let options = format!("{OPTIONS} -D ipc.auth=none");
    let mut cluster = Cluster::start_formatted(&host, std::slice::from_ref(&host), &options).await;
    let client = cluster.client().await;
    host.run(format!("{} dfsadmin -safemode wait", cluster.verbline())).await;
    for top in TOPS {
        assert_whole(&client, top).await;
    }
    write(&client, "/new", b"bytes").await;
    client.save_namespace().await.unwrap();
    cluster.restart().await;
    assert_eq!(read(&client, "/new").await.unwrap(), b"bytes");
    assert_eq!(read(&client, "/image/open").await.unwrap(), pattern(700));
}

#[tokio::test]
async fn a_newer_format_is_refused_with_both_numbers_and_nothing_is_touched() {
    const LISTING: &str = "find name data0 -printf '%p %T@\\n' -type f -exec cksum {} ';' | sort";
    for (file, commands) in [
        ("name/*image*", &["namenode", "namenode -format -force"][..]),
        ("name/*journal*", &["namenode"]),
        ("data0/verbline-identity", &["datanode"]),
    ] {
        let host = unpacked(1).await;
        let path = host.home.join(host.run(format!("ls {file} | tail -1")).await.trim());
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[8] = 200;
        let checksum = crc32c::crc32c(&[&bytes[..16], &bytes[20..][..bytes[12].into()]].concat());
        bytes[16..20].copy_from_slice(&checksum.to_le_bytes());
        std::fs::write(&path, bytes).unwrap();
        std::fs::write(path.with_file_name("a-name-of-the-newer-release"), "").unwrap();

        let before = host.run(LISTING).await;
        for command in commands {
            let settings = format!(
                "-D ipc.auth=none -D fs.defaultFS={}:0 -D dfs.datanode.data.dir=data0",
                host.address
            );
            let error = host.refused(format!("verbline {OPTIONS} {settings} {command}")).await;
            assert_mentions(error, &[path.to_str().unwrap(), "format version 200", "only up to 1"]);
            assert_eq!(host.run(LISTING).await, before);
        }
    }
}
