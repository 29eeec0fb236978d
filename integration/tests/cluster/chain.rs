//! The write rules, against real datanodes through their own protocol.

use tokio::task::JoinSet;
use uuid::Uuid;
use verbline_integration::{Cluster, MIB, PATIENCE, assert_mentions, eventually, random_bytes};
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Addressee, Block, BlockId, BlocksClient, ChainError, Chunks, ClusterId, DatanodeAddress,
    DatanodeId, ErrorKind, FilesClient, FsError, Lease, LeaseClaim, OpenWrite, Packet, Stamp,
    WriteKind,
};
use verbline_rpc::CallError;

use crate::namenode::{change, new_file, path};
use crate::{read, write};

/// One block's open chain.
struct Opened {
    write: OpenWrite,
    nodes: Vec<BlocksClient>,
}

impl Opened {
    async fn try_new(cluster: &Cluster, call: u64) -> Result<Self, ChainError> {
        let (config, name) = (cluster.config(), format!("/{call}"));
        let endpoint = config.endpoint().unwrap();
        let files = FilesClient::new(endpoint.connect_lazy(config.namenode_address().unwrap()));
        let file = files.create(change(call), path(&name), new_file()).await.unwrap().file;
        let lease = Lease { file, holder: new_file().holder };
        let grant = files
            .add_block(LeaseClaim { claim: change(call).claim, lease }, None, Vec::new())
            .await
            .unwrap();
        let nodes: Vec<_> = grant
            .chain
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
            chain: grant.chain,
            token: None,
        };
        nodes[0].open_write(write.clone()).await.map_err(refusal_in)?;
        Ok(Self { write, nodes })
    }

    fn to(&self, place: usize) -> Addressee {
        self.write.chain[place].addressee()
    }

    async fn send(&self, packet: Packet) -> Result<(), CallError<ChainError>> {
        self.nodes[0].write_packet(self.to(0), packet).await
    }

    fn packet(&self, offset: usize, data: &[u8], last: bool) -> Packet {
        let after = Prefix { length: offset as u64, tail: 0 };
        let chunks = Chunks { data: data.to_vec().into(), checksums: after.compute(data).into() };
        Packet {
            block: self.write.block,
            stamp: self.write.stamp,
            after,
            chunks,
            sync: !last,
            last,
        }
    }

    async fn refusal(&self, packet: Packet) -> (ErrorKind, DatanodeAddress) {
        let ChainError { cause, node, .. } = refusal_in(self.send(packet).await.unwrap_err());
        (cause.kind(), node)
    }
}

fn refusal_in(error: CallError<ChainError>) -> ChainError {
    match error {
        CallError::Service(refusal) => refusal,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn reordered_repeated_and_bad_packets_change_nothing() {
    let cluster = Cluster::local(3, "").await;
    let (chain, bytes) = (Opened::try_new(&cluster, 1).await.unwrap(), random_bytes(2100));
    let first = chain.write.chain[0].clone();

    let mut damaged = chain.packet(0, &bytes[..512], false);
    damaged.chunks.data = vec![0; 512].into();
    assert_eq!(chain.refusal(damaged).await, (ErrorKind::Corrupt, first.clone()));
    assert_eq!(
        chain.refusal(Packet { stamp: Stamp(1), ..chain.packet(0, &[0; 512], false) }).await,
        (ErrorKind::Unavailable, first.clone())
    );
    for (offset, length) in [(MIB - 1, 2), (MIB, 512), (usize::MAX - 511, 512)] {
        assert_eq!(
            chain.refusal(chain.packet(offset, &vec![0; length], false)).await,
            (ErrorKind::InvalidArgument, first.clone())
        );
    }

    // The later packets get no acknowledgement while the start is missing.
    let later = async {
        tokio::try_join!(
            chain.send(chain.packet(2048, &bytes[2048..], true)),
            chain.send(chain.packet(1024, &bytes[1024..2048], false))
        )
    };
    let mut later = std::pin::pin!(later);
    for _ in 0..2 {
        tokio::select! {
            biased;
            _ = &mut later => panic!("packets were acknowledged before an earlier one"),
            written = chain.send(chain.packet(0, &bytes[..512], false)) => written.unwrap(),
        }
    }
    chain.send(chain.packet(0, &bytes[..1024], false)).await.unwrap();
    later.await.unwrap();

    for (place, node) in chain.nodes.iter().enumerate() {
        let to = chain.to(place);
        let stored =
            node.read(to, None, chain.write.block, chain.write.stamp, 0..2100).await.unwrap();
        assert_eq!(
            (&*stored.data, &*stored.checksums),
            (&bytes[..], &Prefix::default().compute(&bytes)[..])
        );
        for (block, offset, length) in [
            (chain.write.block, 0, 2560),
            (chain.write.block, u64::MAX - 511, u64::MAX),
            (BlockId(99), 0, 512),
        ] {
            assert!(matches!(
                node.read(
                    to,
                    None,
                    block,
                    chain.write.stamp,
                    offset..offset.saturating_add(length)
                )
                .await,
                Err(CallError::Service(_))
            ));
        }
    }
}

#[tokio::test]
async fn once_a_chain_has_a_new_stamp_an_old_writers_calls_change_nothing() {
    let cluster = Cluster::local(2, "").await;
    let (old, bytes) = (Opened::try_new(&cluster, 1).await.unwrap(), random_bytes(1024));
    old.send(old.packet(0, &bytes[..512], false)).await.unwrap();
    let kind = WriteKind::Resume { committed: old.write.stamp, length: 512 };
    let new = Opened {
        write: OpenWrite { stamp: Stamp(old.write.stamp.0 + 1), kind, ..old.write.clone() },
        nodes: old.nodes.clone(),
    };
    assert_eq!(new.nodes[0].open_write(new.write.clone()).await.unwrap().stored.length, 512);

    for (place, node) in old.nodes.iter().enumerate() {
        assert!(node.write_packet(old.to(place), old.packet(512, &[0; 512], true)).await.is_err());
        for kind in [WriteKind::New, kind] {
            assert!(
                node.open_write(OpenWrite {
                    kind,
                    chain: old.write.chain[place..].into(),
                    ..old.write.clone()
                })
                .await
                .is_err()
            );
        }
        node.abort_write(old.to(place), old.write.block, old.write.stamp).await.unwrap();
    }
    new.send(new.packet(512, &bytes[512..], true)).await.unwrap();
    for (place, node) in new.nodes.iter().enumerate() {
        assert_eq!(
            *node
                .read(new.to(place), None, new.write.block, new.write.stamp, 0..1024)
                .await
                .unwrap()
                .data,
            bytes[..]
        );
    }
}

#[tokio::test]
async fn no_call_that_is_meant_for_another_datanode_or_cluster_has_any_effect() {
    let cluster = Cluster::local(1, "").await;
    let chain = Opened::try_new(&cluster, 1).await.unwrap();
    chain.send(chain.packet(0, &[1; 512], false)).await.unwrap();
    let OpenWrite { block: id, stamp, position, .. } = chain.write;
    let node = &chain.nodes[0];
    let later = Block { id, stamp: Stamp(stamp.0 + 1), length: 1 };
    for to in [
        Addressee { cluster: ClusterId(Uuid::max()), ..chain.to(0) },
        Addressee { datanode: DatanodeId(Uuid::max()), ..chain.to(0) },
    ] {
        for outcome in [
            node.read(to, None, id, stamp, 0..512).await.map(drop),
            node.digest(to, None, Block { stamp, ..later }).await.map(drop),
            node.examine(to, None, id, stamp).await.map(drop),
            node.suspect(to, None, id, stamp).await,
            node.sync_replica(to, None, id, stamp).await,
            node.abort_write(to, id, stamp).await,
            node.stop_write(to, id, later.stamp).await.map(drop),
            node.finish_replica(to, later, stamp, position).await,
        ] {
            assert_eq!(FsError::from(outcome.unwrap_err()).kind(), ErrorKind::WrongDatanode);
        }
        let other =
            DatanodeAddress { cluster: to.cluster, id: to.datanode, address: String::new() };
        let open = OpenWrite {
            block: BlockId(id.0 + 1),
            chain: vec![other.clone()],
            ..chain.write.clone()
        };
        for outcome in [
            node.open_write(open).await.map(drop),
            node.write_packet(to, chain.packet(512, &[2; 512], true)).await,
        ] {
            let refusal = refusal_in(outcome.unwrap_err());
            assert_eq!(refusal.cause.kind(), ErrorKind::WrongDatanode);
        }
    }
    chain.send(chain.packet(512, &[1; 512], true)).await.unwrap();
    assert_eq!(*node.read(chain.to(0), None, id, stamp, 0..1024).await.unwrap().data, [1; 1024]);
}

const ROOM_FOR_ONE_WRITE: &str =
    "-D ipc.limits.message-size=5m -D ipc.limits.buffered-bytes=5m -D ipc.limits.calls-in-flight=8";

#[tokio::test]
async fn a_full_datanode_refuses_a_write_at_once_as_busy() {
    let cluster = Cluster::local(2, ROOM_FOR_ONE_WRITE).await;
    let first = Opened::try_new(&cluster, 1).await.unwrap();
    let refusal = Opened::try_new(&cluster, 2).await.err().unwrap();
    assert_eq!(refusal.cause.kind(), ErrorKind::RetryLater);
    assert_mentions(refusal, &["ipc.limits.buffered-bytes"]);

    first.nodes[0].abort_write(first.to(0), first.write.block, first.write.stamp).await.unwrap();
    let mut call = 2;
    eventually(async || {
        call += 1;
        Opened::try_new(&cluster, call).await
    })
    .await;
}

#[tokio::test]
async fn crossing_chains_at_the_smallest_limits_all_finish() {
    let cluster = Cluster::local(3, &format!("{ROOM_FOR_ONE_WRITE} -D dfs.blocksize=6m")).await;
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
