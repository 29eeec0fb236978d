//! A sequence of values that crosses a connection one by one.

use std::fmt::{self, Display};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{BoxStream, Stream, StreamExt};
use parking_lot::Mutex;

use crate::{Error, ErrorKind};

/// A stream of values, as an argument, a reply, or anywhere inside one. One end makes it from any
/// [`Stream`], and the other reads `Result<T, Error>` from it.
///
/// - Items arrive in order. The source is polled only while the reader keeps up: it runs ahead by
///   at most 8 MiB and one item.
/// - Dropping the reader drops the source at the other end.
/// - `None` means that the source ended and all of its items have been read. Anything else that
///   ends the stream is an `Err`, which is its last item.
/// - The call's deadline covers the call up to its reply, and not the streams after that. If the
///   call fails or is dropped before its reply, its streams fail too.
///
/// ```
/// use futures_util::{StreamExt, stream};
/// use verbline_rpc::{Endpoint, Streaming};
///
/// #[verbline_rpc::service(name = "numbers")]
/// trait Numbers {
///     async fn count(&self, end: u64) -> Streaming<u64>;
/// }
///
/// struct Counter;
///
/// impl Numbers for Counter {
///     async fn count(&self, end: u64) -> Streaming<u64> {
///         Streaming::new(stream::iter(0..end))
///     }
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let endpoint = Endpoint::builder().build()?;
/// let server = endpoint.server().add(NumbersServer::new(Counter)).in_memory()?;
/// let mut numbers = NumbersClient::new(server.connect_in_memory()).count(3).await?;
/// while let Some(number) = numbers.next().await {
///     println!("{}", number?);
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "a stream does nothing unless it is read or sent"]
pub struct Streaming<T> {
    /// Sending takes the items through a shared reference, as serde gives no other.
    items: Mutex<Option<Items<T>>>,
}

pub(crate) type Items<T> = BoxStream<'static, Result<T, Error>>;

impl<T> Streaming<T> {
    /// Wraps a source of items.
    pub fn new(source: impl Stream<Item = T> + Send + 'static) -> Self
    where
        T: 'static,
    {
        Self::from_items(Box::pin(source.map(Ok)))
    }

    /// Wraps a source that can fail. Its first error ends the stream, and the reader gets that
    /// error's text as [`ErrorKind::SourceFailed`]. For an error that the reader can match on,
    /// use [`Self::new`] with items that are `Result`s.
    pub fn try_new<E: Display>(source: impl Stream<Item = Result<T, E>> + Send + 'static) -> Self {
        let failed =
            |error| Error::new(ErrorKind::SourceFailed, format_args!("its source failed: {error}"));
        Self::from_items(Box::pin(source.map(move |item| item.map_err(failed))))
    }

    pub(crate) fn from_items(items: Items<T>) -> Self {
        Self { items: Mutex::new(Some(items)) }
    }

    /// `None` if the stream has been sent, or read to its end.
    pub(crate) fn take_items(&self) -> Option<Items<T>> {
        self.items.lock().take()
    }
}

impl<T> Stream for Streaming<T> {
    type Item = Result<T, Error>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let slot = self.get_mut().items.get_mut();
        let Some(items) = slot else { return Poll::Ready(None) };
        let next = items.as_mut().poll_next(context);
        if matches!(&next, Poll::Ready(None | Some(Err(_)))) {
            *slot = None;
        }
        next
    }
}

impl<T> fmt::Debug for Streaming<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Streaming").finish_non_exhaustive()
    }
}
