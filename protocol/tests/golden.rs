//! Every method's name, arguments and reply, as the bytes that they have in every release.
//! A line of `messages-1.golden` never changes; a new method adds one.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use uuid::Uuid;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::*;
use verbline_rpc::{CallError, Connection, Endpoint, Transport};

const GOLDEN: &str = include_str!("messages-1.golden");
/// A server's hello with no secret, and its terms with no ports.
const HANDSHAKE: &[u8] =
    b"VERBLINE\r\n\x2a\0\0\0\x01\x01\0\x01\0\0\0\0\0\0nonce-nonce-nonce-nonce-nonce-12\
    \x10\0\0\0\x04\0\0\x01\0\x10\0\0\0\0\0\x22\0\0\0\0";

const FILE: InodeId = InodeId(11);
const BLOCK: Block = Block { id: BlockId(12), stamp: Stamp(13), length: 1 << 33 };
const POSITION: Position = Position { term: 14, index: 15 };
const NODE: DatanodeId = DatanodeId(Uuid::from_u128(16));
const CLUSTER: ClusterId = ClusterId(Uuid::from_u128(17));
const PREFIX: Prefix = Prefix { length: 18, tail: 19 };
const TIME: Duration = Duration::from_millis(1500);
const USAGE: Usage = Usage {
    capacity: 1,
    used: 2,
    remaining: 3,
    largest_room: 4,
    failed_volumes: 5,
    bulk_bytes_received: 6,
    bulk_bytes_sent: 7,
    bulk_bytes_copied: 8,
    frame_bytes_received: 9,
    frame_bytes_sent: 10,
};

fn node(name: &str) -> Vec<DatanodeAddress> {
    vec![DatanodeAddress { id: NODE, address: format!("{name}:1") }]
}

fn replica(state: ReplicaState) -> Replica {
    Replica { block: BLOCK, state }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard()).unwrap()
}

fn assert_golden(line: String) {
    assert!(GOLDEN.lines().any(|golden| golden == line), "not golden: {line}");
}

/// The server's end of a real client's connection.
struct Wire {
    stream: TcpStream,
    methods: BTreeSet<String>,
}

impl Wire {
    async fn open() -> (Self, Connection) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::builder().transport(Transport::Tcp).build().unwrap();
        let accept = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.write_all(HANDSHAKE).await.unwrap();
            stream.read_exact(&mut [0; 10]).await.unwrap();
            for _ in ["hello", "terms", "use TCP"] {
                let length = stream.read_u32_le().await.unwrap();
                stream.read_exact(&mut vec![0; length as usize]).await.unwrap();
            }
            Self { stream, methods: BTreeSet::new() }
        };
        let (wire, connection) =
            tokio::join!(accept, endpoint.connect(listener.local_addr().unwrap()));
        (wire, connection.unwrap())
    }

    /// Answers the next request, and checks both.
    async fn answer(&mut self, reply: &[u8]) {
        let frame = loop {
            let prefix = self.stream.read_u32_le().await.unwrap();
            let mut frame = vec![0; prefix as usize >> 8];
            self.stream.read_exact(&mut frame).await.unwrap();
            if prefix as u8 == 1 {
                break frame;
            }
        };
        let (method, rest) = frame[18..].split_at(frame[17].into());
        let method = str::from_utf8(method).unwrap();
        assert_golden(format!("{method} ({}) ({})", hex::encode(&rest[2..]), hex::encode(reply)));
        self.methods.insert(method.into());
        let length = reply.len() as u32;
        let prefix = ((length + 15) << 8 | 2).to_le_bytes();
        let head = [&prefix, &frame[..8], &length.to_le_bytes(), &[0; 3]].concat();
        self.stream.write_all(&[&head, reply].concat()).await.unwrap();
    }

    async fn check<T: Serialize + Debug, E: Debug>(
        &mut self,
        call: impl Future<Output = Result<T, CallError<E>>>,
        reply: T,
    ) {
        let bytes = encode(&Ok::<_, ()>(&reply));
        let (found, ()) = tokio::join!(call, self.answer(&bytes));
        assert_eq!(format!("{:?}", found.unwrap()), format!("{reply:?}"));
    }

    fn assert_covers(self, service_source: &str) {
        assert_eq!(self.methods.len(), service_source.matches("async fn ").count());
    }
}

#[tokio::test]
async fn every_method_for_clients_has_its_golden_bytes() {
    let (mut wire, connection) = Wire::open().await;
    let files = FilesClient::new(connection);
    let (user, holder, path) =
        (|| "user".to_owned(), || "holder".to_owned(), || FsPath::new("/a/é").unwrap());
    let change =
        || Change { user: user(), request: RequestId { client: Uuid::from_u128(20), call: 21 } };
    let lease = || Lease { file: FILE, holder: holder() };
    let status = || FileStatus {
        inode: FILE,
        name: "name".into(),
        is_directory: false,
        entries: 2,
        length: 3,
        replication: 4,
        block_size: 5,
        is_being_written: true,
        owner: "owner".into(),
        group: "group".into(),
        mode: 0o640,
        modified_ms: 6,
        accessed_ms: 7,
    };
    let located = LocatedBlock {
        block: BLOCK,
        is_being_written: true,
        holders: node("a"),
        dead: node("b"),
        corrupt: node("c"),
    };
    let blocks = || Page { items: vec![located.clone()], has_more: false };
    let grant = || Grant { block: BLOCK, chain: node("a"), min_replicas: 2, position: POSITION };
    let opened = OpenedFile { file: FILE, lease_time: TIME };
    let new = NewFile {
        holder: holder(),
        mode: 0o600,
        replication: 2,
        block_size: 3,
        overwrite: true,
        parents: false,
    };
    let attributes = Attributes {
        owner: Some("owner".into()),
        group: Some("group".into()),
        mode: Some(2),
        modified_ms: Some(3),
        accessed_ms: Some(4),
        replication: Some(5),
    };
    let summary = Summary { directories: 1, files: 2, bytes: 3, replicated_bytes: 4 };

    wire.check(files.status(user(), path()), status()).await;
    wire.check(
        files.list(user(), path(), "after".into()),
        Page { items: vec![status()], has_more: true },
    )
    .await;
    wire.check(files.summarize(user(), path()), summary).await;
    wire.check(files.check_access(user(), path(), 5), ()).await;
    wire.check(files.make_directory(change(), path(), 0o750, true), ()).await;
    wire.check(files.rename(change(), path(), FsPath::new("/b").unwrap(), true), ()).await;
    wire.check(files.delete(change(), path(), true), ()).await;
    wire.check(files.set_attributes(change(), path(), attributes), ()).await;
    wire.check(files.create(change(), path(), new), opened).await;
    wire.check(files.append(change(), path(), holder()), (opened, status(), Some(BLOCK))).await;
    wire.check(files.renew_lease(lease()), ()).await;
    wire.check(files.recover_lease(user(), path(), true), ()).await;
    wire.check(files.reopen_block(lease(), BLOCK), Some(grant())).await;
    wire.check(files.issue_stamp(lease(), BLOCK.id), grant()).await;
    wire.check(files.commit_chain(lease(), BLOCK, vec![NODE]), ()).await;
    wire.check(files.commit_length(lease(), BLOCK), ()).await;
    wire.check(files.add_block(lease(), Some(BLOCK), vec![NODE]), grant()).await;
    wire.check(files.abandon_block(lease(), BLOCK.id), ()).await;
    wire.check(files.complete(lease(), Some(BLOCK)), ()).await;
    wire.check(files.open(user(), path()), (status(), blocks())).await;
    wire.check(files.locate(user(), FILE, 2), blocks()).await;
    wire.assert_covers(include_str!("../src/files.rs"));
}

#[tokio::test]
async fn every_method_of_a_datanode_has_its_golden_bytes() {
    let (mut wire, connection) = Wire::open().await;
    let (blocks, Block { id, stamp, .. }) = (BlocksClient::new(connection), BLOCK);
    for kind in
        [WriteKind::New, WriteKind::Copy, WriteKind::Resume { committed: Stamp(2), length: 3 }]
    {
        let write = OpenWrite {
            block: id,
            stamp,
            block_size: 4,
            kind,
            position: POSITION,
            timeout: TIME,
            chain: node("a"),
        };
        wire.check(blocks.open_write(write), OpenedWrite { stored: PREFIX, syncs_at_end: true })
            .await;
    }
    let chunks = Chunks { data: b"data".to_vec().into(), checksums: b"sums".to_vec().into() };
    let packet = Packet { block: id, stamp, after: PREFIX, chunks, sync: true, last: false };
    let error = ChainError { node: node("a").remove(0), cause: ErrorKind::NoSpace.because("full") };
    let refusal = encode(&Err::<(), _>(&error));
    assert_eq!(
        tokio::join!(blocks.write_packet(packet), wire.answer(&refusal)).0,
        Err(CallError::Service(error))
    );
    tokio::join!(blocks.abort_write(id, stamp), wire.answer(&[])).0.unwrap();
    tokio::join!(blocks.suspect(id, stamp), wire.answer(&[])).0.unwrap();
    let read =
        tokio::join!(blocks.read(id, stamp, 512, 4), wire.answer(b"\0\x01\x04data\x01\x04sums"))
            .0
            .unwrap();
    assert_eq!([&*read.data, &*read.checksums], [b"data", b"sums"]);
    wire.check(blocks.digest(BLOCK), [7; 16]).await;
    wire.check(blocks.examine(id, stamp), Some(replica(ReplicaState::Writing))).await;
    wire.check(blocks.sync_replica(id, stamp), ()).await;
    wire.check(blocks.stop_write(id, stamp), Some(replica(ReplicaState::RecoveredAtStart))).await;
    wire.check(blocks.finish_replica(BLOCK, Stamp(2), POSITION), ()).await;
    wire.assert_covers(include_str!("../src/blocks.rs"));
}

#[tokio::test]
async fn every_method_for_datanodes_has_its_golden_bytes() {
    let (mut wire, connection) = Wire::open().await;
    let (namenode, registration) =
        (MembershipClient::new(connection), Registration { datanode: NODE, token: 2 });
    let ports = vec![(RPC_PORT.into(), ":1".into()), (HTTP_PORT.into(), "b:2".into())];
    let introduction = Introduction {
        id: NODE,
        cluster: Some(CLUSTER),
        position: POSITION,
        host_name: "name".into(),
        host: "host".into(),
        ports,
        usage: USAGE,
    };
    let orders = Orders {
        position: POSITION,
        delete: vec![(BlockId(2), Stamp(3))],
        copy: vec![(BLOCK, node("a"))],
    };
    let present = [ReplicaState::Finalized, ReplicaState::Corrupt].map(replica).into();
    let report = Report {
        sequence: 2,
        present,
        removed: vec![BlockId(3)],
        failed_copies: vec![BlockId(4)],
        ends_full_report: true,
    };
    wire.check(namenode.register(introduction), (CLUSTER, registration)).await;
    wire.check(namenode.heartbeat(registration, USAGE), orders).await;
    wire.check(namenode.report(registration, report), ()).await;
    wire.assert_covers(include_str!("../src/membership.rs"));
}

#[tokio::test]
async fn every_method_for_operators_has_its_golden_bytes() {
    use SafeModeAction::{Enter, ForceExit, Get, Leave};
    let (mut wire, connection) = Wire::open().await;
    let (admin, user) = (AdminClient::new(connection), || "user".to_owned());
    let datanode = |health| DatanodeReport {
        id: NODE,
        address: "a:1".into(),
        http_address: Some("a:2".into()),
        host_name: "name".into(),
        health,
        last_contact_ms: 5,
        replicas: 6,
        transport: "rdma".into(),
        rdma_port: Some("port".into()),
        fallback: Some("cause".into()),
        usage: USAGE,
    };
    let report = ClusterReport {
        cluster_id: CLUSTER,
        safe_mode: Some("why".into()),
        inodes: 2,
        blocks: 3,
        ailing: AilingBlocks { under_replicated: 4, corrupt: 5, missing: 6 },
        journal_syncs: 7,
        open_files: 8,
        datanodes: [Health::Live, Health::Joining, Health::Stale, Health::Dead]
            .map(datanode)
            .into(),
    };
    wire.check(admin.report(user()), report).await;
    for (action, name) in [(Get, "get"), (Enter, "enter"), (Leave, "leave"), (ForceExit, "force")] {
        wire.check(admin.safe_mode(user(), action), Some(name.into())).await;
    }
    wire.check(admin.save_namespace(user()), ()).await;
    wire.assert_covers(include_str!("../src/admin.rs"));
}

#[test]
fn every_kind_of_error_keeps_its_code() {
    for kind in (0..256).map(ErrorKind::from) {
        assert_golden(format!("{kind:?} {}", hex::encode(encode(&kind))));
    }
}
