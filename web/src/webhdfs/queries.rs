//! The operations that change nothing and move no file's bytes.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use verbline_client::{Entries, FileStatus};

use super::exception::{Outcome, RemoteException};
use super::request::Request;

const BATCH_SIZE: usize = 1000;

pub(super) fn reply_json(value: Value) -> Outcome {
    Ok(Json(value).into_response())
}

/// Hadoop's `FileStatus`. It is a struct, so that a large listing builds no `Value` for each entry.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct HadoopStatus {
    access_time: u64,
    block_size: u64,
    children_num: u64,
    file_id: u64,
    group: String,
    length: u64,
    modification_time: u64,
    owner: String,
    path_suffix: String,
    permission: String,
    replication: u16,
    storage_policy: u8,
    r#type: &'static str,
}

impl From<FileStatus> for HadoopStatus {
    fn from(status: FileStatus) -> Self {
        Self {
            access_time: status.accessed_ms,
            block_size: status.block_size,
            children_num: status.entries,
            file_id: status.inode,
            group: status.group,
            length: status.length,
            modification_time: status.modified_ms,
            owner: status.owner,
            path_suffix: status.name,
            permission: format!("{:o}", status.mode),
            replication: status.replication,
            storage_policy: 0,
            r#type: if status.is_directory { "DIRECTORY" } else { "FILE" },
        }
    }
}

/// Hadoop's `pathSuffix` is relative to the request's path, and so is empty for that path itself.
async fn fetch_nameless_status(request: &Request) -> Outcome<FileStatus> {
    let mut status = request.client.status(&request.path).await?;
    status.name.clear();
    Ok(status)
}

pub(super) async fn status(request: &Request) -> Outcome {
    reply_json(json!({ "FileStatus": HadoopStatus::from(fetch_nameless_status(request).await?) }))
}

/// The entries after a name; a file lists itself.
async fn entries(
    request: &Request,
    after: &str,
) -> Outcome<BoxStream<'static, verbline_client::Result<HadoopStatus>>> {
    let own = fetch_nameless_status(request).await?;
    if !own.is_directory {
        return Ok(stream::iter([Ok(own.into())]).boxed());
    }
    let rest = request.client.list(&request.path)?.after(after);
    let next = async |mut rest: Entries| Ok(rest.next().await?.map(|entry| (entry.into(), rest)));
    Ok(stream::try_unfold(rest, next).boxed())
}

/// Streamed, since a directory has no limit. A failure after the first batch breaks the connection.
pub(super) async fn list(request: &Request) -> Outcome {
    let mut batches =
        entries(request, "").await?.try_chunks(BATCH_SIZE).map_err(|failure| failure.1).fuse();
    let first = batches.try_next().await?.unwrap_or_default();
    // The entries of a batch after `lead`, without the brackets of their array.
    let items = |lead: &str, batch: Vec<HadoopStatus>| {
        let array = serde_json::to_string(&batch)?;
        io::Result::Ok(format!("{lead}{}", &array[1..array.len() - 1]))
    };
    let text = stream::iter([items(r#"{"FileStatuses":{"FileStatus":["#, first)])
        .chain(batches.map(move |batch| items(",", batch?)))
        .chain(stream::iter([Ok("]}}".into())]));
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(text)).into_response())
}

/// Clients only ask whether any entries remain, so that count is 0 or 1.
pub(super) async fn list_batch(request: &Request) -> Outcome {
    let rest = entries(request, request.text("startafter").unwrap_or_default()).await?;
    let mut found: Vec<_> = rest.take(BATCH_SIZE + 1).try_collect().await?;
    let remaining = found.split_off(found.len().min(BATCH_SIZE)).len();
    reply_json(json!({ "DirectoryListing": {
        "partialListing": { "FileStatuses": { "FileStatus": found } },
        "remainingEntries": remaining,
    } }))
}

pub(super) fn home(request: &Request) -> Outcome {
    reply_json(json!({ "Path": format!("/user/{}", request.client.user()) }))
}

/// Hadoop's shell moves files there itself, if the namenode has a trash interval.
pub(super) fn trash_root(request: &Request) -> Outcome {
    reply_json(json!({ "Path": format!("/user/{}/.Trash", request.client.user()) }))
}

pub(super) async fn summary(request: &Request) -> Outcome {
    let summary = request.client.summarize(&request.path).await?;
    reply_json(json!({ "ContentSummary": {
        "directoryCount": summary.directories,
        "fileCount": summary.files,
        "length": summary.bytes,
        "spaceConsumed": summary.replicated_bytes,
        "quota": -1,
        "spaceQuota": -1,
        "typeQuota": {},
        "ecPolicy": "",
    } }))
}

pub(super) async fn quota_usage(request: &Request) -> Outcome {
    let summary = request.client.summarize(&request.path).await?;
    reply_json(json!({ "QuotaUsage": {
        "fileAndDirectoryCount": summary.files + summary.directories,
        "spaceConsumed": summary.replicated_bytes,
        "quota": -1,
        "spaceQuota": -1,
        "typeQuota": {},
    } }))
}

pub(super) async fn space(request: &Request) -> Outcome {
    let space = request.client.cluster_report().await?.space;
    reply_json(json!({ "FsStatus": {
        "capacity": space.capacity,
        "used": space.used,
        "remaining": space.remaining,
    } }))
}

pub(super) async fn defaults(request: &Request) -> Outcome {
    const CRC32C: u8 = 2;
    let defaults = request.client.server_defaults().await?;
    // Rounded up, since 0 would tell Hadoop's shell to delete for good.
    let trash_minutes = defaults.trash_interval.as_millis().div_ceil(60_000);
    reply_json(json!({ "FsServerDefaults": {
        "blockSize": defaults.block_size,
        "replication": defaults.replication,
        "bytesPerChecksum": 512,
        "checksumType": CRC32C,
        "writePacketSize": 1 << 20,
        "fileBufferSize": 4096,
        "encryptDataTransfer": false,
        "trashInterval": i64::try_from(trash_minutes).unwrap_or(i64::MAX),
        "keyProviderUri": "",
        "defaultStoragePolicyId": 0,
    } }))
}

pub(super) async fn access(request: &Request) -> Outcome {
    let rights = ["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"]
        .iter()
        .position(|form| request.text("fsaction") == Some(form));
    let rights = rights
        .ok_or_else(|| RemoteException::bad_parameter("fsaction", "it must be of the form r-x"))?;
    Ok(request.client.check_access(&request.path, rights as u8).await?.into_response())
}

pub(super) async fn checksum(request: &Request) -> Outcome {
    let checksum = request.client.checksum(&request.path).await?;
    reply_json(json!({ "FileChecksum": {
        "algorithm": checksum.algorithm,
        "length": checksum.value.len() / 2,
        "bytes": checksum.value,
    } }))
}
