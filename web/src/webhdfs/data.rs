//! Downloads and uploads, at a datanode. Neither takes more from one side than the other accepts.

use std::io::SeekFrom;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::io::ReaderStream;
use verbline_client::{CreateOptions, ErrorKind, FileWriter};

use super::error::Outcome;
use super::request::Request;
use crate::listener::STALL_TIME;
use crate::{MAX_TRANSFERS, Site};

const PIECE: usize = 256 << 10;
const WRITE: u8 = 2;

fn take_slot(site: &Site) -> Outcome<OwnedSemaphorePermit> {
    let busy = |_| {
        ErrorKind::RetryLater
            .because(format_args!("this datanode has {MAX_TRANSFERS} transfers over HTTP already"))
            .into()
    };
    Arc::clone(&site.transfers).try_acquire_owned().map_err(busy)
}

/// A failure in the middle breaks the connection, short of the announced length.
pub(super) async fn open(site: &Site, request: &Request) -> Outcome {
    let (slot, offset, wanted) = (
        take_slot(site)?,
        request.number("offset")?.unwrap_or(0),
        request.number("length")?.unwrap_or(u64::MAX),
    );
    let mut reader = request.client.open(&request.path).await?;
    let whole = reader.status().length;
    let length = whole
        .checked_sub(offset)
        .ok_or_else(|| {
            ErrorKind::Other.because(format_args!(
                "Offset={offset} out of the range [0, {whole}); OPEN, path={}",
                request.path
            ))
        })?
        .min(wanted);
    reader.seek(SeekFrom::Start(offset)).await?;
    let pieces = ReaderStream::with_capacity(reader.take(length), PIECE).inspect(move |piece| {
        let _held = &slot;
        if let Err(error) = piece {
            tracing::warn!("a download has broken off: {error}");
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, "attachment".into()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

pub(super) async fn check_writable(Request { client, path, .. }: &Request) -> Outcome<()> {
    if client.status(path).await?.is_directory {
        return Err(ErrorKind::IsDirectory
            .because(format_args!("Path is not a file: {path}"))
            .into());
    }
    Ok(client.check_access(path, WRITE).await?)
}

/// The directory that it would be made in is checked by making it.
pub(super) async fn check_creatable(request: &Request) -> Outcome<()> {
    let (Request { client, path, .. }, overwrites) = (request, request.switch("overwrite")?);
    match client.status(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error.into()),
        Ok(status) if status.is_directory => Err(ErrorKind::AlreadyExists
            .because(format_args!("{path} already exists as a directory"))
            .into()),
        Ok(_) if overwrites => Ok(client.check_access(path, WRITE).await?),
        Ok(_) => {
            Err(ErrorKind::AlreadyExists.because(format_args!("{path} already exists")).into())
        }
    }
}

async fn receive(site: &Site, body: Body, writer: &mut FileWriter) -> Outcome<()> {
    let (mut pieces, broken) = (body.into_data_stream(), |why: &dyn std::fmt::Display| {
        ErrorKind::Other.because(format_args!("the upload broke off: {why}"))
    });
    loop {
        let next = site
            .stopping
            .run_until_cancelled(tokio::time::timeout(STALL_TIME, pieces.next()))
            .await;
        let Some(piece) = next
            .ok_or_else(|| broken(&"the datanode is stopping"))?
            .map_err(|silence| broken(&silence))?
        else {
            return Ok(());
        };
        let piece = piece.map_err(|error| broken(&error))?;
        writer.write_all(&piece).await?;
    }
}

/// In a task of its own, since a handler is dropped with its connection and must still clean up.
async fn to_its_end(
    site: &Site,
    upload: impl Future<Output = Outcome> + Send + 'static,
) -> Outcome {
    let slot = take_slot(site)?;
    let task = site.tasks.spawn(async move {
        let _slot = slot;
        upload.await
    });
    task.await.map_err(|panic| ErrorKind::Other.because(panic))?
}

/// The file has another name until it is whole.
pub(super) async fn create(site: &Arc<Site>, request: Request, body: Body) -> Outcome {
    check_creatable(&request).await?;
    let (overwrites, has_parents) = (
        request.switch("overwrite")?,
        request.text("createparent").is_none() || request.switch("createparent")?,
    );
    let mut options = CreateOptions::new().parents(has_parents).mode(request.mode(0o644)?);
    options = request.number("replication")?.into_iter().fold(options, CreateOptions::replication);
    options = request.number("blocksize")?.into_iter().fold(options, CreateOptions::block_size);
    let (own_site, Request { client, path, .. }) = (Arc::clone(site), request);
    to_its_end(site, async move {
        let unfinished = format!("{path}/../.{:016x}._COPYING_", fastrand::u64(..));
        let mut writer = client.create(&unfinished, options).await?;
        let written = async {
            receive(&own_site, body, &mut writer).await?;
            writer.close().await?;
            Outcome::Ok(if overwrites {
                client.replace(&unfinished, &path).await
            } else {
                client.rename(&unfinished, &path).await
            }?)
        }
        .await;
        if written.is_err()
            && let Err(error) = client.remove(&unfinished).await
        {
            tracing::warn!("cannot remove a broken upload: {error}");
        }
        written.map(|()| StatusCode::CREATED.into_response())
    })
    .await
}

pub(super) async fn append(
    site: &Arc<Site>,
    Request { client, path, .. }: Request,
    body: Body,
) -> Outcome {
    let own_site = Arc::clone(site);
    to_its_end(site, async move {
        let mut writer = client.append(&path).await?;
        let received = receive(&own_site, body, &mut writer).await;
        let closed = writer.close().await;
        // A lease that is lost is no longer this request's to end.
        if closed.as_ref().is_err_and(|error| error.kind() != ErrorKind::LeaseLost)
            && let Err(error) = client.recover_lease(&path).await
        {
            tracing::warn!("cannot close a file after a broken append: {error}");
        }
        received?;
        Ok(closed?.into_response())
    })
    .await
}
