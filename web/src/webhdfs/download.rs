//! OPEN, at a datanode. It reads no further ahead than its client takes.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use http_range_header::{EndPosition, StartPosition, parse_range_header};
use verbline_client::FileReader;

use super::exception::Outcome;
use super::request::Request;
use crate::site::Site;

/// The offset that a request starts at, in a file of `length` bytes.
///
/// An offset past the end reads nothing. HDFS refuses that, after which Hadoop's client takes the
/// whole file for empty.
pub(super) fn offset_within(request: &Request, length: u64) -> Outcome<u64> {
    Ok(request.number("offset")?.unwrap_or(0).min(length))
}

/// The part of `length` bytes that the `Range` header asks for, which is empty if there is no such
/// part. As HTTP allows, several ranges count as none. No `If-Range` can match, since no answer has
/// a validator.
pub(super) fn asked_range(headers: &HeaderMap, length: u64) -> Option<Range<u64>> {
    let text = headers.get(header::RANGE).filter(|_| !headers.contains_key(header::IF_RANGE))?;
    let [range] = parse_range_header(text.to_str().ok()?).ok()?.ranges[..] else { return None };
    let start = match range.start {
        StartPosition::Index(start) => start,
        StartPosition::FromLast(count) => length.saturating_sub(count),
    };
    let end = match range.end {
        EndPosition::Index(last) => last.saturating_add(1).min(length),
        EndPosition::LastByte => length,
    };
    Some(start..end)
}

/// `Range` counts within the bytes that `offset` and `length` give.
pub(super) async fn open(site: &Arc<Site>, request: &Request) -> Outcome {
    let reader = request.client.open(&request.path).await?;
    let offset = offset_within(request, reader.status().length)?;
    let length =
        (reader.status().length - offset).min(request.number("length")?.unwrap_or(u64::MAX));
    let (status, part, content_range) = match asked_range(&request.head.headers, length) {
        None => (StatusCode::OK, 0..length, None),
        Some(part) if part.is_empty() => {
            (StatusCode::RANGE_NOT_SATISFIABLE, 0..0, Some(format!("bytes */{length}")))
        }
        Some(Range { start, end }) => (
            StatusCode::PARTIAL_CONTENT,
            start..end,
            Some(format!("bytes {start}-{}/{length}", end - 1)),
        ),
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, "attachment".into()),
        (header::ACCEPT_RANGES, "bytes".into()),
        (header::CONTENT_LENGTH, (part.end - part.start).to_string()),
    ];
    let content_range = AppendHeaders(content_range.map(|text| (header::CONTENT_RANGE, text)));
    let body = if request.head.method == Method::HEAD {
        Body::empty()
    } else {
        body_of(site, request, reader, offset + part.start..offset + part.end)
    };
    Ok((status, headers, content_range, body).into_response())
}

/// A failure breaks the connection, short of the announced length. That goes for a busy datanode
/// too, since fsspec would take an error's text for the file's bytes.
fn body_of(site: &Arc<Site>, request: &Request, reader: FileReader, bytes: Range<u64>) -> Body {
    let revoked = request.revoked(site);
    let site = Arc::clone(site);
    let start = async move {
        let slot = site.acquire_transfer_slot().await?;
        let pieces = reader.stream_range(bytes).map_err(io::Error::from);
        io::Result::Ok(pieces.inspect_ok(move |_| {
            // The stream owns the slot.
            let _slot = &slot;
        }))
    };
    let pieces = start
        .try_flatten_stream()
        .take_until(revoked)
        .inspect_err(|error| tracing::warn!("a download has broken off: {error}"));
    Body::from_stream(pieces)
}
