//! Folders that a release has written must open, whole, in every later one; and an older release
//! must keep its hands off a newer one's. `tests/stored` has what the releases wrote.

use std::collections::BTreeSet;

use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost::{Message, bytes::Buf};
use verbline_client::Client;
use verbline_integration::{Cluster, Host, MIB, assert_mentions};

use crate::{read, write};

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
const PLAIN: &str = "version-1";
/// Made by `integration/compatibility --archive`. Its `manifest` is what [`DESCRIBE`] printed.
pub const EVERY_EDIT: &str = "version-1-every-edit";
pub const DESCRIBE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compatibility.d/describe");
const OPTIONS: &str = "-D ipc.transport=tcp -D dfs.namenode.name.dir=name -D dfs.replication=1";
/// What is stored under the first is in the image, and under the second only in the journal.
const TOPS: [&str; 2] = ["/image", "/journal"];

/// It compresses well, and no two chunks are alike.
fn pattern(length: usize) -> Vec<u8> {
    (0..length)
        .map(|place| if place % 512 < 2 { ((place / 512) >> (place % 2 * 8)) as u8 } else { b'.' })
        .collect()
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

pub async fn unpacked(archive: &str) -> Host {
    let host = Host::local();
    host.run(format!("tar -xzf '{ARCHIVES}/{archive}.tar.gz' --no-same-owner")).await;
    host
}

#[derive(Message)]
struct Record {
    #[prost(bytes, tag = 3)]
    edit: Vec<u8>,
}

/// The field tags of the edits in a journal of version 1. It is read as docs/formats.md says, and
/// not with the namenode's code, which may move on.
fn edit_tags(mut journal: &[u8]) -> BTreeSet<u32> {
    assert!(journal.starts_with(b"VRBLJRNL\x01\0\0\0"));
    let length_at = |bytes: &[u8], offset: usize| (&bytes[offset..]).get_u32_le() as usize;
    journal.advance(20 + length_at(journal, 12));
    let mut tags = BTreeSet::new();
    while journal.starts_with(b"BTCH") {
        let (mut records, rest) = journal[24..].split_at(length_at(journal, 4));
        while !records.is_empty() {
            let record = Record::decode_length_delimited(&mut records).unwrap();
            let mut edit = &record.edit[..];
            while !edit.is_empty() {
                let (tag, wire_type) = decode_key(&mut edit).unwrap();
                skip_field(wire_type, tag, &mut edit, DecodeContext::default()).unwrap();
                tags.insert(tag);
            }
        }
        journal = rest;
    }
    tags
}

#[tokio::test]
async fn the_archives_hold_every_kind_of_edit_of_version_1() {
    // An edit's time and request have the tags 1 and 2, and its sixteen kinds 3 to 18.
    let every_tag: BTreeSet<u32> = (1..=18).collect();
    let mut tags = BTreeSet::new();
    for archive in [PLAIN, EVERY_EDIT] {
        let host = unpacked(archive).await;
        for journal in host.run("ls name/*-journal-*").await.lines() {
            tags.extend(edit_tags(&std::fs::read(host.home.join(journal)).unwrap()));
        }
    }
    assert_eq!(tags, every_tag);
}

#[tokio::test]
async fn every_kind_of_edit_of_version_1_gives_what_its_release_saw() {
    // Without the image, the journal is replayed from the format on.
    for preparation in ["true", "rm name/*-image-*"] {
        let host = unpacked(EVERY_EDIT).await;
        host.run(preparation).await;
        let options = format!("{OPTIONS} -D ipc.auth=none -D dfs.namenode.accesstime.precision=0");
        let cluster =
            Cluster::start_formatted(&host, &[host.clone(), host.clone()], &options).await;
        let verbline = cluster.verbline();
        host.run(format!("{verbline} dfsadmin -safemode wait")).await;
        host.run(format!("'{DESCRIBE}' {verbline} >found && diff manifest found")).await;
    }
}

#[tokio::test]
async fn a_cluster_of_version_1_opens_whole_and_takes_changes() {
    let host = unpacked(PLAIN).await;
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
    for (file, known, commands) in [
        ("name/*image*", "only up to 2", &["namenode", "namenode -format -force"][..]),
        ("name/*journal*", "only up to 2", &["namenode"]),
        ("data0/verbline-identity", "only up to 1", &["datanode"]),
    ] {
        let host = unpacked(PLAIN).await;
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
            assert_mentions(error, &[path.to_str().unwrap(), "format version 200", known]);
            assert_eq!(host.run(LISTING).await, before);
        }
    }
}
