//! The ways to read, and what each costs.

use std::io::SeekFrom;
use std::ops::Range;

use futures_util::TryStreamExt;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use verbline_client::{Client, CreateOptions};
use verbline_integration::{Cluster, MIB, eventually, random_bytes};
use verbline_rpc::{Endpoint, Traffic};

use crate::write;

const SMALL_BLOCKS: &str = "-D dfs.replication=1 -D dfs.blocksize=512 \
    -D dfs.namenode.fs-limits.min-block-size=512 -D dfs.datanode.synconclose=false";

/// A client whose traffic can be counted.
struct Metered {
    client: Client,
    endpoint: Endpoint,
}

impl Metered {
    async fn new(cluster: &Cluster) -> Self {
        let endpoint = cluster.config().endpoint().unwrap();
        let client = Client::with_endpoint(&cluster.config(), endpoint.clone()).await.unwrap();
        Self { client, endpoint }
    }

    fn traffic(&self) -> Traffic {
        self.endpoint.stats().traffic
    }
}

fn part<'a>(bytes: &'a [u8], range: &Range<u64>) -> &'a [u8] {
    let end = bytes.len().min(range.end as usize);
    &bytes[end.min(range.start as usize)..end]
}

#[tokio::test]
async fn every_way_to_read_gives_the_same_bytes_across_packets_and_blocks_of_any_length() {
    let cluster = Cluster::local(1, "-D dfs.replication=2 -D dfs.blocksize=3m").await;
    let client = cluster.client().await;
    let bytes = random_bytes(8 * MIB);
    // A block that is short of replicas is not reopened, so each append starts another.
    write(&client, "/f", &bytes[..4 * MIB + 1]).await;
    for piece in bytes[4 * MIB + 1..].chunks(300_007) {
        let mut writer = client.append("/f").await.unwrap();
        writer.write_all(piece).await.unwrap();
        writer.close().await.unwrap();
    }
    let blocks = client.blocks("/f").await.unwrap();
    assert_eq!(blocks.len(), 16);

    let mut random = fastrand::Rng::with_seed(1);
    let mut ranges = vec![0..0, 0..u64::MAX, 8 << 20..u64::MAX, u64::MAX..u64::MAX];
    ranges.push(Range { start: 9, end: 3 });
    for _ in 0..40 {
        let start = random.u64(..8 << 20);
        let longest = 1 << random.u32(..23);
        ranges.push(start..start + random.u64(1..=longest));
    }
    let together = client.open("/f").await.unwrap().read_ranges(&ranges).await.unwrap();
    for (range, found) in ranges.iter().zip(together) {
        let expected = part(&bytes, range);
        assert!(found == expected, "{range:?}");
        let mut reader = client.open("/f").await.unwrap();
        let pieces: Vec<_> = reader.stream_range(range.clone()).try_collect().await.unwrap();
        assert!(pieces.concat() == expected, "{range:?}");

        let mut buffer = vec![0; range.end.saturating_sub(range.start).min(9 << 20) as usize];
        let count = reader.read_into(range.start, &mut buffer).await.unwrap();
        assert!(buffer[..count] == *expected, "{range:?}");

        reader.seek(SeekFrom::Start(range.start)).await.unwrap();
        let mut found = Vec::new();
        reader.take(buffer.len() as u64).read_to_end(&mut found).await.unwrap();
        assert!(found == expected, "{range:?}");

        let mut overlapping = blocks.clone();
        overlapping.retain(|block| {
            range.start.max(block.offset) < range.end.min(block.offset + block.length)
        });
        assert_eq!(client.blocks_in("/f", range.clone()).await.unwrap(), overlapping);
    }
}

#[tokio::test]
async fn a_read_locates_only_nearby_blocks_and_sees_the_file_as_it_was_opened() {
    let cluster = Cluster::local(1, SMALL_BLOCKS).await;
    let bytes = random_bytes(300 * 512);
    let (flushed, later) = bytes.split_at(bytes.len() - 100);
    let mut writer = cluster.client().await.create("/f", CreateOptions::new()).await.unwrap();
    writer.write_all(flushed).await.unwrap();
    writer.hflush().await.unwrap();

    let metered = Metered::new(&cluster).await;
    let mut reader = metered.client.open("/f").await.unwrap();
    assert_eq!(reader.read_at(100_000, 1).await.unwrap(), bytes[100_000..][..1]);
    let received = metered.traffic().frame_bytes_received;
    assert!(received < 5000, "{received} bytes have come");

    writer.write_all(later).await.unwrap();
    writer.close().await.unwrap();
    let mut closed = metered.client.open("/f").await.unwrap();
    let mut appender = metered.client.append("/f").await.unwrap();
    appender.write_all(b"more").await.unwrap();
    appender.close().await.unwrap();
    metered.client.rename("/f", "/g").await.unwrap();
    for (reader, expected) in [(&mut reader, flushed), (&mut closed, &bytes[..])] {
        let mut found = Vec::new();
        reader.read_to_end(&mut found).await.unwrap();
        assert!(found == expected);
    }
}

#[tokio::test]
async fn a_random_reader_fetches_only_what_it_reads_and_a_sequential_one_opens_the_next_block() {
    let cluster = Cluster::local(1, "-D dfs.replication=1 -D dfs.blocksize=4m").await;
    write(&cluster.client().await, "/f", &random_bytes(9 * MIB)).await;
    let metered = Metered::new(&cluster).await;
    let mut reader = metered.client.open("/f").await.unwrap();
    let before = metered.traffic();
    for page in (1..=20).rev() {
        reader.seek(SeekFrom::Start(page * 100 * 4096)).await.unwrap();
        reader.read_exact(&mut [0; 4096]).await.unwrap();
    }
    let after = metered.traffic();
    assert_eq!((after.calls - before.calls, after.streams), (20, 0));
    assert!(after.frame_bytes_received - before.frame_bytes_received < 20 * 4500);

    reader.rewind().await.unwrap();
    for _ in 0..2 {
        reader.read_exact(&mut vec![0; MIB]).await.unwrap();
    }
    // For the first MiB, for the rest of its block, and for the next block.
    let calls = async || Some(metered.traffic().calls - after.calls).filter(|&calls| calls == 3);
    eventually(async || calls().await.ok_or("the next block has not been opened")).await;
}
