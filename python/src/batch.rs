//! Reads many ranges of many files at once.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tokio_util::task::AbortOnDropHandle;
use verbline_client::{Client, ErrorKind, FileReader, Result};

use crate::errors::to_python;
use crate::runtime::wait;

const AT_ONCE: usize = 32;

/// Python's tuple of a path, a start and an end. Those count as in a slice.
pub type RangeRequest = (String, Option<i64>, Option<i64>);

/// One call to open a file, which all reads of it wait for.
type OpeningFile = Shared<BoxFuture<'static, Result<Arc<FileReader>>>>;

/// A negative `index` counts from the end.
fn offset_in(length: u64, index: i64) -> u64 {
    u64::try_from(index).unwrap_or_else(|_| length.saturating_add_signed(index))
}

async fn read(file: OpeningFile, start: Option<i64>, end: Option<i64>) -> Result<Vec<Bytes>> {
    let reader = file.await?;
    let length = reader.status().length;
    let start = start.map_or(0, |index| offset_in(length, index));
    let end = end.map_or(length, |index| offset_in(length, index));
    reader.stream_range(start..end.max(start)).try_collect().await
}

fn concatenate<'py>(py: Python<'py>, pieces: Vec<Bytes>) -> PyResult<Bound<'py, PyBytes>> {
    if let [only] = &pieces[..] {
        return Ok(PyBytes::new(py, only));
    }
    PyBytes::new_with(py, pieces.iter().map(Bytes::len).sum(), |whole| {
        py.detach(move || {
            let mut rest = whole;
            for piece in pieces {
                let (target, later) = rest.split_at_mut(piece.len());
                target.copy_from_slice(&piece);
                rest = later;
            }
        });
        Ok(())
    })
}

/// Gives the bytes of each, or its exception. Requests that follow each other share an open file.
pub fn read_all<'py>(
    py: Python<'py>,
    client: &Client,
    requests: Vec<RangeRequest>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut results = Vec::with_capacity(requests.len());
    let mut last: Option<(String, OpeningFile)> = None;
    let begin = |(path, start, end): RangeRequest| {
        last.take_if(|(open, _)| *open != path);
        let (_, file) = last.get_or_insert_with(|| {
            let client = client.clone();
            let name = path.clone();
            (path, async move { client.open(&name).await.map(Arc::new) }.boxed().shared())
        });
        AbortOnDropHandle::new(tokio::spawn(read(file.clone(), start, end)))
    };
    let mut reads = stream::iter(requests).map(begin).buffered(AT_ONCE).ready_chunks(AT_ONCE);
    while let Some(finished) = wait(py, reads.next().map(Ok))? {
        for outcome in finished {
            let pieces = outcome.unwrap_or_else(|panic| Err(ErrorKind::Other.because(panic)));
            results.push(match pieces {
                Ok(pieces) => concatenate(py, pieces)?.into_any(),
                Err(error) => to_python(error).into_value(py).into_bound(py).into_any(),
            });
        }
        py.check_signals()?;
    }
    Ok(results)
}
