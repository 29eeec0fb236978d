//! The write rules, against real datanodes through their own protocol.

use std::ops::Range;

use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use uuid::Uuid;
use verbline_client::CreateOptions;
use verbline_integration::{
    Cluster, MIB, PATIENCE, assert_mentions, eventually, random_bytes, until_equal,
};
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Acknowledgement, Addressee, Block, BlockId, BlocksClient, Chunks, ClusterId, DatanodeAddress,
    DatanodeId, ErrorKind, FilesClient, FsError, GenerationStamp, Lease, OpenWrite, Packet,
    PipelineError, UserLease, WriteEvent, WriteKind,
};
use verbline_rpc::{CallError, Streaming};

use crate::namenode::{change, new_file, path};
use crate::{read, replica_files, write};

/// One block, and its pipeline.
#[derive(Clone)]
struct Granted {
    write: OpenWrite,
    nodes: Vec<BlocksClient>,
}

struct Opened {
    stored: u64,
    packets: mpsc::UnboundedSender<Packet>,
    events: Streaming<WriteEvent>,
}

impl Granted {
    async fn new(cluster: &Cluster, call: u64) -> Self {
        let config = cluster.config();
        let name = format!("/{call}");
        let endpoint = config.endpoint().unwrap();
        let files = FilesClient::new(endpoint.connect_lazy(config.namenode_address().unwrap()));
        let file = files.create(change(call), path(&name), new_file()).await.unwrap().file;
        let lease = Lease { file, holder: new_file().holder };
        let grant = files
            .add_block(UserLease { stated_user: change(call).stated_user, lease }, None, Vec::new())
            .await
            .unwrap();
        let nodes: Vec<_> = grant
            .pipeline
            .iter()
            .map(|node| BlocksClient::new(endpoint.connect_lazy(&node.address)))
            .collect();
        let write = OpenWrite {
            block: grant.block.id,
            stamp: grant.block.stamp,
            block_size: MIB as u64,
            kind: WriteKind::New,
            timeout: PATIENCE,
            position: grant.position,
            pipeline: grant.pipeline,
            token: None,
        };
        Self { write, nodes }
    }

    /// The same block under a later stamp.
    fn resumed(&self, length: u64) -> Self {
        let kind = WriteKind::Resume { committed: self.write.stamp, length };
        let stamp = GenerationStamp(self.write.stamp.0 + 1);
        Self { write: OpenWrite { stamp, kind, ..self.write.clone() }, ..self.clone() }
    }

    fn to(&self, place: usize) -> Addressee {
        self.write.pipeline[place].addressee()
    }

    async fn open(&self) -> Result<Opened, PipelineError> {
        open_at(&self.nodes[0], self.write.clone()).await
    }

    async fn read(&self, place: usize, bytes: Range<u64>) -> Result<Chunks, CallError<FsError>> {
        let OpenWrite { block, stamp, .. } = self.write;
        Ok(self.nodes[place].read(self.to(place), None, block, stamp, bytes).await?.first)
    }

    async fn assert_all_have(&self, bytes: &[u8]) {
        for place in 0..self.nodes.len() {
            let stored = self.read(place, 0..bytes.len() as u64).await.unwrap();
            assert_eq!(*stored.data, *bytes);
            assert_eq!(*stored.checksums, Prefix::default().compute(bytes)[..]);
        }
    }
}

async fn open_at(node: &BlocksClient, write: OpenWrite) -> Result<Opened, PipelineError> {
    let (packets, mut unsent) = mpsc::unbounded_channel();
    let unsent = Streaming::new(stream::poll_fn(move |context| unsent.poll_recv(context)));
    match node.write(write, unsent).await {
        Ok(mut events) => match events.next().await.unwrap().unwrap() {
            WriteEvent::Opened(opened) => {
                Ok(Opened { stored: opened.stored.length, packets, events })
            }
            WriteEvent::Failed(refusal) => Err(refusal),
            WriteEvent::Acknowledged => panic!("nothing was sent"),
        },
        Err(CallError::Service(refusal)) => Err(refusal),
        Err(other) => panic!("{other:?}"),
    }
}

impl Opened {
    async fn send(&mut self, packet: Packet) -> Acknowledgement {
        let _ = self.packets.send(packet);
        match self.events.next().await.unwrap().unwrap() {
            WriteEvent::Acknowledged => Ok(()),
            WriteEvent::Failed(failure) => Err(failure),
            WriteEvent::Opened(_) => panic!("it has opened twice"),
        }
    }
}

fn packet(offset: usize, data: &[u8], last: bool) -> Packet {
    let after = Prefix { length: offset as u64, tail: 0 };
    let chunks = Chunks { data: data.to_vec().into(), checksums: after.compute(data).into() };
    Packet { after, chunks, sync: !last, last }
}

#[tokio::test]
async fn a_bad_packet_ends_the_write_and_a_repeated_one_changes_nothing() {
    let cluster = Cluster::local(3, "").await;
    let bytes = random_bytes(2100);
    let mut block = Granted::new(&cluster, 1).await;
    let mut pipeline = block.open().await.unwrap();
    pipeline.send(packet(0, &bytes[..512], false)).await.unwrap();

    let mut damaged = packet(512, &bytes[512..1024], false);
    damaged.chunks.data = vec![0; 512].into();
    for (bad, kind) in [
        (damaged, ErrorKind::Corrupt),
        (packet(1024, &bytes[1024..], true), ErrorKind::Corrupt),
        (packet(MIB - 1, &[0; 2], false), ErrorKind::InvalidArgument),
        (packet(usize::MAX - 511, &[0; 512], false), ErrorKind::InvalidArgument),
    ] {
        assert_eq!(pipeline.send(bad).await.unwrap_err().cause.kind(), kind);
        assert!(pipeline.events.next().await.is_none());
        block = block.resumed(512);
        pipeline = block.open().await.unwrap();
        assert_eq!(pipeline.stored, 512);
    }

    for (offset, end) in [(0, 512), (0, 1024), (512, 2100)] {
        pipeline.send(packet(offset, &bytes[offset..end], end == 2100)).await.unwrap();
    }
    block.assert_all_have(&bytes).await;
    for outside in [0..2560, 1..512, u64::MAX - 511..u64::MAX] {
        assert!(matches!(block.read(0, outside).await, Err(CallError::Service(_))));
    }
}

#[tokio::test]
async fn once_a_pipeline_has_a_new_stamp_an_old_writer_changes_nothing() {
    let cluster = Cluster::local(2, "").await;
    let bytes = random_bytes(1024);
    let old = Granted::new(&cluster, 1).await;
    let mut old_pipeline = old.open().await.unwrap();
    old_pipeline.send(packet(0, &bytes[..512], false)).await.unwrap();
    let new = old.resumed(512);
    let mut new_pipeline = new.open().await.unwrap();

    old_pipeline.send(packet(512, &[0; 512], true)).await.unwrap_err();
    for (place, node) in old.nodes.iter().enumerate() {
        for kind in [WriteKind::New, new.write.kind] {
            let pipeline = old.write.pipeline[place..].into();
            assert!(
                open_at(node, OpenWrite { kind, pipeline, ..old.write.clone() }).await.is_err()
            );
        }
    }
    new_pipeline.send(packet(512, &bytes[512..], true)).await.unwrap();
    new.assert_all_have(&bytes).await;
}

#[tokio::test]
async fn no_call_that_is_meant_for_another_datanode_or_cluster_has_any_effect() {
    let cluster = Cluster::local(1, "").await;
    let block = Granted::new(&cluster, 1).await;
    let mut pipeline = block.open().await.unwrap();
    pipeline.send(packet(0, &[1; 512], false)).await.unwrap();
    let OpenWrite { block: id, stamp, position, .. } = block.write;
    let node = &block.nodes[0];
    let later = Block { id, stamp: GenerationStamp(stamp.0 + 1), length: 1 };
    for to in [
        Addressee { cluster: ClusterId(Uuid::max()), ..block.to(0) },
        Addressee { datanode: DatanodeId(Uuid::max()), ..block.to(0) },
    ] {
        for outcome in [
            node.read(to, None, id, stamp, 0..512).await.map(drop),
            node.digest(to, None, Block { stamp, ..later }).await.map(drop),
            node.visible_replica(to, None, id, stamp).await.map(drop),
            node.suspect(to, None, id, stamp).await,
            node.sync_replica(to, None, id, stamp).await,
            node.stop_write(to, id, later.stamp).await.map(drop),
            node.finish_replica(to, later, stamp, position).await,
        ] {
            assert_eq!(FsError::from(outcome.unwrap_err()).kind(), ErrorKind::WrongDatanode);
        }
        let other =
            DatanodeAddress { cluster: to.cluster, id: to.datanode, address: String::new() };
        for write in [
            block.resumed(512).write,
            OpenWrite { block: BlockId(id.0 + 1), ..block.write.clone() },
        ] {
            let refusal = open_at(node, OpenWrite { pipeline: vec![other.clone()], ..write }).await;
            assert_eq!(refusal.err().unwrap().cause.kind(), ErrorKind::WrongDatanode);
        }
    }
    pipeline.send(packet(512, &[1; 512], true)).await.unwrap();
    block.assert_all_have(&[1; 1024]).await;
}

#[tokio::test]
async fn a_full_datanode_refuses_at_once_and_a_writer_that_has_gone_frees_its_place() {
    let cluster = Cluster::local(2, "-D dfs.datanode.max.transfer.threads=1").await;
    let first = Granted::new(&cluster, 1).await.open().await.unwrap();
    let second = Granted::new(&cluster, 2).await;
    let refusal = second.open().await.err().unwrap();
    assert_eq!(refusal.cause.kind(), ErrorKind::RetryLater);
    assert_mentions(refusal, &["dfs.datanode.max.transfer.threads"]);

    drop(first);
    eventually(async || second.open().await).await;
}

#[tokio::test]
async fn a_pipeline_that_waits_for_its_last_node_holds_up_no_other() {
    let cluster = Cluster::local(3, "-D ipc.limits.calls-in-flight=1").await;
    let waiting = Granted::new(&cluster, 1).await;
    let mut other = Granted::new(&cluster, 2).await;
    let (last, first_two) = waiting.write.pipeline.split_last().unwrap();
    other.write.pipeline = first_two.to_vec();
    other.nodes = waiting.nodes.clone();
    for datanode in &cluster.datanodes {
        if datanode.address().await == last.address {
            datanode.signal(Signal::STOP).await;
        }
    }
    let passing = async {
        until_equal(async || replica_files(&cluster).await, 2).await;
        other.open().await.unwrap().send(packet(0, b"bytes", true)).await.unwrap();
    };
    tokio::select! {
        _ = waiting.open() => panic!("the other pipeline had to wait for this one to end"),
        () = passing => {}
    }
}

#[tokio::test]
async fn crossing_pipelines_at_the_smallest_limits_all_finish() {
    let limits = "-D ipc.limits.message-size=2m -D ipc.limits.buffered-bytes=3m \
                  -D ipc.limits.calls-in-flight=1";
    let cluster = Cluster::local(3, &format!("{limits} -D dfs.blocksize=6m")).await;
    let client = cluster.client().await;
    let writers = (0..6).map(|number| {
        let (client, bytes) = (client.clone(), random_bytes(7 * MIB + number));
        async move {
            write(&client, &format!("/{number}"), &bytes).await;
            assert!(read(&client, &format!("/{number}")).await.unwrap() == bytes);
        }
    });
    writers.collect::<JoinSet<_>>().join_all().await;
}

#[tokio::test]
async fn a_datanode_holds_five_thousand_idle_writers_and_serves_on() {
    let cluster = Cluster::local(1, "-D dfs.replication=1 -D dfs.blocksize=1m").await;
    let client = cluster.client().await;
    let open = async |number| {
        let mut writer = client.create(&format!("/{number}"), CreateOptions::new()).await.unwrap();
        writer.write_all(b"idle").await.unwrap();
        writer.hflush().await.unwrap();
        writer
    };
    let mut writers: Vec<_> = stream::iter(0..5000).map(open).buffered(64).collect().await;

    let bytes = random_bytes(3 * MIB);
    write(&client, "/new", &bytes).await;
    assert!(read(&client, "/new").await.unwrap() == bytes);
    let kibibytes = cluster.datanodes[0].memory("VmRSS").await;
    println!("the datanode has {kibibytes} KiB");
    assert!(kibibytes < 200 << 10);

    let mut oldest = writers.swap_remove(0);
    oldest.write_all(b" no more").await.unwrap();
    oldest.close().await.unwrap();
    assert_eq!(read(&client, "/0").await.unwrap(), b"idle no more");
}
