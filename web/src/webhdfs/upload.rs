//! APPEND at a datanode, and what it shares with CREATE. Neither takes more from its client than
//! the pipeline accepts.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use verbline_client::{ErrorKind, FileStatus, FileWriter};

use super::exception::Outcome;
use super::request::Request;
use crate::site::Site;
use crate::timeouts::{DRAIN_TIME, STALL_TIME};

/// As in a file's mode.
pub(super) const WRITE_RIGHT: u8 = 2;
/// A chunked upload may be a log, which stays open for as long as its job runs.
const CHUNKED_STALL_TIME: Duration = Duration::from_secs(24 * 3600);

/// Whether the body has no announced length, as with every file that Hadoop's client writes.
pub(super) fn is_chunked(request: &Request) -> bool {
    request.head.headers.contains_key(header::TRANSFER_ENCODING)
}

/// A resumed upload sends only the rest of a file, which must not be taken for all of it.
pub(super) fn check_not_resumed(request: &Request) -> Outcome<()> {
    if !request.head.headers.contains_key(header::CONTENT_RANGE) {
        return Ok(());
    }
    let refusal = "Content-Range is not supported, so an upload cannot be resumed; send the whole \
                   file, or the rest with APPEND and without that header";
    Err(ErrorKind::InvalidArgument.because(refusal).into())
}

pub(super) async fn check_appendable(request: &Request) -> Outcome<FileStatus> {
    check_not_resumed(request)?;
    let status = request.fetch_file_status().await?;
    request.client.check_access(&request.path, WRITE_RIGHT).await?;
    Ok(status)
}

/// Writes the whole body, unless it stalls, or outlasts the time that a stopping datanode gives it.
pub(super) async fn receive(
    site: &Site,
    request: &Request,
    body: Body,
    writer: &mut FileWriter,
) -> Outcome<()> {
    let broken =
        |why: &dyn Display| ErrorKind::Other.because(format!("the upload broke off: {why}"));
    let stall_time = if is_chunked(request) { CHUNKED_STALL_TIME } else { STALL_TIME };
    let copy = async {
        let mut pieces = body.into_data_stream();
        let silent = |_| broken(&format_args!("nothing arrived for {stall_time:?}"));
        while let Some(piece) = timeout(stall_time, pieces.next()).await.map_err(silent)? {
            let piece = piece.map_err(|error| broken(&error))?;
            writer.write_all(&piece).await?;
        }
        Ok(())
    };
    let stopped = async {
        site.stopping.cancelled().await;
        sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        biased;
        refusal = request.revoked(site) => Err(ErrorKind::PermissionDenied.because(refusal).into()),
        copied = copy => copied,
        () = stopped => Err(broken(&"the datanode is stopping").into()),
    }
}

/// Waits for a transfer slot, and runs `upload` in a task of its own. A handler is dropped with its
/// connection, and the upload must still clean up then.
pub(super) async fn run_to_completion(
    site: &Site,
    upload: impl Future<Output = Outcome> + Send + 'static,
) -> Outcome {
    let slot = site.acquire_transfer_slot().await?;
    let task = site.tasks.spawn(async move {
        let _slot = slot;
        upload.await
    });
    task.await.map_err(|panic| ErrorKind::Other.because(panic))?
}

pub(super) async fn append(site: &Arc<Site>, request: Request, body: Body) -> Outcome {
    let inode = check_appendable(&request).await?.inode;
    let own_site = Arc::clone(site);
    run_to_completion(site, async move {
        let Request { client, path, .. } = &request;
        let mut writer = client.append(path).await?;
        let received = receive(&own_site, &request, body, &mut writer).await;
        let closed = writer.close().await;
        // A lease that is lost, or one on another file of this name, is not this request's to end.
        if closed.as_ref().is_err_and(|error| error.kind() != ErrorKind::LeaseLost)
            && client.status(path).await.is_ok_and(|status| status.inode == inode)
            && let Err(error) = client.recover_lease(path).await
        {
            tracing::warn!("cannot close a file after a broken append: {error}");
        }
        received?;
        Ok(closed?.into_response())
    })
    .await
}
