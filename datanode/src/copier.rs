//! Copies replicas to other datanodes, as a writer would write them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::sleep;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Block, DatanodeAddress, ErrorKind, FsResult, JournalPosition, OpenWrite, PACKET_WINDOW, Packet,
    WriteKind, packets_of,
};
use verbline_rpc::Endpoint;
use verbline_transfer::{Peers, Pipeline};

use crate::scanner::Suspects;
use crate::store::{ReplicaReader, Store};

/// Copies that may be in hand however few run at once. A short queue keeps the most endangered
/// blocks from waiting behind others.
const SHORTEST_QUEUE: usize = 16;
/// The pauses before a target that is only busy is asked again.
const BUSY_PAUSES_MS: [u64; 4] = [50, 200, 800, 3200];

fn time_to_send(bytes: u64, bytes_per_second: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / bytes_per_second.max(1) as f64)
}

pub(crate) struct Copier {
    store: Arc<Store>,
    endpoint: Endpoint,
    peers: Arc<Peers>,
    suspects: Arc<Suspects>,
    /// For each volume, one permit for each repair that may read from it at once.
    streams: Vec<Semaphore>,
    queue_length: usize,
    timeout: Duration,
}

impl Copier {
    pub fn new(
        store: &Arc<Store>,
        endpoint: &Endpoint,
        peers: Arc<Peers>,
        suspects: Arc<Suspects>,
        streams_per_volume: usize,
        timeout: Duration,
    ) -> Self {
        let volumes = store.volume_count();
        Self {
            store: Arc::clone(store),
            endpoint: endpoint.clone(),
            peers,
            suspects,
            streams: (0..volumes).map(|_| Semaphore::new(streams_per_volume)).collect(),
            queue_length: streams_per_volume.saturating_mul(2 * volumes).max(SHORTEST_QUEUE),
            timeout,
        }
    }

    /// How many copies one namenode may have queued or running here.
    pub fn queue_length(&self) -> usize {
        self.queue_length
    }

    /// Copies at full speed, once the replica's volume has a stream free.
    pub async fn repair(
        &self,
        block: Block,
        targets: Vec<DatanodeAddress>,
        position: JournalPosition,
    ) -> FsResult<()> {
        let volume = self.store.volume_of(block.id).unwrap_or(0);
        let _stream = self.streams[volume].acquire().await;
        self.copy(block, targets, position, None).await
    }

    /// Returns once every datanode of `targets` has the whole block.
    pub async fn copy(
        &self,
        block: Block,
        targets: Vec<DatanodeAddress>,
        position: JournalPosition,
        bytes_per_second: Option<u64>,
    ) -> FsResult<()> {
        let write = OpenWrite {
            token: None,
            block: block.id,
            stamp: block.stamp,
            block_size: block.length,
            kind: WriteKind::Copy,
            position,
            timeout: self.timeout,
            pipeline: targets,
        };
        let opened = ReplicaReader::open_for_upkeep(&self.store, block.id, block.stamp).await;
        let reader = opened
            .inspect_err(|error| self.suspects.add_if_implicated(block.id, block.stamp, error))?;
        if reader.block() != block {
            return Err(ErrorKind::NotFound.because(format_args!(
                "its replica has changed to stamp {} and {} bytes",
                reader.block().stamp,
                reader.block().length
            )));
        }
        let Pipeline { packets, mut acknowledgements, .. } = self.open_pipeline(write).await?;
        let mut in_flight = 0;
        for bytes in packets_of(0..block.length) {
            let pause =
                bytes_per_second.map(|rate| sleep(time_to_send(bytes.end - bytes.start, rate)));
            let packet = self.read_packet(&reader, bytes.start).await?;
            if let Some(pause) = pause {
                pause.await;
            }
            if in_flight == PACKET_WINDOW {
                acknowledgements.next().await?;
                in_flight -= 1;
            }
            packets.send(packet);
            in_flight += 1;
        }
        for _ in 0..in_flight {
            acknowledgements.next().await?;
        }
        Ok(())
    }

    async fn open_pipeline(&self, write: OpenWrite) -> FsResult<Pipeline> {
        let mut pauses = BUSY_PAUSES_MS.into_iter().map(Duration::from_millis);
        loop {
            let failure = match Pipeline::open(&self.peers, write.clone()).await {
                Ok(Some(pipeline)) => return Ok(pipeline),
                Ok(None) => return Err(ErrorKind::InvalidArgument.because("the pipeline is empty")),
                Err(failure) => failure,
            };
            match pauses.next() {
                Some(pause) if !failure.verdict.is_peers_fault() => sleep(pause).await,
                _ => return Err(failure.into()),
            }
        }
    }

    async fn read_packet(&self, reader: &ReplicaReader, offset: u64) -> FsResult<Packet> {
        let Block { id, stamp, length } = reader.block();
        let read = reader.read_checked(&self.endpoint, offset).await;
        let chunks = read.inspect_err(|error| self.suspects.add_if_implicated(id, stamp, error))?;
        let last = offset + chunks.data.len() as u64 == length;
        let after = Prefix::before_chunk_of(offset);
        Ok(Packet { after, chunks, sync: false, last })
    }
}
