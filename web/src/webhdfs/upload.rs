//! CREATE and APPEND, at a datanode. Neither takes more from its client than the chain accepts.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use verbline_client::{Client, CreateOptions, ErrorKind, FileStatus, FileWriter};

use super::error::Outcome;
use super::request::Request;
use crate::Site;
use crate::listener::STALL_TIME;

const WRITE: u8 = 2;
/// How long the removal of a broken upload is tried, in safe mode or with the namenode away.
const CLEAN_UP_TIME: Duration = Duration::from_secs(3600);
const CLEAN_UP_PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn check_appendable(request: &Request) -> Outcome<FileStatus> {
    let Request { client, path, .. } = request;
    let status = client.status(path).await?;
    if status.is_directory {
        return Err(ErrorKind::IsDirectory.because(format!("Path is not a file: {path}")).into());
    }
    client.check_access(path, WRITE).await?;
    Ok(status)
}

fn overwrites(request: &Request) -> Outcome<bool> {
    let flags = request.text("createflag").unwrap_or_default().to_ascii_lowercase();
    Ok(request.switch("overwrite")? || flags.contains("overwrite"))
}

/// The directory that it would be made in is checked by making it.
pub(super) async fn check_creatable(request: &Request) -> Outcome<()> {
    let (Request { client, path, .. }, overwrites) = (request, overwrites(request)?);
    let taken = |how| Err(ErrorKind::AlreadyExists.because(format!("{path} already exists{how}")));
    Ok(match client.status(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(status) if status.is_directory => taken(" as a directory"),
        Ok(_) if overwrites => client.check_access(path, WRITE).await,
        Ok(_) => taken(""),
    }?)
}

async fn receive(site: &Site, body: Body, writer: &mut FileWriter) -> Outcome<()> {
    let broken =
        |why: &dyn Display| ErrorKind::Other.because(format!("the upload broke off: {why}"));
    let mut pieces = body.into_data_stream();
    loop {
        match site.stopping.run_until_cancelled(timeout(STALL_TIME, pieces.next())).await {
            Some(Ok(Some(Ok(piece)))) => writer.write_all(&piece).await?,
            Some(Ok(None)) => return Ok(()),
            Some(Ok(Some(Err(error)))) => return Err(broken(&error).into()),
            Some(Err(silence)) => return Err(broken(&silence).into()),
            None => return Err(broken(&"the datanode is stopping").into()),
        }
    }
}

/// In a task of its own, since a handler is dropped with its connection and must still clean up.
async fn to_its_end(
    site: &Site,
    upload: impl Future<Output = Outcome> + Send + 'static,
) -> Outcome {
    let slot = site.transfer_slot().await?;
    let task = site.tasks.spawn(async move {
        let _slot = slot;
        upload.await
    });
    task.await.map_err(|panic| ErrorKind::Other.because(panic))?
}

/// The first try comes before the client is answered.
async fn discard(site: &Site, client: Client, path: String) {
    let (start, stopping) = (Instant::now(), site.stopping.clone());
    let must_wait = |error: &verbline_client::Error| {
        matches!(error.kind(), ErrorKind::SafeMode | ErrorKind::Unavailable | ErrorKind::RetryLater)
    };
    let mut outcome = client.remove(&path).await;
    site.tasks.spawn(async move {
        while outcome.as_ref().is_err_and(must_wait)
            && start.elapsed() < CLEAN_UP_TIME
            && stopping.run_until_cancelled(sleep(CLEAN_UP_PAUSE)).await.is_some()
        {
            outcome = client.remove(&path).await;
        }
        if let Err(error) = outcome {
            tracing::warn!("cannot remove a broken upload: {error}");
        }
    });
}

/// The file has another name until it is whole.
pub(super) async fn create(site: &Arc<Site>, request: Request, body: Body) -> Outcome {
    check_creatable(&request).await?;
    let overwrites = overwrites(&request)?;
    let makes_parents = request.text("createparent").is_none() || request.switch("createparent")?;
    let mut options = CreateOptions::new().parents(makes_parents).mode(request.mode(0o644)?);
    options = request.number("replication")?.into_iter().fold(options, CreateOptions::replication);
    options = request.number("blocksize")?.into_iter().fold(options, CreateOptions::block_size);
    let (own_site, Request { client, path, .. }) = (Arc::clone(site), request);
    to_its_end(site, async move {
        let unfinished = format!("{path}/../.{:016x}._COPYING_", fastrand::u64(..));
        let mut writer = client.create(&unfinished, options).await?;
        let received = receive(&own_site, body, &mut writer).await;
        // Even if it is broken, since this ends the lease wherever the file has been moved.
        let closed = writer.close().await;
        let named = async {
            received.and(closed.map_err(Into::into))?;
            match overwrites {
                true => client.replace(&unfinished, &path).await?,
                false => client.rename(&unfinished, &path).await?,
            }
            Ok(StatusCode::CREATED.into_response())
        };
        let named: Outcome = named.await;
        if named.is_err() {
            discard(&own_site, client, unfinished).await;
        }
        named
    })
    .await
}

pub(super) async fn append(site: &Arc<Site>, request: Request, body: Body) -> Outcome {
    let (own_site, inode) = (Arc::clone(site), check_appendable(&request).await?.inode);
    let Request { client, path, .. } = request;
    to_its_end(site, async move {
        let mut writer = client.append(&path).await?;
        let received = receive(&own_site, body, &mut writer).await;
        let closed = writer.close().await;
        // A lease that is lost, or one on another file of this name, is not this request's to end.
        if closed.as_ref().is_err_and(|error| error.kind() != ErrorKind::LeaseLost)
            && client.status(&path).await.is_ok_and(|status| status.inode == inode)
            && let Err(error) = client.recover_lease(&path).await
        {
            tracing::warn!("cannot close a file after a broken append: {error}");
        }
        received?;
        Ok(closed?.into_response())
    })
    .await
}
