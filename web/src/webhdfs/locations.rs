//! Where a file's blocks are, in the two forms that Hadoop's clients ask for.

use serde_json::{Value, json};
use verbline_client::{BlockLocation, FileStatus};

use super::exception::Outcome;
use super::queries::reply_json;
use super::request::Request;

/// Hadoop's name for the rack of a cluster that has only one.
const RACK: &str = "/default-rack";

/// The blocks that are known to have bytes in the request's range.
async fn fetch_blocks_in_range(
    request: &Request,
    file: &FileStatus,
) -> Outcome<Vec<BlockLocation>> {
    let start = request.number::<u64>("offset")?.unwrap_or(0);
    let end = start.saturating_add(request.number("length")?.unwrap_or(u64::MAX));
    let mut blocks = request.client.blocks_of(file, start..end).await?;
    blocks.retain(|block| start < block.offset.saturating_add(block.length));
    Ok(blocks)
}

fn host_and_port(address: &str) -> (&str, u16) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port.parse().unwrap_or(0))
}

fn is_corrupt(block: &BlockLocation) -> bool {
    block.holders.is_empty() && !block.corrupt.is_empty()
}

fn storage_types(block: &BlockLocation) -> Vec<&'static str> {
    vec!["DISK"; block.holders.len()]
}

fn block_location(block: &BlockLocation) -> Value {
    let hosts = block.holders.iter().map(|address| host_and_port(address).0);
    let paths = block.holders.iter().map(|address| format!("{RACK}/{address}"));
    json!({
        "offset": block.offset,
        "length": block.length,
        "corrupt": is_corrupt(block),
        "cachedHosts": [],
        "names": block.holders,
        "hosts": Vec::from_iter(hosts),
        "topologyPaths": Vec::from_iter(paths),
        "storageTypes": storage_types(block),
    })
}

/// GETFILEBLOCKLOCATIONS, which Hadoop's manual describes.
pub(super) async fn block_locations(request: &Request) -> Outcome {
    let blocks = fetch_blocks_in_range(request, &request.fetch_file_status().await?).await?;
    let found = blocks.iter().map(block_location);
    reply_json(json!({ "BlockLocations": { "BlockLocation": Vec::from_iter(found) } }))
}

/// Clients use the host to place tasks. They read through OPEN, so no port here is ever dialled.
fn datanode_info(address: &str) -> Value {
    let (host, port) = host_and_port(address);
    json!({
        "name": address,
        "ipAddr": host,
        "hostName": host,
        "storageID": address,
        "xferPort": port,
        "ipcPort": port,
        "infoPort": 0,
        "networkLocation": RACK,
        "adminState": "NORMAL",
    })
}

fn located_block(block: &BlockLocation) -> Value {
    let locations = block.holders.iter().map(|address| datanode_info(address));
    json!({
        "block": {
            "blockPoolId": "verbline",
            "blockId": block.id,
            "generationStamp": block.stamp,
            "numBytes": block.length,
        },
        // A token of four empty fields, as HDFS sends when block tokens are off.
        "blockToken": { "urlString": "AAAAAA" },
        "startOffset": block.offset,
        "isCorrupt": is_corrupt(block),
        "locations": Vec::from_iter(locations),
        "cachedLocations": [],
        "storageTypes": storage_types(block),
    })
}

/// GET_BLOCK_LOCATIONS, which Hadoop's client calls up to version 3.3, and so Spark 3.
pub(super) async fn located_blocks(request: &Request) -> Outcome {
    let status = request.fetch_file_status().await?;
    let blocks = fetch_blocks_in_range(request, &status).await?;
    let found = blocks.iter().map(located_block);
    let at_end =
        request.client.blocks_of(&status, status.length.saturating_sub(1)..u64::MAX).await?;
    let last = at_end.last();
    reply_json(json!({ "LocatedBlocks": {
        "fileLength": last.map_or(0, |last| last.offset.saturating_add(last.length)),
        "isUnderConstruction": status.is_being_written,
        "isLastBlockComplete": last.is_none_or(|last| !last.is_being_written),
        "lastLocatedBlock": last.map(located_block),
        "locatedBlocks": Vec::from_iter(found),
    } }))
}
