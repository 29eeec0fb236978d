//! Copies replicas to other datanodes, as a writer would write them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Block, Chain, DatanodeAddress, ErrorKind, FsResult, OpenWrite, PACKET_SIZE, Packet, Peers,
    Position, WriteKind,
};
use verbline_rpc::Endpoint;

use crate::read::Reader;
use crate::scanner::Suspects;
use crate::store::Store;
use crate::worker::Worker;

pub(crate) struct Copier {
    pub worker: Worker,
    pub endpoint: Endpoint,
    pub peers: Arc<Peers>,
    pub suspects: Arc<Suspects>,
    /// With one packet in flight for each, this is the throttle.
    pub streams: Semaphore,
    pub timeout: Duration,
}

impl Copier {
    pub async fn copy(
        &self,
        block: Block,
        chain: Vec<DatanodeAddress>,
        position: Position,
    ) -> FsResult<()> {
        let _stream = self.streams.acquire().await;
        let reader = Arc::new(
            self.read(block, move |store| Reader::open(store, block.id, block.stamp)).await?,
        );
        if reader.block != block {
            return Err(ErrorKind::NotFound.because(format_args!(
                "its replica has changed to stamp {} and {} bytes",
                reader.block.stamp, reader.block.length
            )));
        }
        let open = OpenWrite {
            block: block.id,
            stamp: block.stamp,
            block_size: block.length,
            kind: WriteKind::Copy,
            position,
            timeout: self.timeout,
            chain,
        };
        let chain = Chain::open(&self.peers, open)
            .await?
            .ok_or_else(|| ErrorKind::InvalidArgument.because("the chain is empty"))?;
        let sent = async {
            for offset in (0..block.length).step_by(PACKET_SIZE) {
                let (reader, endpoint) = (Arc::clone(&reader), self.endpoint.clone());
                let chunks =
                    self.read(block, move |_| reader.read_checked(&endpoint, offset)).await?;
                let last = offset + chunks.data.len() as u64 == block.length;
                let after = Prefix::before_chunk_of(offset);
                chain
                    .send(Packet {
                        block: block.id,
                        stamp: block.stamp,
                        after,
                        chunks,
                        sync: false,
                        last,
                    })
                    .await?;
            }
            Ok(())
        };
        let sent = sent.await;
        if sent.is_err() {
            chain.abort().await;
        }
        sent
    }

    async fn read<T: Send + 'static>(
        &self,
        block: Block,
        work: impl FnOnce(&Arc<Store>) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        self.worker.run(work).await.inspect_err(|_| self.suspects.add(block.id, block.stamp))
    }
}
