//! Copies replicas to other datanodes, as a writer would write them.

use std::sync::Arc;

use tokio::sync::Semaphore;
use verbline_protocol::{
    Block, ChainError, DatanodeAddress, ErrorKind, FsResult, OpenWrite, PACKET_SIZE, Packet, Peers,
    Position, chain_timeout,
};
use verbline_rpc::Endpoint;

use crate::read::Reader;
use crate::scanner::Suspects;
use crate::worker::Worker;

pub(crate) struct Copier {
    pub worker: Worker,
    pub endpoint: Endpoint,
    pub peers: Arc<Peers>,
    pub suspects: Arc<Suspects>,
    /// With one packet in flight for each, this is the throttle.
    pub streams: Semaphore,
}

impl Copier {
    pub async fn copy(
        &self,
        block: Block,
        chain: Vec<DatanodeAddress>,
        position: Position,
    ) -> FsResult<()> {
        let _stream = self.streams.acquire().await;
        let head = chain
            .first()
            .cloned()
            .ok_or_else(|| ErrorKind::InvalidArgument.because("the chain is empty"))?;
        let reader = Arc::new(
            self.read(block, move |store| Reader::open(store, block.id, block.stamp)).await?,
        );
        if reader.block != block {
            return Err(ErrorKind::NotFound.because(format_args!(
                "its replica has {} bytes, not {}",
                reader.block.length, block.length
            )));
        }
        let lane = self.peers.writer(&head.address).await?;
        let client = lane.client().with_timeout(chain_timeout(chain.len()));
        let failed = |error| ChainError::from_call(&head, error);
        let open = OpenWrite {
            block: block.id,
            stamp: block.stamp,
            block_size: block.length,
            is_copy: true,
            position,
            chain,
        };
        client.open_write(open).await.map_err(failed)?;

        let sent = async {
            for offset in (0..block.length).step_by(PACKET_SIZE) {
                let (reader, endpoint) = (Arc::clone(&reader), self.endpoint.clone());
                let chunks =
                    self.read(block, move |_| reader.read_checked(&endpoint, offset)).await?;
                let last = offset + chunks.data.len() as u64 == block.length;
                client
                    .write_packet(Packet {
                        block: block.id,
                        stamp: block.stamp,
                        offset,
                        chunks,
                        sync: false,
                        last,
                    })
                    .await
                    .map_err(failed)?;
            }
            Ok(())
        };
        let sent = sent.await;
        if sent.is_err() {
            // If this does not get through, the copy there ends when its writer stays silent.
            let _ = client.abort_write(block.id, block.stamp).await;
        }
        sent
    }

    async fn read<T: Send + 'static>(
        &self,
        block: Block,
        work: impl FnOnce(&crate::store::Store) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        self.worker.run(work).await.inspect_err(|_| self.suspects.add(block.id, block.stamp))
    }
}
