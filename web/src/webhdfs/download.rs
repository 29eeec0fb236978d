//! OPEN, at a datanode. It reads no further ahead than its client takes.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use verbline_client::ErrorKind;

use super::error::Outcome;
use super::request::Request;
use crate::Site;

/// The offset that a request starts at, in a file of `length` bytes.
pub(super) fn offset_within(request: &Request, length: u64) -> Outcome<u64> {
    let (offset, path) = (request.number("offset")?.unwrap_or(0), &request.path);
    if offset > length {
        let text = format!("Offset={offset} out of the range [0, {length}); OPEN, path={path}");
        return Err(ErrorKind::Other.because(text).into());
    }
    Ok(offset)
}

/// A failure after the file is opened breaks the connection, short of the announced length. That
/// goes for a busy datanode too, since fsspec would take an error's text for the file's bytes.
pub(super) async fn open(site: &Arc<Site>, request: &Request) -> Outcome {
    let reader = request.client.open(&request.path).await?;
    let offset = offset_within(request, reader.status().length)?;
    let length =
        (reader.status().length - offset).min(request.number("length")?.unwrap_or(u64::MAX));
    let revoked = request.revoked(site);
    let site = Arc::clone(site);
    let start = async move {
        let slot = site.transfer_slot().await?;
        let pieces = reader.stream_range(offset..offset + length).map_err(io::Error::from);
        io::Result::Ok(pieces.inspect_ok(move |_| {
            let _held = &slot;
        }))
    };
    let pieces = start
        .try_flatten_stream()
        .take_until(revoked)
        .inspect_err(|error| tracing::warn!("a download has broken off: {error}"));
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, "attachment".into()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}
